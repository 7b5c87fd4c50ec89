"""Keeping the labels of the open picture up to date, starting with the part in view."""

import math

import numpy as np
from psygnal import Signal

from jsl_napari.backend import tiles
from jsl_napari.backend.pixels import Box, meet, whole
from jsl_napari.backend.progress import Snapshot, Work
from jsl_napari.backend.tiles import Tile
from jsl_napari.project.jobs import Lane
from jsl_napari.project.status import Status
from jsl_napari.project.tasks import Coverage, Labelled, Task

Pixel = tuple[int, int]


class LabelsInView:
    """Labels the tile at the focus, whose result it keeps, and then the other tiles in view."""

    result_changed = Signal()
    labels_changed = Signal()

    def __init__(self, status: Status) -> None:
        self.focused: Labelled | None = None
        self.coverage: Coverage | None = None
        self.outdated = False
        """Whether the result lags behind the model or the marks, or is still to come."""
        self.lane = Lane(self._fail)
        self._status, self._problem = status, ""
        self._task: Task | None = None
        self._view: Box = np.s_[0:0, 0:0]
        self._focus: Pixel = (0, 0)
        self._running: tuple[Task, Tile | None] | None = None
        self._halted = False

    @property
    def progress(self) -> tuple[int, int]:
        """How many of the tiles in view the latest model has labelled, and of how many."""
        if (coverage := self.coverage) is None:
            return 0, 1
        fresh = {place for place, task in coverage.done.items() if task.model is coverage.model}
        in_view = {i for i, tile in enumerate(coverage.plan.tiles) if meet(tile.core, self._view)}
        return len(fresh & in_view), len(in_view)

    @property
    def unfinished(self) -> bool:
        """Whether the result is outdated, or a tile in view has yet to be labelled."""
        task, coverage = self._task, self.coverage
        return self.outdated or bool(task and coverage and self._next_tile(task, coverage))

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
        task, coverage, focused = self._task, self.coverage, self.focused
        current = task and focused and focused.task.agrees_with(task, focused.tile.window)
        self.outdated = task is not None and not current
        planned = task is not None and coverage is not None and coverage.model is task.model
        tile = self._next_tile(task, coverage) if task and coverage and planned else None
        if task is None or self._halted or (planned and tile is None):
            self._running = None
            self.lane.cancel()
        elif not self._is_running(task, tile):
            self._running = task, tile
            self.lane.replace(_labelling(task, tile, self._focus, coverage, focused), self._take)

    def _is_running(self, task: Task, tile: Tile | None) -> bool:
        if self._running is None or self._running[1] != tile:
            return False
        box = tile.window if tile else whole(task.plane.picture.shape)
        return task.agrees_with(self._running[0], box)

    def _next_tile(self, task: Task, coverage: Coverage) -> Tile | None:
        first = coverage.plan.tile_at(*self._focus)
        if self.outdated or self.focused is None or self.focused.tile != first:
            return first
        in_view = (tile for tile in coverage.plan.tiles if meet(tile.core, self._view))
        return min(
            (tile for tile in in_view if not coverage.answers(task, tile)),
            key=lambda tile: math.dist(*([s.start for s in own.core] for own in (tile, first))),
            default=None,
        )

    def _take(self, outcome: tuple[Labelled, Coverage]) -> None:
        (labelled, self.coverage), self._running = outcome, None
        at_focus = labelled.tile == self.coverage.plan.tile_at(*self._focus)
        if refocused := at_focus or self.focused is None:
            self.focused = labelled
        self._schedule()
        self.labels_changed.emit()
        if refocused:
            self.result_changed.emit()


def _labelling(
    task: Task, tile: Tile | None, focus: Pixel, old: Coverage | None, at_hand: Labelled | None
) -> Work[tuple[Labelled, Coverage]]:
    """Label `tile` of the old plan. Without one, plan anew and label the tile at `focus`."""
    yield Snapshot("Reading the image", 0, 0)
    plan = old.plan if old and tile else tiles.plan(task.model, task.pixels)
    labelled = yield from task.labelling(plan, tile or plan.tile_at(*focus), at_hand)
    return labelled, Coverage.after(old, plan, labelled)
