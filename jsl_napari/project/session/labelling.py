"""Keeping the labels of the open picture up to date, starting with the part in view.

Of a volume, the plane in view is labelled first: from the beliefs alone, in a queue of its own, so
that neither a stroke nor scrolling waits for the whole volume.

Of a picture, the pixels that a correction relabels are shown first, while its tilings are made.

DINOv2 takes seconds over a chunk. So the built-in model labels it first, while a job in another
queue measures it, and no stroke waits for that.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from psygnal import Signal

from jsl_napari.backend.chunks import Chunk
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import all_of
from jsl_napari.backend.core.progress import Snapshot, Work, map_snapshots
from jsl_napari.backend.corrections.reuse import Evidence
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.results.relabelled import believed, relabelled
from jsl_napari.project.document.entries import ModelInput
from jsl_napari.project.jobs import EventQueue, JobQueue, is_compiling, release_memory
from jsl_napari.project.session.tasks import AtHand, Coverage, Labelled, Plans, Previewed, Task
from jsl_napari.project.session.viewport import View, is_shown_whole
from jsl_napari.project.status import Status

Pixel = tuple[int, ...]
"""A row and a column, after the plane in a volume."""
_FRAME = 0.025
"""Seconds that a job leaves to the window for one frame, which needs the GIL and perhaps a core."""


class LabelsInView:
    """Labels the chunk at the focus, whose result it keeps, and then the other chunks in view.

    Of a volume that the layers can hold, it goes on to label all, so that scrolling never waits.
    """

    result_changed = Signal()
    labels_changed = Signal()
    preview_changed = Signal()
    relabelled = Signal(Box, object)
    """The beliefs give this box of the picture these class ids, ahead of any result."""

    def __init__(self, events: EventQueue, status: Status) -> None:
        self.focused: Labelled | None = None
        self.coverage: Coverage | None = None
        self.previewed: Previewed | None = None
        """The plane of a volume that was last labelled, until its chunk is."""
        self.outdated = False
        """Whether the result lags behind the model or the marks, or is still to come."""
        self.model_is_due: Callable[[], bool] = bool
        """Whether a model that has learned the latest marks is on its way."""
        self.held = False
        """Whether labelling the whole volume waits for that model. `resume` looks again."""
        self.jobs = JobQueue(events, self._fail)
        self.previewing = JobQueue(events, self._fail)
        self.measuring = JobQueue(events, self._fail)
        """The job in which DINOv2 looks at a chunk that has built-in labels."""
        self._events, self._status, self._problem = events, status, ""
        self._ahead = False  # Whether `relabelled` has told of labels that `coverage` lacks.
        # The extractor with DINOv2 that last measured each chunk, by a hash of (plane, chunk).
        self._measured: dict[int, Extractor] = {}
        self._being_measured: tuple[ModelInput, Extractor] | None = None
        self._just_measured: Labelled | None = None
        self._task: Task | None = None
        self._plans = Plans()
        self._view = View(Box.whole((0, 0)))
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
        in_view = {i for i, c in enumerate(coverage.plan.chunks) if c.core.meets(self._reach)}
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
        if self.previewing.busy:
            return True
        if self.provisional:
            return self.jobs.busy or self.measuring.busy
        return self.outdated and self.jobs.busy

    @property
    def shown(self) -> dict[ModelInput, Evidence]:
        """What the model has last made of the picture, which spares a training that work."""
        latest = self.previewed or self.focused
        return {latest.task.plane: latest.result.evidence} if latest else {}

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
        old, self._task, self._halted = self._task, task, False
        self._status.retract(self._problem)
        dropped = False
        if afresh or not (task and old and task.plane == old.plane):
            dropped = bool(self.focused or self.previewed)
            self.focused = self.coverage = self.previewed = self._just_measured = None
            self._plans = Plans()
            self.previewing.cancel()
        self._schedule()
        if dropped:
            self.labels_changed.emit()
            self.result_changed.emit()

    def look(self, view: View) -> None:
        """Note which part of the picture is in view. The focus goes to its middle."""
        self._view = view
        self.focus(tuple((span.start + span.stop) // 2 for span in view.box))

    def focus(self, pixel: Pixel) -> None:
        """Note where the user is at work."""
        self._focus = pixel
        self._schedule()

    def resume(self) -> None:
        """Go on with the whole volume, if that no longer has to wait."""
        if self.held:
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
        needed = not (task is None or self._halted or (planned and chunk is None))
        running = needed and task is not None and self._is_running(task, chunk)
        plane_first = self._preview(task if needed else None, running)
        self.held = needed and not running and self._gives_way
        if task is None or not needed or (not running and (plane_first or self.held)):
            self._running = None
            self.jobs.cancel()
            if self._ahead:
                self._ahead = False
                self.labels_changed.emit()
        elif not running:
            self._running = task, chunk
            place = chunk or self._focus
            work = _labelling(task, place, self._plans, self.at_once, coverage, self._at_hand)
            look = partial(self._look_ahead, self._running, place, self._plans, focused)
            work = map_snapshots(work, look)
            self.jobs.replace(work, self._take)
        if task is None or self._halted or not self._is_measuring(task):
            self.measuring.cancel()
        if task and coverage and task.builtin and planned and not self._halted:
            self._measure_next(task, coverage)

    def _look_ahead(
        self,
        running: tuple[Task, Chunk | None],
        place: Chunk | Pixel,
        plans: Plans,
        focused: Labelled | None,
        snapshot: Snapshot,
    ) -> Snapshot:
        """On the job's thread: post any labels of a picture that the snapshot has ahead of time.

        They are those that a correction changes or, while JSL's kernels compile, the very first.
        """
        task, found = running[0], None
        if focused is None and is_compiling() and not task.plane.picture.is_volume:
            found = believed(snapshot)
        elif focused and focused.chunk == place and not task.plane.picture.is_volume:
            found = relabelled(snapshot, focused.result)
        if found is None:
            return snapshot
        chunk = place if isinstance(place, Chunk) else plans.of(task).chunk_at(*place)
        box, ids = found[0].moved(chunk.window.start), found[1]

        def tell() -> None:
            if self._running is running and (own := box.overlap(chunk.core)).size:
                self._ahead = True
                self.relabelled.emit(own, ids[own.relative_to(box)])

        self._events.post(tell)
        time.sleep(_FRAME)
        return snapshot

    @property
    def _at_hand(self) -> AtHand:
        return [self._just_measured, self.focused, self.previewed]

    @property
    def _gives_way(self) -> bool:
        """Whether to leave a volume to the next model. A pin or a ban shows only in the whole."""
        task, focused = self._task, self.focused
        if task is None or not task.plane.picture.is_volume or not self.model_is_due():
            return False
        return focused is None or focused.task.marks.edits == task.marks.edits

    def _preview(self, task: Task | None, running: bool) -> bool:
        """Have a volume's plane in view labelled, and say whether its chunk should wait for that.

        A job that is under way goes on, since the next one can use the features that it measures.
        """
        coverage, last, focus = self.coverage, self.previewed, self._focus
        if task is None or not task.plane.picture.is_volume:
            self.previewing.cancel()
            return False
        chunk = coverage and coverage.plan.chunk_at(*focus)
        if coverage and chunk and coverage.answers(self.at_once(task, chunk), chunk):
            self.previewing.cancel()
            return False
        current = False
        if last is not None and last.chunk.core.meets(Box.at(focus, (1, 1, 1))):
            current = last.task.agrees_with(self.at_once(task, last.chunk), last.chunk.window)
            if current and last.box == self._view.across(last.chunk.core):
                return False
        elif running:  # That job is measuring the chunk's features already.
            return False
        if not self.previewing.busy:
            work = _previewing(task, focus, self._view, self._plans, self.at_once, self._at_hand)
            self.previewing.append(work, self._take_preview)
        return not current

    def _take_preview(self, previewed: Previewed) -> None:
        self.previewed = previewed
        self._schedule()
        self.preview_changed.emit()

    def _is_measuring(self, task: Task) -> bool:
        now = self._being_measured
        return now is not None and now[0] == task.plane and now[1] is task.model.extractor

    def _measure_next(self, task: Task, coverage: Coverage) -> None:
        """Once all in view has labels, have DINOv2 measure the first chunk that it has not."""
        if self.jobs.busy or self.measuring.busy or self.previewing.busy or self.held:
            return
        for chunk in self._in_view(coverage):
            if self.at_once(task, chunk) is not task:
                self._being_measured = task.plane, task.model.extractor
                self.measuring.append(task.labelling(coverage.plan, chunk), self._note)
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
        box = chunk.window if chunk else all_of(task.plane.picture.shape)
        return task.agrees_with(self._running[0], box)

    def _next_chunk(self, task: Task, coverage: Coverage) -> Chunk | None:
        """The chunk at the focus, or else the nearest one in view whose labels are stale."""
        in_view = self._in_view(coverage)
        first = next(in_view)
        if self.outdated or self.focused is None or self.focused.chunk != first:
            return first
        return next((c for c in in_view if not coverage.answers(self.at_once(task, c), c)), None)

    @property
    def _reach(self) -> Box:
        """The part of the picture that is to be labelled."""
        picture = self._task.plane.picture if self._task else None
        whole = picture and picture.is_volume and is_shown_whole(picture.shape)
        return all_of(picture.shape) if picture and whole else self._view.box

    def _in_view(self, coverage: Coverage) -> Iterator[Chunk]:
        """The chunk at the focus, then those in view, then others within reach, nearest first."""
        yield (first := coverage.plan.chunk_at(*self._focus))
        view, reach = self._view.box, self._reach
        yield from sorted(
            (chunk for chunk in coverage.plan.chunks if chunk.core.meets(reach)),
            key=lambda c: (not c.core.meets(view), math.dist(c.core.start, first.core.start)),
        )

    def _take(self, outcome: tuple[Labelled, Coverage]) -> None:
        (labelled, self.coverage), self._running, self._ahead = outcome, None, False
        self._note_measured(labelled)
        if self._just_measured and self._just_measured.chunk == labelled.chunk:
            self._just_measured = None
        if self.previewed and self.previewed.chunk == labelled.chunk:
            self.previewed = None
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
    plans: Plans,
    at_once: Callable[[Task, Chunk], Task],
    old: Coverage | None,
    at_hand: AtHand,
) -> Work[tuple[Labelled, Coverage]]:
    """Label a chunk of the old plan, or else the chunk at a pixel, for the task `at_once`."""
    yield Snapshot("Reading the image", 0, 0)
    if task.plane.picture.is_volume:
        release_memory()
    plan = plans.of(task)
    chunk = place if isinstance(place, Chunk) else plan.chunk_at(*place)
    now = at_once(task, chunk)
    labelled = yield from now.labelling(
        plans.of(now), chunk, at_hand, old.pieces.get(chunk) if old else None
    )
    return labelled, Coverage.after(old, task.model, plan, labelled)


def _previewing(
    task: Task,
    focus: Pixel,
    view: View,
    plans: Plans,
    at_once: Callable[[Task, Chunk], Task],
    at_hand: AtHand,
) -> Work[Previewed]:
    """Label the plane in view, as far as the chunk at the focus goes, for the task `at_once`."""
    yield Snapshot("Reading the image", 0, 0)
    chunk = plans.of(task).chunk_at(*focus)
    now = at_once(task, chunk)
    return (yield from now.previewing(plans.of(now), chunk, view.across(chunk.core), at_hand))
