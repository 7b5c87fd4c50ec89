"""The part of a picture that is drawn and painted on, and what there is to draw on it.

Smaller copies of a large image that has none, made in the background as they are looked at.
"""

import math
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.corrections.edits import Edit, Region, pinned, within
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.sparse import SIDE, SparsePatch

WHOLE = 2**24
"""Up to this many pixels, the sheet is the whole picture."""
_CELLS = 2048


@dataclass(frozen=True)
class Sheet:
    """A `box` that begins on the corner of a chunk, with one cell for each `step` x `step`."""

    box: Box
    step: int = 1

    @classmethod
    def around(cls, view: Box, shape: tuple[int, int], old: "Sheet | None") -> "Sheet":
        """A sheet that covers `view` about as finely as a screen does: the `old` one, if it can."""
        if math.prod(shape) <= WHOLE:
            return cls(Box.whole(shape))
        step = min(2 ** max(math.ceil(math.log2(max(view.shape) / _CELLS * 1.25)), 0), SIDE)
        if old is not None and old.step == step and old.box.overlap(view) == view:
            return old
        wide = view.grown(SIDE * step, shape)
        rows, columns = (slice(s.start // SIDE * SIDE, -(-s.stop // SIDE) * SIDE) for s in wide)
        return cls(Box((rows, columns)).grown(0, shape), step)

    def difference(self, before: NDArray, after: NDArray) -> SparsePatch | None:
        """What has been painted on the sheet, if anything."""
        changed = before != after
        left, top, width, height = cv2.boundingRect(changed.view(np.uint8))
        own = np.s_[top : top + height, left : left + width]
        corner = self.box[0].start + top * self.step, self.box[1].start + left * self.step
        return SparsePatch(corner, after[own], changed[own], self.step) if width else None

    @property
    def dot(self) -> int:
        """The radius of a click's dot, in cells."""
        return min(max(max(self.box.shape) // self.step // 128, 1), 16)

    def pins(self, marks: Marks) -> NDArray:
        """Paint values along the outline of each pin and in a dot on each click, else 0."""
        drawn, n = self._outlines(marks), self.step
        for row, column, paint in marks.clicks:
            centre = (column - self.box[1].start) // n, (row - self.box[0].start) // n
            cv2.circle(drawn, centre, self.dot, paint, cv2.FILLED)
        return drawn

    def _outlines(self, marks: Marks) -> NDArray:
        strokes, n = marks.strokes.shrunk(self.box, self.step), self.step
        edits = [
            Edit(Region(e.region.box.shrunk(n).start, e.region.mask[::n, ::n]), e.class_id)
            for e in within(marks.edits, self.box, marks.strokes.shape)
        ]
        if not (edits := [edit for edit in edits if edit.region.mask.any()]):
            return np.zeros_like(strokes)
        paints, pins = pinned(edits, np.where(strokes, strokes, np.int32(-1)))
        return (paints * outline(pins)).astype(np.uint16)


def outline(objects: NDArray) -> NDArray:
    """The pixels along the inside of each numbered object's border: wider in a larger picture."""
    width = max(round(max(objects.shape) / 500), 1)
    kernel = np.ones((2 * width + 1,) * 2, np.uint8)
    values = objects if objects.dtype == np.uint8 else objects.astype(np.float32)
    return (cv2.morphologyEx(values, cv2.MORPH_GRADIENT, kernel) > 0) & (objects > 0)


_BLOCK = 2048
_BUDGET = 2**28

_Key = tuple[tuple[int, ...], int, int, int]  # A plane, a block's top and left, and a step.


class Overview:
    """Every n-th pixel of a stack. `read` never waits: what is not there yet is coarser, or 0."""

    def __init__(self, stack: Stack, steps: list[int]) -> None:
        self.fresh = False
        """Set when more has come in. Whoever draws it clears this."""
        self._stack, self._steps = stack, steps
        self._blocks = Box.whole(stack.shape).split((_BLOCK, _BLOCK))
        self._cache = LRUCache[_Key, NDArray](_BUDGET, lambda pixels: pixels.nbytes)
        self._wanted: deque[_Key] = deque(maxlen=2 * len(self._blocks))
        self._lock = threading.Lock()
        self.busy = False

    def read(self, step: int, plane: tuple[int, ...], box: Box) -> NDArray:
        """The (h, w, C) pixels in `box` of the copy at `step`."""
        pixels = np.zeros((*box.shape, self._stack.channels), self._stack.dtype)
        with self._lock:
            for block in reversed(self._blocks):
                rows, columns = (slice(s.start // step, -(-s.stop // step)) for s in block)
                key = plane, block[0].start, block[1].start, step
                if Box((rows, columns)).meets(box) and (part := self._best(key)) is not None:
                    shared = Box((rows, columns)).overlap(box)
                    pixels[shared.relative_to(box)] = part[shared.relative_to(Box((rows, columns)))]
            if self._wanted and not self.busy:
                self.busy = True
                threading.Thread(target=self._fill, name="jsl-overview", daemon=True).start()
        return pixels

    def stop(self) -> None:
        """Drop what is still to be read."""
        self._wanted.clear()

    def _best(self, key: _Key) -> NDArray | None:
        if key in self._cache:
            return self._cache[key]
        if key not in self._wanted:
            self._wanted.append(key)
        for step in self._steps:
            if step > key[3] and (coarse := self._cache.get((*key[:3], step))) is not None:
                return coarse.repeat(step // key[3], 0).repeat(step // key[3], 1)
        return None

    def _fill(self) -> None:
        while (key := self._next()) is not None:
            plane, top, left, finest = key
            block = Box.at((top, left), (_BLOCK, _BLOCK)).overlap(Box.whole(self._stack.shape))
            with suppress(JslError):  # It stays black, and labelling it says why.
                pixels = self._stack.read(plane, block)
                copies = {n: pixels[::n, ::n].copy() for n in self._steps if n >= finest}
                with self._lock:
                    self._cache.update({(*key[:3], step): own for step, own in copies.items()})
                    self.fresh = True

    def _next(self) -> _Key | None:
        """The block that was asked for last, since the view may have left the others."""
        with self._lock:
            while self._wanted:
                if (key := self._wanted.pop()) not in self._cache:
                    return key
            self.busy = False
            return None
