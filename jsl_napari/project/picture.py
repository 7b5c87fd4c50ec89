"""The images of a project, and their planes."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

import numpy as np

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.pixels import Pixels, glimpse
from jsl_napari.files.stack import Stack


@dataclass(frozen=True)
class Absent:
    """Stands for the array of an image that was not found."""

    name: str
    shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    def __getitem__(self, _: object) -> NoReturn:
        raise JslError(f"The image {self.name} is missing. Open the project's window to find it.")


@dataclass(eq=False)
class Entry:
    """One image or stack of a project, with all its channels.

    `origin` is the file that it came from, by whichever reader, or where it was last seen.
    `fingerprint` is that of the pixels that a missing image had.
    """

    name: str
    stack: Stack
    origin: Path | None = None
    fingerprint: str = ""

    @property
    def missing(self) -> bool:
        """Whether its pixels could not be found."""
        return isinstance(self.stack.array, Absent)

    def fits(self, stack: Stack) -> bool:
        """Whether `stack` has this image's size and planes, so that its marks would lie on it."""
        return (stack.shape, stack.planes) == (self.stack.shape, self.stack.planes)


@dataclass(frozen=True)
class Picture:
    """One plane of an entry."""

    entry: Entry
    plane: tuple[int, ...] = ()

    @classmethod
    def first(cls, entry: Entry) -> "Picture":
        """The plane to show first: the middle depth, at the start of any other axis."""
        sizes = zip(entry.stack.plane_axes, entry.stack.planes, strict=True)
        return cls(entry, tuple(size // 2 if axis == "Z" else 0 for axis, size in sizes))

    @property
    def shape(self) -> tuple[int, int]:
        return self.entry.stack.shape


@dataclass(frozen=True)
class Plane:
    """A picture's pixels as they are now. Planes are equal where their pixels are the same."""

    picture: Picture
    whole: Stack
    chosen: tuple[int, ...] | None
    stack: Stack = field(compare=False)
    """`whole`, with only the `chosen` channels."""

    @property
    def pixels(self) -> Pixels:
        """(H, W) or (H, W, C), not yet read."""
        return self.stack.plane(self.picture.plane)

    def trains_with(self, other: "Plane") -> bool:
        """Whether one model can read both: their channels agree, or they are grey and RGB."""
        counts = {self.stack.channels, other.stack.channels}
        return len(counts) == 1 or counts == {1, 3}


def fingerprint(stack: Stack) -> str:
    """A digest by which an image is known again, whatever its file or its order of axes."""
    plane = replace(stack, chosen=None).plane([size // 2 for size in stack.planes])
    pixels = np.ascontiguousarray(glimpse(plane), stack.dtype.newbyteorder("<"))
    return hashlib.sha256(pixels.tobytes()).hexdigest()[:32]
