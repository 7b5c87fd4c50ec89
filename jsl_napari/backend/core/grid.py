"""The coarse grid of nodes on which region features and the BRF's context G live."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Array, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.resampling import resample

STRIDE = 8
"""The side of a node's cell in pixels, along the finest axis. Stored models depend on it."""


@dataclass(frozen=True)
class Grid:
    """One node for each cell of an image, numbered with the last axis running fastest.

    Parameters
    ----------
    shape
        The image's size in pixels along each spatial axis.
    spacing
        A pixel's size along each axis, in any unit. Cells are as nearly cubes as whole pixels
        allow. By default pixels are square, as they are at a picture's working scale.

    Examples
    --------
    >>> Grid((20, 33)).nodes
    (3, 5)
    >>> Grid((10, 64, 64), spacing=(2.0, 0.5, 0.5)).strides
    (2, 8, 8)
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None = None

    @property
    def strides(self) -> tuple[int, ...]:
        """The sides of a cell, in pixels."""
        if self.spacing is None:
            return (STRIDE,) * len(self.shape)
        return tuple(max(round(STRIDE * min(self.spacing) / size), 1) for size in self.spacing)

    @property
    def nodes(self) -> tuple[int, ...]:
        """How many nodes there are along each axis."""
        return tuple(-(-size // step) for size, step in zip(self.shape, self.strides, strict=True))

    def cells_of(self, box: Box) -> Box:
        """The nodes whose cells meet a box of pixels."""
        spans = zip(box, self.strides, strict=True)
        return Box(slice(span.start // step, -(-span.stop // step)) for span, step in spans)

    def padded(self, plane: Array) -> Array:
        """An array of the image's shape, mirrored past its far edges out to whole cells."""
        more = [(0, -size % step) for size, step in zip(self.shape, self.strides, strict=True)]
        return np.pad(plane, more, mode="symmetric") if np.any(more) else plane

    def middles(self) -> Ints:
        """The flat index of the middle pixel of each node's cell."""
        sides = (
            np.minimum(np.arange(0, size, step) + step // 2, size - 1)
            for size, step in zip(self.shape, self.strides, strict=True)
        )
        return np.ravel_multi_index(np.ix_(*sides), self.shape).ravel()

    def node_of(self, pixels: Ints) -> Ints:
        """The node whose cell holds each flat pixel index."""
        axes = zip(np.unravel_index(pixels, self.shape), self.strides, strict=True)
        return np.ravel_multi_index([position // step for position, step in axes], self.nodes)

    def interpolation(self, pixels: Ints) -> sparse.csr_array:
        """The (pixels, nodes) matrix that interpolates node values linearly at flat indices."""
        nodes, weights = np.zeros((len(pixels), 1), np.int32), np.ones((len(pixels), 1), np.float32)
        axes = zip(np.unravel_index(pixels, self.shape), self.strides, self.nodes, strict=True)
        for position, step, count in axes:
            exact = np.clip((position + 0.5) / step - 0.5, 0, count - 1)
            low = exact.astype(np.int32)
            ends = np.stack([low, np.minimum(low + 1, count - 1)], 1)
            shares = np.stack([1 - (exact - low), exact - low], 1).astype(np.float32)
            corners = len(pixels), 2 * nodes.shape[1]
            nodes = (nodes[:, :, None] * count + ends[:, None]).reshape(corners)
            weights = (weights[:, :, None] * shares[:, None]).reshape(corners)
        starts = np.arange(len(pixels) + 1, dtype=np.int32) * nodes.shape[1]
        size = len(pixels), math.prod(self.nodes)
        return sparse.csr_array((weights.ravel(), nodes.ravel(), starts), shape=size)

    def to_pixels(self, values: Floats) -> Floats:
        """Interpolate a picture's (rows, columns, K) node values at all its pixels: (K, H, W)."""
        planes = np.ascontiguousarray(np.moveaxis(values, 2, 0), np.float32)
        pixels, (down, across) = np.empty((len(planes), *self.shape), np.float32), self.strides
        resample(planes, (1 / down, 1 / across), 0, pixels)
        return pixels
