"""The classes that a user paints with."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import MAX_CLASSES, ClassMatcher
from jsl_napari.files.exports.legend import default_colour

MAX_PAINT = 2**16 - 1
"""The highest paint value, since strokes are stored in 16 bits."""
_SPARE_PAINT = 1000
"""A class that cannot paint with its id takes a value from here down, clear of the usual ids."""


@dataclass(frozen=True)
class LabelClass:
    """One class, with its colour as #rrggbb.

    Models and files know it by `id`, which may be 0, and may change when a model is loaded. Marks
    therefore hold its `paint` value, which never changes and is never 0, the eraser.
    """

    id: int
    name: str
    colour: str
    paint: int
    role: str = ""
    """One of `ROLES`, or "" to leave that to the model."""

    @property
    def title(self) -> str:
        """What to call the class, even if it has no name."""
        return self.name or f"Class {self.id}"


@dataclass(frozen=True)
class ClassList:
    """Classes with distinct ids, names and paint values. Each change gives a new list."""

    members: tuple[LabelClass, ...] = ()

    def __iter__(self) -> Iterator[LabelClass]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def by_id(self, id_: int) -> LabelClass | None:
        """The class with that id, if there is one."""
        return next((c for c in self if c.id == id_), None)

    def by_paint(self, paint: int) -> LabelClass | None:
        """The class that is painted with that value, if there is one."""
        return next((c for c in self if c.paint == paint), None)

    def by_name(self, name: str) -> LabelClass | None:
        """The class of that name, in any case of the letters, if there is one."""
        id_ = self._matcher.named(name)
        return None if id_ is None else self.by_id(id_)

    def title(self, id_: int) -> str:
        """What to call an id, even if its class was removed."""
        return found.title if (found := self.by_id(id_)) else f"Class {id_}"

    def plus(self, id_: int, name: str = "", paint: int | None = None) -> "ClassList":
        """Append a class. Unless `paint` is given, it paints with its id if that is possible."""
        if len(self) >= MAX_CLASSES:
            raise JslError(f"A project can have {MAX_CLASSES} classes at most.")
        if paint is None:
            choices = (id_, *range(_SPARE_PAINT, 0, -1))
            paint = next(p for p in choices if 0 < p <= MAX_PAINT and not self.by_paint(p))
        return ClassList((*self, LabelClass(id_, name, self._free_colour(), paint)))

    def without(self, paint: int) -> "ClassList":
        """Remove the class that has this paint value."""
        return ClassList(tuple(c for c in self if c.paint != paint))

    def edited(self, old: LabelClass, name: str, colour: str) -> "ClassList":
        """Rename or recolour a class. A name that another class has is an error."""
        name = name.strip()
        if (namesake := self.by_name(name)) and namesake.paint != old.paint:
            raise JslError(f"There is already a class called {name}. Choose another name.")
        new = replace(old, name="" if name == f"Class {old.id}" else name, colour=colour)
        return self.with_changed(new)

    def with_changed(self, new: LabelClass) -> "ClassList":
        """Put a class in the place of the one that has its paint value."""
        return ClassList(tuple(new if c.paint == new.paint else c for c in self))

    def roles(self, among: Collection[int]) -> dict[int, str]:
        """The roles that the user has chosen for any of these class ids."""
        return {c.id: c.role for c in self if c.role and c.id in among}

    def background(self, guessed: Mapping[int, str]) -> int | None:
        """The id of the one class that all else stands out from, if there is such a class.

        It is called background, or else is alone in having that role. `guessed` has a model's role
        for each of its ids. Where there are several, as with sky, road and grass, there is none.
        """
        roles = {c.id: c.role or guessed[c.id] for c in self if c.id in guessed}
        called = [c for c in self if c.name.casefold().strip("_") in ("background", "bg")]
        if called and called[0].role in ("", "background"):
            return called[0].id
        ids = [id_ for id_, role in roles.items() if role == "background"]
        return ids[0] if len(ids) == 1 and "object" in roles.values() else None

    def joined(
        self, names: Mapping[int, str], reserved: Collection[int] = (), by_id: bool = True
    ) -> tuple["ClassList", dict[int, int]]:
        """Add the classes of an annotation file. Also return the paint value of each of its ids.

        Known classes are recognised by name and, with `by_id`, by id. A new class whose id is taken
        gets one above all that are used or `reserved`.
        """
        classes = self
        paints = {id_: c.paint for c, id_ in self._matches(names, by_id).items()}
        for id_, name in names.items():
            if id_ not in paints:
                taken = (*reserved, *names, *(c.id for c in classes))
                classes = classes.plus(max(taken) + 1 if classes.by_id(id_) else id_, name)
                paints[id_] = classes.members[-1].paint
            elif (known := classes.by_paint(paints[id_])) and not known.name:
                classes = classes.edited(known, name, known.colour)
        return classes, paints

    def adopting(self, names: Mapping[int, str], painted: Collection[int]) -> "ClassList":
        """A loaded model's classes, plus those of ours whose paint value is in `painted`.

        Ours keep their paint values. One that the model has takes the model's id, and one whose id
        the model uses for another class gets a new id.
        """
        kept = ClassList(tuple(c for c in self if c.paint in painted))
        matches, spare = kept._matches(names), max([0, *names, *(c.id for c in kept)])
        members = []
        for c in kept:
            if c in matches:
                c = replace(c, id=matches[c], name=names[matches[c]] or c.name)
            elif c.id in names:
                c = replace(c, id=(spare := spare + 1))
            members.append(c)
        classes = ClassList(tuple(members))
        for id_, name in names.items():
            if not classes.by_id(id_):
                classes = classes.plus(id_, name)
        return ClassList(tuple(sorted(classes, key=lambda c: c.id)))

    def id_table(self, among: Collection[int] | None = None) -> NDArray:
        """A table from paint value to class id, with -1 for none or for an id not `among`."""
        highest = max([1, *(c.id for c in self)])
        table = np.full(MAX_PAINT + 1, -1, np.min_scalar_type(-highest - 1))
        for c in self:
            if among is None or c.id in among:
                table[c.paint] = c.id
        return table

    @cached_property
    def _matcher(self) -> ClassMatcher:
        """Reversed, so that of two names that differ only in case the first is found."""
        return ClassMatcher({c.id: c.name for c in reversed(self.members)})

    def _matches(self, names: Mapping[int, str], by_id: bool = True) -> dict[LabelClass, int]:
        """Pair our classes one to one with the ids in `names`: first by name, then `by_id`."""
        matches = {c: id_ for id_, name in names.items() if (c := self.by_name(name))}
        for c in self:
            open_id = by_id and c.id in names and c.id not in matches.values()
            if c not in matches and open_id and self._matcher.allows(c.id, names[c.id]):
                matches[c] = c.id
        return matches

    def _free_colour(self) -> str:
        used = {c.colour for c in self}
        return next(colour for colour in map(default_colour, count()) if colour not in used)
