"""A quick update: a fully trained model, adapted to the few labels that were added since.

It is an adaptation with smaller rounds. It builds on the last full training, never on another quick
update, so errors do not pile up.
"""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from threading import Lock

import numpy as np
from cachetools import LRUCache

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.rounds import RandomField
from jsl_napari.backend.core.arrays import Ints
from jsl_napari.backend.core.examples import Example
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.pixels import MAX_UNCHUNKED, all_of, extent
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.corrections.reuse import Evidence
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.numerics.mlp import Recipe
from jsl_napari.backend.training.adapt import Plan, adapting
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.training_set import TrainingSet

_QUICK = Plan(
    3000,
    (
        ("regions", Recipe(16, 60, 0.6, batch=128, rate=0.015)),
        ("pixels", Recipe(12, 120, 0.3, batch=128, rate=0.03)),
    ),
    memory_weight=6.0,
    unlabelled_weight=12.0,
    unlabelled_share=1 / 2,
    provisional=True,
)
"""For a stroke in live mode. Its `memory_weight` is multiplied by sqrt(old labels / new ones).

Corrections lie on the hardest pixels. With lighter anchors, they move their class's every border.
"""
_MOST_ADDED, _MOST_ADDED_TO_THOROUGH = 0.5, 1.0
"""Once the new labels pass this share of the old ones, a full training replaces a quick update.

A thorough model would lose its network by that, so it has more room, and only strokes count.
"""


class FullyTrained:
    """A fully trained `model`, and the examples that it learned, which `cache` has the keys of."""

    def __init__(self, model: TrainedModel, examples: list[Example], cache: FeatureCache) -> None:
        self.model = model
        self._learned = [(cache.keys[example.index], example) for example in examples]
        # The model's inference on the latest examples, so that a second stroke need not run it.
        self._inferences = LRUCache[Hashable, Inference](
            MAX_UNCHUNKED, lambda own: min(math.prod(own.features.shape), MAX_UNCHUNKED)
        )
        self._lock = Lock()

    def updating(
        self, now: TrainingSet, cache: FeatureCache, shown: Mapping[Hashable, Evidence]
    ) -> Work[TrainedModel | None]:
        """The model, adapted to the labels that are new. It keeps its report, as an earlier one.

        Return None if an update cannot do: an old label is gone or changed, or too many are new.
        `shown` has what predictions made of some whole images, which is then not worked out again.
        """
        model, added = self.model, self._added(now.examples, cache)
        if added is None:
            return None
        if not added and self.has_learned(now.examples):
            return replace(model, classes=now.classes)
        report = model.report and replace(model.report, earlier=True)
        if not added:
            return replace(model, classes=now.classes, report=report)
        share = _amount(added) / self._amount
        if model.settings.effort == "thorough":
            strokes = [replace(e, labels=np.where(_pins(e), UNKNOWN, e.labels)) for e in added]
            if _amount(strokes) > _MOST_ADDED_TO_THOROUGH * self._amount:
                return None
        elif share > _MOST_ADDED:
            return None

        def infer(field: RandomField, example: Example) -> Inference:
            key, seen = cache.key_of(example), shown.get(cache.keys[example.index])
            with self._lock:
                earlier = self._inferences.get(key)
            if seen and seen.measured.extractor is cache.extractor and _is_all_of(example, seen):
                earlier = earlier or seen.inference
            features = earlier.features if earlier else cache(example)
            inference = Inference(field, features, earlier=earlier)
            with self._lock:
                self._inferences[key] = inference
            return inference

        plan = replace(_QUICK, memory_weight=_QUICK.memory_weight / share**0.5)
        only_added = replace(now, examples=added, strokes=True)
        updated = yield from adapting(model, only_added, infer, model.settings, plan)
        return replace(updated, report=report)

    def has_learned(self, examples: list[Example]) -> bool:
        """Whether these examples have the labels, the pins and the bans of its own."""
        return len(examples) == len(self._learned) and all(
            np.array_equal(old.labels, new.labels)
            and np.array_equal(_pins(old), _pins(new))
            and np.array_equal(np.asarray(old.bans), np.asarray(new.bans))
            for (_, old), new in zip(self._learned, examples, strict=True)
        )

    @cached_property
    def _amount(self) -> float:
        return _amount([example for _, example in self._learned])

    def _added(self, examples: list[Example], cache: FeatureCache) -> list[Example] | None:
        """The examples that gained labels, with those alone; None if a label is gone or changed."""
        before: dict[Hashable, list[Example]] = {}
        for key, example in self._learned:
            before.setdefault(key, []).append(example)
        added = []
        for example in examples:
            earlier = _take_labels(before.get(cache.keys[example.index], []), example)
            changed = example.labels != earlier
            if (changed & (earlier != UNKNOWN)).any():
                return None
            if changed.any():
                added.append(replace(example, labels=np.where(changed, example.labels, UNKNOWN)))
        return None if any(before.values()) else added


def _take_labels(before: list[Example], example: Example) -> Ints:
    """Remove from `before` the example that grew into this one, and return its labels here.

    In a large image, an example's window grows with its labels.
    """
    labels, window = np.full_like(example.labels, UNKNOWN), example.window
    for place, old in enumerate(before):
        if old.window == window and old.labels.shape == labels.shape:
            return before.pop(place).labels
        unscaled = (old.labels.shape, labels.shape) == (old.window.shape, window.shape)
        if unscaled and old.window.overlap(window) == old.window:
            labels[old.window.relative_to(window)] = before.pop(place).labels
            break
    return labels


def _amount(examples: list[Example]) -> float:
    """How much is labelled, in pixels of strokes."""
    return float(sum(example.gesture_weights().sum() for example in examples))


def _pins(example: Example) -> Ints:
    return np.zeros_like(example.labels) if example.pins is None else example.pins


def _is_all_of(example: Example, evidence: Evidence) -> bool:
    """Whether an example is the image of `evidence`, whole and at the same scale."""
    shape = extent(example.image)
    whole = shape == extent(evidence.measured.image) and example.window == all_of(shape)
    return whole and example.labels.shape == evidence.features.shape
