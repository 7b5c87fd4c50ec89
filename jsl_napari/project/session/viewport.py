"""Showing a picture that may be too large to hold in a layer.

A `Viewport` is the part that our layers cover, at the resolution at which they do. An `Overview`
makes smaller copies of the image itself, where its file has none.
"""

import math
import threading
from collections import deque
from collections.abc import Callable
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

_WHOLE = 2**24
"""Up to this many pixels the viewport is the whole picture: a layer of 16 bits is then 32 MB."""
_CELLS = 2048
"""About how many cells a viewport spends on the view's longer side: the width of a screen."""
_CHUNK = 2048
"""The side of the chunks that an overview reads. Larger ones are fewer, but appear later."""
_BUDGET = 2**28
"""The bytes that one overview may keep."""

_Key = tuple[tuple[int, ...], Box, int]
"""A plane, a chunk of it, and the step of a copy."""


@dataclass(frozen=True)
class Viewport:
    """A `box` that begins on the corner of a block, with a cell for each `step` x `step` pixels."""

    box: Box
    step: int = 1

    @classmethod
    def around(cls, view: Box, shape: tuple[int, int], old: "Viewport | None") -> "Viewport":
        """One that covers `view` about as finely as a screen does: the `old` one, if it can."""
        if math.prod(shape) <= _WHOLE:
            return cls(Box.whole(shape))
        step = min(2 ** max(math.ceil(math.log2(max(view.shape) / _CELLS * 1.25)), 0), SIDE)
        if old is not None and old.step == step and old.box.overlap(view) == view:
            return old
        wide = view.grown(SIDE * step, shape)
        return cls(wide.shrunk(SIDE).enlarged(SIDE).overlap(Box.whole(shape)), step)

    def difference(self, before: NDArray, after: NDArray) -> SparsePatch | None:
        """What has been painted on the viewport, if anything."""
        changed = before != after
        left, top, width, height = cv2.boundingRect(changed.view(np.uint8))
        own = Box.at((top, left), (height, width))
        corner = own.enlarged(self.step).moved(self.box.start).start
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


class Overview:
    """Every n-th pixel of a stack, for each n in `steps`, read on a thread as it is looked at.

    `read` never waits: what is not there yet is coarser, or 0.
    """

    def __init__(self, stack: Stack, steps: list[int]) -> None:
        self.busy = False
        """Whether the thread is reading."""
        self.fresh = False
        """Set when more has come in. Whoever draws it clears this."""
        self.on_read: Callable[[], object] = bool
        """Called on the reading thread after each chunk."""
        self._stack, self._steps = stack, steps
        self._chunks = Box.whole(stack.shape).split((_CHUNK, _CHUNK))
        self._cache = LRUCache[_Key, NDArray](_BUDGET, lambda pixels: pixels.nbytes)
        self._wanted: deque[_Key] = deque(maxlen=2 * len(self._chunks))
        self._lock = threading.Lock()

    def read(self, step: int, plane: tuple[int, ...], box: Box) -> NDArray:
        """The (h, w, C) pixels in `box` of the copy at `step`."""
        pixels = np.zeros((*box.shape, self._stack.channels), self._stack.dtype)
        with self._lock:
            for chunk in reversed(self._chunks):
                small = chunk.shrunk(step)
                if small.meets(box) and (part := self._best(plane, chunk, step)) is not None:
                    shared = small.overlap(box)
                    pixels[shared.relative_to(box)] = part[shared.relative_to(small)]
            if self._wanted and not self.busy:
                self.busy = True
                threading.Thread(target=self._fill, name="jsl-overview", daemon=True).start()
        return pixels

    def stop(self) -> None:
        """Drop what is still to be read."""
        with self._lock:
            self._wanted.clear()

    def _best(self, plane: tuple[int, ...], chunk: Box, step: int) -> NDArray | None:
        """A chunk's copy at `step`. If that is not there, ask for it and enlarge a coarser one."""
        if (key := (plane, chunk, step)) in self._cache:
            return self._cache[key]
        if key not in self._wanted:
            self._wanted.append(key)
        for other in self._steps:
            if other > step and (coarse := self._cache.get((plane, chunk, other))) is not None:
                return coarse.repeat(other // step, 0).repeat(other // step, 1)
        return None

    def _fill(self) -> None:
        with self._lock:
            key = self._next()
        while key is not None:
            copies = self._copies(*key)
            with self._lock:
                self._cache.update(copies)
                self.fresh |= bool(copies)
                key = self._next()
            self.on_read()

    def _copies(self, plane: tuple[int, ...], chunk: Box, finest: int) -> dict[_Key, NDArray]:
        try:
            pixels = self._stack.read(plane, chunk)
        except JslError:  # It stays black, and labelling it says why.
            return {}
        return {(plane, chunk, n): pixels[::n, ::n].copy() for n in self._steps if n >= finest}

    def _next(self) -> _Key | None:
        """The chunk that was asked for last, since the view may have left the others."""
        while self._wanted:
            if (key := self._wanted.pop()) not in self._cache:
                return key
        self.busy = False
        return None
