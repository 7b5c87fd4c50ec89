"""Draws a session's labels, marks and segment outlines, and hands painted strokes back to it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend.chunks import Chunk
from jsl_napari.backend.core.box import Box
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.sparse import SparseMap
from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.session import Session
from jsl_napari.project.session.viewport import Viewport, outline
from jsl_napari.ui.canvas.overlays import (
    DOUBT,
    LABELS,
    MARKER,
    MARKS,
    OBJECTS,
    PINS,
    PREVIEW,
    STROKES,
    Frame,
    Overlays,
    Role,
)

VIEWS = {"Show labels": LABELS, "Show objects": OBJECTS, "Show doubt": DOUBT, "Image only": None}
"""The choices of what to lay over the image, by their titles."""
_DOT_WAIT = 0.2
"""The most seconds that a click's dot waits for its labels, so that one frame draws both."""


class Drawing:
    """Fills our layers with one `Viewport` of the picture: all of it, unless it is very large.

    napari paints on the Strokes layer. Its difference from the last copy is the stroke, which goes
    to `Editor.paint`.
    """

    def __init__(self, session: Session, overlays: Overlays) -> None:
        self.view: Role | None = LABELS
        self._session, self._overlays, self._editor = session, overlays, Editor(session)
        self._pins, self._maps = (JobQueue(session.events, session.complain) for _ in range(2))
        self._pressed = False
        self._viewport: Viewport | None = None
        self._marks: Marks | None = None
        self._held_pins: Callable[[], object] | None = None  # Draws pins that wait for labels.
        self._canvas: NDArray | None = None  # The Strokes layer's data, except while we draw it.
        self._shadow: NDArray = np.zeros((0, 0), np.uint16)  # That, as it was last taken in.
        self._announced = False  # napari has told of a change that may not be taken in yet.
        session.changed.connect(self._draw_marks)
        session.classes_changed.connect(lambda: overlays.colour(session.project.classes))
        session.labels.labels_changed.connect(self._draw_labels)
        session.labels.jobs.ended.connect(self._draw_held_pins)
        session.result_changed.connect(self._draw_result, priority=1)
        session.leaving_picture.connect(self._take_strokes)
        session.undoing.connect(self._take_strokes)
        session.picture_changed.connect(self._forget, priority=1)
        overlays.colour(session.project.classes)

    @property
    def busy(self) -> bool:
        """Whether a stroke is still to be taken in, or something to be drawn."""
        return bool(self._announced or self._held_pins or self._pins.job or self._maps.job)

    def press(self) -> None:
        """A mouse button is down, so a stroke may be under way."""
        self._pressed = True

    def release(self) -> None:
        """The button is up. The stroke is taken in once napari has finished it."""
        self._pressed = False
        self._session.events.post(self._take_announced)

    def look(self, view: Box) -> None:
        """Make sure that the layers cover `view`."""
        picture = self._session.picture
        if picture is None or (self._pressed and self._viewport is not None):
            return
        if (viewport := Viewport.around(view, picture.shape, self._viewport)) != self._viewport:
            self._take_strokes()
            self._viewport, self._marks = viewport, None
            self._draw_labels()
            self._draw_marks()

    def show(self, view: Role | None) -> None:
        """Turn to one of the `VIEWS`."""
        self.view = view
        self._overlays.work_with([view, *MARKS] if view else [])
        self._draw_result()

    def prepare(self, pins: bool) -> None:
        """Add any layer that a tool needs and that is not there, since that is slow."""
        if self._overlays.get(STROKES) is None:
            self._marks = None
            self._draw_marks()
        if pins and self._viewport and self._marks is not None and not self._overlays.get(PINS):
            self._overlays.draw(PINS, self._viewport.pins(self._marks), self._frame)

    @property
    def dot(self) -> int:
        """The radius of a click's dot, in the image's pixels."""
        return self._viewport.dot * self._viewport.step if self._viewport else 0

    @property
    def _shape(self) -> tuple[int, int]:
        return self._session.picture.shape if self._session.picture else (0, 0)

    @property
    def _frame(self) -> Frame:
        viewport = self._viewport
        return Frame(viewport.box.start, viewport.step) if viewport else Frame()

    def _forget(self) -> None:
        self._viewport = self._marks = self._canvas = self._held_pins = None
        self._pins.cancel()
        self._overlays.blank(self._shape, keep=[STROKES] * (self._session.picture is not None))

    def _draw_labels(self) -> None:
        labels, viewport = self._session.labels, self._viewport
        if viewport is None:
            return
        shown = labels.focused and labels.focused.task.plane.picture == self._session.picture
        if labels.coverage is not None and shown:
            self._overlays.draw(
                LABELS, labels.coverage.ids(viewport.box, viewport.step), self._frame
            )
        elif self._overlays.get(LABELS) is None:  # Adding it now spares the first result the wait.
            self._overlays.draw(LABELS, np.full((2, 2), LABELS.empty), self._frame)
        else:
            self._overlays.clear(LABELS)

    def _draw_result(self) -> None:
        focused, view = self._session.labels.focused, self.view
        self._maps.cancel()
        if focused is None:
            self._overlays.blank(self._shape, keep=[LABELS, MARKER, *MARKS])
            return
        self._overlays.result_frame = Frame(focused.chunk.window.start)
        if view in (OBJECTS, DOUBT):
            result = focused.result
            work = in_one_step(
                "Drawing", lambda: result.uncertainty if view == DOUBT else result.instances
            )
            self._maps.append(work, lambda values: self._overlays.draw(view, values))

    def _draw_marks(self) -> None:
        session, viewport, old = self._session, self._viewport, self._marks
        if viewport is None or session.picture is None:
            return
        marks = self._marks = session.project.state.marks_of(session.picture)
        if old is None or marks.strokes.blocks != old.strokes.blocks:
            self._draw_strokes(marks.strokes, viewport, anew=old is None)
        pins, old_pins = (marks.edits, marks.clicks), old and (old.edits, old.clicks)
        if pins != old_pins or (marks.edits and marks is not old):
            self._pins.cancel()
            self._held_pins = None
            if any(pins):
                work, frame = in_one_step("Drawing", lambda: viewport.pins(marks)), self._frame
                self._pins.append(work, partial(self._hold_pins, frame))
                session.events.call_later(_DOT_WAIT, self._draw_held_pins)
            else:
                self._overlays.clear(PINS)

    def _hold_pins(self, frame: Frame, drawn: NDArray) -> None:
        self._held_pins = partial(self._overlays.draw, PINS, drawn, frame)
        self._draw_held_pins()

    def _draw_held_pins(self) -> None:
        """Draw the pins, unless their labels are on the way and `_DOT_WAIT` has not run out."""
        session, draw = self._session, self._held_pins
        waiting = session.labels.jobs.job and session.events.is_pending(self._draw_held_pins)
        if draw is not None and not waiting:
            self._held_pins = None
            draw()

    def _draw_strokes(self, strokes: SparseMap, viewport: Viewport, anew: bool) -> None:
        wanted, old = strokes.shrunk(viewport.box, viewport.step), self._overlays.get(STROKES)
        if not anew and np.array_equal(wanted, self._shadow):
            return
        brush = _brush_for(wanted.shape)
        resized = brush != _brush_for(self._shadow.shape) and viewport.box == Box.whole(
            strokes.shape
        )
        mode, self._shadow, self._canvas = "pan_zoom" if old is None else old.mode, wanted, None
        if old is not None:  # Ending a gesture puts pixels back, so it must be on the old data.
            old.mode = "pan_zoom"
        layer = self._overlays.draw(STROKES, wanted, self._frame)
        layer.mode, self._canvas = mode, layer.data
        if old is None or resized:
            layer.brush_size = brush
        if old is None:
            layer.events.paint.connect(self._take_painting)
            layer.events.labels_update.connect(self._take_announced)
            layer.events.set_data.connect(self._take_undoing)
            layer.events.data.connect(self._take_array)

    def _take_strokes(self) -> None:
        viewport, canvas = self._viewport, self._canvas
        if viewport and canvas is not None and (patch := viewport.difference(self._shadow, canvas)):
            self._shadow[:] = canvas
            self._editor.paint(patch)

    def _take_painting(self, _: object) -> None:
        """napari tells of a drag once it is painted, but of a polygon or a lone fill beforehand."""
        self._take_strokes()
        self._announced = True
        self._session.events.post(self._take_announced)

    def _take_undoing(self, _: object) -> None:
        """The layer's own undo, and a script's refresh, announce themselves only by set_data."""
        self._announced = True
        self._take_announced()

    def _take_announced(self, _: object = None) -> None:
        if self._announced and not self._pressed:
            self._announced = False
            self._take_strokes()

    def _take_array(self, event: Any) -> None:
        """Take in an array that a script or another plugin has assigned to the layer."""
        layer, canvas = event.source, self._canvas
        if canvas is not None and layer.data is not canvas:
            if layer.data.shape == canvas.shape:
                canvas[:] = np.asarray(layer.data).clip(0)
            layer.data = canvas


def _brush_for(shape: tuple[int, ...]) -> int:
    """A first size for the brush. The user's own lasts among images that get the same."""
    return min(max(round(max(shape) / 130), 2), 24)


class Preview:
    """Outlines the segments under the cursor, one at a time, while a tool or a view asks for it.

    `segments` are the bag's at that pixel, best first, and `segment` is the outlined one.
    """

    changed = Signal()

    def __init__(self, session: Session, overlays: Overlays) -> None:
        self.segments: list[int] = []
        self.segment: int | None = None
        self._session, self._overlays = session, overlays
        self._jobs = JobQueue(session.events, session.complain)
        self._askers: set[str] = set()
        self._pixel: Pixel | None = None
        self._chunk: Chunk | None = None
        self._turned = False
        session.result_changed.connect(self._start_over)

    @property
    def busy(self) -> bool:
        """Whether an outline is still to be drawn."""
        return self._jobs.job is not None

    def ask(self, asker: str, on: bool) -> None:
        """Note whether `asker` wants outlines. They are shown while anyone does."""
        (self._askers.add if on else self._askers.discard)(asker)
        if self.segments and not self._askers:
            self.point_at(None)

    def point_at(self, pixel: Pixel | None) -> None:
        """Follow the cursor to a pixel of the result. A segment that was turned to stays."""
        self._pixel, result = pixel, self._session.result
        segments = result.bag.at(pixel).tolist() if self._askers and pixel and result else []
        if segments != self.segments:
            self.segments, self._turned = segments, self._turned and self.segment in segments
            self._outline(self.segment if self._turned else next(iter(segments), None))

    def turn(self, steps: int) -> None:
        """Go on to another of the segments under the cursor."""
        if self.segment is not None:
            self._turned, place = True, self.segments.index(self.segment) + steps
            self._outline(self.segments[place % len(self.segments)])

    def _start_over(self) -> None:
        if self.segment is not None:
            self.segments = []
            self._outline(None)
        focused = self._session.labels.focused
        last, self._chunk = self._chunk, focused.chunk if focused else None
        self.point_at(self._pixel if self._chunk == last else None)  # It is a pixel of that chunk.

    def _outline(self, segment: int | None) -> None:
        old, self.segment, result = self.segment, segment, self._session.result
        if segment is None or result is None:
            self._jobs.cancel()
            self._overlays.clear(PREVIEW)
        elif segment != old:
            work = in_one_step("Drawing", lambda: _outlined(result.bag.mask(segment)))
            self._jobs.replace(work, lambda values: self._overlays.draw(PREVIEW, values))
        self.changed.emit()


def _outlined(mask: NDArray) -> NDArray:
    """1 inside the mask, and 2 along its border."""
    values = mask.astype(np.uint8)
    return values + outline(values)
