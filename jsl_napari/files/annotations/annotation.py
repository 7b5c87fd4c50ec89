"""What every format is read as."""

from collections.abc import Iterable, Mapping, Sequence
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
    notices: tuple[str, ...] = ()
    """What was left out or is in doubt, a sentence each."""
    blobs: bool = False
    """Whether it is a label image without names, in which each value is one blob."""
    as_classes: "Annotation | None" = None
    """For a label image whose values were read as objects, its reading as classes."""

    def from_file(self, path: Path) -> "Annotation":
        """The same annotation, with the name of its file in front of each notice."""
        return replace(self, notices=tuple(f"{path}: {notice}" for notice in self.notices))

    def renumbered(self, new: Mapping[int, int]) -> "Annotation":
        """The same annotation, with a new id for each of its `ids`."""
        if all(new[id_] == id_ for id_ in self.ids):
            return self
        names = {new[id_]: name for id_, name in self.names.items() if id_ in self.ids}
        ids = frozenset(new[id_] for id_ in self.ids)
        return replace(self, labels=translated(self.labels, new), ids=ids, names=names)


def notices_of(annotations: Iterable[Annotation], most: int = 20) -> list[str]:
    """What to tell the user about some annotations: each notice once, and about `most` of them."""
    annotations = [*annotations]
    notices = [*dict.fromkeys(notice for own in annotations for notice in own.notices)]
    if len(notices) > most + 1:
        notices[most:] = [f"There are {len(notices) - most} more such notices."]
    if any(own.as_classes for own in annotations):
        notices.append("Reading each value of the labels as one object, all of one class.")
    return notices


def some(names: Sequence[str]) -> str:
    """A few of the names."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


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
