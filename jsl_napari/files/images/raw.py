"""Values that lie at even strides in a file, as in MRC, NIfTI and LIF. The file may be gzipped.

gzip can only be unpacked from its start. So we keep the state of the decompressor at each block
that has been reached, as a checkpoint to go on from, and a volume need not fit in memory.
"""

import math
import mmap
import zlib
from functools import lru_cache, partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.images.origin import Origin

_BLOCK = 2**22
"""Unpacked bytes from one checkpoint to the next. A checkpoint takes a hundredth of that."""
_PACKED = 2**16
"""Bytes that are handed to the decompressor at a time."""
_GZIP = zlib.MAX_WBITS + 16
_MOST_PACKING = 1032
"""Deflate shrinks nothing by more than this factor."""
_UNPACKING = 64
"""Of so many files the checkpoints are kept, since training reads all its images in turn."""


class Raw:
    """The values from byte `start` on, with `strides` in bytes. By default they are in C order."""

    def __init__(
        self,
        origin: Origin,
        start: int,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        strides: tuple[int, ...] | None = None,
    ) -> None:
        self._origin, self._start, self.shape, self.dtype = origin, start, shape, np.dtype(dtype)
        dense = (math.prod(shape[dim + 1 :]) * self.dtype.itemsize for dim in range(len(shape)))
        self._strides, self._gzipped = strides or tuple(dense), _is_gzipped(origin)
        if min(start, *self._strides) < 0:
            raise ValueError("the values lie before the start of the file")
        if start + self._extent(shape) > origin.stamp[0] * (_MOST_PACKING if self._gzipped else 1):
            raise JslError("The file is cut short.")

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        shape, first = Box(key).shape, self._start + int(np.dot(Box(key).start, self._strides))
        if not self._gzipped:  # Through a map, only the parts of the rows in the box are read.
            with self._origin.open() as stream:
                content: Any = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
                return np.ndarray(shape, self.dtype, content, first, self._strides).copy()
        if (extent := self._extent(shape)) > 2 * _BLOCK:
            dim = int(np.argmax(np.multiply(self._strides, np.greater(shape, 1))))
            halves = Box(key).split([-(-n // 2) if i == dim else n for i, n in enumerate(shape)])
            return np.concatenate([self[half] for half in halves], dim)
        content = read_at(self._origin, first, extent)
        return np.ndarray(shape, self.dtype, content, 0, self._strides).copy()

    def _extent(self, shape: tuple[int, ...]) -> int:
        """The bytes from the first value of a box of that shape to the end of its last."""
        steps = zip(shape, self._strides, strict=True)
        return sum((size - 1) * stride for size, stride in steps) + self.dtype.itemsize


def read_at(origin: Origin, start: int, count: int) -> Any:
    """A buffer of so many of the file's bytes, after unpacking it if it is gzipped."""
    if _is_gzipped(origin):
        parts = [
            origin.piece(("gzip", n), partial(_unpack, _checkpoints(origin), n))[inside]
            for (n,), inside, _ in Box.at([start], [count]).over_grid([_BLOCK])
        ]
        content: Any = np.concatenate(parts) if len(parts) > 1 else parts[0]
    else:
        with origin.open() as stream:
            stream.seek(start)
            content = stream.read(count)
    if len(content) < count:
        raise JslError(f"{origin.name}: The file is cut short.")
    return content


def _is_gzipped(origin: Origin) -> bool:
    return origin.path.suffix.lower() == ".gz"


@lru_cache(_UNPACKING)
def _checkpoints(_: Origin) -> dict[int, tuple[int, Any]]:
    """For each block of a file that has been reached, its place there, and the decompressor."""
    return {0: (0, zlib.decompressobj(_GZIP))}


def _unpack(checkpoints: dict[int, tuple[int, Any]], wanted: int, stream: BinaryIO) -> NDArray:
    """The bytes of one block. The last is short."""
    first = min(wanted, len(checkpoints) - 1)
    place, decompressor = checkpoints[first]
    decompressor, block = decompressor.copy(), bytearray()
    for number in range(first, wanted + 1):
        block = bytearray()
        while len(block) < _BLOCK:
            stream.seek(place)
            packed = stream.read(_PACKED)
            if decompressor.eof:  # bgzip writes many members, one after the other.
                if not packed.startswith(b"\x1f\x8b"):
                    break
                decompressor = zlib.decompressobj(_GZIP)
            block += (part := decompressor.decompress(packed, _BLOCK - len(block)))
            left = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
            place += len(packed) - len(left)
            if not (packed or part):
                break
        if len(block) < _BLOCK:
            return np.frombuffer(block if number == wanted else b"", np.uint8)
        checkpoints.setdefault(number + 1, (place, decompressor.copy()))
    return np.frombuffer(block, np.uint8)
