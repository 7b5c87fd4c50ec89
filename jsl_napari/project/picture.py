"""One image plane, and the strokes on it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from jsl_napari.files.axes import check_size


class Picture:
    """`canvas` is painted in place. `strokes` is its last committed state, safe to hand to a job.

    `read` returns the pixels, as (H, W) or (H, W, C). It may be slow, so only jobs call it.
    """

    def __init__(self, shape: tuple[int, int], channels: int, read: Callable[[], NDArray]) -> None:
        check_size(*shape, channels)
        self.shape, self.channels, self.read = shape, channels, read
        self.canvas = np.zeros(shape, np.uint16)
        self.strokes = np.zeros(shape, np.uint16)
        self.painted: frozenset[int] = frozenset()

    def commit(self) -> bool:
        """Take over what has been painted, and return whether anything had changed."""
        if np.array_equal(self.canvas, self.strokes):
            return False
        self.strokes = self.canvas.copy()
        self.painted = frozenset(np.unique(self.strokes[self.strokes != 0]).tolist())
        return True

    def trains_with(self, other: "Picture") -> bool:
        """Whether one model can read both: their channels agree, or they are grey and RGB."""
        return self.channels == other.channels or {self.channels, other.channels} == {1, 3}
