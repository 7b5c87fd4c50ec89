"""Everything that ties one viewer to one session. It has no widgets.

The dock's timer calls `Controller.tick`, which reads the viewer's state and then drains the
session's `EventQueue`. Everything else follows by signals.
"""

import weakref
from contextlib import suppress
from functools import partial
from operator import add

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import all_of
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.state import State
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.exporter import Exporter
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.opener import Opener
from jsl_napari.project.session.outlining import Outlining
from jsl_napari.project.session.session import Session
from jsl_napari.project.session.viewport import View
from jsl_napari.project.storage.last_view import LastView, named
from jsl_napari.ui.canvas.camera import Camera
from jsl_napari.ui.canvas.drawing import VIEWS, Drawing
from jsl_napari.ui.canvas.image_sync import ImageSync
from jsl_napari.ui.canvas.mouse import Mouse
from jsl_napari.ui.canvas.outline_layer import OutlineLayer
from jsl_napari.ui.canvas.overlays import LABELS, MARKER, STROKES, Frame, Overlays
from jsl_napari.ui.canvas.saving import Saving
from jsl_napari.ui.canvas.segment_preview import Preview
from jsl_napari.ui.canvas.stage_layers import StageLayers
from jsl_napari.ui.canvas.tools import Tool, Tools
from jsl_napari.ui.napari_compat import guard_3d_status, guard_layer_removal, unwrapped

_RING = 36
"""The diameter of the ring that marks a pixel, in screen pixels. A larger one hides more."""


class Controller:
    """Holds the session and the parts of the canvas, for the docks to use.

    The signals `clicked` and `hovered` give a pixel of the session's result.
    """

    ticked = Signal()
    """Emitted many times a second, for widgets that show progress or wait to be in sight."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = weakref.proxy(viewer)
        self.session = session = Session()
        self.editor = Editor(session)
        self.opener = Opener(session)
        self.exporter = Exporter(session)
        self.overlays = Overlays(viewer.layers)
        self.images = ImageSync(self.viewer, session, self.overlays)
        self.drawing = Drawing(session, self.overlays)
        self.tools = Tools(self.viewer, session, self.overlays, self.drawing)
        self.preview = Preview(session, self.overlays)
        self.outlining = Outlining(session)
        self._outline = OutlineLayer(session, self.overlays, self.outlining)
        self._mouse = Mouse(
            self.viewer,
            session,
            self.images,
            self.overlays,
            self.drawing,
            self.tools,
            self.preview,
            self.outlining,
        )
        self._mouse.started.connect(self.ring)
        self._mouse.boxed.connect(self._outline.show_box)
        self.clicked, self.hovered = self._mouse.clicked, self._mouse.hovered
        self._saving = Saving(session, self.images, self.overlays)
        self.stages = StageLayers(self.viewer, session, self.images, self.overlays, self.tools)
        self.clicked.connect(self.stages.click)
        guard_layer_removal(self.viewer)
        guard_3d_status(self.viewer)
        viewer.dims.events.ndisplay.connect(self._note_ndisplay, position="first")
        self._view: View | None = None
        self.in_3d = False
        """Whether napari's 3D view shows a volume, with our layers."""
        self._canvas_size = (0, 0)
        self._entry: Entry | None = None
        self._asked_about: State | None = None  # The state in which Next put its ring.
        session.changed.connect(self._drop_answered)
        session.sent_to.connect(self._go)
        session.picture_changed.connect(self._on_picture)

    @property
    def idle(self) -> bool:
        """Whether every change has been taken in, worked through, drawn and saved."""
        parts = self.images, self.drawing, self.preview, self.outlining, self._outline, self.stages
        return self.session.idle and not (self.overlays.queue or any(part.busy for part in parts))

    @property
    def camera(self) -> Camera | None:
        """The camera over the image on show, if it shows a plane of the picture or volume."""
        return self.images.camera

    @property
    def pixels_per_dot(self) -> float:
        """How many of the image's pixels one of the screen's spans."""
        return self.images.pixels_per_dot

    def tick(self) -> None:
        """Catch up with the viewer and with the jobs. Call this many times a second."""
        if self.images.reveal():
            return
        if self.overlays.queue:  # Alone in its turn, so that a frame is drawn before the next.
            self.overlays.queue.step()
            return
        # In this order: a new image moves the camera, and its layer takes the brush's place.
        self.images.sync()
        self._look()
        self.tools.sync()
        self._note_view()
        if self.session.job is None and not self.drawing.busy:
            self.overlays.renew_thumbnails()
        self.session.events.drain()
        self.stages.sync(self.in_3d)
        self.ticked.emit()

    def attend(self, attended: bool) -> None:
        """Take up the work when the dock opens, and drop it when the dock closes."""
        self._mouse.enabled = attended
        if (layer := self.overlays.get(STROKES)) is not None:
            layer.editable = attended
        if attended:
            self.session.relabel()
        else:
            self.tools.use(Tool.LOOK)
            self.session.pause()
            self.images.reveal()
            while self.overlays.queue:
                self.overlays.queue.step()

    def close(self) -> None:
        """Finish saving, and let other windows have the projects."""
        self.session.pause()
        with suppress(RuntimeError):  # Python is ending, which does both.
            self.session.library.close()

    def turn(self, steps: int) -> None:
        """Go on to another outline, or to another of the segments under the cursor."""
        self._mouse.turn(steps)

    def mark(self, pixel: Pixel | None) -> None:
        """Ring one pixel of the result, or take the ring away."""
        start = self.overlays.result_frame.start
        self.ring(pixel and tuple(map(add, pixel, start)))

    def ring(self, pixel: Pixel | None) -> None:
        """Ring one pixel of the picture, or take the ring away."""
        self._asked_about = None
        if pixel is None:
            self.overlays.clear(MARKER)
        else:
            frame, size = Frame((0,) * len(pixel)), _RING * self.pixels_per_dot
            self.overlays.draw(MARKER, np.array([pixel], float), frame, size=size)

    def _look(self) -> None:
        """Tell the layers and the labelling which part of the picture the camera shows."""
        camera, picture, plane = self.images.any_camera, self.session.picture, self.session.plane
        was_in_3d, self.in_3d = self.in_3d, bool(camera and camera.in_3d)
        self.overlays.suspend(camera is not None and not (camera.facing or self.in_3d))
        if camera is None or picture is None or plane is None or self.overlays.suspended:
            return
        if self.in_3d:
            view = View.of(plane, picture)
        else:
            size, self._canvas_size = self._canvas_size, self.viewer.canvas.size
            whole = self._view and self._view.box == self._view.across(all_of(picture.shape))
            if size != self._canvas_size and whole:
                camera.fit()  # A dock has taken or given room.
            view = View(camera.view, camera.axis)
        self.drawing.look(view)
        if view != self._view:
            self._view = view
            self.session.look(view)
        self.drawing.see_through(self.in_3d)
        if self.in_3d and not was_in_3d:
            self.tools.use(Tool.LOOK)  # Dragging turns the volume.

    def _on_picture(self) -> None:
        project = self.session.project
        last, self._entry, old, self._view = self._entry, self.session.entry, self._view, None
        camera = self.images.any_camera
        if old and camera and camera.axes < len(old.box) and not camera.facing:
            camera.turn(0)  # Only a volume has other sides.
        self._look()
        switched = old and camera and camera.axes != len(old.box)
        if self._entry is not last or switched:  # A new layer has taken the brush's place.
            own = project is self.session.library.own
            has_classes = own or any(c.name for c in project.classes)  # Or a model brings them.
            starting = project.model is None and not project.state.marks and has_classes
            empty_handed = self.tools.current is Tool.LOOK
            self.tools.use(Tool.BRUSH if starting and empty_handed else self.tools.current)

    def _note_ndisplay(self, _: object) -> None:
        """Before napari redraws in 3D, where it would warn of outlines."""
        self.overlays.fill_in_3d(self.viewer.dims.ndisplay == 3)

    def _note_view(self) -> None:
        """Tell the project's autosave where the user is."""
        session, view, drawing = self.session, self._view, self.drawing
        plane, autosave = session.plane, session.library.autosaves.get(session.project)
        if view is None or plane is None or autosave is None or self.images.busy:
            return
        if plane.entry in (namesakes := named(session.project, plane.entry.name)):
            where = namesakes.index(plane.entry), plane.index, view.box.start, view.box.stop
            overlay = drawing.view.name if drawing.view else ""
            how = view.axis, overlay, drawing.outlines, self.tools.paint
            autosave.note_view(LastView(plane.entry.name, *where, *how))

    def _go(self, picture: Picture, place: Pixel | LastView | None) -> None:
        if isinstance(place, LastView):
            self.images.choose(picture, partial(self._return_to, place))
        else:
            self.images.choose(picture, partial(self._zoom_to, place) if place else bool)

    def _return_to(self, last: LastView, _: object) -> None:
        """Show what a project's `last` view showed, as far as that still makes sense."""
        overlays = {role.name: role for role in VIEWS.values() if role}
        self.drawing.show(overlays.get(last.overlay, LABELS))
        self.drawing.show_outlines(last.outlines)
        if chosen := self.session.project.classes.by_paint(last.paint):
            self.tools.choose(chosen, self.tools.current)
        camera, picture = self.images.any_camera, self.session.picture
        if not (camera and picture and camera.axes == len(last.start) == len(last.stop)):
            return
        box = Box.between(last.start, last.stop).overlap(all_of(picture.shape))
        if camera.axes == 3 and last.axis in range(3):
            camera.turn(last.axis)
        if camera.facing and box.size:
            camera.show(box)

    def _zoom_to(self, pixel: Pixel, _: object) -> None:
        if (camera := self.images.any_camera) is None or camera.axes != len(pixel):
            return
        if not camera.facing:
            camera.turn(0)
        camera.close_in_on(pixel)
        self.ring(pixel)
        self._asked_about = self.session.project.state

    def _drop_answered(self) -> None:
        if self._asked_about and self._asked_about.marks is not self.session.project.state.marks:
            self.ring(None)


_controllers: dict[int, Controller] = {}


def controller_of(viewer: ViewerModel) -> Controller:
    """The viewer's controller. It lasts as long as the viewer, so closing a dock loses nothing."""
    viewer = unwrapped(viewer)
    if id(viewer) not in _controllers:
        _controllers[id(viewer)] = Controller(viewer)
        weakref.finalize(viewer, _controllers.pop, id(viewer))
    return _controllers[id(viewer)]
