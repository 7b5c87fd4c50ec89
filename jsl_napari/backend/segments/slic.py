"""Superpixels by simple linear iterative clustering (SLIC; Achanta et al., 2012).

This is k-means in which each centre competes only for the pixels near it, by the distance

    D^2 = |appearance - the centre's appearance|^2 + (m / S)^2 |position - the centre's position|^2

scikit-image's `slic` takes 4 to 5 times as long with the same settings, and would add 20 to 30%
to the CPU time of a prediction (`python -m benchmarks.libraries --only superpixels`).
"""

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import kernel

_ITERATIONS = 3
"""Rounds of k-means. The paper takes 10; fewer trade the fit of the borders for time."""
_STEP = 12
"""The paper's S: a superpixel's side, in pixels. Smaller ones make a larger graph to search."""
_COMPACTNESS = 0.06
"""The paper's m, in units of appearance. More gives squarer superpixels that follow edges less."""


@kernel
def _assign(
    planes: Floats, centre: Floats, step: int, weight: float, best: Floats, owner: Ints, k: int
) -> None:
    """Assign to cluster k the pixels within `step` of its centre that are nearest to it so far.

    `centre` is (y, x, appearance...). `best` holds each pixel's least D^2, and `owner` its cluster.
    """
    height, width = best.shape
    left, right = max(int(centre[1]) - step, 0), min(int(centre[1]) + step + 1, width)
    distance = np.empty(max(right - left, 0), np.float32)
    for y in range(max(int(centre[0]) - step, 0), min(int(centre[0]) + step + 1, height)):
        dy = np.float32(y) - centre[0]
        for i in range(len(distance)):
            dx = np.float32(left + i) - centre[1]
            distance[i] = np.float32(weight) * (dy * dy + dx * dx)
        for c in range(len(planes)):
            row, level = planes[c, y, left:], centre[2 + c]
            for i in range(len(distance)):
                distance[i] += (row[i] - level) * (row[i] - level)
        nearest, owners = best[y, left:], owner[y, left:]
        for i in range(len(distance)):
            closer = distance[i] < nearest[i]
            nearest[i] = distance[i] if closer else nearest[i]
            owners[i] = np.int32(k) if closer else owners[i]


@kernel
def _slic(planes: Floats, step: int, weight: float) -> Ints:
    """k-means on (C, H, W) planes, from a grid of squares. `weight` is (m / S)^2."""
    depth, height, width = planes.shape
    columns = -(-width // step)
    owner = np.empty((height, width), np.int32)
    for y in range(height):
        for x in range(width):
            owner[y, x] = y // step * columns + x // step
    # For each cluster: the sums of y, x and the channels, and then its number of pixels.
    sums = np.empty((owner[-1, -1] + 1, depth + 3), np.float32)
    best = np.empty((height, width), np.float32)
    for _ in range(_ITERATIONS):
        sums[:] = 0
        for y in range(height):
            for x in range(width):
                k = owner[y, x]
                sums[k, 0] += y
                sums[k, 1] += x
                for c in range(depth):
                    sums[k, 2 + c] += planes[c, y, x]
                sums[k, depth + 2] += 1
        best[:] = np.inf
        for k in range(len(sums)):
            if sums[k, -1]:
                for c in range(depth + 2):
                    sums[k, c] /= sums[k, -1]
                _assign(planes, sums[k], step, weight, best, owner, k)
    return owner


def slic(appearance: Floats) -> Ints:
    """The (H, W) cluster of each pixel of an (H, W, C) image. A cluster need not be connected."""
    planes = np.ascontiguousarray(appearance.transpose(2, 0, 1))
    return _slic(planes, _STEP, (_COMPACTNESS / _STEP) ** 2)
