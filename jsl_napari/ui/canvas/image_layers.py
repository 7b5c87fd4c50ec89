"""The image layers that show a project's files: lazily, in colour, and at several scales."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import MAX_UNCHUNKED, all_of, read_sample
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry
from jsl_napari.project.jobs import EventQueue
from jsl_napari.project.session.viewport import Overview
from jsl_napari.ui.canvas.layer_images import LayerImage, axes_of, set_scale, shown_place

_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
"""One for each channel that gets a layer of its own. With more channels there is a slider."""
_SMALLEST = 1024
"""A large image is halved until its longer side is at most this, which is about a screen's."""
_IN_MEMORY = 2**28
"""A single plane or volume of fewer bytes is read at once, so that looking round reads no file."""
_REDRAW = 0.4
"""The fewest seconds between two redraws of an overview that is filling up: each stalls napari."""

_Read = Callable[[tuple[int, ...], Box], NDArray]


@dataclass(frozen=True)
class Display:
    """The data and the properties of each layer, the overview that some wait for, and its scale."""

    layers: list[tuple[Any, dict[str, Any]]]
    overview: Overview | None
    scale: Scale


@dataclass(frozen=True)
class DisplayedStack:
    """(*planes, C, H, W) pixels, or with C last. Slicing gives a view; only `np.asarray` reads."""

    read: _Read
    dtype: np.dtype
    spans: tuple[range | int, ...]
    channels_last: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(span) for span in self.spans if isinstance(span, range))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, key: Any) -> "DisplayedStack":
        keys = [*key] if isinstance(key, tuple) else [key]
        if Ellipsis in keys:
            at = keys.index(Ellipsis)
            keys[at : at + 1] = [slice(None)] * (self.ndim - len(keys) + 1)
        rest = iter(keys)
        spans = (s[next(rest, slice(None))] if isinstance(s, range) else s for s in self.spans)
        return replace(self, spans=tuple(spans))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        spans = [span if isinstance(span, range) else range(span, span + 1) for span in self.spans]
        channels = spans.pop(-1 if self.channels_last else -3)
        *planes, rows, columns = spans
        if not self.size:
            return np.zeros(self.shape, dtype or self.dtype)
        box = Box(slice(min(span), max(span) + 1) for span in (rows, columns))
        parts = [self.read(plane, box)[:: rows.step, :: columns.step] for plane in product(*planes)]
        pixels = np.moveaxis(np.stack(parts)[..., channels], -1, -1 if self.channels_last else 1)
        return pixels.reshape(self.shape).astype(dtype or self.dtype, copy=False)


def display_of(stack: Stack, name: str) -> Display:
    """A colour image, or one layer for each of a few channels, or one with a slider for many.

    This reads pixels, so a job calls it.
    """
    in_memory = not stack.outer_axes and math.prod(stack.sizes) * stack.dtype.itemsize < _IN_MEMORY
    whole = all_of((*stack.planes, *stack.shape))
    pixels = stack.read((), whole) if in_memory and not stack.coarser else None
    middle = tuple(size // 2 for size in stack.planes)
    sample = np.atleast_3d(read_sample(stack.plane(middle) if pixels is None else pixels[middle]))
    levels, overview = _levels(stack, pixels)
    photograph = stack.dtype == np.uint8 and not any(stack.channel_names)
    rgb = stack.channels == 3 and ("S" in stack.axes or photograph)
    apart = not rgb and stack.channels <= len(_COLOURS)
    axes = stack.plane_axes + "C" * (not rgb and not apart) + "YX"
    layers = []
    for channel in range(stack.channels) if apart else [None]:
        own = range(stack.channels) if channel is None else channel
        views = []
        for read, shape in levels:
            spans = [*map(range, (*stack.planes, *shape))]
            spans.insert(len(spans) if rgb else -2, own)  # type: ignore[arg-type]
            view = DisplayedStack(read, stack.dtype, tuple(spans), rgb)
            views.append(view if pixels is None else np.asarray(view))
        properties = {
            "name": name,
            "rgb": rgb,
            "multiscale": len(views) > 1,
            "contrast_limits": _limits(sample[..., own], rgb),
            **shown_place(stack, axes),
        }
        if channel is not None and stack.channels > 1:
            properties["name"] = f"{name}: {stack.channel_names[channel] or f'channel {channel}'}"
            properties |= {"colormap": _COLOURS[channel], "blending": "additive"}
        layers.append((views if len(views) > 1 else views[0], properties))
    return Display(layers, overview, stack.scale)


def _levels(
    stack: Stack, pixels: NDArray | None
) -> tuple[list[tuple[_Read, tuple[int, ...]]], Overview | None]:
    """How to read each scale, with its shape: from memory, from the file, or from an overview."""
    large = math.prod(stack.shape) > MAX_UNCHUNKED
    halvings = min(math.ceil(math.log2(max(stack.shape) / _SMALLEST)), 11) if large else 0
    steps = [2**n for n in range(1, halvings + 1)]
    if pixels is not None:
        copies = [pixels[..., ::step, ::step, :] for step in (1, *steps)]
        return [(partial(_crop, copy), copy.shape[-3:-1]) for copy in copies], None
    own = stack.levels if large else [stack]
    if math.prod(own[-1].shape) <= MAX_UNCHUNKED:
        return [(level.read, level.shape) for level in own], None
    overview = Overview(stack, steps)
    made = [
        (partial(overview.read, n), tuple(-(-size // n) for size in stack.shape)) for n in steps
    ]
    return [(stack.read, stack.shape), *made], overview


def _crop(pixels: NDArray, plane: tuple[int, ...], box: Box) -> NDArray:
    return pixels[plane][box]


def _limits(sample: NDArray, rgb: bool) -> tuple[float, float]:
    if rgb and sample.dtype == np.uint8:
        return 0, 255
    values = sample[::2, ::2].astype(float)
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, (0.05, 99.95)) if values.size else (0, 1)
    return float(low), float(high if high > low else low + max(abs(low), 1))


class ProjectLayers:
    """The layers in which a project's own images are shown, one image at a time.

    Adding a layer is slow, so the next image takes over those of the last where it can.
    """

    def __init__(self, viewer: ViewerModel, events: EventQueue) -> None:
        self.stack: Stack | None = None
        """What is on show."""
        self._viewer, self._events = viewer, events
        self._layers: list[Image] = []
        self._kind: object = None
        self._overview: Overview | None = None
        self._drawn_at = 0.0

    def __contains__(self, layer: Layer) -> bool:
        return layer in self._layers

    @property
    def busy(self) -> bool:
        """Whether more of the image is still to be drawn."""
        return self._overview is not None and (self._overview.busy or self._overview.fresh)

    def show(self, entry: Entry, display: Display) -> LayerImage:
        """Fill the layers with one image, or make new ones for the caller to add."""
        if display.overview is not None:
            display.overview.on_read = partial(self._events.post, self._redraw)
        data, first = display.layers[0]
        kind = None if first["multiscale"] else (len(display.layers), data.ndim, first["rgb"])
        if kind and kind == self._kind and all(x in self._viewer.layers for x in self._layers):
            for layer, (data, properties) in zip(self._layers, display.layers, strict=True):
                _refill(layer, data, properties)
        else:
            self.clear()
            self._layers = [Image(data, **properties) for data, properties in display.layers]
        self.stack, self._kind, self._overview = entry.stack, kind, display.overview
        source = LayerImage(entry, [*self._layers], "".join(first["axis_labels"]))
        source.scale = display.scale  # The entry may have been given another while it was read.
        return source

    def adopt(self, entry: Entry, layer: Image) -> LayerImage:
        """Take over the layer of a sample, so that it gives way to the next image."""
        self.clear()
        self._layers, self.stack, self._kind = [layer], entry.stack, (1, layer.data.ndim, layer.rgb)
        return LayerImage(entry, [layer], axes_of([layer]))

    def clear(self) -> None:
        """Take the image out of the viewer."""
        if self._overview is not None:
            self._overview.stop()
        for layer in self._layers:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
        self._layers = []
        self.stack = self._kind = self._overview = None

    def _redraw(self) -> None:
        """Draw what has been read of a large image since the last time."""
        if (overview := self._overview) is None or not overview.fresh:
            return
        if (wait := self._drawn_at + _REDRAW - time.monotonic()) > 0:
            self._events.call_later(wait, self._redraw)
            return
        overview.fresh = False
        for layer in self._layers:
            if overview.busy and layer.data_level < len(layer.data) - 1:
                layer.refresh(extent=False)
            else:  # napari keeps a copy of the coarsest level, until it is given the data anew.
                layer.data = list(layer.data)
        self._drawn_at = time.monotonic()


def _refill(layer: Image, data: Any, properties: dict[str, Any]) -> None:
    layer.data = data
    layer.contrast_limits_range = properties["contrast_limits"]
    for name in ("name", "contrast_limits", "axis_labels"):
        setattr(layer, name, properties[name])
    units = layer.units
    layer.units = properties["units"]
    if [*layer.scale] != properties["scale"] or layer.units != units:
        set_scale(layer, properties["scale"], layer.units)
    if [*layer.translate] != properties["translate"]:
        layer.translate = properties["translate"]
