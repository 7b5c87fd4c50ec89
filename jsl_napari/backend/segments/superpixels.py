"""Superpixels that follow both image edges and belief borders, and the graph that joins them.

Every segment is a set of superpixels, so the later stages work on tables and not on pixels.
Superpixels are numbered zone by zone. A zone is a part of the image, about square, that has its own
bag and tilings, so that the cost grows with the image's area and no faster. Each arc of the graph
has a boundary strength: the probability that its two ends belong to different objects.

In a volume they are supervoxels, zones are cubes, and maps have a Z axis in front of their rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.geometry import as_volume
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.threads import cached_property, kernel, run_in_parallel
from jsl_napari.backend.numerics.loss import logistic
from jsl_napari.backend.segments.connected import Components, pieces, runs_of

WHOLE_IMAGE = 2**20
"""A zone's side, in pixels, that leaves any image in one zone."""
_LEAST = {2: 12, 3: 150}
"""A superpixel of fewer pixels, or voxels, joins a neighbour if it may, to keep the graph small."""
_LARGE = 64**2
"""The area in pixels from which `Superpixels.group_areas` are rounded."""
IMAGE_ONLY = np.array([-3.5, 4, 3, 0, 0, 0, 0], np.float32)
"""Fixed weights of the `boundary_cues` that ignore the beliefs, for segments that contradict
them."""
UNTRAINED = np.array([-4.5, 3, 3, 3, 1, 0.5, 0], np.float32)
"""Fixed weights of the `boundary_cues`, for labels that give no outlines, such as strokes."""
_ALONG_Z = 1, 4, 8, 9
"""The columns of `_sums` that a picture does without."""
_PULL = 20.0
"""The L2 penalty that holds fitted weights near `UNTRAINED` where few borders are labelled."""


@dataclass(frozen=True)
class Superpixels:
    """The region adjacency graph: n superpixels, and an arc each way between two that touch.

    Arcs are in CSR order: those of superpixel i are `starts[i]` up to `starts[i + 1]`.
    """

    grid: Grid
    """The image's size and proportions, at the working scale."""
    area: Floats
    """In pixels or voxels."""
    moments: Floats
    """(n, 5) means of y, x, yy, xx and xy; or (n, 9) of z, y, x, zz, yy, xx, xy, zy and zx."""
    box: Ints
    """(n, 2 axes) the first pixel, and one past the last."""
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
    """The length of each arc's border, in pixels.

    In a volume it is an area, in which the face between two voxels of one plane counts 1.
    """
    contrast: Floats
    """The mean difference in appearance across each arc's border."""
    masks: Mapping[str, sparse.csr_array] = field(default_factory=dict)
    """(M, n) rows for the masks that each proposer drew on the pixels, by its name."""
    scores: Mapping[str, Floats] = field(default_factory=dict)
    """(M,) those masks' scores, which are 0 unless their proposer gives any."""

    def __len__(self) -> int:
        return len(self.area)

    @property
    def centre(self) -> Floats:
        """(n, axes) mean positions."""
        return self.moments[:, : len(self.grid.shape)]

    def breadth(self, area: Floats) -> Floats:
        """The `length` of a straight cut across a square, or a cube, of this area."""
        if len(self.grid.shape) == 2:
            return np.sqrt(area)
        return (area * self.grid.aspect) ** (2 / 3) / self.grid.aspect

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
        kept = (exact < self.grid.sized(_LARGE)) | (len(self.zones) == 2)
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
    aspect: float = 1.0,
) -> tuple[Ints, Superpixels]:
    """Split the (H, W) SLIC `cells` along the parts of `found`, and wherever `keys` changes.

    `appearance` is (H, W, C) and `beliefs` (K, H, W). `block` is the side of a zone in pixels.
    Returns the (H, W) map of superpixels, and their graph.
    """
    grid, axes = Grid(cells.shape, aspect), cells.ndim
    hard = found.parts if keys is None else _combined(found.parts, keys)
    ids = pieces(cells, hard, _LEAST[axes])
    count, colours, planes = int(ids.max()) + 1, appearance.shape[-1], as_volume(ids)
    values, face = appearance.reshape(*planes.shape, -1), (axes == 3) / aspect
    (sums, box, pixel), (pairs, totals) = run_in_parallel(
        lambda: _sums(planes, count, values, beliefs.reshape(-1, *planes.shape), face),
        lambda: _all_borders(planes, count, values, face),
    )
    if axes == 2:
        sums, box = np.delete(sums, _ALONG_Z, 1), np.delete(box, (0, 3), 1)
    whole, part = found.whole.take(pixel), found.parts.take(pixel)
    zone, moments = _zone_of(box, part, whole, ids.shape, grid.steps(block)), 4 * axes - 3
    order = np.argsort(zone, kind="stable")
    number, sums = np.argsort(order).astype(np.int32), sums[order]
    ids, pairs = number.take(ids) if zone.any() else ids, number[pairs]
    tails, heads = pairs.ravel(), pairs[:, ::-1].ravel()
    arcs = np.argsort(tails.astype(np.int64) * count + heads)
    length, change = totals[arcs // 2].T
    means = sums[:, 1:-1] / sums[:, :1]
    return ids, Superpixels(
        grid,
        sums[:, 0].astype(np.float32),
        means[:, :moments],
        box[order],
        means[:, moments : moments + colours].astype(np.float32),
        means[:, moments + colours :].astype(np.float32),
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


def mask_rows(ids: Ints, count: int, masks: Sequence[Ints]) -> sparse.csr_array:
    """(M, count): the superpixels of the (H, W) map `ids` that each mask of flat pixels holds."""
    held = [np.unique(ids.take(pixels)) for pixels in masks]
    indices, bounds = np.concatenate([np.empty(0, int), *held]), np.cumsum([0, *map(len, held)])
    return sparse.csr_array((np.ones(len(indices), "f4"), indices, bounds), (len(masks), count))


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
def _sums(
    ids: Ints, count: int, appearance: Floats, beliefs: Floats, face: float
) -> tuple[Floats, Ints, Ints]:
    """Reduce the (Z, H, W) voxels of each of `count` superpixels.

    Returns the sums of (1, the nine moments, appearance, beliefs, border with the image's edge),
    the (count, 6) boxes, and one flat voxel of each. A voxel's top or bottom counts as `face`.
    """
    (depth, height, width), colours = ids.shape, appearance.shape[3]
    sums = np.zeros((count, 11 + colours + len(beliefs)))
    box, pixel = np.zeros((count, 6), np.int32), np.empty(count, np.int64)
    box[:, :3] = max(depth, height, width)
    running = np.zeros((width + 1, colours + len(beliefs)))
    for z in range(depth):
        ends, firsts = runs_of(ids[z], ids[z])
        for y in range(height):
            for x in range(width):
                for c in range(colours):
                    running[x + 1, c] = running[x, c] + appearance[z, y, x, c]
                for k in range(len(beliefs)):
                    running[x + 1, colours + k] = running[x, colours + k] + beliefs[k, z, y, x]
            edges = (y == 0) + (y == height - 1) + face * ((z == 0) + (z == depth - 1))
            start, u, v = 0, float(z), float(y)
            for end in ends[firsts[y] : firsts[y + 1]]:
                i, run, w = ids[z, y, start], end - start, (start + end - 1) / 2
                ww = w * w + (run * run - 1) / 12
                for j, mean in enumerate((1.0, u, v, w, u * u, v * v, ww, v * w, u * v, u * w)):
                    sums[i, j] += run * mean
                for c in range(running.shape[1]):
                    sums[i, 10 + c] += running[end, c] - running[start, c]
                sums[i, -1] += run * edges + (start == 0) + (end == width)
                box[i, 0], box[i, 3] = min(box[i, 0], z), z + 1
                box[i, 1], box[i, 4] = min(box[i, 1], y), max(box[i, 4], y + 1)
                box[i, 2], box[i, 5] = min(box[i, 2], start), max(box[i, 5], end)
                pixel[i], start = (z * height + y) * width + start, end
    return sums, box, pixel


def _all_borders(ids: Ints, count: int, appearance: Floats, face: float) -> tuple[Ints, Floats]:
    """Each pair of ids that touch, with its border's length and summed change in appearance."""
    # A planar graph has under three edges a node. That of a volume has no such bound.
    room = count * (3 if len(ids) == 1 else 10)
    while len((found := _borders(ids, count, appearance, face, room))[0]) == room:
        room *= 4
    return found


@kernel
def _borders(
    ids: Ints, count: int, appearance: Floats, face: float, room: int
) -> tuple[Ints, Floats]:
    """The kernel of `_all_borders`. It gives up once it has found `room` pairs."""
    depth, height, width = ids.shape
    # Each id heads a list of its lesser neighbours.
    pairs, totals = np.empty((room, 2), np.int32), np.zeros((room, 2), np.float32)
    latest, before = np.full(count, -1, np.int32), np.empty(room, np.int32)
    spots, found, edge = np.empty(width + 1, np.int32), 0, -1
    for row in range(depth * height):
        z, y = divmod(row, height)
        for deep, down, across in ((0, 0, 1), (0, 1, 0), (1, 0, 0)):
            if z + deep == depth or y + down == height:
                continue
            here, there, size = ids[z, y], ids[z + deep, y + down, across:], 0
            one, other = appearance[z, y], appearance[z + deep, y + down, across:]
            weight = np.float32(face if deep else 1)
            for x in range(len(there)):
                spots[size] = x
                size += here[x] != there[x]
            for x in spots[:size]:
                low, high = min(here[x], there[x]), max(here[x], there[x])
                if edge < 0 or pairs[edge, 0] != low or pairs[edge, 1] != high:
                    edge = latest[high]
                    while edge >= 0 and pairs[edge, 0] != low:
                        edge = before[edge]
                if edge < 0:
                    edge, found = found, found + 1
                    pairs[edge, 0], pairs[edge, 1] = low, high
                    before[edge], latest[high] = latest[high], edge
                    if found == room:
                        return pairs, totals
                step = np.float32(0)
                for c in range(one.shape[1]):
                    step += (other[x, c] - one[x, c]) ** 2
                totals[edge, 0] += weight
                totals[edge, 1] += weight * np.sqrt(step)
    return pairs[:found], totals[:found]


def _group_boxes(box: Ints, group: Ints) -> Ints:
    """The box around each group of (n, 2 axes) boxes."""
    corners = np.full((box.shape[1], group.max() + 1), np.iinfo(np.int32).max, np.int32)
    signs = np.array([1, -1], np.int32).repeat(box.shape[1] // 2)
    for side, values in zip(corners, (box * signs).T.copy(), strict=True):
        np.minimum.at(side, group, values)
    return corners.T * signs


def _combined(parts: Ints, keys: Ints) -> Ints:
    """A map that changes wherever either of these does. Most keys are 0."""
    marked, both = np.flatnonzero(keys), parts.copy()
    pairs = keys.take(marked).astype(np.int64) * parts.size + parts.take(marked)
    both.put(marked, -1 - np.unique(pairs, return_inverse=True)[1])
    return both


def _zone_of(
    box: Ints, part: Ints, whole: Ints, shape: tuple[int, ...], sides: tuple[int, ...]
) -> Ints:
    """Each superpixel's zone: the square or cube of these `sides` with its component's middle.

    So zones do not cut objects. Where a component is larger than a square, the superpixel's part
    takes its place, or else the superpixel itself.
    """
    home, axes = box, len(shape)
    for group in (part, whole):
        around = _group_boxes(box, group)[group]
        fits = (around[:, axes:] - around[:, :axes] <= sides).all(1, keepdims=True)
        home = np.where(fits, around, home)
    counts = np.maximum(np.round(np.divide(shape, sides)).astype(int), 1)
    places = (home[:, :axes] + home[:, axes:]) // np.multiply(sides, 2)
    return np.unique(np.ravel_multi_index(places.T, counts, "clip"), return_inverse=True)[1]
