"""Which images were found to be unlike their model's training, until the model learns them."""

from weakref import WeakKeyDictionary, WeakSet

from jsl_napari.backend.model import Model
from jsl_napari.project.picture import Entry
from jsl_napari.project.project import Project

_Index = tuple[int, ...] | None


class Unfamiliar:
    """The verdicts of the results that the window showed, and of its batches.

    A verdict outlasts a training on other images, since that does not make this one familiar.
    """

    def __init__(self) -> None:
        self._planes: WeakKeyDictionary[Entry, set[_Index]] = WeakKeyDictionary()
        self._earlier: WeakSet[Entry] = WeakSet()  # The present model has not judged these.
        self._models: WeakKeyDictionary[Project, list[Model | None]] = WeakKeyDictionary()

    def __contains__(self, entry: Entry) -> bool:
        return bool(self._planes.get(entry))

    def note(self, entry: Entry, unfamiliar: bool, plane: _Index = None) -> None:
        """Record the present model's verdict on one plane, or else on the whole image."""
        whole = plane is None or not entry.stack.planes or entry in self._earlier
        others = set() if whole else self._planes.get(entry, set()) - {plane}
        self._planes[entry] = others | {plane} if unfamiliar else others
        self._earlier.discard(entry)

    def follow(self, project: Project) -> None:
        """Forget the images that a new model has learned or, if another was loaded, all."""
        model, base = self._models.get(project, (None, None))
        if model is project.model:
            return
        self._models[project] = [project.model, project.state.base]
        learned = [own.picture.entry for own in project.learned.marks] if project.learned else []
        for entry in learned if base is project.state.base else project.entries:
            self._planes.pop(entry, None)
        self._earlier.update(project.entries)
