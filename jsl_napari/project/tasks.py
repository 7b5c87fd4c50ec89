"""Labelling one tile of a picture, and keeping track of the tiles that have been."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.model import Model
from jsl_napari.backend.novelty import Novelty
from jsl_napari.backend.pixels import Box, Pixels, read
from jsl_napari.backend.progress import Work
from jsl_napari.backend.result import Result
from jsl_napari.backend.tiles import Plan, Tile
from jsl_napari.project.channels import seen_by
from jsl_napari.project.marks import Marks
from jsl_napari.project.picture import Picture, Plane
from jsl_napari.project.project import Project
from jsl_napari.project.sparse import Patch, SparseMap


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

    @property
    def pixels(self) -> Pixels:
        """The plane in the model's channels. It is an error if their names clearly differ."""
        return seen_by(self.model, self.plane.stack).plane(self.plane.picture.plane)

    def labelling(self, plan: Plan, tile: Tile, at_hand: "Labelled | None") -> Work["Labelled"]:
        """Label one tile, with whatever can be reused of a result for the same plane."""
        corrections, edits = self.marks.as_ids(self.table) if self.marks else (None, [])
        earlier = at_hand.result if at_hand and at_hand.tile == tile else None
        work = plan.labelling(self.model, tile, self.pixels, corrections, edits, earlier=earlier)
        result = yield from work
        return Labelled(self, tile, result, result.novelty)

    def agrees_with(self, other: "Task", box: Box) -> bool:
        """Whether both give the same labels, looking at `box`."""
        return (self.model is other.model and self.plane == other.plane) and (
            self.marks is other.marks or self.marks.touching(box) == other.marks.touching(box)
        )


@dataclass(frozen=True, eq=False)
class Labelled:
    """The result of a task in one tile."""

    task: Task
    tile: Tile
    result: Result
    novelty: Novelty
    """The result's, which is worked out in the job so that the window need not."""

    def image(self) -> NDArray:
        """The (H, W) or (H, W, C) pixels under the result. Reading them may be slow."""
        return read(self.task.pixels, self.tile.window)


@dataclass(frozen=True, eq=False)
class Coverage:
    """The labels so far, with the `plan` of the latest `model`.

    `labels` holds class ids for a single tile. For several it holds places among the model's
    classes, from 1. `done` has the task that each tile was labelled for, by its place in the plan.
    """

    model: Model
    plan: Plan
    labels: NDArray | SparseMap
    done: dict[int, Task]
    novelties: dict[int, Novelty]
    """Those of the tiles that `model` has labelled."""

    @classmethod
    def after(cls, old: "Coverage | None", plan: Plan, new: Labelled) -> "Coverage":
        """What of `old` still fits, and one more tile."""
        model, tile, ids = new.task.model, new.tile, new.task.model.class_ids
        if len(plan.tiles) == 1:
            return cls(model, plan, new.result.labels, {0: new.task}, {0: new.novelty})
        mosaic, done = SparseMap(plan.shape), {plan.tiles.index(tile): new.task}
        novelties = dict.fromkeys(done, new.novelty)
        if old is not None and old.model is model:
            novelties = old.novelties | novelties
        fits = old is not None and (old.plan.tiles, old.model.class_ids) == (plan.tiles, ids)
        if old is not None and fits and isinstance(old.labels, SparseMap):
            mosaic, done = old.labels, old.done | done
        order = np.argsort(ids)
        places = 1 + order[np.searchsorted(ids, new.result.labels[tile.inner], sorter=order)]
        patch = Patch(tile.core[0].start, tile.core[1].start, places, np.ones(places.shape, bool))
        return cls(model, plan, mosaic.patched(patch), done, novelties)

    @property
    def unfamiliar(self) -> bool:
        """Whether the tiles that `model` has labelled are, together, unlike its training."""
        return sum(self.novelties.values(), Novelty()).unfamiliar

    def answers(self, task: Task, tile: Tile) -> bool:
        """Whether the labels in `tile` are those that `task` would give."""
        earlier = self.done.get(self.plan.tiles.index(tile))
        return earlier is not None and earlier.agrees_with(task, tile.window)

    def ids(self, box: Box, step: int = 1) -> NDArray:
        """The class id of each `step` x `step` cell in `box`, or -1 where there is none yet."""
        if not isinstance(self.labels, SparseMap):
            return self.labels[box][::step, ::step]
        ids = self.model.class_ids
        return np.array([-1, *ids], np.min_scalar_type(-max(ids) - 1))[
            self.labels.shrunk(box, step)
        ]
