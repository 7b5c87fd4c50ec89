"""Region features: colour, edge and texture statistics around each node of the grid."""

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.grid import STRIDE
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.features.filters import blur, shrink

ORIENTATIONS = 8
_PATTERNS = 10
_POOLS = (1.3, 3.5)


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
    padded: Floats, margin: float, reach: int, cell: int, bins: Floats, out: Floats
) -> None:
    """Count each pixel's ring of brighter neighbours, and of darker ones, in its cell."""
    width = padded.shape[1] - 2 * reach
    brighter, darker = np.empty(width, np.uint8), np.empty(width, np.uint8)
    step = np.float32(margin)
    for y in range(padded.shape[0] - 2 * reach):
        brighter[:] = 0
        darker[:] = 0
        centre = padded[y + reach, reach:]
        ring = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
        for bit, (dy, dx) in enumerate(ring):
            neighbour = padded[y + dy * reach, dx * reach :]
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


def _patterns(level: Floats, grid: tuple[int, int], margin: float, reach: int = 1) -> Floats:
    """Histograms of local ternary patterns: (rows, columns, 2 * _PATTERNS)."""
    cell = level.shape[0] // grid[0]
    out = np.zeros((*grid, 2 * _PATTERNS), np.float32)
    padded = cv2.copyMakeBorder(level, *[reach] * 4, cv2.BORDER_REFLECT_101)
    _pattern_cells(padded, margin, reach, cell, _PATTERN_BINS, out)
    return out / np.float32(cell * cell)


def _moments(plane: Floats) -> Floats:
    return np.dstack([shrink(plane, STRIDE), shrink(plane * plane, STRIDE)])


def _pooled(cells: Floats) -> list[Floats]:
    return [cells, *(blur(cells, sigma) for sigma in _POOLS)]


def region_features(
    structure: list[Floats],
    spaces: list[list[Floats]],
    colour: list[Floats],
    upright: bool,
    steady: bool,
) -> Floats:
    """Statistics of each cell and of two wider windows around it: (rows, columns, D).

    In an image that is not `upright` no direction is special, so orientations are sorted.
    If `steady`, coarse patterns are counted at every pixel, so that an odd shift changes little.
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
                total = window.sum(-1, keepdims=True) + np.float32(0.004)
                shares = np.sqrt(window / total)
                parts += [np.log(total), shares if upright else np.sort(shares)]
        coarse = cv2.blur(plane, (2, 2), anchor=(0, 0)) if steady else shrink(plane, 2)
        for cells in (_patterns(plane, grid, 0.008), _patterns(coarse, grid, 0.03, 1 + steady)):
            parts += [np.sqrt(window) for window in _pooled(cells)[1:]]
    return np.dstack(parts)
