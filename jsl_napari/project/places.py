"""The queue of places most worth labelling next, over several pictures."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jsl_napari.backend import tiles
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.backend.pixels import grown, meet
from jsl_napari.backend.progress import Snapshot, Work, finish
from jsl_napari.backend.results.queue import Place, in_order
from jsl_napari.project.picture import Picture
from jsl_napari.project.project import Project
from jsl_napari.project.tasks import Labelled, Task

_NEAR = 12
_PICTURES = 8
"""The most pictures that one queue looks into, so that Next answers in seconds."""


class Queue:
    """The places that one model doubts in these pictures. Each is handed out once."""

    def __init__(self, model: Model, pictures: Sequence[Picture], places: Sequence[Place]) -> None:
        self._model, self._pictures, self._places = model, pictures, iter(places)

    def take(self, project: Project) -> tuple[Picture, Place] | None:
        """The next place that has not been painted in the meantime, while the model is the same."""
        for place in self._places if project.model is self._model else ():
            picture, row, column = self._pictures[place.image], place.row, place.column
            marks = project.state.marks_of(picture)
            near = grown(np.s_[row : row + 1, column : column + 1], _NEAR, picture.shape)
            painted = marks.strokes[near].any() or any(meet(c.box, near) for c in marks.clicks)
            if picture.entry in project.entries and not painted:
                return picture, place
        return None


def queueing(
    project: Project, model: Model, shown: Picture, at_hand: Labelled | None
) -> Work[Queue]:
    """Look into the picture on show, and a few others drawn by lot; of a large one, into a tile."""
    lot = random.Random(len(project.history))
    entries = [entry for entry in project.entries if not entry.missing]
    others = [
        Picture(entry, tuple(map(lot.randrange, entry.stack.planes)))
        for _ in range(_PICTURES)
        for entry in lot.sample(entries, min(len(entries), _PICTURES))
    ]
    pictures = [*dict.fromkeys([shown, *others])][:_PICTURES]
    tasks = [Task.of(project, picture, model) for picture in pictures]

    def work() -> Work[Queue]:
        places = []
        for done, task in enumerate(tasks):
            yield Snapshot("Looking for doubtful places", done, len(tasks))
            try:
                places.append(_places(task, at_hand if done == 0 else None, lot))
            except JslError:  # An image that the model cannot read has none.
                places.append([])
        return Queue(model, pictures, in_order(places))

    return work()


def _places(task: Task, at_hand: Labelled | None, lot: random.Random) -> list[Place]:
    plan = tiles.plan(task.model, task.pixels)
    tile = lot.choice(plan.tiles)
    top, left = (side.start for side in tile.window)
    found = finish(task.labelling(plan, tile, at_hand)).result.places
    return [replace(place, row=place.row + top, column=place.column + left) for place in found]
