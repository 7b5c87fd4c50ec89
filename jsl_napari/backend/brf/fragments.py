"""The dictionary of graph fragments W, cut from label images (section 3.1 and figure 3b).

A fragment is a binary kernel, which says from which places and classes a node gets messages. Here
the places are cells: the node itself, and rings of eight rectangles around it, each ring twice as
wide as the last. In a volume, a ring is closed by a cell above and one below. Fragments are
constant on these cells, so summed-area tables give every convolution b * W of equation 11, at a
cost that does not depend on the kernel's size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.threads import cached_property, in_threads, kernel

THRESHOLDS = np.array([0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.9], np.float32)
"""Where a stump may cut a fragment's response, which lies between 0 and 1. They are closer near 0,
where a small object in a large cell responds. Part of the model format."""
_COUNT, _SOURCES = 256, 48
"""About how many windows are cut, and from how many labelings. The paper has 30 fragments; more
offer more arrangements, and the search for a message takes time in proportion."""
_UPRIGHT_RINGS, _RINGS = 5, 3
"""Context reaches 2**rings - 1 nodes: 248 pixels in upright images, and 56 in the others."""


def cell_boxes(rings: int, axes: int = 2) -> Ints:
    """Each cell's offsets from the node: (cells, 2 axes), its first node and one past its last."""
    boxes = [(0, 0, 0, 1, 1, 1)]
    for ring in range(rings):
        inner, outer = 2**ring - 1, 2 ** (ring + 1) - 1
        before, level, after = spans = (-outer, -inner), (-inner, inner + 1), (inner + 1, outer + 1)
        cells = [(level, y, x) for y in spans for x in spans if not y == x == level]
        cells += [(z, (-outer, outer + 1), (-outer, outer + 1)) for z in (before, after)][
            : 2 * (axes == 3)
        ]
        boxes += [(z[0], y[0], x[0], z[1], y[1], x[1]) for z, y, x in cells]
    return np.array(boxes).reshape(-1, 2, 3)[..., -axes:].reshape(len(boxes), -1)


def _ring_size(axes: int) -> int:
    return 8 + 2 * (axes == 3)


@kernel
def _box_means(values: Floats, boxes: Ints, radius: int, cells: Ints, out: Floats) -> None:
    """Fill some `cells` of (rows, columns, cells, K) `out` with the means in their boxes."""
    rows, columns, depth = values.shape
    table = np.zeros((rows + 2 * radius + 1, (columns + 2 * radius + 1) * depth))
    for y in range(rows + 2 * radius):
        source = values[min(max(y - radius, 0), rows - 1)]
        running = np.zeros(depth)
        for x in range(columns + 2 * radius):
            here, at = min(max(x - radius, 0), columns - 1), (x + 1) * depth
            for k in range(depth):
                running[k] += source[here, k]
                table[y + 1, at + k] = table[y, at + k] + running[k]
    line = np.empty(columns * depth, np.float32)
    for y in range(rows):
        for cell in range(len(boxes)):
            top, left, bottom, right = boxes[cell] + radius
            share = 1 / ((bottom - top) * (right - left))
            a, b = table[y + top, left * depth :], table[y + top, right * depth :]
            c, d = table[y + bottom, left * depth :], table[y + bottom, right * depth :]
            for i in range(len(line)):
                line[i] = (a[i] - b[i] - c[i] + d[i]) * share
            for x in range(columns):
                for k in range(depth):
                    out[y, x, cells[cell], k] = line[x * depth + k]


def cell_means(values: Floats, rings: int, axes: int = 2) -> Floats:
    """The mean of (*nodes, K) values in each cell around each node: (nodes, cells x K).

    Past the edge the nearest node repeats, since zeros would tell a node where it lies.
    """
    layers = np.ascontiguousarray(values, np.float32).reshape(-1, *values.shape[-3:])
    boxes = cell_boxes(rings, axes)
    if axes == 2:  # A picture's cells are one layer deep.
        boxes = np.insert(boxes, (0, 2), (0, 1), 1)
    means = np.empty((*layers.shape[:3], len(boxes), layers.shape[3]), np.float32)
    spans, flat = np.unique(boxes[:, ::3], axis=0, return_inverse=True), boxes[:, [1, 2, 4, 5]]

    def fill(z: int) -> None:
        for n, (start, stop) in enumerate(spans[0]):
            cells = np.flatnonzero(spans[1] == n)
            spanned = layers.take(np.arange(z + start, z + stop), 0, mode="clip").mean(0)
            _box_means(
                spanned,
                np.ascontiguousarray(flat[cells]),
                np.abs(flat[cells]).max(),
                cells,
                means[z],
            )

    list(in_threads(fill, range(len(layers))))
    return means.reshape(-1, len(boxes) * values.shape[-1])


def as_image(weights: Floats, axes: int = 2) -> Floats:
    """Spread (cells, ...) weights over their nodes: a (side, side, ...) correlation kernel."""
    rings = len(weights) // _ring_size(axes)
    radius = 2**rings - 1
    image = np.zeros((*(2 * radius + 1,) * axes, *weights.shape[1:]))
    for weight, corners in zip(weights, cell_boxes(rings, axes) + radius, strict=True):
        box = Box.between(corners[:axes], corners[axes:])
        image[box] = weight / box.size
    return image


@dataclass(frozen=True)
class Fragments:
    """M binary kernels: `masks[m, cell, c]` says whether fragment m reads class c in that cell."""

    masks: Bools
    axes: int = 2
    """3 if the rings have cells above and below."""

    @property
    def rings(self) -> int:
        """How many rings of cells the fragments span."""
        return self.masks.shape[1] // _ring_size(self.axes)

    @property
    def boxes(self) -> Ints:
        """The `cell_boxes`."""
        return cell_boxes(self.rings, self.axes)

    def means(self, values: Floats) -> Floats:
        """The `cell_means` of (*nodes, K) values."""
        return cell_means(values, self.rings, self.axes)

    @cached_property
    def kernels(self) -> Floats:
        """(cells x K, M) weights that turn cell means into each fragment's mean response."""
        flat = self.masks.reshape(len(self.masks), -1).astype(np.float32)
        return np.ascontiguousarray(flat.T / self.masks.any(2).sum(1), np.float32)


def cut_fragments(labelings: Sequence[Floats], upright: bool, seed: int) -> Fragments:
    """Cut windows of many sizes from (rows, columns, K) one-hot labels, around nodes of each class.

    Whole rings of a single class are always present. Unless images are `upright`, no direction is
    special, and they are the only fragments. If any labels are a volume's, a ring's cells within
    the layer and those above and below it are fragments too, since planes may be far apart.
    """
    rng = np.random.default_rng(seed)
    classes, axes = labelings[0].shape[-1], max(labels.ndim for labels in labelings) - 1
    rings = _UPRIGHT_RINGS if upright and axes == 2 else _RINGS
    boxes = cell_boxes(rings, axes)
    ring, side = (
        -(-np.arange(len(boxes)) // _ring_size(axes)),
        np.sign(boxes[:, :axes] + boxes[:, axes:] - 1),
    )
    one_class = np.eye(classes, dtype=bool)
    masks = [np.outer(ring == r, c) for r in range(rings + 1) for c in one_class]
    if axes == 3:
        parts = [(ring == r + 1) & (abs(side[:, 0]) == off) for r in range(rings) for off in (0, 1)]
        masks += [np.outer(part, c) for part in parts for c in one_class]
    if upright:
        usual = np.mean([labels.reshape(-1, classes).mean(0) for labels in labelings], 0)
        for index in rng.integers(len(labelings), size=_SOURCES):
            labels = labelings[index].reshape(-1, classes)
            present = np.flatnonzero(labels.any(0))
            around = cell_means(labelings[index], rings, axes).reshape(len(labels), -1, classes)
            for centre in rng.choice(present, _COUNT // _SOURCES + 1) if len(present) else ():
                found = around[rng.choice(np.flatnonzero(labels[:, centre]))]
                window = _window(ring, side, rng)[:, None] & (found > np.minimum(3 * usual, 0.5))
                if window.any():
                    masks.append(window & one_class[rng.choice(np.flatnonzero(window.any(0)))])
                    masks += [window] * (rng.random() < 0.25)
    return Fragments(np.unique(masks, axis=0), axes)


def _window(ring: Ints, side: Ints, rng: np.random.Generator) -> Bools:
    """A random mask of cells: those of one or two neighbouring rings that lie in some direction.

    `ring` is each cell's ring, and (cells, axes) `side` the sign of its offset along each axis.
    """
    first = rng.integers(1, ring.max() + 1)
    inside = (ring >= first) & (ring <= first + rng.integers(2))
    choices = ((-1,), (0,), (1,), (-1, 0, 1))
    rows, columns = choices[rng.integers(4)], (*choices, (-1, 1))[rng.integers(5)]
    return inside & np.isin(side[:, -2], rows) & np.isin(side[:, -1], columns)
