"""What there is to label: named stacks, with whatever the user has said about their planes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.batch.resuming import fingerprint
from jsl_napari.files.stack import Stack

Index: TypeAlias = tuple[int, ...]
"""A plane's place in its stack: () where there is only one."""


@dataclass(frozen=True, eq=False)
class Source:
    """An image or a stack, whose outputs are called `name`, with a suffix.

    `corrections` are class ids, and -1 where free. In each of the `masks`, every id above 0 is one
    further segment for the bag. `origin` is the file that the name was taken from. Such a name
    gives way to another image's in the same folder, and one that the user chose does not.
    """

    name: Path
    stack: Stack
    corrections: Mapping[Index, Pixels] = field(default_factory=dict)
    edits: Mapping[Index, Sequence[Edit]] = field(default_factory=dict)
    masks: Sequence[Stack] = ()
    origin: Path | None = None

    def __post_init__(self) -> None:
        if self.name.anchor or ".." in self.name.parts or not self.name.name:
            raise JslError(f"{self.name}: An output's name must be a path below its folder.")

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
        said = [(self.corrections.get(i), [*self.edits.get(i, ())]) for i in self.stack.indices()]
        return fingerprint(self.title.name, contents, stacks, said)


def _content(stack: Stack) -> str:
    """A digest of a stack's files or pixels.

    A plane that was taken from a stack is measured with the others, so they count too.
    """
    first = stack.plane([0] * len(stack.planes))
    return fingerprint(stack.files or [first.index, *first.planes_of_stack])
