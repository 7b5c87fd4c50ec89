"""What there is to label: named stacks, with whatever the user has said about them."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from cachetools import LRUCache, cached

from jsl_napari.backend.core.arrays import Ints
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch.resuming import fingerprint
from jsl_napari.files.frames import Frames, Index
from jsl_napari.files.images.origin import OPEN_FILES, Origin
from jsl_napari.files.scenes import split
from jsl_napari.files.stack import Stack


@dataclass(frozen=True, eq=False)
class Source:
    """An image or a stack, whose outputs are called `name`, with a suffix.

    `corrections` are class ids, and -1 where free. They and the `edits` are (H, W) by the index of
    a plane, or (Z, H, W) by that of a volume, whichever way the stack is labelled. In each of the
    `masks`, every id above 0 is one further segment for the bag. `origin` is the file that the name
    was taken from. Such a name gives way to another image's in the same folder, and one that the
    user chose does not.
    """

    name: Path
    stack: Stack
    corrections: Mapping[Index, Pixels] = field(default_factory=dict)
    edits: Mapping[Index, Sequence[Edit]] = field(default_factory=dict)
    masks: Sequence[Stack] = ()
    origin: Path | None = None
    in_3d: bool = False
    aspect: float = 1.0
    """How it is cut into `frames`, which `labelled_by` decides."""
    renumbering: Mapping[Index, Ints] = field(default_factory=dict)
    """By frame, a table that gives its objects the ids that a window shows."""

    def __post_init__(self) -> None:
        if self.name.anchor or ".." in self.name.parts or not self.name.name:
            raise JslError(f"{self.name}: An output's name must be a path below its folder.")

    def labelled_by(self, model: TrainedModel, planes: bool = False) -> Self:
        """The source in the frames that `model` labels: volumes if it can, unless `planes`."""
        return replace(self, in_3d=model.volumetric and not planes, aspect=model.aspect or 1.0)

    @property
    def frames(self) -> Frames:
        """Its planes, or its volumes."""
        return Frames(self.stack, self.in_3d, self.aspect)

    @property
    def title(self) -> Path:
        """What messages call it."""
        return self.stack.path or self.name

    @property
    def files(self) -> list[Path]:
        """The files that it is read from."""
        return [file for stack in (self.stack, *self.masks) for file in stack.files]

    @cached_property
    def content(self) -> str:
        """A digest of the image, by which it is known again after it was moved."""
        return _content(self.stack)

    def fingerprint(self) -> str:
        """A digest of everything in it that bears on the outputs."""
        contents = [self.content, *map(_content, self.masks)]
        stacks = [
            (
                s.axes,
                s.chosen,
                s.channel_names,
                sorted(s.scale.sizes.items()),
                s.scale.unit,
                s.planes,
            )
            for s in (self.stack, *self.masks)
        ]
        marked = sorted({*self.corrections, *(i for i, own in self.edits.items() if own)})
        said = [(i, self.corrections.get(i), [*self.edits.get(i, ())]) for i in marked]
        return fingerprint(self.title.name, contents, stacks, said, *self.renumbering.items())


def _content(stack: Stack) -> str:
    """A digest of a stack's files or pixels.

    A plane that was taken from a stack is measured with the others, so they count too.
    """
    first = stack.plane([0] * len(stack.planes))
    parts = [*map(split, stack.files)]
    if any(scene for _, scene in parts):
        return fingerprint([(_digest(Origin.of(file, "an image")), scene) for file, scene in parts])
    return fingerprint(stack.files or [first.index, *first.planes_of_stack])


@cached(LRUCache(OPEN_FILES), condition=threading.Condition())
def _digest(origin: Origin) -> str:
    """That of a file with scenes, which is read once for them all."""
    return fingerprint(origin.path)
