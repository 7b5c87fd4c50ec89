"""Pixels that are read or worked out only when a box of them is asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import CHUNK_SIDE, Pixels, read


def chunk_boxes(shape: tuple[int, ...]) -> list[Box]:
    """Cut an image into boxes that are small enough to work on, row by row."""
    return Box.whole(shape).split((CHUNK_SIDE, CHUNK_SIDE))


def assemble(
    out: NDArray, box: Box, size: tuple[int, int], piece: Callable[[int, int], NDArray]
) -> None:
    """Fill `out` with a `box` of an image that is stored as a grid of `piece(row, column)`."""
    for index, in_piece, in_box in box.over_grid(size):
        out[in_box] = piece(*index)[in_piece]


class Lazy:
    """An (H, W) or (H, W, C) array that is sliced like NumPy's. A subclass reads its boxes."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self, box: Box) -> NDArray:
        """The pixels of a box that is not empty, and lies inside the image."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[:, :], dtype)

    def __getitem__(self, key: Any) -> NDArray:
        key = (*(key if isinstance(key, tuple) else (key,)), slice(None))
        rows, columns = range(self.shape[0])[key[0]], range(self.shape[1])[key[1]]
        pixels = self._sample(
            *(range(r, r + 1) if isinstance(r, int) else r for r in (rows, columns))
        )
        return pixels[
            *(0 if isinstance(r, int) else slice(None) for r in (rows, columns)), *key[2:-1]
        ]

    def _sample(self, rows: range, columns: range) -> NDArray:
        """Read every pixel at once, or every n-th a block at a time."""
        if rows.step == columns.step == 1 and rows and columns:
            return self.read(Box.between((rows.start, columns.start), (rows.stop, columns.stop)))
        sample = np.empty((len(rows), len(columns), *self.shape[2:]), self.dtype)
        for box in Box.whole(sample.shape).split(
            (*(CHUNK_SIDE // abs(r.step) or 1 for r in (rows, columns)),)
        ):
            some = rows[box[0]], columns[box[1]]
            span = Box(slice(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in some)
            sample[box] = self.read(span)[:: rows.step, :: columns.step]
        return sample


class Mapped(Lazy):
    """`function` of the same box of each of the `sources`. It must work pixel by pixel."""

    def __init__(self, function: Callable[..., NDArray], *sources: Pixels) -> None:
        self._function, self._sources = function, sources
        probe = function(*(np.zeros((1, 1, *s.shape[2:]), s.dtype) for s in sources))
        self.shape, self.dtype = (*sources[0].shape[:2], *probe.shape[2:]), probe.dtype

    def read(self, box: Box) -> NDArray:
        return self._function(*(read(source, box) for source in self._sources))
