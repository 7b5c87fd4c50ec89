"""Layers that a reader made of a file mean what that file means to Add images.

napari's own reader gives bare pixels: no axes, names or pixel size, not upright, and with a
palette's indices in place of its colours. So the file is opened again, and compared.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from dask.base import tokenize
from napari.layers import Image, Layer
from napari_builtins.io import magic_imread

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.pixels import glimpse, read
from jsl_napari.files.folders import is_folder
from jsl_napari.files.lazy import blocks
from jsl_napari.files.stack import Stack
from jsl_napari.project.opener import changed_since_painted, open_guessing
from jsl_napari.project.picture import Entry
from jsl_napari.ui.layer_images import (
    BUILT_IN,
    axes_of,
    axes_showing,
    full_resolution,
    is_unplaced,
    letter_of,
    origin_of,
    stack_of,
)
from jsl_napari.ui.source import Source


@dataclass(frozen=True)
class Reading:
    """What one image's layers mean. `axes` are the layers', and `arrays` what they held."""

    stack: Stack
    axes: str
    arrays: tuple[Any, ...]
    origin: Path | None
    misread: bool = False
    """Whether the layer is as napari read it, but does not show what the file means."""
    notice: str = ""

    @classmethod
    def of(cls, layers: list[Image], axes: str | None = None) -> "Reading":
        """What the layers say themselves."""
        axes = axes or axes_of(layers)
        arrays = tuple(map(full_resolution, layers))
        return cls(stack_of(layers, axes), axes, arrays, origin_of(layers[0]))

    def is_of(self, layers: list[Image]) -> bool:
        """Whether the layers have not been given other data since."""
        return all(a is full_resolution(b) for a, b in zip(self.arrays, layers, strict=True))


def reading_of(layers: list[Image], painted: Sequence[Entry] = ()) -> Callable[[], Reading]:
    """A slow call that says what the layers mean. What the user changed in them stays.

    Its notice says if their file is one of the `painted` images, and has changed.
    """

    def read_file() -> Reading:
        if (origin := origin_of(layers[0])) is not None and not is_folder(origin):
            with suppress(JslError):  # Only another reader knows the format.
                return _reading_with(origin, layers, painted)
        return Reading.of(layers)

    return read_file


def give_scale_of_file(layer: Layer) -> None:
    """Give a new layer of napari's reader its file's pixel size. This reads only the header."""
    path, bare = origin_of(layer), layer.source.reader_plugin == BUILT_IN and is_unplaced(layer)
    if path is not None and bare and isinstance(layer, Image):
        with suppress(JslError):
            if axes := axes_showing(file := open_guessing(path)[0], [layer]):
                Source(Entry(layer.name, file), [layer], axes).show_scale([])


def _reading_with(path: Path, layers: list[Image], painted: Sequence[Entry]) -> Reading:
    layer, (file, notice) = layers[0], open_guessing(path)
    leading = zip(layer.axis_labels[:-2], layer.level_shapes[0], strict=False)
    letters = [letter_of(label) for label, size in leading if size > 1]
    labelled = bool(letters) and "?" not in letters
    axes = axes_of(layers) if labelled else axes_showing(file, layers)
    own = axes and replace(Reading.of(layers, axes), notice="" if labelled else notice)
    if own and _same_pixels(own.stack, file, own.arrays[0]):
        changed = changed_since_painted(painted, [Entry(path.name, file, path)])
        return replace(own, stack=file, notice=next(changed, own.notice))
    if len(layers) == 1 and not labelled and _as_napari_reads(layer):
        return Reading(file, "", (full_resolution(layer),), path, misread=True)
    own = own or Reading.of(layers)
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
        parts = ((index, box) for index in own.indices() for box in blocks(own.shape))
        pairs = ([read(s.plane(index), box) for s in (own, file)] for index, box in parts)
        return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)
    a, b = (glimpse(s.plane([size // 2 for size in s.planes])) for s in (own, file))
    return np.array_equal(a, b, equal_nan=True)


def _as_napari_reads(layer: Image) -> bool:
    """Whether the layer holds just what napari's reader gives, so that no work is lost with it."""
    if layer.source.reader_plugin != BUILT_IN:
        return False
    again = magic_imread(layer.source.path)
    return tokenize(full_resolution(layer)) == tokenize(again[0] if type(again) is list else again)
