"""How a project refers to its images, and finds them again."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.errors import JslError
from jsl_napari.files.access import reading, replacing
from jsl_napari.files.images import open_stored
from jsl_napari.files.project_file import ImageRecord
from jsl_napari.files.stack import Stack
from jsl_napari.project.picture import Absent, Entry, fingerprint

MAX_COPY = 2**28
"""The bytes of the largest image without a file of its own that a project keeps a copy of."""


def reopen(entry: Entry, path: Path) -> Stack:
    """Open `path` with the axes of `entry`, or with its own, if it then has the entry's size."""
    own = open_stored(path).stack
    same_layout = own.sizes == entry.stack.sizes
    stack = replace(own, axes=entry.stack.axes) if same_layout else own
    if not entry.fits(stack):
        sizes = (" x ".join(map(str, (*s.planes, *s.shape))) for s in (stack, entry.stack))
        raise JslError("{} is {}, but {name} was {}.".format(path.name, *sizes, name=entry.name))
    return stack


def is_same(entry: Entry, stack: Stack) -> bool:
    """Whether `stack` has the pixels that the missing `entry` had, as far as those are known."""
    return entry.fits(stack) and entry.fingerprint in ("", fingerprint(stack))


def look_for(entry: Entry, paths: list[Path]) -> Entry | None:
    """`entry`, with the pixels of the first of these files that holds them."""
    for path in paths:
        with suppress(JslError):
            if is_same(entry, stack := reopen(entry, path)):
                return replace(entry, stack=stack, origin=path)
    return None


def describe(entry: Entry, marked: bool, keep: Callable[[NDArray], str]) -> ImageRecord:
    """The record of `entry`, without paths or marks. `keep` stores a copy, and names it.

    An image needs a copy if it is in memory, and we cannot read the same pixels from a file.
    """
    stack, digest, copy = entry.stack, entry.fingerprint, None
    if not entry.missing and (marked or stack.path is None):
        with suppress(JslError):  # Its file may have gone since. The marks are saved all the same.
            digest = fingerprint(stack)
    if stack.path is None and isinstance(stack.array, np.ndarray):
        elsewhere = look_for(replace(entry, fingerprint=digest), [*filter(None, [entry.origin])])
        copy = keep(stack.array) if not elsewhere and stack.array.nbytes <= MAX_COPY else None
    shape = stack.sizes
    return ImageRecord(entry.name, shape, stack.axes, stack.scale, (), copy, digest, False, ())


def paths_of(entry: Entry, folder: Path) -> tuple[str, ...]:
    """Where `entry` is, seen from the project's `folder` and from anywhere."""
    if entry.origin is None:
        return ()
    paths = [entry.origin.resolve()]
    with suppress(ValueError):  # No path leads from one Windows drive to another.
        paths.insert(0, Path(os.path.relpath(paths[0], folder.resolve())))
    return tuple(path.as_posix() for path in paths)


def write_copy(array: NDArray, path: Path) -> None:
    """Store an image that has no file."""
    with replacing(path) as stream:
        np.save(stream, array, allow_pickle=False)


def read_entry(record: ImageRecord, folder: Path) -> Entry:
    """The image that `record` describes. It is `missing` if no file holds its pixels."""
    paths = [Path(os.path.normpath(folder.resolve() / path)) for path in record.paths]
    absent = Stack(Absent(record.name, record.shape), record.axes, record.scale)
    entry = Entry(record.name, absent, paths[-1] if paths else None, record.fingerprint)
    if record.copy is None:
        return look_for(entry, paths) or entry
    with suppress(JslError), reading(folder / record.copy, "an array"):
        array = np.lib.format.open_memmap(folder / record.copy, "r")
        if array.shape == record.shape:
            entry.stack = replace(absent, array=array)
    return entry
