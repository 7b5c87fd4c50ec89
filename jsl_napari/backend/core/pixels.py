"""Images and labels that need not fit in memory, and the boxes in which they are read."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Protocol, TypeAlias

import numpy as np

from jsl_napari.backend.core.arrays import Array, Ints

ONE_PIECE, SIDE = 2048 * 2048, 1440
"""A field of more than ONE_PIECE pixels is taken in parts of at most SIDE by SIDE."""
MARGIN = 96
"""How far a part's window reaches beyond the pixels that it answers for."""
_GLIMPSES, _GLIMPSE = 6, 256
_PARTS = 5

Box: TypeAlias = tuple[slice, slice]
"""Rows and columns, each with a start and a stop inside the image."""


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
        return (*size_of(self.box), *self.pixels.shape[2:])

    @property
    def dtype(self) -> Any:
        return self.pixels.dtype

    def __getitem__(self, box: Box) -> Any:
        spans = zip(box, self.box, strict=True)
        return self.pixels[tuple(slice(o.start + s.start, o.start + s.stop) for s, o in spans)]


def as_pixels(array: Any) -> Pixels:
    """`array` itself, without reading it, or an array of it if it is a mere nested list."""
    return array if hasattr(array, "shape") and hasattr(array, "dtype") else np.asarray(array)


def whole(shape: tuple[int, ...]) -> Box:
    """The box of all of an image."""
    return slice(0, shape[0]), slice(0, shape[1])


def size_of(box: Box) -> tuple[int, int]:
    """Height and width."""
    return box[0].stop - box[0].start, box[1].stop - box[1].start


def read(pixels: Pixels, box: Box | None = None) -> Array:
    """One box as an array, or else all of the pixels."""
    return np.asarray(pixels[box or whole(pixels.shape)])


def grown(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """`box` with a margin, as far as an image of `shape` goes."""
    rows, columns = (
        slice(max(span.start - margin, 0), min(span.stop + margin, size))
        for span, size in zip(box, shape, strict=False)
    )
    return rows, columns


def meet(first: Box, second: Box) -> bool:
    """Whether two boxes share a pixel."""
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(first, second, strict=True))


def overlap(first: Box, second: Box) -> Box:
    """The box that two boxes share, if they meet."""
    pairs = zip(first, second, strict=True)
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
    return rows, columns


def relative(box: Box, frame: Box) -> Box:
    """`box` in the coordinates of `frame`."""
    rows, columns = (
        slice(span.start - outer.start, span.stop - outer.start)
        for span, outer in zip(box, frame, strict=True)
    )
    return rows, columns


def boxes(shape: tuple[int, ...], height: int, width: int) -> list[Box]:
    """Boxes of at most this size that partition an image, row by row."""
    rows, columns = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, (height, width), strict=False)
    )
    return list(product(rows, columns))


def glimpse(pixels: Pixels) -> Array:
    """All of a small image. Of a large one, evenly spread boxes, put together."""
    if pixels.shape[0] * pixels.shape[1] <= ONE_PIECE:
        return read(pixels)
    rows, columns = (
        np.unique((np.arange(0.5, _GLIMPSES) * size / _GLIMPSES // _GLIMPSE).astype(int) * _GLIMPSE)
        for size in pixels.shape[:2]
    )

    def at(top: int, left: int) -> Array:
        box = slice(top, top + _GLIMPSE), slice(left, left + _GLIMPSE)
        return read(pixels, grown(box, 0, pixels.shape))

    return np.vstack([np.hstack([at(y, x) for x in columns.tolist()]) for y in rows.tolist()])


def patchwork(pixels: Pixels, box: Box, most: int) -> tuple[Array, Ints, Ints]:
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
        values = np.vstack([np.hstack([read(pixels, (y, x)) for x in columns]) for y in rows])
    return values, np.r_[*rows], np.r_[*columns]
