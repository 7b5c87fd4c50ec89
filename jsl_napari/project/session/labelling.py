"""Keeping the labels of the open picture up to date, starting with the part in view.

A `Task` says what to label. A job labels one chunk of it at a time, which gives a `Labelled`, and
`Coverage` gathers the chunks. A picture of ordinary size is a single chunk.

DINOv2 takes seconds over a chunk. So the built-in model labels it first, while a job in another
queue measures it, and no stroke waits for that.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend import chunks
from jsl_napari.backend.chunks import Chunk, ChunkPlan
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.features.extractor import Extractor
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
    builtin: TrainedModel | None = None
    """If `model` reads DINOv2's features, one that does not, and can label in its place."""

    @classmethod
    def of(cls, project: ProjectDocument, picture: Picture, model: TrainedModel) -> "Task":
        """To label `picture` with `model`, obeying the marks that it has now."""
        table = project.classes.id_table(model.class_ids)
        marks, builtin = project.state.marks_of(picture), project.models.stand_in
        return cls(project.plane(picture), model, marks, table, builtin)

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
    plans: tuple[tuple[Extractor, ChunkPlan], ...]
    """The plan for `model`, and any for its built-in one. They last as long as the extractors."""

    @classmethod
    def after(
        cls,
        old: "Coverage | None",
        model: TrainedModel,
        plans: tuple[tuple[Extractor, ChunkPlan], ...],
        new: Labelled,
    ) -> "Coverage":
        """What of `old` still fits, and one more chunk. The first of the `plans` is the model's."""
        plan, chunk, ids = plans[0][1], new.chunk, model.class_ids
        mosaic, done = SparseMap(plan.shape), {plan.chunks.index(chunk): new.task}
        novelties = dict.fromkeys(done, new.novelty) if new.task.model is model else {}
        if len(plan.chunks) == 1:
            return cls(model, plan, new.result.labels, done, novelties, plans)
        if old is not None and old.model is model:
            novelties = old.novelties | novelties
        fits = old is not None and (old.plan.chunks, old.model.class_ids) == (plan.chunks, ids)
        if old is not None and fits and isinstance(old.labels, SparseMap):
            mosaic, done = old.labels, old.done | done
        order = np.argsort(ids)
        places = 1 + order[np.searchsorted(ids, new.result.labels[chunk.inner], sorter=order)]
        patch = SparsePatch(chunk.core.start, places, np.ones(places.shape, bool))
        return cls(model, plan, mosaic.patched(patch), done, novelties, plans)

    @property
    def unfamiliar(self) -> bool:
        """Whether the chunks that `model` has labelled are, together, unlike its training."""
        return sum(self.novelties.values(), Novelty()).unfamiliar

    def task_of(self, chunk: Chunk) -> Task | None:
        """The task that the labels in `chunk` are for, if it has any."""
        return self.done.get(self.plan.chunks.index(chunk))

    def answers(self, task: Task, chunk: Chunk) -> bool:
        """Whether the labels in `chunk` are those that `task` would give."""
        earlier = self.task_of(chunk)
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
        self.measuring = JobQueue(events, self._fail)
        """The job in which DINOv2 looks at a chunk that has built-in labels."""
        self._status, self._problem = status, ""
        # The extractor with DINOv2 that last measured each chunk, by a hash of (plane, chunk).
        self._measured: dict[int, Extractor] = {}
        self._being_measured: tuple[ModelInput, Extractor] | None = None
        self._just_measured: Labelled | None = None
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
        latest = id(coverage.model), id(self._task and self._task.builtin)
        fresh = {place for place, task in coverage.done.items() if id(task.model) in latest}
        in_view = {
            i for i, chunk in enumerate(coverage.plan.chunks) if chunk.core.meets(self._view)
        }
        return len(fresh & in_view), len(in_view)

    @property
    def unfinished(self) -> bool:
        """Whether the result is outdated, or a chunk in view has yet to be labelled."""
        task, coverage = self._task, self.coverage
        return self.outdated or bool(task and coverage and self._next_chunk(task, coverage))

    @property
    def provisional(self) -> bool:
        """Whether the result is the built-in model's, since DINOv2 has yet to measure its chunk."""
        task, focused = self._task, self.focused
        return bool(task and task.builtin and focused and not focused.task.model.extractor.dinov2)

    @property
    def awaited(self) -> bool:
        """Whether a job is going to bring the model's result for the present marks."""
        if self.provisional:
            return self.jobs.busy or self.measuring.busy
        return self.outdated and self.jobs.busy

    def at_once(self, task: Task, chunk: Chunk) -> Task:
        """`task`, but with its built-in model if DINOv2 has yet to measure the chunk.

        A chunk on show never goes back to that model. Any thread may ask.
        """
        coverage = self.coverage
        if task.builtin is None or self._measured.get(hash((task.plane, chunk))) is (
            task.model.extractor
        ):
            return task
        shown = coverage and chunk in coverage.plan.chunks and coverage.task_of(chunk)
        if shown and shown.plane == task.plane and shown.model.extractor.dinov2:
            return task
        return replace(task, model=task.builtin, builtin=None)

    def follow(self, task: Task | None, afresh: bool = False) -> None:
        """Work on `task` from now on. With `afresh`, what was labelled so far is dropped."""
        old, self._task, self._halted = self.focused, task, False
        self._status.retract(self._problem)
        if dropped := old is not None and (afresh or task is None or task.plane != old.task.plane):
            self.focused = self.coverage = self._just_measured = None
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
        current = (
            task
            and focused
            and focused.task.agrees_with(self.at_once(task, focused.chunk), focused.chunk.window)
        )
        self.outdated = task is not None and not current
        planned = task is not None and coverage is not None and coverage.model is task.model
        chunk = self._next_chunk(task, coverage) if task and coverage and planned else None
        if task is None or self._halted or (planned and chunk is None):
            self._running = None
            self.jobs.cancel()
        elif not self._is_running(task, chunk):
            self._running = task, chunk
            at_hand = [self._just_measured, focused]
            work = _labelling(task, chunk or self._focus, self.at_once, coverage, at_hand)
            self.jobs.replace(work, self._take)
        if task is None or self._halted or not self._is_measuring(task):
            self.measuring.cancel()
        if task and coverage and task.builtin and planned and not self._halted:
            self._measure_next(task, coverage)

    def _is_measuring(self, task: Task) -> bool:
        now = self._being_measured
        return now is not None and now[0] == task.plane and now[1] is task.model.extractor

    def _measure_next(self, task: Task, coverage: Coverage) -> None:
        """Once all in view has labels, have DINOv2 measure the first chunk that it has not."""
        if self.jobs.busy or self.measuring.busy:
            return
        for chunk in self._in_view(coverage):
            if self.at_once(task, chunk) is not task:
                self._being_measured = task.plane, task.model.extractor
                self.measuring.append(task.labelling(coverage.plan, chunk, None), self._note)
                return

    def _note(self, labelled: Labelled) -> None:
        self._just_measured = labelled
        self._note_measured(labelled)
        self._schedule()

    def _note_measured(self, labelled: Labelled) -> None:
        if (extractor := labelled.task.model.extractor).dinov2:
            self._measured[hash((labelled.task.plane, labelled.chunk))] = extractor

    def _is_running(self, task: Task, chunk: Chunk | None) -> bool:
        if self._running is None or self._running[1] != chunk:
            return False
        box = chunk.window if chunk else Box.whole(task.plane.picture.shape)
        return task.agrees_with(self._running[0], box)

    def _next_chunk(self, task: Task, coverage: Coverage) -> Chunk | None:
        """The chunk at the focus, or else the nearest one in view whose labels are stale."""
        in_view = self._in_view(coverage)
        first = next(in_view)
        if self.outdated or self.focused is None or self.focused.chunk != first:
            return first
        return next((c for c in in_view if not coverage.answers(self.at_once(task, c), c)), None)

    def _in_view(self, coverage: Coverage) -> Iterator[Chunk]:
        """The chunk at the focus, and then those in view, nearest first."""
        yield (first := coverage.plan.chunk_at(*self._focus))
        in_view = (chunk for chunk in coverage.plan.chunks if chunk.core.meets(self._view))
        yield from sorted(in_view, key=lambda chunk: math.dist(chunk.core.start, first.core.start))

    def _take(self, outcome: tuple[Labelled, Coverage]) -> None:
        (labelled, self.coverage), self._running = outcome, None
        self._note_measured(labelled)
        if self._just_measured and self._just_measured.chunk == labelled.chunk:
            self._just_measured = None
        at_focus = labelled.chunk == self.coverage.plan.chunk_at(*self._focus)
        if refocused := at_focus or self.focused is None:
            self.focused = labelled
        self._schedule()
        self.labels_changed.emit()
        if refocused:
            self.result_changed.emit()


def _labelling(
    task: Task,
    place: Chunk | Pixel,
    at_once: Callable[[Task, Chunk], Task],
    old: Coverage | None,
    at_hand: list[Labelled | None],
) -> Work[tuple[Labelled, Coverage]]:
    """Label a chunk of the old plan, or else the chunk at a pixel, for the task `at_once`."""
    yield Snapshot("Reading the image", 0, 0)
    known = [*old.plans] if old else []

    def plan_for(own: Task) -> ChunkPlan:
        if not any(extractor is own.model.extractor for extractor, _ in known):
            known.append((own.model.extractor, chunks.plan(own.model, own.pixels)))
        return next(plan for extractor, plan in known if extractor is own.model.extractor)

    plans = [(task.model.extractor, plan_for(task))]
    chunk = place if isinstance(place, Chunk) else plans[0][1].chunk_at(*place)
    now = at_once(task, chunk)
    earlier = next((own for own in at_hand if own and own.chunk == chunk), None)
    labelled = yield from now.labelling(plan_for(now), chunk, earlier)
    plans += [pair for pair in known if task.builtin and pair[0] is task.builtin.extractor]
    return labelled, Coverage.after(old, task.model, tuple(plans), labelled)
