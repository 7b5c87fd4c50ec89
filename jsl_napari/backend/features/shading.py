"""Slow shading: light that falls off across a micrograph, or towards its corners.

The logarithm of the light is taken to be quadratic in position. Even light gives the sharpest
histogram, so the fit lowers the histogram's entropy. Unlike a fit to the values themselves, that
does not mistake a bright class on one side of the image for bright light.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.threads import kernel

_BINS, _TAIL = 128, 10
"""The most bins of a histogram, and how many more on each side its smoothing needs."""
_STEPS = 4
"""Of each iterative fit, which starts near its answer."""
_BLOCKS = 6
"""The fit's error is judged from its disagreement among this many blocks along each side."""
_CHANCE = 12.0
"""The chi-squared that five coefficients pass by chance one time in 30. A fit shrinks to
nothing as it comes down to this."""
_MOST = 1.0
"""The log of the largest ratio of light that is corrected. More is the specimen's own."""


@dataclass(frozen=True)
class Shading:
    """value + `offset` is proportional to the light, whose log has these `coefficients`.

    They multiply 1, y, x, y², xy and x², where y and x run from -1 to 1 over the image. The
    brightest place has light 1.
    """

    offset: float
    coefficients: tuple[float, ...]

    @classmethod
    def median(cls, some: "list[Shading]") -> "Shading":
        """The typical one of several."""
        offset, *rest = np.median([(own.offset, *own.coefficients) for own in some], 0).tolist()
        return cls(offset, tuple(rest))

    def removed(self, values: Floats, y: Floats, x: Floats) -> Floats:
        """The (len(y), len(x)) values at these rows and columns, as under even light."""
        one, down, across, yy, xy, xx = self.coefficients
        form = np.array([[one, across, xx], [down, xy, 0], [yy, 0, 0]], np.float32)
        rows, columns = (np.vander(own, 3, True).astype(np.float32) for own in (y, x))
        offset = np.float32(self.offset)
        return (values + offset) * cv2.exp(-(rows @ form @ columns.T)) - offset


@kernel
def _scores(values: Floats, width: float, out: Floats) -> tuple[float, float]:
    """Smooth the values' density f over `width`, and fill `out` with -f'/f at each value.

    Returns the Fisher information of f, which is the mean of those squared, and its entropy.
    """
    low, high = np.inf, -np.inf
    for value in values:
        low, high = min(low, value), max(high, value)
    step = max((high - low) / _BINS, width / 3)
    density, slope = np.zeros(_BINS + 2 * _TAIL + 2), np.zeros(_BINS + 2 * _TAIL + 2)
    counts = np.zeros(len(density))
    for value in values:
        counts[int((value - low) / step + 0.5) + _TAIL] += 1 / len(values)
    sigma = max(width / step, 0.8)
    for lag in range(-_TAIL, _TAIL + 1):
        weight = np.exp(-0.5 * (lag / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
        for i in range(_TAIL, len(counts) - _TAIL):
            density[i + lag] += counts[i] * weight
            slope[i + lag] += counts[i] * weight * lag / (sigma**2 * step)
    information, entropy = 0.0, np.log(step)
    for i in range(len(density)):
        if density[i] > 1e-9:
            slope[i] /= density[i]
            information += density[i] * slope[i] ** 2
            entropy -= density[i] * np.log(density[i])
    for j in range(len(values)):
        place = (values[j] - low) / step + _TAIL
        i = int(place)
        out[j] = slope[i] + (place - i) * (slope[i + 1] - slope[i])
    return information, entropy


def _sharpened(logs: Floats, basis: Floats, start: Floats, finest: float) -> Floats:
    """Fisher scoring from `start`, towards the coefficients that leave the least entropy.

    The rows of `basis` are orthonormal.
    """
    coefficients, scores = start, np.empty_like(logs)
    for _ in range(_STEPS):
        rest = logs - coefficients @ basis
        information, _ = _scores(rest, _width(rest, finest), scores)
        coefficients = coefficients + basis @ scores / information
    return coefficients


def _width(rest: Floats, finest: float) -> float:
    """How much to smooth the density of values whose mean is 0."""
    return max(0.12 * float(rest @ rest / len(rest)) ** 0.5, finest)


def _slopes(maps: Floats) -> Floats:
    """Some differences between places an eighth of the image apart in (..., h, w) maps."""
    lag, flat = max(min(maps.shape[-2:]) // 8, 1), (*maps.shape[:-2], -1)
    down = maps[..., lag::2, :] - maps[..., :-lag:2, :]
    across = maps[..., lag::2] - maps[..., :-lag:2]
    return np.concatenate([down.reshape(flat), across.reshape(flat)], -1)


def _robust_fit(terms: Floats, values: Floats, start: Floats) -> tuple[Floats, float]:
    """Coefficients for the rows of `terms` that ignore outliers, and the median residual."""
    coefficients = start
    for _ in range(_STEPS):
        rest = values - coefficients @ terms
        width = float(np.sort(np.abs(rest))[len(rest) // 2]) + 1e-6
        weighted = terms / (1 + (rest / width) ** 2)
        coefficients = np.linalg.solve(weighted @ terms.T, weighted @ values)
    return coefficients, width


def fit_shading(values: Floats, y: Floats, x: Floats, least: float) -> Shading | None:
    """The shading of smoothed values at rows `y` and columns `x`, if there is evidence of any.

    Shading of less than `least` times their standard deviation is left as it is.
    """
    low, high = np.sort(values, None)[[values.size // 100, -1 - values.size // 100]].tolist()
    if least == np.inf or min(values.shape) < 2 * _BLOCKS or high - low <= 1e-6 * abs(high):
        return None
    # The offset keeps a background near zero from passing for very dim light.
    offset = max(0.5 * (high - low) - low, 0)
    reach = 0.05 * (high - low)
    grid = np.log(values.clip(low - reach, high + reach).astype(float) + offset)
    down, across = y.repeat(len(x)), np.tile(x, len(y))
    raw = np.array([down, across, down**2, down * across, across**2])
    logs, terms = grid.ravel() - grid.mean(), raw - raw.mean(1, keepdims=True)
    whiten = np.linalg.inv(np.linalg.cholesky(terms @ terms.T))
    basis, scores = whiten @ terms, np.empty_like(logs)
    # Closer than this to each other, the values of a dark background count as the same.
    finest = 0.01 * (high - low) / (low + offset)
    # Local slopes lead to the right fit in a layered specimen, and values in a finely mixed one.
    slopes, own_slopes = _slopes(basis.reshape(-1, *grid.shape)), _slopes(grid)
    starts = _robust_fit(slopes, own_slopes, np.zeros(len(basis)))[0], basis @ logs
    fits = [_sharpened(logs, basis, start, finest) for start in starts]
    width = min(_width(logs - own @ basis, finest) for own in fits)
    fit = min(fits, key=lambda own: _scores(logs - own @ basis, width, scores)[1])

    information, _ = _scores(logs - fit @ basis, width, scores)
    blocks = cv2.resize(scores.reshape(grid.shape), (_BLOCKS,) * 2, interpolation=cv2.INTER_AREA)
    variance = max(blocks.var(ddof=6) * len(logs) / blocks.size, information)
    chi_squared = float(fit @ fit * information**2 / variance)
    trusted, light = max(1 - _CHANCE / max(chi_squared, 1e-9), 0), fit @ basis
    if not least * logs.std() < trusted * np.ptp(light) < _MOST:
        return None
    # The light's slope must show between nearby places too, as that fitted to layers does not.
    (factor,), residual = _robust_fit(expected := (fit @ slopes)[None], own_slopes, np.array([0.5]))
    if factor < min(0.5, 1 - 5 * residual / np.linalg.norm(expected)):
        return None
    coefficients = trusted * fit @ whiten
    return Shading(offset, (-float((coefficients @ raw).max()), *coefficients.tolist()))
