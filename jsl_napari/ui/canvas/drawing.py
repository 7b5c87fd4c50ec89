"""Draws a session's labels and marks, and hands painted strokes back to it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import all_of
from jsl_napari.backend.corrections.edits import Region
from jsl_napari.backend.features.planes import MAX_PIXELS
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.sparse import SparseMap
from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.polygons import filled_mask, polygon_mask
from jsl_napari.project.session.session import Session
from jsl_napari.project.session.viewport import View, Viewport
from jsl_napari.ui.canvas.overlays import (
    DOUBT,
    LABELS,
    MARKER,
    MARKS,
    OBJECTS,
    OUTLINE,
    PINS,
    STROKES,
    Frame,
    Overlays,
    Role,
)
from jsl_napari.ui.napari_compat import before_shapes

VIEWS = {"Show labels": LABELS, "Show objects": OBJECTS, "Show doubt": DOUBT, "Image only": None}
"""The choices of what to lay over the image, by their titles."""
RESULTS = {LABELS: "labels", OBJECTS: "instances", DOUBT: "uncertainty"}
"""The attribute of a `Result` that each layer shows."""
_FAINTER = 0.4
"""Over objects, whose colours are not those of the classes, strokes keep this much opacity."""
_DOT_WAIT = 0.2
"""The most seconds that a click's dot waits for its labels, so that one frame draws both."""


class Drawing:
    """Fills our layers with one `Viewport` of the picture: all of it, unless it is very large.

    napari paints on the Strokes layer. Its difference from the last copy is the stroke, which goes
    to `Editor.paint`. A polygon or a filled outline is not painted, but `outlined`.
    """

    outlined = Signal(Region, int)
    """These pixels of the picture have been outlined with this paint value."""

    def __init__(self, session: Session, overlays: Overlays) -> None:
        self.view: Role | None = LABELS
        self.outlines = False
        """Whether labels and objects are drawn as outlines."""
        self._session, self._overlays, self._editor = session, overlays, Editor(session)
        self._jobs = [JobQueue(session.events, session.complain) for _ in range(3)]
        self._labels, self._pins, self._maps = self._jobs
        self._axis = 0
        self._pressed = False
        self._viewport: Viewport | None = None
        self._marks: Marks | None = None
        self._held_pins: Callable[[], object] | None = None  # Draws pins that wait for labels.
        self._canvas: NDArray | None = None  # The Strokes layer's data, except while we draw it.
        self._shadow: NDArray = np.zeros((0, 0), np.uint16)  # That, as it was last taken in.
        self._outline: tuple[NDArray, int] | None = None  # A mask and a paint, to be taken in.
        self._announced = False  # napari has told of a change that may not be taken in yet.
        session.changed.connect(self._draw_marks)
        session.classes_changed.connect(lambda: overlays.colour(session.project.classes))
        session.labels.labels_changed.connect(self._draw_labels)
        session.labels.preview_changed.connect(self._draw_previewed)
        session.labels.relabelled.connect(self._draw_relabelled)
        session.labels.jobs.ended.connect(self._draw_held_pins)
        session.labels.previewing.ended.connect(self._draw_held_pins)
        session.result_changed.connect(self._draw_result, priority=1)
        session.leaving_picture.connect(self._leave)
        session.undoing.connect(self._take_strokes)
        session.picture_changed.connect(self._forget, priority=1)
        overlays.colour(session.project.classes)

    @property
    def busy(self) -> bool:
        """Whether a stroke is still to be taken in, or something to be drawn."""
        return bool(self._announced or self._held_pins or any(jobs.job for jobs in self._jobs))

    def press(self) -> None:
        """A mouse button is down, so a stroke may be under way."""
        self._pressed = True

    def release(self) -> None:
        """The button is up. The stroke is taken in once napari has finished it."""
        self._pressed = False
        self._session.events.post(self._take_announced)

    def look(self, view: View) -> None:
        """Make sure that the layers cover `view`."""
        picture = self._session.picture
        if picture is None or (self._pressed and self._viewport is not None):
            return
        turned, self._axis = view.axis != self._axis, view.axis
        if (viewport := Viewport.around(view, picture.shape, self._viewport)) != self._viewport:
            self._take_strokes()
            self._viewport, self._marks = viewport, None
            self._draw_labels()
            self._draw_marks()
        elif turned:
            self._draw_pins()

    def show(self, view: Role | None) -> None:
        """Turn to one of the `VIEWS`."""
        strokes = self._overlays.get(STROKES)
        if strokes is not None and (view == OBJECTS) != (self.view == OBJECTS):
            strokes.opacity = min(strokes.opacity * _FAINTER ** (1 if view == OBJECTS else -1), 1)
        self.view = view
        self._overlays.work_with([view, *MARKS] if view else [])
        self._draw_result()

    def show_outlines(self, wanted: bool) -> None:
        """Draw labels and objects as outlines, which leave the image as it is; or filled."""
        self.outlines = wanted
        self._overlays.outline(wanted)

    def see_through(self, in_3d: bool) -> None:
        """Give no colour to the background or, `in_3d`, to the commonest class: it hides all."""
        ids, counts = np.zeros((2, 0), int)
        if in_3d and (labels := self._overlays.values(LABELS)) is not None:
            some = labels[*(slice(None, None, size // 16 + 1) for size in labels.shape)]
            ids, counts = np.unique(some[some != LABELS.empty], return_counts=True)
        project = self._session.project
        guessed = project.model.roles if project.model else {}
        clear = int(ids[counts.argmax()]) if len(ids) > 1 else project.classes.background(guessed)
        self._overlays.leave_out(clear)

    def prepare(self, pins: bool) -> None:
        """Add any layer that a tool needs and that is not there, since that is slow."""
        if self._overlays.get(STROKES) is None:
            self._marks = None
            self._draw_marks()
        if pins and self._viewport and self._marks is not None and not self._overlays.get(PINS):
            self._overlays.draw(PINS, self._outlining(self._viewport, self._marks)(), self._frame)

    @property
    def dot(self) -> int:
        """The radius of a click's dot, in the image's pixels."""
        return self._viewport.dot * self._viewport.step if self._viewport else 0

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._session.picture.shape if self._session.picture else (0, 0)

    @property
    def _frame(self) -> Frame:
        viewport = self._viewport
        return Frame(viewport.box.start, viewport.step) if viewport else Frame()

    def _leave(self) -> None:
        self._take_strokes()
        self._viewport = None

    def _forget(self) -> None:
        self._viewport = self._marks = self._canvas = self._held_pins = self._outline = None
        for jobs in self._jobs:
            jobs.cancel()
        self._overlays.result_frame = Frame((0,) * len(self._shape))
        self._overlays.blank(self._shape, keep=[STROKES] * (self._session.picture is not None))

    def _draw_labels(self) -> None:
        labels, viewport = self._session.labels, self._viewport
        self._labels.cancel()
        if viewport is None:
            return
        shown = labels.focused and labels.focused.task.plane.picture == self._session.picture
        if (coverage := labels.coverage) is not None and shown:
            ids = partial(coverage.ids, viewport.box, viewport.step)
            if len(viewport.box) == 2:
                self._show(LABELS, self._frame, ids())
            else:
                self._fetch(self._labels, LABELS, ids, self._frame)
            if coverage.pieces:
                self._draw_map()
        elif labels.previewed is not None:
            self._draw_previewed()
        elif self._overlays.get(LABELS) is None:  # Adding it now spares the first result the wait.
            self._show(LABELS, self._frame, np.full([2] * len(viewport.box), LABELS.empty))
        else:
            self._overlays.clear(LABELS)

    def _show(self, role: Role, frame: Frame, values: NDArray) -> None:
        self._overlays.draw(role, values, frame)
        self._draw_previewed()

    def _draw_previewed(self) -> None:
        """Draw the plane that has just been labelled over what the layers hold of the volume."""
        previewed, viewport = self._session.labels.previewed, self._viewport
        if previewed is None or viewport is None or not previewed.box.meets(viewport.box):
            return
        maps: dict[Role, NDArray] = {LABELS: previewed.result.labels}
        if self.view == DOUBT:
            maps[DOUBT] = previewed.result.uncertainty
        for role, values in maps.items():
            part = viewport.sample(values, previewed.box)
            self._overlays.patch(role, *part, self._frame, viewport.shape)

    def _draw_relabelled(self, box: Box, ids: NDArray) -> None:
        if (viewport := self._viewport) is not None and box.meets(viewport.box):
            self._overlays.patch(LABELS, *viewport.sample(ids, box), self._frame, viewport.shape)
            self._session.events.call_later(0, self._draw_held_pins)

    def _draw_result(self) -> None:
        if (focused := self._session.labels.focused) is None:
            self._overlays.blank(self._shape, keep=[LABELS, OUTLINE, MARKER, *MARKS])
        else:
            self._overlays.result_frame = Frame(focused.chunk.window.start)
        self._draw_map()

    def _draw_map(self) -> None:
        """Draw the objects or the doubt, if shown: of the result, or of a volume's many chunks."""
        labels, view, viewport = self._session.labels, self.view, self._viewport
        self._maps.cancel()
        if view not in (OBJECTS, DOUBT):
            return
        if labels.focused is None or labels.coverage is None:
            self._draw_previewed()
            return
        name, frame = RESULTS[view], self._overlays.result_frame
        make = partial(getattr, labels.focused.result, name)
        if labels.coverage.pieces and viewport is not None:
            make, frame = partial(labels.coverage.map, name, viewport), self._frame
        self._fetch(self._maps, view, make, frame)

    def _fetch(self, jobs: JobQueue, role: Role, make: Callable[[], NDArray], frame: Frame) -> None:
        """Make a layer's map in a job, since a volume's would hold up the window."""

        def made() -> NDArray:
            values = make()
            return values.astype(role.dtype_for(values), copy=False)

        jobs.append(in_one_step("Drawing", made), partial(self._show, role, frame))

    def _draw_marks(self) -> None:
        session, viewport, old = self._session, self._viewport, self._marks
        if viewport is None or session.picture is None:
            return
        marks = self._marks = session.project.state.marks_of(session.picture)
        if old is None or marks.strokes.blocks != old.strokes.blocks:
            self._draw_strokes(marks.strokes, viewport, anew=old is None)
        pins, old_pins = (marks.edits, marks.clicks), old and (old.edits, old.clicks)
        if pins != old_pins or (marks.edits and marks is not old):
            self._draw_pins()

    def _draw_pins(self) -> None:
        viewport, marks = self._viewport, self._marks
        self._pins.cancel()
        self._held_pins = None
        if viewport and marks is not None and (marks.edits or marks.clicks):
            work = in_one_step("Drawing", self._outlining(viewport, marks))
            self._pins.append(work, partial(self._hold_pins, self._frame))
            self._session.events.call_later(_DOT_WAIT, self._draw_held_pins)
        else:
            self._overlays.clear(PINS)

    def _outlining(self, viewport: Viewport, marks: Marks) -> Callable[[], NDArray]:
        """A slow call that gives the Pins layer's map, for the side that the user looks from."""
        picture = self._session.picture
        return partial(viewport.pins, marks, self._axis, picture.aspect if picture else 1)

    def _hold_pins(self, frame: Frame, drawn: NDArray) -> None:
        self._held_pins = partial(self._overlays.draw, PINS, drawn, frame)
        self._draw_held_pins()

    def _draw_held_pins(self) -> None:
        """Draw the pins, unless their labels are on the way and `_DOT_WAIT` has not run out."""
        session, draw = self._session, self._held_pins
        coming = session.labels.jobs.job or session.labels.previewing.job
        waiting = coming and session.events.is_pending(self._draw_held_pins)
        if draw is not None and not waiting:
            self._held_pins = None
            draw()

    def _draw_strokes(self, strokes: SparseMap, viewport: Viewport, anew: bool) -> None:
        wanted, old = strokes.shrunk(viewport.box, viewport.step), self._overlays.get(STROKES)
        if not anew and np.array_equal(wanted, self._shadow):
            return
        brush = _brush_for(wanted.shape)
        resized = brush != _brush_for(self._shadow.shape) and viewport.box == all_of(strokes.shape)
        mode, self._shadow, self._canvas = "pan_zoom" if old is None else old.mode, wanted, None
        if old is not None:  # Ending a gesture puts pixels back, so it must be on the old data.
            old.mode = "pan_zoom"
        layer = self._overlays.draw(STROKES, wanted, self._frame)
        layer.mode, self._canvas = mode, layer.data
        if old is None or resized:
            layer.brush_size = brush
        if old is None:
            layer.opacity *= _FAINTER if self.view == OBJECTS else 1
            before_shapes(layer, partial(self._take_shape, layer))
            layer.events.paint.connect(self._take_painting)
            layer.events.labels_update.connect(self._take_announced)
            layer.events.set_data.connect(self._take_undoing)
            layer.events.data.connect(self._take_array)

    def _take_strokes(self) -> None:
        if self._viewport is None or self._canvas is None:
            return
        canvas = self._canvas.reshape(self._shadow.shape)
        if self._outline is not None:
            (mask, paint), self._outline = self._outline, None
            mask |= canvas != self._shadow  # The brush's line round what it has encircled.
            canvas[:] = self._shadow
            if layer := self._overlays.get(STROKES):
                layer.refresh(extent=False)
            self.outlined.emit(self._viewport.region(mask), paint)
        elif patch := self._viewport.difference(self._shadow, canvas):
            self._shadow[:] = canvas
            self._editor.paint(patch)

    def _take_shape(self, layer: Any, points: Any, paint: int, fill: bool) -> bool:
        """Note a polygon, or a fill within an outline. False if it is to be painted as a stroke."""
        viewport, canvas = self._viewport, self._canvas
        if viewport is None or canvas is None or not paint or layer.n_edit_dimensions != 2:
            return False
        if self._outline is not None:  # A fill is repeated for as long as the mouse moves.
            return True
        strokes = canvas.reshape(self._shadow.shape)
        places = (np.round if fill else np.trunc)(points).astype(int)
        places = places[:, [0, -2, -1][-strokes.ndim :]]
        within = (places[0] >= 0) & (places[0] < strokes.shape)
        if fill and within.all():
            mask = filled_mask(strokes, places[0], paint, self._axis, round(layer.brush_size))
        elif not fill and len(places) > 2 and (strokes.ndim == 2 or within[self._axis]):
            mask = polygon_mask(places, strokes.shape, self._axis)
        else:
            return False
        if mask is None or not 0 < np.count_nonzero(mask) * viewport.step**2 <= MAX_PIXELS:
            return False
        self._outline, self._announced = (mask, paint), True
        self._session.events.post(self._take_announced)
        return True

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
    return min(max(round(max(shape[-2:]) / 130), 2), 24)
