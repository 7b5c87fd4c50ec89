"""What the mouse does with each tool."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.corrections.edits import Region, ban
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.outlining import Outlining
from jsl_napari.project.session.session import Session
from jsl_napari.ui.canvas.drawing import Drawing
from jsl_napari.ui.canvas.image_sync import ImageSync
from jsl_napari.ui.canvas.overlays import OBJECTS, Overlays
from jsl_napari.ui.canvas.segment_preview import Preview
from jsl_napari.ui.canvas.tools import MODES, Tool, Tools
from jsl_napari.ui.napari_compat import watch_space

_SLIP = 4
"""Screen pixels that a click may slip. More forgives a shaky hand, but takes drags for clicks."""
_REACH = 8
"""Screen pixels by which a click may miss the dot that it removes. More risks a neighbour."""
_LEFT_BUTTON, _RIGHT_BUTTON = 1, 2
"""vispy's numbers for them."""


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
        box, window = Box.of_pixel(pixel), focused.chunk.window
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
        elif right or tool in MODES:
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
