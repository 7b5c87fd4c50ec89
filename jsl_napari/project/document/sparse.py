"""Immutable maps of 16-bit values, such as strokes, that take memory only where they are not 0.

A map is a dictionary of compressed square blocks. A changed copy shares the blocks that stayed the
same, so the undo history can hold a map for every gesture.

In a volume each block lies in one plane. A `step` is then along Y and X, and skips no plane.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import mul

import cv2
import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import values_in
from jsl_napari.backend.core.pixels import all_of

SIDE = 256
"""The side of a block in pixels, which the project format fixes."""
_COARSE = 4
"""Each block keeps a copy shrunk by this step, so that zoomed-out views decompress nothing."""
_DTYPE = np.dtype("<u2")

Corner = tuple[int, ...]
"""A block's first pixel."""


def flat(side: int, axes: int) -> tuple[int, ...]:
    """The shape of a square of pixels: (side, side), or (1, side, side) among three `axes`."""
    return (1, side, side)[-axes:]


class Block:
    """`SIDE` x `SIDE` values, `packed` by zlib. `values` holds those that occur, besides 0."""

    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        pixels = self.pixels()
        self.values = frozenset(values_in(pixels)) - {0}
        self._shrunk = {_COARSE: _shrink(pixels, _COARSE)}

    @classmethod
    def of(cls, pixels: NDArray) -> "Block":
        """Pack a square of values."""
        return cls(zlib.compress(pixels.astype(_DTYPE).tobytes(), 1))

    def pixels(self, step: int = 1) -> NDArray:
        """The values, read-only, with one for each `step` x `step` cell."""
        if step < _COARSE:
            content = zlib.decompressobj().decompress(self.packed, SIDE**2 * _DTYPE.itemsize)
            return _shrink(np.frombuffer(content, _DTYPE).reshape(SIDE, SIDE), step)
        if step not in self._shrunk:
            self._shrunk[step] = _shrink(self._shrunk[_COARSE], step // _COARSE)
        return self._shrunk[step]


@dataclass(frozen=True)
class SparsePatch:
    """New `values`, `where` a mask is set. Each covers `step` x `step` pixels from `start` on.

    `step` is a power of two up to `SIDE`, and divides `start`.
    """

    start: tuple[int, ...]
    values: NDArray | int
    where: NDArray
    step: int = 1

    @property
    def box(self) -> Box:
        """The pixels beneath it."""
        return all_of(self.where.shape).enlarged(flat(self.step, self.where.ndim)).moved(self.start)

    def covers(self, pixel: Sequence[int]) -> bool:
        """Whether it sets that pixel."""
        cell = np.subtract(pixel, self.start) // flat(self.step, len(pixel))
        return bool((cell >= 0).all() and (cell < self.where.shape).all() and self.where[*cell])


@dataclass(frozen=True, eq=False)
class SparseMap:
    """An (H, W) or (Z, H, W) map, stored as the blocks that are not all 0."""

    shape: tuple[int, ...]
    blocks: Mapping[Corner, Block] = field(default_factory=dict)
    dtype = _DTYPE

    @cached_property
    def values(self) -> frozenset[int]:
        """The values that occur, besides 0."""
        return frozenset().union(*(block.values for block in self.blocks.values()))

    def placed(self) -> Iterator[tuple[Box, Block]]:
        """Each block with its box, row by row."""
        for corner in sorted(self.blocks):
            yield self._clipped(Box.at(corner, flat(SIDE, len(corner)))), self.blocks[corner]

    def under(self, box: Box) -> list[Block | None]:
        """The blocks that `box` lies on, row by row."""
        return [self.blocks.get(corner) for corner, _, _ in _overlaps(box, 1)]

    def __getitem__(self, box: Box) -> NDArray:
        return self.shrunk(box, 1)

    def shrunk(self, box: Box, step: int) -> NDArray:
        """The values in `box`, one for each `step` x `step` cell. No thin line is lost."""
        box = self._clipped(box)
        read = np.zeros(all_of(box.shape).shrunk(flat(step, len(box))).shape, _DTYPE)
        for corner, in_block, in_box in _overlaps(box, step):
            if (block := self.blocks.get(corner)) is not None:
                read[in_box] = block.pixels(step)[in_block[-2:]]
        return read

    def patched(self, patch: SparsePatch) -> "SparseMap":
        """A copy with `patch` laid over it."""
        blocks, step = dict(self.blocks), patch.step
        values = np.broadcast_to(patch.values, patch.where.shape)
        for corner, in_block, in_box in _overlaps(self._clipped(patch.box), step):
            if not (where := patch.where[in_box]).any():
                continue
            pixels, old = np.zeros((SIDE, SIDE), _DTYPE), blocks.pop(corner, None)
            if old is not None:
                pixels[:] = old.pixels()
            inside = pixels[: self.shape[-2] - corner[-2], : self.shape[-1] - corner[-1]]
            view = inside[in_block.enlarged(step)[-2:]]
            new, where = (_enlarge(cells, step, view.shape) for cells in (values[in_box], where))
            np.copyto(view, new, "unsafe", where)
            if pixels.any():
                blocks[corner] = Block.of(pixels)
        return SparseMap(self.shape, blocks)

    def replaced(self, old: int, new: int) -> "SparseMap":
        """A copy in which the value `old` is `new`."""
        blocks = dict(self.blocks)
        for corner, block in self.blocks.items():
            if old in block.values:
                pixels = block.pixels()
                blocks[corner] = Block.of(np.where(pixels == old, new, pixels))
        return SparseMap(self.shape, {at: block for at, block in blocks.items() if block.values})

    def _clipped(self, box: Box) -> Box:
        return Box(
            slice(*span.indices(size)[:2]) for span, size in zip(box, self.shape, strict=True)
        )


def _overlaps(box: Box, step: int) -> Iterator[tuple[Corner, Box, Box]]:
    """For each block under `box`: its corner, and their overlap within the block and the box.

    The overlaps are counted in cells of `step` x `step` pixels.
    """
    sides, cells = flat(SIDE, len(box)), box.shrunk(flat(step, len(box)))
    for index, in_block, in_box in cells.over_grid(flat(SIDE // step, len(box))):
        yield tuple(map(mul, index, sides)), in_block, in_box


def _shrink(pixels: NDArray, step: int) -> NDArray:
    """Each `step` x `step` cell's middle value or, where that is 0, its highest."""
    if step == 1:
        return pixels
    middle = pixels[step // 2 :: step, step // 2 :: step]
    highest = cv2.dilate(pixels, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step]
    return np.where(middle, middle, highest)


def _enlarge(cells: NDArray, step: int, shape: tuple[int, ...]) -> NDArray:
    """Repeat each value over its `step` x `step` cell, and crop to an (h, w) `shape`."""
    cells = cells.reshape(cells.shape[-2:])
    return cells if step == 1 else cells.repeat(step, 0).repeat(step, 1)[: shape[0], : shape[1]]
