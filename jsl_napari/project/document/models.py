"""Which model a project uses: the loaded one, or its own, quick or thorough, with DINOv2 or not."""

from collections.abc import Callable

from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.training.train import Trainer
from jsl_napari.project.document.training_request import TrainingRequest


class Models:
    """The model in use, what it has learned, and those that are kept beside it.

    `base` gives the loaded model that training starts from, if there is one. The project's
    document tells of any change here.
    """

    def __init__(self, base: Callable[[], TrainedModel | None]) -> None:
        self._base = base
        self.in_use = base()
        self.learned: TrainingRequest | None = None
        """The request that the model in use was trained on."""
        self.learned_unread = False
        """Whether it is the stored model, and has learned the project's unread parts too."""
        self.kept: TrainedModel | None = None
        """A model that no pause replaces, such as one whose labels have been written."""
        self.builtin: tuple[TrainedModel, TrainingRequest] | None = None
        """The latest model without DINOv2, and what it learned. It labels a new image at once."""
        self.learns_in_pauses = True
        """Whether a window goes on to a thorough training, once the user pauses."""
        self.trainer = Trainer()

    @property
    def has_dinov2(self) -> bool:
        """Whether the model is the project's own, and reads DINOv2's features."""
        return self._own is not None and self._own.extractor.dinov2

    @property
    def is_thorough(self) -> bool:
        """Whether the model is the project's own thorough one, or a quick update of that."""
        return self._own is not None and self._own.settings.effort == "thorough"

    @property
    def stays_thorough(self) -> bool:
        """Whether the model is thorough, and a pause brings another: no quick one need follow."""
        return self.is_thorough and self.learns_in_pauses

    @property
    def is_updated(self) -> bool:
        """Whether the model is a quick update of one that the project has trained."""
        return bool(self.in_use and self.in_use.report and self.in_use.report.earlier)

    @property
    def settled(self) -> bool:
        """False if a full training is to follow the last quick update, before the model is used.

        An update of a model that is slow to train stays, until a pause brings the next such model.
        """
        return self.trainer.settled or self.stays_thorough or self.has_dinov2

    @property
    def stand_in(self) -> TrainedModel | None:
        """If the model reads DINOv2's features, one that does not, and can label in its place."""
        if self.in_use is None or self.builtin is None or not self.has_dinov2:
            return None
        return self.builtin[0] if _inputs(self.builtin[0]) == _inputs(self.in_use) else None

    def use(
        self, model: TrainedModel | None, request: TrainingRequest | None, unread: bool = False
    ) -> None:
        """Use a model that has learned `request` and, if `unread`, the unread parts too."""
        self.in_use, self.learned, self.learned_unread = model, request, unread

    def take(self, model: TrainedModel | None, request: TrainingRequest | None) -> None:
        """Use a model that has just been trained on `request`."""
        self.use(model, request)
        if self._own and request and not self.has_dinov2:
            self.builtin = self._own, request

    def become(self, newer: "Models", learned: TrainingRequest | None) -> None:
        """Go on with the model of a newer version of the project, and keep it through pauses."""
        self.use(newer.in_use, learned, newer.learned_unread)
        self.kept, self.learns_in_pauses = newer.in_use, newer.learns_in_pauses
        self.trainer = Trainer()

    @property
    def _own(self) -> TrainedModel | None:
        return self.in_use if self._base() is None else None


def _inputs(model: TrainedModel) -> object:
    """What two models must share, for their chunks and labels to be interchangeable."""
    preprocessor = model.extractor.preprocessor
    channels = model.choice, preprocessor.channels
    return model.class_ids, channels, preprocessor.scaling, model.volumetric, model.aspect
