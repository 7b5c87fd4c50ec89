"""Bilinear interpolation of (C, h, w) planes, for strips of rows or for scattered pixels.

`zoom` is the planes' size over the image's, down and across. Pixel centres line up, so position p
of the image reads (p + 0.5) zoom - 0.5. Unlike `cv2.resize`, these kernels can make part of the
result, so that a large map never has to exist whole.
"""

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import kernel


@kernel
def _between(position: int, zoom: float, size: int) -> tuple[np.uint32, np.uint32, np.float32]:
    """The two source pixels around a position, and the weight of the second."""
    exact = min(max((position + 0.5) * zoom - 0.5, 0), size - 1)
    low = int(exact)
    return np.uint32(low), np.uint32(min(low + 1, size - 1)), np.float32(exact - low)


@kernel
def resample(planes: Floats, zoom: tuple[float, float], top: int, out: Floats) -> None:
    """Interpolate the image's n rows from `top` on, into (C, n, W) `out`."""
    width = out.shape[2]
    lefts, rights = np.empty(width, np.uint32), np.empty(width, np.uint32)
    across, wide = np.empty(width, np.float32), np.empty((2, width), np.float32)
    for x in range(width):
        lefts[x], rights[x], across[x] = _between(x, zoom[1], planes.shape[2])
    for c in range(len(planes)):
        held = np.full(2, -1)  # The two source rows that `wide` holds, already widened.
        for y in range(out.shape[1]):
            target = out[c, y]
            above, below, down = _between(top + y, zoom[0], planes.shape[1])
            if zoom[0] == 1 and zoom[1] == 1:
                source = planes[c, above]
                for x in range(width):
                    target[x] = source[x]
                continue
            for row in (above, below):
                if held[row % 2] != row:
                    held[row % 2], source, line = row, planes[c, row], wide[row % 2]
                    for x in range(width):
                        line[x] = source[lefts[x]] + across[x] * (
                            source[rights[x]] - source[lefts[x]]
                        )
            upper, lower = wide[above % 2], wide[below % 2]
            for x in range(width):
                target[x] = upper[x] + down * (lower[x] - upper[x])


@kernel
def sample(planes: Floats, zoom: float, ys: Ints, xs: Ints, out: Floats, first: int) -> None:
    """Interpolate at N pixels, into columns `first` to `first` + C of (N, D) `out`."""
    for i in range(len(ys)):
        above, below, down = _between(ys[i], zoom, planes.shape[1])
        left, right, across = _between(xs[i], zoom, planes.shape[2])
        for c in range(len(planes)):
            value = planes[c, above, left]
            if zoom != 1:
                value += across * (planes[c, above, right] - value)
                lower = planes[c, below, left]
                value += down * (lower + across * (planes[c, below, right] - lower) - value)
            out[i, first + c] = value
