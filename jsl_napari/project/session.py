"""What a window is showing and doing. Widgets call its methods and subscribe to its signals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend.edits import Edit
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Work
from jsl_napari.backend.result import Result
from jsl_napari.backend.results.queue import Place
from jsl_napari.files.labels import as_labels
from jsl_napari.files.models import read_model, write_model
from jsl_napari.files.outputs import write_labels
from jsl_napari.project.batch import export
from jsl_napari.project.classes import LabelClass
from jsl_napari.project.jobs import Job, Lane, in_one_step
from jsl_napari.project.picture import Picture
from jsl_napari.project.places import Queue, finding_places
from jsl_napari.project.project import Project

T = TypeVar("T")


class Session:
    """The open picture, its result, and the jobs at work. Call `poll` often, from one thread."""

    picture_changed = Signal()
    strokes_replaced = Signal()  # Not by the brush, whose undo history is now wrong.
    classes_changed = Signal()
    result_changed = Signal()

    def __init__(self) -> None:
        self.project = Project()
        self.picture: Picture | None = None
        self.result: Result | None = None
        self.result_ids: tuple[int, ...] = ()
        self._result_model: Model | None = None
        self._queue: Queue | None = None
        self.outdated = False
        self.message = ""
        self.message_is_problem = False
        self._lanes = [Lane(self.complain) for _ in range(5)]
        self._training, self._seeking, self._labelling, self._editing, self._files = self._lanes

    @property
    def job(self) -> Job | None:
        """The job whose progress to show."""
        return next((lane.job for lane in self._lanes if lane.job), None)

    @property
    def is_training(self) -> bool:
        """Whether a model is being trained."""
        return self._training.job is not None

    @property
    def can_cancel(self) -> bool:
        """Whether there is long work to stop."""
        return any(lane.job for lane in (self._training, self._seeking, self._labelling))

    @property
    def advice(self) -> str:
        """What the user might do next, or what is stale."""
        project = self.project
        if self.picture is None:
            return "Open an image, or a sample from File > Open Sample."
        if project.model is None:
            if len(project.painted) < 2:
                return "Paint a stroke or two of each class, or choose a model."
            return "Press Train to label the whole image."
        if self.outdated:
            return "The labels are out of date." if self.result else ""
        if project.revision != project.learned_revision:
            return "The model has not learned your latest corrections. Press Retrain."
        return "Paint over any mistake to correct it."

    def poll(self) -> None:
        """Take in what the jobs have finished."""
        for lane in reversed(self._lanes):
            lane.poll()

    def say(self, text: str) -> None:
        """Tell the user what happened."""
        self.message, self.message_is_problem = text, False

    def complain(self, text: str) -> None:
        """Tell the user what went wrong."""
        self.message, self.message_is_problem = text, True

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn bad input into a message."""
        try:
            yield
        except JslError as error:
            self.complain(str(error))

    def show(self, project: Project, picture: Picture | None) -> None:
        """Turn to another picture, and label it."""
        if picture is self.picture and project is self.project:
            return
        if self.picture is not None:
            self.project.commit([self.picture])
        if project is not self.project:
            self.cancel()
        if picture is not None and picture not in project.pictures:
            project.pictures.append(picture)
        self.project, self.picture = project, picture
        self.say("")
        self.picture_changed.emit()
        self.classes_changed.emit()
        self._set_result(None)
        self.label()

    def commit(self) -> None:
        """Take in the strokes painted since the last call, and obey them."""
        known = len(self.project.classes)
        if self.picture is not None and self.project.commit([self.picture]):
            self.say("")
            if len(self.project.classes) != known:
                self.classes_changed.emit()
            self.label()

    def label(self) -> None:
        """Label the picture with the current model and strokes."""
        model = self.project.model
        self._labelling.cancel()
        self.outdated = self.picture is not None and model is not None
        if self.picture is not None and model is not None:
            work = self._labelling_of(self.picture, model)
            self._labelling.append(work, lambda result: self._set_result(result, model))

    def reread(self) -> None:
        """Label the picture afresh, because its pixels have changed."""
        self._result_model = None
        self.label()

    def edit(self, gesture: Callable[[Result], Sequence[Edit]]) -> None:
        """Record the pins and bans that `gesture` makes of the result on show, and obey them."""
        project, picture, result = self.project, self.picture, self.result
        if picture is None or result is None:
            self.complain("There are no segments to edit yet. Label the image first.")
            return

        def record(edits: Sequence[Edit]) -> None:
            self._change(project, picture, lambda: project.add_edits(picture, edits))

        self._editing.append(in_one_step("Editing", lambda: gesture(result)), record)

    def undo(self) -> None:
        """Take back the last segment edit on the picture."""
        if self.picture is not None:
            self._change(self.project, self.picture, self.picture.history.undo)

    def redo(self) -> None:
        """Make the segment edit that was last taken back again."""
        if self.picture is not None:
            self._change(self.project, self.picture, self.picture.history.redo)

    def next_place(self, pictures: Sequence[Picture], go: Callable[[Picture, Place], None]) -> None:
        """Pass the place in `pictures` that is most worth labelling to `go`."""
        self.commit()
        model, queue = self.project.model, self._queue
        if model is None:
            self.complain("Train or choose a model first: Next goes to where it is in doubt.")
            return

        def start(places: list[Place]) -> None:
            self._queue = Queue(model, pictures, places)
            if found := self._queue.take():
                go(*found)
            else:
                self.say("The model is in doubt nowhere.")

        current = queue is not None and queue.model is model and queue.pictures == list(pictures)
        if current and queue is not None and (found := queue.take()):
            go(*found)
        else:
            labellings = [self._labelling_of(picture, model) for picture in pictures]
            self._seeking.replace(finding_places(labellings), start)

    def retrain(self) -> None:
        """Train on all strokes, then label the picture again."""
        self.commit()
        project, revision = self.project, self.project.revision
        with self.reporting():
            if self.picture is None:
                raise JslError("Open an image first.")
            work = project.training(self.picture)
            count = len(project.training_pictures(self.picture))

            def trained(model: Model) -> None:
                project.model, project.learned_revision = model, revision
                self.say(f"Trained on the strokes of {count} image{'s' * (count != 1)}.")
                self.label()

            self.say("")
            self._labelling.cancel()
            self._training.replace(work, trained)

    def cancel(self) -> None:
        """Stop training and labelling. The last model and result stay."""
        if self.can_cancel:
            self.say("Cancelled.")
        for lane in (self._training, self._seeking, self._labelling):
            lane.cancel()

    def load_model(self, name: Path | str | None, project: Project | None = None) -> None:
        """Start from a model file, a bundled model, or nothing."""
        target = project or self.project

        def loaded(model: Model | None) -> None:
            target.start_from(model, Path(name or "").name)
            if target is self.project:
                self.cancel()
                self._editing.cancel()  # Its class ids are those of the old model.
                self._set_result(None)
                self._after_edit()

        self.with_file("Loading the model", lambda: read_model(name) if name else None, loaded)

    def save_model(self, path: Path) -> None:
        """Write the current model, under the names that its classes have now."""
        if self.project.model is None:
            self.complain("There is no model to save yet. Paint some strokes and press Train.")
            return
        model = self.project.with_names(self.project.model)
        self._write(path, lambda: write_model(model, path))

    def export(self, kind: str, path: Path) -> None:
        """Write the picture's "strokes", or one of the outputs of a batch."""
        self.commit()
        result, model = self.result, self.project.model
        if kind == "strokes" and self.picture is not None:
            marks, table = self.picture.marks, self.project.classes.id_table()
            self._write(path, lambda: write_labels(path, marks.as_labels(table)))
        elif result is None or model is None or self.outdated:
            self.complain("There are no current labels to export. Label the image first.")
        else:
            named = self.project.with_names(model)
            self._write(path, lambda: export(kind, path, result, named))

    def import_strokes(self, read: Callable[[], NDArray]) -> None:
        """Paint the class ids that `read` returns over the picture."""
        project, picture = self.project, self.picture
        if picture is None:
            self.complain("Open an image first.")
            return

        def paint(labels: NDArray) -> None:
            with self.reporting():
                self._change(project, picture, lambda: project.add_strokes(picture, labels))

        self.with_file("Reading strokes", lambda: as_labels(read(), picture.shape), paint)

    def clear_strokes(self) -> None:
        """Erase every stroke and segment edit on the picture."""
        if self.picture is not None:
            self.picture.canvas[:] = 0
            self.picture.history.clear()
            self.project.commit([self.picture])
            self._after_edit()

    def add_class(self) -> LabelClass:
        """Add a class without a name."""
        added = self.project.add_class()
        self.classes_changed.emit()
        return added

    def edit_class(self, edited: LabelClass, name: str, colour: str) -> None:
        """Rename or recolour a class."""
        edited.colour = colour
        with self.reporting():
            self.project.classes.rename(edited, name)
        self.classes_changed.emit()

    def remove_class(self, removed: LabelClass) -> None:
        """Remove a class with its strokes."""
        with self.reporting():
            self.project.remove_class(removed)
            self._training.cancel()
            self._after_edit()

    def with_file(self, stage: str, function: Callable[[], T], then: Callable[[T], object]) -> None:
        """Read or write in the background. Such jobs run in order, and are never cancelled."""
        self._files.append(in_one_step(stage, function), then)

    def _write(self, path: Path, write: Callable[[], None]) -> None:
        self.with_file("Saving", write, lambda _: self.say(f"Saved {path.name}."))

    def _labelling_of(self, picture: Picture, model: Model) -> Work[Result]:
        reusable = picture is self.picture and model is self._result_model
        return self.project.labelling(picture, model, self.result if reusable else None)

    def _change(self, project: Project, picture: Picture, change: Callable[[], None]) -> None:
        project.commit([picture])
        strokes = picture.marks.strokes
        change()
        project.commit([picture])
        if picture is self.picture:
            self._after_edit(repainted=not np.array_equal(strokes, picture.canvas))

    def _after_edit(self, repainted: bool = True) -> None:
        self.say("")
        if repainted:
            self.strokes_replaced.emit()
        self.classes_changed.emit()
        self.label()

    def _set_result(self, result: Result | None, model: Model | None = None) -> None:
        self.result, self._result_model, self.outdated = result, model, False
        self.result_ids = () if model is None else model.class_ids
        self.result_changed.emit()
