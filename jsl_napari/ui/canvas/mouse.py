"""Turns the mouse's events on the canvas into gestures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from jsl_napari.backend.corrections.edits import ban, pin
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.ui.canvas.overlays import OBJECTS
from jsl_napari.ui.canvas.tools import Tool

if TYPE_CHECKING:
    from jsl_napari.ui.canvas.workbench import Workbench

_STILL, _REACH = 4, 8  # Screen pixels that a click may slip, and may miss a dot by.
_RIGHT = 2


class Mouse:
    """The brush and the eraser are napari's. Every other tool acts on a click that did not drag."""

    def __init__(self, bench: "Workbench") -> None:
        self._bench, self._session = bench, bench.session
        self._first: Pixel | None = None
        self._wheel = 0.0
        bench.viewer.mouse_drag_callbacks.append(self._on_drag)
        bench.viewer.mouse_move_callbacks.append(self._on_move)
        bench.viewer.mouse_wheel_callbacks.append(self._on_wheel)
        bench.tools.changed.connect(self._on_tool)
        bench.session.picture_changed.connect(self._drop_first)

    def _on_tool(self) -> None:
        bench, tool = self._bench, self._bench.tools.current
        bench.preview.needed = tool.outlines
        self._drop_first()
        if tool in (Tool.SPLIT, Tool.MERGE):
            bench.drawing.show(OBJECTS)

    def _drop_first(self) -> None:
        if self._first is not None:
            self._first = None
            self._bench.ring(None)

    def _pixel(self, event: Any) -> Pixel | None:
        camera = self._bench.camera
        return camera.source.pixel_at(event.position) if camera else None

    def _in_result(self, pixel: Pixel | None) -> Pixel | None:
        focused = self._session.labels.focused
        if pixel is None or focused is None:
            return None
        rows, columns = focused.chunk.window
        inside = rows.start <= pixel[0] < rows.stop and columns.start <= pixel[1] < columns.stop
        return (pixel[0] - rows.start, pixel[1] - columns.start) if inside else None

    def _on_move(self, _: object, event: Any) -> None:
        pixel, bench = self._pixel(event), self._bench
        own = self._in_result(pixel)
        if pixel and not own and bench.tools.current not in (Tool.LOOK, Tool.BRUSH, Tool.ERASER):
            self._session.labels.focus(pixel)
        bench.preview.point_at(own)
        bench.hovered.emit(own)

    def _on_wheel(self, _: object, event: Any) -> None:
        if "Shift" in event.modifiers:
            self._wheel -= float(np.clip(np.sum(event.delta), -1, 1))
            if steps := int(self._wheel):
                self._wheel -= steps
                self._bench.preview.turn(steps)

    def _on_drag(self, viewer: Any, event: Any) -> Iterator[None]:
        bench, start, button, moved = self._bench, np.array(event.pos), event.button, False
        bench.drawing.pressed = True
        yield
        while event.type == "mouse_move":
            moved |= np.abs(event.pos - start).max() >= _STILL
            yield
        bench.drawing.pressed = False
        active, pixel = viewer.layers.selection.active, self._pixel(event)
        foreign = active is not None and active not in bench.overlays and active.mode != "pan_zoom"
        if pixel is not None and not foreign and bench.attended:
            if bench.tools.current is not Tool.LOOK and self._first is None:
                self._session.labels.focus(pixel)
            if not moved:
                self._click(pixel, button == _RIGHT)

    def _click(self, pixel: Pixel, right: bool) -> None:
        bench, own = self._bench, self._in_result(pixel)
        tool, chosen = bench.tools.current, bench.tools.chosen
        if tool is Tool.ERASER or (tool is Tool.POINT and right):
            bench.editor.remove_click(pixel, max(_REACH * bench.pixels_per_dot, bench.drawing.dot))
        elif right or tool is Tool.BRUSH:
            return
        elif tool is Tool.POINT:
            bench.editor.click(pixel, bench.tools.paint or 1)
        elif own is None:
            self._session.labels.focus(pixel)
            if tool is not Tool.LOOK:
                self._session.complain("That part of the image has not been labelled yet.")
        elif tool is Tool.LOOK:
            bench.preview.point_at(own)
            bench.clicked.emit(own)
        elif tool.outlines:
            bench.preview.point_at(own)
            self._edit_segment(tool, bench.preview.segment, chosen.id if chosen else None)
        elif (first := self._in_result(self._first)) is None:
            self._first = pixel
            bench.ring(pixel)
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
