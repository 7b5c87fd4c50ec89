"""Connected components of a label map, and their parts: the lobes between narrow necks.

Components are found by joining the runs of equal values in adjacent rows and planes. Parts are the
basins of each component's distance transform, merged unless they meet at a neck.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.geometry import as_volume, depths, smoothed
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.labels import most_probable
from jsl_napari.backend.core.threads import kernel

_SPECK = {2: 6, 3: 32}
"""A component or part of fewer pixels, or voxels, joins a neighbour. More would lose objects."""
_DIP = 1.0
"""A neck is at least so many pixels less deep than its lobes. Less is the outline's noise."""
_SMOOTHING = 1.3
"""The sigma in pixels by which beliefs are smoothed, so that a few doubtful pixels make no hole."""
_SHALLOW = 2.5
"""A lobe that is less deep, in pixels, is a bump on the outline and no part of its own."""


@dataclass(frozen=True)
class Components:
    """Maps numbered from 0: the `whole` components, and the `parts` within them."""

    whole: Ints
    parts: Ints


def components(beliefs: Floats, necks: Floats, cores: Floats, aspect: float = 1.0) -> Components:
    """The components of the most probable class, given (K, ...) beliefs.

    Two lobes are separate parts if the neck between them has less than a share of the lesser one's
    depth. (K,) `necks` has that share, and 0 for the classes that are not cut. Depth is measured
    from where the belief falls below the class's entry in `cores`, so a line of doubt is a neck.
    """
    labels, splittable = most_probable(beliefs), necks > 0
    grid, speck = Grid(labels.shape, aspect), _SPECK[labels.ndim]
    whole = pieces(labels, np.zeros(labels.shape, np.int32), speck)
    if not splittable.any():
        return Components(whole, whole)
    sure = np.zeros(labels.shape, np.float32)
    for k in np.flatnonzero(splittable):
        np.copyto(sure, smoothed(beliefs[k], _SMOOTHING, grid.voxel), where=labels == k)
    core = _interior(as_volume(labels), as_volume(whole), splittable).reshape(labels.shape)
    core &= sure > cores.astype(np.float32).take(labels)
    depth = smoothed(depths(core, grid.voxel) + sure, 1.0, grid.voxel)
    if not splittable.all():
        depth[~splittable.take(labels)] = -1
    depth, framed = np.pad(depth, 1, constant_values=-1), np.pad(whole, 1, constant_values=-1)
    steps = np.array(framed.strides[::-1]) // framed.itemsize
    peak = _peaks(depth.ravel(), framed.ravel(), steps)
    pairs, heights = _saddles(depth.ravel(), framed.ravel(), peak, steps)
    order = np.argsort((heights * -32).astype(np.int16), kind="stable")
    shares = necks[np.pad(labels, 1).take(pairs[order, 0])].astype(np.float32)
    _merge_lobes(depth.ravel(), peak, pairs[order], heights[order], shares)
    lobes = peak.reshape(framed.shape)[(slice(1, -1),) * labels.ndim]
    return Components(whole, pieces(lobes, whole, speck))


def pieces(soft: Ints, hard: Ints, least: int) -> Ints:
    """Number, from 0, the pieces on which both maps are constant. Neighbours share a side.

    A piece of fewer than `least` pixels joins a neighbour, but never across a change in `hard`.
    """
    one, other = (np.ascontiguousarray(a, np.int32).reshape(-1, a.shape[-1]) for a in (soft, hard))
    return _pieces(one, other, soft.shape[-2], least).reshape(soft.shape)


@kernel
def root(parent: Ints, node: int) -> int:
    """The representative of `node` in a union-find forest."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def runs_of(soft: Ints, hard: Ints) -> tuple[Ints, Ints]:
    """Run-length code two (H, W) maps, with a new run wherever either changes.

    Returns the column at which each run ends, and (H + 1,) the number of each row's first run.
    """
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
def _first_runs(soft: Ints, hard: Ints, height: int, ends: Ints, firsts: Ints) -> tuple[Ints, Ints]:
    """For each run, the first run of its piece; and for each first run, the size of the piece.

    Here and below, the planes of a volume lie one below another, with `height` rows each.
    """
    parent, size = np.arange(len(ends), dtype=np.int32), np.zeros(len(ends), np.int32)
    for y in range(len(soft)):
        for run in range(firsts[y], firsts[y + 1]):
            size[run] = ends[run] - ends[run - 1] * (run > firsts[y])
        for row in (y - 1 if y % height else -1, y - height):
            if row < 0:
                continue
            start, above = 0, firsts[row]
            for run in range(firsts[y], firsts[y + 1]):
                while True:
                    end = ends[above]
                    if (
                        soft[row, end - 1] == soft[y, start]
                        and hard[row, end - 1] == hard[y, start]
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
    """Fill the (H, W) `ids` with one of `values` for each run."""
    for y in range(len(ids)):
        start, row = 0, ids[y]
        for run in range(firsts[y], firsts[y + 1]):
            row[start : ends[run]] = values[run]
            start = ends[run]


@kernel
def _neighbour_to_join(ids: Ints, hard: Ints, height: int, top: int, left: int, queue: Ints) -> int:
    """The piece that the small piece whose first pixel is (top, left) joins, or -1.

    It is the last earlier piece with the same `hard` value that a breadth-first search of the small
    piece meets.
    """
    own, host, size, done = ids[top, left], -1, 1, 0
    queue[0, 0], queue[0, 1], ids[top, left] = top, left, ids.size
    while done < size:
        row, column, done = queue[done, 0], queue[done, 1], done + 1
        below, above = row + 1 if (row + 1) % height else -1, row - 1 if row % height else -1
        across = (row - height, column), (row + height, column)
        for y, x in (
            *across,
            (row, column + 1),
            (below, column),
            (row, column - 1),
            (above, column),
        ):
            if 0 <= y < len(ids) and 0 <= x < ids.shape[1] and hard[y, x] == hard[top, left]:
                if ids[y, x] == own:
                    queue[size, 0], queue[size, 1], ids[y, x], size = y, x, ids.size, size + 1
                elif ids[y, x] < own:
                    host = ids[y, x]
    for i in range(size):
        ids[queue[i, 0], queue[i, 1]] = own
    return host


@kernel
def _pieces(soft: Ints, hard: Ints, height: int, least: int) -> Ints:
    ends, firsts = runs_of(soft, hard)
    first, size = _first_runs(soft, hard, height, ends, firsts)
    ids, queue = np.empty(soft.shape, np.int32), np.empty((least + 1, 2), np.int64)
    if least:
        _paint(ids, ends, firsts, first)
    number, count = np.empty(len(ends), np.int32), 0
    for y in range(len(soft)):
        for run in range(firsts[y], firsts[y + 1]):
            joins = first[run] if first[run] != run else -1
            if joins < 0 and size[run] < least:
                left = ends[run - 1] * (run > firsts[y])
                joins = _neighbour_to_join(ids, hard, height, y, left, queue)
            number[run] = count if joins < 0 else number[joins]
            count += joins < 0
    _paint(ids, ends, firsts, number)
    return ids


@kernel
def _interior(labels: Ints, whole: Ints, splittable: Bools) -> Bools:
    """True in splittable components, but not where one touches another that comes before it."""
    core = np.empty(whole.shape, np.bool_)
    for z in range(len(whole)):
        for y in range(whole.shape[1]):
            front, up = max(z - 1, 0), max(y - 1, 0)
            for x in range(whole.shape[2]):
                own, left = whole[z, y, x], max(x - 1, 0)
                free = (whole[z, up, x] == own) | ~splittable[labels[z, up, x]]
                free &= (whole[z, y, left] == own) | ~splittable[labels[z, y, left]]
                free &= (whole[front, y, x] == own) | ~splittable[labels[front, y, x]]
                core[z, y, x] = free & splittable[labels[z, y, x]]
    return core


@kernel
def _peaks(depth: Floats, whole: Ints, steps: Ints) -> Ints:
    """The flat pixel at which steepest ascent from each pixel ends, within its component.

    Both flat maps have a border of one pixel, and `steps` lead to the next pixel along each axis,
    the longest last. Pixels of a negative depth are left at -1.
    """
    width, peak = steps[-1], np.empty(len(depth), np.int32)
    peak[:width] = peak[-width:] = -1
    own, mine, inner = depth[width:-width], whole[width:-width], peak[width:-width]
    highest = own.copy()
    for i in range(len(inner)):
        inner[i] = i + width if own[i] >= 0 else -1
    for n in range(2 * len(steps)):
        step = steps[-1 - n] if n < len(steps) else -steps[n - len(steps)]
        theirs, other = depth[width + step :], whole[width + step :]
        for i in range(len(inner)):
            # A tie goes to the earlier pixel, so that a plateau has a way up.
            higher = (theirs[i] > highest[i]) | ((theirs[i] == highest[i]) & (step < 0))
            higher &= (other[i] == mine[i]) & (own[i] >= 0)
            highest[i] = theirs[i] if higher else highest[i]
            inner[i] = np.int32(i + width + step) if higher else inner[i]
    for pixel in range(len(depth) - width):
        if peak[pixel] >= 0:
            top = peak[pixel]
            while peak[top] != top:
                top = peak[top]
            here = pixel
            while peak[here] != top:
                peak[here], here = top, peak[here]
    return peak


@kernel
def _saddles(depth: Floats, whole: Ints, peak: Ints, steps: Ints) -> tuple[Ints, Floats]:
    """(N, 2) different peaks that two adjacent pixels of a component lead to, and the depth.

    Of several in a row between the same two peaks, only the deepest is kept.
    """
    most = len(steps) * len(depth)
    pairs, heights, count = np.empty((most, 2), np.int32), np.empty(most, np.float32), 0
    for step in steps:
        for a in range(len(depth) - step):
            b = a + step
            if peak[a] != peak[b] and whole[a] == whole[b] and min(peak[a], peak[b]) >= 0:
                height = min(depth[a], depth[b])
                if count and pairs[count - 1, 0] == peak[a] and pairs[count - 1, 1] == peak[b]:
                    heights[count - 1] = max(heights[count - 1], height)
                else:
                    pairs[count, 0], pairs[count, 1], heights[count] = peak[a], peak[b], height
                    count += 1
    return pairs[:count], heights[:count]


@kernel
def _merge_lobes(depth: Floats, peak: Ints, pairs: Ints, heights: Floats, necks: Floats) -> None:
    """Join the peaks across each saddle, deepest first, unless it is a neck. Works in `peak`."""
    for i in range(len(pairs)):
        one, other = root(peak, pairs[i, 0]), root(peak, pairs[i, 1])
        low, high = (one, other) if depth[one] < depth[other] else (other, one)
        if heights[i] > min(necks[i] * depth[low], depth[low] - _DIP) or depth[low] < _SHALLOW:
            peak[low] = high
    for pixel in range(len(peak)):
        if peak[pixel] >= 0:
            peak[pixel] = root(peak, peak[pixel])
