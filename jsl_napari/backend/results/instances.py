"""Objects: the best tiling's segments, made to agree with the final labels pixel by pixel."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from skimage.segmentation import relabel_sequential

from jsl_napari.backend.core.arrays import Bools, Ints
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.segments.connected import pieces
from jsl_napari.backend.segments.superpixels import Superpixels

_SLIVER = 0.35
"""A segment under this share of its neighbour, in the same part of the beliefs, is a piece of it.
More would also join small objects to large ones that they touch."""


def join_pieces(graph: Superpixels, segment: Ints, kind: Ints, scene: bool) -> Ints:
    """(n,) object numbers, from each superpixel's `segment` (0 is none) and its class `kind`.

    Two segments of one class that touch within one part of the beliefs are one object if a zone's
    edge lies between them. In a micrograph they also are if one is a mere sliver of the other,
    since a maximal clique must fill every gap with something.
    """
    a, b = graph.tails, graph.heads
    size = np.bincount(segment, graph.area)[segment]
    cut = (graph.zone[a] != graph.zone[b]) | ((size[a] < _SLIVER * size[b]) & (not scene))
    cut &= (graph.part[a] == graph.part[b]) & (kind[a] == kind[b])
    cut &= (segment[a] > 0) & (segment[b] > 0)
    count = segment.max() + 1
    links = sparse.coo_array((np.ones(cut.sum()), (segment[a[cut]], segment[b[cut]])), (count,) * 2)
    return np.where(segment > 0, connected_components(links, False)[1][segment] + 1, 0)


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
