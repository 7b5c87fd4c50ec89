"""The layers that we lay over the image. Each is made once, and then only its data changes."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from napari.components import LayerList
from napari.layers import Image, Labels, Layer, Points, Vectors
from napari.utils.colormaps import DirectLabelColormap
from numpy.typing import NDArray

from jsl_napari.project.classes import ClassList

LABELS, OBJECTS, BELIEFS = "Labels", "Objects", "Belief map"
BAG, EDGES, NODES = "Segment bag", "Consistency graph", "Graph nodes"
TILING, LABELING, STROKES = "Tiling", "Labeling", "Strokes"
DOUBT, PINS, MARKER = "Uncertainty", "Pins", "Marker"


def _colormap(colours: dict[int, str]) -> DirectLabelColormap:
    clear: dict[int | None, str] = {None: "transparent", 0: "transparent"}
    return DirectLabelColormap(color_dict=clear | colours)


_KINDS: dict[str, Callable[..., Layer]] = {  # From the bottom of the layer list to its top.
    LABELING: lambda data: Labels(data, opacity=0.6),
    TILING: lambda data: Labels(data, opacity=0.7),
    BAG: lambda data: Labels(data, opacity=0.6, colormap=_colormap({1: "#f0e442"})),
    EDGES: lambda data: Vectors(data, ndim=2, vector_style="line", edge_color="#56b4e9"),
    NODES: lambda data: Points(data, ndim=2, border_color="black", border_width=0.12),
    OBJECTS: lambda data: Labels(data, opacity=0.6),
    LABELS: lambda data: Labels(data, opacity=0.5),
    DOUBT: lambda data: Image(
        data, rgb=False, opacity=0.7, colormap="magma", contrast_limits=(0, 1)
    ),
    BELIEFS: lambda data: Image(data, rgb=False, opacity=0.8),
    PINS: lambda data: Labels(data, opacity=1.0),
    STROKES: lambda data: Labels(data, opacity=1.0),
    MARKER: lambda data: Points(data, ndim=2, face_color="transparent", border_color="#ff2a6d"),
}


class Overlays:
    """Our layers by role. The user may rename any of them, or delete it until it is next needed."""

    def __init__(self, layers: LayerList) -> None:
        self._list = layers
        self._layers: dict[str, Layer] = {}
        self._placement: dict[str, Any] = {}
        self._classes = ClassList()
        self._shown: set[str] = {LABELS, BELIEFS, PINS, STROKES, MARKER}

    def __contains__(self, layer: Layer) -> bool:
        return any(layer is ours for ours in self._layers.values())

    def get(self, role: str) -> Layer | None:
        """The layer in that role, if it is in the viewer."""
        layer = self._layers.get(role)
        return layer if layer is not None and layer in self._list else None

    def draw(self, role: str, data: NDArray, **properties: Any) -> Layer:
        """Put `data` in the layer of that role, which is added if it is missing."""
        if (layer := self.get(role)) is None:
            layer = self._add(role, data)
        else:
            visible = layer.visible
            # Hidden points keep the indices of their old data, and recolouring them then fails.
            layer.visible = visible or isinstance(layer, Points)
            layer.data = data
            layer.visible = visible
        for name, value in properties.items():
            setattr(layer, name, value)
        layer.editable = False  # This also empties the undo history, which belongs to the old data.
        layer.editable = role == STROKES
        return layer

    def blank(self, shape: tuple[int, int]) -> None:
        """Empty every result layer."""
        for role in self._layers.keys() - {STROKES}:
            if self.get(role) is not None:
                empty = {EDGES: (0, 2, 2), NODES: (0, 2), MARKER: (0, 2)}.get(role, shape)
                self.draw(
                    role, np.zeros(empty, np.float32 if role in (BELIEFS, DOUBT) else np.uint8)
                )

    def remove(self, roles: Collection[str] = _KINDS.keys()) -> None:
        """Take layers out of the viewer."""
        for role in roles:
            if (layer := self.get(role)) is not None:
                self._list.remove(layer)

    def show_only(self, roles: Collection[str]) -> None:
        """Show these roles, and hide the other results. The belief map has its own switch."""
        self._shown = {*roles, BELIEFS}
        for role in _KINDS.keys() - {BELIEFS}:
            if (layer := self.get(role)) is not None:
                layer.visible = role in self._shown

    def place(self, placement: dict[str, Any]) -> None:
        """Give every layer the image's position in the world."""
        if placement.keys() == self._placement.keys() and all(
            np.array_equal(value, self._placement[name]) for name, value in placement.items()
        ):
            return
        self._placement = {name: np.copy(value) for name, value in placement.items()}
        self._placement["units"] = placement["units"]
        for layer in filter(None, map(self.get, _KINDS)):
            self._place(layer)

    def colour(self, classes: ClassList) -> None:
        """Give the classes their colours, and their names for the status bar."""
        self._classes = classes
        for role in _KINDS:
            if (layer := self.get(role)) is not None:
                self._colour(role, layer)

    def raise_over(self, image: Layer) -> None:
        """Bring `image` to the top, and our layers above it."""
        ordered = [image, *filter(None, map(self.get, _KINDS))]
        if list(self._list)[-len(ordered) :] != ordered:
            for layer in ordered:
                self._list.move(self._list.index(layer), len(self._list))

    def _add(self, role: str, data: NDArray) -> Layer:
        layer = self._layers[role] = _KINDS[role](data)
        layer.name, layer.visible = role, role in self._shown
        self._place(layer)
        self._colour(role, layer)
        roles = list(_KINDS)
        above = filter(None, map(self.get, roles[roles.index(role) + 1 :]))
        selected = list(self._list.selection)
        self._list.insert(min(map(self._list.index, above), default=len(self._list)), layer)
        if len(selected) == 1:
            self._list.selection.active = selected[0]
        return layer

    def _place(self, layer: Layer) -> None:
        for name, value in self._placement.items():
            setattr(layer, name, value)

    def _colour(self, role: str, layer: Layer) -> None:
        if role in (LABELS, LABELING, PINS, STROKES):
            classes = {c.paint if role in (PINS, STROKES) else c.id: c for c in self._classes}
            layer.colormap = _colormap({value: c.colour for value, c in classes.items()})
            layer.features = {"index": list(classes), "class": [c.title for c in classes.values()]}
