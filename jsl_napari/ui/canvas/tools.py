"""The tools, and which of them the user holds."""

from enum import Enum

from napari.components import ViewerModel
from psygnal import Signal

from jsl_napari.project.document.palette import LabelClass
from jsl_napari.project.session.session import Session
from jsl_napari.ui.canvas.drawing import Drawing
from jsl_napari.ui.canvas.overlays import STROKES, Overlays


class Tool(Enum):
    """Each tool's title, key, and tooltip. Move, Brush and Eraser have napari's own keys."""

    BRUSH = "Brush", "P", "Paint strokes of the chosen class. [ and ] change the size."
    POINT = "Click", "C", "Click a mistake to give it the chosen class. Right-click removes a dot."
    SEGMENT = "Segment", "S", "Outline an object: click it, or drag a box round it."
    ERASER = "Eraser", "E", "Rub out strokes. Click a dot to remove it."
    LOOK = "Move", "Z", "Drag to move the image. With any tool, hold Space to do so."
    ACCEPT = "Accept", "A", "Click to keep the outlined region as it is labelled now."
    BAN = "Ban", "D", "Click to rule out the outlined region, or to lift its pin."
    SPLIT = "Split", "K", "Cut an object in two: click both ends of a line across it."
    MERGE = "Merge", "J", "Join two objects: click one, then the other. The first's class is kept."
    CONFIRM = "Confirm", "Shift+C", "Click an object to pin it as it is. Right-click unpins."
    DELETE = "Delete", "Shift+X", "Click an object to make it background. Right-click unpins."
    POLYGON = "Polygon", "Shift+P", "Draw an object of the chosen class. Double-click to end."
    REDRAW = "Redraw", "Shift+D", "Draw a polygon over an object, as its new outline."

    def __init__(self, title: str, key: str, tip: str) -> None:
        self.title, self.key, self.tip = title, key, tip

    @property
    def outlines(self) -> bool:
        """Whether it works on the segment under the cursor."""
        return self in (Tool.ACCEPT, Tool.BAN)


MODES = {
    Tool.BRUSH: ("paint", "fill"),
    Tool.ERASER: ("erase",),
    Tool.POLYGON: ("polygon",),
    Tool.REDRAW: ("polygon",),
}
"""The modes of napari's Labels layer that count as each tool. Taking the tool sets the first."""


class Tools:
    """The tool and the class in the user's hand. napari's own controls can change both too."""

    changed = Signal()

    def __init__(
        self, viewer: ViewerModel, session: Session, overlays: Overlays, drawing: Drawing
    ) -> None:
        self.current = Tool.LOOK
        self.paint = 1
        self._viewer, self._session = viewer, session
        self._overlays, self._drawing = overlays, drawing
        self._selected: int | None = None
        self._waiting = False  # For the Strokes layer to be ready.
        session.classes_changed.connect(self._keep_a_class)

    @property
    def chosen(self) -> LabelClass | None:
        """The class that tools apply."""
        return self._session.project.classes.by_paint(self.paint)

    def use(self, tool: Tool) -> None:
        """Hand the user a tool."""
        self.current = tool
        if tool is not Tool.LOOK:
            self._drawing.prepare(pins=tool not in MODES)
            self._overlays.show_only(None)
        layer = self._overlays.get(STROKES)
        self._waiting = not self._is_ready
        if layer is not None and self._is_ready:
            self._viewer.layers.selection.active = layer
            layer.selected_label = self._selected = self.paint
            if tool in MODES:
                layer.visible = layer.editable = True
            if layer.mode not in (modes := MODES.get(tool, ("pan_zoom",))):
                layer.mode = modes[0]
        self.changed.emit()

    def choose(self, chosen: LabelClass, tool: Tool | None = None) -> None:
        """Take up a class: with `tool`, or the one in hand if it applies a class, or the brush."""
        self.paint = chosen.paint
        applies = self.current in (Tool.POINT, Tool.SEGMENT, Tool.POLYGON)
        self.use(tool or (self.current if applies else Tool.BRUSH))

    def sync(self) -> None:
        """Take up the tool and the class that napari's own buttons and keys have chosen."""
        if not self._is_ready:
            self._waiting = True
            return
        if self._waiting:
            self.use(self.current)
        layer, tool, paint = self._overlays.get(STROKES), self.current, self.paint
        active = self._viewer.layers.selection.active
        mode = active.mode if layer is not None and layer is active else None
        if mode == "transform":  # Strokes that were moved would teach other pixels than they cover.
            active.mode = "pan_zoom"
        held = next((own for own in (tool, *MODES) if mode in MODES.get(own, ())), None)
        tool = held or (Tool.LOOK if tool in MODES else tool)
        if layer is not None and layer.selected_label != self._selected:
            paint = self._selected = layer.selected_label
        if (tool, paint) != (self.current, self.paint):
            self.current, self.paint = tool, paint
            self.changed.emit()

    @property
    def _is_ready(self) -> bool:
        overlays = self._overlays
        return not overlays.suspended and overlays.get(STROKES) not in overlays.queue.coming

    def _keep_a_class(self) -> None:
        """A brush that held a deleted class would bring it back."""
        if self.chosen is None and (first := next(iter(self._session.project.classes), None)):
            self.paint = first.paint
            if (layer := self._overlays.get(STROKES)) is not None:
                layer.selected_label = self._selected = self.paint
            self.changed.emit()
