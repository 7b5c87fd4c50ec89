"""Simple linear iterative clustering (Achanta et al., 2012)."""

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import kernel

_ITERATIONS = 3
_STEP, _COMPACTNESS = 12, 0.06


@kernel
def _claim(
    planes: Floats, centre: Floats, step: int, pull: float, best: Floats, owner: Ints, me: int
) -> None:
    """Give to cluster `me` the pixels near its centre that are closer to it than to any so far."""
    height, width = best.shape
    left, right = max(int(centre[1]) - step, 0), min(int(centre[1]) + step + 1, width)
    distance = np.empty(max(right - left, 0), np.float32)
    for y in range(max(int(centre[0]) - step, 0), min(int(centre[0]) + step + 1, height)):
        dy = np.float32(y) - centre[0]
        for i in range(len(distance)):
            dx = np.float32(left + i) - centre[1]
            distance[i] = np.float32(pull) * (dy * dy + dx * dx)
        for c in range(len(planes)):
            row, level = planes[c, y, left:], centre[2 + c]
            for i in range(len(distance)):
                distance[i] += (row[i] - level) * (row[i] - level)
        nearest, owners = best[y, left:], owner[y, left:]
        for i in range(len(distance)):
            closer = distance[i] < nearest[i]
            nearest[i] = distance[i] if closer else nearest[i]
            owners[i] = np.int32(me) if closer else owners[i]


@kernel
def _slic(planes: Floats, step: int, pull: float) -> Ints:
    depth, height, width = planes.shape
    columns = -(-width // step)
    owner = np.empty((height, width), np.int32)
    for y in range(height):
        for x in range(width):
            owner[y, x] = y // step * columns + x // step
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
                _claim(planes, sums[k], step, pull, best, owner, k)
    return owner


def slic(appearance: Floats) -> Ints:
    """Cluster the pixels of an (H, W, C) image into cells about _STEP pixels wide."""
    planes = np.ascontiguousarray(appearance.transpose(2, 0, 1))
    return _slic(planes, _STEP, (_COMPACTNESS / _STEP) ** 2)
