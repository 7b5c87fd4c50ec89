"""Flooding from seeds: the order in which pixels join them, and the regions that this gives.

`growing` decides which of those regions a click or stroke means.
"""

import heapq
from itertools import product

import numpy as np
from scipy import ndimage
from skimage.measure import label

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.geometry import Voxel, depths
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.threads import kernel

_INNER, _OUTER, _STABLE = 0.6, 1.3, 2.4
"""A region is stable if its area grows by less than `_STABLE` times, as the colour difference
that it allows goes from `_INNER` to `_OUTER` times its own."""
_CENTRE = 0.45
"""A mark lies at least this share as deep as its lobe's middle."""


@kernel
def flood(
    seeds: Ints,
    references: Floats,
    colours: Floats,
    odds: Floats,
    labels: Ints,
    aspect: float,
    bounds: Ints,
    wanted: int,
    weights: tuple[float, float, float],
    limit: float,
    most: int,
    seen: Bools,
) -> tuple[Ints, Floats]:
    """Up to `most` pixels in the order in which they join the seeds, and the cost of each.

    The cheapest neighbour joins next, while it costs under `limit`. It is compared with the seed
    that reached it, whose colour is in `references`. If beliefs count, it must have that seed's
    label. `colours` are (N, C), `odds` (K, N) and `labels` (Z, H, W). `bounds` are the start and
    stop of the box to keep to. `seen` is all False, and is left so.
    """
    _, height, width = labels.shape
    (front, top, left), (back, bottom, right) = bounds[0], bounds[1]
    heap = [(0.0, np.int64(seeds[i]), np.int64(i)) for i in range(len(seeds))]
    heapq.heapify(heap)
    met = [np.int64(seed) for seed in seeds]
    for pixel in met:
        seen[pixel] = True
    order, costs, count = np.empty(most, np.int64), np.empty(most, np.float32), 0
    while heap and count < most:
        costs[count], pixel, i = heapq.heappop(heap)
        order[count], count, seed = pixel, count + 1, np.int64(seeds[i])
        (line, column), (seed_line, seed_x) = divmod(pixel, width), divmod(seed, width)
        (plane, row), (seed_z, seed_y) = divmod(line, height), divmod(seed_line, height)
        wrong = labels[seed_z, seed_y, seed_x]
        lead = odds[wrong, seed] - odds[wanted, seed]
        for dz, dy, dx in ((0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1), (-1, 0, 0), (1, 0, 0)):
            z, y, x = plane + dz, row + dy, column + dx
            other = (z * height + y) * width + x
            if not (front <= z < back and top <= y < bottom and left <= x < right) or seen[other]:
                continue
            difference = 0.0
            for c in range(colours.shape[1]):
                difference += (colours[other, c] - references[i, c]) ** 2
            cost = weights[1] * np.sqrt(np.sqrt(difference))
            if weights[2]:
                if labels[z, y, x] != wrong:
                    continue
                surer = max(odds[wrong, other] - odds[wanted, other] - lead, 0) / 2
                apart = (aspect * (z - seed_z)) ** 2 + (y - seed_y) ** 2 + (x - seed_x) ** 2
                cost += weights[0] * np.log1p(np.sqrt(apart))
                cost += weights[2] * np.sqrt(surer)
            if cost < limit:
                seen[other] = True
                met.append(other)
                heapq.heappush(heap, (cost, other, i))
    for pixel in met:
        seen[pixel] = False
    return order[:count], costs[:count]


def stable_areas(differences: Floats, least: float, grid: Grid) -> list[tuple[int, float]]:
    """The areas at which a region grows least, and its growth there, largest first.

    `differences` are those in colour of its pixels, in the order in which they joined.
    """
    reached = np.maximum.accumulate(differences)
    levels = reached[-1] / _OUTER * np.geomspace(2**-10, 0.99, 100)
    inner, area, outer = (np.searchsorted(reached, f * levels) for f in (_INNER, 1, _OUTER))
    growth = grid.section(outer) / grid.section(np.maximum(inner, 1))
    growth[inner < least] = np.inf
    best = (growth < _STABLE) & (growth == ndimage.minimum_filter1d(growth, 7))
    return sorted(set(zip(area[best].tolist(), growth[best].tolist(), strict=True)), reverse=True)


def lobe_of(pixels: Ints, seeds: Ints, grid: Grid, neck: float) -> tuple[Ints, float]:
    """The lobe of a region that holds the seeds, and how far they reach inside its outline.

    Specks of noise are filled in first. Seeds near a lobe's rim, or on a neck between two lobes,
    have none: they more likely mark a border or a gap.
    """
    points, voxel = np.array(grid.positions(pixels)), grid.voxel
    corner = points.min(1, keepdims=True) - 2
    places, starts = tuple(points - corner), tuple(grid.positions(seeds) - corner)
    mask = np.zeros(np.max(places, 1) + 3, bool)
    mask[places] = True
    mask = _closed(mask, voxel)
    inside = depths(mask, voxel)
    deepest = inside[starts].argmax()
    depth = float(inside[starts][deepest])
    cores = label(inside >= neck * depth)
    core = cores == cores[starts][deepest]
    spans = zip(np.ogrid[Box.whole(mask.shape, mask.ndim)], starts, voxel, strict=True)
    gaps = np.sqrt(sum(((span - along[deepest]) * size) ** 2 for span, along, size in spans))
    sides = label(inside > 1.1 * depth + 1)[gaps < 1.5 * depth]
    if depth < _CENTRE * inside[core].max() or len(np.unique(sides[sides > 0])) > 1:
        return pixels[:0], 0.0
    lobe = np.nonzero((depths(~core, voxel) <= depth) & mask) + corner
    return np.ravel_multi_index(lobe, grid.shape), depth


def _closed(mask: Bools, voxel: Voxel) -> Bools:
    """A mask, with an empty rim of two pixels, whose gaps of up to two pixel widths are filled."""
    axes = [axis for axis, size in enumerate(voxel) if size <= 2]
    for combine, axis in product((np.logical_or, np.logical_and), axes):
        mask = combine(mask, combine(np.roll(mask, 1, axis), np.roll(mask, -1, axis)))
    return mask
