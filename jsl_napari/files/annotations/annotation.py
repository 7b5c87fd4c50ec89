"""What every format is read as.

One id for each class, over annotations that each number their own.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import ClassMatcher, values_in
from jsl_napari.backend.core.pixels import read
from jsl_napari.files.label_files import looked_up, stacked
from jsl_napari.files.lazy import Mapped, chunk_boxes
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
        for box in chunk_boxes(plane.shape):
            found |= values_in(read(plane, box))
    return frozenset(value for value in found if value >= 0)


def translated(labels: Stack, new: Mapping[int, int]) -> Stack:
    """`labels` with each value looked up in `new`. Any other becomes -1."""
    convert = partial(looked_up, table=new)
    return stacked([Mapped(convert, labels.plane(i)) for i in labels.indices()], labels)


class _Class(NamedTuple):
    """A class as one file has it, and where to note its common id."""

    arbitrary: bool
    name: str
    id: int
    path: Path
    new: dict[int, int]


def common_ids(
    annotations: Sequence[tuple[Path, Annotation]], listed: Mapping[int, str], source: Path | None
) -> tuple[dict[int, str], list[dict[int, int]]]:
    """The names of all the classes, and for each annotation the common id of each of its ids.

    Classes of one name are one. A file's own ids are kept where they are free, and other classes
    follow in the order of their names. With the classes `listed` in `source`, there are no others:
    a class that it spells otherwise matches by id, unless that id is another class of the files.
    """
    known = ClassMatcher(listed)
    maps: list[dict[int, int]] = [{} for _ in annotations]
    met = [
        _Class(not own.numbered, own.names.get(id_, ""), id_, path, new)
        for (path, own), new in zip(annotations, maps, strict=True)
        for id_ in sorted(own.ids)
    ]
    stated = {name.casefold() for _, own in annotations for name in own.names.values()}
    free = itertools.count(1 + max((c.id for c in met if not c.arbitrary), default=0))
    met.sort(key=lambda c: (c.arbitrary, c.name.casefold() * c.arbitrary))
    for arbitrary, name, id_, path, new in met:
        if (namesake := known.named(name)) is not None:
            new[id_] = namesake
        elif not listed:
            keeps = not id_ or (not arbitrary and known.allows(id_, name))
            new[id_] = id_ if keeps else next(free)
            known.add(new[id_], name)
        elif id_ and name and (arbitrary or listed.get(id_, name).casefold() in stated):
            raise JslError(f"{path}: It holds the class {name!r}, which {source} does not list.")
        elif id_ and id_ not in listed:
            raise JslError(
                f"{path}: It holds id {id_}, but {source} names the ids up to {max(listed)} only."
            )
        else:
            new[id_] = id_
    return {id_: name for id_, name in known.names.items() if name}, maps
