"""Keeping the labels of the open picture up to date, starting with the part in view.

A `Task` says what to label. A job labels one chunk of it at a time, which gives a `Labelled`, and
`Coverage` gathers the chunks. A picture of ordinary size is a single chunk.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend import chunks
from jsl_napari.backend.chunks import Chunk, ChunkPlan
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.features.novelty import Novelty
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.result import Result
from jsl_napari.batch.channel_matching import seen_by
from jsl_napari.project.document.entries import ModelInput, Picture
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.sparse import SparseMap, SparsePatch
from jsl_napari.project.jobs import EventQueue, JobQueue
from jsl_napari.project.status import Status

Pixel = tuple[int, int]
"""A row and a column."""


@dataclass(frozen=True, eq=False)
class Task:
    """A plane to label, and marks to obey. `table` has the model's class id for each paint."""

    plane: ModelInput
    model: TrainedModel
    marks: Marks
    table: NDArray

    @classmethod
    def of(cls, project: ProjectDocument, picture: Picture, model: TrainedModel) -> "Task":
        """To label `picture` with `model`, obeying the marks that it has now."""
        table = project.classes.id_table(model.class_ids)
        return cls(project.plane(picture), model, project.state.marks_of(picture), table)

    @property
    def pixels(self) -> Pixels:
        """The plane in the model's channels. It is an error if their names clearly differ."""
        return seen_by(self.model, self.plane.stack).plane(self.plane.picture.plane)

    def labelling(
        self, plan: ChunkPlan, chunk: Chunk, at_hand: "Labelled | None"
    ) -> Work["Labelled"]:
        """Label one chunk, with whatever can be reused of a result for the same plane."""
        corrections, edits = self.marks.as_ids(self.table) if self.marks else (None, [])
        earlier = at_hand.result if at_hand and at_hand.chunk == chunk else None
        work = plan.labelling(self.model, chunk, self.pixels, corrections, edits, earlier=earlier)
        result = yield from work
        return Labelled(self, chunk, result, result.novelty)

    def agrees_with(self, other: "Task", box: Box) -> bool:
        """Whether both give the same labels, looking at `box`."""
        return (self.model is other.model and self.plane == other.plane) and (
            self.marks is other.marks or self.marks.touching(box) == other.marks.touching(box)
        )


@dataclass(frozen=True, eq=False)
class Labelled:
    """The result of a task in one chunk."""

    task: Task
    chunk: Chunk
    result: Result
    novelty: Novelty
    """The result's, which is worked out in the job so that the window need not."""

    def image(self) -> NDArray:
        """The (H, W) or (H, W, C) pixels under the result. Reading them may be slow."""
        return read(self.task.pixels, self.chunk.window)


@dataclass(frozen=True, eq=False)
class Coverage:
    """The labels so far, with the `plan` of the latest `model`.

    `labels` holds class ids for a single chunk. For several it holds places among the model's
    classes, from 1. `done` has the task that each chunk was labelled for, by its place in the plan.
    """

    model: TrainedModel
    plan: ChunkPlan
    labels: NDArray | SparseMap
    done: dict[int, Task]
    novelties: dict[int, Novelty]
    """Those of the chunks that `model` has labelled."""

    @classmethod
    def after(cls, old: "Coverage | None", plan: ChunkPlan, new: Labelled) -> "Coverage":
        """What of `old` still fits, and one more chunk."""
        model, chunk, ids = new.task.model, new.chunk, new.task.model.class_ids
        if len(plan.chunks) == 1:
            return cls(model, plan, new.result.labels, {0: new.task}, {0: new.novelty})
        mosaic, done = SparseMap(plan.shape), {plan.chunks.index(chunk): new.task}
        novelties = dict.fromkeys(done, new.novelty)
        if old is not None and old.model is model:
            novelties = old.novelties | novelties
        fits = old is not None and (old.plan.chunks, old.model.class_ids) == (plan.chunks, ids)
        if old is not None and fits and isinstance(old.labels, SparseMap):
            mosaic, done = old.labels, old.done | done
        order = np.argsort(ids)
        places = 1 + order[np.searchsorted(ids, new.result.labels[chunk.inner], sorter=order)]
        patch = SparsePatch(chunk.core.start, places, np.ones(places.shape, bool))
        return cls(model, plan, mosaic.patched(patch), done, novelties)

    @property
    def unfamiliar(self) -> bool:
        """Whether the chunks that `model` has labelled are, together, unlike its training."""
        return sum(self.novelties.values(), Novelty()).unfamiliar

    def answers(self, task: Task, chunk: Chunk) -> bool:
        """Whether the labels in `chunk` are those that `task` would give."""
        earlier = self.done.get(self.plan.chunks.index(chunk))
        return earlier is not None and earlier.agrees_with(task, chunk.window)

    def ids(self, box: Box, step: int = 1) -> NDArray:
        """The class id of each `step` x `step` cell in `box`, or -1 where there is none yet."""
        if not isinstance(self.labels, SparseMap):
            return self.labels[box][::step, ::step]
        ids = self.model.class_ids
        return np.array([-1, *ids], np.min_scalar_type(-max(ids) - 1))[
            self.labels.shrunk(box, step)
        ]


class LabelsInView:
    """Labels the chunk at the focus, whose result it keeps, and then the other chunks in view."""

    result_changed = Signal()
    labels_changed = Signal()

    def __init__(self, events: EventQueue, status: Status) -> None:
        self.focused: Labelled | None = None
        self.coverage: Coverage | None = None
        self.outdated = False
        """Whether the result lags behind the model or the marks, or is still to come."""
        self.jobs = JobQueue(events, self._fail)
        self._status, self._problem = status, ""
        self._task: Task | None = None
        self._view: Box = Box.whole((0, 0))
        self._focus: Pixel = (0, 0)
        self._running: tuple[Task, Chunk | None] | None = None
        self._halted = False

    @property
    def progress(self) -> tuple[int, int]:
        """How many of the chunks in view the latest model has labelled, and of how many."""
        if (coverage := self.coverage) is None:
            return 0, 1
        fresh = {place for place, task in coverage.done.items() if task.model is coverage.model}
        in_view = {
            i for i, chunk in enumerate(coverage.plan.chunks) if chunk.core.meets(self._view)
        }
        return len(fresh & in_view), len(in_view)

    @property
    def unfinished(self) -> bool:
        """Whether the result is outdated, or a chunk in view has yet to be labelled."""
        task, coverage = self._task, self.coverage
        return self.outdated or bool(task and coverage and self._next_chunk(task, coverage))

    def follow(self, task: Task | None, afresh: bool = False) -> None:
        """Work on `task` from now on. With `afresh`, what was labelled so far is dropped."""
        old, self._task, self._halted = self.focused, task, False
        self._status.retract(self._problem)
        if dropped := old is not None and (afresh or task is None or task.plane != old.task.plane):
            self.focused = self.coverage = None
        self._schedule()
        if dropped:
            self.labels_changed.emit()
            self.result_changed.emit()

    def look(self, view: Box) -> None:
        """Note which part of the picture is in view. The focus goes to its middle."""
        self._view = view
        self.focus(((view[0].start + view[0].stop) // 2, (view[1].start + view[1].stop) // 2))

    def focus(self, pixel: Pixel) -> None:
        """Note where the user is at work."""
        self._focus = pixel
        self._schedule()

    def halt(self) -> None:
        """Stop, until there is another task."""
        self._halted = True
        self._schedule()

    def _fail(self, problem: str) -> None:
        self.halt()
        self._problem = problem
        self._status.complain(problem)

    def _schedule(self) -> None:
        """Have the job run that is needed now, if any, and cancel any other."""
        task, coverage, focused = self._task, self.coverage, self.focused
        current = task and focused and focused.task.agrees_with(task, focused.chunk.window)
        self.outdated = task is not None and not current
        planned = task is not None and coverage is not None and coverage.model is task.model
        chunk = self._next_chunk(task, coverage) if task and coverage and planned else None
        if task is None or self._halted or (planned and chunk is None):
            self._running = None
            self.jobs.cancel()
        elif not self._is_running(task, chunk):
            self._running = task, chunk
            self.jobs.replace(_labelling(task, chunk, self._focus, coverage, focused), self._take)

    def _is_running(self, task: Task, chunk: Chunk | None) -> bool:
        if self._running is None or self._running[1] != chunk:
            return False
        box = chunk.window if chunk else Box.whole(task.plane.picture.shape)
        return task.agrees_with(self._running[0], box)

    def _next_chunk(self, task: Task, coverage: Coverage) -> Chunk | None:
        """The chunk at the focus, or else the nearest one in view whose labels are stale."""
        first = coverage.plan.chunk_at(*self._focus)
        if self.outdated or self.focused is None or self.focused.chunk != first:
            return first
        in_view = (chunk for chunk in coverage.plan.chunks if chunk.core.meets(self._view))
        return min(
            (chunk for chunk in in_view if not coverage.answers(task, chunk)),
            key=lambda chunk: math.dist(chunk.core.start, first.core.start),
            default=None,
        )

    def _take(self, outcome: tuple[Labelled, Coverage]) -> None:
        (labelled, self.coverage), self._running = outcome, None
        at_focus = labelled.chunk == self.coverage.plan.chunk_at(*self._focus)
        if refocused := at_focus or self.focused is None:
            self.focused = labelled
        self._schedule()
        self.labels_changed.emit()
        if refocused:
            self.result_changed.emit()


def _labelling(
    task: Task, chunk: Chunk | None, focus: Pixel, old: Coverage | None, at_hand: Labelled | None
) -> Work[tuple[Labelled, Coverage]]:
    """Label `chunk` of the old plan. Without one, plan anew and label the chunk at `focus`."""
    yield Snapshot("Reading the image", 0, 0)
    plan = old.plan if old and chunk else chunks.plan(task.model, task.pixels)
    labelled = yield from task.labelling(plan, chunk or plan.chunk_at(*focus), at_hand)
    return labelled, Coverage.after(old, plan, labelled)
