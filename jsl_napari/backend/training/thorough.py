"""Thorough effort: one more round, whose message between pixels is a small U-Net for each fold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jsl_napari.backend.brf.fine_context import FineMessage, ImagePlanes, belief_planes, softmax
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.rounds import RandomField, Round
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.examples import FOLDS, richest_boxes
from jsl_napari.backend.core.grid import STRIDE, Grid
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import in_threads, map_with_progress
from jsl_napari.backend.numerics.loss import log_odds, loss
from jsl_napari.backend.numerics.unet import Activations, Optimiser, UNet
from jsl_napari.backend.training.crops import CROPS, SIDE, Cropper, Pool
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.training_set import TrainingSet

STEPS = 2500
"""The batches that each fold's network learns from."""
STAGE = "Learning fine context"
_BURST = 5
"""The steps between two snapshots."""
_HIDDEN = ((0, 12), (1, 24), (1, 24), (2, 32), (2, 32), (3, 32), (3, 32), (2, 24), (1, 12), (0, 12))
"""The level and the channels of each hidden layer."""


class _Student:
    """One fold's network, while it learns."""

    def __init__(
        self, pool: Pool, labels: Ints, guesses: Ints, upright: bool, seed: Sequence[int]
    ) -> None:
        self._rng, classes = np.random.default_rng(seed), pool.beliefs.shape[1]
        self._cropper = Cropper(pool, upright, self._rng)
        self._labels, self._guesses = labels, guesses
        self._places = [own for k in range(classes) if len(own := np.flatnonzero(labels == k))]
        self._weights = (
            np.append(1 / np.maximum(np.bincount(labels + 1, None, classes + 1)[1:], 1), 0) ** 0.5
        )
        start = UNet.untrained(pool.planes.shape[1] + classes, _HIDDEN, classes, self._rng)
        self.optimiser = Optimiser(start)
        self._maps, self._errors = (Activations(start, CROPS * SIDE, SIDE) for _ in range(2))

    def learn(self, steps: range) -> None:
        rng, maps, network = self._rng, self._maps, self.optimiser.network
        for step in steps:
            shown = []
            for crop in range(CROPS):
                places = self._places[rng.integers(len(self._places))]
                near = (
                    places[rng.integers(len(places))]
                    if crop % 2
                    else rng.integers(len(self._labels))
                )
                out = maps.first[:, crop * SIDE : (crop + 1) * SIDE]
                shown.append(
                    self._cropper.cut(int(near), 0.33 if rng.random() < 0.7 else None, out)
                )
            pixels, chances = np.vstack(shown), softmax(maps.forward(network))
            self._errors.last[:] = 0
            for targets, share in ((self._labels, 1), (self._guesses, 2)):
                weight = self._weights[y := targets[pixels]].astype(np.float32)
                truth = y == np.arange(len(chances))[:, None, None]
                self._errors.last[:] += (chances - truth) * (
                    weight * (share / (weight.sum() + 1e-9))
                )
            rate = 0.01 * min((step + 1) / 30, 1, 0.05 + 1.5 * (1 - step / STEPS))
            self.optimiser.step(maps.backward(network, self._errors), rate)


def _pool(
    training_set: TrainingSet,
    cache: FeatureCache,
    folds: Sequence[Ints],
    field: RandomField,
    boxes: Sequence[tuple[int, Box]],
) -> Work[tuple[ImagePlanes, Pool]]:
    examples = training_set.examples

    def measure(place: tuple[int, Box]) -> tuple[Floats, Floats, Ints, Ints]:
        i, box = place
        features = cache(examples[i]).within(box)
        fold = folds[i][Grid(examples[i].labels.shape).cells_of(box)]
        beliefs = belief_planes(Inference(field, features, fold).odds()).astype(np.float16)
        fold = fold.repeat(STRIDE, 0).repeat(STRIDE, 1)[Box.whole(box.shape)]
        return (
            features.appearance.reshape(box.size, -1),
            beliefs.reshape(-1, box.size).T,
            examples[i].labels[box].ravel(),
            fold.ravel(),
        )

    parts = yield from map_with_progress("Reading beliefs", measure, boxes)
    values, beliefs, labels, fold = (np.concatenate(own) for own in zip(*parts, strict=True))
    planes = ImagePlanes(
        tuple(range(values.shape[1])), values[::17].mean(0), values[::17].std(0) + 1e-3
    )
    starts = np.cumsum([0, *(box.size for _, box in boxes)])
    values = np.ascontiguousarray(planes(values[None])[0])
    return planes, Pool(
        [box.shape for _, box in boxes], starts, values, np.ascontiguousarray(beliefs), labels, fold
    )


def learn_fine_context(
    training_set: TrainingSet,
    cache: FeatureCache,
    folds: Sequence[Ints],
    samples: Samples,
    odds: Floats,
    field: RandomField,
    seed: int,
) -> Work[tuple[RandomField, Floats]]:
    """The field with one more round, and what that adds to the (S, K) held-out `odds`."""
    boxes = richest_boxes(training_set.examples, 256, 4_000_000)
    planes, pool = yield from _pool(training_set, cache, folds, field, boxes)
    guesses = pool.beliefs.argmax(1).astype(np.int8)
    margins = pool.beliefs.max(1)
    for k in np.unique(guesses):
        own = guesses == k
        guesses[own & (margins < np.quantile(margins[own][::7].astype(np.float32), 0.2))] = UNKNOWN
    guesses[(pool.labels != UNKNOWN) | (not training_set.strokes)] = UNKNOWN
    students = []
    for fold in range(FOLDS):
        labels = np.where(pool.folds == fold, UNKNOWN, pool.labels)
        labels = labels if (labels != UNKNOWN).any() else pool.labels
        students.append(_Student(pool, labels, guesses, cache.extractor.scene, (seed, fold)))
    for done in range(0, STEPS, _BURST):
        yield Snapshot(STAGE, done, STEPS)
        steps = range(done, min(done + _BURST, STEPS))
        list(in_threads(lambda student: student.learn(steps), students))  # noqa: B023
    members = tuple(student.optimiser.average for student in students)

    change = np.zeros_like(odds)
    for part, (i, box) in enumerate(boxes):
        yield Snapshot(STAGE, STEPS, STEPS)
        image, x = samples.images[i], pool.input_of(part)
        points = np.array(np.divmod(image.pixels, image.labels.shape[1])).T - box.start
        inside = np.flatnonzero(((points >= 0) & (points < box.shape)).all(1))
        for fold, member in enumerate(members):
            if len(own := inside[samples.fold[image.samples][inside] == fold]):
                rows = image.samples.start + own
                change[rows] = log_odds(softmax(member(x)[:, *points[own].T])).T - odds[rows]

    def cost(step: float) -> float:
        return loss(odds + step * change, samples.y, samples.weight).sum() + (step - 0.6) ** 2

    step = min((n / 10 for n in range(11)), key=cost)
    last = Round("regions", fine=FineMessage(planes, members, step) if step else None)
    return replace(field, rounds=(*field.rounds, last)), step * change
