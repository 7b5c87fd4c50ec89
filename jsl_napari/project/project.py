"""Images that share classes and a model."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from psygnal import Signal

from jsl_napari.backend.classes import Classes
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.learning.retraining import Trainer
from jsl_napari.backend.model import Model
from jsl_napari.backend.settings import Settings
from jsl_napari.files.stack import Stack
from jsl_napari.project.channels import seen_by
from jsl_napari.project.classes import ClassList
from jsl_napari.project.history import History
from jsl_napari.project.lesson import Lesson
from jsl_napari.project.marks import Marks
from jsl_napari.project.picture import Entry, Picture, Plane
from jsl_napari.project.state import State

_Moment = tuple[State, Model | None, Settings]


class Project:
    """Entries, the present state with its history, and the model. Its methods emit `changed`."""

    changed = Signal()

    def __init__(self, state: State | None = None) -> None:
        self.entries: list[Entry] = []
        self.state = state or State()
        self.history = History[_Moment]()
        self.settings = Settings()
        self.channels: tuple[str, ...] = ()
        """The channels to use, by number or name, in each image that has them. () is all."""
        self.model = self.state.base
        self.learned: Lesson | None = None
        """What `model` has learned."""
        self.trainer = Trainer()
        self._exported: dict[Entry, tuple[Model | None, list[object]]] = {}

    @property
    def classes(self) -> ClassList:
        return self.state.classes

    @property
    def reserved(self) -> tuple[int, ...]:
        """Ids that no new class may take, since the model would pass another one off as it."""
        return self.model.class_ids if self.model else ()

    @property
    def files(self) -> list[Path]:
        """The files that images were read from, which no output may replace."""
        return [entry.origin for entry in self.entries if entry.origin]

    @property
    def home(self) -> Path:
        """The folder in which to offer new files: that of the first image, or the user's."""
        return self.files[0].parent if self.files else Path.home()

    def marks_on(self, entry: Entry) -> dict[tuple[int, ...], Marks]:
        """The marks of each plane of `entry` that has any."""
        return self.state.by_entry.get(entry, {})

    def seen(self, entry: Entry) -> Stack:
        """`entry` in the project's channels if it has them, or else in the loaded model's."""
        stack = entry.stack
        with suppress(JslError):
            stack = stack.with_channels(self.channels)
        return seen_by(self.state.base, stack)

    def plane(self, picture: Picture) -> Plane:
        """The pixels of `picture`, as the model sees them."""
        stack = self.seen(picture.entry)
        return Plane(picture, picture.entry.stack, stack.chosen, stack)

    def lesson(self, like: Picture | None = None) -> Lesson:
        """All the marks or, given a picture, those on the images at hand that are `like` it."""
        marks = {self.plane(p): own for p, own in self.state.marks.items()}
        if like is not None:
            current = self.plane(like)
            marks = {
                plane: own
                for plane, own in marks.items()
                if plane.trains_with(current) and not plane.picture.entry.missing
            }
        base = self.state.base
        return Lesson(marks, self.settings, self.classes, base and self.with_names(base))

    def has_learned(self, lesson: Lesson) -> bool:
        """Whether training on `lesson` would bring nothing new, or only lose missing images."""
        untouched = self.model is self.state.base and not lesson.painted
        return self.model is not None and (untouched or self.learned in (lesson, self.lesson()))

    def with_names(self, model: Model) -> Model:
        """Return `model` with the names that its classes have now."""
        now = {c.id: c.name for c in self.classes}
        names = tuple(map(now.get, model.class_ids, model.class_names))
        return replace(model, classes=Classes(model.class_ids, names))

    def is_exported(self, entry: Entry) -> bool:
        """Whether the labels of `entry` were written with its present model and marks."""
        model, inputs = self._exported.get(entry, (None, None))
        return model is not None and model is self.model and inputs == self._inputs(entry)

    def exporting(self, entries: Iterable[Entry]) -> Callable[[Iterable[Entry]], None]:
        """Note how `entries` stand now. Call the result with those whose labels were written."""
        stood = {entry: (self.model, self._inputs(entry)) for entry in entries}

        def done(written: Iterable[Entry]) -> None:
            self._exported |= {entry: stood[entry] for entry in written}
            self.changed.emit()

        return done

    def add(self, entries: Iterable[Entry]) -> None:
        """Take in more images."""
        self.entries += entries
        self.changed.emit()

    def remove(self, entry: Entry) -> None:
        """Leave an image out. If it has marks, undo brings it back."""
        self.entries.remove(entry)
        if self.marks_on(entry):
            self.change("removing an image", self.state.without_marks(entry))
        else:
            self.changed.emit()

    def update(self, entry: Entry, name: str, stack: Stack, origin: Path | None) -> None:
        """Give an image another name, or other pixels of the same size."""
        entry.name, entry.stack, entry.origin = name, stack, origin
        entry.fingerprint = entry.fingerprint if entry.missing else ""
        self.changed.emit()

    def configure(self, settings: Settings, channels: tuple[str, ...]) -> None:
        """Set how the next model is trained."""
        self.settings, self.channels = settings, channels
        self.changed.emit()

    def take(self, model: Model | None, lesson: Lesson | None) -> None:
        """Use a model that has learned `lesson`."""
        self.model, self.learned = model, lesson
        self.changed.emit()

    def change(self, title: str | None, state: State) -> None:
        """Go on to another state, as one step. If that has a title, it can be undone."""
        if title is not None:
            self.history.record(title, self._moment)
        self._enter((state, state.base, state.base.settings if state.base else Settings()))

    def mark(self, title: str, picture: Picture, change: Callable[[Marks], Marks]) -> None:
        """Change the marks on one plane, as one step."""
        marks = change(self.state.marks_of(picture))
        self.change(title, self.state.with_marks(picture, marks, self.reserved))

    def undo(self) -> None:
        """Take back the last gesture."""
        self._enter(self.history.undo(self._moment))

    def redo(self) -> None:
        """Make the gesture that was last taken back again."""
        self._enter(self.history.redo(self._moment))

    @property
    def _moment(self) -> _Moment:
        return self.state, self.model, self.settings

    def _enter(self, moment: _Moment) -> None:
        """Models and settings go with their base. Otherwise they are no part of the history."""
        state, model, settings = moment
        if state.base is not self.state.base:
            self.model, self.settings, self.learned = model, settings, None
        self.state = state
        self.entries = [*dict.fromkeys([*self.entries, *state.by_entry])]
        self.changed.emit()

    def _inputs(self, entry: Entry) -> list[object]:
        return [entry.stack, self.channels, self.marks_on(entry)]
