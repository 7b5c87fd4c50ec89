"""Sampling an image, or the planes of its stack, for the tones by which its exposure is judged.

A plane's tones are quantiles of its smoothed values, after shading has been removed, each with the
grain (noise and fine texture) that goes with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.constants import golden

from jsl_napari.backend.core.arrays import Array, Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import Pixels, PlaneOf, read_parts
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.features.panels import content, montage
from jsl_napari.backend.features.planes import (
    Zoom,
    limits_of,
    with_channels,
    working_planes,
    zoomed,
)
from jsl_napari.backend.features.shading import Shading, fit_shading

QUANTILES = 512
"""So many quantiles show a class that covers 0.2% of a plane."""
_SIDE = 5
"""Values are smoothed over this many pixels each way, which cuts white noise to a fifth."""
_READ, _MEASURED = 4096, 1280
"""The most pixels along a side that are read to find panels, and measured for tones."""
_GRID = 80
"""Tones are sampled at this many places along each side, which gives a median to 0.02 spreads."""
_PLANES = 8
"""How many planes of a stack its tones are measured on."""
_SHADED, _PLAIN = 0.7, 0.8
"""The share of a volume's planes that must show shading, and by how many standard deviations. Less
is likelier to be the specimen's shape, or the haze round it."""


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


_STACK_TONES = WeakKeyDictionary[object, dict[object, tuple[Tones, ...]]]()
"""Kept for as long as each stack is, so that its planes need not measure it again."""


def places(indices: Array, span: slice) -> Floats:
    """Rows or columns, scaled to run from -1 to 1 over a span."""
    return (2 * indices + 1 - span.start - span.stop) / (span.stop - span.start)


class Lighting(NamedTuple):
    """The shading of each structure plane of a panel, and its tones without that."""

    shadings: tuple[Shading | None, ...]
    tones: tuple[Tones, ...]
    by_depth: tuple[tuple[int, tuple[Tones, ...]], ...] = ()
    """In a volume, the place along Z and the tones of each plane that was measured."""


class ImageSample:
    """An image, or a patchwork of a large one. Boxes are in the coordinates of its `values`."""

    def __init__(self, image: Pixels, channels: int, zoom: Zoom) -> None:
        values, *self._indices = read_parts(image, Box.whole(image.shape), _READ)
        self.image, self.values, self.zoom = image, with_channels(values, channels), zoom
        self.box = content(self.values, Box.whole(values.shape))
        """What is left without padding and data bars."""
        self.margin = max(*self.box.start, *np.subtract(values.shape[:2], self.box.stop).tolist())
        """The depth of the deepest of those."""
        self.limits = limits_of(self.values[self.box])

    def panels(self, least_area: int = 0) -> list[Box]:
        """The panels of a montage, or else the one box. A patchwork has seams of its own."""
        if (shape := self.values.shape[:2]) == tuple(self.image.shape[:2]):
            # Padding at the edge may belong to the whole grid, or to each of its cells.
            for box in (self.box, Box.whole(shape))[: 1 + bool(self.margin)]:
                if len(cells := montage(self.values, box, least_area)) > 1:
                    return [content(self.values, cell) for cell in cells]
        return [self.box]

    def placed(self, box: Box) -> Box:
        """A box in the image's coordinates, with all that lies unseen next to it."""
        return Box(
            slice(
                int(own[span.start - 1]) + 1 if span.start else 0,
                int(own[span.stop]) if span.stop < len(own) else size,
            )
            for own, span, size in zip(self._indices, box, self.image.shape, strict=False)
        )

    def highlights(self, box: Box) -> float:
        """The value that 1 in 300 of a box's pixels exceed in some channel."""
        step = int(np.prod(box.shape) ** 0.5 / _GRID) or 1
        values = np.nan_to_num(self.values[box][::step, ::step].astype(np.float32), posinf=0)
        ranked = np.sort(values.max(2), None)
        return float(ranked[-1 - len(ranked) // 300])

    def lighting(self, box: Box, smoothing: bool, least_shading: float) -> Lighting:
        """Measure a box at the working scale."""
        values, *kept = read_parts(self.values, box, int(_MEASURED / min(*self.zoom, 1)))
        shape = zoomed(values.shape, self.zoom)
        rows, columns = grid = [
            (2 * np.arange(min(size, _GRID)) + 1) * size // (2 * min(size, _GRID)) for size in shape
        ]
        axes = zip(self._indices, kept, grid, shape, self.placed(box), strict=True)
        y, x = (places(own[some[at * len(some) // n]], span) for own, some, at, n, span in axes)
        shadings, tones = [], []
        for plane in working_planes(values, values.shape[2], self.limits, shape)[0]:
            plain, smooth, grain = local_tones(plane, rows, columns)
            shading = fit_shading(smooth[::2, ::2], y[::2], x[::2], least_shading)
            if shading is not None:
                blank = (grain == 0) & ((smooth == smooth.min()) | (smooth == smooth.max()))
                plain, smooth = (
                    np.where(blank, own, shading.removed(own, y, x)) for own in (plain, smooth)
                )
                grain = replace(shading, offset=0).removed(grain, y, x)
            shadings.append(shading)
            tones.append(Tones.of(plain, smooth if smoothing else plain, grain))
        return Lighting(tuple(shadings), tuple(tones))

    def stack_tones(self, smoothing: bool, least_shading: float) -> tuple[Tones, ...]:
        """The tones of each structure plane over the image's stack, if it is a plane of one."""
        if len(planes := getattr(self.image, "planes_of_stack", ())) < 2:
            return ()
        options = self.values.shape[2], self.zoom, smoothing, least_shading
        known = _STACK_TONES.setdefault(self.image.stack, {})  # type: ignore[attr-defined]
        if options not in known:
            known[options] = _stack_tones(planes, *options)
        return known[options]


def _spread_over(count: int) -> list[int]:
    """Which of so many planes are measured: one from each of equal parts of the stack.

    Its place within the part moves on by the golden ratio. Evenly spaced planes could all lie at
    one depth of the specimen, where a series of Z stacks is saved as a single one.
    """
    some = min(count, _PLANES)
    parts = pairwise(i * count // some for i in range(some + 1))
    return [
        start + int((0.5 + i * golden) % 1 * (stop - start))
        for i, (start, stop) in enumerate(parts)
    ]


def _stack_tones(
    planes: Sequence[Pixels], channels: int, zoom: Zoom, smoothing: bool, least_shading: float
) -> tuple[Tones, ...]:
    samples = (ImageSample(planes[i], channels, zoom) for i in _spread_over(len(planes)))
    measured = [own.lighting(own.box, smoothing, least_shading).tones for own in samples]
    return tuple(map(Tones.pooled, zip(*measured, strict=True)))


class VolumeSample(ImageSample):
    """Some planes of a volume, measured as one image.

    All its planes get the same box and shading, or differences along Z would show those.
    """

    def __init__(self, volume: Pixels, channels: int, zoom: Zoom) -> None:
        every = {
            z: ImageSample(PlaneOf(volume, z), channels, zoom[1:])
            for z in _spread_over(volume.shape[0])
        }
        # A blank plane is padding, or a section that was lost.
        self._depths = [
            z for z, own in every.items() if (own.values != own.values[0, 0]).any()
        ] or [*every]
        self._planes = [every[z] for z in self._depths]
        vars(self).update(vars(self._planes[0]), zoom=zoom)
        starts, stops = zip(*((own.box.start, own.box.stop) for own in self._planes), strict=True)
        self.box = Box.between(np.min(starts, 0).tolist(), np.max(stops, 0).tolist())
        self.margin = min(own.margin for own in self._planes)
        lows, highs = zip(*(own.limits for own in self._planes), strict=True)
        self.limits = tuple(np.min(lows, 0).tolist()), tuple(np.max(highs, 0).tolist())

    def panels(self, least_area: int = 0) -> list[Box]:
        return [self.box]

    def lighting(self, box: Box, smoothing: bool, least_shading: float) -> Lighting:
        """The planes' tones together. Shading counts only if nearly all of them show it."""

        def measured(least: float) -> list[Lighting]:
            return [own.lighting(box, smoothing, least) for own in self._planes]

        shaded = measured(max(least_shading, _PLAIN))
        found = [[*filter(None, own)] for own in zip(*(s.shadings for s in shaded), strict=True)]
        common = [
            Shading.median(own) if len(own) > _SHADED * len(shaded) else None for own in found
        ]
        refit = any(own and not shading for own, shading in zip(found, common, strict=True))
        plain = measured(np.inf) if refit else shaded
        tones = [
            [own.tones[i] for own in (shaded if shading else plain)]
            for i, shading in enumerate(common)
        ]
        by_depth = zip(self._depths, zip(*tones, strict=True), strict=True)
        return Lighting(tuple(common), tuple(map(Tones.pooled, tones)), tuple(by_depth))


def sample_of(image: Pixels, channels: int, zoom: Zoom) -> ImageSample:
    """The sample of a picture or of a volume."""
    return (VolumeSample if len(zoom) == 3 else ImageSample)(image, channels, zoom)
