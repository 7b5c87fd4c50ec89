"""Turns the mouse's events on the canvas into clicks, pins, bans, splits and merges."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.corrections.edits import ban, pin
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.session import Session
from jsl_napari.ui.canvas.drawing import Drawing, Preview
from jsl_napari.ui.canvas.image_sync import ImageSync
from jsl_napari.ui.canvas.overlays import OBJECTS, Overlays
from jsl_napari.ui.canvas.tools import Tool, Tools

_SLIP = 4
"""Screen pixels that the mouse may move while pressed, and still make a click. Set by eye."""
_REACH = 8
"""Screen pixels by which a click may miss the dot that it is to remove. Set by eye."""
_RIGHT_BUTTON = 2
"""vispy's number for it."""


class Mouse:
    """The brush and the eraser are napari's. Every other tool acts on a click that did not drag."""

    clicked = Signal(tuple)
    """The Move tool was clicked on this (row, column) of the session's result."""
    hovered = Signal(object)
    """The cursor is over this (row, column) of the result, or None."""
    started = Signal(object)
    """A split or merge has its first (row, column) of the picture, or None once it has ended."""

    def __init__(
        self,
        viewer: ViewerModel,
        session: Session,
        images: ImageSync,
        overlays: Overlays,
        drawing: Drawing,
        tools: Tools,
        preview: Preview,
    ) -> None:
        self.enabled = False
        """Whether clicks act. They do not while the dock is closed."""
        self._session, self._editor, self._images = session, Editor(session), images
        self._overlays, self._drawing = overlays, drawing
        self._tools, self._preview = tools, preview
        self._first: Pixel | None = None
        self._wheel = 0.0
        viewer.mouse_drag_callbacks.append(self._on_drag)
        viewer.mouse_move_callbacks.append(self._on_move)
        viewer.mouse_wheel_callbacks.append(self._on_wheel)
        tools.changed.connect(self._on_tool)
        session.picture_changed.connect(self._drop_first)

    def _on_tool(self) -> None:
        tool = self._tools.current
        self._preview.needed = tool.outlines
        self._drop_first()
        if tool in (Tool.SPLIT, Tool.MERGE):
            self._drawing.show(OBJECTS)

    def _drop_first(self) -> None:
        if self._first is not None:
            self._first = None
            self.started.emit(None)

    def _pixel(self, event: Any) -> Pixel | None:
        camera = self._images.camera
        return camera.source.pixel_at(event.position) if camera else None

    def _in_result(self, pixel: Pixel | None) -> Pixel | None:
        """A pixel of the picture as a pixel of the result, if the result covers it."""
        focused = self._session.labels.focused
        if pixel is None or focused is None:
            return None
        box, window = Box.at(pixel, (1, 1)), focused.chunk.window
        row, column = box.relative_to(window).start
        return (row, column) if box.meets(window) else None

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
                self._preview.turn(steps)

    def _on_drag(self, viewer: Any, event: Any) -> Iterator[None]:
        start, button, moved = np.array(event.pos), event.button, False
        self._drawing.pressed = True
        yield
        while event.type == "mouse_move":
            moved |= np.abs(event.pos - start).max() >= _SLIP
            yield
        self._drawing.pressed = False
        active, pixel = viewer.layers.selection.active, self._pixel(event)
        foreign = active is not None and active not in self._overlays and active.mode != "pan_zoom"
        if pixel is not None and not foreign and self.enabled:
            if self._tools.current is not Tool.LOOK and self._first is None:
                self._session.labels.focus(pixel)
            if not moved:
                self._click(pixel, button == _RIGHT_BUTTON)

    def _click(self, pixel: Pixel, right: bool) -> None:
        tool, chosen, own = self._tools.current, self._tools.chosen, self._in_result(pixel)
        if tool is Tool.ERASER or (tool is Tool.POINT and right):
            reach = max(_REACH * self._images.pixels_per_dot, self._drawing.dot)
            self._editor.remove_click(pixel, reach)
        elif right or tool is Tool.BRUSH:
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
        elif tool.outlines:
            self._preview.point_at(own)
            self._edit_segment(tool, self._preview.segment, chosen.id if chosen else None)
        elif (first := self._in_result(self._first)) is None:
            self._first = pixel
            self.started.emit(pixel)
        else:
            self._drop_first()
            if tool is Tool.SPLIT:
                self._session.edit(lambda result: result.split([first, own]), "split")
            else:
                self._session.edit(lambda result: [result.merge(first, own)], "merge")

    def _edit_segment(self, tool: Tool, index: int | None, class_id: int | None) -> None:
        session = self._session
        if index is None:
            session.complain("The model proposes no region there. Use Click or Brush.")
        elif tool is Tool.ACCEPT:
            session.edit(lambda result: [result.accept(index)], "accepting a segment")
        elif tool is Tool.BAN:
            session.edit(lambda result: [ban(result.bag.mask(index))], "ban")
        elif class_id is not None:
            session.edit(lambda result: [pin(result.bag.mask(index), class_id)], "segment click")
