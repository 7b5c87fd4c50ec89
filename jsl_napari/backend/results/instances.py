"""Objects: the best tiling's segments, made to agree with the final labels pixel by pixel."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from skimage.segmentation import relabel_sequential

from jsl_napari.backend.core.arrays import Bools, Ints
from jsl_napari.backend.core.geometry import as_volume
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
    _spread(as_volume(objects), as_volume(kinds))
    left = free & (objects == 0)
    objects[left] = pieces(kinds, left, 0)[left] + objects.max() + 1
    objects[np.bincount(objects.ravel())[objects] < least] = 0
    if pins is not None:
        objects = np.where(wanted & ~free, pins + objects.max(), objects)
    return relabel_sequential(objects)[0].astype(np.int32)


@kernel
def _spread(objects: Ints, labels: Ints) -> None:
    """Grow each object, breadth first, into the unclaimed pixels of its class."""
    depth, height, width = objects.shape
    flat, kinds = objects.ravel(), labels.ravel()
    queue, size, done = np.empty(objects.size, np.int32), 0, 0
    # Only those beside an unclaimed pixel can grow, and those are few.
    beside = np.zeros(len(flat), np.bool_)
    for pixel in range(len(flat)):
        if not flat[pixel] and kinds[pixel] >= 0:
            for step in (1, width, height * width):
                beside[max(pixel - step, 0)] = beside[min(pixel + step, len(flat) - 1)] = True
    for pixel in range(len(flat)):
        if beside[pixel] and flat[pixel]:
            queue[size], size = pixel, size + 1
    while done < size:
        pixel, done = queue[done], done + 1
        plane, row, column = pixel // (height * width), pixel // width % height, pixel % width
        for dz, dy, dx in ((0, 0, 1), (0, 1, 0), (0, 0, -1), (0, -1, 0), (1, 0, 0), (-1, 0, 0)):
            z, y, x = plane + dz, row + dy, column + dx
            if 0 <= z < depth and 0 <= y < height and 0 <= x < width:
                other = (z * height + y) * width + x
                if not flat[other] and kinds[other] == kinds[pixel]:
                    flat[other], queue[size], size = flat[pixel], other, size + 1
