"""Superpixels that follow both image edges and belief borders, and the graph that joins them.

Every segment is a set of these, so all that follows works on tables, not on pixels. They are
numbered zone by zone: a zone is a block of the image that is tiled on its own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.compute import kernel
from jsl_napari.backend.segments.components import Components
from jsl_napari.backend.segments.slic import pieces

_LEAST = 12


@dataclass(frozen=True)
class Superpixels:
    """n superpixels, and the arcs between those that touch, both ways round, in CSR order."""

    shape: tuple[int, int]
    area: Floats
    moments: Floats
    """(n, 5) means of y, x, yy, xx and xy."""
    box: Ints
    """(n, 4) top, left, and one past bottom and right."""
    colour: Floats
    belief: Floats
    frame: Floats
    """The length of each one's border with the image's edge."""
    whole: Ints
    part: Ints
    zones: Ints
    """Zone z holds superpixels zones[z] to zones[z + 1]."""
    starts: Ints
    heads: Ints
    length: Floats
    contrast: Floats
    """The mean difference in appearance across each arc's border."""

    def __len__(self) -> int:
        return len(self.area)

    @cached_property
    def tails(self) -> Ints:
        """Where each arc starts."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    def matrix(self, weights: Floats) -> sparse.csr_array:
        """A value for each arc, as an (n, n) matrix."""
        return sparse.csr_array((weights, self.heads, self.starts), shape=(len(self),) * 2)


@kernel
def _sums(ids: Ints, count: int, appearance: Floats, beliefs: Floats) -> tuple[Floats, Ints]:
    """For each id: area, moments, appearance, beliefs and frame, summed; and its box."""
    height, width = ids.shape
    colours = appearance.shape[2]
    sums = np.zeros((count, 7 + colours + len(beliefs)))
    box = np.zeros((count, 4), np.int32)
    box[:, :2] = max(height, width)
    for y in range(height):
        start = 0
        for end in range(1, width + 1):
            i = ids[y, start]
            if end < width and ids[y, end] == i:
                continue
            run, middle = end - start, (start + end - 1) / 2
            squares = middle * middle + (run * run - 1) / 12
            for j, mean in enumerate((1.0, float(y), middle, float(y * y), squares, y * middle)):
                sums[i, j] += run * mean
            for x in range(start, end):
                for c in range(colours):
                    sums[i, 6 + c] += appearance[y, x, c]
                for k in range(len(beliefs)):
                    sums[i, 6 + colours + k] += beliefs[k, y, x]
            sums[i, -1] += run * ((y == 0) + (y == height - 1)) + (start == 0) + (end == width)
            box[i, 0], box[i, 1] = min(box[i, 0], y), min(box[i, 1], start)
            box[i, 2], box[i, 3] = y + 1, max(box[i, 3], end)
            start = end
    return sums, box


@kernel
def _cracks(ids: Ints, appearance: Floats) -> tuple[Ints, Ints, Floats]:
    """Each pair of adjacent pixels with different ids, and their difference in appearance."""
    height, width = ids.shape
    first, second = np.empty(2 * ids.size, np.int32), np.empty(2 * ids.size, np.int32)
    step, count = np.empty(2 * ids.size, np.float32), 0
    for y in range(height):
        for x in range(width):
            for v, u in ((y, min(x + 1, width - 1)), (min(y + 1, height - 1), x)):
                if ids[v, u] != ids[y, x]:
                    total = 0.0
                    for c in range(appearance.shape[2]):
                        total += (appearance[v, u, c] - appearance[y, x, c]) ** 2
                    first[count], second[count], step[count] = ids[y, x], ids[v, u], total**0.5
                    count += 1
    return first[:count], second[:count], step[:count]


def boxes_of(box: Ints, group: Ints) -> Ints:
    """The box around each group of boxes."""
    corners = np.full((group.max() + 1, 4), np.iinfo(np.int32).max, np.int32)
    np.minimum.at(corners, group, box * np.array([1, 1, -1, -1], np.int32))
    return corners * np.array([1, 1, -1, -1], np.int32)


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
    cells: Ints, appearance: Floats, beliefs: Floats, found: Components, keys: Ints, block: int
) -> tuple[Ints, Superpixels]:
    """Split SLIC `cells` along the parts and along `keys`: an (H, W) map, and its tables."""
    ids = pieces(cells, pieces(keys, found.parts, 0) if keys.any() else found.parts, _LEAST)
    count, colours = int(ids.max()) + 1, appearance.shape[2]
    sums, box = _sums(ids, count, appearance, beliefs)
    whole, part = np.empty((2, count), np.int32)
    whole[ids], part[ids] = found.whole, found.parts
    zone = _zone_of(box, part, whole, ids.shape, block)
    order = np.argsort(zone, kind="stable")
    ids, sums = np.argsort(order).astype(np.int32)[ids], sums[order]
    first, second, step = _cracks(ids, appearance)
    # The real part counts cracks and the imaginary part sums their contrast, in one pass.
    one_way = sparse.csr_array((1 + 1j * step, (first, second)), shape=(count, count))
    arcs = (one_way + one_way.T).tocsr().sorted_indices()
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
        arcs.indptr.astype(np.int32),
        arcs.indices.astype(np.int32),
        arcs.data.real.astype(np.float32),
        (arcs.data.imag / arcs.data.real).astype(np.float32),
    )
