"""The layers that we lay over the image: one for each `Role`.

napari takes several frames to add or remove a layer. So each is made once, after which only its
data changes, and layers come and go one at a time through a `LayerQueue`.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from napari.components import LayerList
from napari.layers import Image, Labels, Layer, Points
from napari.utils.color import ColorArray
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap
from napari.utils.transforms import CompositeAffine
from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend.core.box import Box
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.document.sparse import flat
from jsl_napari.ui.canvas.layer_images import Placement, set_scale
from jsl_napari.ui.napari_compat import redraw_box

_NARROW = np.iinfo(np.int16).max
"""Labels below this fit 16 bits, which napari draws without compiling anything."""


def warm_up() -> None:
    """Do what napari leaves to its first layers, and would stall the window for half a second.

    It imports pandas, and reads the definitions of all units. Only the window's thread may call
    this: pint knows no unit while another thread is reading them.
    """
    Labels(np.zeros((2, 2), np.uint8), units=("um", "um"), features={"index": [0]})


@dataclass(frozen=True)
class Role:
    """One kind of layer. `level` orders the list, and `colours` says how data names the classes."""

    name: str
    make: Callable[[NDArray], Layer]
    level: int
    colours: Literal["ids", "paints"] | None = None
    stage: bool = False
    """Whether it shows a stage of the model. `StageLayers` then hides, empties and saves it."""

    @property
    def empty(self) -> int:
        """The value that is not drawn."""
        return -1 if self.colours == "ids" else 0

    def dtype_for(self, values: NDArray) -> np.dtype:
        """Whole numbers get 16 bits, if they fit: napari compiles code for wider ones."""
        if values.dtype.kind not in "iu":
            return values.dtype
        if self.colours == "paints":
            return np.dtype(np.uint16)
        wide = values.itemsize >= 2 and values.dtype != np.int16 and values.max() >= _NARROW
        return np.dtype(np.int64 if wide else np.int16)


def label_colours(colours: dict[int, Any], empty: int = 0) -> Any:
    """These colours for the values of a Labels layer, and none for any other.

    napari takes seconds to set up a direct colormap. A cycle that is longer than the values does
    the same at once. It gives its last colour to 0.
    """
    if (highest := max(colours, default=0)) >= _NARROW:
        return DirectLabelColormap(color_dict={None: "transparent", 0: "transparent"} | colours)
    table = np.zeros((max(highest, 1000) + 2, 4), np.float32)
    for value, colour in colours.items():
        table[value or -1] = ColorArray.validate(colour)[0]
    return CyclicLabelColormap(colors=table, background_value=empty)


def _doubt(data: NDArray) -> Layer:
    return Image(data, rgb=False, opacity=0.7, colormap="magma", contrast_limits=(0, 1))


def _preview(data: NDArray) -> Layer:
    return Labels(data, opacity=1.0, colormap=label_colours({1: "#ffffff50", 2: "#ffffff"}))


def _outline(data: NDArray) -> Layer:
    colours = {1: "#ffffff50", 2: "#ffffff", 3: "#00b4ff", 4: "#ff2a6d"}
    return Labels(data, opacity=1.0, colormap=label_colours(colours))


def _ring(data: NDArray) -> Layer:
    look = {"face_color": "transparent", "border_color": "#ff2a6d", "border_width": 0.09}
    return Points(data, ndim=data.shape[-1], text={"visible": False}, **look)  # Or a font loads.


_FILLED = {"Labels": 0.45, "Objects": 0.6}
"""The opacity of the layers that can be drawn as outlines, when they are not."""
LABELS = Role("Labels", lambda data: Labels(data, opacity=_FILLED["Labels"]), 20, "ids")
OBJECTS = Role("Objects", lambda data: Labels(data, opacity=_FILLED["Objects"]), 20)
DOUBT = Role("Uncertainty", _doubt, 30)
PREVIEW = Role("Segment preview", _preview, 70)
SELECTED = Role("Selected object", _preview, 72)
PINS = Role("Pins", lambda data: Labels(data, opacity=1.0), 80, "paints")
STROKES = Role("Strokes", lambda data: Labels(data, opacity=0.6), 90, "paints")
OUTLINE = Role("Outline", _outline, 85)
MARKER = Role("Marker", _ring, 95)
MARKS = STROKES, PINS


class LayerQueue:
    """`coming` and `going` wait for their turn. `place` says at which index a layer belongs.

    A layer comes in hidden, and has `arrived` a turn later: its first frame is as slow again.
    """

    arrived = Signal(Layer)

    def __init__(self, layers: LayerList, place: Callable[[Layer], int]) -> None:
        self.coming: list[Layer] = []
        self.going: list[Layer] = []
        self._list, self._place = layers, place

    def __len__(self) -> int:
        return len(self.coming) + len(self.going)

    def add(self, layer: Layer) -> None:
        """Add a layer in its turn."""
        layer.visible = False
        self.coming.append(layer)

    def remove(self, layer: Layer) -> None:
        """Hide a layer now, and remove it in its turn."""
        layer.visible = False
        self.going.append(layer)
        if layer in self.coming:
            self.coming.remove(layer)

    def step(self) -> None:
        """Remove one layer or, once their names are free, add one. The selection stays."""
        if self.going:
            if (layer := self.going.pop()) in self._list:
                self._list.remove(layer)
        elif (layer := self.coming[0]) in self._list:
            self.coming.remove(layer)
            self.arrived.emit(layer)
        else:
            active = self._list.selection.active
            self._list.insert(self._place(layer), layer)
            if active is not None:
                self._list.selection.active = active


def _rewrite(layer: Layer, whole: NDArray, part: NDArray, box: Box | None = None) -> None:
    """Write a map, or a `box` of it, into a layer's data. Only what changes is drawn again."""
    box = box or Box.whole(whole.shape, whole.ndim)
    if layer.ndim > 2:
        whole[box] = part
        layer.refresh(extent=False)
        return
    left, top, width, height = cv2.boundingRect((whole[box] != part).view(np.uint8))
    if width:
        changed = Box.at((top, left), (height, width))
        whole[box][changed] = part[changed]
        if not redraw_box(layer, changed.moved(box.start)):
            layer.refresh(extent=False)


def refill(layer: Layer, data: NDArray, dtype: np.dtype) -> None:
    """Put a copy of `data` in `layer`, as `dtype`."""
    raster = isinstance(layer, Image | Labels)
    if raster and (layer.data.shape, layer.data.dtype) == (data.shape, dtype):
        _rewrite(layer, layer.data, data)  # New data would have napari build its shader anew.
        return
    # Hidden points and vectors keep the indices of their old data, and recolouring then fails.
    if hidden := not raster and not layer.visible:
        layer.visible = True
    layer.data = data.astype(dtype)
    if hidden:
        layer.visible = False


class Axis(NamedTuple):
    """An axis of a layer in front of the picture's, in the world's coordinates."""

    step: float
    start: float
    unit: Any


@dataclass(frozen=True)
class Frame:
    """Where a layer's data begins in the image, and how many pixels one of its steps covers.

    The `start` has three numbers in a volume. A single `step` is that along Y and X.
    """

    start: tuple[int, ...] = (0, 0)
    step: int | tuple[int, ...] = 1
    lead: tuple[Axis, ...] = ()
    """Further axes, in front. Data with any is lazy, and has all the layer's axes already."""

    @property
    def steps(self) -> tuple[int, ...]:
        """The step along each axis."""
        return self.step if isinstance(self.step, tuple) else flat(self.step, len(self.start))


def _spread(coordinates: Any, between: tuple[int, ...], value: int) -> NDArray:
    """(..., 3) coordinates, with `value` along the further axes between Z and Y."""
    return np.insert(coordinates, [1] * len(between), value, axis=-1)


def _with_lead(own: dict[str, Any], lead: Sequence[Axis]) -> dict[str, Any]:
    """The properties that place a layer, for one with further axes in front."""
    (steps, starts, units), more = zip(*lead, strict=True), len(lead)
    rotate, affine = (np.eye(more + len(own[name])) for name in ("rotate", "affine"))
    rotate[more:, more:], affine[more:, more:] = own["rotate"], own["affine"]
    return {
        "scale": np.r_[steps, own["scale"]],
        "translate": np.r_[starts, own["translate"]],
        "rotate": rotate,
        "shear": np.pad(own["shear"], (math.comb(len(rotate), 2) - len(own["shear"]), 0)),
        "affine": affine,
        "units": (*units, *own["units"]),
    }


class Overlays:
    """Our layers by role. The user may rename any of them, or delete it until it is next needed."""

    made = Signal(Role, Layer)

    def __init__(self, layers: LayerList) -> None:
        self.result_frame = Frame()
        """Where the result lies, which is where `draw` puts data unless told otherwise."""
        self.queue = LayerQueue(layers, self._index_for)
        self.queue.arrived.connect(self._show_arrived)
        self.suspended = False
        self._list = layers
        self._layers: dict[Role, Layer] = {}
        self._frames: dict[Role, Frame] = {}
        self._placement: Placement = {}
        self._classes = ClassList()
        self._left_out: int | None = None
        self._redrawn: set[Layer] = set()
        self._outlines = self._in_3d = False
        self._working: Collection[Role] = (LABELS, *MARKS)
        self._only: Collection[Role] | None = None

    def __contains__(self, layer: Layer) -> bool:
        return layer in self._layers.values() or layer in self.queue.going

    def get(self, role: Role) -> Layer | None:
        """The layer in that role, if it is in the viewer or on its way there."""
        layer = self._layers.get(role)
        return layer if layer in (*self._list, *self.queue.coming) else None

    def draw(
        self, role: Role, data: NDArray, frame: Frame | None = None, **properties: Any
    ) -> Layer:
        """Put `data` in the layer of that role, which is added if it is missing.

        It is a map, or else points or vectors, with as many axes or coordinates as the frame.
        """
        frame, old = frame or self.result_frame, self._frames.get(role)
        if old and (len(old.start), len(old.lead)) != (len(frame.start), len(frame.lead)):
            self.remove([role])
        self._frames[role] = frame
        dtype = data.dtype if frame.lead else role.dtype_for(data)
        if not frame.lead and (between := self._between(frame)):
            raster = isinstance(self.get(role) or role.make(data), Image | Labels)
            data = np.expand_dims(data, between) if raster else _spread(data, between, 0)
        if (layer := self.get(role)) is None:
            layer = self._add(role, data if frame.lead else data.astype(dtype))
        else:
            resized = layer.data.shape != data.shape
            if frame.lead:
                layer.data = data
            else:
                refill(layer, data, dtype)
            if frame != old:
                self._place(role, layer)
            if resized and not layer.visible:  # Or it keeps its old extent, and so do the sliders.
                layer.translate = layer.translate
        for name, value in properties.items():
            setattr(layer, name, value)
        if layer.editable or role == STROKES:
            layer.editable = False  # This also empties the undo history, which was the old data's.
            layer.editable = role == STROKES
        return layer

    def values(self, role: Role) -> NDArray | None:
        """The map in a layer, if it is there, with the picture's axes. It is not a copy."""
        layer = self.get(role)
        return None if layer is None else layer.data.squeeze(self._between(self._frames[role]))

    def patch(
        self, role: Role, box: Box, part: NDArray, frame: Frame, shape: tuple[int, ...]
    ) -> None:
        """Change a box of a layer's map. If that has another frame or shape, the rest is empty."""
        layer, whole = self.get(role), self.values(role)
        if layer is None or whole is None or (self._frames[role], whole.shape) != (frame, shape):
            whole = np.full(shape, role.empty, role.dtype_for(part))
        elif not np.can_cast(role.dtype_for(part), whole.dtype):
            whole = whole.astype(role.dtype_for(part))
        else:
            _rewrite(layer, whole, part, box)
            return
        whole[box] = part
        self.draw(role, whole, frame)

    def clear(self, role: Role, shape: tuple[int, ...] | None = None) -> None:
        """Empty a layer, if it is there. It shrinks if it does not have `shape`."""
        if (layer := self.get(role)) is None:
            return
        frame = self._frames[role]
        if isinstance(layer, Image | Labels) and (values := self.values(role)) is not None:
            size = values.shape if shape in (None, values.shape) else (2,) * values.ndim
            if size != values.shape or (values != role.empty).any():
                self.draw(role, np.full(size, role.empty, values.dtype), frame)
        elif len(layer.data):
            self.draw(role, layer.data[:0, ..., : len(frame.start)], frame)

    def blank(self, shape: tuple[int, ...], keep: Collection[Role]) -> None:
        """Empty every layer but these, for an image of `shape`. Those with other axes all go."""
        self.remove([role for role, own in self._frames.items() if len(own.start) != len(shape)])
        for role in self._present().keys() - set(keep):
            if not role.stage:
                self.clear(role, shape)

    def remove(self, roles: Collection[Role] | None = None) -> None:
        """Take some layers out of the viewer, or all."""
        for role in self._present():
            if roles is None or role in roles:
                self.queue.remove(self._layers.pop(role))

    def show_only(self, roles: Collection[Role] | None) -> None:
        """Show these roles and hide the others; or, given None, return to the working view."""
        self._only = roles
        for role, layer in self._present().items():
            wrong = layer.visible != self._is_shown(role) and not role.stage
            if wrong and layer not in self.queue.coming:
                layer.visible = not layer.visible

    def suspend(self, suspended: bool) -> None:
        """Hide every layer while it would not lie on the image, and then show them as before."""
        if suspended != self.suspended:
            self.suspended = suspended
            self.show_only(self._only)

    def work_with(self, roles: Collection[Role]) -> None:
        """Make these roles the working view, and turn to it."""
        self._working = roles
        self.show_only(None)

    def place(self, placement: Placement, units: Sequence[Any]) -> None:
        """Give every layer the image's position in the world. Those with other axes go.

        Until they have gone they are in the `units` of the image's layer, or napari would warn.
        """
        old, self._placement = self._placement, placement
        misfits = {}
        for role, layer in self._present().items():
            axes, lead = len(self._frames[role].start), len(self._frames[role].lead)
            own, askew = placement.get(axes), lead and layer.units[-len(units) :] != tuple(units)
            if own is None or askew or len(own["scale"]) != layer.ndim - lead:
                misfits[role] = layer
            elif not all(np.array_equal(value, old[axes][name]) for name, value in own.items()):
                self._place(role, layer)
        for layer in (*misfits.values(), *self.queue.going):
            layer.units = (*layer.units[: -len(units)], *units[-layer.ndim :])
        self.remove(misfits)

    def colour(self, classes: ClassList) -> None:
        """Give the classes their colours, and their names for the status bar."""
        self._classes = classes
        for role, layer in self._present().items():
            self._colour(role, layer)

    def leave_out(self, class_id: int | None) -> None:
        """Give one class no colour in the layers of labels, or else every class its own."""
        if class_id != self._left_out:
            self._left_out = class_id
            self.colour(self._classes)

    def outline(self, wanted: bool) -> None:
        """Draw labels and objects as outlines, or filled."""
        self._outlines = wanted
        for role, layer in self._present().items():
            self._style(role, layer)

    def fill_in_3d(self, in_3d: bool) -> None:
        """Say whether napari shows 3D, in which it draws no outlines."""
        self._in_3d = in_3d
        self.outline(self._outlines)

    def raise_over(self, images: Sequence[Layer]) -> None:
        """Bring our layers above `images`. The user's own stay in their order."""
        ours = [self._list.index(own) for own in self._present().values() if own in self._list]
        if ours and min(ours) < max(map(self._list.index, images)):
            self._list.move_multiple(ours, len(self._list))

    def renew_thumbnails(self) -> None:
        """Bring the layer list up to date, which drawing only a box has spared."""
        while self._redrawn:
            self._redrawn.pop().refresh(data_displayed=False, highlight=False, extent=False)

    def _present(self) -> dict[Role, Layer]:
        roles = sorted(self._layers, key=lambda role: role.level)
        return {role: layer for role in roles if (layer := self.get(role)) is not None}

    def _is_shown(self, role: Role) -> bool:
        shown = self._working if self._only is None else self._only
        return role in (*shown, PREVIEW, SELECTED, OUTLINE, MARKER) and not self.suspended

    def _show_arrived(self, layer: Layer) -> None:
        role = next(role for role, own in self._layers.items() if own is layer)
        layer.visible = self._is_shown(role)

    def _add(self, role: Role, data: NDArray) -> Layer:
        layer = self._layers[role] = role.make(data)
        layer.name = role.name
        self._place(role, layer)
        self._colour(role, layer)
        self._style(role, layer)
        if isinstance(layer, Labels):
            layer.events.labels_update.connect(lambda event: self._redrawn.add(event.source))
        self.made.emit(role, layer)
        self.queue.add(layer)
        return layer

    def _index_for(self, layer: Layer) -> int:
        ours = [*self._present().values()]
        above = (own for own in ours[ours.index(layer) :] if own in self._list)
        return min(map(self._list.index, above), default=len(self._list))

    def _between(self, frame: Frame) -> tuple[int, ...]:
        """The axes that a layer in `frame` has besides the picture's: any between Z and Y."""
        return tuple(range(1, len(self._placement[len(frame.start)]["scale"]) - 2))

    def _place(self, role: Role, layer: Layer) -> None:
        frame = self._frames[role]
        own, between = dict(self._placement[len(frame.start)]), self._between(frame)
        start, steps = _spread(frame.start, between, 0), _spread(frame.steps, between, 1)
        to_world = CompositeAffine(
            own["scale"], own["translate"], rotate=own["rotate"], shear=own["shear"]
        )
        own["translate"] = to_world(start + (steps - 1) / 2)
        own["scale"] = own["scale"] * steps
        own = _with_lead(own, frame.lead) if frame.lead else own
        scale, units = own.pop("scale"), own.pop("units")
        if not np.array_equal(layer.scale, scale) or layer.units != units:
            set_scale(layer, scale, units)
        for name, value in own.items():
            now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
            if not np.array_equal(now, value):
                setattr(layer, name, value)

    def _style(self, role: Role, layer: Layer) -> None:
        """A layer is touched only if it is to change, so that the user's own opacity lasts."""
        outlined = self._outlines and not self._in_3d
        if role.name in _FILLED and outlined != bool(layer.contour):
            layer.contour, layer.opacity = int(outlined), 1 if outlined else _FILLED[role.name]

    def _colour(self, role: Role, layer: Layer) -> None:
        if role.colours is not None:
            classes = {c.id if role.colours == "ids" else c.paint: c for c in self._classes}
            left_out = self._left_out if role.colours == "ids" else None
            drawn = {value: c.colour for value, c in classes.items() if value != left_out}
            colours = label_colours(drawn, role.empty)
            if colours != layer.colormap:  # Setting it rebuilds a shader.
                layer.colormap = colours
            layer.features = {"index": list(classes), "class": [c.title for c in classes.values()]}
