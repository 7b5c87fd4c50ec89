"""What one training of a project learns from, and how that is handed to the backend."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import Roles
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.corrections.reuse import Evidence
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.train import Trainer
from jsl_napari.batch.channel_matching import for_training, remembering
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import ModelInput
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.palette import ClassList, LabelClass


@dataclass(frozen=True)
class TrainingRequest:
    """The marked planes and volumes, the settings, and any model to `start` from.

    Equal requests give the same model, but for its class names. Comparing two therefore tells
    whether an edit calls for another training.
    """

    marks: dict[ModelInput, Marks]
    settings: Settings
    classes: ClassList = field(compare=False)
    start: TrainedModel | None = field(compare=False)
    roles: Roles = field(default_factory=dict)

    @property
    def painted(self) -> list[LabelClass]:
        """The classes that have marks."""
        return [c for c in self.classes if any(c.paint in m.paints for m in self.marks.values())]

    @property
    def enough(self) -> bool:
        """Whether enough classes are painted: two, or one if there is a model to start from."""
        return len(self.painted) >= (2 if self.start is None else 1)

    def with_settings(self, **changes: Any) -> "TrainingRequest":
        """The same marks, with some other settings."""
        return replace(self, settings=replace(self.settings, **changes))

    def training(
        self,
        trainer: Trainer,
        quick: bool = False,
        shown: Mapping[ModelInput, Evidence] | None = None,
    ) -> Work[TrainedModel]:
        """The work of training on it. If too little is painted, this call itself raises.

        `quick` allows a quick update, in place of a full training. What is `shown` speeds it up.
        """
        if not self.enough:
            raise JslError(
                "Paint strokes of at least two classes first: choose a class, and draw."
                if self.start is None
                else "Paint over a mistake first: choose the right class, and draw a stroke."
            )
        return self._training(trainer, shown or {}, quick=quick)

    def resuming(self, trainer: Trainer, model: TrainedModel) -> Work[TrainedModel]:
        """Have the trainer build on a `model` that learned this request in an earlier run."""
        return self._training(trainer, {}, outcome=model)

    def finished(self, model: TrainedModel) -> TrainedModel:
        """A model that was trained on this request, with the channels of its images recorded."""
        return remembering(model, self._stacks())

    def _stacks(self) -> list[Stack]:
        return for_training([plane.stack for plane in self.marks], self.start)

    def _training(
        self, trainer: Trainer, shown: Mapping[ModelInput, Evidence], **options: Any
    ) -> Work[TrainedModel]:
        table = self.classes.id_table()
        labels, edits = zip(*(marks.as_ids(table) for marks in self.marks.values()), strict=True)
        planes = [*zip(self.marks, self._stacks(), strict=True)]
        keys = {plane: (plane, stack.chosen) for plane, stack in planes}
        model = yield from trainer.training(
            [plane.picture.pixels(stack) for plane, stack in planes],
            labels,
            keys=[*keys.values()],
            shown={keys[plane]: evidence for plane, evidence in shown.items() if plane in keys},
            unlabelled=None,
            classes={c.id: c.name for c in self.painted if c.name},
            roles=self.roles,
            edits=edits,
            start=self.start,
            settings=self.settings,
            **options,
        )
        return self.finished(model)
