"""Adapting a trained model to new labels and classes, without its training images.

More rounds of local evidence are boosted on top of the old ones. Besides the new labels, they are
fitted to anchors, whose targets are the old beliefs: unlabelled pixels of the new images, and
samples drawn from the model's `Memory`. So the model changes only where the labels ask for it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.brf.rounds import RandomField, Round
from jsl_napari.backend.brf.weak_learners import LEAST_REGIONS
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.examples import Example
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import in_threads, map_with_progress
from jsl_napari.backend.features.tables import ON_GRID, Reads
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.numerics.distances import squared_distances
from jsl_napari.backend.numerics.loss import best_steps, logistic
from jsl_napari.backend.numerics.mlp import Ensemble, Recipe, fit_network
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.training_set import TrainingSet

Infer = Callable[[RandomField, Example], Inference]
"""Runs a field on the features of an example."""
_Schedule = tuple[tuple[Reads, Recipe], ...]
"""For each new round, the features that its network reads, and how that is fitted."""


@dataclass(frozen=True)
class Plan:
    """How much an adaptation computes, and how firmly it holds the old beliefs."""

    samples: int
    """About how many labelled pixels are drawn. Half as many are drawn from the memory."""
    rounds: _Schedule
    memory_weight: float
    """What the memory's samples weigh in all, where the new labels weigh 1."""
    unlabelled_weight: float
    """The same for the unlabelled pixels of the new images."""
    unlabelled_share: float
    """How many of those are drawn, as a share of `samples`."""
    provisional: bool = False
    """Whether a full training is to follow. The new labels then do not join the memory.

    And pins are weighed apart from strokes. Those of their pixels that the model has right are only
    anchors: made certain, they would move its borders.
    """


# The sizes below trade accuracy against waiting, and the weights trade learning the new labels
# against forgetting the old.
_FULL = Plan(
    40_000,
    (("regions", Recipe(48, 500, 0.5, rate=0.015)), ("pixels", Recipe(24, 400, 0.3, rate=0.03))),
    memory_weight=1.5,
    unlabelled_weight=0.05,
    unlabelled_share=1 / 8,
)
"""For a model that is adapted and kept."""
_NEW_CLASS = -5.0
"""The log-odds at which a class that the model has not met starts: a belief of under 1%."""
_ENSEMBLE_SIZE = 2
"""The networks of a round, which differ in their seeds and are averaged."""
_TABLE_VALUES = 60_000_000
"""With many channels there are fewer samples, so that their features stay within 240 MB."""


def adapting(
    start: TrainedModel,
    training_set: TrainingSet,
    infer: Infer,
    settings: Settings,
    plan: Plan = _FULL,
) -> Work[TrainedModel]:
    """The model `start`, adapted to the examples. Its context and joint model are kept."""
    if settings.features == "dinov2" and not start.extractor.dinov2:
        raise JslError(
            "A model keeps its features when it is adapted, and this one has no DINOv2. "
            "Use the built-in features, or train a new model."
        )
    if settings.proposals == "sam" != start.settings.proposals:
        raise JslError(
            "A model keeps its sources of segments when it is adapted, and this one has no SAM. "
            "Use the built-in proposals, or train a new model."
        )
    examples, classes = training_set.examples, training_set.classes
    count, seed = len(classes.ids), settings.seed
    prior = np.pad(
        start.field.prior, (0, count - len(start.field.prior)), constant_values=_NEW_CLASS
    )
    rounds = [replace(step, gate=None) if step.gate else step for step in start.field.rounds]
    field = replace(start.field, prior=prior, rounds=tuple(rounds))
    yield from start.preparing()

    # One table of (region features, pixel features, old log-odds): the images', then the memory's.
    samples = min(plan.samples, _TABLE_VALUES // start.memory.means.shape[1])
    dense = not training_set.strokes and all(example.pins is None for example in examples)
    each = samples // len(examples) + 8
    sample = partial(_sample, infer, field, each, int(each * plan.unlabelled_share), dense, seed)
    sampled = yield from map_with_progress("Measuring images", sample, examples)
    rows, labels, counts, pinned = (np.concatenate(part) for part in zip(*sampled, strict=True))
    regions = start.memory.regions
    detector = start.detector.extended(rows[:, :regions])
    rows, labels = _without_look_alikes(rows, labels, count)
    memory = start.memory.widened(rows.shape[1], _NEW_CLASS)
    recalled = memory.recall(samples // (2 * len(memory.means)) + 1, np.random.default_rng(seed))
    table = np.vstack([rows, recalled])
    features = {"regions": table[:, :regions].copy(), "pixels": table[:, regions:-count].copy()}
    odds, known = table[:, -count:].copy(), np.flatnonzero(labels != UNKNOWN)
    y = logistic(odds)
    pinned &= plan.provisional
    taught = known[~pinned | (odds[known].argmax(1) != labels[known])]
    y[taught] = np.eye(count, dtype=np.float32)[labels[taught]]
    weight = np.full(len(y), plan.memory_weight / len(recalled), np.float32)
    weight[: len(labels)] = plan.unlabelled_weight / max(len(labels) - len(known), 1)
    for group in (pinned, ~pinned):
        weight[known[group]] = _weights(labels[known[group]], counts[group])

    # The networks are fitted to rows drawn by weight, which then all count alike.
    drawn = np.random.default_rng(seed).choice(
        len(y), samples * 3 // 2, p=weight / weight.sum(dtype=float)
    )
    even = np.ones(len(drawn), np.float32)
    schedule = _schedule(plan, start.field, examples)
    for done, (reads, recipe) in enumerate(schedule):
        yield Snapshot("Adapting", done, len(schedule))
        fit = partial(fit_network, features[reads], drawn, odds[drawn], y[drawn], even, recipe)
        ensemble = Ensemble(tuple(in_threads(fit, range(seed, seed + _ENSEMBLE_SIZE))))
        change = ensemble(features[reads])
        steps = best_steps(odds, change, y, weight)[0]
        odds += change * steps
        rounds.append(Round(reads, ensemble.scaled(steps)))
    if not plan.provisional:
        memory += Memory.of(regions, np.c_[table[known, :-count], odds[known]], labels[known])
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


def _sample(
    infer: Infer,
    field: RandomField,
    count: int,
    anchors: int,
    dense: bool,
    seed: int,
    example: Example,
) -> tuple[Floats, Ints, Floats, Bools]:
    """Draw up to `count` labelled pixels, and then up to `anchors` unlabelled ones.

    Return a row of (region features, pixel features, log-odds) for each, and its label; and for the
    labelled ones, how much each counts and whether it is pinned. Unless labels are `dense`, a large
    gesture gets fewer rows, or lighter ones.
    """
    inference, rng = infer(field, example), np.random.default_rng(seed)
    features, labels = inference.features, example.labels.ravel()
    known, free = np.flatnonzero(labels != UNKNOWN), np.flatnonzero(labels == UNKNOWN)
    weight = np.ones(len(known)) if dense else example.gesture_weights()
    if len(known) > count:
        known = rng.choice(known, count, replace=False, p=None if dense else weight / weight.sum())
        weight = np.full(count, min(weight.sum() / count, 1))
    pixels = np.r_[known, rng.choice(free, min(anchors, len(free)), replace=False)]
    odds = np.add(*inference.at(pixels, [len(field.rounds) - 1]))[0]
    regions = features.regions[features.grid.node_of(pixels)]
    rows = np.hstack([regions, features.at(pixels), odds])
    pinned = np.zeros(len(known), bool) if example.pins is None else example.pins.take(known) > 0
    return rows, labels[pixels], weight, pinned


def _without_look_alikes(rows: Floats, labels: Ints, classes: int) -> tuple[Floats, Ints]:
    """Drop the half of the unlabelled rows that are nearest to labelled ones in features.

    Those are what the labels are meant to change, and as anchors they would forbid it.
    """
    x, known = rows[:, :-classes], labels != UNKNOWN
    if known.all():
        return rows, labels
    x = x / (x.std(0) + 1e-4)
    x -= x.mean(0)
    free, some = x[~known], x[known][:: known.sum() // 300 + 1]
    distances = squared_distances(free, some).min(1)
    kept = known.copy()
    kept[~known] = distances > np.median(distances)
    return rows[kept], labels[kept]


def _weights(labels: Ints, counts: Floats) -> Floats:
    """Weights for labelled rows, 1 in all, which the classes share by the roots of their sizes.

    `counts` has what each row adds to its class's size.
    """
    roots = np.bincount(labels, counts) ** 0.5
    return counts / (roots * roots.sum())[labels]


def _schedule(plan: Plan, field: RandomField, examples: list[Example]) -> _Schedule:
    """The plan's rounds, but all on pixel features if region features would be overfitted.

    That is so if the model did without regions, and the new labels lie in few cells. A quick
    update keeps them: it must show a stroke's effect at once, and a full training follows it.
    """
    if plan.provisional or any(r.network and r.reads in ON_GRID for r in field.rounds):
        return plan.rounds
    cells = sum(
        len(np.unique(own.grid.node_of(np.flatnonzero(own.labels != UNKNOWN)))) for own in examples
    )
    if cells >= LEAST_REGIONS:
        return plan.rounds
    return (("pixels", dict(plan.rounds)["pixels"]),) * len(plan.rounds)
