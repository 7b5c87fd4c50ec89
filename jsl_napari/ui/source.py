"""An image layer as input: which of its planes is in view, and where it lies in the world."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image
from numpy.typing import NDArray

from jsl_napari.files.stack import channels_last
from jsl_napari.project.picture import Picture
from jsl_napari.project.project import Project

CHANNEL_AXIS = "jsl_channel_axis"
"""A layer's metadata under this key names the axis that holds its channels."""

_Plane = tuple[int | None, ...]  # An index on each axis before Y and X; None takes all channels.


class Source:
    """One layer's pictures. It outlives the layer, so that deleting that loses no stroke."""

    def __init__(self, layer: Image, project: Project) -> None:
        self.layer, self.project = layer, project
        self.data = full_resolution(layer)
        self.rgb: bool = layer.rgb
        *stack, height, width = self.data.shape[: layer.ndim]
        self.stack, self.shape = tuple(stack), (height, width)
        self.pictures: dict[_Plane, Picture] = {}
        axes = self.channel_choices
        few = len(axes) == 1 and self.stack[axes[0]] <= 5
        self.channel_axis: int | None = layer.metadata.get(CHANNEL_AXIS, axes[0] if few else None)

    @property
    def channel_choices(self) -> list[int]:
        """The axes that could hold channels."""
        return [] if self.rgb else [axis for axis, size in enumerate(self.stack) if size > 1]

    @property
    def painted(self) -> bool:
        """Whether any plane has a stroke or a segment edit."""
        return any(picture.painted or picture.marks.edits for picture in self.pictures.values())

    def picture_at(self, point: Sequence[float]) -> Picture:
        """The picture at the world position of the viewer's sliders."""
        position = self.layer.world_to_data(point)
        plane = tuple(
            None if axis == self.channel_axis else int(np.clip(round(position[axis]), 0, size - 1))
            for axis, size in enumerate(self.stack)
        )
        if plane not in self.pictures:
            sizes = (size for size, index in zip(self.stack, plane, strict=True) if index is None)
            channels = 3 if self.rgb else math.prod(sizes)
            self.pictures[plane] = Picture(self.shape, channels, partial(self._read, plane))
        return self.pictures[plane]

    def pixel_at(self, position: Sequence[float]) -> tuple[int, int] | None:
        """The row and column under a world position, if that is inside the image."""
        row, column = (round(x) for x in self.layer.world_to_data(position)[-2:])
        return (row, column) if 0 <= row < self.shape[0] and 0 <= column < self.shape[1] else None

    def placement(self) -> dict[str, Any]:
        """The properties that lay a 2D layer exactly over the image."""
        layer = self.layer
        return {
            "scale": layer.scale[-2:],
            "translate": layer.translate[-2:],
            "rotate": layer.rotate[-2:, -2:],
            "shear": layer.shear[-1:],
            "affine": layer.affine.affine_matrix[-3:, -3:],
            "units": layer.units[-2:],
        }

    def _read(self, plane: _Plane) -> NDArray:
        index = tuple(slice(None) if i is None else i for i in plane)
        pixels = np.asarray(self.data[index] if index else self.data)
        if self.rgb:
            return channels_last(pixels[..., :3], "YXC")
        return channels_last(pixels, "CYX"[-pixels.ndim :])


def full_resolution(layer: Any) -> Any:
    """The layer's array, which may be lazy."""
    return layer.data[0] if layer.multiscale else layer.data


def as_layer(pixels: NDArray, name: str) -> Image:
    """Show an (H, W) or (H, W, C) image: in colour if it is a photograph, else with a slider."""
    if pixels.ndim == 2 or (pixels.shape[2] == 3 and pixels.dtype == np.uint8):
        return Image(pixels, name=name, rgb=pixels.ndim == 3)
    return Image(np.moveaxis(pixels, 2, 0), name=name, rgb=False, metadata={CHANNEL_AXIS: 0})
