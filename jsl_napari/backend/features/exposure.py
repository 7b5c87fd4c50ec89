"""A micrograph's exposure: the centre and spread by which each of its planes is standardised.

A plane's own median and deviation would change with how much of it each class covers. A model
therefore keeps a `Profile`: the histogram of its standardised training planes, cut into bands of
tone at its valleys. An exposure is sought under which the plane's tones fall into those bands, in
whatever shares. Where several do, as when a dim image may hold the dark classes or be
underexposed, the one nearest to an exposure of the training wins.

Misfits and costs are in nats a pixel. Their weights were chosen on synthetic phases and on the
training images of the benchmarks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import cached_property, kernel
from jsl_napari.backend.features.tones import QUANTILES, Exposure, Tones

REACH, BINS = 8.0, 256
"""A profile has BINS bins, from -REACH to REACH spreads."""
_WIDTH = 2 * REACH / BINS
_TONES = (np.arange(BINS) + 0.5) * _WIDTH - REACH
_BLUR, _FLOOR = 1.5, 0.01
"""Histograms are smoothed over _BLUR bins, and no density counts as less than _FLOOR."""
_LEAST_GRAIN = 0.02
"""In spreads. Finer grain, as in a drawing, says nothing of the gain."""
_SAME_GRAIN = 0.1
"""Planes whose grain differs by less than this share may have been taken at one gain."""
_STEPS = 12
"""Of matching moments. For a Gaussian cut in two, each step leaves 0.64 of the error."""
_KEPT_EXPOSURES = 12
"""The most training exposures that a model keeps, as each is tried on every image."""
_EXPLAINED, _RECOGNISED = 0.2, 0.12
"""Up to these misfits, an exposure explains a plane; and a known one is taken as it is."""
_NEAR = 0.3
"""Exposures this many spreads apart, or this far apart in log spread, are about the same."""
_NOVELTY, _OTHER_BLACK, _ANY_SHARES = 0.15, 0.1, 0.08
"""What it costs to assume an exposure that the training lacks, or a black level that it lacks, or
that the classes within a band have other shares."""


class _Bands(NamedTuple):
    """The band of each bin, and each band's share, mean and mean square in the training."""

    of_bin: Ints
    """Bins far from all tones of the training belong to one further band, which has no share."""
    shares: Floats
    means: Floats
    squares: Floats


@kernel
def _bin(standard: float) -> int:
    return int(min(max((standard + REACH) / _WIDTH, 0.0), BINS - 1.0))


@kernel
def _histograms(values: Floats, weights: Floats, exposures: Floats) -> Floats:
    """For each of (n, 2) exposures, the weights of the standardised values by bin: (n, BINS)."""
    sums = np.zeros((len(exposures), BINS))
    for i in range(len(exposures)):
        for j in range(len(values)):
            place = ((values[j] - exposures[i, 0]) / exposures[i, 1] + REACH) / _WIDTH - 0.5
            place = min(max(place, 0.0), BINS - 1.001)
            low = int(place)
            sums[i, low] += weights[j] * (1 - (place - low))
            sums[i, low + 1] += weights[j] * (place - low)
    return sums


@kernel
def _match_moments(values: Floats, bands: _Bands, exposures: Floats) -> None:
    """Refine (n, 2) exposures in place, until the values have the mean and deviation that the
    training would have if its bands had the shares that theirs have."""
    for exposure in exposures:
        for _ in range(_STEPS):
            count = mean = square = own_mean = own_square = 0.0
            for value in values:
                standard = (value - exposure[0]) / exposure[1]
                band = bands.of_bin[_bin(standard)]
                if band < len(bands.shares):
                    count += 1
                    mean, square = mean + bands.means[band], square + bands.squares[band]
                    own_mean, own_square = own_mean + standard, own_square + standard**2
            if not count:
                break
            variance = square / count - (mean / count) ** 2
            own_variance = own_square / count - (own_mean / count) ** 2
            exposure[0] += exposure[1] * own_mean / count
            # Tones without any spread, as in a drawing, leave the gain open.
            if variance > 1e-3 and own_variance > 1e-6:
                exposure[1] *= np.sqrt(own_variance / variance)
            exposure[0] -= exposure[1] * mean / count


def _blurred(rows: Floats, bins: float) -> Floats:
    return cv2.GaussianBlur(rows, (0, 1), bins, sigmaY=1e-3, borderType=cv2.BORDER_REFLECT)


def _shares(values: Floats, exposures: Floats) -> Floats:
    """For each of (n, 2) exposures, the share of the values in each bin."""
    return _histograms(values, np.full(len(values), 1 / len(values)), exposures)


def _negentropy(tones: Tones) -> float:
    """How plainly a plane has several tones: its histogram's entropy below a Gaussian's."""
    inner = tones.values[5:-5]
    if not (deviation := inner.std()):
        return 0.0
    density = _blurred(_shares(inner, np.array([[inner.mean(), deviation]])), _BLUR)[0] / _WIDTH
    return float(0.5 * (np.log(2 * np.pi) + 1) + density @ np.log(density + 1e-9) * _WIDTH)


def _otsu(tones: Floats, weights: Floats) -> int:
    """How many of the sorted tones lie below the threshold that parts them best."""
    below, moment = weights.cumsum()[:-1], (weights * tones).cumsum()[:-1]
    total, mean = weights.sum(), weights @ tones / weights.sum()
    return 1 + int(((mean * below - moment) ** 2 / (below * (total - below) + 1e-9)).argmax())


def _valleys(density: Floats, start: int, stop: int) -> list[int]:
    """Bins at which the density falls to half of the peaks on both sides, each with 1% or more."""
    part = density[start:stop] + _FLOOR
    peaks = np.minimum(np.maximum.accumulate(part), np.maximum.accumulate(part[::-1])[::-1])
    mass = density[start:stop].cumsum() * _WIDTH
    depth = np.where(np.minimum(mass, mass[-1] - mass) > 0.01, part / peaks, 1)
    if depth.min() > 0.5:
        return []
    deepest = np.flatnonzero(depth <= depth.min() + 0.01)
    deepest = np.split(deepest, np.flatnonzero(np.diff(deepest) > 1) + 1)[0]
    cut = start + int(deepest[len(deepest) // 2])
    return [*_valleys(density, start, cut), cut, *_valleys(density, cut, stop)]


def _black_shift(exposures: Floats, known: Sequence[Exposure] | Floats) -> Floats:
    """For each of (n, 2) exposures: 0 if it is a known one times a gain, and 1 if far from that."""
    own, usual = (np.divide(*np.transpose(some)) for some in (exposures, known))
    shifts = (own[:, None] - usual) / (_NEAR + 0.2 * np.abs(usual))
    return 1 - np.exp(-(shifts**2).min(1) / 2)


class Fits(NamedTuple):
    """How well each of n exposures explains a plane, as Kullback-Leibler divergences."""

    misfit: Floats
    """From the training within each band, with a term for grain that is unlike the training's."""
    rarity: Floats
    """Of the bands' shares from the training's."""
    strangeness: Floats
    """Like `misfit`, where a tone may have thrice its share of its band, but grain must agree."""
    alone: Bools
    """Whether it puts the whole plane into one band."""


@dataclass(frozen=True)
class Profile:
    """One plane of the training images."""

    density: Floats
    """(BINS,) the histogram of its standardised tones."""
    exposures: tuple[Exposure, ...]
    """Those of the training images. The first is the typical one."""
    grain: Floats | None
    """(BINS,) the log of the standardised grain at each tone, if it is known."""
    grain_variance: float
    """How much that varied among the training images."""
    clipped: bool
    """Whether the training had areas of one extreme value, which are then no padding."""
    mixed: bool = False
    """Whether the training images were so unlike each other that their histogram says nothing."""

    def __post_init__(self) -> None:
        shapes = {own.shape for own in (self.density, self.grain) if own is not None}
        if shapes != {(BINS,)} or not min(own.spread for own in self.exposures) > 0:
            raise ValueError("no plane fits this profile")

    @classmethod
    def learn(cls, planes: Sequence[Tones]) -> "Profile":
        """Bring the training's planes in line with a typical one, and pool them."""
        by_contrast = sorted(planes, key=lambda own: own.values.std() / (own.grain.mean() + 1e-9))
        typical = by_contrast[len(planes) // 2]
        planes = [typical, *(own for own in planes if own is not typical)]
        # The same grain speaks for the same exposure, where the tones cannot say.
        grain = typical.grain.mean()
        alike = [abs(own.grain.mean() - grain) <= _SAME_GRAIN * grain for own in planes]
        anchor = Tones.pooled([*compress(planes, alike)]) if typical.mere_noise else typical
        first, exposures, unexplained = cls._pooled([anchor], [anchor.own]), [anchor.own], 0
        for tones, same_grain in zip(planes[1:], alike[1:], strict=True):
            exposure = first.exposure(tones, first.exposures)
            fits = first.fits(tones, np.array([exposure]))
            exposures.append(anchor.own if same_grain and tones.mere_noise else exposure)
            unexplained += fits.misfit[0] > _EXPLAINED
        shifts = _black_shift(np.array(exposures), [anchor.own])
        if unexplained > len(planes) / 3 and shifts.mean() > 0.5:
            return replace(cls._pooled(planes, [own.own for own in planes]), mixed=True)
        return cls._pooled(planes, exposures)

    @classmethod
    def _pooled(cls, planes: Sequence[Tones], exposures: Sequence[Exposure]) -> "Profile":
        shares, logs = np.zeros((2, len(planes), BINS))
        for i, (tones, exposure) in enumerate(zip(planes, exposures, strict=True)):
            grain = np.log(tones.grain / exposure.spread + _LEAST_GRAIN) / QUANTILES
            shares[i] = _shares(tones.values, np.array([exposure]))
            logs[i] = _histograms(tones.values, grain, np.array([exposure]))
        near_logs, near_shares = _blurred(np.array([logs.mean(0), shares.mean(0)]), 4)
        grain = (near_logs + 1e-6 * logs.sum(1).mean()) / (near_shares + 1e-6)
        return cls(
            _blurred(shares, _BLUR).mean(0) / _WIDTH,
            tuple(exposures[:: (len(exposures) - 1) // _KEPT_EXPOSURES + 1]),
            grain,
            float((logs.sum(1) - shares @ grain).var()),
            any(tones.blank.mean() > 0.02 for tones in planes),
        )

    @cached_property
    def _bands(self) -> _Bands:
        density = self.density
        cuts = _valleys(_blurred(density[None], 2)[0], 0, BINS) or [_otsu(_TONES, density)]
        band = np.searchsorted(cuts, np.arange(BINS), "right")
        shares, sums, squares = np.array(
            [np.bincount(band, density * _WIDTH * _TONES**n) for n in range(3)], float
        )
        shares = shares + 1e-9
        low, high = _TONES[np.searchsorted(density.cumsum() * _WIDTH, [0.001, 0.999])]
        band[np.abs(_TONES - (low + high) / 2) > 0.8 * (high - low)] = band[[0, -1]] = len(shares)
        return _Bands(band, shares, sums / shares, squares / shares - (_BLUR * _WIDTH) ** 2)

    def fits(self, tones: Tones, exposures: Floats) -> Fits:
        """How well each of (n, 2) exposures explains a plane."""
        bands, shares = self._bands, _shares(tones.values, exposures)
        members = bands.of_bin[:, None] == np.arange(len(bands.shares))
        seen = shares @ members
        # A rare class that has moved, as dimly stained cells have, counts as much as a common one.
        moved = shares @ (members * _TONES[:, None]) / (seen + 1e-9) - bands.means
        moved = (moved**2 * np.minimum(seen / 0.02, 1)).max(1) / np.ptp(bands.means) ** 2
        factors = np.c_[seen / bands.shares, np.zeros(len(seen))][:, bands.of_bin]
        density = _blurred(shares, _BLUR) / _WIDTH
        expected = factors * self.density + _FLOOR
        surprise = np.log((density + _FLOOR) / expected)
        misfit = (density * surprise).sum(1) * _WIDTH + 2 * (1 - seen.sum(1))
        unseen = 4 * (density - 3 * expected).clip(0).sum(1) * _WIDTH + 4 * (1 - seen.sum(1))
        # At a spread large enough, any plane would pass for one class.
        alone, spread = seen.max(1) > 0.98, exposures[:, 1]
        misfit += alone * max(_negentropy(tones) - 0.1, 0)
        if self.grain is None:
            contrast = tones.own.spread / (tones.grain.mean() + _LEAST_GRAIN * spread)
            misfit += alone * np.log(np.maximum(contrast / 2.2, 1))
            strangeness = misfit
        else:
            grain = np.log(tones.grain[::4] / spread[:, None] + _LEAST_GRAIN).mean(1)
            excess = (grain - shares @ self.grain) ** 2 / (1 + 10 * self.grain_variance)
            misfit, strangeness = misfit + excess / 2, unseen + 4 * excess
        rarity = (seen * np.log(seen / bands.shares + 1e-9)).sum(1)
        return Fits(misfit + 2 * moved, rarity, strangeness + 2 * moved, alone)

    def _starts(self, tones: Tones) -> Floats:
        """Exposures to search from: the plane's own, and its tones taken for one band or two."""
        bands, values, own = self._bands, tones.values, tones.own
        low, median, high = values[[QUANTILES // 4, QUANTILES // 2, QUANTILES * 3 // 4]]
        starts = [own, Exposure(median, max((high - low) / 1.35, 0.02 * own.spread))]
        inner = values[3:-3]
        cut = _otsu((inner - median) / own.spread, np.ones(len(inner)))
        dark, bright, means = inner[:cut].mean(), inner[cut:].mean(), bands.means.tolist()
        for first, second in dict.fromkeys([*pairwise(means), (means[0], means[-1])]):
            if second > first and (spread := (bright - dark) / (second - first)) > 0:
                starts.append(Exposure(dark - spread * first, spread))
        usual = self.exposures[0]
        for mean, square in zip(means, bands.squares, strict=True):
            # Its median is this band: at the training's black level, or by its spread alone.
            if (level := usual.centre + usual.spread * mean) * median > 0:
                starts.append(usual.times(median / level))
            alone = own.spread / np.sqrt(max(square - mean**2, 0.01))
            starts.append(Exposure(median - alone * mean, alone))
        return np.array(starts)

    def exposure(self, tones: Tones, known: Sequence[Exposure], slack: float = 0.0) -> Exposure:
        """The exposure that explains a plane best, with a preference for the `known` ones.

        Where none explains it, or fits it much better, its own median and deviation
        serve. With `slack` they also serve unless the best exposure has that much less misfit.
        """
        seen = tones if self.clipped else tones.without_blanks()
        best, misfit = self._best(seen, np.array(known))
        if slack:
            own = self._likeliest(tones, known[0].spread, min(0.4 * known[0].spread, best.spread))
            own_misfit = self.fits(tones, np.array([own])).misfit[0]
            return best if misfit < min(own_misfit - slack, _EXPLAINED) else own
        # Mere noise is never stretched, and no grain past twice the training's.
        if self.grain is None or (seen.mere_noise and not self.mixed):
            return best
        least = seen.grain.mean() / (2 * np.exp(self.density @ self.grain * _WIDTH))
        own = Exposure(seen.own.centre, max(seen.own.spread, float(least)))
        bar = np.clip(self.fits(seen, np.array([own])).misfit[0] - 0.3, _EXPLAINED, 0.5)
        return own if self.mixed or misfit > bar else best

    def _likeliest(self, tones: Tones, usual: float, least: float) -> Exposure:
        """The plane's own exposure, with a spread of at least `least`. Or else a distant centre,
        with its own or the `usual` spread, that makes the plane far likelier as it is."""
        own = Exposure(tones.own.centre, max(tones.own.spread, least))
        centres = np.r_[own.centre, tones.values[3::10]]
        found = np.array([(centre, spread) for spread in (own.spread, usual) for centre in centres])
        logs = _shares(tones.values, found) @ np.log(self.density + _FLOOR) - np.log(found[:, 1])
        distant = np.abs(found[:, 0] - own.centre) > found[:, 1] / 2
        best = int((logs - _NOVELTY * distant).argmax())
        return Exposure(*found[best].tolist()) if distant[best] else own

    def _best(self, tones: Tones, known: Floats) -> tuple[Exposure, float]:
        """The cheapest of the known exposures, starts and their refinements, with its misfit."""
        starts = self._starts(tones)
        refined = starts.copy()
        _match_moments(tones.values, self._bands, refined)
        found = np.vstack([known, refined, starts])
        fits = self.fits(tones, found)
        misfit, count = fits.misfit.copy(), len(known)
        # A known exposure is preferred only where it explains the plane.
        misfit[:count] = np.minimum(misfit, fits.strangeness + _ANY_SHARES)[:count] - 0.01
        misfit[:count][misfit[:count] > _RECOGNISED] = np.inf
        misfit[-len(starts) :] += 0.1
        centre, spread = found.T[..., None]
        gaps = ((centre - known[:, 0]) / spread) ** 2 + np.log(spread / known[:, 1]) ** 2
        novelty = 1 - np.exp(-gaps.min(1) / (2 * _NEAR**2)) * (misfit < _EXPLAINED)
        # Under an exposure of its own, any specimen would pass for a hazy background.
        squashed = fits.alone & (found[:, 1] > 4 * tones.own.spread) & (novelty > 0.7)
        misfit[squashed & (not tones.mere_noise)] += 0.5
        prior = _NOVELTY * novelty + _OTHER_BLACK * _black_shift(found, known)
        # A plane that looks just like the training under some exposure surely has that one.
        doubt = ((misfit + fits.rarity) / 0.15).clip(0, 1)
        costs = misfit + doubt * prior + np.minimum(fits.rarity, 1) * (0.05 + 0.15 * novelty)
        return Exposure(*found[best := costs.argmin()].tolist()), float(misfit[best])
