"""What every format is read as."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from jsl_napari.backend.maps import values_in
from jsl_napari.backend.pixels import read
from jsl_napari.files.labels import looked_up, stacked
from jsl_napari.files.lazy import Mapped, blocks
from jsl_napari.files.stack import Stack

Zero = Literal["background", "unlabelled"]
BACKGROUND = "_background_"
"""The name that labelme gives to id 0."""
OBJECT = "object"
"""The class of shapes that have none."""


@dataclass(frozen=True)
class Annotation:
    """The labels of one image. They are read or drawn box by box."""

    labels: Stack
    """Class ids: negative where the file says that there is no label, and 0 where it is silent."""
    ids: frozenset[int]
    """The values from 0 up that occur in the labels."""
    names: Mapping[int, str] = field(default_factory=dict)
    objects: Stack | None = None
    numbered: bool = True
    """False where the file has only names, so that its ids mean nothing outside it."""
    zero: Zero | None = None
    """What 0 means, if the file says."""
    coloured: bool = False
    """Whether the classes were colours."""
    parts: tuple[Path, ...] = ()
    """Further files that it is read from."""

    def renumbered(self, new: Mapping[int, int]) -> "Annotation":
        """The same annotation, with a new id for each of its `ids`."""
        if all(new[id_] == id_ for id_ in self.ids):
            return self
        names = {new[id_]: name for id_, name in self.names.items() if id_ in self.ids}
        ids = frozenset(new[id_] for id_ in self.ids)
        return replace(self, labels=translated(self.labels, new), ids=ids, names=names)


def zero_among(names: Mapping[int, str]) -> Zero | None:
    """What 0 means beside a list of all the classes, if there is one."""
    return None if not names else "background" if 0 in names else "unlabelled"


def ids_in(labels: Stack) -> frozenset[int]:
    """The values from 0 up that occur in any plane."""
    found: set[int] = set()
    for plane in map(labels.plane, labels.indices()):
        for box in blocks(plane.shape):
            found |= values_in(read(plane, box))
    return frozenset(value for value in found if value >= 0)


def translated(labels: Stack, new: Mapping[int, int]) -> Stack:
    """`labels` with each value looked up in `new`. Any other becomes -1."""
    convert = partial(looked_up, table=new)
    return stacked([Mapped(convert, labels.plane(i)) for i in labels.indices()], labels)
