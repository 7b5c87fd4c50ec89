"""The images of a project, and their planes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.batch.channel_matching import agree
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack


@dataclass(frozen=True)
class Absent:
    """Stands for the array of an image that was not found."""

    name: str
    shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    def __getitem__(self, _: object) -> NoReturn:
        raise JslError(f"The image {self.name} is missing. Open the project's window to find it.")


class Spot(NamedTuple):
    """A painted part of an image, by its plane and its corner: a chunk, or all of a small plane."""

    plane: tuple[int, ...]
    corner: tuple[int, ...]


@dataclass(eq=False)
class Entry:
    """One image or stack of a project, with all its channels.

    `origin` is the file that it came from, by whichever reader, or where it was last seen.
    """

    name: str
    stack: Stack
    origin: Path | None = None
    fingerprints: dict[Spot | None, str] = field(default_factory=dict)
    """Digests of the pixels that were painted on and, under None, of the middle plane.

    Saving fills them in, so the copies of an entry share this dictionary.
    """
    sought: tuple[Path, ...] = ()
    """Where its file may turn up, if it is missing."""
    given_scale: Scale | None = None
    """The scale that the user gave it, in place of its own."""
    own_scale: Scale | None = None
    """The scale that it came with, kept here once its stack may have another."""

    @property
    def stated_scale(self) -> Scale:
        """The scale that its file or layer states."""
        return self.own_scale or self.stack.scale

    @property
    def missing(self) -> bool:
        """Whether its pixels could not be found."""
        return isinstance(self.stack.array, Absent)

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that it is read from, or came from. The first of them tells it from others."""
        return self.stack.files or tuple(filter(None, [self.origin]))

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

    @property
    def title(self) -> str:
        """Such as "cells" or, in a stack, "cells (T 0, Z 12)"."""
        indices = zip(self.entry.stack.plane_axes, self.plane, strict=False)
        place = ", ".join(f"{axis} {index}" for axis, index in indices)
        return f"{self.entry.name} ({place})" if place else self.entry.name


@dataclass(frozen=True)
class ModelInput:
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

    def trains_with(self, other: "ModelInput") -> bool:
        """Whether one model can read both: their channels agree, or they are grey and RGB."""
        counts = {self.stack.channels, other.stack.channels}
        return counts == {1, 3} or (len(counts) == 1 and agree(self.stack, other.stack))
