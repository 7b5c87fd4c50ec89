"""The classes that a user paints with."""

import colorsys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.errors import JslError

MAX_PAINT = 2**16 - 1

# The colours of Okabe and Ito, and two of Paul Tol's: apart under every common colour blindness.
_COLOURS = ("#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00", "#882255", "#e69f00",
            "#332288")  # fmt: skip


@dataclass
class LabelClass:
    """One class. Strokes hold its `paint`, which never changes and is never 0, the eraser."""

    id: int
    name: str
    colour: str
    paint: int

    @property
    def title(self) -> str:
        """What to call the class, even if it has no name."""
        return self.name or f"Class {self.id}"


class ClassList:
    """Classes with distinct ids, names and paint values."""

    def __init__(self) -> None:
        self._classes: list[LabelClass] = []

    def __iter__(self) -> Iterator[LabelClass]:
        return iter(self._classes)

    def __len__(self) -> int:
        return len(self._classes)

    def by_id(self, id_: int) -> LabelClass | None:
        """The class with that id, if there is one."""
        return next((c for c in self if c.id == id_), None)

    def by_paint(self, paint: int) -> LabelClass | None:
        """The class that is painted with that value, if there is one."""
        return next((c for c in self if c.paint == paint), None)

    def title(self, id_: int) -> str:
        """What to call an id, even if its class was removed."""
        return found.title if (found := self.by_id(id_)) else f"Class {id_}"

    def add(self, id_: int, name: str = "", paint: int | None = None) -> LabelClass:
        """Add a class under an unused id. Where it can be, its paint value is that id."""
        if paint is None:
            choices = (id_, *range(MAX_PAINT, MAX_PAINT - len(self) - 1, -1))
            paint = next(p for p in choices if 0 < p <= MAX_PAINT and not self.by_paint(p))
        added = LabelClass(id_, name, self._free_colour(), paint)
        self._classes.append(added)
        return added

    def rename(self, renamed: LabelClass, name: str) -> None:
        """Give a class a name that no other has."""
        name = name.strip()
        if name and any(c.name.casefold() == name.casefold() and c is not renamed for c in self):
            raise JslError(f"There is already a class called {name}. Choose another name.")
        renamed.name = "" if name == f"Class {renamed.id}" else name

    def remove(self, removed: LabelClass) -> None:
        """Take a class off the list."""
        self._classes.remove(removed)

    def adopt(self, names: Mapping[int, str], painted: Collection[int]) -> None:
        """Become a model's classes, plus those whose paint value is in `painted`.

        A painted class is the model's class of the same name or, where either has no name, of
        the same id. It keeps its paint value, so no stroke has to change.
        """
        self._classes = [c for c in self if c.paint in painted]
        by_name = {name.casefold(): id_ for id_, name in names.items() if name}
        matches = {c.paint: by_name[key] for c in self if (key := c.name.casefold()) in by_name}
        for c in self:
            open_id = c.id in names and c.id not in matches.values()
            if c.paint not in matches and open_id and not (c.name and names[c.id]):
                matches[c.paint] = c.id
        for c in self:
            if c.paint in matches:
                c.id = matches[c.paint]
                c.name = names[c.id] or c.name
            elif c.id in names:
                c.id = 1 + max(*names, *(other.id for other in self))
        for id_, name in names.items():
            if not self.by_id(id_):
                self.add(id_, name)
        self._classes.sort(key=lambda c: c.id)

    def id_table(self, among: Collection[int] | None = None) -> NDArray[np.int32]:
        """A table from paint value to class id, with -1 for none or for an id not `among`."""
        table = np.full(MAX_PAINT + 1, -1, np.int32)
        for c in self:
            if among is None or c.id in among:
                table[c.paint] = c.id
        return table

    def _free_colour(self) -> str:
        used = {c.colour for c in self}
        hue = len(self) * 0.618034 % 1
        spare = "#" + bytes(int(255 * v) for v in colorsys.hsv_to_rgb(hue, 0.65, 0.9)).hex()
        return next((colour for colour in _COLOURS if colour not in used), spare)
