"""From an image's cells and beliefs to superpixels, with their tables and zones."""

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import kernel, run_in_parallel
from jsl_napari.backend.segments.connected import Components, pieces, runs_of
from jsl_napari.backend.segments.superpixels import Superpixels

_LEAST = 12


@kernel
def _sums(ids: Ints, count: int, appearance: Floats, beliefs: Floats) -> tuple[Floats, Ints, Ints]:
    """For each id: area, moments, appearance, beliefs and frame, summed; its box; and a pixel."""
    (height, width), colours = ids.shape, appearance.shape[2]
    sums = np.zeros((count, 7 + colours + len(beliefs)))
    box, pixel = np.zeros((count, 4), np.int32), np.empty(count, np.int64)
    box[:, :2] = max(height, width)
    ends, firsts = runs_of(ids, ids)
    running = np.zeros((width + 1, colours + len(beliefs)))
    for y in range(height):
        for x in range(width):
            for c in range(colours):
                running[x + 1, c] = running[x, c] + appearance[y, x, c]
            for k in range(len(beliefs)):
                running[x + 1, colours + k] = running[x, colours + k] + beliefs[k, y, x]
        start = 0
        for end in ends[firsts[y] : firsts[y + 1]]:
            i, run, middle = ids[y, start], end - start, (start + end - 1) / 2
            squares = middle * middle + (run * run - 1) / 12
            for j, mean in enumerate((1.0, float(y), middle, float(y * y), squares, y * middle)):
                sums[i, j] += run * mean
            for c in range(running.shape[1]):
                sums[i, 6 + c] += running[end, c] - running[start, c]
            sums[i, -1] += run * ((y == 0) + (y == height - 1)) + (start == 0) + (end == width)
            box[i, 0], box[i, 1] = min(box[i, 0], y), min(box[i, 1], start)
            box[i, 2], box[i, 3], pixel[i] = y + 1, max(box[i, 3], end), y * width + start
            start = end
    return sums, box, pixel


@kernel
def _borders(ids: Ints, count: int, appearance: Floats) -> tuple[Ints, Floats]:
    """Each pair of ids that touch, with its border's length and summed change in appearance."""
    height, width = ids.shape
    # A planar graph has under three edges a node. Each id heads a list of its lesser neighbours.
    pairs, totals = np.empty((3 * count, 2), np.int32), np.zeros((3 * count, 2), np.float32)
    latest, before = np.full(count, -1, np.int32), np.empty(3 * count, np.int32)
    spots, found = np.empty(width + 1, np.int32), 0
    for y in range(height):
        for down in range(1 + (y + 1 < height)):
            here, there, across, size = ids[y], ids[y + down, 1 - down :], 1 - down, 0
            for x in range(len(there)):
                spots[size] = x
                size += here[x] != there[x]
            for x in spots[:size]:
                low, high = min(here[x], there[x]), max(here[x], there[x])
                edge = latest[high]
                while edge >= 0 and pairs[edge, 0] != low:
                    edge = before[edge]
                if edge < 0:
                    edge, found = found, found + 1
                    pairs[edge, 0], pairs[edge, 1] = low, high
                    before[edge], latest[high] = latest[high], edge
                step = np.float32(0)
                for c in range(appearance.shape[2]):
                    step += (appearance[y + down, x + across, c] - appearance[y, x, c]) ** 2
                totals[edge, 0] += 1
                totals[edge, 1] += np.sqrt(step)
    return pairs[:found], totals[:found]


def boxes_of(box: Ints, group: Ints) -> Ints:
    """The box around each group of boxes."""
    corners = np.full((4, group.max() + 1), np.iinfo(np.int32).max, np.int32)
    signs = np.array([1, 1, -1, -1], np.int32)
    for side, values in zip(corners, (box * signs).T.copy(), strict=True):
        np.minimum.at(side, group, values)
    return corners.T * signs


def _keyed(parts: Ints, keys: Ints) -> Ints:
    """A map that changes wherever either of these does. Most keys are 0."""
    marked, both = np.flatnonzero(keys), parts.copy()
    pairs = keys.take(marked).astype(np.int64) * parts.size + parts.take(marked)
    both.put(marked, -1 - np.unique(pairs, return_inverse=True)[1])
    return both


def _zone_of(box: Ints, part: Ints, whole: Ints, shape: tuple[int, ...], block: int) -> Ints:
    """Each superpixel's block: that of its component's middle, unless that is too large."""
    home = box
    for group in (part, whole):
        around = boxes_of(box, group)[group]
        home = np.where(
            (around[:, 2:] - around[:, :2] <= block).all(1, keepdims=True), around, home
        )
    last = np.maximum(np.round(np.array(shape) / block).astype(int), 1) - 1
    rows, columns = np.minimum((home[:, :2] + home[:, 2:]) // (2 * block), last).T
    return np.unique(rows * (last[1] + 1) + columns, return_inverse=True)[1]


def superpixels(
    cells: Ints,
    appearance: Floats,
    beliefs: Floats,
    found: Components,
    keys: Ints | None,
    block: int,
) -> tuple[Ints, Superpixels]:
    """Split SLIC `cells` along the parts and along `keys`: an (H, W) map, and its tables."""
    ids = pieces(cells, found.parts if keys is None else _keyed(found.parts, keys), _LEAST)
    count, colours = int(ids.max()) + 1, appearance.shape[2]
    (sums, box, pixel), (pairs, totals) = run_in_parallel(
        lambda: _sums(ids, count, appearance, beliefs), lambda: _borders(ids, count, appearance)
    )
    whole, part = found.whole.take(pixel), found.parts.take(pixel)
    zone = _zone_of(box, part, whole, ids.shape, block)
    order = np.argsort(zone, kind="stable")
    number, sums = np.argsort(order).astype(np.int32), sums[order]
    ids, pairs = number.take(ids) if zone.any() else ids, number[pairs]
    tails, heads = pairs.ravel(), pairs[:, ::-1].ravel()
    arcs = np.argsort(tails.astype(np.int64) * count + heads)
    length, change = totals[arcs // 2].T
    means = sums[:, 1:-1] / sums[:, :1]
    return ids, Superpixels(
        (ids.shape[0], ids.shape[1]),
        sums[:, 0].astype(np.float32),
        means[:, :5],
        box[order],
        means[:, 5 : 5 + colours].astype(np.float32),
        means[:, 5 + colours :].astype(np.float32),
        sums[:, -1].astype(np.float32),
        whole[order],
        part[order],
        np.r_[0, np.bincount(zone).cumsum()],
        np.r_[0, np.bincount(tails, minlength=count).cumsum()].astype(np.int32),
        heads[arcs],
        length.copy(),
        change / length,
    )
