"""The segment edits of one picture, in order, with undo."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.edits import Edit, Region


@dataclass(frozen=True)
class _Step:
    """The edits of one gesture, and the paint that they took off the canvas."""

    edits: Sequence[Edit]
    erased: Sequence[tuple[Region, NDArray]]


class History:
    """Pins and bans over a `canvas` of strokes. A pin's `class_id` is its class's paint value.

    Strokes win over pins, so a new pin erases the strokes of other classes beneath it.
    """

    def __init__(self, canvas: NDArray) -> None:
        self._canvas = canvas
        self._done: list[_Step] = []
        self._undone: list[_Step] = []

    @property
    def edits(self) -> tuple[Edit, ...]:
        """Every edit in force, oldest first."""
        return tuple(edit for step in self._done for edit in step.edits)

    @property
    def can_undo(self) -> bool:
        """Whether there is a gesture to take back."""
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        """Whether a gesture has been taken back, and none made since."""
        return bool(self._undone)

    def add(self, edits: Sequence[Edit]) -> None:
        """Record one gesture."""
        self._undone.clear()
        self._apply(edits)

    def undo(self) -> None:
        """Take back the last gesture. Its erased strokes return, except under newer ones."""
        if self._done:
            self._undone.append(step := self._done.pop())
            for region, paints in step.erased:
                view = region.within(self._canvas)
                view[region.mask] = np.where(view[region.mask], view[region.mask], paints)

    def redo(self) -> None:
        """Make the gesture that was last taken back again."""
        if self._undone:
            self._apply(self._undone.pop().edits)

    def clear(self) -> None:
        """Drop every edit, for good."""
        self._done, self._undone = [], []

    def drop_class(self, paint: int) -> None:
        """Drop a class's pins and erased strokes, so that no undo or redo brings them back."""
        for steps in (self._done, self._undone):
            steps[:] = [
                _Step(
                    [edit for edit in step.edits if edit.class_id != paint],
                    [(region, old * (old != paint)) for region, old in step.erased],
                )
                for step in steps
            ]
            steps[:] = [step for step in steps if step.edits or step.erased]

    def _apply(self, edits: Sequence[Edit]) -> None:
        erased = []
        for edit in edits:
            region, view = edit.region, edit.region.within(self._canvas)
            beneath = region.mask & (view != 0) & (view != edit.class_id)
            if edit.class_id is not None and beneath.any():
                erased.append((Region(region.top, region.left, beneath), view[beneath]))
                view[beneath] = 0
        self._done.append(_Step(edits, erased))
