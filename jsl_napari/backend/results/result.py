"""A prediction: labels, probabilities and objects, with every stage that led to them."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from jsl_napari.backend.brf.detections import Detection, detect
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.canvas import nearest
from jsl_napari.backend.core.labels import UNKNOWN, most_probable, resize_strokes
from jsl_napari.backend.core.threads import cached_property, in_threads
from jsl_napari.backend.corrections.constraints import Constraints
from jsl_napari.backend.corrections.edits import Edit, pin
from jsl_napari.backend.corrections.reuse import Evidence, Solved
from jsl_napari.backend.features.novelty import Novelty
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.numerics.loss import class_shares, logistic
from jsl_napari.backend.results.bag import Bag
from jsl_napari.backend.results.beliefs import Beliefs
from jsl_napari.backend.results.counting import Counting, counted, without_holes
from jsl_napari.backend.results.editing import ObjectEditing
from jsl_napari.backend.results.explanation import Explanation, explain
from jsl_napari.backend.results.instances import Specks, join_pieces, objects_of
from jsl_napari.backend.results.measures import MeasuredImage, Measures, classes_of, measure_objects
from jsl_napari.backend.results.proofreading import inherited_ids, with_corrections, with_pins
from jsl_napari.backend.results.queue import Candidates, find_candidates, uncertainty
from jsl_napari.backend.results.tilings import TiledImage, Tilings
from jsl_napari.backend.results.walls import labels_of_objects, with_walls, without_bare_walls

_STRIP = 16_384
"""The pixels that one thread mixes at a time, which keeps its temporary arrays small."""
_LEAST_OBJECT = 10
"""An object has so many pixels at the working scale. Fewer would count specks of noise."""


class Kept(NamedTuple):
    """What a corrected result keeps of the one `beneath` it, which lacks some of its constraints.

    The (h, w) `pixels` that those do not reach keep their probabilities, since a new bag shifts
    near ties all over a zone.
    """

    beneath: "Result"
    pixels: Bools
    constraints: Constraints


class Result(ObjectEditing):
    """One image's labels, and every stage that led to them, as `Model.predict` returns it.

    Maps have the image's full size, and large ones are made when first asked for. K counts the
    classes, in the order of the model's `class_ids`, and S the segments. A volume's maps have
    (Z, H, W) in place of (H, W), and each of its objects has one id through all its planes.

    Attributes
    ----------
    labels : (H, W) array
        The most probable class id.
    probabilities : (K, H, W) array
        They sum to 1 at each pixel.
    uncertainty : (H, W) array
        0 where one class is certain, and 1 where the best two are level.
    instances : (H, W) array
        Objects, numbered from 1. Background, specks and what the rules leave out are 0.
        An object keeps its id through edits, so some ids may be missing. It reaches to the
        middle of any wall around it.
    object_labels : (H, W) array
        The `labels`, but with each object's class on its share of the walls.
    detections : list of Detection
        Scored boxes from the beliefs, surest first.
    unfamiliar : bool
        Whether the image is unlike the training, so that its labels are not to be trusted.
    plain : Result
        The result without corrections, edits and masks.
    beliefs : Beliefs
        The BRF's maps after each round.
    bag : Bag
        The candidate segments.
    graph : (S, S) bool array
        The consistency graph: True where two segments do not overlap.
    tilings : Tilings
        The labelled tilings, best first.
    belief_weight, tiling_weight : float
        The exponents with which beliefs and tilings are mixed into `probabilities`.

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> from jsl_napari.synthetic import desk_scene
    >>> model, image = jsl.load("desk"), desk_scene(0)[0]
    >>> result = model.predict(image)
    >>> result.probabilities.shape == (len(model.class_ids), *image.shape[:2])
    True

    Keep the best segment as it is, and label the image again:

    >>> edit = result.accept(0)
    >>> labels = model.predict(result, edits=[edit]).labels
    >>> bool((labels[result.bag.mask(0)] == edit.class_id).all())
    True
    """

    def __init__(
        self,
        joint: Joint,
        evidence: Evidence,
        beliefs: Beliefs,
        odds: Floats,
        solved: Solved | None = None,
        superpixels: Ints | None = None,
        kept: Kept | None = None,
        walls: tuple[int, ...] = (),
    ) -> None:
        """`odds` are the (K, h, w) final log-odds, and `solved` is on the map `superpixels`.

        `walls` are the ids of those classes. A corrected result has those of the one beneath.
        """
        self._kept, self.counting = kept, Counting()
        self.walls: tuple[int, ...] = kept.beneath.walls if kept else walls
        self._bare: Result | None = None
        self._earlier_ids: Ints | None = None
        self.joint, self.evidence, self.beliefs, self.solved = joint, evidence, beliefs, solved
        interpretation = None if solved is None else solved.interpretation
        self._odds, self._canvas, self._interpretation = odds, beliefs.canvas, interpretation
        mixing = joint.mixing
        self.tiling_weight = mixing.tiling_weight if interpretation else 0.0
        self.belief_weight = mixing.belief_weight if interpretation else 1.0
        self._superpixels = (
            np.zeros(odds.shape[1:], np.int32) if superpixels is None else superpixels
        )
        self.bag = Bag(interpretation, self._superpixels, self._canvas, mixing.temperature)
        self.working = self._mix(
            interpretation.covered(mixing.temperature) if interpretation else None
        )
        """(K, h, w) the probabilities at the scale that the model works at."""
        if kept is not None:
            np.copyto(self.working, kept.beneath.working, where=kept.pixels)
        unpinned = self.unpinned
        self._indices: Ints = self._canvas.corrected(
            self._canvas.most_probable(self.working) if unpinned is self else unpinned._indices
        )
        self._labels = self._canvas.named(self._indices)

    def under(self, counting: Counting, earlier_ids: Ints | None = None) -> "Result":
        """The same result under other rules, with the ids of any earlier map of objects."""
        if (bare := self.bare).counting == counting and earlier_ids is None:
            return bare
        other = copy(bare)
        other._bare, other.counting, other._earlier_ids = bare, counting, earlier_ids
        for name in ("instances", "objects", "object_labels", "renumbering", "measures"):
            vars(other).pop(name, None)
        return other

    @property
    def bare(self) -> "Result":
        """The result without rules or earlier ids, which holds all that takes time."""
        return self._bare or self

    @property
    def constraints(self) -> Constraints | None:
        """What it obeys, if anything."""
        return self._kept.constraints if self._kept else None

    @property
    def unpinned(self) -> "Result":
        """The result that the pins lie over, or this one if it has none."""
        return self._kept.beneath if self._kept and self._kept.constraints.pinned else self

    @property
    def labels(self) -> Ints:
        """(H, W) the most probable class id, or that of the object whose hole was filled."""
        return self.bare._filled[1] if self.counting.rules.holes == "fill" else self._labels

    @property
    def plain(self) -> "Result":
        """The result without any correction, edit or supplied mask."""
        return self if self._kept is None else self._kept.beneath.plain.under(self.counting)

    def _mix(self, covered: Floats | None) -> Floats:
        """(K, h, w) probabilities, from the beliefs and any (K, n) marginals of the superpixels."""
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
        working, marks = self.unpinned.working, self._canvas.marks
        probabilities = self._canvas.planes(working)
        if marks is not None:
            marked = marks != UNKNOWN
            if np.may_share_memory(probabilities, working):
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
        image = None
        if self._interpretation is not None:
            believed, place = most_probable(self._odds), np.argsort(self.bag.order)
            image = TiledImage(
                self._interpretation, self._superpixels, believed, place, self._canvas
            )
        return Tilings(image, self.joint.mixing.temperature)

    @cached_property
    def instances(self) -> Ints:
        """(H, W) objects, numbered from 1, each of one class. Background and specks are 0."""
        objects = self.objects
        if not self.counting.rules.filters:
            return objects
        return objects * counted(objects, self.counting, lambda: self.measures)[objects]

    @property
    def measured_image(self) -> MeasuredImage:
        """The image that its objects are measured on."""
        return self.counting.image or MeasuredImage.of(self.evidence.measured.image)

    @cached_property
    def measures(self) -> Measures:
        """Those of all its `objects`, whether they are counted or not."""
        classes = classes_of(self.objects, self.object_labels), self._canvas.class_ids
        sure = self.probabilities.max(0)
        return measure_objects(self.labels, self.objects, *classes, sure, self.measured_image)

    @cached_property
    def objects(self) -> Ints:
        """(H, W) the `instances`, with those that the rules for size and the border leave out."""
        filled = self.counting.rules.holes == "fill"
        objects, table = self.bare._filled[0] if filled else self.bare._found, self.renumbering
        return objects if table is None else table[objects]

    @cached_property
    def object_labels(self) -> Ints:
        """(H, W) the `labels`, in which all the pixels of an object have its class."""
        if not self.walls:
            return self.labels
        return labels_of_objects(self.labels, self.objects, np.isin(self.labels, self.walls))

    @cached_property
    def renumbering(self) -> Ints | None:
        """A table from the ids of `bare` to those inherited from earlier, if any differs."""
        if self._earlier_ids is None:
            return None
        table = inherited_ids(self.bare._found, self._earlier_ids, keep=True)
        return table if (table != np.arange(len(table)))[table > 0].any() else None

    @property
    def known_ids(self) -> Ints | None:
        """Its `objects` if they have been worked out, or else those that it would inherit from."""
        return vars(self).get("objects", self._earlier_ids)

    @cached_property
    def _filled(self) -> tuple[Ints, Ints]:
        """The objects and the labels, without holes."""
        canvas, none = self._canvas, np.broadcast_to(False, self._canvas.shape)
        marked = none if canvas.marks is None else canvas.marks != UNKNOWN
        pinned = none if canvas.pins is None else canvas.pins > 0
        if not self.walls:
            return without_holes(self._found, self._labels, marked, pinned)
        own = labels_of_objects(self._labels, self._found, self._on_walls)
        objects, labels = without_holes(self._found, own, marked, pinned)
        return objects, np.where(labels == own, self._labels, labels)

    @cached_property
    def _found(self) -> Ints:
        """(H, W) the objects before any rule."""
        canvas, grid = self._canvas, self.evidence.features.grid
        voxel = np.multiply(grid.voxel, self._superpixels.shape) / canvas.shape
        if self._kept and self._kept.constraints.pinned and canvas.pins is not None:
            (beneath, _, said), counted = self._kept, self.joint.bag_builder.things[self._indices]
            aspect = voxel[0] / voxel[-1]
            found = with_pins(beneath._found, canvas.pins, said.edits, counted, self._least, aspect)
            return without_bare_walls(found, self._on_walls) if self.walls else found
        if not self.walls:
            return self._within_walls
        return with_walls(self._within_walls, self._on_walls, tuple(voxel))

    @property
    def _on_walls(self) -> Bools:
        """(H, W) the pixels that have a wall's label, before any hole is filled."""
        return np.isin(self._labels, self.walls)

    @property
    def _least(self) -> float:
        """The fewest pixels of an object."""
        working = self.evidence.features.grid.sized(_LEAST_OBJECT)
        return working * self._indices.size / self._superpixels.size

    @cached_property
    def _within_walls(self) -> Ints:
        """(H, W) the objects of a result without pins, on the pixels of their own classes."""
        things, least = self.joint.bag_builder.things, self._least
        if self._kept is None:
            return self._tiled(least, self._specks())
        (beneath, _, said), canvas, labels = self._kept, self._canvas, self._indices
        before = beneath._within_walls
        changed = (labels != beneath._indices) | canvas.ids(said.segments)
        if canvas.marks is not None:  # A mark makes an object of a speck.
            changed |= (canvas.marks != UNKNOWN) & things[labels] & (before == 0)
        if not changed.any():
            return before
        tiled = self._tiled(least, specks := self._specks())
        return with_corrections(before, tiled, labels, changed, things, least, specks)

    def _tiled(self, least: float, specks: Specks | None) -> Ints:
        """(H, W) the objects of its own best tiling, of at `least` so many pixels."""
        things, by_area = self.joint.bag_builder.things, self.joint.bag_builder.by_area
        canvas, grid = self._canvas, self.evidence.features.grid
        if self._interpretation is not None and len(self.bag):
            best = self.tilings[0]
            kinds = best.by_superpixel(best.indices + 1) - 1
            segments = best.by_superpixel(np.arange(len(best.rows)) + 1)
            seeds = join_pieces(self._interpretation.pool.graph, segments, kinds, by_area)
            seeds, kinds = seeds[self._superpixels], kinds[self._superpixels]
        else:
            kinds = most_probable(self._odds)
            seeds = (
                self.joint.bag_builder.components(class_shares(self._odds, 0), grid.aspect).parts
                + 1
            )
        seeds = np.where(canvas.ids(kinds) == self._indices, canvas.ids(seeds), 0)
        return objects_of(self._indices, seeds, things, least, specks)

    def _specks(self) -> Specks | None:
        """What tells the objects that are too slight to count, if the model has a grain."""
        if (grain := self.joint.bag_builder.grain) is None:
            return None
        beliefs, canvas = class_shares(self._odds, 0).max(0), self._canvas
        zoom = beliefs.size / self._indices.size
        return Specks(grain, self._indices, canvas.plane(beliefs), canvas.marks, zoom)

    @cached_property
    def detections(self) -> list[Detection]:
        """Scored boxes from the beliefs, surest first."""
        canvas, aspect = self._canvas, self.evidence.features.aspect
        zoom = np.divide(canvas.shape, self._odds.shape[1:]).tolist()
        found = [
            detection
            for k in np.flatnonzero(self.joint.bag_builder.things)
            for detection in detect(logistic(self._odds[k]), canvas.class_ids[k], zoom, aspect)
        ]
        return sorted(found, key=lambda detection: -detection.score)

    @cached_property
    def uncertainty(self) -> Floats:
        """(H, W): 0 where one class is certain, and 1 where the best two are level."""
        return self._canvas.plane(uncertainty(self.working))

    @property
    def candidates(self) -> Candidates:
        """Pixels away from the corrections, among which `queue` chooses."""
        canvas, shape = self._canvas, self._superpixels.shape
        marks = np.full(shape, UNKNOWN, np.int8) if canvas.marks is None else canvas.marks
        labelled = resize_strokes(marks, shape) != UNKNOWN
        model, zoom = id(self.evidence.measured.extractor), np.divide(canvas.shape, shape)
        given = self.evidence.features, self.working, labelled
        return find_candidates(*given, model, canvas.class_ids, zoom)

    @property
    def novelty(self) -> Novelty:
        """How unlike the training the image is. The novelties of an image's parts add up."""
        return self.evidence.novelty

    @property
    def unfamiliar(self) -> bool:
        """Whether the image is unlike the training, so that its labels are not to be trusted."""
        return self.novelty.unfamiliar

    def explain(
        self, row: int, column: int, rival: int | None = None, *, plane: int | None = None
    ) -> Explanation:
        """Say why a pixel has its label and not another.

        Parameters
        ----------
        row, column : int
            The pixel.
        rival : int, optional
            The class id to set it against. By default, the next most probable.
        plane : int, optional
            The pixel's place along Z, which a volume needs.

        Returns
        -------
        Explanation
        """
        mixing, pixel = self.joint.mixing, (row, column) if plane is None else (plane, row, column)
        kept = self._kept and (self._kept.beneath.tilings, self._kept.pixels)
        why = explain(self.beliefs, self.tilings, mixing, self.working, pixel, rival, kept)
        beneath = self.unpinned
        if kept and beneath is not self and beneath.constraints:
            free = kept[1][nearest(self._canvas, kept[1].shape, *pixel)]
            return beneath.explain(row, column, rival, plane=plane) if free else why
        return why

    def accept(self, segment: int) -> Edit:
        """Pin a segment, with the class that most of its pixels have now.

        Parameters
        ----------
        segment : int
            Its place in the bag.

        Returns
        -------
        Edit
        """
        mask = self.bag.mask(segment)
        return pin(mask, self._canvas.class_ids[np.bincount(self._indices[mask]).argmax()])

    def _objects(self) -> tuple[Ints, Ints]:
        return self.objects, self.object_labels

    def _roles(self) -> tuple[dict[int, bool], Sequence[int]]:
        things = self.joint.bag_builder.things.tolist()
        return dict(zip(self._canvas.class_ids, things, strict=True)), self.walls
