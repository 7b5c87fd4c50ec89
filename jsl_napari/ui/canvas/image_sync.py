"""Keeps the viewer's image layers and the session's images in step."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari.components import ViewerModel
from napari.layers import Image, Layer

from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.project.session.opener import SAMPLE, Opener, open_sample
from jsl_napari.project.session.session import Session
from jsl_napari.ui.canvas.camera import Camera
from jsl_napari.ui.canvas.image_layers import ProjectLayers, display_of
from jsl_napari.ui.canvas.layer_images import LayerImage, scale_of, stack_of
from jsl_napari.ui.canvas.overlays import Overlays
from jsl_napari.ui.canvas.user_layers import FileMeaning, UserLayers, give_scale_of_file, reading_of
from jsl_napari.ui.napari_compat import before_insertion

_EVENTS = ("name", "scale", "translate", "rotate", "shear", "affine", "units")
"""The events of an image layer that the project or our layers must follow."""


class ImageSync:
    """The user's layers join the project, and the project's files are shown in layers of ours.

    The viewer's events only leave a note. `sync` acts on it, when napari is not halfway through
    changing its layers.
    """

    def __init__(self, viewer: ViewerModel, session: Session, overlays: Overlays) -> None:
        self.current: LayerImage | None = None
        self._viewer, self._session, self._overlays = viewer, session, overlays
        self._project_layers = ProjectLayers(viewer, session.events)
        self._jobs = JobQueue(session.events, session.complain)  # Reads the chosen image.
        self._arriving = JobQueue(session.events, session.complain)  # Reads new layers' files.
        self._user_layers = UserLayers(viewer.layers, session.library)
        self._unsynced = True
        self._hidden: list[Layer] = []
        self._reading: Entry | None = None
        events = viewer.layers.events
        for event in (events.inserted, events.removed, viewer.dims.events.point):
            event.connect(self._note)
        before_insertion(viewer.layers, self._prepare)
        self._jobs.ended.connect(self._note)
        session.changed.connect(self._note)

    @property
    def busy(self) -> bool:
        """Whether a change is still to be taken in, or an image to be drawn."""
        reading = self._jobs.job or self._arriving.job or self._hidden
        return self._unsynced or bool(reading) or self._project_layers.busy

    @property
    def any_camera(self) -> Camera | None:
        """The camera over the image on show, whichever way it looks."""
        source, picture = self.current, self._session.picture
        if source is None or picture is None or picture.entry is not source.entry:
            return None
        return Camera(self._viewer, source, len(picture.shape))

    @property
    def camera(self) -> Camera | None:
        """That camera, if it shows a plane of the picture or volume."""
        return camera if (camera := self.any_camera) and camera.facing else None

    @property
    def pixels_per_dot(self) -> float:
        """How many of the image's pixels one of the screen's spans."""
        return camera.pixels_per_dot if (camera := self.camera) else 1

    @property
    def chosen(self) -> Entry | None:
        """The image that is on show, or is being read in order to be."""
        return self._reading if self._jobs.job is not None else self._session.entry

    @property
    def spare(self) -> list[Image]:
        """The user's image layers that are in no open project."""
        return [*filter(self._is_spare, self._viewer.layers)]

    def reveal(self) -> bool:
        """Show the layers that were just added, if any. Both in one turn would stall the window."""
        hidden, self._hidden = self._hidden, []
        for layer in hidden:
            layer.visible = self.current is not None and layer in self.current.layers
        return bool(hidden)

    def sync(self) -> None:
        """Take in what has happened to the viewer's layers and sliders, if anything."""
        if self._unsynced or self._user_layers.refilled:
            self._sync()
            self._unsynced = False

    def choose(self, picture: Picture, then: Callable[[LayerImage], object] = bool) -> None:
        """Show a plane, and pass its source to `then`. A deleted layer comes back."""
        entry, current = picture.entry, self.current
        self._jobs.cancel()

        def become(source: LayerImage) -> None:
            if entry in self._session.library.entries:
                self._become(source, picture.index)
                then(source)

        if (
            current is not None
            and current.entry is entry
            and self._project_layers.stack is entry.stack
        ):
            become(current)
        elif entry in self._user_layers.sources:
            become(self._user_layers.sources[entry])
        elif (project := self._session.library.entries.get(entry)) is not None:
            if entry.missing:
                self._put_away()
                self._session.show(project, picture)
            else:
                self._reading = entry
                work = in_one_step("Reading", lambda: display_of(entry.stack, entry.name))
                self._jobs.append(work, lambda made: become(self._project_layers.show(entry, made)))

    def take(self, layers: list[Image]) -> None:
        """Make one image of the user's layers, or of a sample's, and show it."""
        first = layers[0]
        with self._session.reporting():
            if sample := first.metadata.pop(SAMPLE, None):
                open_sample(self._session, entry := Entry(first.name, stack_of(layers)), sample)
                self._become(self._project_layers.adopt(entry, first), Picture.first(entry).index)
            elif first.source.path or self._arriving.job:  # In order, so the last stays on show.
                painted = [replace(entry) for entry in self._session.library.own.state.by_entry]
                work = in_one_step("Reading", reading_of(layers, painted))
                self._arriving.append(work, partial(self._take_read, layers))
            else:
                self._take_own(layers, FileMeaning.of(layers))

    def set_axes(self, entry: Entry, axes: str) -> None:
        """Read an image's axes in another way. Its marks stay with the old reading."""
        project, stack = self._session.library.entries[entry], replace(entry.stack, axes=axes)
        same = (e for e in project.entries if e.stack.array is stack.array and e.stack.axes == axes)
        if (twin := next(same, None)) is None:
            project.add([twin := replace(entry, stack=stack.with_channels(None))])
        self._user_layers.hand_over(entry, twin)
        if not project.marks_on(entry):
            project.remove(entry)
        self.choose(Picture.first(twin))

    def _note(self, *_: object) -> None:
        self._unsynced = True

    def _prepare(self, layer: Layer) -> None:
        """Keep a new layer in pixels apart from those with a unit of length, or napari warns.

        An image of the project would give way to a new one at the next tick. So it does now.
        """
        if (current := self.current) is None:
            return
        if current.scale.spacing:
            give_scale_of_file(layer)
        mixed = not layer.units[-1].is_compatible_with(current.layer.units[-1])
        if mixed and self._is_spare(layer) and current.layer in self._project_layers:
            self._session.show(self._session.library.own, None)
            self._put_away()
            self._overlays.place({}, layer.units)

    def _is_spare(self, layer: Layer) -> bool:
        ours = self._overlays, self._project_layers, self._user_layers
        return isinstance(layer, Image) and not any(layer in some for some in ours)

    def _take_read(self, layers: list[Image], reading: FileMeaning) -> None:
        if not all(layer in self.spare for layer in layers):
            return
        if not reading.is_of(layers):
            self.take(layers)
        elif reading.misread and reading.origin:
            self._replace(layers[0], reading.origin)
        else:
            self._take_own(layers, reading)

    def _replace(self, layer: Image, path: Path) -> None:
        """Add a file in place of the layer that misreads it, with any scale that the user gave."""
        session, stated = self._session, scale_of(layer, "YX")

        def rescale(_: object) -> None:
            for entry in (project := session.library.own).entries:
                if entry.origin == path and stated.spacing not in (None, entry.stack.spacing):
                    project.rescale(entry, stated)

        self._viewer.layers.remove(layer)
        Opener(session).add_images([path])
        session.with_file("Opening images", bool, rescale)  # In its turn, once the file is added.

    def _take_own(self, layers: list[Image], reading: FileMeaning) -> None:
        source = self._user_layers.add(layers, reading)
        for layer in layers:
            self._watch(layer)
        if scale_of(source.layer, source.axes).spacing is None and source.scale.spacing:
            source.show_scale(self._beside(source))
        # napari goes to the middle of a file's stack only if it is the viewer's first layer.
        unmoved = reading.origin and not any(source.picture_at(self._viewer.dims.point).index)
        self._become(source, Picture.first(source.entry).index if unmoved else None)
        if reading.notice:
            self._session.complain(reading.notice)

    def _watch(self, layer: Image) -> None:
        for name in _EVENTS:
            getattr(layer.events, name).connect(self._note)

    def _beside(self, source: LayerImage) -> list[Layer]:
        """The user's other layers."""
        ours = self._overlays, self._project_layers, source.layers
        return [layer for layer in self._viewer.layers if not any(layer in some for some in ours)]

    def _match_scales(self) -> None:
        """Pass a new pixel size from an image's layers to the project, or the other way."""
        projects = self._session.library.entries
        for source in dict.fromkeys([*self._user_layers.sources.values(), self.current]):
            if source is None or source.entry not in projects:
                continue
            if (scale := source.take_scale()) is not None:
                projects[source.entry].rescale(source.entry, scale)
            elif source.scale != source.entry.stack.scale:
                source.show_scale(self._beside(source))
            else:
                continue
            if source is self.current:
                self._place_all(source)
                self._fit(source)

    def _fit(self, source: LayerImage) -> None:
        Camera(self._viewer, source, 2 + source.entry.stack.has_depth).fit()

    def _place_all(self, shown: LayerImage) -> None:
        """Put our layers on `shown`, and other images in its unit: napari paints amiss in a mix."""
        self._overlays.place(shown.placement(), shown.layer.units)
        for source in self._user_layers.sources.values():
            if source is not shown:
                source.use_unit(shown.layer.units[-1])

    def _sync(self) -> None:
        session, layers = self._session, self._viewer.layers
        self._user_layers.follow()
        self._match_scales()
        new = self._user_layers.new_among(self.spare)
        for group in sorted(new, key=lambda group: any(x in layers.selection for x in group)):
            self.take(group)  # The last stays on show.
        current, entries = self.current, session.library.entries
        if current is not None and self._arriving.job is None:
            self._user_layers.lay_over(current, self._beside(current))
        shown = current.entry if current else session.entry
        if current and current.entry in entries and any(x in layers for x in current.layers):
            self._show(current)
        elif (current or (shown and shown not in entries)) and self._jobs.job is None:
            if still_open := [s for s in self._user_layers.sources.values() if s.layer in layers]:
                self._become(still_open[-1], None)
            else:
                self._put_away()
                session.show(session.library.own, None)

    def _put_away(self) -> None:
        self.current = None
        self._project_layers.clear()
        self._overlays.remove()
        self._user_layers.show_only(None)

    def _become(self, source: LayerImage, plane: tuple[int, ...] | None) -> None:
        previous, viewer = self.current, self._viewer
        if source is not previous:
            self._jobs.cancel()
            if source.layer not in self._project_layers:
                self._project_layers.clear()
            self._user_layers.show_only(source)
            self._place_all(source)  # First, or napari would warn of mixed units.
            for layer in source.layers:
                layer.visible = layer in viewer.layers
                if not layer.visible:
                    viewer.add_layer(layer)
                    self._hidden.append(layer)
                self._watch(layer)
            self.current = source
            self._overlays.raise_over(source.layers)
            camera = Camera(viewer, source, 3)
            if source.entry.stack.has_depth and source.spatial(3)[0] < -3 and not camera.in_3d:
                camera.turn(0)  # Or napari's 3D view and 3D brush would take channels for depths.
            sizes = [
                own and (own.entry.stack.volume_shape, own.scale, own.entry.stack.placement)
                for own in (previous, source)
            ]
            if sizes[0] != sizes[1]:
                self._fit(source)
        if plane is not None:
            source.turn_to(viewer, plane)
        self._show(source)

    def _show(self, source: LayerImage) -> None:
        session = self._session
        self._overlays.place(source.placement(), source.layer.units)
        session.show(
            session.library.entries[source.entry], source.picture_at(self._viewer.dims.point)
        )
