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
def _pieces(soft: Ints, hard: Ints, least: int) -> Ints:
    ends, firsts = runs_of(soft, hard)
    parent, size = np.arange(len(ends), dtype=np.int32), np.zeros(len(ends), np.int32)
    beside = np.full(len(ends), -1, np.int32)  # An earlier run of another piece that it may join.
    for y in range(len(soft)):
        start, above = 0, firsts[max(y - 1, 0)]
        for run in range(firsts[y], firsts[y + 1]):
            size[run] = ends[run] - start
            if start and hard[y, start - 1] == hard[y, start]:
                beside[run] = run - 1
            while y:
                if hard[y - 1, ends[above] - 1] == hard[y, start]:
                    if soft[y - 1, ends[above] - 1] == soft[y, start]:
                        one, other = root(parent, run), root(parent, above)
                        parent[max(one, other)] = min(one, other)
                    else:
                        beside[run] = above
                end = ends[above]
                above += end <= ends[run]
                if end >= ends[run]:
                    break
            start = ends[run]
    host = np.full(len(ends), -1, np.int32)
    for run in range(len(ends)):
        first = parent[run] = parent[parent[run]]
        size[first] += size[run] * (first != run)
        if beside[run] >= 0 and parent[beside[run]] < first:
            host[first] = beside[run]
    ids, number, count = np.empty(soft.shape, np.int32), np.empty(len(ends), np.int32), 0
    for y in range(len(soft)):
        start, row = 0, ids[y]
        for run in range(firsts[y], firsts[y + 1]):
            if parent[run] == run and size[run] < least and host[run] >= 0:
                number[run] = number[parent[host[run]]]
            elif parent[run] == run:
                number[run], count = count, count + 1
            row[start : ends[run]] = number[parent[run]]
            start = ends[run]
    return ids


def pieces(soft: Ints, hard: Ints, least: int) -> Ints:
    """Number, from 0, the connected pieces on which both maps are constant.

    A piece of fewer than `least` pixels joins a neighbour, but never across a change in `hard`.
    """
    return _pieces(
        np.ascontiguousarray(soft, np.int32), np.ascontiguousarray(hard, np.int32), least
    )
