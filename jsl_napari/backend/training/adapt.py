"""Adapting a trained model to new labels and classes, without its training images.

More rounds of local evidence are boosted on top of the old ones. Besides the new labels they see
anchors, whose targets are the old beliefs: the unlabelled parts of the new images, lightly, and
samples imagined from the model's memory. So the model changes where the labels ask for it.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jsl_napari.backend.brf.boosting import LEAST_REGIONS
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.brf.rounds import RandomField, Round
from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.examples import Example
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import in_threads, map_with_progress
from jsl_napari.backend.features.extractor import ON_GRID, Reads
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.numerics.loss import best_steps, logistic
from jsl_napari.backend.numerics.mlp import Ensemble, Recipe, fit_network
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.training_set import TrainingSet

_NEW_CLASS = -5.0
"""The log-odds of a class that the model has not met."""
_UNLABELLED_WEIGHT = 0.05
"""What the unlabelled anchors weigh in all, where the new labels weigh 1."""


@dataclass(frozen=True)
class Effort:
    """How hard an adaptation tries, and what its memory weighs where the new labels weigh 1."""

    samples: int
    rounds: tuple[tuple[Reads, Recipe], ...]
    memory_weight: float
    remembers: bool = True
    """Whether the new labels join the memory, for the adaptation after this."""


THOROUGH = Effort(
    40_000,
    (("regions", Recipe(48, 500, 0.5, rate=0.015)), ("pixels", Recipe(24, 400, 0.3, rate=0.03))),
    1.5,
)
_MEMBERS = 2
_TABLE_VALUES = 60_000_000
"""With many channels there are fewer samples, so that their features stay within 240 MB."""


def _observe(
    measure: FeatureCache, field: RandomField, example: Example, count: int, seed: int
) -> tuple[Floats, Floats]:
    """Rows of (features, log-odds) at labelled and unlabelled pixels, and each row's label."""
    features, rng = measure(example), np.random.default_rng(seed)
    labels = example.labels.ravel()
    drawn = [
        rng.choice(where, min(most, len(where)), replace=False)
        for where, most in (
            (np.flatnonzero(labels != UNKNOWN), count),
            (np.flatnonzero(labels == UNKNOWN), count // 8),
        )
    ]
    pixels = np.concatenate(drawn)
    odds = np.add(*Inference(field, features).at(pixels, [len(field.rounds) - 1]))[0]
    regions = features.nodes.reshape(-1, features.nodes.shape[2])[
        Grid(features.shape).node_of(pixels)
    ]
    return np.hstack([regions, features.at(pixels), odds]), labels[pixels]


def _without_look_alikes(rows: Floats, labels: Ints, classes: int) -> tuple[Floats, Ints]:
    """Drop the half of the unlabelled rows that look most like labelled ones.

    Those are what the labels are meant to change, and as anchors they would forbid it.
    """
    x, known = rows[:, :-classes], labels != UNKNOWN
    if known.all():
        return rows, labels
    x = x / (x.std(0) + 1e-4)
    x -= x.mean(0)
    free, some = x[~known], x[known][:: known.sum() // 300 + 1]
    gaps = (free**2).sum(1) + ((some**2).sum(1) - 2 * free @ some.T).min(1)
    kept = known.copy()
    kept[~known] = gaps > np.median(gaps)
    return rows[kept], labels[kept]


def _rounds(
    effort: Effort, field: RandomField, examples: list[Example]
) -> tuple[tuple[Reads, Recipe], ...]:
    """The effort's rounds, but all on the filter bank if regions would be learned by heart.

    That is so if the model did without regions, and the new labels lie in few cells. A quick
    update keeps them: it must show a stroke's effect at once, and a full training follows it.
    """
    if not effort.remembers or any(r.network and r.reads in ON_GRID for r in field.rounds):
        return effort.rounds
    cells = sum(
        len(np.unique(Grid(own.labels.shape).node_of(np.flatnonzero(own.labels != UNKNOWN))))
        for own in examples
    )
    if cells >= LEAST_REGIONS:
        return effort.rounds
    return (("pixels", dict(effort.rounds)["pixels"]),) * len(effort.rounds)


def adapting(
    start: TrainedModel,
    training_set: TrainingSet,
    measure: FeatureCache,
    settings: Settings,
    effort: Effort = THOROUGH,
) -> Work[TrainedModel]:
    """The model `start`, adapted to the examples."""
    if settings.features == "dinov2" and not start.extractor.dinov2:
        raise JslError(
            "A model keeps its features when it is adapted, and this one has no DINOv2. "
            "Use the built-in features, or train a new model."
        )
    examples, classes = training_set.examples, training_set.classes
    count, seed = len(classes.ids), settings.seed
    prior = np.pad(
        start.field.prior, (0, count - len(start.field.prior)), constant_values=_NEW_CLASS
    )
    rounds = [replace(step, gate=None) for step in start.field.rounds]
    field = replace(start.field, prior=prior, rounds=tuple(rounds))
    yield from start.extractor.preparing()
    most = _TABLE_VALUES // start.memory.means.shape[1]
    effort = replace(effort, samples=min(effort.samples, most))
    share = effort.samples // len(examples) + 8
    seen = yield from map_with_progress(
        "Measuring images", lambda example: _observe(measure, field, example, share, seed), examples
    )
    rows, labels = (np.concatenate(part) for part in zip(*seen, strict=True))
    wide = start.memory.regions
    detector = start.detector.extended(rows[:, :wide])
    rows, labels = _without_look_alikes(rows, labels, count)
    memory = start.memory.widened(rows.shape[1], _NEW_CLASS)
    recalled = memory.recall(
        effort.samples // (2 * len(memory.means)) + 1, np.random.default_rng(seed)
    )
    table = np.vstack([rows, recalled])
    features = {"regions": table[:, :wide].copy(), "pixels": table[:, wide:-count].copy()}
    odds, known = table[:, -count:].copy(), np.flatnonzero(labels != UNKNOWN)
    y = logistic(odds)
    y[known] = np.eye(count, dtype=np.float32)[labels[known]]
    weight = np.full(len(y), effort.memory_weight / len(recalled), np.float32)
    weight[: len(rows)] = _UNLABELLED_WEIGHT / max(len(rows) - len(known), 1)
    sizes = np.bincount(labels[known]) ** 0.5
    weight[known] = 1 / (sizes * sizes.sum())[labels[known]]
    lesson = np.random.default_rng(seed).choice(
        len(y), effort.samples * 3 // 2, p=weight / weight.sum(dtype=float)
    )
    even = np.ones(len(lesson), np.float32)
    planned = _rounds(effort, start.field, examples)
    for done, (reads, recipe) in enumerate(planned):
        yield Snapshot("Adapting", done, len(planned))
        member = partial(
            fit_network, features[reads], lesson, odds[lesson], y[lesson], even, recipe
        )
        members = in_threads(member, range(seed, seed + _MEMBERS))
        ensemble = Ensemble(tuple(members))
        change = ensemble(features[reads])
        steps = best_steps(odds, change, y, weight)[0]
        odds += change * steps
        rounds.append(Round(reads, ensemble.scaled(steps)))
    if effort.remembers:
        memory += Memory.of(wide, np.c_[table[known, :-count], odds[known]], labels[known])
    field = replace(field, rounds=tuple(rounds))
    joint = start.joint.widened(count)
    return TrainedModel(
        classes,
        start.settings,
        start.extractor,
        field,
        joint,
        memory,
        detector,
        choice=start.choice,
    )
