"""From the model's working scale and class indices back to the user's pixels and class ids.

The model works on (h, w) maps, which may be smaller or larger than the (H, W) image. A `Canvas`
resizes whole maps; `nearest` and `blended` give the same values at single pixels, without that.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from jsl_napari.backend.core.arrays import Array, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import UNKNOWN, most_probable, resize_ids
from jsl_napari.backend.core.resampling import resample
from jsl_napari.backend.core.threads import in_threads

_STRIP = 100_000
"""Pixels resized at a time, so that no (K, H, W) array is made just to find its maximum."""


@dataclass(frozen=True)
class Canvas:
    """The image at its own size, on which results are drawn."""

    shape: tuple[int, int]
    class_ids: tuple[int, ...]
    marks: Ints | None = None
    """(H, W) class indices that the user's corrections impose, and UNKNOWN elsewhere."""
    pins: Ints | None = None
    """(H, W) numbers of the pinned objects, and 0 elsewhere."""

    def plane(self, plane: Floats) -> Floats:
        """Resize an (h, w) map of values."""
        return self.planes(plane[None])[0]

    def planes(self, planes: Floats, rows: slice = slice(None)) -> Floats:
        """Resize (K, h, w) maps of values, or make only some rows of that."""
        if planes.shape[1:] == self.shape:
            return planes[:, rows]
        top, bottom, _ = rows.indices(self.shape[0])
        resized = np.empty((len(planes), bottom - top, self.shape[1]), np.float32)
        zoom = planes.shape[1] / self.shape[0], planes.shape[2] / self.shape[1]
        resample(np.ascontiguousarray(planes, np.float32), zoom, top, resized)
        return resized

    def most_probable(self, planes: Floats) -> Ints:
        """The index of the highest of (K, h, w) maps at each pixel of the image: (H, W)."""
        if planes.shape[1:] == self.shape:
            return most_probable(planes)
        strips = Box.whole(self.shape).split((_STRIP // self.shape[1] + 8, self.shape[1]))
        parts = in_threads(lambda strip: most_probable(self.planes(planes, strip[0])), strips)
        return np.vstack(list(parts))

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


@lru_cache(16)
def _sources(full: int, working: int) -> Ints:
    """For each of `full` positions along an axis, the nearest of the `working` ones."""
    return resize_ids(np.arange(working, dtype=np.int32)[:, None], (full, 1))[:, 0]


def nearest(
    canvas: Canvas, working: tuple[int, ...], rows: Ints | int, columns: Ints | int
) -> tuple[Ints, Ints]:
    """The rows and columns of a `working` map from which `canvas.ids` takes the given pixels."""
    down, across = map(_sources, canvas.shape, working)
    return down[rows], across[columns]


def blended(canvas: Canvas, planes: Floats, row: int, column: int) -> Floats:
    """The (K,) values that `canvas.planes` interpolates from (K, h, w) `planes` at one pixel."""
    if planes.shape[1:] == canvas.shape:
        return planes[:, row, column]
    down, across = (
        Canvas((full, working), ()).plane(np.eye(working, dtype=np.float32))[at]
        for full, working, at in zip(canvas.shape, planes.shape[1:], (row, column), strict=True)
    )
    return down @ planes @ across
