"""The filter bank: smoothed values, slopes, curvatures and texture energy at every pixel."""

from functools import cache

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.threads import kernel

SCALES = (0.7, 1.5, 3, 6, 12)
"""The Gaussian sigma of each octave in pixels, about doubling. Part of the model format."""
_COLOUR_OCTAVES = (0, 2, 4)
"""Colour planes give only their smoothed values, and only at these octaves."""


def blur(plane: Floats, sigma: float) -> Floats:
    """Gaussian smoothing with mirrored edges."""
    return cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)


def shrink(plane: Floats, factor: int) -> Floats:
    """Means over `factor` x `factor` blocks."""
    size = plane.shape[1] // factor, plane.shape[0] // factor
    return cv2.resize(plane, size, interpolation=cv2.INTER_AREA)


def scale_space(plane: Floats) -> list[Floats]:
    """An (H, W) plane smoothed to each of SCALES: a Gaussian pyramid.

    The first two octaves have the plane's size, and each later one half that of the one before.
    """
    levels = [blur(plane, scale) for scale in SCALES[:2]]
    while len(levels) < len(SCALES):
        levels.append(blur(shrink(levels[-1], 2), 1.28))
    return levels


@kernel
def _differences(padded: Floats, out: Floats) -> None:
    """The kernel of `differences`, on a plane with a border of one pixel."""
    half, quarter, knee = np.float32(0.5), np.float32(0.25), np.float32(0.003)
    for y in range(out.shape[1]):
        above, row, below = padded[y], padded[y + 1], padded[y + 2]
        for x in range(out.shape[2]):
            centre = row[x + 1]
            dx, dy = row[x + 2] - row[x], below[x + 1] - above[x + 1]
            xx = row[x + 2] + row[x] - centre - centre
            yy = below[x + 1] + above[x + 1] - centre - centre
            xy = (below[x + 2] - below[x] - above[x + 2] + above[x]) * quarter
            mean, skew = (xx + yy) * half, (xx - yy) * half
            spread = np.sqrt(skew * skew + xy * xy)
            high, low = mean + spread, mean - spread
            out[0, y, x] = centre
            out[1, y, x] = np.sqrt(np.sqrt(dx * dx + dy * dy))
            out[2, y, x] = high / np.sqrt(abs(high) + knee)
            out[3, y, x] = low / np.sqrt(abs(low) + knee)


def differences(level: Floats) -> Floats:
    """The value, the slope, and the greater and lesser curvature of one octave: (4, h, w).

    From central differences, the slope is sqrt |gradient|, and a curvature is e / sqrt(|e| + 0.003)
    for an eigenvalue e of the Hessian. The roots keep strong edges from drowning faint ones.
    """
    out = np.empty((4, *level.shape), np.float32)
    _differences(cv2.copyMakeBorder(level, 1, 1, 1, 1, cv2.BORDER_REPLICATE), out)
    return out


def filter_bank(
    structure: list[list[Floats]], colour: list[list[Floats]]
) -> list[tuple[float, Floats]]:
    """Each filter's scale in pixels, with its (h, w) response, the largest maps first.

    Both arguments hold a `scale_space` for each plane. A structure plane gives its `differences` at
    each octave and, at the first three, two texture energies: the local means of the slope and of
    the gap between the curvatures. A colour plane gives only smoothed values.
    """
    bank: list[tuple[float, Floats]] = []
    for levels in structure:
        for octave, (scale, level) in enumerate(zip(SCALES, levels, strict=True)):
            measures = differences(level)
            bank += [(scale, measure) for measure in measures]
            if octave < 3:
                energies = measures[1], measures[2] - measures[3]
                bank += [(max(2 * scale, 4), blur(shrink(own, 2), 1.5)) for own in energies]
    bank += [(SCALES[octave], levels[octave]) for levels in colour for octave in _COLOUR_OCTAVES]
    return sorted(bank, key=lambda entry: -len(entry[1]))


@cache
def smoothed_columns(planes: int, colour: bool) -> list[list[int]]:
    """Where the `filter_bank` of so many structure planes has each one's value at each octave."""
    # A flat plane has no slope or curvature, so only its smoothed values show its number.
    spaces = [scale_space(np.full((16, 16), n + 1, np.float32)) for n in range(planes + 2 * colour)]
    values = np.array([own[0, 0] for _, own in filter_bank(spaces[:planes], spaces[planes:])])
    return [np.flatnonzero(np.abs(values - n - 1) < 0.5).tolist() for n in range(planes)]
