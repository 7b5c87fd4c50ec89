"""Fitting one U-Net to the labels of a pool, and to guesses at the rest.

The loss is the cross-entropy of softmax(log b + u), where b are a crop's beliefs and u the scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.brf.fine_context import BELIEF_UNIT, softmax
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.examples import FOLDS
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.numerics.soap import Soap
from jsl_napari.backend.numerics.unet import Activations, UNet
from jsl_napari.backend.training.crops import CROPS, SIDE, Cropper, Pool

_HIDDEN = ((0, 12), (1, 24), (1, 24), (2, 32), (2, 32), (3, 32), (3, 32), (2, 24), (1, 12), (0, 12))
"""The level and the channels of each hidden layer."""
_RATE, _WARM_UP = 0.003, 30
"""The greatest learning rate, and the steps in which it is reached. It falls from a third on."""
_GUESSES = 2.0
"""What the guesses of a batch weigh, where its labels weigh 1."""
_CENTRES = 50_000
"""About the most labelled pixels of a class that crops are centred on."""


@dataclass(frozen=True)
class Targets:
    """A class for each of the pool's N pixels, or UNKNOWN, and (N,) weights that are 0 there."""

    classes: Ints
    weights: Floats

    @classmethod
    def balanced(cls, classes: Ints, shares: Floats) -> "Targets":
        """Weighted by one over the root of the (K,) shares, so that rare classes are not lost."""
        return cls(classes, np.append(shares**-0.5, 0).astype(np.float32)[classes])


@dataclass(frozen=True)
class Labels:
    """What the user labelled in the pool, as the networks learn it."""

    targets: Targets
    folds: Ints
    """(N,) the fold with which each label is held out, or -1 if it never is."""
    centres: Sequence[Ints]
    """For each class, some of its pixels."""
    bias: Floats
    """(K,) the log of the extra weight that each class has. It is added to the scores in training
    alone, so that the networks do not learn that weight."""


def shares_of(classes: Ints, count: int) -> Floats:
    """The (K,) share of each class among those that are known, kept above 0."""
    counts = np.bincount(classes + 1, minlength=count + 1)[1:]
    return counts / max(counts.sum(), 1) + 1e-4


def can_be_held_out(samples: Samples) -> Bools:
    """(S,) the samples that their fold's network does not learn from."""
    return ~np.all(samples.training_masks, 0)


def labels_of(pool: Pool, samples: Samples, places: Ints, progress: Snapshot) -> Work[Labels]:
    """All dense labels, or else the samples, which lie at `places`, with their strokes' weights."""
    count, inside, held = samples.y.shape[1], places >= 0, can_be_held_out(samples)
    if samples.gesture is None:
        shares = shares_of(pool.labels, count)
        targets, bias = Targets.balanced(pool.labels, shares), -0.5 * np.log(shares)
        pairs = np.zeros((FOLDS, count + 1), bool)
        pairs[samples.fold[held], samples.y[held].argmax(1)] = True
        folds = np.where(pairs[pool.folds, pool.labels], pool.folds, -1)
    else:
        targets = Targets(np.full_like(pool.labels, UNKNOWN), np.zeros(len(pool.labels), "f4"))
        targets.classes[places[inside]] = samples.y[inside].argmax(1)
        targets.weights[places[inside]] = samples.with_shares(np.ones(count)).weight[inside]
        folds, bias = pool.folds.copy(), np.zeros(count)
        folds[places[inside & ~held]] = -1
    centres = []
    for k in range(count):
        own = np.flatnonzero(targets.classes == k)
        centres.append(own[:: len(own) // _CENTRES + 1].copy())
        yield progress
    return Labels(targets, folds, centres, bias.astype(np.float32))


class Student:
    """A network while it learns. Of each batch's crops, `centred` lie on labels."""

    def __init__(
        self, pool: Pool, labels: Labels, cropper: Cropper, centred: int, rng: np.random.Generator
    ) -> None:
        self._pool, self._labels, self._centred = pool, labels, centred
        self._cropper, self._rng = cropper, rng
        count = len(labels.bias)
        self._network = UNet.untrained(pool.values.shape[1] + count, _HIDDEN, count, rng)
        self._layers = [Soap(layer.matrix) for layer in self._network.layers]
        self._maps = Activations(self._network, CROPS * SIDE, SIDE)
        self._errors = Activations(self._network, CROPS * SIDE, SIDE)
        self._usual_weight = 0.0
        self.hold_out(None)

    @property
    def network(self) -> UNet:
        """The running average of the network so far."""
        return self._network.with_matrices([layer.average for layer in self._layers])

    def hold_out(self, fold: int | None) -> None:
        """From now on, leave out the labels of this fold, or none."""
        self._fold, self._centres = fold, []
        for own in self._labels.centres:
            if len(own := own if fold is None else own[self._labels.folds[own] != fold]):
                self._centres.append((own, self._labels.targets.weights[own].cumsum(dtype=float)))

    def _near(self) -> Ints:
        """The pixels that a batch's crops lie on."""
        rng = self._rng
        near = rng.integers(len(self._pool.labels), size=CROPS)
        for n in range(self._centred if self._centres else 0):
            pixels, sums = self._centres[rng.integers(len(self._centres))]
            near[n] = pixels[sums.searchsorted(rng.random() * sums[-1])]
        return near

    def _targets(self, shown: Ints, step: int, guesses: Targets | None) -> tuple[Ints, Floats]:
        """The classes and weights of a batch's pixels. The labels weigh 1 in an average batch."""
        labels = self._labels.targets
        classes, weight = labels.classes.take(shown), labels.weights.take(shown)
        if self._fold is not None:
            weight *= self._labels.folds.take(shown) != self._fold
        self._usual_weight += max(1 / (step + 1), 0.02) * (weight.sum() - self._usual_weight)
        weight /= self._usual_weight + 1e-9
        if guesses is None:
            return classes, weight
        more = guesses.weights.take(shown)
        weight += more * (_GUESSES / (more.sum() + 1e-9))
        return np.maximum(classes, guesses.classes.take(shown)), weight

    def learn(self, steps: range, total: int, guesses: Targets | None) -> None:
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
