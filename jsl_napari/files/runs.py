"""A set of pixels as runs down the columns, and COCO's run-length code for it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box


class Runs:
    """A set of pixels, stored as vertical runs. `box` is its bounding box.

    `table` is (n, 3): each run's column, first row and the row after its last. It is sorted by
    column and then by row, as in COCO.
    """

    __slots__ = ("box", "table")

    def __init__(self, table: NDArray) -> None:
        self.table = table
        self.box: Box = Box.whole((0, 0))
        if len(table):
            rows = slice(int(table[:, 1].min()), int(table[:, 2].max()))
            self.box = Box((rows, slice(int(table[0, 0]), int(table[-1, 0]) + 1)))

    @classmethod
    def joined(cls, tables: Sequence[NDArray]) -> "Runs":
        """The union of several sorted tables that do not overlap."""
        if len(tables) == 1:
            return cls(tables[0])
        table = np.concatenate(tables)
        return cls(table[np.lexsort((table[:, 1], table[:, 0]))])

    @classmethod
    def from_counts(cls, counts: Sequence[int] | NDArray, height: int, width: int) -> "Runs":
        """Decode the lengths of alternating runs of 0 and 1, which may span columns."""
        lengths = np.array(counts, np.int64)
        if (lengths < 0).any() or lengths.sum(dtype=float) != height * width:
            raise ValueError("the runs do not fill the image")
        starts, stops = np.cumsum(lengths)[: len(lengths) // 2 * 2].reshape(-1, 2).T
        starts, stops = starts[stops > starts], stops[stops > starts]
        spans = (stops - 1) // height - starts // height + 1
        run = np.repeat(np.arange(len(starts)), spans)
        column = starts[run] // height + np.arange(len(run)) - (np.cumsum(spans) - spans)[run]
        rows = (np.clip(ends[run] - column * height, 0, height) for ends in (starts, stops))
        return cls(np.stack([column, *rows], 1).astype(np.int32))

    @classmethod
    def from_mask(cls, mask: NDArray, start: Sequence[int]) -> "Runs":
        """The runs of a boolean mask whose first pixel lies at the (row, column) `start`."""
        top, left = start
        column, row = np.nonzero(np.diff(mask, axis=0, prepend=False, append=False).T)
        table = np.stack([column[::2] + left, row[::2] + top, row[1::2] + top], 1)
        return cls(table.astype(np.int32))

    @property
    def area(self) -> int:
        return int((self.table[:, 2] - self.table[:, 1]).sum())

    def edges(self, height: int) -> NDArray:
        """(n, 2): where each run starts and stops, counting down columns of that height."""
        return self.table[:, :1].astype(np.int64) * height + self.table[:, 1:]

    def counts(self, height: int, width: int) -> NDArray:
        """The lengths of the alternating runs of 0 and 1 in an image of that size."""
        edges = self.edges(height).ravel()
        seams = np.flatnonzero(edges[1:] == edges[:-1])
        edges = np.delete(edges, np.concatenate([seams, seams + 1])) if len(seams) else edges
        lengths = _lengths(edges, height * width)
        return lengths if lengths[-1] else lengths[:-1]

    def mask(self, box: Box) -> NDArray:
        """Which pixels of `box` belong to the set."""
        (rows, columns), (height, width) = box, box.shape
        sides = np.array([columns.start, columns.stop], self.table.dtype)
        table = self.table[slice(*np.searchsorted(self.table[:, 0], sides))].astype(np.int64)
        tops = (table[:, :1] - columns.start) * height
        edges = tops + (table[:, 1:] - rows.start).clip(0, height)
        lengths = _lengths(edges.ravel(), height * width)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T


def _lengths(edges: NDArray, end: int) -> NDArray:
    """The gaps between 0, the `edges` and `end`. `np.diff` is slow to start, for small objects."""
    marks = np.concatenate(([0], edges, [end]))
    return marks[1:] - marks[:-1]
