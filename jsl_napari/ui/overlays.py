"""The layers that we lay over the image. Each is made once, and then only its data changes."""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from napari.components import LayerList
from napari.layers import Image, Labels, Layer, Points
from napari.utils.colormaps import DirectLabelColormap
from napari.utils.transforms import CompositeAffine
from numpy.typing import NDArray

from jsl_napari.project.classes import ClassList


@dataclass(frozen=True)
class Role:
    """One kind of layer. `level` orders the list, and `colours` says how data names the classes."""

    name: str
    make: Callable[[NDArray], Layer]
    level: int
    colours: Literal["ids", "paints"] | None = None


@dataclass(frozen=True)
class Frame:
    """Where a layer's data begins in the image, and how many pixels one of its steps covers."""

    top: int = 0
    left: int = 0
    step: int = 1


def label_colours(colours: dict[int, Any]) -> DirectLabelColormap:
    """These colours, and none for any other value."""
    clear: dict[int | None, Any] = {None: "transparent", 0: "transparent"}
    return DirectLabelColormap(color_dict=clear | colours)


def _doubt(data: NDArray) -> Layer:
    return Image(data, rgb=False, opacity=0.7, colormap="magma", contrast_limits=(0, 1))


def _preview(data: NDArray) -> Layer:
    return Labels(data, opacity=1.0, colormap=label_colours({1: "#ffffff50", 2: "#ffffff"}))


def _dots(data: NDArray) -> Layer:
    return Points(data, ndim=2, border_color="white", border_width=0.2, canvas_size_limits=(11, 11))


def _ring(data: NDArray) -> Layer:
    colours = {"face_color": "transparent", "border_color": "#ff2a6d", "border_width": 0.1}
    return Points(data, ndim=2, canvas_size_limits=(36, 36), **colours)


LABELS = Role("Labels", lambda data: Labels(data, opacity=0.45), 20, "ids")
OBJECTS = Role("Objects", lambda data: Labels(data, opacity=0.6), 20)
DOUBT = Role("Uncertainty", _doubt, 30)
PREVIEW = Role("Segment preview", _preview, 70)
PINS = Role("Pins", lambda data: Labels(data, opacity=1.0), 80, "paints")
STROKES = Role("Strokes", lambda data: Labels(data, opacity=1.0), 90, "paints")
CLICKS = Role("Clicks", _dots, 92)
MARKER = Role("Marker", _ring, 95)
MARKS = STROKES, CLICKS, PINS


class Overlays:
    """Our layers by role. The user may rename any of them, or delete it until it is next needed."""

    def __init__(self, layers: LayerList) -> None:
        self.result_frame = Frame()
        """Where the result lies, which is where `draw` puts data unless told otherwise."""
        self._list = layers
        self._layers: dict[Role, Layer] = {}
        self._frames: dict[Role, Frame] = {}
        self._placement: dict[str, Any] = {}
        self._classes = ClassList()
        self._working: Collection[Role] = (LABELS, *MARKS)
        self._only: Collection[Role] | None = None

    def __contains__(self, layer: Layer) -> bool:
        return any(layer is ours for ours in self._layers.values())

    def get(self, role: Role) -> Layer | None:
        """The layer in that role, if it is in the viewer."""
        layer = self._layers.get(role)
        return layer if layer is not None and layer in self._list else None

    def draw(
        self, role: Role, data: NDArray, frame: Frame | None = None, **properties: Any
    ) -> Layer:
        """Put `data` in the layer of that role, which is added if it is missing."""
        frame, old = frame or self.result_frame, self._frames.get(role)
        self._frames[role] = frame
        if (layer := self.get(role)) is None:
            layer = self._add(role, data)
        else:
            # Hidden points keep the indices of their old data, and recolouring them then fails.
            if hidden := isinstance(layer, Points) and not layer.visible:
                layer.visible = True
            layer.data = data
            if hidden:
                layer.visible = False
            if frame != old:
                self._place(role, layer)
        for name, value in properties.items():
            setattr(layer, name, value)
        layer.editable = False  # This also empties the undo history, which belongs to the old data.
        layer.editable = role == STROKES
        return layer

    def blank(self, keep: Collection[Role]) -> None:
        """Empty every layer but these."""
        for role, layer in self._present().items():
            if role not in keep:
                if isinstance(layer, Image | Labels):
                    self.draw(role, np.full((2, 2), -1 if role.colours == "ids" else 0, "i1"))
                else:
                    self.draw(role, layer.data[:0])

    def remove(self, roles: Collection[Role] | None = None) -> None:
        """Take some layers out of the viewer, or all."""
        for role, layer in self._present().items():
            if roles is None or role in roles:
                self._list.remove(layer)

    def show_only(self, roles: Collection[Role] | None) -> None:
        """Show these roles and hide the others; or, given None, return to the working view."""
        self._only = roles
        for role, layer in self._present().items():
            if layer.visible != self._is_shown(role):
                layer.visible = not layer.visible

    def work_with(self, roles: Collection[Role]) -> None:
        """Make these roles the working view, and turn to it."""
        self._working = roles
        self.show_only(None)

    def place(self, placement: dict[str, Any]) -> None:
        """Give every layer the image's position in the world."""
        old, self._placement = self._placement, {k: copy(v) for k, v in placement.items()}
        if not all(np.array_equal(value, old.get(name, ())) for name, value in placement.items()):
            for role, layer in self._present().items():
                self._place(role, layer)

    def colour(self, classes: ClassList) -> None:
        """Give the classes their colours, and their names for the status bar."""
        self._classes = classes
        for role, layer in self._present().items():
            self._colour(role, layer)

    def raise_over(self, images: Sequence[Layer]) -> None:
        """Bring `images` to the top, and our layers above them."""
        ordered = [*images, *self._present().values()]
        if list(self._list)[-len(ordered) :] != ordered:
            self._list.move_multiple([*map(self._list.index, ordered)], len(self._list))

    def _present(self) -> dict[Role, Layer]:
        roles = sorted(self._layers, key=lambda role: role.level)
        return {role: layer for role in roles if (layer := self.get(role)) is not None}

    def _is_shown(self, role: Role) -> bool:
        shown = self._working if self._only is None else self._only
        return role in (*shown, PREVIEW, MARKER) or (role == CLICKS and STROKES in shown)

    def _add(self, role: Role, data: NDArray) -> Layer:
        layer = self._layers[role] = role.make(data)
        layer.name, layer.visible = role.name, self._is_shown(role)
        self._place(role, layer)
        self._colour(role, layer)
        above = [own for other, own in self._present().items() if other.level > role.level]
        selected = list(self._list.selection)
        self._list.insert(min(map(self._list.index, above), default=len(self._list)), layer)
        if len(selected) == 1:
            self._list.selection.active = selected[0]
        return layer

    def _place(self, role: Role, layer: Layer) -> None:
        frame, own = self._frames[role], dict(self._placement)
        to_world = CompositeAffine(
            own["scale"], own["translate"], rotate=own["rotate"], shear=own["shear"]
        )
        own["translate"] = to_world(np.add((frame.top, frame.left), (frame.step - 1) / 2))
        own["scale"] = own["scale"] * frame.step
        for name, value in own.items():
            now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
            if not np.array_equal(now, value):
                setattr(layer, name, value)

    def _colour(self, role: Role, layer: Layer) -> None:
        if role.colours is not None:
            classes = {c.id if role.colours == "ids" else c.paint: c for c in self._classes}
            layer.colormap = label_colours({value: c.colour for value, c in classes.items()})
            layer.features = {"index": list(classes), "class": [c.title for c in classes.values()]}
