"""Images and labels that need not fit in memory, and the boxes in which they are read."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from jsl_napari.backend.core.arrays import Array, Ints
from jsl_napari.backend.core.box import Box

MAX_UNCHUNKED, CHUNK_SIDE = 2048 * 2048, 1440
"""A micrograph of more than MAX_UNCHUNKED pixels is processed in chunks of at most CHUNK_SIDE
squared. Both bound the memory that features take; smaller chunks spend more time on margins."""
CHUNK_MARGIN = 96
"""The pixels read around a chunk, so that filters and context near its edge see their surroundings.
A wider margin costs time, and a narrower one shows more at the seams."""
MAX_VOXELS, VOLUME_MARGIN = 2**23, 32
"""The same for a volume: the most voxels that are processed at once, and the margin in pixels. It
is narrower, since it surrounds a chunk on six sides."""
_SQUARES, _SQUARE_SIDE = 6, 256
"""`read_sample` takes this many squares along each axis, of this side: 2.4 megapixels."""
_PARTS = 5
"""The spans that `read_parts` takes of a long side: its ends, its middle and its quarters."""


class Pixels(Protocol):
    """An array that may be lazy. NumPy, Zarr and Dask arrays all are one.

    A picture is (H, W) or (H, W, C), and a volume (Z, H, W, C) even if it has one channel. An image
    may state its `spacing`, a pixel's height and width in µm, and a volume its `aspect`, the step
    between its planes in pixel widths. A map of labels is (H, W) or (Z, H, W).

    `pixels[box]` reads no more than it must, and gives something that `np.asarray` takes.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, box: Any, /) -> Any: ...


@dataclass(frozen=True)
class Crop:
    """A box of an image, as `Pixels` of its own. Nothing is read until it is indexed."""

    pixels: Pixels
    box: Box

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.box.shape, *self.pixels.shape[len(self.box) :])

    @property
    def dtype(self) -> Any:
        return self.pixels.dtype

    def __getitem__(self, box: Box) -> Any:
        return self.pixels[box.moved(self.box.start)]


@dataclass(frozen=True)
class PlaneOf:
    """Plane `z` of a volume, as an (H, W, C) picture. Nothing is read until it is indexed."""

    volume: Pixels
    z: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.volume.shape[1:])

    @property
    def dtype(self) -> Any:
        return self.volume.dtype

    def __getitem__(self, box: Box) -> Array:
        return read(self.volume, Box((slice(self.z, self.z + 1), *box)))[0]


def extent(image: Pixels) -> tuple[int, ...]:
    """An image's size without its channels: (H, W), or (Z, H, W) for a volume."""
    return tuple(image.shape[: 3 if len(image.shape) == 4 else 2])


def all_of(shape: tuple[int, ...]) -> Box:
    """The box of a whole map, or of an image with this `extent`."""
    return Box.whole(shape, len(shape))


def as_pixels(array: Any) -> Pixels:
    """`array` itself, without reading it, or an array of it if it is a mere nested list."""
    return array if hasattr(array, "shape") and hasattr(array, "dtype") else np.asarray(array)


def read(pixels: Pixels, box: Box | None = None) -> Array:
    """One box as an array, or else all of an image or of a picture's map."""
    return np.asarray(pixels[box or all_of(extent(pixels))])


def read_sample(pixels: Pixels) -> Array:
    """Read a sample of bounded size: all of a small image, or a mosaic of a large one's squares.

    Projects store a checksum of it to recognise an image, so the choice of squares must not change.
    """
    if pixels.shape[0] * pixels.shape[1] <= MAX_UNCHUNKED:
        return read(pixels)

    def spans(size: int) -> list[slice]:
        middles = np.arange(0.5, _SQUARES) * size / _SQUARES
        starts = np.unique((middles // _SQUARE_SIDE).astype(int) * _SQUARE_SIDE).tolist()
        return [slice(start, min(start + _SQUARE_SIDE, size)) for start in starts]

    return _read_joined(pixels, *map(spans, pixels.shape[:2]))


def read_parts(pixels: Pixels, box: Box, most: int) -> tuple[Array, Ints, Ints]:
    """Read a box, with the image's row of each row read, and the column of each column.

    Along a side longer than `most`, only a few evenly spread spans are read, the first and the last
    among them, and are joined.
    """

    def parts(span: slice) -> list[slice]:
        if span.stop - span.start <= most:
            return [span]
        side = min(most // _PARTS, _SQUARE_SIDE)
        starts = np.linspace(span.start, span.stop - side, _PARTS).astype(int).tolist()
        return [slice(start, start + side) for start in starts]

    rows, columns = map(parts, box)
    return _read_joined(pixels, rows, columns), np.r_[*rows], np.r_[*columns]


def _read_joined(pixels: Pixels, rows: list[slice], columns: list[slice]) -> Array:
    """Read the boxes where some spans of rows cross some of columns, as one array."""
    boxes = [[read(pixels, Box((y, x))) for x in columns] for y in rows]
    return boxes[0][0] if len(rows) == len(columns) == 1 else np.vstack([*map(np.hstack, boxes)])
