"""The beliefs' own segmentation: connected components of one class, and their parts at necks.

Connected pieces of a map, found by joining its runs.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import kernel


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


_SPECK = 6
_NECK = 0.85
"""Two lobes are separate parts where their neck is under this share of either's width."""


@dataclass(frozen=True)
class Components:
    """(H, W) maps numbered from 0. Every part lies within one component."""

    whole: Ints
    parts: Ints


@kernel
def _interior(labels: Ints, whole: Ints, splittable: Bools) -> Ints:
    """1 in splittable components, but 0 where one touches another above or to the left."""
    core = np.empty(whole.shape, np.uint8)
    for y in range(len(whole)):
        up = max(y - 1, 0)
        for x in range(whole.shape[1]):
            left = max(x - 1, 0)
            free = (whole[up, x] == whole[y, x]) | ~splittable[labels[up, x]]
            free &= (whole[y, left] == whole[y, x]) | ~splittable[labels[y, left]]
            core[y, x] = free & splittable[labels[y, x]]
    return core


@kernel
def _summits(depth: Floats, whole: Ints) -> Ints:
    """The pixel at which the steepest way up from each one ends, within its component.

    Both maps have a border of one pixel. Pixels of a negative depth are left at -1.
    """
    width, depth, whole = whole.shape[1], depth.ravel(), whole.ravel()
    summit = np.empty(len(depth), np.int32)
    summit[:width] = summit[-width:] = -1
    own, mine, inner = depth[width:-width], whole[width:-width], summit[width:-width]
    highest = own.copy()
    for i in range(len(inner)):
        inner[i] = i + width if own[i] >= 0 else -1
    for step in (width, 1, -1, -width):
        theirs, other = depth[width + step :], whole[width + step :]
        for i in range(len(inner)):
            # A tie goes to the earlier pixel, so that a plateau has a way up.
            higher = (theirs[i] > highest[i]) | ((theirs[i] == highest[i]) & (step < 0))
            higher &= (other[i] == mine[i]) & (own[i] >= 0)
            highest[i] = theirs[i] if higher else highest[i]
            inner[i] = np.int32(i + width + step) if higher else inner[i]
    for pixel in range(len(depth) - width):
        if summit[pixel] >= 0:
            top = summit[pixel]
            while summit[top] != top:
                top = summit[top]
            here = pixel
            while summit[here] != top:
                summit[here], here = top, summit[here]
    return summit


@kernel
def _passes(depth: Floats, whole: Ints, summit: Ints, width: int) -> tuple[Ints, Floats]:
    """Each two adjacent pixels of one component that lead to different summits, and their depth."""
    pairs, heights = np.empty((2 * len(depth), 2), np.int32), np.empty(2 * len(depth), np.float32)
    count = 0
    for a in range(len(depth) - width):
        for b in (a + 1, a + width):
            if summit[a] != summit[b] and whole[a] == whole[b] and min(summit[a], summit[b]) >= 0:
                pairs[count, 0], pairs[count, 1] = summit[a], summit[b]
                heights[count], count = min(depth[a], depth[b]), count + 1
    return pairs[:count], heights[:count]


@kernel
def _flood(depth: Floats, summit: Ints, pairs: Ints, heights: Floats) -> None:
    """Take the passes from the highest down: two lobes merge unless they meet at a neck."""
    for i in range(len(pairs)):
        one, other = root(summit, pairs[i, 0]), root(summit, pairs[i, 1])
        low, high = (one, other) if depth[one] < depth[other] else (other, one)
        if heights[i] > min(_NECK * depth[low], depth[low] - 0.4) or depth[low] < 2.5:
            summit[low] = high
    for pixel in range(len(summit)):
        if summit[pixel] >= 0:
            summit[pixel] = root(summit, summit[pixel])


def components(labels: Ints, splittable: Bools) -> Components:
    """The components of a map of class indices; those of `splittable` classes are cut at necks."""
    whole = pieces(labels, np.zeros(labels.shape, np.int32), _SPECK)
    if not splittable.any():
        return Components(whole, whole)
    depth = cv2.distanceTransform(_interior(labels, whole, splittable), cv2.DIST_L2, 5)
    depth = cv2.GaussianBlur(np.minimum(depth, 1000, out=depth), (0, 0), 1.0)
    if not splittable.all():
        depth[~splittable.take(labels)] = -1
    depth, framed = (cv2.copyMakeBorder(a, 1, 1, 1, 1, 0, value=-1) for a in (depth, whole))
    summit = _summits(depth, framed)
    pairs, heights = _passes(depth.ravel(), framed.ravel(), summit, framed.shape[1])
    order = np.argsort((heights * -32).astype(np.int16), kind="stable")
    _flood(depth.ravel(), summit, pairs[order], heights[order])
    return Components(whole, pieces(summit.reshape(framed.shape)[1:-1, 1:-1], whole, _SPECK))
