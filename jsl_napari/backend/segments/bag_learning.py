"""Learning the bag from labels: the boundary strength, and the ranker.

The labels are first counted by superpixel. Any segment's overlap with the true objects, their
intersection over union, is then a matrix product.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import map_with_progress
from jsl_napari.backend.numerics.ridge import fit_regressor
from jsl_napari.backend.segments.connected import pieces
from jsl_napari.backend.segments.proposers import Segments
from jsl_napari.backend.segments.ranking import BagBuilder, Pool, prior_overlap
from jsl_napari.backend.segments.superpixels import Superpixels, boundary_cues, fit_boundaries

_RANKED_IMAGES = 150
"""The ranker learns from at most so many images, evenly spread, which bounds its time and
memory."""
_SEGMENTS_PER_WAVE, _FEWEST_WAVES, _MOST_WAVES = 30, 32, 256
"""The ranker has a random Fourier feature for so many labelled segments, within these limits. More
fit finer detail, and need more labels and time."""
_LIKE_A_BAN = 0.65
"""A segment with a greater intersection over union with a ban is taught to be no object. With exact
matches alone, the ranker would learn to prefer a part without its rim."""


@dataclass(frozen=True)
class Truth:
    """An image's labels, counted by superpixel. An object that spans zones is one in each."""

    classes: Floats
    """(n, K) labelled pixels."""
    objects: sparse.csr_array
    """(n, objects) pixels."""
    kinds: Ints
    """Each object's class."""
    outlined: Floats
    """(n,) the pixels of objects that the user outlined, and that are no guess."""
    bans: sparse.csr_array | None = None
    """(n, bans) the pixels of the segments that the user banned."""

    def with_bans(self, ids: Ints, bans: Ints) -> "Truth":
        """The same with a map of `bans`, counted over the superpixels `ids`."""
        if not (inside := bans > 0).any():
            return self
        entries = np.ones(inside.sum(), np.float32), (ids[inside], bans[inside])
        return replace(self, bans=sparse.csr_array(entries, (len(self.classes), bans.max() + 1)))

    def banned(self, pool: Pool) -> Bools:
        """(S,) True for the segments that are much like a banned one."""
        if self.bans is None:
            return np.zeros(len(pool.segments), bool)
        shared = (pool.segments.members @ self.bans).toarray()
        union = pool.shapes.area[:, None] + self.bans.sum(0) - shared
        return (shared > _LIKE_A_BAN * union).any(1)

    def overlaps(self, segments: Segments) -> sparse.csr_array:
        """(S, objects) intersection over union, on the pixels whose object is known."""
        shared = segments.members @ self.objects
        own = np.repeat(shared.sum(1), np.diff(shared.indptr))
        shared.data /= own + self.objects.sum(0)[shared.indices] - shared.data
        return shared

    def known(self, pool: Pool) -> Floats:
        """(S,) the share of each segment for which the objects are no guess."""
        return pool.segments.members @ self.outlined / pool.shapes.area

    def class_overlaps(self, segments: Segments) -> Floats:
        """(S, K): each segment's best overlap with any object of each class."""
        overlaps = self.overlaps(segments).tocoo()
        best = np.zeros((len(segments), self.classes.shape[1]), np.float32)
        places = overlaps.row.astype(int) * best.shape[1] + self.kinds[overlaps.col]
        np.maximum.at(best.ravel(), places, overlaps.data.astype("f4"))
        return best


def _tabulate(
    graph: Superpixels, classes: Floats, owner: Ints, thing: Ints, kind: Ints, count: Floats
) -> Truth:
    """A `Truth` from entries: `count` pixels of superpixel `owner`, in a `thing` of a `kind`."""
    zone = graph.zone[owner]
    keys = (thing.astype(np.int64) * (len(graph.zones) + 1) + zone) * classes.shape[1] + kind
    distinct, column = np.unique(keys, return_inverse=True)
    objects = sparse.csr_array((count, (owner, column)), (len(graph), max(len(distinct), 1)))
    return Truth(
        classes, objects, np.r_[distinct % classes.shape[1], 0][: objects.shape[1]], objects.sum(1)
    )


def _class_counts(ids: Ints, labels: Ints, count: int, classes: int) -> Floats:
    """(count, classes) the labelled pixels of each superpixel of the map `ids`."""
    pairs = ids.ravel() * (classes + 1) + labels.ravel() + 1
    counts = np.bincount(pairs, minlength=count * (classes + 1))
    return counts.reshape(count, -1)[:, 1:].astype(np.float32)


def dense_truth(ids: Ints, graph: Superpixels, labels: Ints, objects: Ints | None) -> Truth:
    """Count dense (h, w) labels over the superpixels `ids`.

    Without `objects`, each connected region of a class is one.
    """
    things = pieces(labels, np.zeros_like(labels) if objects is None else objects, 0)
    keys = np.where(labels == UNKNOWN, -1, things.astype(np.int64) * len(graph) + ids).ravel()
    runs = np.flatnonzero(np.diff(keys, prepend=-2))
    known, lengths = keys[runs] >= 0, np.diff(runs, append=len(keys)).astype(np.float32)
    thing, owner = np.divmod(keys[runs[known]], len(graph))
    counts = _class_counts(ids, labels, len(graph), graph.belief.shape[1])
    return _tabulate(graph, counts, owner, thing, labels.ravel()[runs[known]], lengths[known])


def stroke_truth(
    ids: Ints, graph: Superpixels, labels: Ints, objects: Ints | None, by_area: bool
) -> Truth:
    """From strokes, which tell an object's class but not its outline.

    A stroke that the beliefs agree with stands for the whole part that it lies on; any other, for
    its own superpixels. Where `objects` is not 0, it gives the outline. Unless segments count
    `by_area`, strokes touch too few parts to learn from, so all that none contradicts count.
    """
    counts = _class_counts(ids, labels, len(graph), graph.belief.shape[1])
    painted, believed = counts.any(1), graph.belief.argmax(1)
    kind = np.where(painted, counts.argmax(1), believed)
    confirmed = np.isin(graph.part, graph.part[painted & (kind == believed)])
    owner = np.flatnonzero(painted | confirmed | (not by_area))
    thing = graph.part.copy()
    if objects is not None and objects.any():
        # A superpixel belongs to the object that holds most of it.
        inside = objects > 0
        number = np.unique(objects[inside], return_inverse=True)[1]
        shared = sparse.coo_array((np.ones(len(number)), (ids[inside], number))).tocsr().tocoo()
        most = shared.data > graph.area[shared.row] / 2
        thing[shared.row[most]] = shared.col[most] + len(graph)
    truth = _tabulate(graph, counts, owner, thing[owner], kind[owner], graph.area[owner])
    return truth if by_area else replace(truth, outlined=graph.area * (thing >= len(graph)))


@dataclass(frozen=True)
class Probes:
    """A sample of N labelled pixels: their superpixel, (K, N) beliefs, true class and weight."""

    owner: Ints
    beliefs: Floats
    truth: Ints
    weight: Floats


@dataclass(frozen=True)
class TrainingGraph:
    """A training image, reduced to tables over the superpixels of its held-out beliefs."""

    graph: Superpixels
    descriptors: Floats
    """(n, D) the `superpixel_descriptors`."""
    truth: Truth
    folds: Ints
    """(rows, columns) the cross-validation fold of each node of the grid."""
    probes: Probes
    """The pixels at which the final probabilities are calibrated."""

    def fold_of(self, pool: Pool) -> Ints:
        """The fold in which each segment's centre lies."""
        return self.folds[tuple((pool.shapes.centre // self.graph.grid.strides).astype(int).T)]


def _boundary_examples(image: TrainingGraph) -> tuple[Floats, Floats, Floats]:
    """Cues, targets and weights for `fit_boundaries`, at the arcs within and round outlines."""
    graph, objects = image.graph, image.truth.objects
    main, known = objects.argmax(1), objects.sum(1) > graph.area / 2
    a, b, outlined = graph.tails, graph.heads, image.truth.outlined > graph.area / 2
    arcs = (a < b) & known[a] & known[b] & (graph.zone[a] == graph.zone[b])
    arcs &= outlined[a] | outlined[b]
    weight = graph.length[arcs] / graph.breadth(np.array(graph.grid.sized(10**2)))
    return boundary_cues(graph)[arcs], (main[a] != main[b])[arcs], weight


def learn_bag_builder(
    images: Sequence[TrainingGraph], bag_builder: BagBuilder, outlined: bool, seed: int
) -> Work[tuple[BagBuilder, list[Pool]]]:
    """Train `bag_builder`, and return it with the bag of each image.

    The boundary strength is fitted if all labels are `outlined`, or some objects beside strokes.
    """
    every = len(images) // _RANKED_IMAGES + 1
    if outlined or (not bag_builder.by_area and any(i.truth.outlined.any() for i in images)):
        examples = zip(
            *map(_boundary_examples, images[:: 2 * every if outlined else 1]), strict=True
        )
        bag_builder = replace(bag_builder, boundary=fit_boundaries(*map(np.concatenate, examples)))

    bans = any(image.truth.bans is not None for image in images)

    def ranking_examples(image: TrainingGraph) -> tuple[Pool, Floats, Floats]:
        pool, truth = bag_builder.candidates(image.graph), image.truth
        known, overlap = truth.known(pool), truth.class_overlaps(pool.segments).max(1)
        prior = 0 if bag_builder.grain is None else prior_overlap(pool)
        if bans:  # The others are taught their prior, or one ban would lower all that is like it.
            banned = truth.banned(pool)
            overlap = np.where(banned, 0, np.where(known < prior, prior, overlap))
            known = np.maximum(known, np.where(banned, 1, prior))
        return pool, (overlap - prior)[:, None], known

    found = yield from map_with_progress("Proposing segments", ranking_examples, images[::every])
    pools, overlaps, weights = zip(*found, strict=True)
    x, weight = np.concatenate([p.shapes.features for p in pools]), np.concatenate(weights)
    fold = np.concatenate([s.fold_of(p) for s, p in zip(images[::every], pools, strict=True)])
    waves = int(np.clip(weight.sum() // _SEGMENTS_PER_WAVE, _FEWEST_WAVES, _MOST_WAVES))
    if bag_builder.grain is None or weight.any():
        given = x, np.vstack(overlaps), weight, fold, np.ones(x.shape[1]), waves, seed
        bag_builder = replace(bag_builder, ranker=fit_regressor(*given)[0])

    def bag(i: int) -> Pool:
        pool = bag_builder.candidates(images[i].graph) if i % every else pools[i // every]
        return bag_builder.select(pool)

    bags = yield from map_with_progress("Ranking segments", bag, range(len(images)))
    return bag_builder, bags
