"""Image layers as one input: their pixels, the plane in view, and where they lie in the world."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack
from jsl_napari.project.picture import Entry, Picture

_FEW = 5  # A single unnamed axis up to this length holds channels.
_LETTERS = {"c": "C", "ch": "C", "channel": "C", "channels": "C", "z": "Z", "t": "T", "time": "T"}


@dataclass(eq=False)
class Source:
    """The layers that show one entry, and which of their axes go through its planes."""

    entry: Entry
    layers: list[Image]
    plane_axes: list[int]

    @classmethod
    def of(cls, entry: Entry, layers: list[Image]) -> "Source":
        """The user's own layers, of which the entry's stack was made by `stack_of`."""
        skipped = len(layers) > 1
        sizes = enumerate(zip(entry.stack.axes[skipped:], layers[0].level_shapes[0], strict=False))
        return cls(entry, layers, [i for i, (axis, n) in sizes if axis not in "YXCS" and n > 1])

    @property
    def layer(self) -> Image:
        return self.layers[0]

    def picture_at(self, point: Sequence[float]) -> Picture:
        """The picture at the world position of the viewer's sliders."""
        position = self.layer.world_to_data(point)
        sizes = zip(self.plane_axes, self.entry.stack.planes, strict=True)
        return Picture(self.entry, tuple(min(max(round(position[a]), 0), n - 1) for a, n in sizes))

    def turn_to(self, viewer: ViewerModel, plane: tuple[int, ...]) -> None:
        """Move the sliders to one plane."""
        position = np.zeros(self.layer.ndim)
        position[self.plane_axes] = plane
        world, first = self.layer.data_to_world(position), viewer.dims.ndim - self.layer.ndim
        for axis in self.plane_axes:
            viewer.dims.set_point(first + axis, world[axis])

    def pixel_at(self, position: Sequence[float]) -> tuple[int, int] | None:
        """The row and column under a world position, if that is inside the image."""
        row, column = (round(x) for x in self.layer.world_to_data(position)[-2:])
        height, width = self.entry.stack.shape
        return (row, column) if 0 <= row < height and 0 <= column < width else None

    def world_of(self, pixel: Sequence[float]) -> tuple[float, ...]:
        """Where a (row, column) lies along the world's last two axes."""
        return tuple(self.layer.data_to_world([0] * (self.layer.ndim - 2) + [*pixel])[-2:])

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


def full_resolution(layer: Layer) -> Any:
    """The layer's array, which may be lazy."""
    return layer.data[0] if layer.multiscale else layer.data


def origin_of(layer: Layer) -> Path | None:
    """The file or folder that a reader made the layer from."""
    path = layer.source.path
    return Path(path) if path and "://" not in path else None


def grouped(layers: Sequence[Image]) -> list[list[Image]]:
    """New layers as images. Readers and `channel_axis=` add a layer for each channel."""
    groups: list[list[Image]] = []
    for layer in layers:
        first = groups[-1][0] if groups else None
        alike = first is not None and np.array_equal(first.level_shapes, layer.level_shapes)
        if (
            first is not None
            and alike
            and not (layer.rgb or first.rgb)
            and _goes_with(layer, first)
        ):
            groups[-1].append(layer)
        else:
            groups.append([layer])
    return groups


def stack_of(layers: list[Image]) -> Stack:
    """The pixels of one image's layers, unread. Their last two axes are Y and X."""
    layer, arrays = layers[0], [full_resolution(own) for own in layers]
    array, in_memory = arrays[0], all(isinstance(own, np.ndarray) for own in arrays)
    axes = _leading_axes(layer, may_hold_channels=len(layers) == 1 and not layer.rgb) + "YX"
    steps = zip(axes, zip(np.abs(layer.scale), map(str, layer.units), strict=True), strict=True)
    scale = Scale.of(dict(steps))
    if len(layers) > 1:
        array = (np if in_memory else da).stack(arrays)
        return Stack(array, "C" + axes, scale, tuple(own.name for own in layers)).with_channels(
            None
        )
    if layer.rgb and array.shape[-1] > 3:
        array = (array if in_memory else da.asarray(array))[..., :3]
    return Stack(array, axes + "S" * layer.rgb, scale).with_channels(None)


def _goes_with(layer: Image, first: Image) -> bool:
    path = layer.source.path
    return path == first.source.path and (path is not None or layer.blending == "additive")


def _leading_axes(layer: Image, may_hold_channels: bool) -> str:
    sizes = layer.level_shapes[0][: layer.ndim - 2]
    letters = [_LETTERS.get(str(label).lower(), "") for label in layer.axis_labels[:-2]]
    long = [i for i, size in enumerate(sizes) if size > 1]
    if may_hold_channels and len(long) == 1 and sizes[long[0]] <= _FEW:
        letters[long[0]] = letters[long[0]] or "C"
    spare = (letter for letter in "ZTAPRH" if letter not in letters)
    return "".join([own or next(spare, "Q") for own in letters[::-1]][::-1])
