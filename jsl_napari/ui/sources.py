"""Keeps the viewer's image layers and the session's images in step."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from napari.components import ViewerModel
from napari.layers import Image

from jsl_napari.project.jobs import Lane, in_one_step
from jsl_napari.project.picture import Entry, Picture
from jsl_napari.project.session import Session
from jsl_napari.project.storage.images import is_same
from jsl_napari.ui.layers import display_of
from jsl_napari.ui.overlays import Overlays
from jsl_napari.ui.samples import SAMPLE, open_sample
from jsl_napari.ui.showcase import Showcase
from jsl_napari.ui.source import Source, grouped, origin_of, stack_of

_EVENTS = ("name", "scale", "translate", "rotate", "shear", "affine", "units")


class Sources:
    """The user's layers join the project, and the project's files are shown in the showcase.

    The viewer's events only leave a note. `poll` acts on it, when napari is not halfway through
    changing its layers.
    """

    def __init__(self, viewer: ViewerModel, session: Session, overlays: Overlays) -> None:
        self.current: Source | None = None
        self._viewer, self._session, self._overlays = viewer, session, overlays
        self._showcase, self._lane = Showcase(viewer), Lane(session.complain)
        self._own: dict[Entry, Source] = {}
        self._seen: WeakSet[Image] = WeakSet()
        self._refilled: set[Image] = set()
        self._unsynced = True
        events = viewer.layers.events
        for event in (events.inserted, events.removed, viewer.dims.events.point):
            event.connect(self._note)
        session.changed.connect(self._note)

    @property
    def busy(self) -> bool:
        """Whether a change is still to be taken in, or an image to be drawn."""
        return self._unsynced or self._lane.job is not None or self._showcase.busy

    @property
    def spare(self) -> list[Image]:
        """The user's image layers that are in no open project."""
        used = [layer for source in self._own.values() for layer in source.layers]
        ours = self._overlays, self._showcase, used
        images = (layer for layer in self._viewer.layers if isinstance(layer, Image))
        return [layer for layer in images if not any(layer in some for some in ours)]

    def poll(self) -> None:
        """Catch up with the viewer."""
        if self._unsynced:
            self._sync()
            self._unsynced = False
        if self._lane.job is not None:
            self._lane.poll()
            self._unsynced = self._lane.job is None
        self._showcase.poll()

    def choose(self, picture: Picture, then: Callable[[Source], object] = bool) -> None:
        """Show a picture, and pass its source to `then`. A deleted layer comes back."""
        entry, current = picture.entry, self.current
        self._lane.cancel()

        def become(source: Source) -> None:
            if entry in self._session.library.entries:
                self._become(source, picture.plane)
                then(source)

        if current is not None and current.entry is entry and self._showcase.stack is entry.stack:
            become(current)
        elif entry in self._own:
            become(self._own[entry])
        elif (project := self._session.library.entries.get(entry)) is not None:
            if entry.missing:
                self._put_away()
                self._session.show(project, picture)
            else:
                work = in_one_step("Reading", lambda: display_of(entry.stack, entry.name))
                self._lane.append(work, lambda made: become(self._showcase.show(entry, made)))

    def take(self, layers: list[Image]) -> None:
        """Make one image of the user's layers, and show it. It may be one that was missing."""
        session, first = self._session, layers[0]
        with session.reporting():
            entry, project = (
                Entry(first.name, stack_of(layers), origin_of(first)),
                session.library.own,
            )
            lost = (e for e in project.entries if e.missing and is_same(e, entry.stack))
            if SAMPLE in first.metadata:
                open_sample(session, entry, first.metadata.pop(SAMPLE))
                self._become(self._showcase.adopt(entry, first), None)
                return
            if found := next(lost, None):
                project.update(found, found.name, entry.stack, entry.origin)
                entry = found
            else:
                project.add([entry])
            self._own[entry] = Source.of(entry, layers)
            for layer in layers:
                layer.events.data.connect(self._note_pixels)
            self._become(self._own[entry], None)

    def set_axes(self, entry: Entry, axes: str) -> None:
        """Read an image's axes in another way. Its marks stay with the old reading."""
        project, stack = self._session.library.entries[entry], replace(entry.stack, axes=axes)
        same = (e for e in project.entries if e.stack.array is stack.array and e.stack.axes == axes)
        if (twin := next(same, None)) is None:
            project.add([twin := replace(entry, stack=stack.with_channels(None))])
        if source := self._own.pop(entry, None):
            self._own[twin] = Source.of(twin, source.layers)
        if not project.marks_on(entry):
            project.remove(entry)
        self.choose(Picture.first(twin))

    def _note(self, *_: object) -> None:
        self._unsynced = True

    def _note_pixels(self, event: Any) -> None:
        self._refilled.add(event.source)
        self._note()

    def _sync(self) -> None:
        session, layers, entries = self._session, self._viewer.layers, self._session.library.entries
        for entry, source in list(self._own.items()):
            if entry not in entries:
                del self._own[entry]
                for layer in source.layers:
                    layer.visible = False
            elif self._refilled.intersection(source.layers):
                self._take_pixels(source)
            elif not any(layer in layers for layer in source.layers):
                self._let_go(entry)
            elif entry.name != source.layer.name:
                entries[entry].update(entry, source.layer.name, entry.stack, entry.origin)
        self._refilled.clear()
        new = [layer for layer in self.spare if layer not in self._seen]
        self._seen.update(new)
        for group in grouped(new):
            self.take(group)
        current, entries = self.current, session.library.entries
        shown = current.entry if current else session.entry
        if current and current.entry in entries and any(x in layers for x in current.layers):
            self._show(current)
        elif (current or (shown and shown not in entries)) and self._lane.job is None:
            if still_open := [source for source in self._own.values() if source.layer in layers]:
                self._become(still_open[-1], None)
            else:
                self._put_away()
                session.show(session.library.own, None)

    def _let_go(self, entry: Entry) -> None:
        """An image whose layers were deleted stays if it has marks, or its project a name."""
        library = self._session.library
        project = library.entries[entry]
        if not project.marks_on(entry) and library.autosaves[project].path is None:
            project.remove(entry)

    def _take_pixels(self, source: Source) -> None:
        """Keep the marks if the size is the same. Otherwise they stay with the old pixels."""
        entry, project = source.entry, self._session.library.entries[source.entry]
        old = entry.stack
        stack = None
        with suppress(ValueError):  # The channels no longer agree, or are past the limits.
            stack = stack_of(source.layers)
        if stack is not None and stack.array.shape == old.array.shape:
            project.update(entry, entry.name, replace(stack, axes=old.axes), entry.origin)
        else:
            project.update(entry, f"{entry.name} before", old, entry.origin)
            del self._own[entry]
            self._seen -= set(source.layers)
            self._let_go(entry)

    def _put_away(self) -> None:
        self.current = None
        self._showcase.clear()
        self._overlays.remove()
        for source in self._own.values():
            for layer in source.layers:
                layer.visible = False

    def _become(self, source: Source, plane: tuple[int, ...] | None) -> None:
        previous, viewer = self.current, self._viewer
        if source is not previous:
            self._lane.cancel()
            if source.layer not in self._showcase:
                self._showcase.clear()
            for other in (*self._own.values(), source):
                for layer in other.layers:
                    layer.visible = other is source
            for layer in source.layers:
                if layer not in viewer.layers:
                    viewer.add_layer(layer)
                for name in _EVENTS:
                    getattr(layer.events, name).connect(self._note)
            self.current = source
            self._overlays.raise_over(source.layers)
            if previous is None or previous.entry.stack.shape != source.entry.stack.shape:
                viewer.fit_to_view(layers=source.layers)
        if plane is not None:
            source.turn_to(viewer, plane)
        self._show(source)

    def _show(self, source: Source) -> None:
        session = self._session
        self._overlays.place(source.placement())
        session.show(
            session.library.entries[source.entry], source.picture_at(self._viewer.dims.point)
        )
