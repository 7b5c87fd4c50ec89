"""The user's own image layers, as images of the project.

A layer that was read from a file must mean what that file means to Add images. But napari's own
reader gives bare pixels: no axes, names or pixel size, not upright, and with a palette's indices
in place of its colours. So the file is opened again, and compared with the layer.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
from dask.base import tokenize
from napari.components import LayerList
from napari.layers import Image, Labels, Layer

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import read, read_sample
from jsl_napari.files.folders import is_folder
from jsl_napari.files.lazy import chunk_boxes
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry, with_aspect
from jsl_napari.project.session.library import Library
from jsl_napari.project.session.opener import changed_since_painted, open_guessing
from jsl_napari.project.storage.image_references import is_same
from jsl_napari.ui.canvas.layer_images import (
    BUILT_IN,
    LayerImage,
    axes_of,
    axes_showing,
    channel_names,
    full_resolution,
    grouped,
    is_unplaced,
    letter_of,
    origin_of,
    scale_of,
    set_scale,
    stack_of,
)
from jsl_napari.ui.napari_compat import read_as_napari


@dataclass(frozen=True)
class FileMeaning:
    """What one image's layers mean. `axes` are the layers', and `arrays` what they held."""

    stack: Stack
    axes: str
    arrays: tuple[Any, ...]
    origin: Path | None
    misread: bool = False
    """Whether the layer is as napari read it, but does not show what the file means."""
    notice: str = ""

    @classmethod
    def of(cls, layers: list[Image], axes: str | None = None) -> "FileMeaning":
        """What the layers say themselves."""
        axes = axes or axes_of(layers)
        arrays = tuple(map(full_resolution, layers))
        return cls(stack_of(layers, axes), axes, arrays, origin_of(layers[0]))

    def is_of(self, layers: list[Image]) -> bool:
        """Whether the layers have not been given other data since."""
        return all(a is full_resolution(b) for a, b in zip(self.arrays, layers, strict=True))


def reading_of(layers: list[Image], painted: Sequence[Entry] = ()) -> Callable[[], FileMeaning]:
    """A slow call that says what the layers mean. What the user changed in them stays.

    Its notice says if their file is one of the `painted` images, and has changed.
    """

    def read_file() -> FileMeaning:
        if (origin := origin_of(layers[0])) is not None and not is_folder(origin):
            with suppress(JslError):  # Only another reader knows the format.
                return _reading_with(origin, layers, painted)
        return FileMeaning.of(layers)

    return read_file


def give_scale_of_file(layer: Layer) -> None:
    """Give a new layer of napari's reader its file's pixel size. This reads only the header."""
    path, bare = origin_of(layer), layer.source.reader_plugin == BUILT_IN and is_unplaced(layer)
    if path is not None and bare and isinstance(layer, Image):
        with suppress(JslError):
            if axes := axes_showing(file := open_guessing(path)[0], [layer]):
                LayerImage(Entry(layer.name, file), [layer], axes).show_scale([])


def _reading_with(path: Path, layers: list[Image], painted: Sequence[Entry]) -> FileMeaning:
    """The file, if the layers show it or misread it; else the layers with the file's metadata."""
    layer, (file, notice) = layers[0], open_guessing(path)
    leading = zip(layer.axis_labels[:-2], layer.level_shapes[0], strict=False)
    letters = [letter_of(label) for label, size in leading if size > 1]
    labelled = bool(letters) and "?" not in letters
    axes = axes_of(layers) if labelled else axes_showing(file, layers)
    own = axes and replace(FileMeaning.of(layers, axes), notice="" if labelled else notice)
    if own and _same_pixels(own.stack, file, own.arrays[0]):
        changed = changed_since_painted(painted, [Entry(path.name, file, path)])
        return replace(own, stack=file, notice=next(changed, own.notice))
    if len(layers) == 1 and not labelled and _as_napari_reads(layer):
        return FileMeaning(file, "", (full_resolution(layer),), path, misread=True)
    own = own or FileMeaning.of(layers)
    stack = own.stack
    if stack.shape == file.shape:
        stack = replace(stack, scale=file.scale)
        if stack.channels == file.channels and any(file.channel_names):
            stack = replace(stack, stored_names=file.channel_names)
    return replace(own, stack=stack)


def _same_pixels(own: Stack, file: Stack, array: Any) -> bool:
    """Compare every pixel of an `array` in memory. A lazy one may be huge, and is only sampled."""
    if len({(s.shape, s.planes, s.plane_axes, s.channels) for s in (own, file)}) > 1:
        return False
    if isinstance(array, np.ndarray):
        parts = ((index, box) for index in own.indices() for box in chunk_boxes(own.shape))
        pairs = ([read(s.plane(index), box) for s in (own, file)] for index, box in parts)
        return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)
    a, b = (read_sample(s.plane([size // 2 for size in s.planes])) for s in (own, file))
    return np.array_equal(a, b, equal_nan=True)


def _as_napari_reads(layer: Image) -> bool:
    """Whether the layer holds just what napari's reader gives, so that no work is lost with it."""
    if layer.source.reader_plugin != BUILT_IN:
        return False
    return tokenize(full_resolution(layer)) == tokenize(read_as_napari(layer.source.path))


class UserLayers:
    """Which of the user's layers show which image of the project.

    `sources` keeps them after they have left the viewer, so deleting a layer loses no stroke.
    """

    def __init__(self, layers: LayerList, library: Library) -> None:
        self.sources: dict[Entry, LayerImage] = {}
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

    def add(self, layers: list[Image], reading: FileMeaning) -> LayerImage:
        """Make one image of these layers. It may be one that was missing, or a file that it has."""
        project, stack, origin = self._library.own, reading.stack, reading.origin
        if entry := next((e for e in project.entries if _is_again(e, stack)), None):
            self._hide(entry)
            project.update(entry, entry.name, stack, origin)
        else:
            project.add([entry := Entry(_name_of(layers, stack.channel_names), stack, origin)])
        if (stated := scale_of(layers[0], reading.axes)).spacing not in (None, stack.spacing):
            project.rescale(entry, stated)
        elif stated.aspect and not entry.stack.scale.aspect:
            project.rescale(entry, with_aspect(entry.stack.scale, stated.aspect))
        if stack.path is not None:
            for layer in layers:
                layer.axis_labels = tuple(reading.axes)
        for layer in layers:
            layer.events.data.connect(self._note_pixels)
            layer.events.name.connect(self._note_name)
        self.sources[entry] = LayerImage(entry, layers, reading.axes)
        return self.sources[entry]

    def hand_over(self, old: Entry, new: Entry) -> None:
        """Let the layers of one image stand for another reading of it, if they can show that."""
        source = self.sources.get(old)
        if source and (axes := axes_showing(new.stack, source.layers)):
            self.sources[new] = LayerImage(new, self.sources.pop(old).layers, axes)

    def lay_over(self, source: LayerImage, others: Sequence[Layer]) -> None:
        """Give new Labels layers of an image's size, and without a place, its file's scale."""
        stack, image = source.entry.stack, source.layer
        for layer in others:
            if isinstance(layer, Labels) and layer not in self._seen:
                self._seen.add(layer)
                shape = tuple(layer.level_shapes[0])
                fits = shape in (stack.shape, (*stack.planes, *stack.shape))
                if fits and stack.path is not None and stack.spacing and is_unplaced(layer):
                    axes = [*source.plane_axes, -2, -1][-layer.ndim :]
                    set_scale(layer, image.scale[axes], [image.units[axis] for axis in axes])

    def show_only(self, shown: LayerImage | None) -> None:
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

    def _take_names(self, source: LayerImage) -> None:
        """Layers name an image, and its channels unless a file does."""
        entry, stack = source.entry, source.entry.stack
        names = channel_names(source.layers)
        if len(source.layers) > 1 and stack.path is None and names != stack.stored_names:
            stack = replace(stack, scale=entry.stated_scale, stored_names=names)
        name = _name_of(source.layers, stack.channel_names)
        self._library.entries[entry].update(entry, name, stack, entry.origin)

    def _take_pixels(self, source: LayerImage) -> None:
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
