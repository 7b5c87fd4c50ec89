"""Large PNG files, read in bands of rows.

A PNG is one zlib stream of rows, each filtered against the row above. We keep the state of the
stream at the start of each band, and give libpng that band as a small PNG of its own.
"""

import struct
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_piece
from jsl_napari.files.images.origin import Origin
from jsl_napari.files.lazy import Lazy, assemble

BANDED_PIXELS = 16_000_000
"""A larger PNG is read in bands. A smaller one is decoded at once, and fits in the cache."""
BAND_BYTES = 2**22
"""The decoded size of a band. Smaller bands waste less on a small box, but need more saved states.
"""
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
"""The samples in a pixel for each colour type of the PNG specification."""
_GREY, _PALETTE = 0, 3
_SPAN_BYTES = 2**16
"""The compressed data are read in spans of at most this size, which bounds a saved state."""


@dataclass(frozen=True)
class Header:
    """The IHDR chunk."""

    width: int
    height: int
    depth: int
    colour_type: int
    interlaced: int

    @classmethod
    def read(cls, stream: BinaryIO) -> "Header":
        stream.seek(16)
        return cls(*struct.unpack(">IIBBxxB", stream.read(13)))

    @property
    def samples(self) -> int:
        return _SAMPLES[self.colour_type]

    @property
    def row_bytes(self) -> int:
        """The length of a stored row, with the byte that names its filter."""
        return 1 + self.width * self.samples * self.depth // 8

    @property
    def worth_banding(self) -> bool:
        return self.width * self.height > BANDED_PIXELS and self.depth >= 8 and not self.interlaced


def without_alpha(pixels: NDArray) -> NDArray:
    """(H, W) or (H, W, 3) pixels, from (H, W) or (H, W, 1 to 4) samples."""
    samples = np.atleast_3d(pixels)
    return samples[..., :3] if samples.shape[2] > 2 else samples[..., 0]


def exif(stream: BinaryIO) -> bytes:
    """Any EXIF chunk. It may follow the pixels, which Pillow would decode to get there."""
    return b"".join(stream.read(size) for name, size in _chunks(stream) if name == b"eXIf")


def _chunks(stream: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """The name and size of each chunk, with `stream` at the start of its data."""
    at, name, end = len(_SIGNATURE), b"", stream.seek(0, 2)
    while name != b"IEND" and at + 8 <= end:
        stream.seek(at)
        size, name = struct.unpack(">I4s", stream.read(8))
        if (at := at + size + 12) > end + 4:
            raise JslError("The file is cut short.")
        yield name, size


@dataclass(frozen=True)
class _BandStart:
    """Where a band's decoding starts: the next span, zlib's state, and the row above."""

    span: int
    inflater: Any
    above: bytes


class _BandDecoder:
    """Decodes the bands of one file, and remembers the start of each that it has reached."""

    def __init__(self, origin: Origin, header: Header) -> None:
        with origin.open() as stream:
            self._spans = [
                (stream.tell() + at, min(_SPAN_BYTES, size - at))
                for name, size in _chunks(stream)
                if name == b"IDAT"
                for at in range(0, size, _SPAN_BYTES)
            ]
        self._header, self._lock = header, threading.Lock()
        self._starts = [_BandStart(0, zlib.decompressobj(), bytes(header.row_bytes - 1))]

    def band(self, index: int, rows: int, stream: BinaryIO) -> NDArray:
        """Decode a band of `rows` rows, after any before it that have never been decoded."""
        with self._lock:
            while len(self._starts) <= index + 1:
                pixels, following = self._decode(len(self._starts) - 1, rows, stream)
                self._starts.append(following)
                if len(self._starts) == index + 2:
                    return pixels
        return self._decode(index, rows, stream)[0]

    def _decode(self, index: int, rows: int, stream: BinaryIO) -> tuple[NDArray, _BandStart]:
        """The pixels of a band whose start is known, and the start of the next."""
        header, start = self._header, self._starts[index]
        rows = min(rows, header.height - index * rows)
        span, inflater, filtered = start.span, start.inflater.copy(), bytearray(b"\0" + start.above)
        while missing := (rows + 1) * header.row_bytes - len(filtered):
            if not (part := inflater.decompress(inflater.unconsumed_tail, missing)):
                stream.seek(self._spans[span][0])
                part = inflater.decompress(stream.read(self._spans[span][1]), missing)
                span += 1
            filtered += part
        kind = _GREY if header.colour_type == _PALETTE else header.colour_type
        chunks = {
            b"IHDR": struct.pack(">IIBBxxx", header.width, rows + 1, header.depth, kind),
            b"IDAT": zlib.compress(filtered, 0),
            b"IEND": b"",
        }
        pixels = imagecodecs.png_decode(_SIGNATURE + b"".join(map(_chunk, chunks, chunks.values())))
        above = pixels[-1].astype(pixels.dtype.newbyteorder(">")).tobytes()
        return np.ascontiguousarray(without_alpha(pixels[1:])), _BandStart(span, inflater, above)


def _chunk(name: bytes, data: bytes) -> bytes:
    """The bytes of a PNG chunk: its length, name, data and CRC."""
    check = zlib.crc32(data, zlib.crc32(name))
    return b"".join([struct.pack(">I", len(data)), name, data, struct.pack(">I", check)])


_decoder_of = lru_cache(maxsize=4)(_BandDecoder)


class Bands(Lazy):
    """The grey values, colours or palette indices of a large PNG, decoded band by band."""

    def __init__(self, origin: Origin, header: Header) -> None:
        self._origin, self._header = origin, header
        self._rows = max(BAND_BYTES // header.row_bytes, 32)
        self.shape = (header.height, header.width, 3)[: 3 if header.samples > 2 else 2]
        self.dtype = np.dtype(np.uint16 if header.depth == 16 else np.uint8)
        check_piece((min(self._rows, header.height), *self.shape[1:]), self.dtype.itemsize)

    def read(self, box: Box) -> NDArray:
        decoder, rows = _decoder_of(self._origin, self._header), self._rows

        def band(index: int, _: int) -> NDArray:
            return self._origin.piece(("band", index), partial(decoder.band, index, rows))

        pixels = np.empty((*box.shape, *self.shape[2:]), self.dtype)
        assemble(pixels, box, (rows, self.shape[1]), band)
        return pixels
