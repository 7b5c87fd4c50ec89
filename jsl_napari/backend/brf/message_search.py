"""Learning the message function g of a round (section 2.2), by weighted least squares.

For each class, as equation 7 does for f:

    g = argmin sum_i w_i (Y_i - g(b)_i)^2,  where w = b (1 - b) and Y = (y - b) / w

That Y is the paper's S (1 + exp(-S (F + G))). `fit_message` solves this over the terms of
`messages`, and `MessageSearch` feeds it during boosting.
"""

import numpy as np
from scipy import sparse

from jsl_napari.backend.brf.fragments import THRESHOLDS, Fragments, cut_fragments
from jsl_napari.backend.brf.messages import EquivalentKernel, Message, thresholds_passed
from jsl_napari.backend.brf.samples import SampledImage, Samples
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.threads import in_threads, kernel
from jsl_napari.backend.numerics.loss import best_steps, logistic
from jsl_napari.backend.numerics.simd import LANES, load, multiply, multiply_add, splat, store

_SHORTLIST = 96
"""The terms that enter forward selection, a third of them stumps. Its time grows as the square."""
_CHOSEN = 16
"""The terms that a fit takes for each class. The paper's one a round needs hundreds of rounds."""
_MAX_ROWS = 120_000
"""The most samples that a message is fitted to, which bounds time and memory."""
_RIDGE = 0.5
"""The L2 penalty on a message's terms, in units of the mean weight of a node's samples."""


@kernel
def _binned_sums(responses: Floats, values: Floats, rows: Ints) -> Floats:
    """Sum some `rows` of (N, V) values by the thresholds that each fragment's response passes.

    Returns (M, thresholds + 1, V). V is a multiple of the vector's length.
    """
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
    """The design matrix of some terms at some rows: (term - its mean) sqrt(w).

    `terms` holds each one's fragment, cut and mean. It is a stump if its cut is positive, else
    linear.
    """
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
    """Greedily choose `count` terms of the least squares problem gram @ x = target.

    Each is the one that lowers the error most, and is then eliminated from the others.
    """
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
    """Fit a message to (N, M) fragment responses, by equation 7 with a ridge.

    `residual` is y - b and `w` is b (1 - b), both (N, K) and both times the samples' weights;
    their quotient Y is never formed. For each class, every linear term and stump is scored alone,
    and forward selection chooses among the best.
    """
    count, classes = responses.shape[1], residual.shape[1]
    mass = w.sum(0) + ridge
    level = residual.sum(0) / mass
    centred = residual - w * level
    # For each (fragment, linear term or stump, class): the sums of residual x term, w x term
    # and w x term^2. A stump's are cumulative sums over the bins above its threshold.
    values = np.pad(np.hstack([centred, w]), ((0, 0), (0, -2 * classes % LANES)))
    sums = _binned_sums(responses, values, np.flatnonzero(w.any(1)))[..., : 2 * classes]
    sums = sums[:, ::-1].cumsum(1)[:, -2::-1]
    both = np.concatenate([(values.T @ responses).T[:, None, : 2 * classes], sums], 1)
    correlation, first = both[..., :classes], both[..., classes:]
    second = np.concatenate([(w.T @ responses**2).T[:, None], first[:, 1:]], 1)
    gains = correlation**2 / (np.maximum(second - first**2 / mass, 0) + ridge)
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
        target = correlation[m, q, c].astype(float)
        best = forward_selection(gram, target, _CHOSEN)
        terms[m[best], q[best], c] = np.linalg.solve(gram[np.ix_(best, best)], target[best])
        beta[c] -= terms[m, q, c] @ mean
    return Message(terms[:, 0].copy(), terms[:, 1:].copy(), beta)


def _labelings(samples: Samples, odds: Floats) -> list[Floats]:
    """One-hot labels on each image's grid: the given ones, and predicted ones between them."""
    labelings = []
    for image in samples.images[:: len(samples.images) // 200 + 1]:
        predicted = image.on_grid(odds).argmax(-1)
        given = image.labels.ravel()[image.grid.middles()].reshape(predicted.shape)
        labels = np.where(given == UNKNOWN, predicted, given)
        labelings.append(np.eye(odds.shape[1], dtype=np.float32)[labels])
    return labelings


class MessageSearch:
    """Holds the fragments and the sum of the messages so far, while boosting runs.

    A round calls `start_round`, `fit` and, if the message is kept, `add`. The fragments are cut
    from the labels, and from the (N, K) `odds` where there are none. Only the classes in the (K,)
    mask `receivers` get messages.
    """

    def __init__(
        self, samples: Samples, odds: Floats, upright: bool, seed: int, receivers: Bools
    ) -> None:
        self._receivers = receivers
        self.fragments: Fragments = cut_fragments(_labelings(samples, odds), upright, seed)
        self._samples, self._total = samples, Message.zero(self.fragments)
        self._rows = np.arange(0, len(samples.y), len(samples.y) // _MAX_ROWS + 1)
        self._nodes, self._node_of_row = np.unique(samples.node[self._rows], return_inverse=True)
        # Samples of one cell share their responses, so each fold's training set is summed by node.
        ends = self._node_of_row, np.arange(len(self._rows))
        self._sums = [
            sparse.csr_array((mask[self._rows] * samples.weight[self._rows], ends))
            for mask in samples.training_masks
        ]

    def start_round(self, odds: Floats) -> Floats:
        """Take the last round's (N, K) log-odds, and return the G of the messages so far."""
        self._beliefs, kernels = logistic(odds), self.fragments.kernels
        old = EquivalentKernel(self._total, self.fragments)
        self._responses = np.empty((len(self._nodes), kernels.shape[1]), np.float32)

        def respond(image: SampledImage) -> Floats:
            cells = self._cells(image)
            own = slice(*np.searchsorted(self._nodes, (image.nodes.start, image.nodes.stop)))
            self._responses[own] = multiply(cells[self._nodes[own] - image.nodes.start], kernels)
            return old(cells)

        return np.concatenate(list(in_threads(respond, self._samples.images)))

    def fit(self, odds: Floats) -> tuple[Message, Floats]:
        """The next message given the samples' (S, K) log-odds, and its gain for each class.

        It is the mean of one fit for each fold, times the step that the held-out folds allow.
        """
        samples, rows = self._samples, self._rows
        odds, y, weight = odds[rows], samples.y[rows], samples.weight[rows]
        b, ridge = logistic(odds), _RIDGE * len(rows) / len(self._nodes)
        fold = samples.node_fold[self._nodes]
        held_out = np.empty((len(self._nodes), y.shape[1]), np.float32)

        def fit_fold(held: int) -> Message:
            summed, own = self._sums[held], fold == held
            message = fit_message(self._responses, summed @ (y - b), summed @ (b * (1 - b)), ridge)
            held_out[own] = message.from_responses(self._responses[own])
            return message

        fits = list(in_threads(fit_fold, range(len(self._sums))))
        steps, gains = best_steps(odds, held_out[self._node_of_row], y, weight)
        steps, gains = steps * self._receivers, gains * self._receivers
        return sum(fits[1:], fits[0]).scaled(steps / len(fits)), gains

    def add(self, message: Message) -> Floats:
        """Add `message` to the sum, and return the new (N, K) G."""
        self._total = self._total + message
        kernel = EquivalentKernel(self._total, self.fragments)
        images = self._samples.images
        return np.concatenate(list(in_threads(lambda image: kernel(self._cells(image)), images)))

    def _cells(self, image: SampledImage) -> Floats:
        return self.fragments.means(image.on_grid(self._beliefs))
