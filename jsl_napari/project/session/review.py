"""Where the user should look next: places that the model doubts, and unfamiliar images."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary, WeakSet

from jsl_napari.backend import chunks
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import Snapshot, Work, finish
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.queue import Candidates, Place, in_order
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.session.labelling import LabelsInView
from jsl_napari.project.session.tasks import AtHand, Task

_NEAR = 12
"""A mark within this many pixels answers a place. Fewer would ask again beside a stroke."""
_PICTURES, _VOLUMES = 8, 2
"""The most pictures, and volumes among them, that a queue looks into, to answer in seconds."""

_Index = tuple[int, ...] | None
"""A plane or volume of an image, or None for all of it."""


class PlaceQueue:
    """The places that one model doubts in these pictures. Each is handed out once."""

    def __init__(
        self, model: TrainedModel, pictures: Sequence[Picture], places: Sequence[Place]
    ) -> None:
        self._model, self._pictures, self._places = model, pictures, iter(places)

    def take(self, project: ProjectDocument) -> tuple[Picture, Place] | None:
        """The next place that has not been painted in the meantime, while the model is the same."""
        for place in self._places if project.model is self._model else ():
            picture, axes = self._pictures[place.image], len(place.pixel)
            marks = project.state.marks_of(picture)
            reach = (int(_NEAR / picture.aspect), _NEAR, _NEAR)[-axes:]
            near = Box.of_pixel(place.pixel).grown(reach, picture.shape)
            painted = marks.strokes[near].any() or any(c.box.meets(near) for c in marks.clicks)
            if picture.entry in project.entries and not painted:
                return picture, place
        return None


def finding_places(
    project: ProjectDocument, model: TrainedModel, shown: Picture, labels: LabelsInView
) -> Work[PlaceQueue]:
    """Search the picture on show and a few random others; of a large one, a random chunk.

    Where DINOv2 has not looked yet, the built-in model's doubts serve.
    """
    at_hand = [labels.focused, labels.previewed]
    chance = random.Random(len(project.history))
    entries = [entry for entry in project.entries if not entry.missing]
    others = [
        project.picture_of(Picture(entry, tuple(map(chance.randrange, entry.stack.planes))))
        for _ in range(_PICTURES)
        for entry in chance.sample(entries, min(len(entries), _PICTURES))
    ]
    pictures = [*dict.fromkeys([shown, *others])][:_PICTURES]
    spared = [picture for picture in pictures if picture.is_volume][_VOLUMES:]
    pictures = [picture for picture in pictures if picture not in spared]
    tasks = [Task.of(project, picture, model) for picture in pictures]

    def work() -> Work[PlaceQueue]:
        found: list[Candidates | None] = []
        for done, task in enumerate(tasks):
            yield Snapshot("Looking for doubtful places", done, len(tasks))
            try:
                found.append(_candidates(task, labels.at_once, () if done else at_hand, chance))
            except JslError:  # An image that the model cannot read has none.
                found.append(None)
        return PlaceQueue(model, pictures, in_order(found))

    return work()


def _candidates(
    task: Task,
    at_once: Callable[[Task, chunks.Chunk], Task],
    at_hand: AtHand,
    chance: random.Random,
) -> Candidates:
    plan = chunks.plan(task.model, task.pixels)
    chunk = chance.choice(plan.chunks)
    if (now := at_once(task, chunk)) is not task:
        task, plan = now, chunks.plan(now.model, now.pixels)
    found = finish(task.labelling(plan, chunk, at_hand)).result.candidates
    return replace(found, points=found.points + chunk.window.start)


class Unfamiliar:
    """The images that a result, in the window or in a batch, found unlike the model's training.

    A verdict outlasts a training on other images, since that does not make this one familiar.
    """

    def __init__(self) -> None:
        self._planes: WeakKeyDictionary[Entry, set[_Index]] = WeakKeyDictionary()
        self._earlier: WeakSet[Entry] = WeakSet()  # The present model has not judged these.
        self._models: WeakKeyDictionary[ProjectDocument, list[TrainedModel | None]] = (
            WeakKeyDictionary()
        )

    def __contains__(self, entry: Entry) -> bool:
        return bool(self._planes.get(entry))

    def note(self, entry: Entry, unfamiliar: bool, plane: _Index = None) -> None:
        """Record the present model's verdict on one plane or volume, or else on the whole image."""
        whole = not plane or entry in self._earlier
        others = set() if whole else self._planes.get(entry, set()) - {plane}
        self._planes[entry] = others | {plane} if unfamiliar else others
        self._earlier.discard(entry)

    def follow(self, project: ProjectDocument) -> None:
        """Forget the images that a new model has learned or, if another was loaded, all."""
        model, base = self._models.get(project, (None, None))
        if model is project.model:
            return
        self._models[project] = [project.model, project.state.base]
        request = project.models.learned
        learned = [own.picture.entry for own in request.marks] if request else []
        for entry in learned if base is project.state.base else project.entries:
            self._planes.pop(entry, None)
        self._earlier.update(project.entries)
