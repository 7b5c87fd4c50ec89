"""The flat section of an image that the inspector's small pictures show."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.pixels import all_of

Lattice = tuple[NDArray, ...]
"""The pixels that an (h, w) picture shows: an index for each axis. They broadcast to (h, w)."""


@dataclass(frozen=True)
class Section:
    """All of a picture, or the `plane` of a volume that lies across `axis`, in true proportions.

    `origin` is where the volume begins in its image, if it is a block of a larger one.
    """

    grid: Grid
    axis: int = 0
    plane: int = 0
    origin: tuple[int, ...] = (0, 0, 0)

    @property
    def in_volume(self) -> bool:
        """Whether there are other planes."""
        return len(self.grid.shape) == 3

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes that run down and across it."""
        return tuple(a for a in range(3) if a != self.axis) if self.in_volume else (0, 1)

    @property
    def name(self) -> str:
        """Such as "Z = 12", as the slider counts. A picture has none."""
        return f"{'ZYX'[self.axis]} = {self.origin[self.axis] + self.plane}" * self.in_volume

    @property
    def box(self) -> Box:
        """All its pixels."""
        return self.cut(all_of(self.grid.shape))

    def cut(self, box: Box) -> Box:
        """`box`, flattened onto the plane."""
        own = slice(self.plane, self.plane + 1)
        return Box(span if axis in self.axes else own for axis, span in enumerate(box))

    def through(self, pixel: tuple[int, ...]) -> "Section":
        """The parallel one that holds a pixel."""
        return replace(self, plane=int(pixel[self.axis])) if self.in_volume else self

    def around(self, box: Box, ratio: float) -> Box:
        """`box` and its surroundings in the plane, `ratio` times as wide as high if that fits."""
        sides, voxel = list(box), self.grid.voxel
        height, width = (box.shape[axis] * voxel[axis] for axis in self.axes)
        wanted = max(1.3 * height, 1.3 * width / ratio, 24)
        for axis, length in zip(self.axes, (wanted, wanted * ratio), strict=True):
            full, side = self.grid.shape[axis], box[axis]
            size = min(max(round(length / voxel[axis]), 1), full)
            start = min(max((side.start + side.stop - size) // 2, 0), full - size)
            sides[axis] = slice(start, start + size)
        return Box(sides)

    def lattice(self, side: int, box: Box | None = None) -> Lattice:
        """Evenly spread pixels of the plane, or its part in `box`: `side` along the longer side."""
        box, indices = box or self.box, [np.array(self.plane)] * len(self.grid.shape)
        lengths = [box.shape[axis] * self.grid.voxel[axis] for axis in self.axes]
        for axis, length, shape in zip(self.axes, lengths, ((-1, 1), (-1,)), strict=True):
            count = max(round(length * side / max(lengths)), 1)
            along = ((np.arange(count) + 0.5) * box.shape[axis] / count).astype(int)
            indices[axis] = (box.start[axis] + along).reshape(shape)
        return tuple(indices)


def shape_of(pixels: Lattice) -> tuple[int, ...]:
    """The shape of the picture that they make."""
    return np.broadcast_shapes(*map(np.shape, pixels))
