"""Images and labels that need not fit in memory, and the boxes in which they are read."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from jsl_napari.backend.core.arrays import Array, Ints
from jsl_napari.backend.core.box import Box

MAX_UNCHUNKED, CHUNK_SIDE = 2048 * 2048, 1440
"""A larger micrograph is processed in chunks of at most CHUNK_SIDE by CHUNK_SIDE."""
CHUNK_MARGIN = 96
"""How far a part's window reaches beyond the pixels that it answers for."""
_GLIMPSES, _GLIMPSE = 6, 256
_PARTS = 5


class Pixels(Protocol):
    """An (H, W) or (H, W, C) array that may be lazy. NumPy, Zarr and Dask arrays all are one.

    `pixels[box]` reads no more than it must, and gives something that `np.asarray` takes.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, box: Any, /) -> Any: ...


@dataclass(frozen=True)
class Crop:
    """A box of some pixels, as pixels that are not yet read."""

    pixels: Pixels
    box: Box

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.box.shape, *self.pixels.shape[2:])

    @property
    def dtype(self) -> Any:
        return self.pixels.dtype

    def __getitem__(self, box: Box) -> Any:
        return self.pixels[box.moved(self.box.start)]


def as_pixels(array: Any) -> Pixels:
    """`array` itself, without reading it, or an array of it if it is a mere nested list."""
    return array if hasattr(array, "shape") and hasattr(array, "dtype") else np.asarray(array)


def read(pixels: Pixels, box: Box | None = None) -> Array:
    """One box as an array, or else all of the pixels."""
    return np.asarray(pixels[box or Box.whole(pixels.shape)])


def read_sample(pixels: Pixels) -> Array:
    """All of a small image. Of a large one, evenly spread boxes, put together."""
    if pixels.shape[0] * pixels.shape[1] <= MAX_UNCHUNKED:
        return read(pixels)
    rows, columns = (
        np.unique((np.arange(0.5, _GLIMPSES) * size / _GLIMPSES // _GLIMPSE).astype(int) * _GLIMPSE)
        for size in pixels.shape[:2]
    )

    def at(top: int, left: int) -> Array:
        box = Box.at((top, left), (_GLIMPSE, _GLIMPSE))
        return read(pixels, box.grown(0, pixels.shape))

    return np.vstack([np.hstack([at(y, x) for x in columns.tolist()]) for y in rows.tolist()])


def read_parts(pixels: Pixels, box: Box, most: int) -> tuple[Array, Ints, Ints]:
    """A box of an image, with the row and the column of each of its pixels.

    Of a side longer than `most`, evenly spread parts are put together, both ends among them.
    """

    def parts(span: slice) -> list[slice]:
        if span.stop - span.start <= most:
            return [span]
        side = min(most // _PARTS, _GLIMPSE)
        starts = np.linspace(span.start, span.stop - side, _PARTS).astype(int).tolist()
        return [slice(start, start + side) for start in starts]

    rows, columns = map(parts, box)
    if len(rows) == len(columns) == 1:
        values = read(pixels, box)
    else:
        values = np.vstack([np.hstack([read(pixels, Box((y, x))) for x in columns]) for y in rows])
    return values, np.r_[*rows], np.r_[*columns]
