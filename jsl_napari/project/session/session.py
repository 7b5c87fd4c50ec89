"""What a window is showing and doing.

Widgets call the session's methods and subscribe to its signals. Every change of the project
arrives in `Session._follow`, which passes it on to the labelling, the training and the window.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from psygnal import Signal

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.results.result import Result
from jsl_napari.backend.training.checkpoints import Checkpoint
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.jobs import EventQueue, Job, JobQueue, giving_way, in_one_step
from jsl_napari.project.session.compiling import compiling
from jsl_napari.project.session.dinov2_choice import Dinov2Choice
from jsl_napari.project.session.labelling import LabelsInView
from jsl_napari.project.session.learner import Learner
from jsl_napari.project.session.library import Library
from jsl_napari.project.session.pauses import PauseLearner
from jsl_napari.project.session.review import PlaceQueue, Unfamiliar, finding_places
from jsl_napari.project.session.tasks import Task
from jsl_napari.project.session.viewport import View
from jsl_napari.project.status import Status

T = TypeVar("T")


class Session(Status):
    """The open picture, its result, and the jobs at work. Drain `events` often.

    All methods and signals belong to the thread that drains it.
    """

    changed = Signal()  # The project in any way, or which picture is open.
    leaving_picture = Signal()
    undoing = Signal()  # Or redoing. What is painted but not yet recorded must be, now.
    picture_changed = Signal()
    classes_changed = Signal()
    result_changed = Signal()
    cut_changed = Signal()  # The user has scrolled through a volume, or turned it.
    sent_to = Signal(Picture, object)  # The window is to show this plane, and any pixel or view.

    def __init__(self) -> None:
        super().__init__()
        self.events = events = EventQueue()
        self.library = Library(events, self)
        self.project = self.library.own
        self.plane: Picture | None = None
        """The plane that the sliders stand at."""
        self.picture: Picture | None = None
        """What is labelled and marked: that plane, or its volume."""
        self.view = View(Box.whole((0, 0)))
        self.labels = LabelsInView(events, self)
        self.learner = Learner(events, self, self.labels)
        self.unfamiliar = Unfamiliar()
        self.editing, self.exporting, self.files, self._seeking = (
            JobQueue(events, self.complain) for _ in range(4)
        )
        self.dinov2 = Dinov2Choice(events, self)
        labels = self.labels
        urgent = labels.jobs, labels.previewing, labels.measuring, self._seeking, self.editing
        self.pauses = PauseLearner(events, self, self.learner, self.dinov2, urgent, self.exporting)
        self._places: PlaceQueue | None = None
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
        """The result on show. Of a large image it covers one chunk."""
        return self.labels.focused.result if self.labels.focused else None

    @property
    def axis(self) -> int:
        """The axis of a volume that the user looks along."""
        return self.view.axis

    @property
    def cut(self) -> Box | None:
        """The plane in view, in the coordinates of `result`, if it goes through that."""
        if (focused := self.labels.focused) is None:
            return None
        window = focused.chunk.window
        return box.relative_to(window) if (box := self.view.across(window)).size else None

    @property
    def result_ids(self) -> tuple[int, ...]:
        """The class ids of the model that gave `result`."""
        return self.labels.focused.task.model.class_ids if self.labels.focused else ()

    @property
    def checkpoint(self) -> Checkpoint | None:
        """What the running training has learned so far."""
        return self.learner.checkpoint

    @property
    def training_index(self) -> int:
        """The open picture's place among the images of the running training, or -1."""
        request = self.learner.running
        pictures = [plane.picture for plane in request.marks] if request else []
        return pictures.index(self.picture) if self.picture in pictures else -1

    @property
    def job(self) -> Job | None:
        """The job whose progress to show."""
        return next((jobs.job for jobs in self._queues if jobs.job), None)

    @property
    def is_training(self) -> bool:
        """Whether a model is being trained."""
        return self.learner.jobs.job is not None

    @property
    def can_stop(self) -> bool:
        """Whether there is long work to stop."""
        return any(jobs.job for jobs in self._queues if jobs not in (self.editing, self.files))

    @property
    def stale(self) -> bool:
        """Whether the labels on show lag behind the marks or the model."""
        behind = self.learner.behind and not self.project.proofreading
        return self.result is not None and (self.labels.outdated or behind)

    @property
    def idle(self) -> bool:
        """Whether all work is done and saved, but for that of `pauses`, which nobody waits for."""
        working = self.job or self.labels.measuring.job or self.labels.held or self.library.busy
        return not (working or self.learner.due or self.learner.waiting)

    def show(self, project: ProjectDocument, plane: Picture | None) -> None:
        """Turn to another plane, and label it or its volume."""
        if project is self.project and (plane and project.picture_of(plane)) == self.picture:
            scrolled, self.plane = plane != self.plane, plane
            if plane and scrolled and self.axis == 0:
                self.look(View(Box((slice(plane.z, plane.z + 1), *self.view.box[1:]))))
            return
        self.leaving_picture.emit()
        self.project.changed.disconnect(self._follow)
        project.changed.connect(self._follow)
        self.project, self.plane = project, plane
        self._open()
        self._follow()

    def resume(self) -> None:
        """Send the window to where the project was left, or else to its first painted image."""
        project = self.project
        last = self.library.autosaves[project].last_view
        if last and (plane := last.plane_in(project)) and not plane.entry.missing:
            self.sent_to.emit(plane, last)
            return
        found = [picture for picture in project.state.marks if not picture.entry.missing]
        if first := next(iter([*found, *map(Picture.first, project.entries)]), None):
            self.sent_to.emit(first, None)

    def look(self, view: View) -> None:
        """Note which part of the picture is in view."""
        old, self.view = self.view, view
        self.labels.look(view)
        if len(view.box) == 3 and (view.axis, view.box[view.axis]) != (old.axis, old.box[old.axis]):
            self.cut_changed.emit()

    def edit(
        self, gesture: Callable[[Result], Sequence[Edit]], title: str = "edit", learn: bool = False
    ) -> None:
        """Record the pins and bans that `gesture` makes of the result on show, as one step.

        A new model could change any other object, so live mode waits, unless it is to `learn`.
        """
        project, picture, focused = self.project, self.picture, self.labels.focused
        if picture is None or focused is None:
            self.complain("There are no segments to edit yet. Label the image first.")
            return

        def record(edits: Sequence[Edit]) -> None:
            self.say("")
            paints: dict[int | None, int | None] = {c.id: c.paint for c in project.classes}
            paints[None] = None
            placed = map(focused.chunk.placed, edits)
            own = [Edit(e.region, paints[e.class_id]) for e in placed if e.class_id in paints]
            if own:
                project.proofreading = not learn
                project.mark(title, picture, lambda marks: marks.edited(own))

        self.editing.append(in_one_step("Editing", lambda: gesture(focused.result)), record)

    def next_place(self) -> None:
        """Send the window to the place that is most worth labelling."""
        project, model = self.project, self.project.model
        if model is None or self.picture is None:
            self.complain("Train or choose a model first: Next goes to where it is in doubt.")
            return

        def go(queue: PlaceQueue | None) -> bool:
            self._places = queue
            if found := queue and queue.take(project):
                picture, place = found
                self.sent_to.emit(picture.plane(place.plane or 0), place.pixel)
                title = project.classes.title(place.class_id)
                self.say(f"Is the ringed spot {title}? Paint it with its class.")
            return bool(found)

        if not go(self._places):
            self.say("")
            work = finding_places(project, model, self.picture, self.labels)
            none = "Next has found no place that is far enough from your strokes."
            self._seeking.replace(work, lambda queue: None if go(queue) else self.say(none))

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
        self.pauses.cancel()
        self.labels.halt()
        self._seeking.cancel()

    def compile_ahead(self) -> None:
        """Compile or load the backend's kernels whenever there is nothing else to do."""
        JobQueue(self.events, self.complain).append(giving_way(compiling(), self._queues), bool)

    def with_file(self, stage: str, function: Callable[[], T], then: Callable[[T], object]) -> None:
        """Read or write in the background. Such jobs run in order, and are never cancelled."""
        self.files.append(in_one_step(stage, function), then)

    @property
    def _queues(self) -> list[JobQueue]:
        """Every queue of jobs, in the order in which their progress is worth showing."""
        long = self.exporting, self._seeking, self.learner.jobs, self.labels.jobs
        return [*long, self.labels.previewing, self.editing, self.files]

    def _open(self) -> None:
        """Take up the plane, or its volume. A window goes on to say what is in view."""
        plane = self.plane
        self.picture = picture = plane and self.project.picture_of(plane)
        self._seeking.cancel()
        self.labels.follow(None)
        if plane and picture:
            self.look(View.of(plane, picture) if picture.is_volume else View(Box.whole((1, 1))))
        self.picture_changed.emit()

    @property
    def _is_switched(self) -> bool:
        """Whether the project has gone from planes to volumes, or back, since `_open`."""
        return (self.plane and self.project.picture_of(self.plane)) != self.picture

    def _note_verdict(self) -> None:
        if (coverage := self.labels.coverage) and coverage.novelties and self.picture is not None:
            self.unfamiliar.note(self.picture.entry, coverage.unfamiliar, self.picture.index)

    def _follow(self) -> None:
        """Tell the labelling and the training what there is to do now, and then the window."""
        if self._is_switched:
            self.leaving_picture.emit()  # This may take in a stroke, and so come here again.
        if self._is_switched:
            self._open()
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
        self.learner.picture = picture
        self.learner.follow(project, project.training_request(picture) if picture else None)
        self.dinov2.follow(project)
        self.pauses.follow()
        self.changed.emit()
