"""The images of a project: an `Entry` for each, and a `Picture` for each of its planes."""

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
    """Takes the place of the array of an image whose file was not found. Reading it is an error."""

    name: str
    shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    def __getitem__(self, _: object) -> NoReturn:
        raise JslError(f"The image {self.name} is missing. Open the project's window to find it.")


class Spot(NamedTuple):
    """A painted part of an image, whose pixels are fingerprinted to recognise the image later.

    It is the block of a `SparseMap` that starts at `corner`, or all of a small plane.
    """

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
    """The paths at which to look for its file, if it is missing."""
    given_scale: Scale | None = None
    """The scale that the user gave it, in place of its own."""
    own_scale: Scale | None = None
    """The scale that it came with. The stack's may since have been replaced by the user's."""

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
        """The files that it is read from, or came from. The first identifies the image."""
        return self.stack.files or tuple(filter(None, [self.origin]))

    def fits(self, stack: Stack) -> bool:
        """Whether `stack` has this image's size and planes, so that its marks would lie on it."""
        return (stack.shape, stack.planes) == (self.stack.shape, self.stack.planes)


@dataclass(frozen=True)
class Picture:
    """One plane of an entry, by its index along each axis besides Y, X and the channels."""

    entry: Entry
    plane: tuple[int, ...] = ()

    @classmethod
    def first(cls, entry: Entry) -> "Picture":
        """The plane to show first: the middle depth, at the start of any other axis."""
        sizes = zip(entry.stack.plane_axes, entry.stack.planes, strict=True)
        return cls(entry, tuple(size // 2 if axis == "Z" else 0 for axis, size in sizes))

    @property
    def shape(self) -> tuple[int, int]:
        """Its height and width."""
        return self.entry.stack.shape

    @property
    def title(self) -> str:
        """Such as "cells" or, in a stack, "cells (T 0, Z 12)"."""
        indices = zip(self.entry.stack.plane_axes, self.plane, strict=False)
        place = ", ".join(f"{axis} {index}" for axis, index in indices)
        return f"{self.entry.name} ({place})" if place else self.entry.name


@dataclass(frozen=True)
class ModelInput:
    """A picture in the channels that the model reads.

    Two are equal only if their pixels are, so they serve as keys to what was computed from them.
    """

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
