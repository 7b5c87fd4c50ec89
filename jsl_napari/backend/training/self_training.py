"""Self-training: guessing the classes of the pixels that strokes leave unlabelled.

Strokes are too few to train a U-Net, so it also learns from guesses: the unlabelled pixels of which
the beliefs are surest. It sees them distorted, and can only follow what they have in common.
From time to time the guesses are made again, with the networks' own scores.

Xie, Luong, Hovy and Le, "Self-training with noisy student improves ImageNet classification", 2020.
"""

from collections.abc import Callable

import numpy as np

from jsl_napari.backend.brf.fine_context import BELIEF_UNIT, softmax
from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.numerics.unet import UNet, mean_output
from jsl_napari.backend.training.crops import Part, Pool
from jsl_napari.backend.training.students import Targets, shares_of

_SURE = 0.95
"""A belief from which any pixel is guessed."""
_FRESH = 0.6
"""The share of the scores behind the guesses that each revision replaces."""
_MEASURED = 40_000
"""About the most pixels on which the classes' shares are measured."""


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


class Teacher:
    """Makes guesses from the beliefs and the networks' scores. Classes keep their `shares`."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._some = pool, slice(None, None, len(pool.labels) // _MEASURED | 1)
        self._fitted = False
        self.shares, self.scores = self._shares(), np.zeros(pool.levels.shape[::-1], np.float16)

    def _shares(self) -> Floats:
        pool = self._pool
        labels, logs = pool.labels[self._some], pool.logs(self._some, self._fitted)
        return shares_of(np.where(labels == UNKNOWN, logs.argmax(0), labels), len(logs))

    def use_all_labels(self) -> None:
        """From now on, guess from the fitted beliefs, and not from the held-out ones.

        Those lose a class that only few images have, and the networks would learn to. The networks
        still read held-out beliefs, as on a new image, so the shares lie between the two.
        """
        self._fitted = True
        shares = np.sqrt(self.shares * self._shares())
        self.shares = shares / shares.sum()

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

    def _scored(self, rows: slice) -> Floats:
        return self._pool.logs(rows) + self.scores[:, rows]

    def bias(self) -> Floats:
        """What to add to the scores, so that the classes keep their shares."""
        return aligning_bias(self._scored(self._some), self.shares)

    def guessing(self, share: float, trust: float, progress: Snapshot) -> Work[Targets]:
        """The surest `share` of the unlabelled pixels that each class is given.

        The networks have the weight `trust`, and the beliefs the rest.
        """
        pool = self._pool

        def opinion(rows: slice) -> Floats:
            return trust * self._scored(rows) + (1 - trust) * pool.logs(rows, self._fitted)

        bias = aligning_bias(opinion(self._some), self.shares)[:, None]

        def best(rows: slice) -> tuple[Ints, Floats]:
            chances = softmax(opinion(rows) + bias)
            return chances.argmax(0), chances.max(0)

        least, (classes, chances) = np.full(len(bias), _SURE), best(self._some)
        for k in np.unique(classes):
            least[k] = min(np.quantile(chances[classes == k], 1 - share), _SURE)
        guesses, rows = np.empty_like(pool.labels), [part.rows for part in pool.parts]
        for own, (classes, chances) in zip(rows, in_threads(best, rows), strict=True):
            sure = (chances >= least[classes]) & (pool.labels[own] == UNKNOWN)
            guesses[own] = np.where(sure, classes, UNKNOWN)
            yield progress
        return Targets.balanced(guesses, self.shares)
