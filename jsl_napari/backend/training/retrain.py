"""Training again and again on one project, with what can be kept from the last time.

A quick update adapts the last fully trained model to the labels that were added since. It never
builds on another quick update, so errors do not pile up.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.examples import Example
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.features.extractor import Reads
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.numerics.mlp import Recipe
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.adapt import Effort, adapting
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.train import learning, new_feature_cache, training
from jsl_napari.backend.training.training_set import TrainingSet

_QUICK_ROUNDS: tuple[tuple[Reads, Recipe], ...] = (
    ("regions", Recipe(16, 60, 0.6, batch=128, rate=0.015)),
    ("pixels", Recipe(12, 120, 0.3, batch=128, rate=0.03)),
)
_QUICK_SAMPLES = 3000
_MOST_ADDED = 0.5
"""Past this share of the labels that the last full training had, another is due."""
_INERTIA = 3.0
"""What the memory weighs, times the root of the old labels over the new."""


@dataclass(frozen=True)
class _Last:
    """A fully trained model, with all that it was learned from."""

    model: TrainedModel
    start: TrainedModel | None
    """Held, so that no other model can take the `id` in `terms`."""
    terms: object
    labels: dict[Hashable, Ints]


class Trainer:
    """Keeps features and the last model between trainings, which must run one after another."""

    def __init__(self) -> None:
        self.settled = True
        """False after a quick update, until the next full training."""
        self._measure: FeatureCache | None = None
        self._basis: object = None
        self._last: _Last | None = None
        self._memos: dict[Hashable, dict[str, Floats]] = {}

    def training(
        self,
        images: Sequence[Pixels],
        labels: Sequence[Pixels],
        *,
        keys: Sequence[Hashable],
        quick: bool = False,
        **options: Any,
    ) -> Work[TrainedModel]:
        """`training`, where `keys[i]` stands for the pixels of image i.

        A full training gives the same model whatever came before it. With `quick`, labels that
        were only added to are learned by a quick update.
        """
        self._memos = {key: self._memos.get(key, {}) for key in keys}
        memos, learn = [self._memos[key] for key in keys], partial(self._learning, keys, quick)
        return training(images, labels, memos=memos, learn=learn, **options)

    def _learning(
        self,
        keys: Sequence[Hashable],
        quick: bool,
        training_set: TrainingSet,
        start: TrainedModel | None,
        settings: Settings,
    ) -> Work[TrainedModel]:
        kind = (training_set.scaling.scene, settings, start and id(start.field))
        terms = training_set.classes.ids, kind
        if quick and self._measure and self._last and self._last.terms == terms:
            self._measure.turn_to(keys, training_set.examples)
            if (
                model := (yield from _updating(self._last, training_set, self._measure))
            ) is not None:
                self.settled = False
                return model
        used = [*dict.fromkeys(keys[example.index] for example in training_set.examples)]
        basis = (used, training_set.scaling, kind) if start is None else id(start.extractor)
        if self._measure is None or basis != self._basis:
            self._last = self._measure = None
            self._measure, self._basis = new_feature_cache(training_set, start, settings), basis
        (measure := self._measure).turn_to(keys, training_set.examples)
        model = yield from learning(training_set, start, settings, measure)
        labels = {measure.name(example): example.labels for example in training_set.examples}
        self._last, self.settled = _Last(model, start, terms, labels), True
        return model


def _additions(
    last: _Last, examples: Sequence[Example], measure: FeatureCache
) -> list[Example] | None:
    """The examples with their new labels alone, or None if an old label is gone or changed."""
    now, added = {measure.name(example): example for example in examples}, []
    if not last.labels.keys() <= now.keys():
        return None
    for name, example in now.items():
        old = last.labels.get(name, np.int8(UNKNOWN))
        changed = example.labels != old
        if (changed & (old != UNKNOWN)).any():
            return None
        if changed.any():
            added.append(replace(example, labels=np.where(changed, example.labels, UNKNOWN)))
    return added


def _updating(
    last: _Last, training_set: TrainingSet, measure: FeatureCache
) -> Work[TrainedModel | None]:
    """The last model, adapted to the labels added since; None if that would not be sound."""
    if (added := _additions(last, training_set.examples, measure)) is None:
        return None
    if not added:
        return replace(last.model, classes=training_set.classes)
    new = sum(np.count_nonzero(example.labels != UNKNOWN) for example in added)
    old = sum(np.count_nonzero(labels != UNKNOWN) for labels in last.labels.values())
    if new > _MOST_ADDED * old:
        return None
    effort = Effort(_QUICK_SAMPLES, _QUICK_ROUNDS, _INERTIA * (old / new) ** 0.5, remembers=False)
    model = yield from adapting(
        last.model, replace(training_set, examples=added), measure, last.model.settings, effort
    )
    report = last.model.report
    return replace(model, report=report and replace(report, earlier=True))
