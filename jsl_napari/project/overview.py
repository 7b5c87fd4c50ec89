"""Smaller copies of a large image that has none, made in the background as they are looked at."""

import threading
from collections import deque
from contextlib import suppress

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.pixels import Box, boxes, meet, overlap, relative, size_of, whole
from jsl_napari.files.stack import Stack

_BLOCK = 2048
_BUDGET = 2**28

_Key = tuple[tuple[int, ...], int, int, int]  # A plane, a block's top and left, and a step.


class Overview:
    """Every n-th pixel of a stack. `read` never waits: what is not there yet is coarser, or 0."""

    def __init__(self, stack: Stack, steps: list[int]) -> None:
        self.fresh = False
        """Set when more has come in. Whoever draws it clears this."""
        self._stack, self._steps = stack, steps
        self._blocks = boxes(stack.shape, _BLOCK, _BLOCK)
        self._cache = LRUCache[_Key, NDArray](_BUDGET, lambda pixels: pixels.nbytes)
        self._wanted: deque[_Key] = deque(maxlen=2 * len(self._blocks))
        self._lock = threading.Lock()
        self.busy = False

    def read(self, step: int, plane: tuple[int, ...], box: Box) -> NDArray:
        """The (h, w, C) pixels in `box` of the copy at `step`."""
        pixels = np.zeros((*size_of(box), self._stack.channels), self._stack.dtype)
        with self._lock:
            for block in reversed(self._blocks):
                rows, columns = (slice(s.start // step, -(-s.stop // step)) for s in block)
                key = plane, block[0].start, block[1].start, step
                if meet((rows, columns), box) and (part := self._best(key)) is not None:
                    shared = overlap((rows, columns), box)
                    pixels[relative(shared, box)] = part[relative(shared, (rows, columns))]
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
            block = overlap(
                np.s_[top : top + _BLOCK, left : left + _BLOCK], whole(self._stack.shape)
            )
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
