"""Which object lies in which, and how much of each class lies within each.

The regions of a map are its objects, and its gaps: the connected parts of what is no object. They
form a graph, whose edges are the borders that they share, with one more node for all that lies
outside the image. The graph adds up over boxes, so no map need be whole in memory.

A region lies in an object if every path from it to the outside goes through that object. A nucleus
at its cell's edge, or one that the image's border cuts, is not enclosed like that. So an object
also lies in a larger one of another class that spans its middle, and has over half of its outer
border.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from jsl_napari.backend.core.arrays import Array, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.threads import kernel

_OUTSIDE = 0
"""The node for what lies outside the image. Objects are their ids, and gaps count down from -1."""


class Nesting(NamedTuple):
    """Each array has a row for each id, from 0."""

    parents: Ints
    """The object that it lies in, or 0."""
    within: Array
    """(ids, K) the pixels of each class in it: its own, those of its holes, and its children's."""


class RegionGraph:
    """The graph of an image of `shape`, with so many `classes` and pixels of this `size`.

    `add` its boxes in the order of `Box.split`, and then ask for the `nesting`.
    """

    def __init__(self, shape: tuple[int, ...], classes: int, size: Array) -> None:
        self._shape, self._classes, self._faces = shape, classes, size.prod() / size
        self._gaps = 0
        self._borders: list[tuple[Ints, Ints, Array]] = []
        self._joins = [np.zeros((2, 0), int)]  # Gaps that go on in the next box.
        self._contents: list[tuple[Ints, Ints, Ints]] = []  # A region, a class, and its pixels.
        self._seams: dict[tuple[int, tuple[int, ...]], Ints] = {}

    def add(self, box: Box, objects: Ints, classes: Ints) -> None:
        """Take in the object ids of a box, and each pixel's class index, which is -1 for none."""
        regions, count = ndimage.label(objects <= 0)
        regions = np.where(objects > 0, objects, -self._gaps - regions)
        self._gaps += count
        starts = np.flatnonzero(
            np.r_[True, (np.diff(regions.ravel()) != 0) | (np.diff(classes.ravel()) != 0)]
        )
        lengths = np.diff(starts, append=regions.size)
        self._contents.append(_summed(regions.take(starts), classes.take(starts), lengths))
        for axis, face in enumerate(self._faces):
            along = np.moveaxis(regions, axis, 0)
            before = self._seams.pop((axis, box.start), np.full_like(along[0], _OUTSIDE))
            self._meet(before, along[0], face)
            self._meet(along[:-1], along[1:], face)
            if (stop := box[axis].stop) == self._shape[axis]:
                self._meet(along[-1], np.full_like(along[0], _OUTSIDE), face)
            else:
                start = (*box.start[:axis], stop, *box.start[axis + 1 :])
                self._seams[axis, start] = along[-1].copy()

    def _meet(self, first: Ints, second: Ints, face: float) -> None:
        differ = first != second
        first, second, faces = _summed(first[differ], second[differ], np.ones(differ.sum()))
        gaps = (first < 0) & (second < 0)
        self._joins.append(np.array([first[gaps], second[gaps]]))
        self._borders.append((first[~gaps], second[~gaps], face * faces[~gaps]))

    def nesting(self, classes: Ints, boxes: Array) -> Nesting:
        """`classes` has each id's class, and `boxes` (ids, 2, axes) its start and its stop."""
        count, joins = len(classes), -1 - np.hstack(self._joins)
        links = sparse.coo_array((np.ones(joins.shape[1]), joins), (self._gaps,) * 2)
        gaps, joined = connected_components(links, directed=False)
        node = np.r_[np.arange(count), count + joined[::-1]]  # Gaps index it from its end.
        tails, heads, lengths = map(np.concatenate, zip(*self._borders, strict=True))
        ends = node[np.r_[tails, heads]], node[np.r_[heads, tails]]
        graph = sparse.csr_array((np.r_[lengths, lengths], ends), (count + gaps,) * 2)
        cuts, holders = _enclosing(graph.indptr.astype(int), graph.indices.astype(int), count)
        parents = holders[:count].copy()
        inner, outer = _mostly_surrounded(graph.tocoo(), cuts, classes, boxes)
        parents[inner] = outer

        regions, kinds, pixels = map(np.concatenate, zip(*self._contents, strict=True))
        owners, known = np.where(regions > 0, regions, holders[node[regions]]), kinds >= 0
        within = np.zeros((count, self._classes))
        np.add.at(within, (owners[known], kinds[known]), pixels[known])
        inner, ancestors, own = np.arange(count), parents, within.copy()
        while (nested := ancestors > 0).any():  # This ends, since each parent has a larger box.
            inner, ancestors = inner[nested], ancestors[nested]
            np.add.at(within, ancestors, own[inner])
            ancestors = parents[ancestors]
        return Nesting(parents, within)


def _summed(first: Ints, second: Ints, weights: Array) -> tuple[Ints, Ints, Array]:
    """Each pair of numbers once, with the sum of its weights."""
    pairs, places = np.unique((first.astype(np.int64) << 32) + second + 2**31, return_inverse=True)
    return pairs >> 32, pairs % 2**32 - 2**31, np.bincount(places, weights, len(pairs))


def _mostly_surrounded(
    graph: sparse.coo_array, cuts: Ints, classes: Ints, boxes: Array
) -> tuple[Ints, Ints]:
    """Objects, and for each the one that has over half of its outer border and spans its middle."""
    count, (inner, outer) = len(classes), graph.coords
    outward = (inner > 0) & (inner < count) & (outer != _OUTSIDE) & (cuts[outer] != inner)
    inner, outer, lengths = inner[outward], outer[outward], graph.data[outward]
    most = (outer < count) & (2 * lengths > (1 + 1e-9) * np.bincount(inner, lengths)[inner])
    inner, outer = inner[most], outer[most]
    sizes, middles = (boxes[:, 1] - boxes[:, 0]).prod(1), boxes[inner].mean(1)
    spans = ((boxes[outer, 0] < middles) & (middles < boxes[outer, 1])).all(1)
    lies_in = spans & (sizes[outer] > sizes[inner]) & (classes[inner] != classes[outer])
    return inner[lies_in], outer[lies_in]


@kernel
def _enclosing(starts: Ints, neighbours: Ints, objects: int) -> tuple[Ints, Ints]:
    """For each node, the nearest one that cuts it off from the outside, and the nearest object.

    This is Hopcroft and Tarjan's search for cut vertices, from the outside. A node cuts off a child
    whose subtree has no edge to anything that was found before the node.
    """
    count = len(starts) - 1
    found, lowest = np.zeros(count, np.int64), np.zeros(count, np.int64)
    above, order, edge = np.zeros(count, np.int64), np.zeros(count, np.int64), starts.copy()
    node, seen, found[_OUTSIDE] = _OUTSIDE, 1, 1
    while node != _OUTSIDE or edge[node] < starts[node + 1]:
        if edge[node] == starts[node + 1]:
            lowest[above[node]] = min(lowest[above[node]], lowest[node])
            node = above[node]
            continue
        other = neighbours[edge[node]]
        edge[node] += 1
        if found[other]:
            lowest[node] = min(lowest[node], found[other])
        else:
            order[seen], above[other], seen = other, node, seen + 1
            found[other] = lowest[other] = seen
            node = other
    cuts, holders = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for node in order[1:seen]:
        cut = above[node] if lowest[node] >= found[above[node]] else cuts[above[node]]
        cuts[node], holders[node] = cut, cut if cut < objects else holders[cut]
    return cuts, holders
