"""The layers in which a project's own image files are shown, one image at a time."""

import time
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer

from jsl_napari.files.stack import Stack
from jsl_napari.project.overview import Overview
from jsl_napari.project.picture import Entry
from jsl_napari.ui.layers import Display
from jsl_napari.ui.source import Source

_REDRAW = 0.4  # Seconds between two looks at an overview that is filling up.


class Showcase:
    """Adding a layer is slow, so the next image takes over those of the last where it can."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.stack: Stack | None = None
        """What is on show."""
        self._viewer = viewer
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

    def show(self, entry: Entry, display: Display) -> Source:
        """Fill the layers with one image, or make new ones for the caller to add."""
        data, first = display.layers[0]
        kind = None if first["multiscale"] else (len(display.layers), data.ndim, first["rgb"])
        if kind and kind == self._kind and all(x in self._viewer.layers for x in self._layers):
            for layer, (data, properties) in zip(self._layers, display.layers, strict=True):
                _refill(layer, data, properties)
        else:
            self.clear()
            self._layers = [Image(data, **properties) for data, properties in display.layers]
        self.stack, self._kind, self._overview = entry.stack, kind, display.overview
        source = Source(entry, [*self._layers], "".join(first["axis_labels"]))
        source.scale = display.scale  # The entry may have been given another while it was read.
        return source

    def adopt(self, entry: Entry, layer: Image) -> Source:
        """Take over the layer of a sample, so that it gives way to the next image."""
        self.clear()
        self._layers, self.stack, self._kind = [layer], entry.stack, (1, layer.data.ndim, layer.rgb)
        return Source(entry, [layer], "YX")

    def clear(self) -> None:
        """Take the image out of the viewer."""
        if self._overview is not None:
            self._overview.stop()
        for layer in self._layers:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
        self._layers = []
        self.stack = self._kind = self._overview = None

    def poll(self) -> None:
        """Draw what has been read of a large image since the last time."""
        overview = self._overview
        if overview is not None and overview.fresh and time.monotonic() > self._drawn_at + _REDRAW:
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
    for name in ("name", "contrast_limits", "axis_labels", "units"):
        setattr(layer, name, properties[name])
    if [*layer.scale] != properties["scale"]:
        layer.scale = properties["scale"]
