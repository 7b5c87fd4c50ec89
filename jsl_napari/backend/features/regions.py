"""Region features: colour, edge and texture statistics around each node of the grid."""

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.grid import STRIDE
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.features.filters import blur, shrink

ORIENTATIONS = 8
"""Bins over half a turn, 22.5 degrees each. Part of the model format."""
_PATTERNS = 10
"""Bins of a ring of 8 neighbours: an arc of length 0 to 8, or anything else."""
_POOLS = (1.3, 3.5)
"""The Gaussian sigmas, in cells, of the two wider windows. Stored models depend on them."""
_FINE_MARGIN, _COARSE_MARGIN = 0.008, 0.03
"""The least difference from a neighbour that counts in a pattern: 2 and 8 levels in 255."""
LEAST_SLOPE = 0.004
"""Added to a window's total slope, so that a flat one has a logarithm: one level in 255."""


@kernel
def _orientation_cells(slope: Floats, angle: Floats, cell: int, out: Floats) -> None:
    """Add each pixel's slope to the two nearest orientation bins of its cell."""
    per_radian = np.float32(ORIENTATIONS / np.pi)
    for y in range(slope.shape[0]):
        cells = out[y // cell]
        for column in range(len(cells)):
            for x in range(column * cell, (column + 1) * cell):
                position = angle[y, x] * per_radian
                low = int(position)
                upper = slope[y, x] * (position - np.float32(low))
                cells[column, low % ORIENTATIONS] += slope[y, x] - upper
                cells[column, (low + 1) % ORIENTATIONS] += upper


def _orientations(level: Floats, grid: tuple[int, int]) -> Floats:
    """Histograms of gradient orientation, weighted by slope: (rows, columns, ORIENTATIONS)."""
    dx, dy = (
        cv2.Sobel(level, cv2.CV_32F, x, 1 - x, ksize=1, borderType=cv2.BORDER_REPLICATE)
        for x in (1, 0)
    )
    cell = level.shape[0] // grid[0]
    out = np.zeros((*grid, ORIENTATIONS), np.float32)
    slope, angle = cv2.cartToPolar(dx, dy)
    _orientation_cells(slope, angle, cell, out)
    return out / np.float32(cell * cell)


@kernel
def _pattern_cells(
    padded: Floats, margin: float, radius: int, cell: int, bins: Floats, out: Floats
) -> None:
    """Add each pixel's two patterns to the histograms of its cell.

    One pattern says which of 8 neighbours, `radius` away, are brighter by more than `margin`, and
    the other which are darker.
    """
    width = padded.shape[1] - 2 * radius
    brighter, darker = np.empty(width, np.uint8), np.empty(width, np.uint8)
    step = np.float32(margin)
    for y in range(padded.shape[0] - 2 * radius):
        brighter[:] = 0
        darker[:] = 0
        centre = padded[y + radius, radius:]
        ring = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
        for bit, (dy, dx) in enumerate(ring):
            neighbour = padded[y + dy * radius, dx * radius :]
            for x in range(width):
                brighter[x] |= (neighbour[x] > centre[x] + step) << bit
                darker[x] |= (neighbour[x] < centre[x] - step) << bit
        cells = out[y // cell]
        for column in range(len(cells)):
            for x in range(column * cell, (column + 1) * cell):
                cells[column, bins[brighter[x]]] += 1
                cells[column, _PATTERNS + bins[darker[x]]] += 1


def _pattern_bins() -> Floats:
    """A ring with one unbroken arc is binned by the arc's length; all others share a bin."""
    rings = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    changes = (rings != np.roll(rings, 1, axis=1)).sum(1)
    return np.where(changes <= 2, rings.sum(1), _PATTERNS - 1).astype(np.uint8)


_PATTERN_BINS = _pattern_bins()
"""The bin of each of the 256 rings."""


def _patterns(level: Floats, grid: tuple[int, int], margin: float, radius: int = 1) -> Floats:
    """Histograms of local ternary patterns: (rows, columns, 2 * _PATTERNS)."""
    cell = level.shape[0] // grid[0]
    out = np.zeros((*grid, 2 * _PATTERNS), np.float32)
    padded = cv2.copyMakeBorder(level, *[radius] * 4, cv2.BORDER_REFLECT_101)
    _pattern_cells(padded, margin, radius, cell, _PATTERN_BINS, out)
    return out / np.float32(cell * cell)


def _moments(plane: Floats) -> Floats:
    """The mean and the mean square of each cell: (rows, columns, 2)."""
    return np.dstack([shrink(plane, STRIDE), shrink(plane * plane, STRIDE)])


def _pooled(cells: Floats) -> list[Floats]:
    """Values of the cells, and their means over each of the wider windows."""
    return [cells, *(blur(cells, sigma) for sigma in _POOLS)]


def region_features(
    structure: list[Floats],
    spaces: list[list[Floats]],
    colour: list[Floats],
    upright: bool,
    dense_patterns: bool,
) -> Floats:
    """Statistics of each cell and of two wider windows around it: (rows, columns, D).

    `structure` and `colour` are (H, W) planes of whole cells, and `spaces` the scale spaces of the
    first. The columns, whose order stored models and `novelty` rely on, are:

    1. for each plane and window, the mean and the root of the standard deviation;
    2. for each structure plane: at three scales and for each window, the log of the total slope
       and a histogram of orientations; then at two scales and for both wider windows, a histogram
       of patterns.

    In an image that is not `upright` no direction is special, so each orientation histogram is
    sorted. With `dense_patterns`, coarse patterns are counted at every pixel and not at every
    second one, so that a shift by one pixel changes little.
    """
    grid = structure[0].shape[0] // STRIDE, structure[0].shape[1] // STRIDE
    parts = []
    for plane in structure + colour:
        for window in _pooled(_moments(plane)):
            mean = window[..., 0]
            parts += [mean, np.sqrt(np.sqrt(np.maximum(window[..., 1] - mean * mean, 0) + 1e-6))]
    for plane, levels in zip(structure, spaces, strict=True):
        for level in (plane, levels[1], levels[2]):
            for window in _pooled(_orientations(level, grid)):
                total = window.sum(-1, keepdims=True) + np.float32(LEAST_SLOPE)
                shares = np.sqrt(window / total)
                parts += [np.log(total), shares if upright else np.sort(shares)]
        coarse = cv2.blur(plane, (2, 2), anchor=(0, 0)) if dense_patterns else shrink(plane, 2)
        fine_patterns = _patterns(plane, grid, _FINE_MARGIN)
        for cells in (fine_patterns, _patterns(coarse, grid, _COARSE_MARGIN, 1 + dense_patterns)):
            parts += [np.sqrt(window) for window in _pooled(cells)[1:]]
    return np.dstack(parts)
