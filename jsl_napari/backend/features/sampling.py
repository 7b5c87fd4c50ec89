"""Sampling an image, or the planes of its stack, for all that its calibration is judged by."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jsl_napari.backend.arrays import Array, Floats
from jsl_napari.backend.features.panels import content, montage
from jsl_napari.backend.features.planes import limits_of, with_channels, working_planes
from jsl_napari.backend.features.scaling import Zoom, zoomed
from jsl_napari.backend.features.shading import Shading, fit_shading
from jsl_napari.backend.features.tones import Tones, local_tones
from jsl_napari.backend.pixels import Box, Pixels, patchwork, size_of, whole

_READ, _MEASURED = 4096, 1280
"""The most pixels along a side that are read to find panels, and measured for tones."""
_GRID = 80
"""Tones are sampled at this many places along each side, which gives a median to 0.02 spreads."""
_PLANES = 8
"""How many planes of a stack its tones are measured on."""
_STACK_TONES = WeakKeyDictionary[object, dict[object, tuple[Tones, ...]]]()
"""Kept for as long as each stack is, so that its planes need not measure it again."""


def places(indices: Array, span: slice) -> Floats:
    """Rows or columns, scaled to run from -1 to 1 over a span."""
    return (2 * indices + 1 - span.start - span.stop) / (span.stop - span.start)


class Lighting(NamedTuple):
    """The shading of each structure plane of a panel, and its tones without that."""

    shadings: tuple[Shading | None, ...]
    tones: tuple[Tones, ...]


class ImageSample:
    """An image, or a patchwork of a large one. Boxes are in the coordinates of its `values`."""

    def __init__(self, image: Pixels, channels: int, zoom: Zoom) -> None:
        values, *self._indices = patchwork(image, whole(image.shape), _READ)
        self.image, self.values, self.zoom = image, with_channels(values, channels), zoom
        self.box = content(self.values, whole(values.shape))
        """What is left without padding and data bars."""
        self.padded = self.box != whole(values.shape)
        self.limits = limits_of(self.values[self.box])

    def panels(self, least_area: int = 0) -> list[Box]:
        """The panels of a montage, or else the one box. A patchwork has seams of its own."""
        if (shape := self.values.shape[:2]) == tuple(self.image.shape[:2]):
            # Padding at the edge may belong to the whole grid, or to each of its cells.
            for box in (self.box, whole(shape))[: 1 + self.padded]:
                if len(cells := montage(self.values, box, least_area)) > 1:
                    return [content(self.values, cell) for cell in cells]
        return [self.box]

    def placed(self, box: Box) -> Box:
        """A box in the image's coordinates, with all that lies unseen next to it."""
        rows, columns = (
            slice(
                int(own[span.start - 1]) + 1 if span.start else 0,
                int(own[span.stop]) if span.stop < len(own) else size,
            )
            for own, span, size in zip(self._indices, box, self.image.shape, strict=False)
        )
        return rows, columns

    def highlights(self, box: Box) -> float:
        """The value that 1 in 300 of a box's pixels exceed in some channel."""
        step = int(np.prod(size_of(box)) ** 0.5 / _GRID) or 1
        values = np.nan_to_num(self.values[box][::step, ::step].astype(np.float32), posinf=0)
        ranked = np.sort(values.max(2), None)
        return float(ranked[-1 - len(ranked) // 300])

    def lighting(self, box: Box, smoothing: bool, least_shading: float) -> Lighting:
        """Measure a box at the working scale."""
        values, *kept = patchwork(self.values, box, int(_MEASURED / min(*self.zoom, 1)))
        shape = zoomed(values.shape, self.zoom)
        rows, columns = grid = [
            (2 * np.arange(min(size, _GRID)) + 1) * size // (2 * min(size, _GRID)) for size in shape
        ]
        y, x = (
            places(
                self._indices[axis][kept[axis][grid[axis] * len(kept[axis]) // shape[axis]]], span
            )
            for axis, span in enumerate(self.placed(box))
        )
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


def _stack_tones(
    planes: Sequence[Pixels], channels: int, zoom: Zoom, smoothing: bool, least_shading: float
) -> tuple[Tones, ...]:
    count, measured = min(len(planes), _PLANES), []
    for i in range(count):
        sample = ImageSample(planes[(2 * i + 1) * len(planes) // (2 * count)], channels, zoom)
        measured.append(sample.lighting(sample.box, smoothing, least_shading).tones)
    return tuple(map(Tones.pooled, zip(*measured, strict=True)))
