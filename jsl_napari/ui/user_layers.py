"""The user's own image layers, as images of the project."""

from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from napari.components import LayerList
from napari.layers import Image

from jsl_napari.project.library import Library
from jsl_napari.project.picture import Entry
from jsl_napari.project.storage.images import is_same
from jsl_napari.ui.source import Source, grouped, origin_of, stack_of


class UserLayers:
    """`sources` outlive their layers' place in the viewer, so deleting one loses no stroke."""

    def __init__(self, layers: LayerList, library: Library) -> None:
        self.sources: dict[Entry, Source] = {}
        self.refilled: set[Image] = set()
        """The layers that have been given other data since the last `follow`."""
        self._list, self._library = layers, library
        self._seen: WeakSet[Image] = WeakSet()

    def __contains__(self, layer: Image) -> bool:
        return any(layer in source.layers for source in self.sources.values())

    def new_among(self, layers: list[Image]) -> list[list[Image]]:
        """Those that have not been offered before, as the layers of one image each."""
        new = [layer for layer in layers if layer not in self._seen]
        self._seen.update(new)
        return grouped(new)

    def add(self, layers: list[Image]) -> Source:
        """Make one image of these layers. It may be one that was missing."""
        project, stack, origin = self._library.own, stack_of(layers), origin_of(layers[0])
        if entry := next((e for e in project.entries if e.missing and is_same(e, stack)), None):
            project.update(entry, entry.name, stack, origin)
        else:
            project.add([entry := Entry(layers[0].name, stack, origin)])
        for layer in layers:
            layer.events.data.connect(self._note_pixels)
        self.sources[entry] = Source.of(entry, layers)
        return self.sources[entry]

    def hand_over(self, old: Entry, new: Entry) -> None:
        """Let the layers of one image, if it has any, stand for another reading of them."""
        if source := self.sources.pop(old, None):
            self.sources[new] = Source.of(new, source.layers)

    def show_only(self, shown: Source | None) -> None:
        """Hide the layers of every other image."""
        for source in self.sources.values():
            for layer in source.layers:
                layer.visible = source is shown

    def follow(self) -> None:
        """Catch up with layers that were renamed, refilled or deleted, and removed images."""
        projects = self._library.entries
        for entry, source in list(self.sources.items()):
            if entry not in projects:
                for layer in self.sources.pop(entry).layers:
                    layer.visible = False
            elif self.refilled.intersection(source.layers):
                self._take_pixels(source)
            elif not any(layer in self._list for layer in source.layers):
                self._let_go(entry)
            elif entry.name != source.layer.name:
                projects[entry].update(entry, source.layer.name, entry.stack, entry.origin)
        self.refilled.clear()

    def _note_pixels(self, event: Any) -> None:
        self.refilled.add(event.source)

    def _let_go(self, entry: Entry) -> None:
        """An image without layers stays if it has marks, or its project a name."""
        project = self._library.entries[entry]
        if not project.marks_on(entry) and self._library.autosaves[project].path is None:
            project.remove(entry)

    def _take_pixels(self, source: Source) -> None:
        """Keep the marks if the size is the same. Otherwise they stay with the old pixels."""
        entry, old, stack = source.entry, source.entry.stack, None
        project = self._library.entries[entry]
        with suppress(ValueError):  # The channels no longer agree, or are past the limits.
            stack = stack_of(source.layers)
        if stack is not None and stack.sizes == old.sizes:
            project.update(entry, entry.name, replace(stack, axes=old.axes), entry.origin)
        else:
            project.update(entry, f"{entry.name} before", old, entry.origin)
            self._seen -= set(self.sources.pop(entry).layers)
            self._let_go(entry)
