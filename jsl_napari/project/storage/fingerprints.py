"""Digests by which an image is known again, whatever its file or its order of axes.

One is of the middle plane. The others are of the pixels under the marks, so their cost grows with
what has been painted, and not with the size of the image.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from jsl_napari.backend.pixels import ONE_PIECE, glimpse, grown, read
from jsl_napari.files.stack import Stack
from jsl_napari.project.marks import Marks
from jsl_napari.project.picture import Entry, Spot
from jsl_napari.project.sparse import SIDE


def spots_under(marks: Marks, stack: Stack, plane: tuple[int, ...]) -> list[Spot]:
    """The parts of a plane that `marks` lie on, unless the middle plane's digest covers them."""
    if _is_small(stack):
        return [] if plane == _middle(stack) else [Spot(plane, 0, 0)]
    corners = set(marks.strokes.chunks)
    for box in (*(click.box for click in marks.clicks), *(e.region.box for e in marks.edits)):
        tops, lefts = (range(side.start // SIDE * SIDE, side.stop, SIDE) for side in box)
        corners.update(product(tops, lefts))
    return [Spot(plane, int(top), int(left)) for top, left in sorted(corners)]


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
        pixels = glimpse(plane)
    else:
        box = slice(spot.top, spot.top + SIDE), slice(spot.left, spot.left + SIDE)
        pixels = read(plane, grown(box, 0, stack.shape))
    content = np.ascontiguousarray(pixels, stack.dtype.newbyteorder("<"))
    return hashlib.sha256(content.data).hexdigest()[:32]


def _is_small(stack: Stack) -> bool:
    return math.prod(stack.shape) <= ONE_PIECE


def _middle(stack: Stack) -> tuple[int, ...]:
    return tuple(size // 2 for size in stack.planes)
