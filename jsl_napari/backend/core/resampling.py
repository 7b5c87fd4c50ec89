"""Linear interpolation of (C, d, h, w) maps, for strips of rows or for scattered voxels.

A picture has d = 1. `zoom` is the maps' size over the image's, along Z, Y and X. Pixel centres line
up, so position p of the image reads (p + 0.5) zoom - 0.5. Unlike `cv2.resize`, these kernels can
make part of the result, so that a large map never has to exist whole.
"""

from typing import TypeAlias

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import kernel

Zooms: TypeAlias = tuple[float, float, float]


@kernel
def _between(position: int, zoom: float, size: int) -> tuple[np.uint32, np.uint32, np.float32]:
    """The two source pixels around a position, and the weight of the second."""
    exact = min(max((position + 0.5) * zoom - 0.5, 0), size - 1)
    low = int(exact)
    return np.uint32(low), np.uint32(min(low + 1, size - 1)), np.float32(exact - low)


@kernel
def resample(maps: Floats, zoom: Zooms, z: int, top: int, out: Floats) -> None:
    """Interpolate n rows of the image's plane `z`, from `top` on, into (C, n, W) `out`."""
    width = out.shape[2]
    lefts, rights = np.empty(width, np.uint32), np.empty(width, np.uint32)
    across, wide = np.empty(width, np.float32), np.empty((2, width), np.float32)
    for x in range(width):
        lefts[x], rights[x], across[x] = _between(x, zoom[2], maps.shape[3])
    front, back, deep = _between(z, zoom[0], maps.shape[1])
    blend = np.empty(maps.shape[3], np.float32)
    for c in range(len(maps)):
        held = np.full(2, -1)  # The two source rows that `wide` holds, already widened.
        for y in range(out.shape[1]):
            target = out[c, y]
            above, below, down = _between(top + y, zoom[1], maps.shape[2])
            if zoom[0] == 1 and zoom[1] == 1 and zoom[2] == 1:
                source = maps[c, front, above]
                for x in range(width):
                    target[x] = source[x]
                continue
            for row in (above, below):
                if held[row % 2] != row:
                    held[row % 2], source, line = row, maps[c, front, row], wide[row % 2]
                    if deep:
                        behind = maps[c, back, row]
                        for x in range(len(blend)):
                            blend[x] = source[x] + deep * (behind[x] - source[x])
                        source = blend
                    for x in range(width):
                        line[x] = source[lefts[x]] + across[x] * (
                            source[rights[x]] - source[lefts[x]]
                        )
            upper, lower = wide[above % 2], wide[below % 2]
            for x in range(width):
                target[x] = upper[x] + down * (lower[x] - upper[x])


@kernel
def sample(maps: Floats, zoom: Zooms, places: Ints, out: Floats, first: int) -> None:
    """Interpolate at (3, N) `places`, into columns `first` to `first` + C of (N, D) `out`."""
    for i in range(places.shape[1]):
        front, back, deep = _between(places[0, i], zoom[0], maps.shape[1])
        above, below, down = _between(places[1, i], zoom[1], maps.shape[2])
        left, right, across = _between(places[2, i], zoom[2], maps.shape[3])
        for side in range(2 if deep else 1):
            z = back if side else front
            for c in range(len(maps)):
                value = maps[c, z, above, left]
                if zoom[2] != 1:
                    value += across * (maps[c, z, above, right] - value)
                    lower = maps[c, z, below, left]
                    value += down * (lower + across * (maps[c, z, below, right] - lower) - value)
                if side:
                    value = out[i, first + c] + deep * (value - out[i, first + c])
                out[i, first + c] = value
