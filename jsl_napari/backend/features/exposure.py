"""A field's exposure: the centre and spread by which each of its planes is standardised.

They are the plane's median and standard deviation. But the median jumps from one class to another
when that one comes to cover half of the image. A model therefore keeps the histogram of its
standardised training planes, and takes a distant centre where that fits the histogram far better.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from jsl_napari.backend.arrays import Floats

_QUANTILES = (np.arange(200) + 0.5) / 200
_EDGES = np.linspace(-8, 8, 257)
_JUMP = 0.5
"""Another centre must lie this many spreads from the median."""
_MARGIN = 0.15
"""It must also raise the mean log-likelihood of a pixel by this much."""


@dataclass(frozen=True)
class Exposure:
    """What is measured once an image, never once a tile: white, and each (centre, spread)."""

    white: float
    levels: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Tones:
    """A plane's median, standard deviation and evenly spaced quantiles."""

    median: float
    deviation: float
    quantiles: Floats

    @classmethod
    def of(cls, plane: Floats) -> "Tones":
        """Measure an (H, W) plane."""
        some = np.sort(plane[::3, ::3], None)
        median = (float(some[len(some) // 2]) + float(some[(len(some) - 1) // 2])) / 2
        deviation = float(cv2.meanStdDev(plane)[1][0, 0])
        return cls(median, deviation, some[(_QUANTILES * len(some)).astype(int)].astype(float))

    @property
    def middle(self) -> float:
        """The median, but between the grey levels: the mean of the quantiles close to it."""
        near = 0.1 * self.deviation
        return float(self.quantiles[85:115].clip(self.median - near, self.median + near).mean())


@dataclass(frozen=True)
class Profile:
    """One plane of the training images: its usual spread, and its standardised log-density."""

    spread: float
    logs: Floats

    @classmethod
    def learn(cls, tones: Sequence[Tones], floor: float) -> "Profile":
        """Bring all the images in line with a typical one, and pool them."""
        typical = sorted(tones, key=lambda own: own.deviation)[len(tones) // 2]
        first = cls._pooled([typical], [(typical.middle, max(typical.deviation, floor))])
        return cls._pooled(tones, [first.level(own, floor) for own in tones])

    @classmethod
    def _pooled(cls, tones: Sequence[Tones], levels: Sequence[tuple[float, float]]) -> "Profile":
        standard = [(t.quantiles - c) / s for t, (c, s) in zip(tones, levels, strict=True)]
        counts = np.histogram(np.clip(standard, _EDGES[0], _EDGES[-1]), _EDGES, density=True)[0]
        spread = float(np.median([spread for _, spread in levels]))
        return cls(spread, np.log(gaussian_filter1d(counts, 1.5) + 0.01))

    def level(self, tones: Tones, floor: float) -> tuple[float, float]:
        """The centre and spread of a plane with these tones."""
        own = max(tones.deviation, floor)
        centres = np.tile(np.r_[tones.middle, tones.quantiles[1::4]], 2)
        spreads = np.repeat([own, self.spread], len(centres) // 2)
        standard = (tones.quantiles - centres[:, None]) / spreads[:, None]
        fits = np.interp(standard, (_EDGES[1:] + _EDGES[:-1]) / 2, self.logs).mean(1) - np.log(
            spreads
        )
        distant = np.abs(centres - tones.median) > _JUMP * spreads
        best = int(np.where(distant, fits, -np.inf).argmax())
        if not distant[best] or fits[best] < fits[~distant].max() + _MARGIN:
            return tones.middle, own
        return float(centres[best]), float(spreads[best])
