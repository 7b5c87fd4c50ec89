"""What the labels say of each superpixel, and so of any segment."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.backend.segments.pieces import pieces
from jsl_napari.backend.segments.proposals import Segments
from jsl_napari.backend.segments.superpixels import Superpixels


@dataclass(frozen=True)
class Truth:
    """Pixel counts by superpixel. An object that spans zones counts as one in each."""

    classes: Floats
    """(n, K) labelled pixels."""
    objects: sparse.csr_array
    """(n, objects) pixels."""
    kinds: Ints
    """Each object's class."""

    def overlaps(self, segments: Segments) -> sparse.csr_array:
        """(S, objects) intersection over union, on the pixels whose object is known."""
        shared = segments.members @ self.objects
        own = np.repeat(shared.sum(1), np.diff(shared.indptr))
        shared.data /= own + self.objects.sum(0)[shared.indices] - shared.data
        return shared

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
    zone = np.searchsorted(graph.zones, owner, "right")
    keys = (thing.astype(np.int64) * (len(graph.zones) + 1) + zone) * classes.shape[1] + kind
    distinct, column = np.unique(keys, return_inverse=True)
    objects = sparse.csr_array((count, (owner, column)), (len(graph), max(len(distinct), 1)))
    return Truth(classes, objects, np.r_[distinct % classes.shape[1], 0][: objects.shape[1]])


def _class_counts(ids: Ints, labels: Ints, count: int, classes: int) -> Floats:
    pairs = ids.ravel() * (classes + 1) + labels.ravel() + 1
    counts = np.bincount(pairs, minlength=count * (classes + 1))
    return counts.reshape(count, -1)[:, 1:].astype(np.float32)


def dense_truth(ids: Ints, graph: Superpixels, labels: Ints, objects: Ints | None) -> Truth:
    """From dense labels. Without `objects`, each connected region of a class is one."""
    things = pieces(labels, np.zeros_like(labels) if objects is None else objects, 0)
    keys = np.where(labels == UNKNOWN, -1, things.astype(np.int64) * len(graph) + ids).ravel()
    runs = np.flatnonzero(np.diff(keys, prepend=-2))
    known, lengths = keys[runs] >= 0, np.diff(runs, append=len(keys)).astype(np.float32)
    thing, owner = np.divmod(keys[runs[known]], len(graph))
    counts = _class_counts(ids, labels, len(graph), graph.belief.shape[1])
    return _tabulate(graph, counts, owner, thing, labels.ravel()[runs[known]], lengths[known])


def stroke_truth(ids: Ints, graph: Superpixels, labels: Ints, objects: Ints | None) -> Truth:
    """From strokes, which tell an object's class but not its outline.

    A stroke that the beliefs agree with stands for the whole part that it lies on; any other, for
    its own superpixels. Where `objects` is not 0, it gives the outline.
    """
    counts = _class_counts(ids, labels, len(graph), graph.belief.shape[1])
    painted, believed = counts.any(1), graph.belief.argmax(1)
    kind = np.where(painted, counts.argmax(1), believed)
    confirmed = np.isin(graph.part, graph.part[painted & (kind == believed)])
    owner = np.flatnonzero(painted | confirmed)
    thing = graph.part.copy()
    if objects is not None:
        thing[ids[objects > 0]] = objects[objects > 0].astype(np.int32) + len(graph)
    return _tabulate(graph, counts, owner, thing[owner], kind[owner], graph.area[owner])
