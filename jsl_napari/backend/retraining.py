"""Training again and again on one project, with what can be kept from the last time."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from jsl_napari.backend.curriculum import Curriculum
from jsl_napari.backend.measurer import Measurer
from jsl_napari.backend.model import Model
from jsl_napari.backend.pixels import Pixels
from jsl_napari.backend.progress import Work
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training import learning, new_measurer, training


class Trainer:
    """Keeps features between trainings, which must run one after another."""

    def __init__(self) -> None:
        self.settled = True
        """False after a quick update, until the next full training."""
        self._measure: Measurer | None = None
        self._basis: object = None

    def training(
        self,
        images: Sequence[Pixels],
        labels: Sequence[Pixels],
        *,
        keys: Sequence[Hashable],
        quick: bool = False,
        **options: Any,
    ) -> Work[Model]:
        """`training`, where `keys[i]` stands for the pixels of image i.

        A full training gives the same model whatever came before it.
        """
        return training(images, labels, learn=partial(self._learning, keys, quick), **options)

    def _learning(
        self,
        keys: Sequence[Hashable],
        quick: bool,
        curriculum: Curriculum,
        start: Model | None,
        settings: Settings,
    ) -> Work[Model]:
        used = [keys[example.index] for example in curriculum.examples]
        basis: object = [*dict.fromkeys(used)], curriculum.area, settings.features, settings.seed
        if start is not None:
            basis = id(start.extractor)
        if self._measure is None or basis != self._basis:
            self._measure, self._basis = new_measurer(curriculum, start, settings), basis
        self._measure.keys = keys
        return (yield from learning(curriculum, start, settings, self._measure))
