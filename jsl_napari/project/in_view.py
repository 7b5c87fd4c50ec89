"""Keeping the labels of the open picture up to date, starting with the part in view."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend import tiles
from jsl_napari.backend.model import Model
from jsl_napari.backend.pixels import Box, meet, size_of, whole
from jsl_napari.backend.progress import Snapshot, Work
from jsl_napari.backend.result import Result
from jsl_napari.backend.tiles import Plan, Tile
from jsl_napari.project.jobs import Lane
from jsl_napari.project.marks import Marks
from jsl_napari.project.picture import Picture, Plane
from jsl_napari.project.project import Project
from jsl_napari.project.sparse import Patch, SparseMap

Pixel = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Task:
    """A plane to label, and marks to obey. `table` has the model's class id for each paint."""

    plane: Plane
    model: Model
    marks: Marks
    table: NDArray

    @classmethod
    def of(cls, project: Project, picture: Picture, model: Model) -> "Task":
        table = project.classes.id_table(model.class_ids)
        return cls(project.plane(picture), model, project.state.marks_of(picture), table)

    def labelling(self, plan: Plan, tile: Tile, earlier: Result | None = None) -> Work[Result]:
        """The work of labelling one tile."""
        corrections, edits = self.marks.as_ids(self.table) if self.marks else (None, [])
        pixels = self.plane.pixels
        return plan.labelling(self.model, tile, pixels, corrections, edits, earlier=earlier)

    def agrees_with(self, other: "Task", tile: Tile) -> bool:
        """Whether both give the same labels in `tile`."""
        return (self.model is other.model and self.plane == other.plane) and (
            self.marks is other.marks
            or self.marks.touching(tile.window) == other.marks.touching(tile.window)
        )


@dataclass(frozen=True, eq=False)
class Labelled:
    """The `result` for one `tile`, and all that had been labelled before it.

    With several tiles, `mosaic` holds their labels, as places from 1 among the model's classes.
    `done` has the task that each was labelled for, by its place in the plan.
    """

    task: Task
    plan: Plan
    tile: Tile
    result: Result
    mosaic: SparseMap | None = None
    done: dict[int, Task] = field(default_factory=dict)

    def answers(self, task: Task, tile: Tile) -> bool:
        """Whether the labels in `tile` are those that `task` would give."""
        earlier = self.done.get(self.plan.tiles.index(tile))
        return earlier is not None and earlier.agrees_with(task, tile)


class LabelsInView:
    """Labels the tile at the `focus`, whose result it keeps, and then the other tiles in view."""

    result_changed = Signal()
    labels_changed = Signal()

    def __init__(self, complain: Callable[[str], object]) -> None:
        self.focused: Labelled | None = None
        self.latest: Labelled | None = None
        self.outdated = False
        """Whether the result lags behind the model or the marks, or is still to come."""
        self.lane = Lane(self._fail)
        self._complain = complain
        self._task: Task | None = None
        self._view: Box = np.s_[0:0, 0:0]
        self._focus: Pixel = (0, 0)
        self._running: tuple[Task, Tile | None] | None = None
        self._halted = False

    @property
    def progress(self) -> tuple[int, int]:
        """How many of the tiles in view have been labelled by the present model, and of how many."""
        if self.latest is None or self._task is None:
            return 0, 1
        done, model = self.latest.done, self._task.model
        in_view = [i for i, t in enumerate(self.latest.plan.tiles) if meet(t.core, self._view)]
        return sum(i in done and done[i].model is model for i in in_view), len(in_view)

    def follow(self, task: Task | None, afresh: bool = False) -> None:
        """Work on `task` from now on. With `afresh`, what was labelled so far is dropped."""
        latest, self._task, self._halted = self.latest, task, False
        if latest is not None and (afresh or task is None or task.plane != latest.task.plane):
            self.focused = self.latest = None
            self.result_changed.emit()
            self.labels_changed.emit()
        self._schedule()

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
        self._complain(problem)

    def _schedule(self) -> None:
        task, latest, focused = self._task, self.latest, self.focused
        self.outdated = bool(
            task and not (focused and focused.task.agrees_with(task, focused.tile))
        )
        planned = task is not None and latest is not None and latest.task.model is task.model
        tile = self._next_tile(task, latest) if task and latest and planned else None
        if task is None or self._halted or (planned and tile is None):
            self._running = None
            self.lane.cancel()
        elif not self._is_running(task, tile):
            self._running = task, tile
            work = _labelling(task, tile, self._focus, latest, self.focused)
            self.lane.replace(work, self._take)

    def _is_running(self, task: Task, tile: Tile | None) -> bool:
        if self._running is None or self._running[1] != tile:
            return False
        everywhere = whole(task.plane.picture.shape)
        return task.agrees_with(self._running[0], tile or Tile(everywhere, everywhere))

    def _next_tile(self, task: Task, latest: Labelled) -> Tile | None:
        first = latest.plan.tile_at(*self._focus)
        if self.outdated or self.focused is None or self.focused.tile != first:
            return first
        corner = np.array([side.start for side in first.core])
        in_view = (tile for tile in latest.plan.tiles if meet(tile.core, self._view))
        return min(
            (tile for tile in in_view if not latest.answers(task, tile)),
            key=lambda tile: float(np.hypot(*corner - [side.start for side in tile.core])),
            default=None,
        )

    def _take(self, labelled: Labelled) -> None:
        self.latest, self._running = labelled, None
        at_focus = labelled.tile == labelled.plan.tile_at(*self._focus)
        if refocused := at_focus or self.focused is None:
            self.focused = labelled
        self._schedule()
        self.labels_changed.emit()
        if refocused:
            self.result_changed.emit()


def _labelling(
    task: Task, tile: Tile | None, focus: Pixel, latest: Labelled | None, focused: Labelled | None
) -> Work[Labelled]:
    """Label `tile` of the latest plan. Without one, plan anew and label the tile at `focus`."""
    yield Snapshot("Reading the image", 0, 0)
    model = task.model
    plan = latest.plan if latest and tile else tiles.plan(model, task.plane.pixels)
    tile = tile or plan.tile_at(*focus)
    earlier = focused.result if focused and focused.tile == tile else None
    result = yield from task.labelling(plan, tile, earlier)
    if latest and (latest.plan.tiles, latest.task.model.class_ids) != (plan.tiles, model.class_ids):
        latest = None
    done = {**(latest.done if latest else {}), plan.tiles.index(tile): task}
    if len(plan.tiles) == 1:
        return Labelled(task, plan, tile, result, None, done)
    order = np.argsort(model.class_ids)
    places = 1 + order[np.searchsorted(model.class_ids, result.labels[tile.inner], sorter=order)]
    patch = Patch(tile.core[0].start, tile.core[1].start, places, np.ones(size_of(tile.core), bool))
    mosaic = (latest and latest.mosaic) or SparseMap(plan.shape)
    return Labelled(task, plan, tile, result, mosaic.patched(patch), done)
