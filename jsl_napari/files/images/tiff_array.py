"""The values of a TIFF, read by the pieces that a box touches: tiles, strips or runs of rows.

tifffile parses the file and decodes each piece, but we do not read through its Zarr view. That
decodes a strip again for each box that meets it, and reads all of an uncompressed page of one
strip, as ImageJ writes them, for any box. To read a slide 16,384 pixels wide box by box, it takes
1.5 times as long from tiles, 12 times from compressed strips and 70 times from one plain strip
(`python -m benchmarks.libraries --only tiff`). Our cost is a cache of `origin.CACHE_BYTES`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_piece
from jsl_napari.files.images.origin import Origin
from jsl_napari.files.lazy import assemble

_RAW_BYTES = 2**22
"""The size of a piece of an uncompressed page: large enough that seeking costs little."""


@dataclass(frozen=True)
class Coding:
    """How a file cuts a page into pieces, and how to decode one."""

    page: tuple[int, ...]
    """The page's shape, as tifffile has it: (separate samples, depth, Y, X, samples)."""
    piece: tuple[int, int, int]
    """The depth, height and width of a tile, a strip or a run of rows."""
    stored: np.dtype
    """The type of the values, in the file's byte order."""
    decode: Callable[..., Any] | None
    """None where each page is one run of plain values, which can be cut anywhere."""

    @classmethod
    def of(cls, key: Any, plain: bool) -> "Coding":
        """The coding of the pages that are like tifffile's keyframe `key`.

        `plain` says that each is one run of uncompressed values.
        """
        page, stored = key.shaped, np.dtype(key.parent.byteorder + key.dtype.char)
        if plain:
            rows = _RAW_BYTES // (page[3] * page[4] * stored.itemsize) + 1
            piece, decode = (1, min(rows, page[2]), page[3]), None
        else:
            tile = key.tiledepth, key.tilelength, key.tilewidth
            piece = tile if key.is_tiled else (1, key.rowsperstrip, page[3])
            decode = partial(key.decode, jpegtables=key.jpegtables, jpegheader=key.jpegheader)
        check_piece((*piece, page[4]), stored.itemsize)
        return cls(page, piece, stored, decode)

    def read(self, spans: NDArray, at: tuple[int, int, int, int], stream: BinaryIO) -> NDArray:
        """Decode the (h, w, samples) piece `at` a separate sample, a depth, a row and a column.

        Row and column count pieces. `spans` holds their (2, pieces) offsets and lengths in bytes.
        """
        (sample, depth, row, column), (deep, height, width) = at, self.piece
        if self.decode is None:
            before = int(np.ravel_multi_index((sample, depth, row * height, 0, 0), self.page))
            count = min(height, self.page[2] - row * height) * width * self.page[4]
            stream.seek(int(spans[0, 0]) + before * self.stored.itemsize)
            values = np.frombuffer(stream.read(count * self.stored.itemsize), self.stored, count)
            return values.reshape(-1, *self.page[3:])
        grid = (-(-size // n) for size, n in zip(self.page[1:], self.piece, strict=False))
        number = int(
            np.ravel_multi_index((sample, depth // deep, row, column), (self.page[0], *grid))
        )
        offset, length = spans[:, number].tolist()
        if not (offset and length):  # A slide leaves out the tiles that it did not scan.
            return np.broadcast_to(np.zeros((), self.stored), (height, width, self.page[4]))
        stream.seek(offset)
        piece = self.decode(stream.read(length), number)[0][depth % deep]
        needed = min(height, self.page[2] - row * height), min(width, self.page[3] - column * width)
        return piece[: needed[0], : needed[1]].reshape(*needed, self.page[4])


@dataclass(frozen=True)
class PieceIndex:
    """Where in the files the pieces of one level of a pyramid lie."""

    page: tuple[int, ...]
    pages: list[tuple[Origin, NDArray, Coding]]
    """For each page, its file, (2, pieces) offsets and lengths, and that file's coding."""

    @classmethod
    def of(cls, series: Any, origin: Origin, members: tuple[Origin, ...]) -> "PieceIndex":
        """The index of a tifffile series, which lies in `members` or else in `origin` alone."""
        key = series.keyframe
        count, pages = series.size // key.size, []
        start = None if series.is_multifile else series.dataoffset
        if start is not None:  # ImageJ lists only the first of its pages.
            coding = Coding.of(key, plain=True)
            starts = range(start, start + count * key.nbytes, key.nbytes)
            pages = [(origin, np.array([[at], [key.nbytes]]), coding) for at in starts]
        else:
            home, coded = {member.path: member for member in members}, cache(Coding.of)
            for page in series:
                own = page.keyframe if members else key  # A member may have been saved anew.
                file = home.get(Path(page.parent.filehandle.path), origin)
                if (own.shaped, own.dtype) != (key.shaped, key.dtype):
                    raise JslError(f"Its file {file.path.name} has pixels of another size or type.")
                spans = np.array([page.dataoffsets, page.databytecounts], np.int64)
                pages.append((file, spans, coded(own, own.is_final and spans.size == 2)))
        if len(pages) < count or any(own.sum(0).max() > file.stamp[0] for file, own, _ in pages):
            raise JslError("The file is cut short.")
        return cls(key.shaped, pages)


def open_file(stream: BinaryIO) -> TiffFile:
    """Open a TIFF, and the others of an OME set if it cannot be understood without them."""
    file = TiffFile(stream, _multifile=False)
    if file.is_ome and file.series[0].kind in ("generic", "uniform"):
        stream.seek(0)
        return TiffFile(stream)
    if file.is_shaped and len(file.series) == len(file.pages) > 1:  # A stack, written page by page.
        stream.seek(0)
        return TiffFile(stream, is_shaped=False)
    return file


def own_series(file: TiffFile) -> list[Any]:
    """The images that have a plane in this very file."""
    return [
        s
        for s in file.series
        if s.kind != "ome" or any(p is not None and p.parent is file for p in s)
    ]


def members_of(series: Any, origin: Origin) -> tuple[Origin, ...]:
    """The files of a series that spans several, as they are now, in the order of its planes."""
    if not series.is_multifile:
        return ()
    paths = dict.fromkeys(Path(page.parent.filehandle.path) for page in series)
    return tuple(Origin.of(path, origin.kind) for path in paths)


@lru_cache(maxsize=8)
def _piece_index(origin: Origin, members: tuple[Origin, ...], level: int) -> PieceIndex:
    """Cached outside `TiffArray`, which thus stays small to send to another process."""
    with origin.open() as stream, open_file(stream) as file:
        return PieceIndex.of(own_series(file)[0].levels[level], origin, members)


class TiffArray:
    """One level of a file's first series. It takes a slice for each of its axes.

    Each slice has a start and a stop inside the array, and no step.
    """

    def __init__(
        self, origin: Origin, members: tuple[Origin, ...], level: int, series: Any
    ) -> None:
        self._origin, self._members, self._level = origin, members, level
        self.shape, self.dtype = tuple(series.shape), series.dtype
        page = _piece_index(origin, members, level).page if level == 0 else series.keyframe.shaped
        # Of the series' axes longer than 1, the outer count pages, and the inner are a page's own.
        long, inner = [i for i, n in enumerate(self.shape) if n > 1], [n for n in page if n > 1]
        self._outer, self._inner = long[: len(long) - len(inner)], long[len(long) - len(inner) :]
        if [self.shape[i] for i in self._inner] != inner:
            raise JslError(f"The file's pages do not fit the shape {self.shape} that it states.")

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        index, inner = _piece_index(self._origin, self._members, self._level), iter(self._inner)
        samples, depths, rows, columns, last = (
            key[next(inner)] if n > 1 else slice(0, 1) for n in index.page
        )
        counts = [self.shape[i] for i in self._outer]
        pages = np.arange(math.prod(counts)).reshape(counts)[*(key[i] for i in self._outer)]
        layers = list(
            product(pages.ravel().tolist(), *(range(s.start, s.stop) for s in (samples, depths)))
        )

        def piece(page: int, sample: int, depth: int, row: int, column: int) -> NDArray:
            at, (file, spans, coding) = (sample, depth, row, column), index.pages[page]
            return file.piece((self._level, page, at), partial(coding.read, spans, at))[..., last]

        box = Box((rows, columns))
        values = np.empty((len(layers), *box.shape, last.stop - last.start), self.dtype)
        for layer, out in zip(layers, values, strict=True):
            size = index.pages[layer[0]][2].piece[1:]
            assemble(out, box, size, partial(piece, *layer))
        return values.reshape(Box(key).shape)
