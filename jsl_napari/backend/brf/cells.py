"""The neighbourhood of a node: its own cell, and rings of eight cells that double in width.

Graph fragments and kernels are constant on these cells, so one summed-area table gives every
convolution, at a cost that does not depend on the kernel's reach.
"""

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.compute import kernel


def cell_boxes(rings: int) -> Ints:
    """(1 + 8 rings, 4) offsets in nodes: top, left, and one past bottom and right."""
    boxes = [(0, 0, 1, 1)]
    for ring in range(rings):
        inner, outer = 2**ring - 1, 2 ** (ring + 1) - 1
        spans = (-outer, -inner), (-inner, inner + 1), (inner + 1, outer + 1)
        boxes += [(y[0], x[0], y[1], x[1]) for y in spans for x in spans if not y == x == spans[1]]
    return np.array(boxes)


@kernel
def _box_means(values: Floats, boxes: Ints, reach: int) -> Floats:
    rows, columns, depth = values.shape
    table = np.zeros((rows + 2 * reach + 1, (columns + 2 * reach + 1) * depth))
    for y in range(rows + 2 * reach):
        source = values[min(max(y - reach, 0), rows - 1)]
        running = np.zeros(depth)
        for x in range(columns + 2 * reach):
            here, at = min(max(x - reach, 0), columns - 1), (x + 1) * depth
            for k in range(depth):
                running[k] += source[here, k]
                table[y + 1, at + k] = table[y, at + k] + running[k]
    out = np.empty((rows, columns, len(boxes), depth), np.float32)
    line = np.empty(columns * depth, np.float32)
    for y in range(rows):
        for cell in range(len(boxes)):
            top, left, bottom, right = boxes[cell] + reach
            share = 1 / ((bottom - top) * (right - left))
            a, b = table[y + top, left * depth :], table[y + top, right * depth :]
            c, d = table[y + bottom, left * depth :], table[y + bottom, right * depth :]
            for i in range(len(line)):
                line[i] = (a[i] - b[i] - c[i] + d[i]) * share
            for x in range(columns):
                for k in range(depth):
                    out[y, x, cell, k] = line[x * depth + k]
    return out


def cell_means(values: Floats, rings: int) -> Floats:
    """The mean of (rows, columns, K) values in each cell around each node: (nodes, cells x K).

    Past the edge the nearest node repeats, since zeros would tell a node where it lies.
    """
    means = _box_means(np.ascontiguousarray(values, np.float32), cell_boxes(rings), 2**rings - 1)
    return means.reshape(values.shape[0] * values.shape[1], -1)


def as_image(weights: Floats) -> Floats:
    """Spread (cells, ...) weights over their nodes: a (side, side, ...) correlation kernel."""
    rings = len(weights) // 8
    reach = 2**rings - 1
    image = np.zeros((2 * reach + 1, 2 * reach + 1, *weights.shape[1:]))
    for weight, (top, left, bottom, right) in zip(weights, cell_boxes(rings) + reach, strict=True):
        image[top:bottom, left:right] = weight / ((bottom - top) * (right - left))
    return image
