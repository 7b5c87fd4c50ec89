"""The images of a project: an `Entry` for each, and a `Picture` for each plane or volume."""

from collections.abc import Iterable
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


def by_file(entries: Iterable[Entry]) -> dict[Path, Entry]:
    """The images that have a file and are not missing, by its resolved path."""
    return {e.files[0].resolve(): e for e in entries if e.files and not e.missing}


def with_aspect(scale: Scale, aspect: float) -> Scale:
    """`scale` with a Z step of so many pixel widths."""
    height, width = scale.pixel
    return Scale({"Z": aspect * width, "Y": height, "X": width}, scale.unit)


@dataclass(frozen=True)
class Picture:
    """What is labelled as one: a plane of an entry or, if `is_volume`, all its planes along Z.

    `index` is its place along each other axis besides Y, X and the channels.
    """

    entry: Entry
    index: tuple[int, ...] = ()
    is_volume: bool = False

    @classmethod
    def first(cls, entry: Entry) -> "Picture":
        """The plane to show first: the middle depth, at the start of any other axis."""
        sizes = zip(entry.stack.plane_axes, entry.stack.planes, strict=True)
        return cls(entry, tuple(size // 2 if axis == "Z" else 0 for axis, size in sizes))

    @property
    def shape(self) -> tuple[int, ...]:
        """(H, W), or (Z, H, W) for a volume."""
        return self.entry.stack.volume_shape if self.is_volume else self.entry.stack.shape

    @property
    def aspect(self) -> float:
        """The Z step over a pixel's width, or 1 if it is not known."""
        return self.entry.stack.scale.aspect or 1.0

    @property
    def volume(self) -> "Picture":
        """The volume that it is a plane of. Without a Z axis, it stays as it is."""
        if self.is_volume or not self.entry.stack.has_depth:
            return self
        return Picture(self.entry, self.entry.stack.volume_index(self.index)[0], True)

    @property
    def z(self) -> int:
        """A plane's place in its volume."""
        return self.entry.stack.volume_index(self.index)[1]

    def plane(self, z: int) -> "Picture":
        """One plane of a volume. A plane stays as it is."""
        stack = self.entry.stack
        return Picture(self.entry, stack.plane_index(self.index, z)) if self.is_volume else self

    def pixels(self, stack: Stack) -> Pixels:
        """(H, W), (H, W, C) or (Z, H, W, C) of `stack`, which is the entry's in some channels."""
        return stack.volume(self.index) if self.is_volume else stack.plane(self.index)

    @property
    def title(self) -> str:
        """Such as "cells" or, in a stack, "cells (T 0, Z 12)"."""
        stack = self.entry.stack
        axes = stack.outer_axes if self.is_volume else stack.plane_axes
        indices = zip(axes, self.index, strict=False)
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

    def trains_with(self, other: "ModelInput") -> bool:
        """Whether one model can read both: their channels agree, or they are grey and RGB."""
        counts = {self.stack.channels, other.stack.channels}
        return counts == {1, 3} or (len(counts) == 1 and agree(self.stack, other.stack))
