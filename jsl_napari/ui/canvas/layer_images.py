"""Reading napari's image layers as one input: its axes, channels, pixel size and place."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from numpy.typing import NDArray

from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack, offset_of
from jsl_napari.project.document.entries import Entry, Picture, with_aspect

NO_UNIT = "pixel"
"""napari's own default. It takes "px" for a length, 1/96 of an inch."""
BUILT_IN = "napari"
"""The name of napari's own reader."""
READING = "jsl_reading"
"""Under this key of their metadata, the layers that our reader made together share a value."""
FILE = "jsl_file"
"""Under this key of its metadata, a layer that no reader made has the file that it shows."""

Placement = dict[int, dict[str, Any]]
"""The properties that lay a layer exactly over an image, for pixels with two axes or with three."""

_FEW = 5
"""A single unnamed axis up to this length is guessed to hold channels, and a longer one planes."""
_WORDS = {"ch": "C", "channel": "C", "channels": "C", "time": "T", "frame": "T", "frames": "T",
          "depth": "Z", "slice": "Z", "slices": "Z"}  # fmt: skip
"""The letters of axis labels that are words."""


def full_resolution(layer: Layer) -> Any:
    """The layer's array, which may be lazy."""
    return layer.data[0] if layer.multiscale else layer.data


def origin_of(layer: Layer) -> Path | None:
    """The file or folder that a reader made the layer from."""
    path = layer.source.path
    return Path(path).absolute() if path and "://" not in path else None


def grouped(layers: Sequence[Image]) -> list[list[Image]]:
    """New layers as images. Readers and `channel_axis=` add a layer for each channel."""
    groups: list[list[Image]] = []
    for layer in layers:
        if groups and _goes_with(layer, groups[-1][0]):
            groups[-1].append(layer)
        else:
            groups.append([layer])
    return groups


def letter_of(label: str) -> str:
    """The letter of the axis that a label such as "z" or "time" names, or else "?"."""
    letter = _WORDS.get(label.lower(), label.upper())
    return letter if len(letter) == 1 and letter.isalpha() and letter not in "YXS" else "?"


def axes_of(layers: list[Image]) -> str:
    """A letter for each axis of one image's layers: by its label, or else by a guess."""
    layer = layers[0]
    sizes = layer.level_shapes[0][: layer.ndim - 2]
    letters = [letter_of(label).strip("?") for label in layer.axis_labels[:-2]]
    long = [i for i, size in enumerate(sizes) if size > 1]
    if len(layers) == 1 and not layer.rgb and len(long) == 1 and sizes[long[0]] <= _FEW:
        letters[long[0]] = letters[long[0]] or "C"
    spare = (letter for letter in "ZTAPRH" if letter not in letters)
    return "".join([own or next(spare, "Q") for own in letters[::-1]][::-1]) + "YX"


def axes_showing(stack: Stack, layers: list[Image]) -> str | None:
    """A letter for each axis of these layers, if they are laid out as `stack` is."""
    layer = layers[0]
    apart = "CS" if layer.rgb or len(layers) > 1 else ""
    own = zip(stack.axes, stack.sizes, strict=True)
    kept = [(axis, n) for axis, n in own if axis in "YX" or (n > 1 and axis not in apart)]
    sizes = dict(enumerate(layer.level_shapes[0][: layer.ndim]))
    long = {i: n for i, n in sizes.items() if n > 1 or i >= layer.ndim - 2}
    if [n for _, n in kept] != [*long.values()] or [axis for axis, _ in kept[-2:]] != ["Y", "X"]:
        return None
    letters = {i: axis.replace("S", "C") for i, (axis, _) in zip(long, kept, strict=True)}
    return "".join(letters.get(i, "Q") for i in sizes)


def scale_of(layer: Layer, axes: str) -> Scale:
    """The pixel size that a layer with these axes states. Its Z step needs no unit."""
    given = zip(np.abs(layer.scale).tolist(), map(str, layer.units), strict=True)
    steps = dict(zip(axes[::-1], [*given][::-1], strict=False))
    scale = Scale.of(steps)
    if "Z" in steps and "Z" not in scale.sizes:
        depth, width = steps["Z"][0], steps["X"][0]
        if depth not in (1, width) if scale.sizes else (depth, width) != (1, 1):
            return with_aspect(scale, depth / width)
    return scale


def shown_scale(scale: Scale, axes: str) -> tuple[list[float], list[str]]:
    """A layer's step and unit along each axis. Without a Z step, voxels are shown as cubes."""
    sizes = {"Z": scale.pixel[1], **scale.sizes}
    units = dict.fromkeys(scale.sizes, scale.unit) if scale.unit != Scale.unit else {}
    return [sizes.get(axis, 1.0) for axis in axes], [units.get(axis, NO_UNIT) for axis in axes]


def shown_place(stack: Stack, axes: str) -> dict[str, Any]:
    """The properties that lay a layer with these axes where the stack's file says."""
    steps, units = shown_scale(stack.scale, axes)
    for place, axis in enumerate(axes):
        stated = stack.placement.get(axis, (0, 0))[0]
        measured = stack.scale.sizes and axis in "ZYX"
        steps[place] = math.copysign(steps[place], stated) if measured else stated or steps[place]
    starts = [offset_of(stack, axis) * abs(step) for axis, step in zip(axes, steps, strict=True)]
    return {"scale": steps, "units": units, "translate": starts, "axis_labels": tuple(axes)}


def set_scale(layer: Layer, steps: Any, units: Sequence[Any]) -> None:
    """The units go first: napari slices a layer in the old ones until its scale is set."""
    layer.units = units
    layer.scale = steps


def is_unplaced(layer: Layer) -> bool:
    """Whether the layer has neither a transform nor a unit."""
    corners = np.eye(layer.ndim + 1, layer.ndim)
    unmoved = np.allclose([layer.data_to_world(corner) for corner in corners], corners)
    return unmoved and all(str(unit) == NO_UNIT for unit in layer.units)


def unit_factors(layer: Layer, units: Sequence[Any] | None) -> list[float]:
    """How many of these pint `units` make each of the layer's; or 1, where they do not convert."""
    pairs = zip(layer.units, units or layer.units, strict=True)
    return [(1 * own).m_as(unit) if own.is_compatible_with(unit) else 1 for own, unit in pairs]


def stack_of(layers: list[Image], axes: str | None = None) -> Stack:
    """The pixels of one image's layers, unread. Their last two axes are Y and X."""
    layer, arrays = layers[0], [full_resolution(own) for own in layers]
    array, in_memory = arrays[0], all(isinstance(own, np.ndarray) for own in arrays)
    axes = axes or axes_of(layers)
    scale = scale_of(layer, axes)
    if len(layers) > 1:
        array, names = (np if in_memory else da).stack(arrays), channel_names(layers)
        return Stack(array, "C" + axes, scale, names).with_channels(None)
    if layer.rgb and array.shape[-1] > 3:
        array = (array if in_memory else da.asarray(array))[..., :3]
    return Stack(array, axes + "S" * layer.rgb, scale).with_channels(None)


def channel_names(layers: Sequence[Image]) -> tuple[str, ...]:
    """What tells the names of one image's layers apart, unless that only counts them.

    "a.tif: DAPI" and "a.tif: GFP [1]" give DAPI and GFP. "cells" and "cells [1]" give no names,
    and neither do "ch1" and "ch2".
    """
    # napari adds " [1]" to a name that is taken, and some readers put the channel last, after "::".
    whole = [re.sub(r"^.*::\s*|( \[\d+\])+$", "", layer.name).strip() for layer in layers]
    start = re.sub(r"[^\W_]*$", "", os.path.commonprefix(whole))  # noqa: RUF071
    end = re.sub(r"[^\W_]*$", "", os.path.commonprefix([name[::-1] for name in whole]))  # noqa: RUF071
    names = [name.removeprefix(start).removesuffix(end[::-1]) for name in whole]
    numbers = [int(digits[-1]) if (digits := re.findall(r"\d+", name)) else 0 for name in names]
    counting = sorted(numbers) in ([*range(len(names))], [*range(1, len(names) + 1)])
    alike = len({re.sub(r"[\d\W_]", "", name) for name in names}) == 1
    if len(set(names)) < len(names) or not all(names) or (alike and counting):
        return ()
    return tuple(whole if all(map(str.isdecimal, names)) else names)  # As in "Alexa 488".


def _goes_with(layer: Image, first: Image) -> bool:
    """Whether `layer` is another channel of the same image, and not the same file opened again."""
    if layer.rgb or first.rgb or not np.array_equal(first.level_shapes, layer.level_shapes):
        return False
    ours, theirs = ((own.source.path, own.metadata.get(READING)) for own in (layer, first))
    by_plugin = layer.source.reader_plugin not in (None, BUILT_IN)
    together = layer.blending == "additive" or (by_plugin and layer.metadata.get(READING) is None)
    return ours == theirs and together


class LayerImage:
    """The layers that show one entry. `axes` has a letter for each of a layer's axes."""

    def __init__(self, entry: Entry, layers: list[Image], axes: str) -> None:
        self.entry, self.layers, self.axes = entry, layers, axes
        sizes = enumerate(zip(axes, self.layer.level_shapes[0], strict=False))
        self.plane_axes = [i for i, (axis, n) in sizes if axis not in "YXCS" and n > 1]
        """Which of the axes go through the entry's planes."""
        self.scale = entry.stack.scale
        """The entry's scale, when the layers were last brought into step with it."""
        self._scales = self._layer_scales()
        for layer in layers:
            if layer.source.path is None and (entry.files or FILE in layer.metadata):
                layer.metadata[FILE] = str(entry.files[0]) if entry.files else None

    @property
    def layer(self) -> Image:
        return self.layers[0]

    def picture_at(self, point: Sequence[float]) -> Picture:
        """The plane at the world position of the viewer's sliders."""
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

    def spatial(self, axes: int) -> list[int]:
        """The layers' axes for Y and X or, of three `axes`, for Z too. They count from the end."""
        if axes == 2:
            return [-2, -1]
        return [self.plane_axes[self.entry.stack.plane_axes.index("Z")] - self.layer.ndim, -2, -1]

    def position_at(self, world: Sequence[float], axes: int) -> NDArray:
        """The row and column, after the plane for three `axes`, at a position in the world."""
        return np.array(self.layer.world_to_data(world), float)[self.spatial(axes)]

    def world_of(self, pixel: Sequence[float]) -> tuple[float, ...]:
        """Where a pixel lies along the world's axes for its coordinates."""
        position, axes = np.zeros(self.layer.ndim), self.spatial(len(pixel))
        position[axes] = pixel
        return tuple(np.array(self.layer.data_to_world(position))[axes])

    def placement(self) -> Placement:
        """Where our layers lie. napari lines up the last axes, so a volume's has all from Z on.

        Along one between Z and Y, such as that of channels, its one plane is as thick as the image.
        """
        layer, placement = self.layer, {}
        for axes in range(2, 3 + self.entry.stack.has_depth):
            n = -self.spatial(axes)[0]
            thickness = np.ones(n)
            thickness[1:-2] = layer.level_shapes[0][: layer.ndim][-n:][1:-2]
            placement[axes] = {
                "scale": layer.scale[-n:] * thickness,
                "translate": layer.translate[-n:] + layer.scale[-n:] * (thickness - 1) / 2,
                "rotate": layer.rotate[-n:, -n:].copy(),
                "shear": layer.shear[-math.comb(n, 2) :].copy(),
                "affine": layer.affine.affine_matrix[-n - 1 :, -n - 1 :].copy(),
                "units": layer.units[-n:],
            }
        return placement

    def take_scale(self) -> Scale | None:
        """The pixel size that the user has given a layer since the last call. The others get it."""
        scales = zip(self.layers, self._layer_scales(), self._scales, strict=True)
        changed = next((layer for layer, now, before in scales if now != before), None)
        if changed is None:
            return None
        for layer in self.layers:
            set_scale(layer, changed.scale, changed.units)
        self._scales = self._layer_scales()
        self.scale = self._scales[0]
        return self.scale

    def show_scale(self, others: Sequence[Layer]) -> None:
        """Give the layers the entry's pixel size, unless annotations among `others` lie on them."""
        scale = self.scale = self.entry.stack.scale
        if any(not isinstance(x, Image) and x.units[-1] == self.layer.units[-1] for x in others):
            return
        if scale.spacing is None:  # A size for print is none.
            scale = with_aspect(Scale(), scale.aspect) if scale.aspect else Scale()
        wanted = [*zip(self.axes, *shown_scale(scale, self.axes), strict=True)]
        for layer in self.layers:
            steps, units = np.array(layer.scale), [*layer.units]
            for place, (axis, step, unit) in enumerate(wanted):
                if axis in {"Z", *scale.sizes, *self._scales[0].sizes}:
                    steps[place], units[place] = np.copysign(step, steps[place]), unit
            set_scale(layer, steps, units)
        self._scales = self._layer_scales()

    def use_unit(self, unit: Any) -> None:
        """State the layers' lengths in another pint unit, which leaves them where they are."""
        for layer in self.layers:
            units = [unit if own.is_compatible_with(unit) else own for own in layer.units]
            if units != [*layer.units]:
                factors = unit_factors(layer, units)
                layer.translate = layer.translate * factors
                set_scale(layer, layer.scale * factors, units)
                self._scales = self._layer_scales()

    def _layer_scales(self) -> list[Scale]:
        return [scale_of(layer, self.axes) for layer in self.layers]
