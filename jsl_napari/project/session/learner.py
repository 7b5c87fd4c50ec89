"""Training in the background: when asked to or, in live mode, after each edit."""

import time
from collections import deque
from collections.abc import Callable

from jsl_napari.backend.core.errors import counted
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.training.checkpoints import Checkpoint, checkpoint_of
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.training_request import TrainingRequest
from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.project.status import Status

PAUSE = 2.0
"""Seconds without an edit, after which a full training takes the place of the quick ones."""


class Learner:
    """Live, each new lesson cancels the training of the last, so that the newest edit wins.

    A lesson that has failed, or was stopped, is not tried again until the user asks.
    """

    def __init__(self, status: Status) -> None:
        self.live = True
        self.behind = False
        """Whether the model has not learned the present marks."""
        self.can_learn = False
        """Whether enough has been painted."""
        self.jobs = JobQueue(self._fail)
        self.running: TrainingRequest | None = None
        """The lesson that is being learned."""
        self.waiting: deque[Callable[[], object]] = deque()
        """What to write once no training is under way or due. It is dropped if one is cut short."""
        self._status = status
        self._project = ProjectDocument()
        self._lesson: TrainingRequest | None = None
        self._given_up = False
        self._changed_at = 0.0

    @property
    def checkpoint(self) -> Checkpoint | None:
        """What the running training has learned so far."""
        return checkpoint_of(self.jobs.job.snapshot) if self.jobs.job else None

    @property
    def due(self) -> bool:
        """Whether live mode is about to train."""
        wanted = self.behind or not self._project.trainer.settled
        return self.live and wanted and self.can_learn and not self._given_up

    def follow(self, project: ProjectDocument, lesson: TrainingRequest | None) -> None:
        """Note what there is to learn now."""
        if project is not self._project or lesson is None:
            if self.waiting and (self.running or self.due):
                self._status.complain(f"The training was cut short.{self._drop_waiting()}")
            self.cancel()
            self._given_up = False
        elif lesson != self._lesson:
            self._changed_at, self._given_up = time.monotonic(), False
            if self.live:
                self.cancel()
        self._project, self._lesson = project, lesson
        self.behind = lesson is not None and not project.has_learned(lesson)
        self.can_learn = lesson is not None and lesson.enough
        base = project.state.base
        if (
            lesson
            and base
            and not project.state.painted
            and project.model is not base
            and self.live
        ):
            project.take(base, None)

    def poll(self, may_start: bool) -> None:
        """Take in a finished model, and start the next live training."""
        self.jobs.poll()
        while self.waiting and self.jobs.job is None and not self.due:
            self.waiting.popleft()()
        if may_start and self.jobs.job is None and self.due:
            if self.behind:
                self._train(quick=True)
            elif self.waiting or time.monotonic() - self._changed_at > PAUSE:
                self._train(quick=False)

    def retrain(self) -> None:
        """Train in full, now."""
        self._status.say("")
        with self._status.reporting():
            self._train(quick=False, report=True)

    def stop(self) -> None:
        """End the training, and keep what it has learned."""
        if (lesson := self.running) is None:
            return
        checkpoint, project, dropped = self.checkpoint, self._project, self._drop_waiting()
        self.cancel()
        self._given_up = True
        if checkpoint is None:
            self._status.say(f"Stopped before anything was learned.{dropped}")
            return

        def keep(model: TrainedModel) -> None:
            project.take(lesson.finished(model), lesson)
            rounds = counted(len(checkpoint.report.loss), "round")
            self._status.say(f"Stopped. The model has {rounds}.{dropped}")

        self.jobs.append(in_one_step("Keeping what was learned", checkpoint.model), keep)

    def cancel(self) -> None:
        """End the training, and keep the last model."""
        self.running = None
        self.jobs.cancel()

    def _train(self, quick: bool, report: bool = False) -> None:
        project, lesson = self._project, self._lesson
        if lesson is None:
            self._status.complain("Open an image first.")
            return

        def trained(model: TrainedModel) -> None:
            self.running = None
            project.take(model, lesson)
            if left_out := len(project.state.marks) - len(lesson.marks):
                self._status.say(
                    f"Training left out {counted(left_out, 'painted image')}: "
                    "missing, or with other channels."
                )
            elif report:
                self._status.say(
                    f"Trained on the strokes of {counted(len(lesson.marks), 'image')}."
                )

        self.jobs.replace(lesson.training(project.trainer, quick), trained)
        self.running, self._given_up = lesson, False

    def _fail(self, problem: str) -> None:
        self._given_up, self.running = True, None
        self._status.complain(problem + self._drop_waiting())

    def _drop_waiting(self) -> str:
        """Write nothing with a model that is not the one asked for. Return a sentence on that."""
        sentence = " Nothing was written." * bool(self.waiting)
        self.waiting.clear()
        return sentence
