"""Superpixels by simple linear iterative clustering (SLIC; Achanta et al., 2012).

This is k-means in which each centre competes only for the pixels near it, by the distance

    D^2 = |appearance - the centre's appearance|^2 + (m / S)^2 |position - the centre's position|^2

scikit-image's `slic` takes 4 to 5 times as long with the same settings, and would add 20 to 30%
to the CPU time of a prediction (`python -m benchmarks.libraries --only superpixels`).
"""

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.geometry import as_volume
from jsl_napari.backend.core.threads import in_threads, kernel

_ITERATIONS = 3
"""Rounds of k-means. The paper takes 10; fewer trade the fit of the borders for time."""
_STEP = 12
"""The paper's S: a superpixel's side, in pixels. Smaller ones make a larger graph to search."""
_COMPACTNESS = 0.06
"""The paper's m, in units of appearance. More gives squarer superpixels that follow edges less."""
_THICK = 3
"""Planes that are more pixels apart get supervoxels twice as wide, or those would be too many."""
_SLAB = 4
"""A volume is clustered in slabs that are so many supervoxels deep, which threads share."""


@kernel
def _assign(
    planes: Floats,
    centre: Floats,
    step: int,
    deep: int,
    aspect: float,
    best: Floats,
    owner: Ints,
    k: int,
) -> None:
    """Assign to cluster k the voxels within a step of its centre that are nearest to it so far.

    `centre` is (z, y, x, appearance...). `best` holds each voxel's least D^2, and `owner` its
    cluster. A step is `step` pixels, or `deep` planes.
    """
    (depth, height, width), weight = best.shape, np.float32((_COMPACTNESS / step) ** 2)
    left, right = max(int(centre[2]) - step, 0), min(int(centre[2]) + step + 1, width)
    distance = np.empty(max(right - left, 0), np.float32)
    for z in range(max(int(centre[0] + 1) - deep, 0), min(int(centre[0] + 0.5) + deep, depth)):
        dz = (np.float32(z) - centre[0]) * np.float32(aspect)
        for y in range(max(int(centre[1]) - step, 0), min(int(centre[1]) + step + 1, height)):
            dy = np.float32(y) - centre[1]
            off = dy * dy + dz * dz
            for i in range(len(distance)):
                dx = np.float32(left + i) - centre[2]
                distance[i] = weight * (off + dx * dx)
            for c in range(len(planes)):
                row, level = planes[c, z, y, left:], centre[3 + c]
                for i in range(len(distance)):
                    distance[i] += (row[i] - level) * (row[i] - level)
            nearest, owners = best[z, y, left:], owner[z, y, left:]
            for i in range(len(distance)):
                closer = distance[i] < nearest[i]
                nearest[i] = distance[i] if closer else nearest[i]
                owners[i] = np.int32(k) if closer else owners[i]


@kernel
def _slic(planes: Floats, step: int, deep: int, aspect: float, owner: Ints) -> None:
    """k-means on (C, Z, H, W) planes, from a grid of boxes that are `deep` planes deep."""
    channels, depth, height, width = planes.shape
    rows, columns = -(-height // step), -(-width // step)
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                owner[z, y, x] = (z // deep * rows + y // step) * columns + x // step
    # For each cluster: the sums of z, y, x and the channels, and then its number of voxels.
    sums = np.empty((owner[-1, -1, -1] + 1, channels + 4), np.float32)
    best = np.empty((depth, height, width), np.float32)
    for _ in range(_ITERATIONS):
        sums[:] = 0
        for z in range(depth):
            for y in range(height):
                for x in range(width):
                    k = owner[z, y, x]
                    sums[k, 0] += z
                    sums[k, 1] += y
                    sums[k, 2] += x
                    for c in range(channels):
                        sums[k, 3 + c] += planes[c, z, y, x]
                    sums[k, channels + 3] += 1
        best[:] = np.inf
        for k in range(len(sums)):
            if sums[k, -1]:
                for c in range(channels + 3):
                    sums[k, c] /= sums[k, -1]
                _assign(planes, sums[k], step, deep, aspect, best, owner, k)


def slic(appearance: Floats, aspect: float = 1.0) -> Ints:
    """The cluster of each pixel of an (H, W, C) image, or of each voxel of a (Z, H, W, C) one.

    A cluster need not be connected.
    """
    owner = np.empty(appearance.shape[:-1], np.int32)
    slices = as_volume(owner)
    values = appearance.reshape(*slices.shape, -1)
    step = _STEP * (2 if owner.ndim == 3 and aspect > _THICK else 1)
    deep = max(round(step / max(aspect, 1)), 1)

    def cluster(first: int) -> None:
        slab = slice(first, first + _SLAB * deep)
        planes = np.ascontiguousarray(np.moveaxis(values[slab], 3, 0))
        _slic(planes, step, deep, float(aspect), slices[slab])
        slices[slab] += first * slices[0].size

    list(in_threads(cluster, range(0, len(slices), _SLAB * deep)))
    return owner
