"""A plane's tones: the summary of its values by which its exposure is judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.compute import kernel

QUANTILES = 512
_SIDE = 5
"""Values are smoothed over this many pixels each way, which cuts white noise to a fifth."""


class Exposure(NamedTuple):
    """A plane is standardised as (value - centre) / spread."""

    centre: float
    spread: float

    @property
    def level(self) -> float:
        """About the value of the plane's highlights."""
        return abs(self.centre) + 2 * self.spread

    def times(self, gain: float) -> "Exposure":
        """The exposure of the same plane, multiplied by `gain`."""
        return Exposure(self.centre * gain, self.spread * gain)


@kernel
def _moments(plane: Floats, top: int, left: int, side: int, base: float) -> tuple[float, float]:
    """The mean and the variance of a square of pixels, less `base`. The plane's edge cuts it."""
    rows = range(max(top, 0), min(top + side, plane.shape[0]))
    columns = range(max(left, 0), min(left + side, plane.shape[1]))
    total = square = 0.0
    for row in rows:
        for column in columns:
            value = np.float64(plane[row, column]) - base
            total, square = total + value, square + value * value
    count = len(rows) * len(columns)
    return total / count, max(square / count - (total / count) ** 2, 0.0)


@kernel
def local_tones(plane: Floats, rows: Ints, columns: Ints) -> Floats:
    """The value, the smoothed value and the grain at these rows and columns: (3, rows, columns).

    The grain is the least deviation among the four squares that have the pixel in a corner, so
    that the border between two classes does not count as grain. At such a border, that square's
    mean is the smoothed value (Kuwahara's filter), which then is no blend of the two.
    """
    out, reach = np.empty((3, len(rows), len(columns)), np.float32), _SIDE // 2
    for i, y in enumerate(rows):
        for j, x in enumerate(columns):
            value, calmest, least = plane[y, x], 0.0, np.inf
            for top in (max(y - reach, 0), min(y, len(plane) - 1 - reach)):
                for left in (max(x - reach, 0), min(x, plane.shape[1] - 1 - reach)):
                    mean, variance = _moments(plane, top, left, reach + 1, value)
                    if variance < least:
                        calmest, least = mean, variance
            mean, variance = _moments(plane, y - reach, x - reach, _SIDE, value)
            out[0, i, j], out[2, i, j] = value, np.sqrt(least)
            out[1, i, j] = value + (calmest if variance > 5 * least else mean)
    return out


@dataclass(frozen=True)
class Tones:
    """The tones of one plane, or of a stack."""

    own: Exposure
    """Its median and standard deviation, without extreme values."""
    values: Floats
    """QUANTILES evenly spaced quantiles of its smoothed values."""
    grain: Floats
    """At each of them, the amplitude of noise and fine texture."""

    @classmethod
    def of(cls, pixels: Floats, smoothed: Floats, grain: Floats) -> "Tones":
        """From the plain value, the smoothed value and the grain at some places."""
        order, ranked = np.argsort(smoothed, None), np.sort(pixels, None).astype(float)
        count = len(order)
        firsts = np.arange(QUANTILES + 1) * count // QUANTILES
        low, median, high = ranked[[count // 200, count // 2, -1 - count // 200]]
        deviation = ranked.clip(low - 2 * (high - low), high + 2 * (high - low)).std()
        deviation = deviation if high > low else np.ptp(ranked) / 10 or abs(median) / 100 or 1.0
        # The mean of the values close to the median lies between the grey levels.
        near = ranked[count * 17 // 40 : count * 23 // 40 + 1]
        centre = near.clip(median - 0.1 * deviation, median + 0.1 * deviation).mean()
        own = Exposure(float(centre), float(deviation))
        values = smoothed.ravel()[order[(firsts[:-1] + firsts[1:]) // 2]].astype(float)
        sums = np.add.reduceat(grain.ravel()[order], firsts[:-1], dtype=float)
        return cls(own, values, sums / np.diff(firsts).clip(1))

    @classmethod
    def pooled(cls, planes: Sequence["Tones"]) -> "Tones":
        """The tones of several planes taken together."""
        values = np.concatenate([tones.values for tones in planes])
        pooled = cls.of(values, values, np.concatenate([tones.grain for tones in planes]))
        centres, spreads = np.transpose([tones.own for tones in planes])
        spread = float(np.sqrt(np.mean(spreads**2) + centres.var()))
        return replace(pooled, own=Exposure(pooled.own.centre, spread))

    @property
    def mere_noise(self) -> bool:
        """Whether it shows a single tone. White noise is smoothed to 0.3 of its grain."""
        return bool(self.values.std() <= 0.7 * self.grain.mean())

    @property
    def blank(self) -> Bools:
        """Which quantiles are the darkest or brightest value, without any grain.

        That is padding of any shape, or else a class that the sensor clips.
        """
        ends = (self.values == self.values[0]) | (self.values == self.values[-1])
        return ends & (self.grain == 0)

    def without_blanks(self) -> "Tones":
        """The tones of the rest, if that has grain."""
        rest = ~self.blank
        if rest.all() or rest.mean() < 0.1 or not np.median(self.grain[rest]):
            return self
        return Tones.of(self.values[rest], self.values[rest], self.grain[rest])
