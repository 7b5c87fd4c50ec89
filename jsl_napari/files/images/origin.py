"""What the image readers share: a file that is reopened for each read, and a cache of its pixels.

No file is kept open, so a stack can be sent to another process. A piece is what a format decodes at
once: a tile, a strip, a band of rows or the whole picture.
"""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import reading
from jsl_napari.files.lazy import Lazy
from jsl_napari.files.metadata import Note
from jsl_napari.files.stack import Stack

CACHE_BYTES = 128 * 2**20
"""The memory budget for decoded pieces, in each process. Overlapping reads decode them once."""
_OVERHEAD = 1000
"""Bytes charged for each entry besides its pixels, so that tiny pieces cannot pile up."""
OPEN_FILES = 8
"""Of so many files, a reader remembers the layout, so that it is not parsed again for each read."""

_pieces: LRUCache[Hashable, NDArray] = LRUCache(CACHE_BYTES, lambda piece: piece.nbytes + _OVERHEAD)
_oversized: LRUCache[Hashable, NDArray] = LRUCache(1)
_lock = threading.Lock()
_decode_locks = [threading.RLock() for _ in range(64)]
"""A piece takes the lock that its key hashes to. With 64, different pieces seldom share one."""


@dataclass(frozen=True)
class Opened:
    """What a reader returns: the stack, and what else the file says that matters to labels."""

    stack: Stack
    note: Note = field(default_factory=Note)
    lossy: bool = False
    """Whether it is compressed as JPEG, which would blur ids."""
    palette: NDArray | None = None
    """(N, 3) colours, where the stack holds their indices."""


Scenes = Mapping[str, Callable[[], Opened]]
"""The images in a file, by name. Each is opened by its call, so a bad one spoils no other."""


@dataclass(frozen=True)
class Origin:
    """One version of one file. Messages call it by `name`, and say that it should be a `kind`."""

    path: Path
    name: Path
    kind: str
    stamp: tuple[int, int]
    """Its size and its time of modification."""
    copy: tuple[int, int]
    """Its inode and time of change, so that the cache tells it from a file with the same stamp."""

    @classmethod
    def of(cls, path: Path, kind: str) -> "Origin":
        """The file as it is now."""
        status = path.stat()
        return cls(path.absolute(), path, kind, _stamp(path), (status.st_ino, status.st_ctime_ns))

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open the file again. It is an error if it has changed."""
        with reading(self.path, self.kind, self.name) as stream:
            if _stamp(self.path) != self.stamp:
                raise JslError("The file has changed since it was opened. Open it again.")
            yield stream

    def piece(self, key: Hashable, decode: Callable[[BinaryIO], NDArray]) -> NDArray:
        """`decode(stream)` as a read-only array, cached under `key`.

        Threads that want the same piece decode it once. Of the pieces that would fill over half the
        cache, only the last is kept.
        """
        key = self.path, self.stamp, self.copy, key
        with _decode_locks[hash(key) % len(_decode_locks)]:
            with _lock:
                piece = _pieces.get(key, _oversized.get(key))
            if piece is None:
                with self.open() as stream:
                    piece = decode(stream)
                piece.flags.writeable = False
                with _lock:
                    (_oversized if piece.nbytes > CACHE_BYTES // 2 else _pieces)[key] = piece
            return piece


def cached_bytes() -> int:
    """The bytes of decoded pixels that this process keeps now."""
    with _lock:
        return int(_pieces.currsize) + sum(piece.nbytes for piece in _oversized.values())


class Decoded(Lazy):
    """Pixels that can only be decoded all at once."""

    def __init__(
        self, origin: Origin, decode: Callable[..., NDArray], shape: tuple[int, ...], dtype: Any
    ) -> None:
        self._origin, self._decode = origin, decode
        self.shape, self.dtype = shape, np.dtype(dtype)

    def read(self, box: Box) -> NDArray:
        return self._origin.piece(self._decode, self._decode)[box].copy()


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
