"""From the model's working scale and class indices back to the user's pixels and class ids.

The model works on (h, w) maps, which may be smaller or larger than the (H, W) image. Those of a
volume have a Z axis in front. A `Canvas` resizes whole maps; `nearest` and `blended` give the same
values at single pixels, without that.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Array, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.geometry import volume_shape
from jsl_napari.backend.core.labels import UNKNOWN, most_probable, nearest_along, resize_ids
from jsl_napari.backend.core.resampling import resample
from jsl_napari.backend.core.threads import in_threads

_STRIP = 100_000
"""Pixels resized at a time, so that no (K, H, W) array is made just to find its maximum."""


@dataclass(frozen=True)
class Canvas:
    """The image at its own size, on which results are drawn."""

    shape: tuple[int, ...]
    class_ids: tuple[int, ...]
    marks: Ints | None = None
    """(H, W) class indices that the user's corrections impose, and UNKNOWN elsewhere."""
    pins: Ints | None = None
    """(H, W) numbers of the pinned objects, and 0 elsewhere."""

    def plane(self, plane: Floats) -> Floats:
        """Resize an (h, w) map of values."""
        return self.planes(plane[None])[0]

    def planes(self, planes: Floats) -> Floats:
        """Resize (K, h, w) maps of values."""
        if planes.shape[1:] == self.shape:
            return planes
        maps, full = np.ascontiguousarray(planes, np.float32), volume_shape(self.shape)
        resized = np.empty((len(maps), *full), np.float32)
        for strip in self._strips():
            resized[:, *strip] = self._resized(maps, strip)
        return resized.reshape(-1, *self.shape)

    def most_probable(self, planes: Floats) -> Ints:
        """The index of the highest of (K, h, w) maps at each pixel of the image: (H, W)."""
        if planes.shape[1:] == self.shape:
            return most_probable(planes)
        maps = np.ascontiguousarray(planes, np.float32)
        parts = in_threads(lambda own: most_probable(self._resized(maps, own))[0], self._strips())
        return np.vstack(list(parts)).reshape(self.shape)

    def _strips(self) -> list[Box]:
        """Some rows of one plane each, in order."""
        width = self.shape[-1]
        return Box.whole(volume_shape(self.shape), 3).split((1, _STRIP // width + 8, width))

    def _resized(self, maps: Floats, strip: Box) -> Floats:
        """(K, 1, n, W) one of the strips."""
        small, out = volume_shape(maps.shape[1:]), np.empty((len(maps), *strip.shape), np.float32)
        deep, down, across = np.divide(small, volume_shape(self.shape)).tolist()
        rows = out.reshape(len(out), *strip.shape[1:])
        resample(
            maps.reshape(-1, *small), (deep, down, across), strip.start[0], strip.start[1], rows
        )
        return out

    def ids(self, ids: Array) -> Array:
        """Resize an (h, w) map of ids, or a mask."""
        return resize_ids(ids, self.shape)

    def corrected(self, indices: Ints) -> Ints:
        """Full-size class indices, with every correction in force."""
        return (
            indices if self.marks is None else np.where(self.marks == UNKNOWN, indices, self.marks)
        )

    def named(self, indices: Ints) -> Ints:
        """Class indices as the user's ids."""
        wide = max(self.class_ids) > np.iinfo(np.int32).max
        ids: Ints = np.array(self.class_ids, "i8" if wide else "i4")
        return ids[indices]


def nearest(canvas: Canvas, working: tuple[int, ...], *place: Ints | int) -> tuple[Ints, ...]:
    """The indices in a `working` map from which `canvas.ids` takes the pixels at a `place`."""
    axes = zip(canvas.shape, working, place, strict=True)
    return tuple(nearest_along(full, small)[at] for full, small, at in axes)


def blended(canvas: Canvas, planes: Floats, *pixel: int) -> Floats:
    """The (K,) values that `canvas.planes` interpolates from (K, h, w) `planes` at one pixel."""
    if planes.shape[1:] == canvas.shape:
        return np.moveaxis(planes, 0, -1)[pixel]
    for full, at in zip(canvas.shape[::-1], pixel[::-1], strict=True):
        working = planes.shape[-1]
        planes = planes @ Canvas((full, working), ()).plane(np.eye(working, dtype=np.float32))[at]
    return planes
