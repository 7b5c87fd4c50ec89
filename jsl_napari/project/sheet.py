"""The part of a picture that is drawn and painted on, and what there is to draw on it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.edits import Edit, Region, pinned, within
from jsl_napari.backend.pixels import Box, grown, overlap, size_of, whole
from jsl_napari.project.marks import Marks
from jsl_napari.project.sparse import SIDE, Patch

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
            return cls(whole(shape))
        step = min(2 ** max(math.ceil(math.log2(max(size_of(view)) / _CELLS * 1.25)), 0), SIDE)
        if old is not None and old.step == step and overlap(old.box, view) == view:
            return old
        wide = grown(view, SIDE * step, shape)
        rows, columns = (slice(s.start // SIDE * SIDE, -(-s.stop // SIDE) * SIDE) for s in wide)
        return cls(grown((rows, columns), 0, shape), step)

    def difference(self, before: NDArray, after: NDArray) -> Patch | None:
        """What has been painted on the sheet, if anything."""
        changed = before != after
        left, top, width, height = cv2.boundingRect(changed.view(np.uint8))
        own = np.s_[top : top + height, left : left + width]
        corner = self.box[0].start + top * self.step, self.box[1].start + left * self.step
        return Patch(*corner, after[own], changed[own], self.step) if width else None

    @property
    def dot(self) -> int:
        """The radius of a click's dot, in cells."""
        return min(max(max(size_of(self.box)) // self.step // 128, 1), 16)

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
            Edit(Region(e.region.top // n, e.region.left // n, e.region.mask[::n, ::n]), e.class_id)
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
