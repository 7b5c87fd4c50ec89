"""Immutable states of a project, and the history of them that undo and redo move through.

Each gesture makes a new state. So jobs and autosave can read a state without a lock.
"""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Generic, TypeVar

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.model import TrainedModel
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.palette import ClassList, LabelClass
from jsl_napari.project.document.sparse import SparseMap, SparsePatch
from jsl_napari.project.document.volume_marks import stacked, unstacked

T = TypeVar("T")

_UNDO_STEPS = 500
"""How many gestures can be undone. States share all that did not change, so each costs little."""


@dataclass(frozen=True, eq=False)
class State:
    """Classes, the marks of each plane that has any, and the `base` model that was loaded.

    Every training starts from the base, with all the marks, so one that is erased leaves no trace.
    """

    classes: ClassList = field(default_factory=lambda: ClassList().plus(1).plus(2))
    marks: Mapping[Picture, Marks] = field(default_factory=dict)
    base: TrainedModel | None = None
    base_name: str = ""
    rules: ObjectRules = field(default_factory=ObjectRules)

    @cached_property
    def painted(self) -> frozenset[int]:
        """The paint values in use on any plane."""
        return frozenset().union(*(marks.paints for marks in self.marks.values()))

    @cached_property
    def by_entry(self) -> dict[Entry, dict[tuple[int, ...], Marks]]:
        """The marks of each image that has any, by plane."""
        found: dict[Entry, dict[tuple[int, ...], Marks]] = {}
        for picture, marks in self.marks.items():
            found.setdefault(picture.entry, {})[picture.index] = marks
        return found

    def marks_of(self, picture: Picture) -> Marks:
        """The marks on one plane or volume, which may be none."""
        if picture.is_volume:
            return stacked(self.planes_of(picture), picture.shape)
        return self.marks.get(picture) or Marks(SparseMap(picture.shape))

    def marks_by(self, volumes: bool) -> dict[Picture, Marks]:
        """All the marks, by plane or else, in Z stacks, by volume."""
        pictures = dict.fromkeys(plane.volume if volumes else plane for plane in self.marks)
        return {picture: self.marks_of(picture) for picture in pictures}

    def planes_of(self, volume: Picture) -> dict[int, Marks]:
        """The marks on each plane of a volume that has any, by Z."""
        marked = self.by_entry.get(volume.entry, {})
        places = zip(map(volume.entry.stack.volume_index, marked), marked.values(), strict=True)
        return {z: marks for (outer, z), marks in places if outer == volume.index}

    def with_class(self, reserved: Collection[int], paint: int | None = None) -> "State":
        """Add a class that has no name, under an id that is neither used nor `reserved`."""
        used = {0, *reserved, *(c.id for c in self.classes)}
        id_ = paint if paint is not None and paint not in used else max(used) + 1
        return replace(self, classes=self.classes.plus(id_, paint=paint))

    def with_marks(self, picture: Picture, marks: Marks, reserved: Collection[int] = ()) -> "State":
        """Replace the marks on a plane or volume. A paint value that no class has gets a class."""
        new: Mapping[Picture, Marks | None] = {picture: marks}
        if picture.is_volume:
            before = self.planes_of(picture)
            planes = dict.fromkeys(before) | unstacked(marks, before)
            new = {picture.plane(z): own for z, own in planes.items()}
        state = replace(self, marks=_not_empty({**self.marks, **new}))
        for paint in sorted(marks.paints):
            if not state.classes.by_paint(paint):
                state = state.with_class(reserved, paint)
        return state

    def with_earlier_marks(
        self, picture: Picture, earlier: Marks, reserved: Collection[int] = ()
    ) -> "State":
        """Put `earlier` beneath the marks that a plane has, as if they had been made first."""
        later = self.marks_of(picture)
        marks = earlier.edited(later.edits) if later.edits else earlier
        for box, _ in later.strokes.placed():
            paints = later.strokes[box]
            marks = marks.painted(SparsePatch(box.start, paints, paints > 0))
        return self.with_marks(picture, reduce(Marks.clicked, later.clicks, marks), reserved)

    def without_marks(self, entry: Entry) -> "State":
        """Remove the marks from every plane of one image."""
        return replace(self, marks={p: m for p, m in self.marks.items() if p.entry is not entry})

    def without_class(self, removed: LabelClass, heir: LabelClass | None) -> "State":
        """Remove a class. Its marks go to the class `heir`, or are removed if that is None."""
        if self.base is not None and removed.id in self.base.class_ids:
            raise JslError(
                f"{removed.title} belongs to the model {self.base_name}, which keeps its classes. "
                "Choose a new model to do without it."
            )
        paint = heir.paint if heir else 0
        marks = {p: own.repainted(removed.paint, paint) for p, own in self.marks.items()}
        return replace(self, classes=self.classes.without(removed.paint), marks=_not_empty(marks))

    def based_on(self, base: TrainedModel | None, name: str) -> "State":
        """Start from a loaded model, or from none. Marks stay, and so do their classes.

        A model that has rules for objects brings them along.
        """
        names = dict(zip(base.class_ids, base.class_names, strict=True)) if base else {}
        rules = base.rules if base and base.rules != ObjectRules() else self.rules
        state = State(self.classes.adopting(names, self.painted), self.marks, base, name, rules)
        while len(state.classes) < 2:
            state = state.with_class(())
        return state


def _not_empty(marks: Mapping[Picture, Marks | None]) -> dict[Picture, Marks]:
    return {picture: own for picture, own in marks.items() if own}


class History(Generic[T]):
    """The states before and after the present one. Each gesture has a title, such as "stroke"."""

    def __init__(self) -> None:
        self._past: deque[tuple[str, T]] = deque(maxlen=_UNDO_STEPS)
        self._future: deque[tuple[str, T]] = deque()

    def __len__(self) -> int:
        return len(self._past)

    @property
    def undoable(self) -> str | None:
        """The gesture that `undo` would take back."""
        return self._past[-1][0] if self._past else None

    @property
    def redoable(self) -> str | None:
        """The gesture that `redo` would make again."""
        return self._future[-1][0] if self._future else None

    def record(self, title: str, before: T) -> None:
        """Note the state that a gesture is about to leave."""
        self._past.append((title, before))
        self._future.clear()

    def undo(self, present: T) -> T:
        """The state before the last gesture, or `present` if there was none."""
        return _move(self._past, self._future, present)

    def redo(self, present: T) -> T:
        """The state after the gesture that was last taken back, or else `present`."""
        return _move(self._future, self._past, present)


def _move(source: deque[tuple[str, T]], target: deque[tuple[str, T]], present: T) -> T:
    """Take the last state from `source`, and put `present` on `target` under the same title."""
    if not source:
        return present
    title, state = source.pop()
    target.append((title, present))
    return state
