"""The queue of places most worth labelling next, over several pictures."""

from collections.abc import Sequence

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Snapshot, Work, finish
from jsl_napari.backend.result import Result
from jsl_napari.backend.results.queue import Place, in_order
from jsl_napari.project.picture import Picture

_NEAR = 12


class Queue:
    """The places that one model doubts in these pictures. Each is handed out once."""

    def __init__(self, model: Model, pictures: Sequence[Picture], places: Sequence[Place]) -> None:
        self.model, self.pictures = model, list(pictures)
        self._places = iter(places)

    def take(self) -> tuple[Picture, Place] | None:
        """The next place that has not been painted in the meantime."""
        for place in self._places:
            picture = self.pictures[place.image]
            near = (slice(max(at - _NEAR, 0), at + _NEAR) for at in (place.row, place.column))
            if not picture.canvas[tuple(near)].any():
                return picture, place
        return None


def finding_places(labellings: Sequence[Work[Result]]) -> Work[list[Place]]:
    """Run each labelling, and merge their places. An image that does not fit has none."""
    places = []
    for done, labelling in enumerate(labellings):
        yield Snapshot("Looking for doubtful places", done, len(labellings))
        try:
            places.append(finish(labelling).places)
        except JslError:
            places.append([])
    return in_order(places)
