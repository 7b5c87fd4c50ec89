"""The user's own image layers, as images of the project."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from napari.components import LayerList
from napari.layers import Image, Labels, Layer

from jsl_napari.files.stack import Stack
from jsl_napari.project.library import Library
from jsl_napari.project.picture import Entry
from jsl_napari.project.storage.images import is_same
from jsl_napari.ui.layer_images import (
    axes_showing,
    channel_names,
    grouped,
    is_unplaced,
    scale_of,
    stack_of,
)
from jsl_napari.ui.opened_layers import Reading
from jsl_napari.ui.source import Source


class UserLayers:
    """`sources` outlive their layers' place in the viewer, so deleting one loses no stroke."""

    def __init__(self, layers: LayerList, library: Library) -> None:
        self.sources: dict[Entry, Source] = {}
        self.refilled: set[Image] = set()
        """The layers that have been given other data since the last `follow`."""
        self._list, self._library = layers, library
        self._seen: WeakSet[Layer] = WeakSet()
        self._renamed: set[Image] = set()

    def __contains__(self, layer: Image) -> bool:
        return any(layer in source.layers for source in self.sources.values())

    def new_among(self, layers: list[Image]) -> list[list[Image]]:
        """Those that have not been offered before, as the layers of one image each."""
        new = [layer for layer in layers if layer not in self._seen]
        self._seen.update(new)
        return grouped(new)

    def add(self, layers: list[Image], reading: Reading) -> Source:
        """Make one image of these layers. It may be one that was missing, or a file that it has."""
        project, stack, origin = self._library.own, reading.stack, reading.origin
        if entry := next((e for e in project.entries if _is_again(e, stack)), None):
            self._hide(entry)
            project.update(entry, entry.name, stack, origin)
        else:
            project.add([entry := Entry(_name_of(layers, stack.channel_names), stack, origin)])
        if (stated := scale_of(layers[0], reading.axes)).spacing not in (None, stack.spacing):
            project.rescale(entry, stated)
        if stack.path is not None:
            for layer in layers:
                layer.axis_labels = tuple(reading.axes)
        for layer in layers:
            layer.events.data.connect(self._note_pixels)
            layer.events.name.connect(self._note_name)
        self.sources[entry] = Source(entry, layers, reading.axes)
        return self.sources[entry]

    def hand_over(self, old: Entry, new: Entry) -> None:
        """Let the layers of one image stand for another reading of it, if they can show that."""
        source = self.sources.get(old)
        if source and (axes := axes_showing(new.stack, source.layers)):
            self.sources[new] = Source(new, self.sources.pop(old).layers, axes)

    def lay_over(self, source: Source, others: Sequence[Layer]) -> None:
        """Give new Labels layers of an image's size, and without a place, its file's scale."""
        stack, image = source.entry.stack, source.layer
        for layer in others:
            if isinstance(layer, Labels) and layer not in self._seen:
                self._seen.add(layer)
                shape = tuple(layer.level_shapes[0])
                fits = shape in (stack.shape, (*stack.planes, *stack.shape))
                if fits and stack.path is not None and stack.spacing and is_unplaced(layer):
                    axes = [*source.plane_axes, -2, -1][-layer.ndim :]
                    layer.scale = image.scale[axes]
                    layer.units = [image.units[axis] for axis in axes]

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
                self._hide(entry)
                continue
            if self._renamed.intersection(source.layers):
                self._take_names(source)
            if self.refilled.intersection(source.layers):
                self._take_pixels(source)
            elif not any(layer in self._list for layer in source.layers):
                self._let_go(entry)
        self.refilled.clear()
        self._renamed.clear()

    def _note_pixels(self, event: Any) -> None:
        self.refilled.add(event.source)

    def _note_name(self, event: Any) -> None:
        self._renamed.add(event.source)

    def _hide(self, entry: Entry) -> None:
        """The image's layers, if it has any, no longer stand for it."""
        if source := self.sources.pop(entry, None):
            for layer in source.layers:
                layer.visible = False

    def _let_go(self, entry: Entry) -> None:
        """An image without layers stays if it has marks, or its project a name."""
        project = self._library.entries[entry]
        if not project.marks_on(entry) and self._library.autosaves[project].path is None:
            project.remove(entry)

    def _take_names(self, source: Source) -> None:
        """Layers name an image, and its channels unless a file does."""
        entry, stack = source.entry, source.entry.stack
        names = channel_names(source.layers)
        if len(source.layers) > 1 and stack.path is None and names != stack.stored_names:
            stack = replace(stack, scale=entry.stated_scale, stored_names=names)
        name = _name_of(source.layers, stack.channel_names)
        self._library.entries[entry].update(entry, name, stack, entry.origin)

    def _take_pixels(self, source: Source) -> None:
        """Keep the marks if the size is the same. Otherwise they stay with the old pixels."""
        entry, old, stack = source.entry, source.entry.stack, None
        project = self._library.entries[entry]
        with suppress(ValueError):  # The axes or channels no longer agree, or are past the limits.
            stack = stack_of(source.layers, source.axes)
        if stack is not None and entry.fits(stack) and stack.channels == old.channels:
            stack = replace(stack, scale=entry.stated_scale, stored_names=old.stored_names)
            project.update(entry, entry.name, stack, entry.origin)
        else:
            project.update(entry, f"{entry.name} before", old, entry.origin)
            self._seen -= set(self.sources.pop(entry).layers)
            self._let_go(entry)


def _is_again(entry: Entry, stack: Stack) -> bool:
    """Whether `stack` is an image that was missing, or the very file that `entry` is."""
    if entry.missing:
        return is_same(entry, stack)
    if entry.stack.path is None or stack.path is None or not entry.fits(stack):
        return False
    return entry.files[0].resolve() == stack.files[0].resolve()


def _name_of(layers: list[Image], channels: tuple[str, ...]) -> str:
    """The first layer's name, less the channel that our reader puts after the file's."""
    return str(layers[0].name).removesuffix(f": {channels[0] or 'channel 0'}")
