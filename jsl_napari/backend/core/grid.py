"""The coarse grid of nodes on which region features and the BRF's context G live."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Array, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.geometry import Voxel, volume_shape
from jsl_napari.backend.core.resampling import resample

STRIDE = 8
"""The side of a node's cell in pixels, within a plane.

Context and region features cost 1 / STRIDE**2 of what they would at every pixel of a picture, and
see no finer detail than a cell. It is part of the model format.
"""
_BALL = 0.75
"""A ball's volume, over the area of its middle section to the power of 1.5."""


@dataclass(frozen=True)
class Grid:
    """One node for each cell of an image, numbered with the last axis running fastest.

    Parameters
    ----------
    shape
        The image's size: (H, W) for a picture, and (Z, H, W) for a volume.
    aspect
        In a volume, the step between two planes in pixel widths. Cells are as nearly cubes as a
        depth of 1, 2, 4 or 8 planes allows.

    Examples
    --------
    >>> Grid((20, 33)).nodes
    (3, 5)
    >>> Grid((10, 64, 64), aspect=4).strides
    (2, 8, 8)
    """

    shape: tuple[int, ...]
    aspect: float = 1.0

    @property
    def voxel(self) -> Voxel:
        """A voxel's size along each axis, in pixel widths."""
        return (self.aspect, 1.0, 1.0)[-len(self.shape) :]

    @property
    def strides(self) -> tuple[int, ...]:
        """The sides of a cell, in pixels and planes."""
        return (self.planes_in(STRIDE), STRIDE, STRIDE)[-len(self.shape) :]

    def planes_in(self, pixels: int) -> int:
        """The power of two, at most `pixels`, of planes that are about that many pixels deep."""
        return int(min(2 ** max(round(math.log2(pixels / self.aspect)), 0), pixels))

    def steps(self, length: float) -> tuple[int, ...]:
        """How many voxels along each axis span a length in pixels."""
        return tuple(math.ceil(length / size) for size in self.voxel)

    def sized(self, area: float) -> float:
        """The voxels of a ball whose middle section has this area. In a picture, just the area.

        So one threshold on size serves pictures and volumes.
        """
        return area if len(self.shape) == 2 else max(area, _BALL * area**1.5 / self.aspect)

    def section(self, voxels: Floats) -> Floats:
        """The inverse of `sized`."""
        if len(self.shape) == 2:
            return voxels
        return np.minimum(voxels, (voxels * (self.aspect / _BALL)) ** (2 / 3))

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
        positions, strides, counts = self.positions(pixels), self.strides, self.nodes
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
        for along, step, count in zip(self.positions(pixels), self.strides, counts, strict=True):
            exact = ((along + 0.5) / step - 0.5).clip(0, count - 1)
            low = exact.astype(np.int32)
            ends, past = [low, np.minimum(low + 1, count - 1)], exact - low
            shares = [(1 - past).astype(np.float32), past.astype(np.float32)]
            nodes = [node * count + end for node in nodes for end in ends] or ends
            weights = [weight * share for weight in weights for share in shares] or shares
        starts = np.arange(len(pixels) + 1, dtype=np.int32) * len(nodes)
        entries = np.stack(weights, 1).ravel(), np.stack(nodes, 1).ravel(), starts
        return sparse.csr_array(entries, shape=(len(pixels), math.prod(counts)))

    def repeated(self, values: Array) -> Array:
        """Give each pixel the value of its cell, from an array that has one for each node."""
        for axis, step in enumerate(self.strides):
            values = values.repeat(step, axis)
        return values[Box.whole(self.shape, len(self.shape))]

    def maps(self, values: Floats) -> Floats:
        """(*nodes, K) values as the (K, layers, rows, columns) that `fill_rows` takes."""
        planes = np.ascontiguousarray(np.moveaxis(values, -1, 0), np.float32)
        return planes.reshape(len(planes), *volume_shape(self.nodes))

    def fill_rows(self, maps: Floats, z: int, top: int, out: Floats) -> None:
        """Interpolate node values at n rows of plane `z`, from `top` on, into (K, n, W) `out`."""
        resample(maps, (1 / volume_shape(self.strides)[0], 1 / STRIDE, 1 / STRIDE), z, top, out)

    def to_pixels(self, values: Floats) -> Floats:
        """Interpolate (*nodes, K) values at all the pixels: (K, *shape)."""
        maps, (depth, *plane) = self.maps(values), volume_shape(self.shape)
        pixels = np.empty((depth, len(maps), *plane), np.float32)
        for z, out in enumerate(pixels):
            self.fill_rows(maps, z, 0, out)
        return np.ascontiguousarray(pixels.swapaxes(0, 1)).reshape(-1, *self.shape)

    def positions(self, pixels: Ints) -> list[Ints]:
        """`np.unravel_index`, without the bounds checks that make it slower."""
        positions: list[Ints] = []
        for size in self.shape[:0:-1]:
            pixels, along = np.divmod(pixels, size)
            positions.insert(0, along)
        return [pixels, *positions]
