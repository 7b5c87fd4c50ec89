"""Lazy images: pixels that are read or computed only when a box of them is asked for.

A subclass of `Lazy` implements `read(box)`, and can then be sliced like a NumPy array.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import CHUNK_SIDE, Pixels, read


class Lazy:
    """An array that is sliced like NumPy's. A subclass reads its boxes.

    It is (H, W) or, with three `spatial` axes, (Z, H, W). An axis of channels may follow.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    spatial: int = 2
    """How many axes a box of it has."""

    def read(self, box: Box) -> NDArray:
        """The pixels of a box that is not empty, and lies inside the image."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[()], dtype)

    def __getitem__(self, key: Any) -> NDArray:
        key = key if isinstance(key, tuple) else (key,)
        own = (*key, *[slice(None)] * self.spatial)[: self.spatial]
        spans = [range(size)[part] for size, part in zip(self.shape, own, strict=False)]
        pixels = self._sample([range(r, r + 1) if isinstance(r, int) else r for r in spans])
        return pixels[
            *(0 if isinstance(r, int) else slice(None) for r in spans), *key[self.spatial :]
        ]

    def _sample(self, spans: list[range]) -> NDArray:
        """The pixels at those places along each axis. With a step, they are read chunk by chunk."""
        if all(span and span.step == 1 for span in spans):
            return self.read(Box(slice(span.start, span.stop) for span in spans))
        sample = np.empty((*map(len, spans), *self.shape[self.spatial :]), self.dtype)
        sides = (1, CHUNK_SIDE, CHUNK_SIDE)[-self.spatial :]
        steps = [side // abs(span.step) or 1 for side, span in zip(sides, spans, strict=True)]
        for box in Box.whole(sample.shape, self.spatial).split(steps):
            some = [span[part] for span, part in zip(spans, box, strict=True)]
            around = Box(slice(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in some)
            sample[box] = self.read(around)[*(slice(None, None, span.step) for span in spans)]
        return sample


class Mapped(Lazy):
    """`function` of the same box of each of the `sources`. It must work pixel by pixel.

    It has as many spatial axes as the first source, or as `spatial` says of one that is not `Lazy`.
    """

    def __init__(
        self, function: Callable[..., NDArray], *sources: Pixels, spatial: int = 2
    ) -> None:
        self._function, self._sources = function, sources
        self.spatial = n = getattr(sources[0], "spatial", spatial)
        probe = function(*(np.zeros((1,) * n + s.shape[n:], s.dtype) for s in sources))
        self.shape, self.dtype = (*sources[0].shape[:n], *probe.shape[n:]), probe.dtype

    def read(self, box: Box) -> NDArray:
        return self._function(*(read(source, box) for source in self._sources))


class Upright(Lazy):
    """`stored` pixels, turned and mirrored as an EXIF or TIFF orientation from 1 to 8 says."""

    def __init__(self, stored: Pixels, orientation: int) -> None:
        self._stored, self._swapped = stored, orientation in (5, 6, 7, 8)
        self._flipped = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
        size = stored.shape[1::-1] if self._swapped else stored.shape[:2]
        self.shape, self.dtype = (*size, *stored.shape[2:]), stored.dtype

    def read(self, box: Box) -> NDArray:
        sides = tuple(
            slice(size - side.stop, size - side.start) if flipped else side
            for side, size, flipped in zip(box, self.shape, self._flipped, strict=False)
        )
        pixels = self._stored[sides[::-1]].swapaxes(0, 1) if self._swapped else self._stored[sides]
        return np.flip(pixels, tuple(axis for axis in (0, 1) if self._flipped[axis]))


def chunk_boxes(shape: tuple[int, ...], spatial: int = 2) -> list[Box]:
    """Cut an image of `shape` into square chunks of side `CHUNK_SIDE`, row by row.

    With three `spatial` axes, a chunk has as many planes as keep it within the pixels of a square.
    """
    area = math.prod(min(size, CHUNK_SIDE) for size in shape[spatial - 2 : spatial])
    sides = (CHUNK_SIDE**2 // max(area, 1), CHUNK_SIDE, CHUNK_SIDE)
    return Box.whole(shape, spatial).split(sides[-spatial:])


def assemble(
    out: NDArray, box: Box, size: tuple[int, int], piece: Callable[[int, int], NDArray]
) -> None:
    """Fill `out` with a `box` of an image that is stored in tiles, strips or bands.

    Those have the (height, width) `size`, and `piece(row, column)` decodes one of them.
    """
    spans = (
        range(side.start // n, (side.stop - 1) // n + 1) for side, n in zip(box, size, strict=True)
    )
    for row, column in product(*spans):
        place = Box.at((row * size[0], column * size[1]), size)
        shared = box.overlap(place)
        out[shared.relative_to(box)] = piece(row, column)[shared.relative_to(place)]
