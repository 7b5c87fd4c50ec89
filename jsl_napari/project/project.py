"""Images that share classes and a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.classes import MAX_CLASSES, Classes
from jsl_napari.backend.edits import Edit
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Snapshot, Work
from jsl_napari.backend.result import Result
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training import training
from jsl_napari.project.classes import ClassList, LabelClass
from jsl_napari.project.picture import Picture


class Project:
    """Pictures, classes and a model. The work that it hands out sees none of the later edits.

    `base` is the model that was loaded, under `base_name`. Every training starts from it, with
    all the strokes, so a stroke that is erased leaves no trace in the next model.
    """

    def __init__(self) -> None:
        self.pictures: list[Picture] = []
        self.classes = ClassList()
        self.settings = Settings()
        self.base: Model | None = None
        self.base_name = ""
        self.model: Model | None = None
        self.revision = 0
        self.learned_revision = 0
        self.start_from(None)

    @property
    def painted(self) -> set[int]:
        """The paint values in use on any picture."""
        return {paint for picture in self.pictures for paint in picture.painted}

    def start_from(self, base: Model | None, name: str = "") -> None:
        """Use a loaded model, or none. Strokes stay, and so do their classes."""
        self.commit(self.pictures)
        if base is not None:
            self.classes.adopt(
                dict(zip(base.class_ids, base.class_names, strict=True)), self.painted
            )
            self.settings = base.settings
        elif self.base is not None:
            self.classes.adopt({}, self.painted)
            self.settings = Settings()
        self.base = self.model = base
        self.base_name = name
        self.learned_revision = -1 if self.painted else self.revision
        while len(self.classes) < 2:
            self.add_class()

    def add_class(self, paint: int | None = None) -> LabelClass:
        """Add a class under an id that neither the list nor the model uses."""
        used = {0, *(c.id for c in self.classes), *(self.model.class_ids if self.model else ())}
        id_ = paint if paint is not None and paint not in used else max(used) + 1
        return self.classes.add(id_, paint=paint)

    def remove_class(self, removed: LabelClass) -> None:
        """Remove a class, and erase its strokes and pins on every picture."""
        if self.base is not None and removed.id in self.base.class_ids:
            raise JslError(
                f"{removed.title} belongs to the model {self.base_name}, which keeps its classes. "
                "Choose a new model to do without it."
            )
        self.commit(self.pictures)
        for picture in self.pictures:
            picture.history.drop_class(removed.paint)
            if removed.paint in picture.painted:
                picture.canvas[picture.canvas == removed.paint] = 0
        self.classes.remove(removed)
        self.commit(self.pictures)

    def commit(self, pictures: list[Picture]) -> bool:
        """Take over what was painted. A value that belongs to no class becomes a new one."""
        changed = [picture for picture in pictures if picture.commit()]
        for paint in sorted(self.painted):
            if not self.classes.by_paint(paint):
                self.add_class(paint)
        self.revision += bool(changed)
        return bool(changed)

    def add_strokes(self, picture: Picture, labels: NDArray) -> None:
        """Paint class ids over `picture`. 0 is free, unless negative values stand for that."""
        known = labels >= 0 if labels.min() < 0 else labels > 0
        ids, index = np.unique(labels[known], return_inverse=True)
        if len(ids) > MAX_CLASSES:
            raise JslError(
                f"These labels hold {len(ids)} values, so they look like objects, not classes. "
                "Pass objects to jsl train, as --instances."
            )
        paints = [self._paint_of(id_) for id_ in ids.tolist()]
        picture.canvas[known] = np.array(paints, np.uint16)[index]

    def add_edits(self, picture: Picture, edits: Sequence[Edit]) -> None:
        """Record pins and bans, which name their classes by id, as one gesture."""
        picture.history.add(
            [e if e.class_id is None else Edit(e.region, self._paint_of(e.class_id)) for e in edits]
        )

    def training_pictures(self, current: Picture) -> list[Picture]:
        """The painted pictures that can share a model with `current`."""
        return [p for p in self.pictures if p.painted and p.trains_with(current)]

    def training(self, current: Picture) -> Work[Model]:
        """Learn from the strokes on `current` and on every picture like it."""
        pictures = self.training_pictures(current)
        painted = [c for c in self.classes if any(c.paint in p.painted for p in pictures)]
        if not painted and self.base is not None:
            raise JslError("Paint over a mistake first: choose the right class, and draw a stroke.")
        if len(painted) < 2 and self.base is None:
            raise JslError("Paint strokes of at least two classes first: choose a class, and draw.")
        names = {c.id: c.name for c in painted if c.name}
        marks, table = [p.marks for p in pictures], self.classes.id_table()
        start, settings = self.base and self.with_names(self.base), self.settings

        def work() -> Work[Model]:
            yield Snapshot("Reading images", 0, 0)
            labels, edits = zip(*(own.as_ids(table) for own in marks), strict=True)
            return (
                yield from training(
                    [p.read() for p in pictures],
                    labels,
                    unlabelled=None,
                    classes=names,
                    edits=edits,
                    start=start,
                    settings=settings,
                )
            )

        return work()

    def labelling(self, picture: Picture, model: Model, earlier: Result | None) -> Work[Result]:
        """Label `picture`, obeying its corrections in the classes that `model` knows.

        An `earlier` result of the same model and pixels spares measuring them again.
        """
        marks, table = picture.marks, self.classes.id_table(model.class_ids)

        def work() -> Work[Result]:
            yield Snapshot("Reading the image", 0, 0)
            corrections, edits = marks.as_ids(table)
            return (
                yield from model.predicting(earlier or picture.read(), corrections, edits=edits)
            )

        return work()

    def with_names(self, model: Model) -> Model:
        """Return `model` with the names that its classes have now."""
        now = {c.id: c.name for c in self.classes}
        names = tuple(map(now.get, model.class_ids, model.class_names))
        return replace(model, classes=Classes(model.class_ids, names))

    def _paint_of(self, id_: int) -> int:
        return (self.classes.by_id(id_) or self.classes.add(id_)).paint
