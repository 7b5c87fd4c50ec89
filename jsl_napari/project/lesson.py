"""What one training learns from."""

from dataclasses import dataclass, field

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.learning.retraining import Trainer
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Work
from jsl_napari.backend.settings import Settings
from jsl_napari.project.channels import remembering
from jsl_napari.project.classes import ClassList, LabelClass
from jsl_napari.project.marks import Marks
from jsl_napari.project.picture import Plane


@dataclass(frozen=True)
class Lesson:
    """Marked planes and settings. Equal lessons give the same model, but for its class names."""

    marks: dict[Plane, Marks]
    settings: Settings
    classes: ClassList = field(compare=False)
    start: Model | None = field(compare=False)

    @property
    def painted(self) -> list[LabelClass]:
        """The classes that have marks."""
        return [c for c in self.classes if any(c.paint in m.paints for m in self.marks.values())]

    @property
    def enough(self) -> bool:
        """Whether there is something to learn."""
        return len(self.painted) >= (2 if self.start is None else 1)

    def training(self, trainer: Trainer, quick: bool = False) -> Work[Model]:
        """The work of learning it."""
        if not self.enough:
            raise JslError(
                "Paint strokes of at least two classes first: choose a class, and draw."
                if self.start is None
                else "Paint over a mistake first: choose the right class, and draw a stroke."
            )
        return self._training(trainer, quick)

    def finished(self, model: Model) -> Model:
        """A model of this lesson, which now remembers the channels that were chosen for it."""
        return remembering(model, [plane.stack for plane in self.marks])

    def _training(self, trainer: Trainer, quick: bool) -> Work[Model]:
        table = self.classes.id_table()
        labels, edits = zip(*(marks.as_ids(table) for marks in self.marks.values()), strict=True)
        model = yield from trainer.training(
            [plane.pixels for plane in self.marks],
            labels,
            keys=list(self.marks),
            quick=quick,
            unlabelled=None,
            classes={c.id: c.name for c in self.painted if c.name},
            edits=edits,
            start=self.start,
            settings=self.settings,
        )
        return self.finished(model)
