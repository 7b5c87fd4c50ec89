"""What a window is showing and doing. Widgets call its methods and subscribe to its signals."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from psygnal import Signal

from jsl_napari.backend.edits import Edit
from jsl_napari.backend.learning.drafts import Draft
from jsl_napari.backend.result import Result
from jsl_napari.project.in_view import LabelsInView
from jsl_napari.project.jobs import Job, Lane, in_one_step
from jsl_napari.project.learner import Learner
from jsl_napari.project.library import Library
from jsl_napari.project.picture import Entry, Picture
from jsl_napari.project.places import Queue, queueing
from jsl_napari.project.project import Project
from jsl_napari.project.status import Status
from jsl_napari.project.tasks import Task
from jsl_napari.project.unfamiliar import Unfamiliar

T = TypeVar("T")


class Session(Status):
    """The open picture, its result, and the jobs at work. Call `poll` often, from one thread."""

    changed = Signal()  # The project in any way, or which picture is open.
    leaving_picture = Signal()
    undoing = Signal()  # Or redoing. What is painted but not yet recorded must be, now.
    picture_changed = Signal()
    classes_changed = Signal()
    result_changed = Signal()
    sent_to = Signal(Picture, object)  # The window is to show this picture, and pixel if any.

    def __init__(self) -> None:
        super().__init__()
        self.library = Library()
        self.project = self.library.own
        self.picture: Picture | None = None
        self.labels = LabelsInView(self)
        self.learner = Learner(self)
        self.unfamiliar = Unfamiliar()
        self.editing, self.exporting, self.files, self._seeking = (
            Lane(self.complain) for _ in range(4)
        )
        self._queue: Queue | None = None
        self._state = self.project.state
        self.labels.labels_changed.connect(self._note_verdict)
        self.labels.result_changed.connect(self.result_changed.emit)
        self.project.changed.connect(self._follow)

    @property
    def entry(self) -> Entry | None:
        """The image that the open picture belongs to."""
        return self.picture.entry if self.picture else None

    @property
    def result(self) -> Result | None:
        """The result on show. Of a large image it covers one tile."""
        return self.labels.focused.result if self.labels.focused else None

    @property
    def result_ids(self) -> tuple[int, ...]:
        """The class ids of the model that gave `result`."""
        return self.labels.focused.task.model.class_ids if self.labels.focused else ()

    @property
    def draft(self) -> Draft | None:
        """What the running training has learned so far."""
        return self.learner.draft

    @property
    def draft_index(self) -> int:
        """The open picture's place among the images of the running training, or -1."""
        lesson = self.learner.running
        pictures = [plane.picture for plane in lesson.marks] if lesson else []
        return pictures.index(self.picture) if self.picture in pictures else -1

    @property
    def job(self) -> Job | None:
        """The job whose progress to show."""
        return next((lane.job for lane in self._lanes if lane.job), None)

    @property
    def is_training(self) -> bool:
        """Whether a model is being trained."""
        return self.learner.lane.job is not None

    @property
    def can_stop(self) -> bool:
        """Whether there is long work to stop."""
        return any(lane.job for lane in self._lanes if lane not in (self.editing, self.files))

    @property
    def stale(self) -> bool:
        """Whether the labels on show lag behind the marks or the model."""
        return self.result is not None and (self.labels.outdated or self.learner.behind)

    @property
    def idle(self) -> bool:
        """Whether all work is done and saved."""
        return not (self.job or self.learner.due or self.learner.waiting or self.library.busy)

    def poll(self) -> None:
        """Take in what the jobs have finished."""
        for lane in reversed(self._lanes):
            lane.poll()
        self.learner.poll(may_start=not (self.labels.outdated and self.labels.lane.job))
        self.library.poll(self)

    def show(self, project: Project, picture: Picture | None) -> None:
        """Turn to another picture, and label it."""
        if picture == self.picture and project is self.project:
            return
        self.leaving_picture.emit()
        self.project.changed.disconnect(self._follow)
        project.changed.connect(self._follow)
        self.project, self.picture = project, picture
        self._seeking.cancel()
        self.picture_changed.emit()
        self._follow()

    def edit(self, gesture: Callable[[Result], Sequence[Edit]], title: str = "edit") -> None:
        """Record the pins and bans that `gesture` makes of the result on show, as one step."""
        project, picture, focused = self.project, self.picture, self.labels.focused
        if picture is None or focused is None:
            self.complain("There are no segments to edit yet. Label the image first.")
            return

        def record(edits: Sequence[Edit]) -> None:
            self.say("")
            paints: dict[int | None, int | None] = {c.id: c.paint for c in project.classes}
            paints[None] = None
            placed = map(focused.tile.placed, edits)
            own = [Edit(e.region, paints[e.class_id]) for e in placed if e.class_id in paints]
            if own:
                project.mark(title, picture, lambda marks: marks.edited(own))

        self.editing.append(in_one_step("Editing", lambda: gesture(focused.result)), record)

    def next_place(self) -> None:
        """Send the window to the place that is most worth labelling."""
        project, model = self.project, self.project.model
        if model is None or self.picture is None:
            self.complain("Train or choose a model first: Next goes to where it is in doubt.")
            return

        def go(queue: Queue | None) -> bool:
            self._queue = queue
            if found := queue and queue.take(project):
                picture, place = found
                self.sent_to.emit(picture, (place.row, place.column))
                title = project.classes.title(place.class_id)
                self.say(f"Is the ringed spot {title}? Paint it with its class.")
            return bool(found)

        if not go(self._queue):
            self.say("")
            work = queueing(project, model, self.picture, self.labels.focused)
            self._seeking.replace(work, go)

    def stop(self) -> None:
        """Stop the long work. A training keeps what it has learned."""
        if self.is_training:
            self.learner.stop()
        elif self.can_stop:
            self.say("Stopped.")
            self.labels.halt()
        self._seeking.cancel()
        self.exporting.cancel()

    def relabel(self) -> None:
        """Take up labelling again, after it failed or was stopped."""
        self.say("")
        self._follow()

    def pause(self) -> None:
        """Drop all work that the user is not going to see. `relabel` takes it up again."""
        self.learner.follow(self.project, None)
        self.labels.halt()
        self._seeking.cancel()

    def with_file(self, stage: str, function: Callable[[], T], then: Callable[[T], object]) -> None:
        """Read or write in the background. Such jobs run in order, and are never cancelled."""
        self.files.append(in_one_step(stage, function), then)

    @property
    def _lanes(self) -> list[Lane]:
        long = self.exporting, self._seeking, self.learner.lane, self.labels.lane
        return [*long, self.editing, self.files]

    def _note_verdict(self) -> None:
        if (coverage := self.labels.coverage) is not None and self.picture is not None:
            self.unfamiliar.note(self.picture.entry, coverage.unfamiliar, self.picture.plane)

    def _follow(self) -> None:
        project, picture, before = self.project, self.picture, self._state
        self._state, model = project.state, project.model
        if picture is not None and picture.entry.missing:
            picture = None
        if rebased := project.state.base is not before.base:
            self.learner.cancel()
            self.editing.cancel()  # Their class ids are those of the old model.
        if project.classes is not before.classes:
            self.classes_changed.emit()
        self.unfamiliar.follow(project)
        self.labels.follow(Task.of(project, picture, model) if picture and model else None, rebased)
        self.learner.follow(project, project.lesson(picture) if picture else None)
        self.changed.emit()
