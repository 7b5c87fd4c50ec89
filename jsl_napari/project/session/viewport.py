"""Showing a picture that may be too large to hold in a layer.

A `View` is the part that the user looks at. A `Viewport` is the part that our layers cover, at the
resolution at which they do. An `Overview` makes smaller copies of the image itself, where its file
has none.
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
from jsl_napari.backend.core.pixels import all_of
from jsl_napari.backend.corrections.edits import Edit, Region, pinned, within
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.sparse import SIDE, SparsePatch, flat

_WHOLE = 2**24
"""Up to this many pixels the viewport is the whole picture: a layer of 16 bits is then 32 MB."""
_WHOLE_VOLUME = 2**25
"""The same for a volume. It has more room, since only what is held can be seen in 3D."""
_CELLS = 2048
"""About how many cells a viewport spends on the view's longer side: the width of a screen."""
_CHUNK = 2048
"""The side of the chunks that an overview reads. Larger ones are fewer, but appear later."""
_BUDGET = 2**28
"""The bytes that one overview may keep."""

_Key = tuple[tuple[int, ...], Box, int]
"""A plane, a chunk of it, and the step of a copy."""


@dataclass(frozen=True)
class View:
    """The `box` that is in view. In a volume it is one plane across the `axis` looked along."""

    box: Box
    axis: int = 0

    @classmethod
    def of(cls, plane: Picture, picture: Picture) -> "View":
        """All of one plane of a `picture`, which is that plane or its volume."""
        in_depth = [slice(plane.z, plane.z + 1)] * picture.is_volume
        return cls(Box((*in_depth, *all_of(plane.shape))))

    def across(self, other: Box) -> Box:
        """All of `other` that lies in the plane in view. Its `size` is 0 if there is none."""
        if len(other) == 2:
            return other
        axis = self.axis
        return Box((*other[:axis], self.box[axis], *other[axis + 1 :])).overlap(other)


def is_shown_whole(shape: tuple[int, ...]) -> bool:
    """Whether our layers hold all of a picture or volume of `shape`."""
    return math.prod(shape) <= (_WHOLE if len(shape) == 2 else _WHOLE_VOLUME)


@dataclass(frozen=True)
class Viewport:
    """A `box` with a cell for each `step` x `step` pixels along Y and X. It begins on a cell."""

    box: Box
    step: int = 1

    @classmethod
    def around(cls, view: View, shape: tuple[int, ...], old: "Viewport | None") -> "Viewport":
        """One that covers `view` about as finely as a screen does: the `old` one, if it can.

        Of a large volume it is a slab, with as many planes on either side as there is room for.
        """
        if is_shown_whole(shape):
            return cls(all_of(shape))
        box, axes = view.box, len(shape)
        step = min(2 ** max(math.ceil(math.log2(max(box.shape[-2:]) / _CELLS * 1.25)), 0), SIDE)
        if old is not None and old.step == step and old.box.overlap(box) == box:
            return old
        steps = flat(step, axes)
        margins = [SIDE * n for n in steps]
        if axes == 3:
            margins[view.axis] = 0
            face = box.grown(margins, shape).shrunk(steps).size
            margins[view.axis] = _WHOLE // face // 2 * steps[view.axis]
        unit = SIDE if axes == 2 else steps
        wide = box.grown(margins, shape).shrunk(unit).enlarged(unit)
        return cls(wide.overlap(all_of(shape)), step)

    @property
    def shape(self) -> tuple[int, ...]:
        """How many cells it has along each axis."""
        return self.cells(self.box).shape

    def cells(self, box: Box) -> Box:
        """The cells that a box of the picture lies on."""
        return box.relative_to(self.box).shrunk(self._steps)

    def sample(self, values: NDArray, box: Box, part: Box | None = None) -> tuple[Box, NDArray]:
        """The cells under a map of `box`, or under a `part` of that box, and a value for each."""
        shared = (part or box).overlap(self.box)
        some = values[shared.relative_to(box)][..., :: self.step, :: self.step]
        return Box.at(self.cells(shared).start, some.shape), some

    def difference(self, before: NDArray, after: NDArray) -> SparsePatch | None:
        """What has been painted on the viewport, if anything."""
        changed = before != after
        planes = changed.reshape(-1, *changed.shape[-2:])
        if not len(touched := np.flatnonzero(planes.any((1, 2)))):
            return None
        span = slice(int(touched[0]), int(touched[-1]) + 1)
        left, top, width, height = cv2.boundingRect(planes[span].any(0).view(np.uint8))
        own = Box((span, *Box.at((top, left), (height, width)))[-changed.ndim :])
        corner = own.enlarged(self._steps).moved(self.box.start).start
        return SparsePatch(corner, after[own], changed[own], self.step)

    def region(self, cells: NDArray) -> Region:
        """The pixels of the picture that lie under a mask of the cells."""
        own = Region.of(cells)
        box = own.box.enlarged(self._steps).moved(self.box.start).overlap(self.box)
        mask = own.mask.repeat(self.step, -2).repeat(self.step, -1)
        return Region(box.start, mask[all_of(box.shape)])

    @property
    def dot(self) -> int:
        """The radius of a click's dot, in cells."""
        return min(max(max(self.box.shape[-2:]) // self.step // 128, 1), 16)

    def pins(self, marks: Marks, axis: int = 0, aspect: float = 1) -> NDArray:
        """Paint values along the outline of each pin and in a dot on each click, else 0.

        In a volume with that `aspect`, both are drawn in the planes across `axis`.
        """
        drawn = self._outlines(marks, axis)
        radii = [self.dot * self.step / aspect, self.dot, self.dot][-drawn.ndim :]
        reach = [0 if i == axis and drawn.ndim == 3 else int(r) for i, r in enumerate(radii)]
        for click in (click for click in marks.clicks if click.box.meets(self.box)):
            around = (centre := self.cells(click.box)).grown(reach, drawn.shape)
            offsets = np.ogrid[around.relative_to(centre)]
            inside = sum((own / radius) ** 2 for own, radius in zip(offsets, radii, strict=True))
            drawn[around][inside <= 1] = click.paint
        return drawn

    @property
    def _steps(self) -> tuple[int, ...]:
        return flat(self.step, len(self.box))

    def _outlines(self, marks: Marks, axis: int) -> NDArray:
        drawn, n, steps = np.zeros(self.shape, np.uint16), self.step, self._steps
        boxes = [e.region.box for e in marks.edits if e.region.box.meets(self.box)]
        if not boxes:
            return drawn
        width = _outline_width(drawn.shape)
        corners = np.min([b.start for b in boxes], 0), np.max([b.stop for b in boxes], 0)
        cells = self.cells(Box.between(*np.array(corners).tolist())).grown(width, drawn.shape)
        part = cells.enlarged(steps).moved(self.box.start).overlap(self.box)
        edits = [
            Edit(Region(e.region.box.shrunk(steps).start, e.region.mask[..., ::n, ::n]), e.class_id)
            for e in within(marks.edits, part, marks.strokes.shape)
        ]
        strokes = marks.strokes.shrunk(part, n)
        edits = [edit for edit in edits if edit.region.mask.any()]
        paints, pins = pinned(edits, np.where(strokes, strokes, np.int32(-1)))
        drawn[cells] = paints * outline(pins, axis, width)
        return drawn


def outline(objects: NDArray, axis: int = 0, width: int | None = None) -> NDArray:
    """The pixels along the inside of each numbered object's border: wider in a larger picture.

    In a volume, each plane across `axis` is outlined by itself.
    """
    width = width or _outline_width(objects.shape)
    if objects.ndim == 3:
        border = np.zeros(objects.shape, bool)
        for plane, own in zip(*(np.moveaxis(a, axis, 0) for a in (objects, border)), strict=True):
            if plane.any():
                own[:] = outline(np.ascontiguousarray(plane), width=width)
        return border
    kernel = np.ones((2 * width + 1,) * 2, np.uint8)
    values = objects if objects.dtype == np.uint8 else objects.astype(np.float32)
    return (cv2.morphologyEx(values, cv2.MORPH_GRADIENT, kernel) > 0) & (objects > 0)


def _outline_width(shape: tuple[int, ...]) -> int:
    return max(round(max(shape) / 500), 1)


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
