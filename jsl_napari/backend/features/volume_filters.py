"""The filter bank of a volume: the measures of `filters`, taken in three dimensions.

It starts from each plane's scale space, and smooths that along Z by the same length. Differences
along Z are divided by the step between planes, so that a ball gives the same response from any
side, however thick the planes are.
"""

import numpy as np

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.geometry import resized_along_z, smoothed, smoothed_along_z
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.threads import in_threads, kernel
from jsl_napari.backend.features.filters import SCALES, shrink

POWERS = 1, 0.5, 0.5, 0.5, 0.5
"""The power of the contrast that each of `differences` goes by. Energies go as the last ones."""
_TEXTURED = 2
"""Up to this octave, there are texture energies too."""
_CUBIC = (
    np.polynomial.Polynomial.fit(
        _roots := np.linspace(0, 2**0.5, 64),
        2 * np.cos(np.arccos(np.minimum(_roots**2 - 1, 1)) / 3),
        3,
    )
    .convert()
    .coef.astype(np.float32)
)
"""The greatest root of x^3 - 3x = 2r, as a polynomial in sqrt(1 + r). It is right to 0.001."""


@kernel
def _largest_root(r: np.float32) -> np.float32:
    s = np.sqrt(max(np.float32(1) + r, np.float32(0)))
    return ((_CUBIC[3] * s + _CUBIC[2]) * s + _CUBIC[1]) * s + _CUBIC[0]


@kernel
def _differences(padded: Floats, step: float, z: int, out: Floats) -> None:
    """Plane `z` of `differences`, from a volume with a border of one voxel."""
    half, quarter, third = np.float32(0.5), np.float32(0.25), np.float32(1 / 3)
    knee, per_plane, width = np.float32(0.003), np.float32(1 / step), out.shape[3]
    terms = np.empty((4, width), np.float32)
    slope, mean, spread, skew = terms[0], terms[1], terms[2], terms[3]
    for y in range(out.shape[2]):
        above, row, below = padded[z + 1, y], padded[z + 1, y + 1], padded[z + 1, y + 2]
        front, back = padded[z, y + 1], padded[z + 2, y + 1]
        a, b, c, d = padded[z, y], padded[z, y + 2], padded[z + 2, y], padded[z + 2, y + 2]
        for x in range(width):
            centre = row[x + 1]
            dx, dy = row[x + 2] - row[x], below[x + 1] - above[x + 1]
            dz = (back[x + 1] - front[x + 1]) * per_plane
            xx = row[x + 2] + row[x] - centre - centre
            yy = below[x + 1] + above[x + 1] - centre - centre
            zz = (back[x + 1] + front[x + 1] - centre - centre) * per_plane * per_plane
            xy = (below[x + 2] - below[x] - above[x + 2] + above[x]) * quarter
            xz = (back[x + 2] - back[x] - front[x + 2] + front[x]) * quarter * per_plane
            yz = (d[x + 1] - c[x + 1] - b[x + 1] + a[x + 1]) * quarter * per_plane
            m = (xx + yy + zz) * third
            xx, yy, zz = xx - m, yy - m, zz - m
            square = (half * (xx * xx + yy * yy + zz * zz) + xy * xy + xz * xz + yz * yz) * third
            product = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
            p = np.sqrt(square)
            slope[x], mean[x], spread[x] = dx * dx + dy * dy + dz * dz, m, p
            skew[x] = half * product / (square * p + np.float32(1e-30))
        value, steepness = out[0, z, y], out[1, z, y]
        for x in range(width):
            value[x], steepness[x] = row[x + 1], np.sqrt(np.sqrt(slope[x]))
        greatest, middle, least = out[2, z, y], out[3, z, y], out[4, z, y]
        for x in range(width):
            up, down = spread[x] * _largest_root(skew[x]), spread[x] * _largest_root(-skew[x])
            high, between, low = mean[x] + up, mean[x] - up + down, mean[x] - down
            greatest[x] = high / np.sqrt(abs(high) + knee)
            middle[x] = between / np.sqrt(abs(between) + knee)
            least[x] = low / np.sqrt(abs(low) + knee)


def differences(level: Floats, step: float) -> Floats:
    """The value, the slope, and the three curvatures of one octave: (5, d, h, w).

    They are defined as in `filters.differences`, with planes that lie `step` pixels apart. The
    Hessian's eigenvalues are the roots of its characteristic cubic (Smith, 1961).
    """
    out, padded = np.empty((5, *level.shape), np.float32), np.pad(level, 1, "edge")
    list(in_threads(lambda z: _differences(padded, step, z, out), range(len(level))))
    return out


def _thinned(planes: Floats, factor: int) -> Floats:
    """The means of each `factor` planes. The last plane is repeated to fill the last group."""
    if more := -len(planes) % factor:
        planes = np.concatenate([planes, *[planes[-1:]] * more])
    return resized_along_z(planes, len(planes) // factor)


def volume_bank(levels: list[Floats], grid: Grid) -> list[tuple[list[float], Floats]]:
    """Groups of (C, d, h, w) responses, each with the scales of its C filters.

    `levels` has the (Z, h, w) stack of the planes' `scale_space` at each octave.
    """
    bank = []
    for octave, planes in enumerate(levels):
        scale, pixels = SCALES[octave], 2 ** max(octave - 1, 0)
        factor = grid.planes_in(pixels)
        # A mean over `factor` planes has done some of the smoothing.
        sigma = np.sqrt(max((scale / grid.aspect) ** 2 - (factor**2 - 1) / 12, 0)) / factor
        level = smoothed_along_z(_thinned(planes, factor), sigma)
        measures = differences(level, factor * grid.aspect / pixels)
        bank.append(([scale] * len(measures), measures))
        if octave <= _TEXTURED:
            bank.append(([max(2 * scale, 4)] * 3, _energies(measures, grid, pixels)))
    return bank


def _energies(measures: Floats, grid: Grid, pixels: int) -> Floats:
    """The local means of the slope and of the gaps between curvatures, at half the resolution.

    A sheet has a wide gap at one end only, and a tube at the other.
    """
    fine, coarse = grid.planes_in(pixels), grid.planes_in(2 * pixels)
    voxel = coarse * grid.aspect / (2 * pixels), 1, 1

    def mean(planes: Floats) -> Floats:
        halved = np.array([shrink(plane, 2) for plane in planes])
        return smoothed(_thinned(halved, coarse // fine), 1.5, voxel)

    slope, greatest, middle, least = in_threads(mean, measures[1:])
    return np.stack([slope, greatest - middle, middle - least])
