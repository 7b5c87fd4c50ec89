"""Keeps a viewer's layers and a session in step. It has no widgets."""

import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.results.queue import Place
from jsl_napari.files.images import read_image
from jsl_napari.project.classes import LabelClass
from jsl_napari.project.picture import Picture
from jsl_napari.project.project import Project
from jsl_napari.project.session import Session
from jsl_napari.ui.overlays import LABELS, MARKER, STROKES, Overlays
from jsl_napari.ui.removal_guard import RemovalGuard
from jsl_napari.ui.samples import SAMPLE, STARTER
from jsl_napari.ui.source import Source, as_layer, full_resolution

_PAUSE = 0.25  # Seconds without painting, after which the strokes are obeyed.
_LAYER_EVENTS = ("name", "scale", "translate", "rotate", "shear", "affine", "units")


class Workbench:
    """The image layers as sources, and the overlays on the current one.

    The viewer's events only leave a note. `tick` acts on it, when napari is not halfway through
    changing its layers.
    """

    sources_changed = Signal()
    clicked = Signal(tuple)  # The row and column of a click on the image.
    ticked = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = weakref.proxy(viewer)
        self.session = Session()
        self.overlays = Overlays(viewer.layers)
        self.sources: list[Source] = []
        self.source: Source | None = None
        self.own_project = self.session.project
        self._opened: list[Path] = []
        self._guard = RemovalGuard(self.viewer)
        self._unsynced = True
        self._painted_at: float | None = None
        for event in (viewer.layers.events.inserted, viewer.layers.events.removed):
            event.connect(self._note_change)
        viewer.dims.events.point.connect(self._note_change)
        viewer.mouse_drag_callbacks.append(self._on_mouse)
        self.session.picture_changed.connect(self._draw_strokes)
        self.session.strokes_replaced.connect(self._draw_strokes)
        self.session.classes_changed.connect(self._colour)
        self.session.result_changed.connect(self._draw_labels)

    @property
    def idle(self) -> bool:
        """Whether every change has been taken in, and no job is at work."""
        return not self._unsynced and self._painted_at is None and self.session.job is None

    def tick(self) -> None:
        """Catch up with the viewer, the brush and the jobs. Call this many times a second."""
        if self._unsynced:
            self._sync()
        if self._painted_at is not None and time.monotonic() - self._painted_at > _PAUSE:
            self._painted_at = None
            self.session.commit()
        self.session.poll()
        self.ticked.emit()

    def is_open(self, source: Source) -> bool:
        """Whether the source's layer is in the viewer."""
        return source.layer in self.viewer.layers

    def open_files(self, paths: Sequence[Path], axes: str | None = None) -> None:
        """Add image files as layers, read as the command line reads them."""
        images: dict[Path, NDArray] = {}
        problems: list[str] = []

        def read() -> None:
            for path in paths:
                try:
                    images[path] = read_image(path, axes)
                except JslError as error:
                    problems.append(str(error))

        def add(_: None) -> None:
            self._opened += images
            for path, pixels in reversed(images.items()):  # The first is to end up on top.
                self.viewer.add_layer(as_layer(pixels, path.stem))
            self._sync()
            if problems:
                more = f" {len(problems) - 1} more could not be read." * (len(problems) > 1)
                self.session.complain(problems[0] + more)

        self.session.with_file("Reading images", read, add)

    def files(self) -> list[Path]:
        """The files that images were read from, which no export may replace."""
        paths = [source.layer.source.path for source in self.sources]
        return [*self._opened, *map(Path, filter(None, paths))]

    def choose(self, source: Source | None) -> None:
        """Make `source` the input. A layer that was deleted comes back, with its strokes."""
        previous, self.source = self.source, source
        if source is not None:
            if not self.is_open(source):
                self.viewer.add_layer(source.layer)
            for other in self.sources:  # Images of the same size are likely channels of this one.
                if other is source or other.shape != source.shape:
                    other.layer.visible = other is source
            self.overlays.raise_over(source.layer)
        self._show()
        if source is not None:
            self.viewer.layers.selection.active = self.overlays.get(STROKES) or source.layer
            if previous is not None and previous.shape != source.shape:
                self.viewer.fit_to_view(layers=[source.layer])
        self.sources_changed.emit()

    def set_channel_axis(self, axis: int | None) -> None:
        """Read that axis of the current layer as channels, and any others as planes."""
        if self.source is not None:
            self.source.channel_axis = axis
            self._show()

    def paint(self, painted: LabelClass | None) -> None:
        """Hand the user the brush of that class, or the eraser."""
        if self.session.picture is None:
            return
        if self.overlays.get(STROKES) is None:
            self._draw_strokes()
        layer = self.viewer.layers.selection.active = self.overlays.get(STROKES)
        if layer is not None:
            layer.visible = True
            if painted is not None:
                layer.selected_label = painted.paint
            if painted is None or layer.mode not in ("fill", "polygon"):
                layer.mode = "erase" if painted is None else "paint"

    def mark(self, pixel: tuple[int, int] | None) -> None:
        """Draw a ring around one pixel, or take it away."""
        if pixel is None:
            if self.overlays.get(MARKER) is not None:
                self.overlays.draw(MARKER, np.empty((0, 2)))
        elif self.source is not None:
            size = min(max(self.source.shape) / 16, 40)
            self.overlays.draw(MARKER, np.array([pixel]), size=size, border_width=0.1)

    def next_place(self) -> None:
        """Go to the place most worth labelling, in any open image of the project."""
        sources: dict[Picture, Source] = {}
        for source in self.sources:
            if source.project is self.session.project and self.is_open(source):
                with suppress(JslError):  # An image past the limits has no places.
                    sources[source.picture_at(self.viewer.dims.point)] = source

        def go(picture: Picture, place: Place) -> None:
            source = sources[picture]
            if source in self.sources:  # It may have been deleted since.
                self.choose(source)
            if self.session.picture is picture:
                self._zoom_to(source, (place.row, place.column))
                title = source.project.classes.title(place.class_id)
                self.session.say(f"The model doubts whether the ringed spot is {title}.")

        self.session.next_place(list(sources), go)

    def _zoom_to(self, source: Source, pixel: tuple[int, int]) -> None:
        self.mark(pixel)
        marker, camera = self.overlays.get(MARKER), self.viewer.scene.camera
        if marker is not None:
            span = min(max(source.shape) / 2, 400)
            margin = np.minimum(0.4 * span, np.divide(source.shape, 2))  # Show image, not void.
            camera.zoom = min(self.viewer.canvas.size) / (span * np.abs(marker.scale).max())
            camera.center = marker.data_to_world(np.clip(pixel, margin, source.shape - margin))

    def _note_change(self, _: object = None) -> None:
        self._unsynced = True

    def _note_painting(self, _: object = None) -> None:
        self._painted_at = time.monotonic()

    def _sync(self) -> None:
        self.session.commit()
        known = [source.layer for source in self.sources]
        images = [x for x in self.viewer.layers if isinstance(x, Image) and x not in self.overlays]
        added = [self._add_source(layer) for layer in images if layer not in known]
        gone = [source for source in self.sources if not self.is_open(source)]
        self.sources = [source for source in self.sources if source not in gone or source.painted]
        for source in gone:
            if not source.painted:
                pictures = source.project.pictures
                pictures[:] = [p for p in pictures if p not in source.pictures.values()]
        if self.source in gone:
            self.session.cancel()
        if added or self.source in gone:
            still_open = [source for source in self.sources if source not in gone]
            self.choose(still_open[-1] if still_open else None)
        else:
            self._show()
            self.sources_changed.emit()
        self._unsynced = False

    def _add_source(self, layer: Image) -> Source:
        sample = layer.metadata.get(SAMPLE)
        source = Source(layer, self.own_project if sample is None else Project())
        self.sources.append(source)
        for name in _LAYER_EVENTS:
            getattr(layer.events, name).connect(self._note_change)
        layer.events.data.connect(self._on_new_pixels)
        if sample is not None:
            self._prepare_sample(source, sample)
        return source

    def _prepare_sample(self, source: Source, sample: dict[str, Any]) -> None:
        project = source.project
        if "model" in sample:
            self.session.load_model(sample["model"], project)
        for layer in [x for x in self.viewer.layers if x.metadata.get(STARTER) is sample]:
            picture = source.picture_at(self.viewer.dims.point)
            project.pictures.append(picture)
            project.classes.adopt(sample["classes"], ())
            project.add_strokes(picture, layer.data)
            project.commit([picture])
            self.viewer.layers.remove(layer)

    def _on_new_pixels(self, event: Any) -> None:
        """Keep the strokes if the shape is the same. Otherwise they stay with the old pixels."""
        layer = event.source
        for source in [source for source in self.sources if source.layer is layer]:
            if full_resolution(layer).shape == source.data.shape:
                source.data = full_resolution(layer)
                if source is self.source:
                    self.session.reread()
            else:
                source.layer = Image(source.data, name=f"{layer.name} before", rgb=source.rgb)
                self._note_change()

    def _show(self) -> None:
        source = self.source
        if source is None:
            self.session.show(self.own_project, None)
            return
        self.overlays.place(source.placement())
        try:
            self.session.show(source.project, source.picture_at(self.viewer.dims.point))
        except JslError as error:
            self.session.show(source.project, None)
            self.session.complain(str(error))

    def _draw_strokes(self) -> None:
        picture = self.session.picture
        if picture is None:
            self.overlays.remove()
            return
        old = self.overlays.get(STROKES)
        mode = "pan_zoom" if old is None else old.mode
        layer = self.overlays.draw(STROKES, picture.canvas)
        layer.mode = mode
        if old is None:
            layer.brush_size = 5
            # Undo and redo announce themselves only by set_data.
            for event in (layer.events.paint, layer.events.set_data, layer.events.labels_update):
                event.connect(self._note_painting)
            layer.events.data.connect(self._on_new_strokes)

    def _on_new_strokes(self, event: Any) -> None:
        """Take in an array that a script or another plugin has assigned to the strokes layer."""
        layer: Layer = event.source
        picture = self.session.picture
        if picture is not None and layer.data is not picture.canvas:
            if layer.data.shape == picture.shape:
                picture.canvas[:] = np.asarray(layer.data).clip(0)
            layer.data = picture.canvas
            self._note_painting()

    def _colour(self) -> None:
        self.overlays.colour(self.session.project.classes)

    def _draw_labels(self) -> None:
        if self.session.result is not None:
            self.overlays.draw(LABELS, self.session.result.labels)
        elif self.session.picture is not None:
            self.overlays.blank(self.session.picture.shape)

    def _on_mouse(self, _: ViewerModel, event: Any) -> Iterator[None]:
        start = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        still = np.abs(event.pos - start).max() < 4
        if still and self.source is not None and (pixel := self.source.pixel_at(event.position)):
            self.clicked.emit(pixel)


_workbenches: dict[int, Workbench] = {}


def workbench_of(viewer: ViewerModel) -> Workbench:
    """The viewer's workbench. It lasts as long as the viewer, so closing a dock loses nothing."""
    viewer = getattr(viewer, "__wrapped__", viewer)  # Widgets are given a proxy.
    if id(viewer) not in _workbenches:
        _workbenches[id(viewer)] = Workbench(viewer)
        weakref.finalize(viewer, _workbenches.pop, id(viewer))
    return _workbenches[id(viewer)]
