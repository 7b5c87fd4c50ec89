"""Going on learning while the user pauses: with DINOv2, and then with thorough effort.

`Learner` trains only what is quick, and the user may wait for that. Nothing waits for the trainings
here. Each runs on a fork of the project's trainer, so one that is dropped leaves no trace, and the
next stroke does not queue behind it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import partial

from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.training.train import Trainer
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.training_request import TrainingRequest
from jsl_napari.project.jobs import Call, EventQueue, JobQueue, giving_way
from jsl_napari.project.session.dinov2_choice import Dinov2Choice
from jsl_napari.project.session.learner import Learner
from jsl_napari.project.status import Status

THOROUGH_PAUSE = 3.0
"""Seconds without an edit before a thorough training starts, which few pauses see to its end."""


class Step(Enum):
    """The trainings of a pause, in their order."""

    DINOV2 = "a quick one with DINOv2"
    BUILTIN = "a quick one without, whose model labels new images until DINOv2 has seen them"
    THOROUGH = "a thorough one"


class PauseLearner:
    """Takes the steps that the project's model lacks, whenever the `learner` has nothing to do.

    A step stands still while one of the `urgent` queues has a job. Any edit drops it, and so does a
    job of `exporting`.
    """

    def __init__(
        self,
        events: EventQueue,
        status: Status,
        learner: Learner,
        dinov2: Dinov2Choice,
        urgent: Sequence[JobQueue],
        exporting: JobQueue,
    ) -> None:
        self.jobs = JobQueue(events, self._fail)
        self._events, self._status, self._learner, self._dinov2 = events, status, learner, dinov2
        self._urgent, self._exporting = urgent, exporting
        self._running: tuple[Step, ProjectDocument, TrainingRequest] | None = None
        self._finished: Call | None = None  # Hands the step's model to the project.
        self._holds = 0
        for signal in (learner.advanced, dinov2.changed, exporting.ended):
            signal.connect(self._wake)
        learner.retrained.connect(dinov2.retry)

    @property
    def step(self) -> Step | None:
        """The training that is under way."""
        return self._running[0] if self._running else None

    @property
    def due(self) -> Step | None:
        """The training that is under way, or is to come if the user pauses."""
        learner = self._learner
        project, models, request = learner.project, learner.project.models, learner.request
        if request is None or not learner.may_go_on or self._exporting.busy:
            return None
        if project.state.base or models.learned != request or not request.enough:
            return None
        if models.learned_unread and project.unread:  # The model knows more than is at hand.
            return None
        free, thorough = project.model is not models.kept, models.stays_thorough
        wanted = request.settings.features == "dinov2" and not self._dinov2.failed
        if free and wanted and (not models.has_dinov2 or (models.is_updated and not thorough)):
            return Step.DINOV2
        if models.has_dinov2 and (not models.builtin or models.builtin[1].marks != request.marks):
            return Step.BUILTIN
        if free and models.learns_in_pauses and (models.is_updated or not thorough):
            return Step.THOROUGH
        return None

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keep the model as it is meanwhile, as while a dialog asks where to write its results."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self._wake()

    def cancel(self) -> None:
        """Drop the training that is under way."""
        self._running = self._finished = None
        self.jobs.cancel()

    def follow(self) -> None:
        """Drop the training at once if it is no longer due, and start any other soon."""
        if self._running not in (None, (self.due, self._learner.project, self._learner.request)):
            self.cancel()
        self._wake()

    def _wake(self) -> None:
        self._events.call_later(0, self._advance)

    def _advance(self) -> None:
        """Drop, finish or start a step."""
        learner, step = self._learner, self.due
        if self._running != (step, learner.project, learner.request):
            self.cancel()
        if step is None or learner.request is None or self._holds or learner.waiting:
            return
        if (finished := self._finished) is not None:
            self._running = self._finished = None
            finished()
        elif self._running is None and (step is not Step.DINOV2 or self._dinov2.loaded):
            # Only DINOv2's first model does not wait for a pause.
            first = step is Step.DINOV2 and not learner.project.models.has_dinov2
            wait = learner.pause_left(THOROUGH_PAUSE if step is Step.THOROUGH else None)
            if wait > 0 and not first:
                self._events.call_later(wait, self._advance)
            else:
                self._start(step, learner.project, learner.request)

    def _start(self, step: Step, project: ProjectDocument, request: TrainingRequest) -> None:
        trainer = Trainer() if step is Step.BUILTIN else project.models.trainer.fork()
        dinov2 = step is Step.DINOV2 or (step is Step.THOROUGH and project.models.has_dinov2)
        work = request.with_settings(
            features="dinov2" if dinov2 else "builtin",
            effort="thorough" if step is Step.THOROUGH else "quick",
        ).training(trainer)

        def take(model: TrainedModel) -> None:
            if step is Step.BUILTIN:
                project.take_builtin(model, request)
            else:
                project.models.trainer = trainer
                project.take(model, request)

        def trained(model: TrainedModel) -> None:
            self._finished = partial(take, model)
            self._wake()

        self._running = step, project, request
        self.jobs.append(giving_way(work, self._urgent), trained)

    def _fail(self, problem: str) -> None:
        self._running = None
        self._learner.give_up()
        self._status.complain(f"The model stays as it is, since learning more failed. {problem}")
