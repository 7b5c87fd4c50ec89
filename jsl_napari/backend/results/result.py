"""A prediction: labels, probabilities and objects, with every stage that led to them.

Objects: the best tiling's segments, made to agree with the final labels pixel by pixel.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from skimage.segmentation import relabel_sequential

from jsl_napari.backend.brf.detections import Detection, detect
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.labels import UNKNOWN, most_probable, resize_strokes
from jsl_napari.backend.core.threads import cached_property, in_threads, kernel
from jsl_napari.backend.corrections import edits as gestures
from jsl_napari.backend.corrections.edits import Edit, pin
from jsl_napari.backend.corrections.evidence import Evidence
from jsl_napari.backend.features.novelty import Novelty
from jsl_napari.backend.jsl.joint import Joint, Solved
from jsl_napari.backend.numerics.loss import class_shares, logistic
from jsl_napari.backend.results.bag import Bag
from jsl_napari.backend.results.beliefs import Beliefs
from jsl_napari.backend.results.explanation import Explanation, explain
from jsl_napari.backend.results.queue import Place, find_places, uncertainty
from jsl_napari.backend.results.tilings import Backdrop, Tilings
from jsl_napari.backend.segments.connected import components, pieces
from jsl_napari.backend.segments.superpixels import Superpixels

_SLIVER = 0.35


def joined(graph: Superpixels, segment: Ints, kind: Ints, scene: bool) -> Ints:
    """Renumber each superpixel's `segment` (0 is none), joining pieces of one part of the beliefs.

    Such pieces are one object if a zone's edge cut them. So they are in a field if one is a mere
    sliver of the other: a maximal clique must fill every gap with something.
    """
    a, b = graph.tails, graph.heads
    zone = np.searchsorted(graph.zones, np.arange(len(graph)), "right")
    size = np.bincount(segment, graph.area)[segment]
    cut = (zone[a] != zone[b]) | ((size[a] < _SLIVER * size[b]) & (not scene))
    cut &= (graph.part[a] == graph.part[b]) & (kind[a] == kind[b])
    cut &= (segment[a] > 0) & (segment[b] > 0)
    count = segment.max() + 1
    links = sparse.coo_array((np.ones(cut.sum()), (segment[a[cut]], segment[b[cut]])), (count,) * 2)
    return np.where(segment > 0, connected_components(links, False)[1][segment] + 1, 0)


@kernel
def _spread(objects: Ints, labels: Ints) -> None:
    """Grow each object, breadth first, into the unclaimed pixels of its class."""
    height, width = objects.shape
    queue, size, done = np.empty(objects.size, np.int32), 0, 0
    for pixel in range(objects.size):
        if objects.flat[pixel]:
            queue[size], size = pixel, size + 1
    while done < size:
        row, column = divmod(queue[done], width)
        done += 1
        for dy, dx in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            y, x = row + dy, column + dx
            if not (0 <= y < height and 0 <= x < width) or objects[y, x]:
                continue
            if labels[y, x] == labels[row, column]:
                objects[y, x], queue[size], size = objects[row, column], y * width + x, size + 1


def objects_of(labels: Ints, seeds: Ints, things: Bools, least: float, pins: Ints | None) -> Ints:
    """Number the objects in a map of class indices from 1, given `seeds` that agree with it.

    Other pixels join the nearest seed of their class that they connect to, or else form objects
    of their own. Classes that are not `things`, and specks under `least` pixels, get 0. A pin is
    one object, exactly.
    """
    wanted = things[labels]
    free = wanted if pins is None else wanted & (pins == 0)
    kinds, objects = np.where(free, labels, -1), np.where(free, seeds, 0).astype(np.int32)
    objects[np.bincount(objects.ravel())[objects] < least] = 0
    _spread(objects, kinds)
    left = free & (objects == 0)
    objects[left] = pieces(kinds, left, 0)[left] + objects.max() + 1
    objects[np.bincount(objects.ravel())[objects] < least] = 0
    if pins is not None:
        objects = np.where(wanted & ~free, pins + objects.max(), objects)
    return relabel_sequential(objects)[0].astype(np.int32)


_STRIP = 16_384
_LEAST_OBJECT = 10


class Result:
    """Everything is at the image's full size, and what is large is made when first asked for."""

    def __init__(
        self,
        joint: Joint,
        evidence: Evidence,
        beliefs: Beliefs,
        odds: Floats,
        solved: Solved | None = None,
        superpixels: Ints | None = None,
        kept: "tuple[Result, Bools] | None" = None,
    ) -> None:
        """`kept` is the result without corrections, and the (h, w) pixels that they do not reach.

        Those keep its probabilities, since a new bag shifts near ties all over a zone.
        """
        self._kept = kept
        self.joint, self.evidence, self.beliefs, self.solved = joint, evidence, beliefs, solved
        seen = None if solved is None else solved.seen
        self._odds, self._canvas, self._seen = odds, beliefs.canvas, seen
        mixing = joint.mixing
        self.tiling_weight = mixing.tiling_weight if seen else 0.0
        """The exponent of the tilings' marginal in the probabilities."""
        self.belief_weight = mixing.belief_weight if seen else 1.0
        """The exponent of the beliefs in the probabilities."""
        self._superpixels = (
            np.zeros(odds.shape[1:], np.int32) if superpixels is None else superpixels
        )
        self.bag = Bag(seen, self._superpixels, self._canvas, mixing.temperature)
        self.working = self._mix(seen.covered(mixing.temperature) if seen else None)
        """(K, h, w) the probabilities at the scale that the model works at."""
        if kept is not None:
            np.copyto(self.working, kept[0].working, where=kept[1])
        self._indices = self._canvas.corrected(self._canvas.most_probable(self.working))
        self.labels: Ints = self._canvas.named(self._indices)
        """(H, W) the most probable class id."""

    @property
    def plain(self) -> "Result":
        """The result without any correction, edit or supplied mask."""
        return self if self._kept is None else self._kept[0]

    def _mix(self, covered: Floats | None) -> Floats:
        odds, owner = self._odds.reshape(len(self._odds), -1), self._superpixels.ravel()
        mixed = np.empty_like(odds)

        def fill(start: int) -> None:
            strip = slice(start, start + _STRIP)
            shares = class_shares(odds[:, strip], 0)
            if covered is not None:
                shares = self.joint.mixing(covered.take(owner[strip], 1), shares)
            mixed[:, strip] = shares

        list(in_threads(fill, range(0, len(owner), _STRIP)))
        return mixed.reshape(self._odds.shape)

    @cached_property
    def probabilities(self) -> Floats:
        """(K, H, W), in the order of the model's class ids."""
        probabilities, marks = self._canvas.planes(self.working), self._canvas.marks
        if marks is not None:
            marked = marks != UNKNOWN
            if np.may_share_memory(probabilities, self.working):
                probabilities = probabilities.copy()
            probabilities[:, marked] = np.arange(len(probabilities))[:, None] == marks[marked]
        return probabilities

    @cached_property
    def graph(self) -> Bools:
        """(S, S), True where two segments of the bag do not overlap."""
        return self.bag.graph()

    @cached_property
    def tilings(self) -> Tilings:
        """The labelled tilings, best first."""
        backdrop = None
        if self._seen is not None:
            believed, place = most_probable(self._odds), np.argsort(self.bag.order)
            backdrop = Backdrop(self._seen, self._superpixels, believed, place, self._canvas)
        return Tilings(backdrop, self.joint.mixing.temperature)

    @cached_property
    def instances(self) -> Ints:
        """(H, W) objects, numbered from 1, each of one class. Background and specks are 0."""
        things, scene, canvas = (
            self.joint.bag_builder.things,
            self.joint.bag_builder.scene,
            self._canvas,
        )
        if self._seen is not None and len(self.bag):
            best = self.tilings[0]
            kinds = best.by_superpixel(best.indices + 1) - 1
            segments = best.by_superpixel(np.arange(len(best.rows)) + 1)
            seeds = joined(self._seen.pool.graph, segments, kinds, scene)[self._superpixels]
            kinds = kinds[self._superpixels]
        else:
            kinds = most_probable(self._odds)
            seeds = components(kinds, things & (not scene)).parts + 1
        seeds = np.where(canvas.ids(kinds) == self._indices, canvas.ids(seeds), 0)
        least = _LEAST_OBJECT * self._indices.size / self._superpixels.size
        return objects_of(self._indices, seeds, things, least, canvas.pins)

    @cached_property
    def detections(self) -> list[Detection]:
        """Scored boxes from the beliefs, surest first."""
        canvas = self._canvas
        zoom = canvas.shape[0] / self._odds.shape[1], canvas.shape[1] / self._odds.shape[2]
        found = [
            detection
            for k in np.flatnonzero(self.joint.bag_builder.things)
            for detection in detect(logistic(self._odds[k]), canvas.class_ids[k], zoom)
        ]
        return sorted(found, key=lambda detection: -detection.score)

    @cached_property
    def uncertainty(self) -> Floats:
        """(H, W): 0 where one class is certain, and 1 where the best two are level."""
        return self._canvas.plane(uncertainty(self.working))

    @cached_property
    def places(self) -> list[Place]:
        """The most doubtful places of each class, away from corrections. `queue` orders them."""
        canvas, shape = self._canvas, self._superpixels.shape
        marks = np.full(shape, UNKNOWN) if canvas.marks is None else canvas.marks
        labelled = resize_strokes(marks, (shape[0], shape[1])) != UNKNOWN
        return find_places(self.working, labelled, canvas.class_ids, np.divide(canvas.shape, shape))

    @property
    def novelty(self) -> Novelty:
        """How unlike the training the image is. The novelties of an image's parts add up."""
        return self.evidence.novelty

    @property
    def unfamiliar(self) -> bool:
        """Whether the image is unlike the training, so that its labels are not to be trusted."""
        return self.novelty.unfamiliar

    def explain(self, row: int, column: int, rival: int | None = None) -> Explanation:
        """Why a pixel has its label, and not the next most probable or the class id `rival`."""
        mixing, pixel = self.joint.mixing, (row, column)
        kept = self._kept and (self.plain.tilings, self._kept[1])
        return explain(self.beliefs, self.tilings, mixing, self.working, pixel, rival, kept)

    def accept(self, segment: int) -> Edit:
        """Pin a segment of the bag, with the class that most of its pixels have now."""
        mask = self.bag.mask(segment)
        return pin(mask, self._canvas.class_ids[np.bincount(self._indices[mask]).argmax()])

    def accept_all(self, tiling: int | None = None) -> list[Edit]:
        """Pin every object and label as it stands, or as one of the tilings has it."""
        if tiling is None:
            return gestures.pins_of(self.instances, self.labels)
        return gestures.pins_of(self.tilings[tiling].segment_map, self.tilings[tiling].labels)

    def split(self, points: Sequence[gestures.Point]) -> list[Edit]:
        """Cut the object that a line through these (row, column) points crosses."""
        return gestures.split(self.instances, self.labels, points)

    def merge(self, first: gestures.Point, second: gestures.Point) -> Edit:
        """Join the objects at two (row, column) points, under the first one's class."""
        return gestures.merge(self.instances, self.labels, first, second)
