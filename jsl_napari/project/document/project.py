"""The document of a project: images that share classes, settings and a model, with undo.

It needs no window and runs no job. The session changes it, and storage saves it.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from psygnal import Signal

from jsl_napari.backend.core.errors import JslError, first_of
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.batch.channel_matching import seen_by
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry, ModelInput, Picture, with_aspect
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.models import Models
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.document.state import History, State
from jsl_napari.project.document.training_request import TrainingRequest
from jsl_napari.project.document.unread import Unread


class _UndoStep(NamedTuple):
    """What undo goes back to."""

    state: State
    model: TrainedModel | None
    settings: Settings
    late_parts: int
    """How many of the parts that were read after opening `state` already holds."""


@dataclass(frozen=True)
class Outputs:
    """The kinds of result that were last written, and the folder that they went to."""

    kinds: tuple[str, ...] = ("labels",)
    folder: Path | None = None
    confirmed: bool = False
    """Whether they were limited to the objects that are pinned."""


class ProjectDocument:
    """The images, the present state with its history, and the model.

    Every method that changes it emits `changed`, but for `start_from`, `amend` and `forget`:
    storage makes those as parts of a larger change.
    """

    changed = Signal()

    def __init__(self, state: State | None = None) -> None:
        self.entries: list[Entry] = []
        self.state = state or State()
        self.history = History[_UndoStep]()
        self.settings = Settings()
        """Their effort is quick: a window is thorough only by `learns_in_pauses`."""
        self.own_features: Literal["builtin", "dinov2"] | None = None
        """The features for a model with no base. None in a new project, until they are chosen."""
        self.channels: tuple[str, ...] = ()
        """The channels to use, by number or name, in each image that has them. () is all."""
        self.pixel_size: tuple[float, ...] | None = None
        """In µm, for the images that state none and were given none."""
        self.outputs = Outputs()
        self.proofreading = False
        """Whether single objects are being edited, so that no model replaces this one unasked.

        That lasts through any further pins and bans, and ends with a stroke, a click or a training.
        """
        self.models = Models(lambda: self.state.base)
        self._unread: list[Unread] = []
        self._late: list[Callable[[State], State]] = []  # What each late part adds to a state.
        self._exported: dict[Entry, tuple[TrainedModel | None, list[object]]] = {}

    @property
    def classes(self) -> ClassList:
        """The classes of the present state."""
        return self.state.classes

    @property
    def model(self) -> TrainedModel | None:
        """The model in use."""
        return self.models.in_use

    @property
    def reserved(self) -> tuple[int, ...]:
        """Ids that no new class may take, since the model uses them for its own."""
        return self.model.class_ids if self.model else ()

    @property
    def learns_in_3d(self) -> bool:
        """Whether the next training takes a Z stack for a volume."""
        return self.settings.in_3d(self.state.base)

    @property
    def labels_in_3d(self) -> bool:
        """Whether a Z stack is labelled as a volume. A model that has seen none cannot do that."""
        return self.learns_in_3d and (self.model is None or self.model.volumetric)

    @property
    def files(self) -> list[Path]:
        """The files that images were read from, which no output may replace."""
        return [path for entry in self.entries for path in entry.files]

    @property
    def home(self) -> Path:
        """The folder in which to offer new files: that of the first image, or the user's."""
        return self.files[0].parent if self.files else Path.home()

    @property
    def unread(self) -> list[Unread]:
        """The stored parts that could not be read, and for which the project still has a use."""
        entries = set(self.entries) if self._unread else set()

        def wanted(part: Unread) -> bool:
            if part.picture is not None:
                entry = part.picture.entry
                return entry in entries and (part.kind == "marks" or entry.missing)
            return part.kind == "model" or (self.state.base is None and bool(self.state.base_name))

        return list(filter(wanted, self._unread))

    @unread.setter
    def unread(self, parts: list[Unread]) -> None:
        self._unread = parts

    def lost_marks(self, entry: Entry | None = None) -> str | None:
        """What to say of the marks that could not be read, on one image or on any."""
        problems = [
            part.problem
            for part in self.unread
            if part.kind == "marks" and part.picture and entry in (None, part.picture.entry)
        ]
        return first_of(problems) if problems else None

    def marks_on(self, entry: Entry) -> dict[tuple[int, ...], Marks]:
        """The marks of each plane of `entry` that has any."""
        return self.state.by_entry.get(entry, {})

    def picture_of(self, plane: Picture) -> Picture:
        """What is labelled to show a plane: its volume, or the plane alone."""
        return plane.volume if self.labels_in_3d else plane

    def pictures_of(self, entry: Entry, marked: bool = False) -> list[Picture]:
        """The planes or volumes that an image is labelled as: all, or those that are `marked`."""
        indices = self.marks_on(entry) if marked else entry.stack.indices()
        return [*dict.fromkeys(self.picture_of(Picture(entry, index)) for index in indices)]

    def seen(self, entry: Entry) -> Stack:
        """`entry` in the project's channels if it has them, or else in the loaded model's."""
        stack = entry.stack
        with suppress(JslError):
            stack = stack.with_channels(self.channels)
        with suppress(JslError):  # Labelling says so, if the model's channels are not there.
            stack = seen_by(self.state.base, stack)
        return stack

    def plane(self, picture: Picture) -> ModelInput:
        """The pixels of `picture`, as the model sees them."""
        stack = self.seen(picture.entry)
        return ModelInput(picture, picture.entry.stack, stack.chosen, stack)

    def training_request(
        self,
        like: Picture | None = None,
        settings: Settings | None = None,
        start: TrainedModel | None = None,
    ) -> TrainingRequest:
        """All the marks or, given a picture, those of the images that can be trained with it.

        That leaves out missing images, and those whose channels are not `like` its own. The
        `settings` and the model to `start` from are the project's, unless others are given.
        """
        base, settings = self.state.base, settings or self.settings
        start = start or (base and self.with_names(base))
        marked = self.state.marks_by(volumes=settings.in_3d(start))
        marks = {self.plane(picture): own for picture, own in marked.items()}
        if like is not None:
            current = self.plane(like)
            marks = {
                plane: own
                for plane, own in marks.items()
                if plane.trains_with(current) and not plane.picture.entry.missing
            }
        request = TrainingRequest(marks, settings, self.classes, start)
        return replace(request, roles=self.classes.roles([c.id for c in request.painted]))

    def has_learned(self, request: TrainingRequest) -> bool:
        """Whether training on `request` would bring nothing new, or only lose missing images."""
        untouched = self.model is self.state.base and not request.painted
        return self.model is not None and (
            untouched or self.models.learned in (request, self.training_request())
        )

    def with_names(self, model: TrainedModel) -> TrainedModel:
        """Return `model` with the names and roles that its classes have now, and the rules."""
        now = {c.id: c.name for c in self.classes}
        names = tuple(map(now.get, model.class_ids, model.class_names))
        model = replace(model, classes=replace(model.classes, names=names), rules=self.state.rules)
        return model.with_roles(self.classes.roles(model.class_ids))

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
        """Add images."""
        for entry in entries:
            entry.fingerprints = {}  # It may be a copy of another entry, with other axes.
            self.entries.append(entry)
            self.apply_scale(entry)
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
        if stack is not entry.stack:
            entry.fingerprints, entry.own_scale = {}, None
        entry.name, entry.stack, entry.origin = name, stack, origin
        self.apply_scale(entry)
        self.changed.emit()

    def rescale(self, entry: Entry, scale: Scale | None) -> None:
        """Give an image a scale in place of the one that it states. None takes that back."""
        if scale != entry.stack.scale:
            entry.given_scale = None if scale == entry.stated_scale else scale
            self.apply_scale(entry)
            self.changed.emit()

    def set_pixel_size(self, sizes: tuple[float, ...] | None) -> None:
        """Set the pixel size of the images that have none, and of those that come later."""
        self.pixel_size = sizes
        for entry in self.entries:
            self.apply_scale(entry)
        self.changed.emit()

    def apply_scale(self, entry: Entry) -> None:
        """Set its stack's scale: the user's, or else its own, or else the project's pixel size."""
        entry.own_scale = entry.stated_scale
        stack = replace(entry.stack, scale=entry.given_scale or entry.own_scale)
        if stack.spacing is None:
            aspect, stack = stack.scale.aspect, stack.with_default_spacing(self.pixel_size)
            if aspect and stack.spacing:  # A Z step in pixel widths holds whatever their size.
                stack = replace(stack, scale=with_aspect(stack.scale, aspect))
        if stack.scale != entry.stack.scale:  # Another stack is trained on, and labelled, anew.
            entry.stack = stack

    def choose_outputs(self, outputs: Outputs) -> None:
        """Remember what to write next time, and where."""
        self.outputs = outputs
        self.changed.emit()

    def configure(self, settings: Settings, channels: tuple[str, ...]) -> None:
        """Set how the next model is trained."""
        if settings.features != self.settings.features and self.state.base is None:
            self.own_features = settings.features
        self.proofreading &= (settings, channels) == (self.settings, self.channels)
        self.settings, self.channels = settings, channels
        self.changed.emit()

    def add_dinov2(self) -> None:
        """Use DINOv2 from now on. A model without it counts as its first step, so is not behind."""
        models = self.models
        models.learned = models.learned and models.learned.with_settings(features="dinov2")
        self.configure(replace(self.settings, features="dinov2"), self.channels)

    def learn_in_pauses(self, wanted: bool) -> None:
        """Set whether a thorough training follows the quick one."""
        self.models.learns_in_pauses = wanted
        self.changed.emit()

    def take(self, model: TrainedModel | None, request: TrainingRequest | None) -> None:
        """Use a model that was trained on `request`."""
        self.models.take(model, request)
        self.proofreading = False
        self._forget_stored_model()
        self.changed.emit()

    def take_builtin(self, model: TrainedModel, request: TrainingRequest) -> None:
        """Keep a model without DINOv2, which was trained on `request`, beside the one in use."""
        self.models.builtin = model, request
        self.changed.emit()

    def do_without(self, parts: Iterable[Unread]) -> None:
        """Stop waiting for these parts. Their files stay where they are."""
        self.forget(parts)
        self.changed.emit()

    def forget(self, parts: Iterable[Unread]) -> None:
        """Take these parts off the list of those that are unread."""
        dropped = set(parts)
        self._unread = [part for part in self._unread if part not in dropped]

    def start_from(self, state: State) -> None:
        """Take a state that comes from elsewhere, and forget the history."""
        self.state, self.history, self._late = state, History(), []

    def amend(self, amend: Callable[[State], State]) -> None:
        """Change the present state, and each that undo or redo will bring."""
        self.state = amend(self.state)
        self._late.append(amend)

    def change(self, title: str | None, state: State) -> None:
        """Move to another state. With a `title`, such as "stroke", the step can be undone."""
        if title is not None:
            self.history.record(title, self._present)
        settings = Settings(features=self.own_features or "builtin")
        if state.base is not None:
            settings = replace(state.base.settings, effort="quick")
        self._enter(_UndoStep(state, state.base, settings, len(self._late)))

    def mark(self, title: str, picture: Picture, change: Callable[[Marks], Marks]) -> None:
        """Change the marks on one plane or volume, as one step."""
        marks = change(self.state.marks_of(picture))
        self.change(title, self.state.with_marks(picture, marks, self.reserved))

    def undo(self) -> None:
        """Take back the last gesture."""
        self._enter(self.history.undo(self._present))

    def redo(self) -> None:
        """Make the gesture that was last taken back again."""
        self._enter(self.history.redo(self._present))

    @property
    def _present(self) -> _UndoStep:
        return _UndoStep(self.state, self.model, self.settings, len(self._late))

    def _enter(self, step: _UndoStep) -> None:
        """Make a step's state the present one, adding the parts that were read since.

        Its model and settings are restored only if its base differs from the present one.
        """
        state, model, settings, late = step
        for amend in self._late[late:]:
            state = amend(state)
        self.proofreading = self.proofreading and self._is_proofread(state)
        if state.base is not self.state.base:
            self.models.use(model, None)
            self._forget_stored_model()
            self.settings = settings
        self.state = state
        for entry in state.by_entry.keys() - self.entries:  # Undo brings back a removed image.
            self.apply_scale(entry)
        self.entries = [*dict.fromkeys([*self.entries, *state.by_entry])]
        self.changed.emit()

    def _is_proofread(self, state: State) -> bool:
        """Whether the step to `state` changes no marks but pins and bans, of known classes."""
        old, new = self.state.marks, state.marks
        touched = [(old.get(p), new.get(p)) for p in {**old, **new} if old.get(p) is not new.get(p)]
        edited = any(len(a.edits if a else ()) != len(b.edits if b else ()) for a, b in touched)
        known = all(c.id in self.reserved for c in state.classes if c.paint in state.painted)
        return state.base is self.state.base and known and (edited or not touched)

    def _forget_stored_model(self) -> None:
        """Another model has taken the place of the stored one, which is no longer waited for."""
        self._unread = [part for part in self._unread if part.kind != "model"]

    def _inputs(self, entry: Entry) -> list[object]:
        """All besides the model that the labels of `entry` depend on."""
        counting = self.state.rules, self.classes.roles(self.reserved)
        return [entry.stack, self.channels, self.marks_on(entry), counting]
