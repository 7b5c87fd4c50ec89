"""Objects: the best tiling's segments, made to agree with the final labels pixel by pixel."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from skimage.segmentation import relabel_sequential

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.geometry import as_volume
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.segments.connected import pieces
from jsl_napari.backend.segments.grain import Grain
from jsl_napari.backend.segments.superpixels import Superpixels

_SLIVER = 0.35
"""A segment under this share of its neighbour, in the same part of the beliefs, is a piece of it.
More would also join small objects to large ones that they touch."""


def join_pieces(graph: Superpixels, segment: Ints, kind: Ints, by_area: bool) -> Ints:
    """(n,) object numbers, from each superpixel's `segment` (0 is none) and its class `kind`.

    Two segments of one class that touch within one part of the beliefs are one object if a zone's
    edge lies between them. Unless segments count `by_area`, they also are if one is a mere sliver
    of the other, since a maximal clique must fill every gap with something.
    """
    a, b = graph.tails, graph.heads
    size = np.bincount(segment, graph.area)[segment]
    cut = (graph.zone[a] != graph.zone[b]) | ((size[a] < _SLIVER * size[b]) & (not by_area))
    cut &= (graph.part[a] == graph.part[b]) & (kind[a] == kind[b])
    cut &= (segment[a] > 0) & (segment[b] > 0)
    count = segment.max() + 1
    links = sparse.coo_array((np.ones(cut.sum()), (segment[a[cut]], segment[b[cut]])), (count,) * 2)
    return np.where(segment > 0, connected_components(links, False)[1][segment] + 1, 0)


@dataclass(frozen=True)
class Specks:
    """Tells which objects are both small and doubtful for their class, by the model's `grain`."""

    grain: Grain
    labels: Ints
    beliefs: Floats
    """The belief in each pixel's label."""
    marks: Ints | None
    """An object that holds one of the user's marks is no speck."""
    zoom: float
    """Working pixels for each of these."""

    def __call__(self, objects: Ints) -> Bools:
        """True for each number in a map of `objects` that is a speck."""
        pixels, count = np.flatnonzero(objects), objects.max() + 1
        owner, kinds = objects.take(pixels), np.zeros(count, int)
        kinds[owner], areas = self.labels.take(pixels), np.bincount(owner, minlength=count)
        beliefs = np.bincount(owner, self.beliefs.take(pixels), count) / np.maximum(areas, 1)
        found = self.grain.specks(kinds, areas * self.zoom, beliefs)
        if self.marks is not None:
            found[objects[self.marks != UNKNOWN]] = False
        return found


def objects_of(
    labels: Ints,
    seeds: Ints,
    things: Bools,
    least: float,
    specks: Specks | None = None,
) -> Ints:
    """Number the objects in a map of class indices from 1, given `seeds` that agree with it.

    Other pixels join the nearest seed of their class that they connect to, or else form objects
    of their own. Classes that are not `things`, and specks under `least` pixels, get 0. A seed
    that is one of the `specks` can only join another.
    """
    free = things[labels]
    kinds, objects = np.where(free, labels, -1), np.where(free, seeds, 0).astype(np.int32)

    def drop_the_slight() -> None:
        slight = np.bincount(objects.ravel()) < least
        objects[(slight if specks is None else slight | specks(objects))[objects]] = 0

    drop_the_slight()
    _spread(as_volume(objects), as_volume(kinds))
    left = free & (objects == 0)
    objects[left] = pieces(kinds, left, 0)[left] + objects.max() + 1
    drop_the_slight()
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
