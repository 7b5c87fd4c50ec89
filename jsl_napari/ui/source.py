"""Image layers as one input: the plane in view, and where they lie in the world."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from jsl_napari.files.scale import Scale
from jsl_napari.project.picture import Entry, Picture
from jsl_napari.ui.layer_images import NO_UNIT, scale_of, unit_factors


class Source:
    """The layers that show one entry. `axes` has a letter for each of a layer's axes."""

    def __init__(self, entry: Entry, layers: list[Image], axes: str) -> None:
        self.entry, self.layers, self.axes = entry, layers, axes
        sizes = enumerate(zip(axes, self.layer.level_shapes[0], strict=False))
        self.plane_axes = [i for i, (axis, n) in sizes if axis not in "YXCS" and n > 1]
        """Which of the axes go through the entry's planes."""
        self.scale = entry.stack.scale
        """The entry's scale, when the layers were last brought into step with it."""
        self._scales = self._layer_scales()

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

    def take_scale(self) -> Scale | None:
        """The pixel size that the user has given a layer since the last call. The others get it."""
        scales = zip(self.layers, self._layer_scales(), self._scales, strict=True)
        changed = next((layer for layer, now, before in scales if now != before), None)
        if changed is None:
            return None
        for layer in self.layers:
            layer.scale, layer.units = changed.scale, changed.units
        self._scales = self._layer_scales()
        self.scale = self._scales[0]
        return self.scale

    def show_scale(self, others: Sequence[Layer]) -> None:
        """Give the layers the entry's pixel size, unless annotations among `others` lie on them."""
        scale = self.scale = self.entry.stack.scale
        if any(not isinstance(x, Image) and x.units[-1] == self.layer.units[-1] for x in others):
            return
        sizes = scale.sizes if scale.spacing else {}
        for layer in self.layers:
            steps, units = np.array(layer.scale), [*layer.units]
            for place, axis in enumerate(self.axes):
                if axis in sizes or axis in self._scales[0].sizes:
                    steps[place] = np.copysign(sizes.get(axis, 1), steps[place])
                    units[place] = scale.unit if axis in sizes else NO_UNIT
            layer.scale, layer.units = steps, units
        self._scales = self._layer_scales()

    def use_unit(self, unit: Any) -> None:
        """State the layers' lengths in another pint unit, which leaves them where they are."""
        for layer in self.layers:
            units = [unit if own.is_compatible_with(unit) else own for own in layer.units]
            if units != [*layer.units]:
                factors = unit_factors(layer, units)
                layer.scale, layer.translate = layer.scale * factors, layer.translate * factors
                layer.units = units
                self._scales = self._layer_scales()

    def _layer_scales(self) -> list[Scale]:
        return [scale_of(layer, self.axes) for layer in self.layers]
