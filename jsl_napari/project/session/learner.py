"""Training in the background: when asked to or, in live mode, after each edit."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import counted
from jsl_napari.backend.core.progress import Snapshot, Work, map_snapshots
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.training.checkpoints import Checkpoint, checkpoint_of
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.training_request import TrainingRequest
from jsl_napari.project.jobs import EventQueue, JobQueue, in_one_step, is_compiling
from jsl_napari.project.session.labelling import LabelsInView
from jsl_napari.project.status import Status

PAUSE = 2.0
"""Seconds without an edit, after which a full training takes the place of the quick ones.

A shorter pause starts more trainings that the next stroke cancels. A longer one delays the best
model.
"""


class Learner:
    """Trains the project's model on a `TrainingRequest`, which is made anew at each change.

    Live, each new request cancels the training of the last, so that the newest edit wins. It waits
    until `labels` show the edit, since the user sees that first. A request that has failed, or was
    stopped, is not tried again until the user asks. Nothing is learned unasked during
    `ProjectDocument.proofreading`.

    These trainings have quick effort, and DINOv2 only once the model has it: see `PauseLearner`.
    """

    advanced = Signal()
    """It has started or ended some work, or found none to do."""
    retrained = Signal()
    """The user has asked for a training."""

    def __init__(self, events: EventQueue, status: Status, labels: LabelsInView) -> None:
        self.behind = False
        """Whether the model has not learned the present marks."""
        self.can_learn = False
        """Whether enough has been painted."""
        self.jobs = JobQueue(events, self._fail)
        self.running: TrainingRequest | None = None
        """The request that is being learned."""
        self.waiting: deque[Callable[[], object]] = deque()
        """The calls that were passed to `when_trained`."""
        self.project = ProjectDocument()
        self.request: TrainingRequest | None = None
        """What there is to learn."""
        self.picture: Picture | None = None
        """The one that is open."""
        self._events, self._status, self._labels = events, status, labels
        self._live = True
        self._given_up = self._asked = False
        self._changed_at = 0.0
        self.jobs.ended.connect(self._wake)
        for jobs in (labels.jobs, labels.previewing, labels.measuring):
            jobs.ended.connect(self._wake)
        labels.model_is_due = lambda: self.behind and self.due
        self.advanced.connect(labels.resume)

    @property
    def live(self) -> bool:
        """Whether each edit is learned without being asked."""
        return self._live

    @live.setter
    def live(self, live: bool) -> None:
        self._live, self._asked = live, False
        self._wake()

    @property
    def checkpoint(self) -> Checkpoint | None:
        """What the running training has learned so far."""
        return checkpoint_of(self.jobs.job.snapshot) if self.jobs.job else None

    @property
    def due(self) -> bool:
        """Whether live mode is about to train."""
        wanted = self.behind or not self.project.models.settled
        return self.live and wanted and self.can_learn and not self._waits

    @property
    def may_go_on(self) -> bool:
        """Whether all is learned here, and the user wants it learned better: live, or by asking."""
        done = not (self.behind or self.due or self.jobs.busy or self._waits)
        return done and (self.live or self._asked)

    @property
    def _waits(self) -> bool:
        return self._given_up or self.project.proofreading

    def pause_left(self, pause: float | None = None) -> float:
        """The seconds until there has been no edit for as long as `pause`, or else `PAUSE`."""
        return self._changed_at + (PAUSE if pause is None else pause) - time.monotonic()

    def follow(self, project: ProjectDocument, request: TrainingRequest | None) -> None:
        """Note what there is to learn now."""
        self._wake()
        if project is not self.project or request is None:
            if self.waiting and (self.running or self.due):
                self._status.complain(f"The training was cut short.{self._drop_waiting()}")
            self.cancel()
            self._given_up = False
        elif request != self.request:
            self._changed_at, self._given_up, self._asked = time.monotonic(), False, False
            if self.live:
                self.cancel()
        self.project, self.request = project, request
        self.behind = request is not None and not project.has_learned(request)
        self.can_learn = request is not None and request.enough
        base = project.state.base
        if (
            request
            and base
            and not project.state.painted
            and project.model is not base
            and self.live
        ):
            project.take(base, None)

    def when_trained(self, write: Callable[[], object]) -> None:
        """Call `write` once no training is under way or due, unless one is cut short."""
        self.waiting.append(write)
        self._wake()

    def retrain(self) -> None:
        """Train in full, now. A thorough model is only updated, if another is going to follow."""
        update = self.project.models.stays_thorough
        self._status.say("")
        self.go_on()
        if update and self.request is not None and not self.behind:
            self._status.say("The model has learned all your strokes.")
            return
        with self._status.reporting():
            self._train(quick=update, report=True)

    def go_on(self) -> None:
        """Let the pause improve the present model, even if it is kept or live mode is off."""
        self._asked, self._given_up, self.project.models.kept = True, False, None
        self.project.proofreading = False
        self.retrained.emit()
        self._wake()

    def give_up(self) -> None:
        """Learn nothing more until the next edit, or until the user asks."""
        self._given_up = True
        self._wake()

    def stop(self) -> None:
        """End the training, and keep what it has learned."""
        if (request := self.running) is None:
            return
        checkpoint, project, dropped = self.checkpoint, self.project, self._drop_waiting()
        self.cancel()
        self._given_up = True
        if checkpoint is None:
            self._status.say(f"Stopped before anything was learned.{dropped}")
            return

        def keep(model: TrainedModel) -> None:
            project.take(request.finished(model), request)
            rounds = counted(len(checkpoint.report.loss), "round")
            self._status.say(f"Stopped. The model has {rounds}.{dropped}")

        self.jobs.append(in_one_step("Keeping what was learned", checkpoint.model), keep)

    def cancel(self) -> None:
        """End the training, and keep the last model."""
        self.running = None
        self.jobs.cancel()
        self._wake()

    def _wake(self) -> None:
        """Decide what to do next, once the change that is under way is complete."""
        self._events.call_later(0, self._advance)

    def _advance(self) -> None:
        """Make the calls that wait for the model, or else start the live training that is due."""
        while self.waiting and self.jobs.job is None and not self.due:
            self.waiting.popleft()()
        if self.due and not (self._labels.awaited or self.jobs.busy):
            if self.behind:
                self._train(quick=True)
            elif self.waiting or self.pause_left() <= 0:
                self._train(quick=False)
            else:
                self._events.call_later(self.pause_left(), self._advance)
        self.advanced.emit()

    def _train(self, quick: bool, report: bool = False) -> None:
        project, request = self.project, self.request
        if request is None:
            self._status.complain("Open an image first.")
            return

        def trained(model: TrainedModel) -> None:
            self.running = None
            project.take(model, request)
            if left_out := len(project.training_request().marks) - len(request.marks):
                self._status.say(
                    f"Training left out {counted(left_out, 'painted image')}: "
                    "missing, or with other channels."
                )
            elif report:
                self._status.say(
                    f"Trained on the strokes of {counted(len(request.marks), 'image')}."
                )

        work = self._training(request, quick)
        if project.model is None:
            work = self._showing_first_round(work, request)
        self.jobs.replace(work, trained)
        self.running, self._given_up = request, False

    def _training(self, request: TrainingRequest, quick: bool) -> Work[TrainedModel]:
        """The work of learning `request`. A slow model from an earlier run is built on, too."""
        models = self.project.models
        model, learned, trainer = models.in_use, models.learned, models.trainer
        changes = {"effort": "quick"}
        if request.start is None and not models.has_dinov2:
            changes["features"] = "builtin"
        work = request.with_settings(**changes).training(trainer, quick, self._labels.shown)
        resumed = quick and (models.is_thorough or models.has_dinov2) and not trainer.can_update
        if not (resumed and model and learned and learned.marks.keys() <= request.marks.keys()):
            return work

        def both() -> Work[TrainedModel]:
            yield from learned.with_settings(**changes).resuming(trainer, model)
            return (yield from work)

        return both()

    def _showing_first_round(
        self, work: Work[TrainedModel], request: TrainingRequest
    ) -> Work[TrainedModel]:
        """After an install, the later stages take long to compile. Show labels before they do."""
        pictures, shown = [plane.picture for plane in request.marks], False

        def tell(picture: Picture, box: Box, ids: NDArray) -> None:
            if self.running is request and self.picture == picture:
                self._labels.relabelled.emit(box, ids)

        def look(snapshot: Snapshot) -> Snapshot:
            nonlocal shown
            checkpoint, picture = checkpoint_of(snapshot), self.picture
            if checkpoint and picture and picture in pictures and is_compiling() and not shown:
                shown = True
                if found := checkpoint.labels(pictures.index(picture)):
                    self._events.post(partial(tell, picture, *found))
            return snapshot

        return map_snapshots(work, look)

    def _fail(self, problem: str) -> None:
        self._given_up, self.running = True, None
        self._status.complain(problem + self._drop_waiting())

    def _drop_waiting(self) -> str:
        """Write nothing with a model that is not the one asked for. Return a sentence on that."""
        sentence = " Nothing was written." * bool(self.waiting)
        self.waiting.clear()
        return sentence
