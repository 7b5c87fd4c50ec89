"""The coarse grid on which region features and context live: one node for each 8 x 8 cell."""

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Array, Floats, Ints
from jsl_napari.backend.core.pixels import Box
from jsl_napari.backend.core.resampling import resample

STRIDE = 8


def grid_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """Rows and columns of nodes for an image of `shape`."""
    return -(-shape[0] // STRIDE), -(-shape[1] // STRIDE)


def cells_of(box: Box) -> Box:
    """The nodes whose cells meet a box."""
    rows, columns = (slice(span.start // STRIDE, -(-span.stop // STRIDE)) for span in box)
    return rows, columns


def pad_to_cells(plane: Array) -> Array:
    """Mirror the bottom and right edges of an (H, W) plane out to whole cells."""
    more = [(0, -size % STRIDE) for size in plane.shape]
    return np.pad(plane, more, mode="symmetric") if np.any(more) else plane


def node_pixels(shape: tuple[int, ...]) -> Ints:
    """The flat index of the middle pixel of every cell, in the order of the nodes."""
    rows, columns = (
        np.minimum(np.arange(0, size, STRIDE) + STRIDE // 2, size - 1) for size in shape[:2]
    )
    return (rows[:, None] * shape[1] + columns).ravel()


def to_pixels(nodes: Floats, shape: tuple[int, ...]) -> Floats:
    """Interpolate (rows, columns, K) node values bilinearly to (K, H, W)."""
    planes = np.ascontiguousarray(np.moveaxis(nodes, 2, 0), np.float32)
    pixels = np.empty((len(planes), shape[0], shape[1]), np.float32)
    resample(planes, (1 / STRIDE, 1 / STRIDE), 0, pixels)
    return pixels


def interpolation(pixels: Ints, shape: tuple[int, ...]) -> sparse.csr_array:
    """The matrix that does `to_pixels` for some flat pixel indices: (pixels, nodes)."""
    rows, columns = grid_shape(shape)
    sides = []
    for position, count in zip(np.divmod(pixels, shape[1]), (rows, columns), strict=True):
        exact = np.clip((position + 0.5) / STRIDE - 0.5, 0, count - 1)
        low = exact.astype(np.int32)
        ends = np.stack([low, np.minimum(low + 1, count - 1)], 1)
        sides.append((ends, np.stack([1 - (exact - low), exact - low], 1).astype(np.float32)))
    (y, y_weight), (x, x_weight) = sides
    nodes = y[:, :, None] * columns + x[:, None, :]
    weights = y_weight[:, :, None] * x_weight[:, None, :]
    starts = np.arange(len(pixels) + 1, dtype=np.int32) * 4
    return sparse.csr_array(
        (weights.ravel(), nodes.ravel(), starts), shape=(len(pixels), rows * columns)
    )


def node_of(pixels: Ints, shape: tuple[int, ...]) -> Ints:
    """The flat index of the node whose cell holds each flat pixel index."""
    y, x = np.divmod(pixels, shape[1])
    return y // STRIDE * grid_shape(shape)[1] + x // STRIDE
