"""Connected pieces of a map, found by joining its runs."""

import numpy as np

from jsl_napari.backend.arrays import Ints
from jsl_napari.backend.compute import kernel


@kernel
def root(parent: Ints, node: int) -> int:
    """The representative of `node` in a union-find forest."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def runs_of(soft: Ints, hard: Ints) -> tuple[Ints, Ints]:
    """Where each run on which both maps are constant ends, and the first run of each row."""
    height, width = soft.shape
    ends, firsts, count = np.empty(soft.size + 1, np.int32), np.zeros(height + 1, np.int32), 0
    for y in range(height):
        one, other = soft[y], hard[y]
        for x in range(1, width):
            ends[count] = x
            count += (one[x] != one[x - 1]) | (other[x] != other[x - 1])
        ends[count] = width
        count += 1
        firsts[y + 1] = count
    return ends[:count], firsts


@kernel
def _first_runs(soft: Ints, hard: Ints, ends: Ints, firsts: Ints) -> tuple[Ints, Ints]:
    """For each run, the first run of its piece; and for each first run, the size of the piece."""
    parent, size = np.arange(len(ends), dtype=np.int32), np.zeros(len(ends), np.int32)
    for y in range(len(soft)):
        start, above = 0, firsts[max(y - 1, 0)]
        for run in range(firsts[y], firsts[y + 1]):
            size[run] = ends[run] - start
            while y:
                end = ends[above]
                if (
                    soft[y - 1, end - 1] == soft[y, start]
                    and hard[y - 1, end - 1] == hard[y, start]
                ):
                    one, other = root(parent, run), root(parent, above)
                    parent[max(one, other)] = min(one, other)
                above += end <= ends[run]
                if end >= ends[run]:
                    break
            start = ends[run]
    for run in range(len(ends)):
        first = parent[run] = parent[parent[run]]
        size[first] += size[run] * (first != run)
    return parent, size


@kernel
def _paint(ids: Ints, ends: Ints, firsts: Ints, values: Ints) -> None:
    for y in range(len(ids)):
        start, row = 0, ids[y]
        for run in range(firsts[y], firsts[y + 1]):
            row[start : ends[run]] = values[run]
            start = ends[run]


@kernel
def _host(ids: Ints, hard: Ints, top: int, left: int, queue: Ints) -> int:
    """The earlier piece that a search from the small piece's first pixel meets last, or -1."""
    own, host, size, done = ids[top, left], -1, 1, 0
    queue[0, 0], queue[0, 1], ids[top, left] = top, left, ids.size
    while done < size:
        row, column, done = queue[done, 0], queue[done, 1], done + 1
        for y, x in ((row, column + 1), (row + 1, column), (row, column - 1), (row - 1, column)):
            if 0 <= y < len(ids) and 0 <= x < ids.shape[1] and hard[y, x] == hard[top, left]:
                if ids[y, x] == own:
                    queue[size, 0], queue[size, 1], ids[y, x], size = y, x, ids.size, size + 1
                elif ids[y, x] < own:
                    host = ids[y, x]
    for i in range(size):
        ids[queue[i, 0], queue[i, 1]] = own
    return host


@kernel
def _pieces(soft: Ints, hard: Ints, least: int) -> Ints:
    ends, firsts = runs_of(soft, hard)
    first, size = _first_runs(soft, hard, ends, firsts)
    ids, queue = np.empty(soft.shape, np.int32), np.empty((least + 1, 2), np.int64)
    if least:
        _paint(ids, ends, firsts, first)
    number, count = np.empty(len(ends), np.int32), 0
    for y in range(len(soft)):
        for run in range(firsts[y], firsts[y + 1]):
            joins = first[run] if first[run] != run else -1
            if joins < 0 and size[run] < least:
                joins = _host(ids, hard, y, ends[run - 1] * (run > firsts[y]), queue)
            number[run] = count if joins < 0 else number[joins]
            count += joins < 0
    _paint(ids, ends, firsts, number)
    return ids


def pieces(soft: Ints, hard: Ints, least: int) -> Ints:
    """Number, from 0, the connected pieces on which both maps are constant.

    A piece of fewer than `least` pixels joins a neighbour, but never across a change in `hard`.
    """
    return _pieces(
        np.ascontiguousarray(soft, np.int32), np.ascontiguousarray(hard, np.int32), least
    )
