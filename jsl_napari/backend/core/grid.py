"""The coarse grid of nodes on which region features and the BRF's context G live."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Array, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.resampling import resample

STRIDE = 8
"""The side of a node's cell in pixels, along the finest axis.

Context and region features cost 1 / STRIDE**2 of what they would at every pixel of a picture, and
see no finer detail than a cell. It is part of the model format.
"""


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
        return tuple([-(-n // step) for n, step in zip(self.shape, self.strides, strict=True)])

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
        flat: Ints | None = None
        for size, step in zip(self.shape, self.strides, strict=True):
            along = np.minimum(np.arange(step // 2, size + step // 2, step), size - 1)
            flat = along if flat is None else (flat[:, None] * size + along).ravel()
        return cast(Ints, flat)

    def node_of(self, pixels: Ints) -> Ints:
        """The node whose cell holds each flat pixel index."""
        positions, strides, counts = self._positions(pixels), self.strides, self.nodes
        nodes = positions[0] // strides[0]
        for axis in range(1, len(counts)):
            positions[axis] //= strides[axis]
            nodes *= counts[axis]
            nodes += positions[axis]
        return nodes

    def interpolation(self, pixels: Ints) -> sparse.csr_array:
        """The (pixels, nodes) matrix that interpolates node values linearly at flat indices."""
        # An array for each corner around the pixels. Each axis doubles their number.
        nodes: list[Ints] = []
        weights: list[Floats] = []
        counts = self.nodes
        for along, step, count in zip(self._positions(pixels), self.strides, counts, strict=True):
            exact = ((along + 0.5) / step - 0.5).clip(0, count - 1)
            low = exact.astype(np.int32)
            ends, past = [low, np.minimum(low + 1, count - 1)], exact - low
            shares = [(1 - past).astype(np.float32), past.astype(np.float32)]
            nodes = [node * count + end for node in nodes for end in ends] or ends
            weights = [weight * share for weight in weights for share in shares] or shares
        starts = np.arange(len(pixels) + 1, dtype=np.int32) * len(nodes)
        entries = np.stack(weights, 1).ravel(), np.stack(nodes, 1).ravel(), starts
        return sparse.csr_array(entries, shape=(len(pixels), math.prod(counts)))

    def to_pixels(self, values: Floats) -> Floats:
        """Interpolate a picture's (rows, columns, K) node values at all its pixels: (K, H, W)."""
        planes = np.ascontiguousarray(np.moveaxis(values, 2, 0), np.float32)
        pixels, (down, across) = np.empty((len(planes), *self.shape), np.float32), self.strides
        resample(planes, (1 / down, 1 / across), 0, pixels)
        return pixels

    def _positions(self, pixels: Ints) -> list[Ints]:
        """`np.unravel_index`, without the bounds checks that make it slower."""
        positions: list[Ints] = []
        for size in self.shape[:0:-1]:
            pixels, along = np.divmod(pixels, size)
            positions.insert(0, along)
        return [pixels, *positions]
