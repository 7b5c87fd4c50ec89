"""The values of a TIFF, read by the pieces that a box touches: tiles, strips or runs of rows.

tifffile parses the file and decodes each piece, but we do not read through its Zarr view. That
decodes a strip again for each box that meets it, and reads all of an uncompressed page of one
strip, as ImageJ writes them, for any box. To read a slide 16,384 pixels wide box by box, it takes
1.5 times as long from tiles, 12 times from compressed strips and 70 times from one plain strip
(`python -m benchmarks.libraries --only tiff`). Our cost is a cache of `origin.CACHE_BYTES`.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, TiffFile

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_piece
from jsl_napari.files.images.origin import OPEN_FILES, Origin
from jsl_napari.files.images.tiff_metadata import may_describe_others, own_ome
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
            if key.compression == COMPRESSION.JPEG and page[0] > 1 and key.parent.is_ome:
                decode = partial(_one_colour, key.jpegtables)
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


def _one_colour(tables: bytes | None, content: bytes, _: int) -> tuple[NDArray]:
    """Decode a piece of one sample. Bio-Formats calls them YCbCr, but they are R, G and B."""
    return (imagecodecs.jpeg_decode(content, tables=tables)[None],)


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


@dataclass(frozen=True)
class TiffSource:
    """A TIFF, with the other files that it takes to read it."""

    origin: Origin
    companion: Origin | None = None
    """The file that holds its OME-XML, if it holds none itself."""
    members: tuple[Origin, ...] = ()
    """The files of those of its images that span several."""

    @contextmanager
    def open(self) -> Iterator[TiffFile]:
        """Open it, and the others of an OME set if it cannot be understood without them."""
        with self.origin.open() as stream:
            xml = None

            def parsed(**options: Any) -> TiffFile:
                stream.seek(0)
                return TiffFile(stream, omexml=xml, **options)

            file = parsed(_multifile=False)
            if file.is_ome and (self.companion or may_describe_others(file)):
                root = own_ome(file, self.origin.path, self.companion)
                xml = ElementTree.tostring(root, "unicode")
                file = parsed(_multifile=False)
            if file.is_ome and file.series[0].kind in ("generic", "uniform"):
                file = parsed()
            elif file.is_shaped and _is_page_by_page(file):
                file = parsed(is_shaped=False)
            with file:
                yield file


def _is_page_by_page(file: TiffFile) -> bool:
    """Whether each page was written as an array of its own, as the planes of a stack often are."""
    return len(file.series) == len(file.pages) > 1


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


@lru_cache(OPEN_FILES)
def _piece_indices(
    source: TiffSource, numbers: tuple[int, ...], level: int
) -> dict[int, PieceIndex]:
    """The index of one level for each of the series with these `numbers` that has it.

    Cached outside `TiffArray`, which thus stays small to send to another process. All are indexed
    at once, so that a file of many scenes is parsed once.
    """
    with source.open() as file:
        pyramids = [series.levels for series in own_series(file)]
        return {
            n: PieceIndex.of(pyramids[n][level], source.origin, source.members)
            for n in numbers
            if level < len(pyramids[n])
        }


class TiffArray:
    """One level of the series with a `number`, which is among the `numbers` of the file's images.

    It takes a slice for each of its axes, with a start and a stop inside the array, and no step.
    """

    def __init__(
        self, source: TiffSource, numbers: tuple[int, ...], number: int, level: int, series: Any
    ) -> None:
        self._source, self._numbers, self._number, self._level = source, numbers, number, level
        self.shape, self.dtype = tuple(series.shape), series.dtype
        page = self._index.page if level == 0 else series.keyframe.shaped
        # Of the series' axes longer than 1, the outer count pages, and the inner are a page's own.
        long, inner = [i for i, n in enumerate(self.shape) if n > 1], [n for n in page if n > 1]
        self._outer, self._inner = long[: len(long) - len(inner)], long[len(long) - len(inner) :]
        if [self.shape[i] for i in self._inner] != inner:
            raise JslError(f"The file's pages do not fit the shape {self.shape} that it states.")

    @property
    def _index(self) -> PieceIndex:
        return _piece_indices(self._source, self._numbers, self._level)[self._number]

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        index, inner = self._index, iter(self._inner)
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
            name = int(spans[0, 0]), self._number, self._level, page, at
            return file.piece(name, partial(coding.read, spans, at))[..., last]

        box = Box((rows, columns))
        values = np.empty((len(layers), *box.shape, last.stop - last.start), self.dtype)
        for layer, out in zip(layers, values, strict=True):
            size = index.pages[layer[0]][2].piece[1:]
            assemble(out, box, size, partial(piece, *layer))
        return values.reshape(Box(key).shape)
