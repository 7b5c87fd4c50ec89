"""Superpixels that follow both image edges and belief borders, and the graph that joins them.

Every segment is a set of superpixels, so the later stages work on tables and not on pixels.
Superpixels are numbered zone by zone. A zone is a part of the image, about square, that has its own
bag and tilings, so that the cost grows with the image's area and no faster. Each arc of the graph
has a boundary strength: the probability that its two ends belong to different objects.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import cached_property, kernel, run_in_parallel
from jsl_napari.backend.numerics.loss import logistic
from jsl_napari.backend.segments.connected import Components, pieces, runs_of

_LEAST = 12
"""A superpixel of fewer pixels joins a neighbour where it may, which keeps the graph small."""
_LARGE = 64**2
"""The area in pixels from which `Superpixels.group_areas` are rounded."""
IMAGE_ONLY = np.array([-3.5, 4, 3, 0, 0, 0, 0], np.float32)
"""Fixed weights of the `boundary_cues` that ignore the beliefs, for segments that contradict
them."""
UNTRAINED = np.array([-4.5, 3, 3, 3, 1, 0.5, 0], np.float32)
"""Fixed weights of the `boundary_cues`, for labels that give no outlines, such as strokes."""
_PULL = 20.0
"""The L2 penalty that holds fitted weights near `UNTRAINED` where few borders are labelled."""


@dataclass(frozen=True)
class Superpixels:
    """The region adjacency graph: n superpixels, and an arc each way between two that touch.

    Arcs are in CSR order: those of superpixel i are `starts[i]` up to `starts[i + 1]`.
    """

    shape: tuple[int, int]
    """The image's height and width, at the working scale."""
    area: Floats
    moments: Floats
    """(n, 5) means of y, x, yy, xx and xy."""
    box: Ints
    """(n, 4) top, left, and one past bottom and right."""
    colour: Floats
    """(n, C) mean appearance."""
    belief: Floats
    """(n, K) mean class probabilities, from the beliefs."""
    frame: Floats
    """The length of each one's border with the image's edge."""
    whole: Ints
    """(n,) the connected component of the beliefs that each lies in."""
    part: Ints
    """(n,) the part of that component."""
    zones: Ints
    """Zone z holds superpixels zones[z] to zones[z + 1]."""
    starts: Ints
    heads: Ints
    """Where each arc ends."""
    length: Floats
    """The length of each arc's border, in pixels."""
    contrast: Floats
    """The mean difference in appearance across each arc's border."""
    masks: Mapping[str, Bools] = field(default_factory=dict)
    """(M, n) rows for the masks that each proposer drew on the pixels, by its name."""

    def __len__(self) -> int:
        return len(self.area)

    @cached_property
    def tails(self) -> Ints:
        """Where each arc starts."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    @cached_property
    def zone(self) -> Ints:
        """(n,) each superpixel's zone."""
        return np.repeat(np.arange(len(self.zones) - 1), np.diff(self.zones))

    def span(self, zone: int) -> slice:
        """The superpixels of one zone."""
        return slice(*self.zones[zone : zone + 2])

    @cached_property
    def group_areas(self) -> Floats:
        """(n, 2) the areas of each one's component and part.

        Large ones are rounded, so that a change to a background in one zone is none in the others.
        """
        exact = np.stack([np.bincount(ids, self.area)[ids] for ids in (self.whole, self.part)], 1)
        kept = (exact < _LARGE) | (len(self.zones) == 2)
        return np.where(kept, exact, np.exp2(np.round(4 * np.log2(exact)) / 4))

    def matrix(self, weights: Floats) -> sparse.csr_array:
        """A value for each arc, as an (n, n) matrix."""
        return sparse.csr_array((weights, self.heads, self.starts), shape=(len(self),) * 2)


def superpixels(
    cells: Ints,
    appearance: Floats,
    beliefs: Floats,
    found: Components,
    keys: Ints | None,
    block: int,
) -> tuple[Ints, Superpixels]:
    """Split the (H, W) SLIC `cells` along the parts of `found`, and wherever `keys` changes.

    `appearance` is (H, W, C) and `beliefs` (K, H, W). `block` is the side of a zone in pixels.
    Returns the (H, W) map of superpixels, and their graph.
    """
    ids = pieces(cells, found.parts if keys is None else _combined(found.parts, keys), _LEAST)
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


def keys_along(keys: Ints, masks: Sequence[Ints]) -> Ints:
    """A copy of the (H, W) `keys` that also changes at the outline of each mask of flat pixels."""
    keys = keys.astype(np.int32)
    used = keys.max() + 1
    for pixels in masks:
        old, new = np.unique(keys.flat[pixels], return_inverse=True)
        keys.flat[pixels], used = new + used, used + len(old)
    return keys


def mask_rows(ids: Ints, count: int, masks: Sequence[Ints]) -> Bools:
    """(M, count): the superpixels of the (H, W) map `ids` that each mask of flat pixels holds."""
    rows = np.zeros((len(masks), count), bool)
    for row, pixels in zip(rows, masks, strict=True):
        row[ids.flat[pixels]] = True
    return rows


def boundary_cues(graph: Superpixels) -> Floats:
    """(arcs, 7) features of each border.

    They are a constant; the contrast across it; the differences in mean colour and in beliefs;
    whether it parts two components, and two parts; and the beliefs' uncertainty.
    """
    a, b = graph.tails, graph.heads
    confidence = graph.belief.max(1)
    colour, belief = (
        own.take(a, 1) - own.take(b, 1) for own in (graph.colour.T.copy(), graph.belief.T.copy())
    )
    cues = (
        np.ones(len(a)),
        np.sqrt(graph.contrast),
        np.sqrt(np.sqrt((colour * colour).sum(0))),
        np.sqrt(np.abs(belief).sum(0) / 2),
        graph.whole[a] != graph.whole[b],
        graph.part[a] != graph.part[b],
        np.sqrt(np.maximum(1 - (confidence[a] + confidence[b]) / 2, 0)),
    )
    return np.stack(cues, 1, dtype=np.float32)


def boundary_strength(cues: Floats, weights: Floats) -> Floats:
    """The probability of a boundary at each arc: s(cues . weights)."""
    return logistic(cues @ weights)


def fit_boundaries(cues: Floats, apart: Floats, length: Floats) -> Floats:
    """Fit the cues' weights by logistic regression, with Newton's method.

    `apart` says which arcs join different objects, and `length` is each one's sample weight.
    """
    weights = UNTRAINED.astype(float)
    for _ in range(12):
        chance = logistic(cues @ weights)
        slope = cues.T @ ((chance - apart) * length) + _PULL * (weights - UNTRAINED)
        curve = (cues.T * (length * (chance * (1 - chance) + 0.005))) @ cues
        weights -= np.linalg.solve(curve + _PULL * np.eye(len(weights)), slope)
    return weights.astype(np.float32)


@kernel
def _sums(ids: Ints, count: int, appearance: Floats, beliefs: Floats) -> tuple[Floats, Ints, Ints]:
    """Reduce the pixels of each of `count` superpixels.

    Returns the sums of (1, y, x, yy, xx, xy, appearance, beliefs, border with the image's edge),
    the (count, 4) boxes, and one flat pixel of each.
    """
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


def _group_boxes(box: Ints, group: Ints) -> Ints:
    """(groups, 4) the box around each group of (n, 4) boxes."""
    corners = np.full((4, group.max() + 1), np.iinfo(np.int32).max, np.int32)
    signs = np.array([1, 1, -1, -1], np.int32)
    for side, values in zip(corners, (box * signs).T.copy(), strict=True):
        np.minimum.at(side, group, values)
    return corners.T * signs


def _combined(parts: Ints, keys: Ints) -> Ints:
    """A map that changes wherever either of these does. Most keys are 0."""
    marked, both = np.flatnonzero(keys), parts.copy()
    pairs = keys.take(marked).astype(np.int64) * parts.size + parts.take(marked)
    both.put(marked, -1 - np.unique(pairs, return_inverse=True)[1])
    return both


def _zone_of(box: Ints, part: Ints, whole: Ints, shape: tuple[int, ...], block: int) -> Ints:
    """Each superpixel's zone: the square of side `block` that holds its component's middle.

    So zones do not cut objects. Where a component is larger than a square, the superpixel's part
    takes its place, or else the superpixel itself.
    """
    home = box
    for group in (part, whole):
        around = _group_boxes(box, group)[group]
        home = np.where(
            (around[:, 2:] - around[:, :2] <= block).all(1, keepdims=True), around, home
        )
    last = np.maximum(np.round(np.array(shape) / block).astype(int), 1) - 1
    rows, columns = np.minimum((home[:, :2] + home[:, 2:]) // (2 * block), last).T
    return np.unique(rows * (last[1] + 1) + columns, return_inverse=True)[1]
