"""`Annotation`, which every format is read as, and one numbering for the classes of many."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import ClassMatcher, values_in
from jsl_napari.files.map_stacks import chunks_of, looked_up, mapped
from jsl_napari.files.stack import Stack

Zero = Literal["background", "unlabelled"]
"""What the value 0 means: a background class, or no label."""
BACKGROUND = "_background_"
"""The name that labelme gives to id 0."""
OBJECT = "object"
"""The class of shapes that have none."""


@dataclass(frozen=True)
class Annotation:
    """The labels of one image, as `read_annotation` returns them and `train` takes them.

    Its pixels are read or drawn on demand.

    Attributes
    ----------
    labels : Stack
        Class ids, with the planes, height and width of the image. They are negative where the file
        says that there is no label, and 0 where it says nothing.
    objects : Stack or None
        Object ids, where 0 is no object. None if the file outlines none.
    names : mapping of int to str
        The name of each class id that has one.
    colours : mapping of int to str
        The colour of each class id, as #rrggbb, for strokes from ilastik or Labkit.
    notices : tuple of str
        What was left out or is in doubt, a sentence each.

    Examples
    --------
    >>> import json, pathlib, tempfile, numpy as np
    >>> import jsl_napari as jsl
    >>> cell = {"label": "cell", "shape_type": "rectangle", "points": [[1, 0], [2, 1]]}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "labelme.json")
    ...     _ = path.write_text(json.dumps({"shapes": [cell]}))
    ...     annotation = jsl.read_annotation(path, np.zeros((3, 4)))
    >>> annotation.names
    {1: 'cell'}
    >>> annotation.labels.plane()[:, :].tolist()
    [[0, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 0]]
    """

    labels: Stack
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
    blobs: bool = False
    """Whether it is a label image without names, in which each value is one blob."""
    as_classes: "Annotation | None" = None
    """For a label image whose values were read as objects, its reading as classes."""
    colours: Mapping[int, str] = field(default_factory=dict)

    def from_file(self, path: Path) -> "Annotation":
        """The same annotation, with the name of its file in front of each notice."""
        return replace(self, notices=tuple(f"{path}: {notice}" for notice in self.notices))

    def renumbered(self, new: Mapping[int, int]) -> "Annotation":
        """The same annotation, with a new id for each of its `ids`."""
        if all(new[id_] == id_ for id_ in self.ids):
            return self
        names, colours = (
            {new[id_]: own[id_] for id_ in own if id_ in self.ids}
            for own in (self.names, self.colours)
        )
        ids, labels = frozenset(new[id_] for id_ in self.ids), translated(self.labels, new)
        return replace(self, labels=labels, ids=ids, names=names, colours=colours)


def notices_of(annotations: Iterable[Annotation], most: int = 20) -> list[str]:
    """What to tell the user about some annotations: each notice once, and about `most` of them."""
    annotations = [*annotations]
    notices = [*dict.fromkeys(notice for own in annotations for notice in own.notices)]
    if len(notices) > most + 1:
        notices[most:] = [f"There are {len(notices) - most} more such notices."]
    if any(own.as_classes for own in annotations):
        notices.append("Reading each value of the labels as one object, all of one class.")
    return notices


def zero_among(names: Mapping[int, str]) -> Zero | None:
    """What 0 means, given the `names` of all the classes; None if there are no names."""
    return None if not names else "background" if 0 in names else "unlabelled"


def ids_in(labels: Stack) -> frozenset[int]:
    """The values from 0 up that occur in any plane."""
    return frozenset(id_ for chunk in chunks_of(labels) for id_ in values_in(chunk) if id_ >= 0)


def translated(labels: Stack, new: Mapping[int, int]) -> Stack:
    """`labels` with each value looked up in `new`. Any other becomes -1."""
    return mapped(partial(looked_up, table=new), labels)


class _FileClass(NamedTuple):
    """A class as one file has it.

    Its id is `arbitrary` if the file has only names. `new` is that file's map to the common ids.
    """

    arbitrary: bool
    name: str
    id: int
    path: Path
    new: dict[int, int]


def common_ids(
    annotations: Sequence[tuple[Path, Annotation]], listed: Mapping[int, str], source: Path | None
) -> tuple[dict[int, str], list[dict[int, int]]]:
    """Number the classes of several annotations together.

    Classes of one name are one. A file's own ids are kept where they are free, and other classes
    follow in the order of their names. If the user has `listed` the classes in the file `source`,
    there are no others: a class that it spells otherwise matches by id, unless that id is another
    class of the files.

    Returns the name of each common id, and for each annotation the common id of each of its ids.
    """
    known = ClassMatcher(listed)
    maps: list[dict[int, int]] = [{} for _ in annotations]
    classes = [
        _FileClass(not own.numbered, own.names.get(id_, ""), id_, path, new)
        for (path, own), new in zip(annotations, maps, strict=True)
        for id_ in sorted(own.ids)
    ]
    stated = {name.casefold() for _, own in annotations for name in own.names.values()}
    free = itertools.count(1 + max((c.id for c in classes if not c.arbitrary), default=0))
    classes.sort(key=lambda c: (c.arbitrary, c.name.casefold() * c.arbitrary))
    for arbitrary, name, id_, path, new in classes:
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
