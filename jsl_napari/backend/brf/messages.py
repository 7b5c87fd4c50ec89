"""Message functions g, and their sum G as one equivalent kernel (equations 8 and 11).

g_c(b) = sum_m alpha[m, c] r_m + sum_m,q heights[m, q, c] [r_m > threshold_q] + beta[c],
where r_m = sum_c' b_c' * W_m,c' is the response of graph fragment m. Sums of such functions have
the same form, so evaluating G costs the same however many rounds it adds up.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.brf.fragments import THRESHOLDS, Fragments
from jsl_napari.backend.compute import kernel
from jsl_napari.backend.lanes import LANES, load, multiply_add, splat, store
from jsl_napari.backend.products import multiply

_SHORTLIST = 96
_CHOSEN = 16


@dataclass(frozen=True)
class Message:
    """Linear terms (M, K), stumps (M, Q, K) and offsets (K,) over a dictionary of M fragments."""

    alpha: Floats
    heights: Floats
    beta: Floats

    def __post_init__(self) -> None:
        count, classes = self.alpha.shape
        if self.heights.shape != (count, len(THRESHOLDS), classes) or len(self.beta) != classes:
            raise ValueError("the parts of a message do not fit together")

    @classmethod
    def silent(cls, fragments: Fragments) -> "Message":
        """The message that says nothing."""
        count, _, classes = fragments.masks.shape
        shapes = (count, classes), (count, len(THRESHOLDS), classes), (classes,)
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))

    def __add__(self, other: "Message") -> "Message":
        return Message(
            self.alpha + other.alpha, self.heights + other.heights, self.beta + other.beta
        )

    def scaled(self, steps: Floats) -> "Message":
        """The same message with each class's part multiplied by its step."""
        steps = steps.astype(np.float32)
        return Message(self.alpha * steps, self.heights * steps, self.beta * steps)

    def from_responses(self, responses: Floats) -> Floats:
        """(N, M) fragment responses to (N, K) log-odds."""
        out, stumped = responses @ self.alpha + self.beta, self.heights.any((1, 2))
        _add_stumps(responses.compress(stumped, 1), _tables(self.heights[stumped]), out)
        return out


def _tables(heights: Floats) -> Floats:
    """What all the stumps on one fragment give, by the number of thresholds passed."""
    return np.pad(heights.cumsum(1), ((0, 0), (1, 0), (0, -heights.shape[2] % LANES)))


@kernel
def _passed(response: float) -> int:
    count = 0
    for threshold in THRESHOLDS:
        count += response > threshold
    return count


@kernel
def _add_stumps(responses: Floats, tables: Floats, out: Floats) -> None:
    rows, passed = tables.reshape(-1, tables.shape[2]), np.empty(len(tables), np.int32)
    sums = np.empty((1, tables.shape[2]), np.float32)
    for i in range(len(responses)):
        for m in range(len(passed)):
            passed[m] = m * tables.shape[1] + _passed(responses[i, m])
        for c in range(0, tables.shape[2], LANES):
            total = splat(0)
            for row in passed:
                total = multiply_add(splat(1), load(rows, row, c), total)
            store(sums, 0, c, total)
        for c in range(out.shape[1]):
            out[i, c] += sums[0, c]


class EquivalentKernel:
    """A sum of messages, folded so that it applies straight to cell means."""

    def __init__(self, total: Message, fragments: Fragments) -> None:
        kernels, stumped = fragments.kernels, total.heights.any((1, 2))
        self.weights = kernels @ total.alpha
        """W', as (cells x sending classes, receiving classes)."""
        self._beta = total.beta
        self._both = np.hstack([self.weights, kernels[:, stumped]])
        self._tables = _tables(total.heights[stumped])

    def __call__(self, cells: Floats) -> Floats:
        """(N, cells x K) cell means of the beliefs to (N, K) context G."""
        linear, responses = np.split(multiply(cells, self._both), [len(self._beta)], 1)
        out = linear + self._beta
        _add_stumps(responses.copy(), self._tables, out)
        return out


@kernel
def _binned_sums(responses: Floats, values: Floats, rows: Ints) -> Floats:
    """Sum (N, V) values, V a multiple of LANES, by each fragment's number of thresholds passed."""
    bins = len(THRESHOLDS) + 1
    sums = np.zeros((responses.shape[1] * bins, values.shape[1]), np.float32)
    passed, one = np.empty(responses.shape[1], np.int32), splat(1)
    for i in rows:
        for m in range(len(passed)):
            passed[m] = m * bins + _passed(responses[i, m])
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
