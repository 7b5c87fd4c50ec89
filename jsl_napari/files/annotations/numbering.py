"""One id for each class, over annotations that each number their own."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jsl_napari.backend.errors import JslError
from jsl_napari.files.annotations.annotation import Annotation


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
    names = dict(listed)
    by_name = {name.casefold(): id_ for id_, name in names.items()}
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
        if name and name.casefold() in by_name:
            new[id_] = by_name[name.casefold()]
        elif not listed:
            keeps = not id_ or not (arbitrary or (name and names.get(id_)))
            new[id_] = id_ if keeps else next(free)
            names[new[id_]] = names.get(new[id_]) or name
            by_name[name.casefold()] = new[id_]
        elif id_ and name and (arbitrary or listed.get(id_, name).casefold() in stated):
            raise JslError(f"{path}: It holds the class {name!r}, which {source} does not list.")
        elif id_ and id_ not in listed:
            raise JslError(
                f"{path}: It holds id {id_}, but {source} names the ids up to {max(listed)} only."
            )
        else:
            new[id_] = id_
    return {id_: name for id_, name in names.items() if name}, maps
