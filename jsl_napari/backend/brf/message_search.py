"""Fitting a message function to the residuals, by weighted least squares (equation 7).

Learning G: the sum of the messages so far, and the search for the next one.
"""

import numpy as np
from scipy import sparse

from jsl_napari.backend.brf.fragments import THRESHOLDS, Fragments, cell_means, cut_fragments
from jsl_napari.backend.brf.messages import EquivalentKernel, Message, thresholds_passed
from jsl_napari.backend.brf.samples import SampledImage, Samples
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.threads import in_threads, kernel
from jsl_napari.backend.numerics.loss import best_steps, logistic
from jsl_napari.backend.numerics.simd import LANES, load, multiply, multiply_add, splat, store

_SHORTLIST = 96
_CHOSEN = 16


@kernel
def _binned_sums(responses: Floats, values: Floats, rows: Ints) -> Floats:
    """Sum (N, V) values, V a multiple of LANES, by each fragment's number of thresholds passed."""
    bins = len(THRESHOLDS) + 1
    sums = np.zeros((responses.shape[1] * bins, values.shape[1]), np.float32)
    passed, one = np.empty(responses.shape[1], np.int32), splat(1)
    for i in rows:
        for m in range(len(passed)):
            passed[m] = m * bins + thresholds_passed(responses[i, m])
        for c in range(0, values.shape[1], LANES):
            lanes = load(values, i, c)
            for row in passed:
                store(sums, row, c, multiply_add(one, lanes, load(sums, row, c)))
    return sums.reshape(len(passed), bins, -1)


@kernel
def _design(responses: Floats, rows: Ints, terms: tuple[Ints, Floats, Floats], w: Floats) -> Floats:
    """Some terms at some rows, centred and weighted. A term with a positive cut is a stump."""
    fragments, cuts, means = terms
    design = np.empty((len(rows), len(fragments)), np.float32)
    for i, row in enumerate(rows):
        root = np.sqrt(w[row])
        for j, m in enumerate(fragments):
            value = np.float32(responses[row, m] > cuts[j]) if cuts[j] else responses[row, m]
            design[i, j] = (value - means[j]) * root
    return design


@kernel
def forward_selection(gram: Floats, target: Floats, count: int) -> Ints:
    """The `count` terms of a least squares problem that lower its error most, one at a time."""
    left, rest = gram.copy(), target.copy()
    chosen, free = np.empty(min(count, len(target)), np.int64), np.ones(len(target), np.bool_)
    for step in range(len(chosen)):
        best, most = 0, -1.0
        for j in range(len(rest)):
            gain = rest[j] ** 2 / max(left[j, j], 1e-12)
            if free[j] and gain > most:
                best, most = j, gain
        chosen[step], free[best] = best, False
        for j in range(len(rest)):
            if free[j]:
                share = left[best, j] / max(left[best, best], 1e-12)
                rest[j] -= share * rest[best]
                for i in range(len(rest)):
                    left[j, i] -= share * left[best, i]
    return chosen


def fit_message(responses: Floats, residual: Floats, w: Floats, ridge: float) -> Message:
    """Weighted least squares of (y - b) / w on a few fragments for each class (equation 7).

    `residual` is y - b and `w` is b (1 - b), both (N, K) and both times the samples' weights;
    their quotient is never formed. Linear terms and stumps compete.
    """
    count, classes = responses.shape[1], residual.shape[1]
    mass = w.sum(0) + ridge
    level = residual.sum(0) / mass
    centred = residual - w * level
    values = np.pad(np.hstack([centred, w]), ((0, 0), (0, -2 * classes % LANES)))
    sums = _binned_sums(responses, values, np.flatnonzero(w.any(1)))[..., : 2 * classes]
    sums = sums[:, ::-1].cumsum(1)[:, -2::-1]
    both = np.concatenate([(values.T @ responses).T[:, None, : 2 * classes], sums], 1)
    pull, first = both[..., :classes], both[..., classes:]
    second = np.concatenate([(w.T @ responses**2).T[:, None], first[:, 1:]], 1)
    gains = pull**2 / (np.maximum(second - first**2 / mass, 0) + ridge)
    terms, beta = np.zeros((count, len(THRESHOLDS) + 1, classes), np.float32), level.copy()
    for c in range(classes):
        linear = np.argsort(-gains[:, 0, c])[: _SHORTLIST * 2 // 3]
        stumps = np.argsort(-gains[:, 1:, c].max(1))[: _SHORTLIST // 3]
        cuts = gains[stumps, 1:, c].argmax(1)
        m, q = np.r_[linear, stumps], np.r_[np.zeros_like(linear), cuts + 1]
        rows = np.flatnonzero(w[:, c] > 0.02 * w[:, c].mean())
        mean, at = first[m, q, c] / mass[c], np.r_[np.float32(0), THRESHOLDS][q]
        design = _design(responses, rows, (m, at, mean), w[:, c].copy())
        gram = (design.T @ design).astype(float) + ridge * np.eye(len(m))
        target = pull[m, q, c].astype(float)
        best = forward_selection(gram, target, _CHOSEN)
        terms[m[best], q[best], c] = np.linalg.solve(gram[np.ix_(best, best)], target[best])
        beta[c] -= terms[m, q, c] @ mean
    return Message(terms[:, 0].copy(), terms[:, 1:].copy(), beta)


_MAX_ROWS = 120_000
_RIDGE = 0.5


def _labelings(samples: Samples, odds: Floats) -> list[Floats]:
    """One-hot labels on each image's grid: the given ones, and predicted ones between them."""
    labelings = []
    for view in samples.images[:: len(samples.images) // 200 + 1]:
        predicted = view.on_grid(odds).argmax(2)
        given = view.labels.ravel()[Grid(view.labels.shape).middles()].reshape(predicted.shape)
        labels = np.where(given == UNKNOWN, predicted, given)
        labelings.append(np.eye(odds.shape[1], dtype=np.float32)[labels])
    return labelings


class ContextSearch:
    """Holds the fragments and the equivalent kernel while boosting runs.

    Only the classes that are `listeners` get messages.
    """

    def __init__(
        self, samples: Samples, odds: Floats, upright: bool, seed: int, listeners: Bools
    ) -> None:
        self._listeners = listeners
        self.fragments: Fragments = cut_fragments(_labelings(samples, odds), upright, seed)
        self._samples, self._total = samples, Message.zero(self.fragments)
        self._rows = np.arange(0, len(samples.y), len(samples.y) // _MAX_ROWS + 1)
        self._places, self._place = np.unique(samples.node[self._rows], return_inverse=True)
        # Samples of one cell hear the same, so each fold's lesson sums them by node.
        ends = self._place, np.arange(len(self._rows))
        self._lessons = [
            sparse.csr_array((lesson[self._rows] * samples.weight[self._rows], ends))
            for lesson in samples.training_masks
        ]

    def listen(self, odds: Floats) -> Floats:
        """Take in the last round's (N, K) log-odds, and return the old kernel's answer."""
        self._beliefs, kernels = logistic(odds), self.fragments.kernels
        old = EquivalentKernel(self._total, self.fragments)
        self._responses = np.empty((len(self._places), kernels.shape[1]), np.float32)

        def hear(view: SampledImage) -> Floats:
            cells = self._cells(view)
            own = slice(*np.searchsorted(self._places, (view.nodes.start, view.nodes.stop)))
            self._responses[own] = multiply(cells[self._places[own] - view.nodes.start], kernels)
            return old(cells)

        return np.concatenate(list(in_threads(hear, self._samples.images)))

    def propose(self, odds: Floats) -> tuple[Message, Floats]:
        """The next message given the samples' (S, K) log-odds, and its gain for each class.

        It is the mean of one fit for each fold, times the step that the held-out folds allow.
        """
        samples, rows = self._samples, self._rows
        odds, y, weight = odds[rows], samples.y[rows], samples.weight[rows]
        b, ridge = logistic(odds), _RIDGE * len(rows) / len(self._places)
        fold, held_out = (
            samples.node_fold[self._places],
            np.empty((len(self._places), y.shape[1]), "f4"),
        )

        def fit(held: int) -> Message:
            lesson, own = self._lessons[held], fold == held
            message = fit_message(self._responses, lesson @ (y - b), lesson @ (b * (1 - b)), ridge)
            held_out[own] = message.from_responses(self._responses[own])
            return message

        fits = list(in_threads(fit, range(len(self._lessons))))
        steps, gains = best_steps(odds, held_out[self._place], y, weight)
        steps, gains = steps * self._listeners, gains * self._listeners
        return sum(fits[1:], fits[0]).scaled(steps / len(fits)), gains

    def accept(self, message: Message) -> Floats:
        """Add `message` to the kernel, and return the new (N, K) context."""
        self._total = self._total + message
        kernel = EquivalentKernel(self._total, self.fragments)
        views = self._samples.images
        return np.concatenate(list(in_threads(lambda view: kernel(self._cells(view)), views)))

    def _cells(self, view: SampledImage) -> Floats:
        return cell_means(view.on_grid(self._beliefs), self.fragments.rings)
