"""Thorough effort: one more round, whose message between pixels is a small U-Net.

    1. A network for each fold learns from the other folds' labels.
    2. Their scores on the held-out labels decide the round's step. If it is 0, training ends.
    3. Two of them go on, now with all the labels.

Strokes are too few to train a U-Net, so from strokes it also learns from guesses: the unlabelled
pixels of which the beliefs are surest. It sees them distorted, and can only follow what they have
in common. From time to time the guesses are made again, with the networks' own scores.

Xie, Luong, Hovy and Le, "Self-training with noisy student improves ImageNet classification", 2020.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import methodcaller

import numpy as np

from jsl_napari.backend.brf.fine_context import (
    BELIEF_UNIT,
    FineMessage,
    change_of_odds,
    held_out_scores,
    softmax,
)
from jsl_napari.backend.brf.rounds import RandomField, Round
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Array, Bools, Floats, Ints
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.numerics.soap import Soap
from jsl_napari.backend.numerics.unet import Activations, UNet, mean_output
from jsl_napari.backend.training.crops import (
    CROPS,
    SIDE,
    Cropper,
    Distortion,
    Part,
    Pool,
    gather_pool,
)
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.training_set import TrainingSet

STAGE = "Learning fine context"
STEPS = 3600
"""The batches that a network learns from, before the allowance for its inputs and classes."""
_DOUBLING = 60
"""So many inputs and classes double the time of a step, and so halve the number of steps."""
_HELD_OUT, _FINAL_NETWORKS = 0.25, 2
"""The share of the steps in which the folds are held out, and the networks that then go on."""
_BURST = 4
"""The steps between two snapshots."""
_HIDDEN = ((0, 12), (1, 24), (1, 24), (2, 32), (2, 32), (3, 32), (3, 32), (2, 24), (1, 12), (0, 12))
"""The level and the channels of each hidden layer."""
_RATE, _WARM_UP = 0.003, 30
"""The greatest learning rate, and the steps in which it is reached. It falls from a third on."""
_GUESSES = 2.0
"""What the guesses of a batch weigh, where its labels weigh 1."""
_SURE_SHARES, _SURE = (0.8, 0.9), 0.95
"""The share of each class's pixels that is guessed, at first and at last, and a belief from which
any pixel is."""
_FRESH = 0.6
"""The share of the scores behind the guesses that each revision replaces."""
_STEP_SPREAD, _LEAST_NOISE = 0.35, 0.02
"""The spread of the prior on the step, and the share by which any count of errors may be off."""
_CENTRES = 50_000
"""About the most labelled pixels of a class that crops are centred on."""
_SCORED = 40_000
"""About the most pixels on which the classes' shares and the step are measured."""


@dataclass(frozen=True)
class _Recipe:
    """What differs between strokes and dense labels."""

    pixels: int
    """The most in the pool. From strokes, all are scored each time that guesses are made."""
    distortion: Distortion
    centred: int
    """The crops of a batch that lie on the labels of a class drawn at random, and not anywhere."""
    step: float
    """The round's step where held-out labels say little."""
    periods: int
    """Into how many the steps with all the labels are split. Each has new guesses."""


_STROKES = _Recipe(2_500_000, Distortion(0.3, 0.35, 0.35, 0.25, 2.5, 0.5), CROPS // 2, 0.7, 6)
_DENSE = _Recipe(8_000_000, Distortion(0.2, 0.15, 0.15, 0.1, 0.5, 0.0), 1, 1.0, 1)


@dataclass(frozen=True)
class _Targets:
    """A class for each of the pool's N pixels, or UNKNOWN, and (N,) weights that are 0 there."""

    classes: Ints
    weights: Floats

    @classmethod
    def balanced(cls, classes: Ints, shares: Floats) -> "_Targets":
        """Weighted by one over the root of the (K,) shares, so that rare classes are not lost."""
        return cls(classes, np.append(shares**-0.5, 0).astype(np.float32)[classes])


@dataclass(frozen=True)
class _Labels:
    """What the user labelled in the pool, as the networks learn it."""

    targets: _Targets
    centres: Sequence[Ints]
    """For each class, some of its pixels."""
    bias: Floats
    """(K,) the log of the extra weight that each class has. It is added to the scores in training
    alone, so that the networks do not learn that weight."""


class _Student:
    """A network while it learns."""

    def __init__(
        self, pool: Pool, labels: _Labels, recipe: _Recipe, upright: bool, seed: list[int]
    ) -> None:
        self._pool, self._labels, self._centred = pool, labels, recipe.centred
        self._rng = rng = np.random.default_rng(seed)
        self._cropper = Cropper(pool, recipe.distortion, upright, rng)
        count = len(labels.bias)
        self._network = UNet.untrained(pool.values.shape[1] + count, _HIDDEN, count, rng)
        self._layers = [Soap(layer.matrix) for layer in self._network.layers]
        self._maps = Activations(self._network, CROPS * SIDE, SIDE)
        self._errors = Activations(self._network, CROPS * SIDE, SIDE)
        self._usual_weight = 0.0
        self.hold_out(None, np.ones(count, bool))

    @property
    def network(self) -> UNet:
        """The running average of the network so far."""
        return self._network.with_matrices([layer.average for layer in self._layers])

    def hold_out(self, fold: int | None, kept: Bools) -> None:
        """From now on, leave out the labels in this fold, but for the (K,) classes `kept`."""
        self._fold, self._kept, self._centres = fold, kept, []
        for own, whole in zip(self._labels.centres, kept, strict=True):
            if len(own := own if whole else own[self._pool.folds[own] != fold]):
                self._centres.append((own, self._labels.targets.weights[own].cumsum(dtype=float)))

    def _near(self) -> Ints:
        """The pixels that a batch's crops lie on."""
        rng = self._rng
        near = rng.integers(len(self._pool.labels), size=CROPS)
        for n in range(self._centred if self._centres else 0):
            pixels, sums = self._centres[rng.integers(len(self._centres))]
            near[n] = pixels[sums.searchsorted(rng.random() * sums[-1])]
        return near

    def _targets(self, shown: Ints, step: int, guesses: _Targets | None) -> tuple[Ints, Floats]:
        """The classes and weights of a batch's pixels. The labels weigh 1 in an average batch."""
        labels = self._labels.targets
        classes, weight = labels.classes.take(shown), labels.weights.take(shown)
        if self._fold is not None:
            weight *= (self._pool.folds.take(shown) != self._fold) | self._kept.take(classes)
        self._usual_weight += max(1 / (step + 1), 0.02) * (weight.sum() - self._usual_weight)
        weight /= self._usual_weight + 1e-9
        if guesses is None:
            return classes, weight
        more = guesses.weights.take(shown)
        weight += more * (_GUESSES / (more.sum() + 1e-9))
        return np.maximum(classes, guesses.classes.take(shown)), weight

    def learn(self, steps: range, total: int, guesses: _Targets | None) -> None:
        """Take some of `total` steps down the softmax's loss on the labels and the guesses."""
        maps, bias = self._maps, self._labels.bias[:, None, None]
        for step in steps:
            shown = self._cropper.cut(self._near(), maps.first)
            classes, weight = self._targets(shown, step, guesses)
            logs = BELIEF_UNIT * maps.first[-len(bias) :]
            errors = softmax(logs + maps.forward(self._network) + bias)
            errors -= classes == np.arange(len(bias), dtype=np.int8)[:, None, None]
            np.multiply(errors, weight, out=self._errors.last)
            rate = _RATE * min((step + 1) / _WARM_UP, 1, 0.05 + 1.5 * (1 - step / total))
            gradients = maps.backward(self._network, self._errors)
            for layer, gradient in zip(self._layers, gradients, strict=True):
                layer.step(gradient, rate)
            self._network = self._network.with_matrices([layer.values for layer in self._layers])


def _shares(classes: Ints, count: int) -> Floats:
    """The (K,) share of each class among those that are known, kept above 0."""
    counts = np.bincount(classes + 1, minlength=count + 1)[1:]
    return counts / max(counts.sum(), 1) + 1e-4


def _reading_labels(
    pool: Pool, samples: Samples, places: Ints, progress: Snapshot
) -> Work[_Labels]:
    """All dense labels, or else the samples, which lie at `places`, with their strokes' weights."""
    count, inside = samples.y.shape[1], places >= 0
    if samples.gesture is None:
        shares = _shares(pool.labels, count)
        targets, bias = _Targets.balanced(pool.labels, shares), -0.5 * np.log(shares)
    else:
        targets = _Targets(np.full_like(pool.labels, UNKNOWN), np.zeros(len(pool.labels), "f4"))
        targets.classes[places[inside]] = samples.y[inside].argmax(1)
        targets.weights[places[inside]] = samples.with_shares(np.ones(count)).weight[inside]
        bias = np.zeros(count)
    centres = []
    for k in range(count):
        own = np.flatnonzero(targets.classes == k)
        centres.append(own[:: len(own) // _CENTRES + 1].copy())
        yield progress
    return _Labels(targets, centres, bias.astype(np.float32))


def aligning_bias(scores: Floats, shares: Floats) -> Floats:
    """The (K,) bias with which (K, N) scores give each class about its share of the pixels.

    The networks learn rare classes with more than their weight, and would overrate them. Left to
    their own guesses, they would also let one class grow at every turn.
    """
    bias = np.zeros((len(scores), 1), np.float32)
    for _ in range(30):
        found = softmax(2 * (scores + bias)).mean(1) + 1e-4
        bias[:, 0] += 0.6 * np.log(shares / found).clip(-1, 1)
    return bias[:, 0] - bias.mean()


class _Teacher:
    """Scores the pool, and makes guesses that keep the `shares` which the beliefs give classes."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._some = pool, slice(None, None, len(pool.labels) // _SCORED | 1)
        labels, likely = pool.labels[self._some], pool.logs(self._some).argmax(0)
        self.shares = _shares(np.where(labels == UNKNOWN, likely, labels), pool.levels.shape[1])
        self.scores = np.zeros(pool.levels.shape[::-1], np.float16)

    def scoring(self, score: Callable[[Part, Floats], Floats], progress: Snapshot) -> Work[None]:
        """Set the (K, N) `scores`, by a function of each part and its input."""

        def fill(part: Part) -> None:
            scores = score(part, self._pool.input_of(part))
            self.scores[:, part.rows] = scores.reshape(len(scores), -1)

        for _ in in_threads(fill, self._pool.parts):
            yield progress

    def revising(self, network: UNet, blind: bool, progress: Snapshot) -> Work[None]:
        """Mix a network's scores into those so far. A `blind` one is shown no beliefs."""

        def score(part: Part, x: Floats) -> Floats:
            beliefs = x[-network.outputs :]
            hidden = beliefs * blind
            beliefs -= hidden
            fresh = mean_output([network], x) - BELIEF_UNIT * hidden
            return _FRESH * fresh + (1 - _FRESH) * self.scores[:, part.rows].reshape(fresh.shape)

        return self.scoring(score, progress)

    def _blend(self, rows: slice, step: float) -> Floats:
        return self._pool.logs(rows) + step * self.scores[:, rows].astype(np.float32)

    def bias(self, step: float) -> Floats:
        """What to add to the scores, so that with this `step` the classes keep their shares."""
        return aligning_bias(self._blend(self._some, step), self.shares) / step

    def guessing(self, share: float, progress: Snapshot) -> Work[_Targets]:
        """The surest `share` of the unlabelled pixels that each class is given."""
        pool, step = self._pool, _STROKES.step
        bias = step * self.bias(step)[:, None]

        def best(rows: slice) -> tuple[Ints, Floats]:
            chances = softmax(self._blend(rows, step) + bias)
            return chances.argmax(0), chances.max(0)

        least, (classes, chances) = np.full(len(bias), _SURE), best(self._some)
        for k in np.unique(classes):
            least[k] = min(np.quantile(chances[classes == k], 1 - share), _SURE)
        guesses, rows = np.empty_like(pool.labels), [part.rows for part in pool.parts]
        for own, (classes, chances) in zip(rows, in_threads(best, rows), strict=True):
            sure = (chances >= least[classes]) & (pool.labels[own] == UNKNOWN)
            guesses[own] = np.where(sure, classes, UNKNOWN)
            yield progress
        return _Targets.balanced(guesses, self.shares)


def _learning(
    students: Sequence[_Student], steps: range, total: int, guesses: _Targets | None
) -> Work[tuple[UNet, ...]]:
    """Have the students take some steps side by side, and return their networks."""
    for done in steps[::_BURST]:
        yield Snapshot(STAGE, done, total)
        burst = range(done, min(done + _BURST, steps.stop))
        list(in_threads(methodcaller("learn", burst, total, guesses), students))
    return tuple(student.network for student in students)


def choose_step(
    odds: Floats, change: Floats, y: Floats, weight: Floats, units: Ints, usual: float
) -> float:
    """The step along `change` that leaves (S, K) held-out `odds` the fewest errors.

    A Gaussian prior holds it near the `usual` one. Against that, errors count in units of the noise
    in their change, over the strokes or nodes that are the samples' `units`. So a few strokes move
    the step little, and clear harm makes it 0. The loss would ask for smaller steps than the labels
    gain from: strokes favour hard pixels, on which it punishes any confidence.
    """
    steps, truth = np.arange(11) / 10, y.argmax(1)

    def errors(step: float) -> Array:
        return np.bincount(units, weight * ((odds + step * change).argmax(1) != truth))

    before = errors(0)
    noise = np.linalg.norm(errors(usual) - before) + _LEAST_NOISE * before.sum() + 1e-9
    surprise = ((steps - usual) / _STEP_SPREAD) ** 2 / 2
    return float(steps[np.argmin([errors(step).sum() / noise for step in steps] + surprise)])


def learn_fine_context(
    training_set: TrainingSet,
    cache: FeatureCache,
    folds: Sequence[Ints],
    samples: Samples,
    odds: Floats,
    field: RandomField,
    seed: int,
) -> Work[tuple[RandomField, Floats]]:
    """The field with one more round, and what that adds to the (S, K) held-out `odds`.

    Past the pool's budget, some samples lie outside it, and nothing is added to those.
    """
    examples, strokes, count = training_set.examples, training_set.strokes, len(field.prior)
    recipe = _STROKES if strokes else _DENSE
    pool = yield from gather_pool(examples, folds, cache, field, recipe.pixels)
    total = max(round(STEPS / (1 + (pool.values.shape[1] + 2 * count) / _DOUBLING)), 1)
    places, teacher = pool.places_of(samples, len(examples)), _Teacher(pool)
    progress, guesses = Snapshot(STAGE, 0, total), None
    labels = yield from _reading_labels(pool, samples, places, progress)
    if strokes:
        guesses = yield from teacher.guessing(_SURE_SHARES[0], progress)

    # 1. Learn from the other folds.
    students = []
    for fold, learned in enumerate(samples.training_masks):
        students.append(_Student(pool, labels, recipe, cache.extractor.scene, [seed, fold]))
        students[-1].hold_out(fold, samples.y[learned & (samples.fold == fold)].any(0))
        yield progress
    first = round(_HELD_OUT * total)
    members = yield from _learning(students, range(first), total, guesses)

    # 2. Choose the step.
    progress = Snapshot(STAGE, first, total)
    yield from teacher.scoring(lambda part, x: held_out_scores(members, x, part.folds), progress)
    bias = teacher.bias(recipe.step) if strokes else np.zeros(count, np.float32)
    members = tuple(member.shifted(bias) for member in members)
    change, inside = np.zeros_like(odds), np.flatnonzero(places >= 0)
    for rows in np.array_split(inside, len(inside) // _SCORED + 1):
        scores = teacher.scores[:, places[rows]] + bias[:, None]
        change[rows] = change_of_odds(odds[rows].T, scores).T
        yield progress
    units = samples.node if samples.gesture is None else samples.gesture
    rows = inside[:: len(inside) // _SCORED + 1]
    y, weight = samples.y[rows], samples.weight[rows]
    if not (
        step := choose_step(odds[rows], change[rows], y, weight, units[rows], usual=recipe.step)
    ):
        return replace(field, rounds=(*field.rounds, Round("regions"))), 0 * change

    # 3. Go on with all the labels.
    students, networks = students[:_FINAL_NETWORKS], members[:_FINAL_NETWORKS]
    for student in students:
        student.hold_out(None, np.ones(count, bool))
    bounds = np.linspace(first, total, recipe.periods + 1).round().astype(int).tolist()
    for period, (start, stop) in enumerate(pairwise(bounds)):
        if strokes:
            # Mostly it is blind, so that the beliefs' own errors are not handed on.
            progress, network = Snapshot(STAGE, start, total), networks[period % len(networks)]
            yield from teacher.revising(network, period % 3 != 1, progress)
            share = float(np.interp(period + 1, (0, recipe.periods), _SURE_SHARES))
            guesses = yield from teacher.guessing(share, progress)
        networks = yield from _learning(students, range(start, stop), total, guesses)
    if strokes:
        progress = Snapshot(STAGE, total, total)
        yield from teacher.scoring(lambda _, x: mean_output(networks, x), progress)
        bias = teacher.bias(step)
        networks = tuple(network.shifted(bias) for network in networks)
    last = Round("regions", fine=FineMessage(pool.planes, networks, members, step))
    return replace(field, rounds=(*field.rounds, last)), step * change
