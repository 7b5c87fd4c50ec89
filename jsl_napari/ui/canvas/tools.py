"""The tools, which of them the user holds, and what the mouse does with each."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.corrections.edits import Region, ban
from jsl_napari.project.document.palette import LabelClass
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.outlining import Outlining
from jsl_napari.project.session.session import Session
from jsl_napari.ui.canvas.drawing import Drawing
from jsl_napari.ui.canvas.image_sync import ImageSync
from jsl_napari.ui.canvas.overlays import OBJECTS, STROKES, Overlays
from jsl_napari.ui.canvas.segment_preview import Preview
from jsl_napari.ui.napari_compat import watch_space

_SLIP = 4
"""Screen pixels that a click may slip. More forgives a shaky hand, but takes drags for clicks."""
_REACH = 8
"""Screen pixels by which a click may miss the dot that it removes. More risks a neighbour."""
_LEFT_BUTTON, _RIGHT_BUTTON = 1, 2
"""vispy's numbers for them."""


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


_MODES = {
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
            self._drawing.prepare(pins=tool not in _MODES)
            self._overlays.show_only(None)
        layer = self._overlays.get(STROKES)
        self._waiting = not self._is_ready
        if layer is not None and self._is_ready:
            self._viewer.layers.selection.active = layer
            layer.selected_label = self._selected = self.paint
            if tool in _MODES:
                layer.visible = layer.editable = True
            if layer.mode not in (modes := _MODES.get(tool, ("pan_zoom",))):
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
        held = next((own for own in (tool, *_MODES) if mode in _MODES.get(own, ())), None)
        tool = held or (Tool.LOOK if tool in _MODES else tool)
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


class Mouse:
    """The brush and the eraser are napari's. Every other tool acts on a click that did not drag."""

    clicked = Signal(tuple)
    """The Move tool was clicked on this pixel of the session's result."""
    hovered = Signal(object)
    """The cursor is over this pixel of the result, or None."""
    started = Signal(object)
    """A split or merge has its first pixel of the picture, or None once it has ended."""
    boxed = Signal(Box)
    """Segment is being dragged over this box of the picture."""

    def __init__(
        self,
        viewer: ViewerModel,
        session: Session,
        images: ImageSync,
        overlays: Overlays,
        drawing: Drawing,
        tools: Tools,
        preview: Preview,
        outlining: Outlining,
    ) -> None:
        self.enabled = False
        """Whether clicks act. They do not while the dock is closed."""
        self._session, self._editor, self._images = session, Editor(session), images
        self._overlays, self._drawing = overlays, drawing
        self._tools, self._preview = tools, preview
        self._first: Pixel | None = None
        self._outlining, self._space = outlining, False
        self._wheel = 0.0
        watch_space(viewer, lambda held: setattr(self, "_space", held))
        viewer.mouse_drag_callbacks.append(self._on_drag)
        viewer.mouse_move_callbacks.append(self._on_move)
        viewer.mouse_wheel_callbacks.append(self._on_wheel)
        tools.changed.connect(self._on_tool)
        drawing.outlined.connect(self._on_outline)
        session.picture_changed.connect(self._drop_first)

    def turn(self, steps: int) -> None:
        """Go on to another outline, if there is one in hand, or else to another segment."""
        (self._outlining if self._outlining.outline else self._preview).turn(steps)

    def _on_tool(self) -> None:
        tool = self._tools.current
        self._outlining.attend(tool is Tool.SEGMENT)
        self._preview.ask("tool", tool.outlines)
        self._drop_first()
        if tool in (Tool.SPLIT, Tool.MERGE, Tool.CONFIRM, Tool.DELETE, Tool.REDRAW):
            self._drawing.show(OBJECTS)

    def _on_outline(self, region: Region, paint: int) -> None:
        if self._tools.current is Tool.REDRAW:
            self._editor.redraw(region)
        elif self._tools.current is Tool.POLYGON:
            self._editor.draw(region, paint)
        else:
            self._editor.outline(region, paint)

    def _drop_first(self) -> None:
        if self._first is not None:
            self._first = None
            self.started.emit(None)

    def _pixel(self, event: Any) -> Pixel | None:
        camera = self._images.camera
        return camera.pixel_at(event.position) if camera else None

    def _in_result(self, pixel: Pixel | None) -> Pixel | None:
        """A pixel of the picture as a pixel of the result, if the result covers it."""
        focused = self._session.labels.focused
        if pixel is None or focused is None:
            return None
        box, window = Box.at(pixel, [1] * len(pixel)), focused.chunk.window
        return box.relative_to(window).start if box.meets(window) else None

    def _on_move(self, _: object, event: Any) -> None:
        own = self._in_result(pixel := self._pixel(event))
        if pixel and not own and self._tools.current not in (Tool.LOOK, Tool.BRUSH, Tool.ERASER):
            self._session.labels.focus(pixel)
        self._preview.point_at(own)
        self.hovered.emit(own)

    def _on_wheel(self, _: object, event: Any) -> None:
        if "Shift" in event.modifiers:
            self._wheel -= float(np.clip(np.sum(event.delta), -1, 1))
            if steps := int(self._wheel):
                self._wheel -= steps
                self.turn(steps)

    def _on_drag(self, viewer: Any, event: Any) -> Iterator[None]:
        start, button, moved = np.array(event.pos), event.button, False
        active, camera, box = viewer.layers.selection.active, self._images.camera, None
        first = camera and camera.pixel_near(event.position)  # A box may begin beside the image.
        foreign = active is not None and active not in self._overlays and active.mode != "pan_zoom"
        boxing = self._tools.current is Tool.SEGMENT and button == _LEFT_BUTTON
        if boxing := boxing and first and not (foreign or self._space or event.modifiers):
            viewer.scene.camera.mouse_pan = False
        self._drawing.press()
        yield
        while event.type == "mouse_move":
            moved |= np.abs(event.pos - start).max() >= _SLIP
            if boxing and moved and first and (camera := self._images.camera):
                corners = np.array([first, camera.pixel_near(event.position)])
                box = Box.between(corners.min(0).tolist(), (corners.max(0) + 1).tolist())
                self.boxed.emit(box)
            yield
        self._drawing.release()
        if boxing:
            viewer.scene.camera.mouse_pan = True
        if box is not None:
            self._outlining.enclose(box)
        elif (pixel := self._pixel(event)) is not None and not foreign and self.enabled:
            if self._tools.current is not Tool.LOOK and self._first is None:
                self._session.labels.focus(pixel)
            if not moved:
                self._click(pixel, button == _RIGHT_BUTTON)

    def _click(self, pixel: Pixel, right: bool) -> None:
        tool, own = self._tools.current, self._in_result(pixel)
        if tool is Tool.ERASER or (tool is Tool.POINT and right):
            reach = max(_REACH * self._images.pixels_per_dot, self._drawing.dot)
            self._editor.remove_click(pixel, reach)
        elif tool in (Tool.CONFIRM, Tool.DELETE) and (right or self._session.project.model is None):
            self._editor.unpin(pixel)
        elif tool is Tool.SEGMENT:
            self._outlining.click(pixel, inside=not right)
        elif right or tool in _MODES:
            return
        elif tool is Tool.POINT:
            self._editor.click(pixel, self._tools.paint or 1)
        elif own is None:
            self._session.labels.focus(pixel)
            if tool is not Tool.LOOK:
                self._session.complain("That part of the image has not been labelled yet.")
        elif tool is Tool.LOOK:
            self._preview.point_at(own)
            self.clicked.emit(own)
        elif tool is Tool.CONFIRM:
            self._session.edit(lambda result: [result.confirm(own)], "confirming an object")
        elif tool is Tool.DELETE:
            self._session.edit(lambda result: [result.delete(own)], "deleting an object")
        elif tool.outlines:
            self._preview.point_at(own)
            self._edit_segment(tool, self._preview.segment)
        elif (first := self._in_result(self._first)) is None:
            self._first = pixel
            self.started.emit(pixel)
        else:
            self._drop_first()
            if tool is Tool.SPLIT:
                axis = self._session.axis
                self._session.edit(lambda result: result.split([first, own], axis), "split")
            else:
                self._session.edit(lambda result: [result.merge(first, own)], "merge")

    def _edit_segment(self, tool: Tool, index: int | None) -> None:
        session = self._session
        if index is None:
            session.complain("The model proposes no region there. Use Click or Brush.")
        elif tool is Tool.ACCEPT:
            session.edit(lambda result: [result.accept(index)], "accepting a segment")
        else:
            session.edit(lambda result: [ban(result.bag.mask(index))], "ban")
