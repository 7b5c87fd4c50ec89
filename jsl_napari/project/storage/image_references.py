"""How a project refers to its images, and finds them again: by path, fingerprint or copy.

A fingerprint is a digest by which an image is known again, whatever its file or its order of axes.
One is of the middle plane. The others are of the pixels under the marks, so their cost grows with
what has been painted, and not with the size of the image.
"""

import hashlib
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import MAX_UNCHUNKED, read, read_sample
from jsl_napari.files.access import reading, replacing
from jsl_napari.files.images.opening import open_first, open_stored
from jsl_napari.files.project_file import ImageRecord, require
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Absent, Entry, Spot
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.sparse import SIDE

MAX_COPY = 2**28
"""The bytes of the largest image without a file of its own that a project keeps a copy of."""


def spots_under(marks: Marks, stack: Stack, plane: tuple[int, ...]) -> list[Spot]:
    """The parts of a plane that `marks` lie on, unless the middle plane's digest covers them."""
    if _is_small(stack):
        return [] if plane == _middle(stack) else [Spot(plane, (0, 0))]
    corners = set(marks.strokes.blocks)
    for box in (*(click.box for click in marks.clicks), *(e.region.box for e in marks.edits)):
        tops, lefts = (range(side.start // SIDE * SIDE, side.stop, SIDE) for side in box)
        corners.update(product(tops, lefts))
    return [Spot(plane, tuple(map(int, corner))) for corner in sorted(corners)]


def take_fingerprints(entry: Entry, spots: Iterable[Spot]) -> None:
    """Note the digests that `entry` lacks. Those that it has tell of the pixels as painted."""
    # The file may have gone, and a lazy array can raise anything. The marks must still be saved.
    with suppress(Exception):
        for spot in (None, *spots):
            if spot not in entry.fingerprints:
                entry.fingerprints[spot] = _digest(entry.stack, spot)


def has_fingerprints(stack: Stack, fingerprints: Mapping[Spot | None, str]) -> bool:
    """Whether `stack` has the pixels of which these digests were taken."""
    return all(_digest(stack, spot) == digest for spot, digest in dict(fingerprints).items())


def _digest(stack: Stack, spot: Spot | None) -> str:
    plane = replace(stack, chosen=None).plane(spot.plane if spot else _middle(stack))
    if spot is None or _is_small(stack):
        pixels = read_sample(plane)
    else:
        box = Box.at(spot.corner, (SIDE, SIDE))
        pixels = read(plane, box.grown(0, stack.shape))
    content = np.ascontiguousarray(pixels, stack.dtype.newbyteorder("<"))
    return hashlib.sha256(content.data).hexdigest()[:32]


def _is_small(stack: Stack) -> bool:
    return math.prod(stack.shape) <= MAX_UNCHUNKED


def _middle(stack: Stack) -> tuple[int, ...]:
    return tuple(size // 2 for size in stack.planes)


def reopen(entry: Entry, path: Path, first: bool = False) -> Stack:
    """Open `path` with the axes of `entry`, or with its own, if it then has the entry's size.

    With `first`, the file is read as projects of formats 1 to 3 read it.
    """
    own = open_first(path) if first else open_stored(path).stack
    same_layout = own.sizes == entry.stack.sizes
    stack = replace(own, axes=entry.stack.axes) if same_layout else own
    if not entry.fits(stack):
        sizes = (" x ".join(map(str, (*s.planes, *s.shape))) for s in (stack, entry.stack))
        raise JslError("{} is {}, but {name} was {}.".format(path.name, *sizes, name=entry.name))
    return stack if stack.spacing else replace(stack, scale=entry.stated_scale)


def is_same(entry: Entry, stack: Stack) -> bool:
    """Whether `stack` has the pixels that `entry` had, as far as those are known."""
    return entry.fits(stack) and has_fingerprints(stack, entry.fingerprints)


def look_for(entry: Entry, paths: Sequence[Path]) -> Entry | None:
    """`entry`, with the pixels of the first of these files that holds them."""
    for first, path in product((False, True), dict.fromkeys(paths)):
        with suppress(JslError):
            if is_same(entry, stack := reopen(entry, path, first)):
                return replace(entry, stack=stack, origin=path, own_scale=None)
    return None


def stored_paths(places: Sequence[Path], folder: Path) -> tuple[str, ...]:
    """The first of some places as seen from the project's `folder`, and the last from anywhere."""
    paths = [place.resolve() for place in places[-1:]]
    with suppress(ValueError):  # No path leads from one Windows drive to another.
        paths[:0] = [Path(os.path.relpath(place.resolve(), folder)) for place in places[:1]]
    return tuple(path.as_posix() for path in paths)


def places_of(paths: Sequence[str], folder: Path) -> tuple[Path, ...]:
    """Where the paths that a project in `folder` has stored lead now."""
    return tuple(Path(os.path.normpath(folder.resolve() / path)) for path in paths)


def write_copy(array: NDArray, path: Path) -> None:
    """Store an image that has no file."""
    with replacing(path) as stream:
        np.save(stream, array, allow_pickle=False)


def read_copy(entry: Entry, path: Path) -> Stack:
    """The stack of `entry`, with the pixels of its stored copy."""
    with reading(path, "the copy of an image"):
        array = np.lib.format.open_memmap(path, "r")
        require(array.shape == entry.stack.sizes)
        return replace(entry.stack, array=array)


def read_entry(record: ImageRecord, folder: Path) -> Entry:
    """The image that `record` describes. It is `missing` unless its own file holds its pixels."""
    places = places_of(record.paths, folder)
    absent = Stack(Absent(record.name, record.shape), record.axes, record.scale)
    entry = Entry(record.name, absent, places[-1] if places else None, sought=places)
    if record.fingerprint:
        entry.fingerprints[None] = record.fingerprint
    for plane in record.painted:
        for corner, digest in plane.fingerprints.items():
            entry.fingerprints[Spot(plane.index, tuple(map(int, corner.split(","))))] = digest
    if record.copy is None:
        entry = look_for(entry, places) or entry
    if record.given_scale != entry.stated_scale:
        entry.given_scale = record.given_scale
    return entry
