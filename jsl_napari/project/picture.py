"""One image plane, and the corrections on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.edits import Edit, pinned
from jsl_napari.files.limits import check_size
from jsl_napari.project.history import History


@dataclass(frozen=True)
class Marks:
    """Strokes and segment edits at one moment, in paint values. It is safe to hand to a job."""

    strokes: NDArray
    edits: tuple[Edit, ...] = ()

    def as_ids(self, table: NDArray) -> tuple[NDArray, list[Edit]]:
        """Both in class ids, by `table`. Where it has -1, strokes are free and pins left out."""
        edits = [
            edit if edit.class_id is None else replace(edit, class_id=int(table[edit.class_id]))
            for edit in self.edits
        ]
        return table[self.strokes], [edit for edit in edits if edit.class_id != -1]

    def as_labels(self, table: NDArray) -> NDArray:
        """Strokes and pins as one label image: 0 is free, or -1 if class 0 is among them."""
        strokes, edits = self.as_ids(table)
        ids, _ = pinned(edits, strokes)
        return ids if (ids == 0).any() else ids.clip(0)


class Picture:
    """`canvas` is painted in place, and `history` edited. `marks` is their last committed state.

    `read` returns the pixels, as (H, W) or (H, W, C). It may be slow, so only jobs call it.
    """

    def __init__(self, shape: tuple[int, int], channels: int, read: Callable[[], NDArray]) -> None:
        check_size(*shape, channels)
        self.shape, self.channels, self.read = shape, channels, read
        self.canvas = np.zeros(shape, np.uint16)
        self.history = History(self.canvas)
        self.marks = Marks(np.zeros(shape, np.uint16))
        self.painted: frozenset[int] = frozenset()
        """The paint values of the committed strokes and pins."""

    def commit(self) -> bool:
        """Take over what has been painted or edited, and return whether anything had changed."""
        edits = self.history.edits
        if edits == self.marks.edits and np.array_equal(self.canvas, self.marks.strokes):
            return False
        self.marks = Marks(self.canvas.copy(), edits)
        pins = [edit.class_id for edit in edits if edit.class_id is not None]
        self.painted = frozenset([*np.unique(self.canvas[self.canvas != 0]).tolist(), *pins])
        return True

    def trains_with(self, other: "Picture") -> bool:
        """Whether one model can read both: their channels agree, or they are grey and RGB."""
        return self.channels == other.channels or {self.channels, other.channels} == {1, 3}
