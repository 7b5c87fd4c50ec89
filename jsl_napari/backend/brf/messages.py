"""Message functions g, and their sum G as one equivalent kernel (equations 8 and 11).

g_c(b) = sum_m alpha[m, c] r_m + sum_m,q heights[m, q, c] [r_m > threshold_q] + beta[c],
where r_m = sum_c' b_c' * W_m,c' is the response of graph fragment m. Sums of such functions have
the same form, so evaluating G costs the same however many rounds it adds up.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.brf.fragments import THRESHOLDS, Fragments
from jsl_napari.backend.compute import kernel

_SHORTLIST = 96
_CHOSEN = 16


@dataclass(frozen=True)
class Message:
    """Linear terms (M, K), stumps (M, Q, K) and offsets (K,) over a dictionary of M fragments."""

    alpha: Floats
    heights: Floats
    beta: Floats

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
        out = responses @ self.alpha + self.beta
        _add_stumps(responses, _tables(self.heights), out)
        return out


def _tables(heights: Floats) -> Floats:
    """What all the stumps on one fragment give, by the number of thresholds passed."""
    return np.pad(heights.cumsum(1), ((0, 0), (1, 0), (0, 0)))


@kernel
def _passed(response: float) -> int:
    count = 0
    for threshold in THRESHOLDS:
        count += response > threshold
    return count


@kernel
def _add_stumps(responses: Floats, tables: Floats, out: Floats) -> None:
    for i in range(len(responses)):
        for m in range(len(tables)):
            passed = _passed(responses[i, m])
            for c in range(out.shape[1]):
                out[i, c] += tables[m, passed, c]


class EquivalentKernel:
    """A sum of messages, folded so that it applies straight to cell means."""

    def __init__(self, total: Message, fragments: Fragments) -> None:
        kernels, stumped = fragments.kernels, total.heights.any((1, 2))
        self.weights = kernels @ total.alpha
        """W', as (cells x sending classes, receiving classes)."""
        self._beta = total.beta
        self._stump_kernels = kernels[:, stumped]
        self._tables = _tables(total.heights[stumped])

    def __call__(self, cells: Floats) -> Floats:
        """(N, cells x K) cell means of the beliefs to (N, K) context G."""
        out = cells @ self.weights + self._beta
        _add_stumps(cells @ self._stump_kernels, self._tables, out)
        return out


@kernel
def _binned_sums(responses: Floats, values: Floats) -> Floats:
    sums = np.zeros((responses.shape[1], len(THRESHOLDS) + 1, values.shape[1]), np.float32)
    for i in range(len(responses)):
        for m in range(responses.shape[1]):
            passed = _passed(responses[i, m])
            for c in range(values.shape[1]):
                sums[m, passed, c] += values[i, c]
    return sums


def forward_selection(gram: Floats, target: Floats, count: int) -> Floats:
    """Least squares on the `count` terms that lower the error most, taken one at a time."""
    left, rest, chosen = gram.copy(), target.copy(), list[int]()
    for _ in range(min(count, len(target))):
        gains = rest**2 / np.maximum(left.diagonal(), 1e-12)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        column = left[best] / max(left[best, best], 1e-12)
        rest, left = rest - column * rest[best], left - np.outer(column, left[best])
    solution = np.zeros(len(target))
    solution[chosen] = np.linalg.solve(gram[np.ix_(chosen, chosen)], target[chosen])
    return solution


def fit_message(responses: Floats, residual: Floats, w: Floats, ridge: float) -> Message:
    """Weighted least squares of (y - b) / w on a few fragments for each class (equation 7).

    `residual` is y - b and `w` is b (1 - b), both (N, K) and both times the samples' weights;
    their quotient is never formed. Linear terms and stumps compete.
    """
    count, classes = responses.shape[1], residual.shape[1]
    mass = w.sum(0) + ridge
    level = residual.sum(0) / mass
    centred = residual - w * level
    sums = _binned_sums(responses, np.hstack([centred, w]))[:, ::-1].cumsum(1)[:, -2::-1]
    pull = np.concatenate([(responses.T @ centred)[:, None], sums[..., :classes]], 1)
    first = np.concatenate([(responses.T @ w)[:, None], sums[..., classes:]], 1)
    second = np.concatenate([((responses**2).T @ w)[:, None], sums[..., classes:]], 1)
    gains = pull**2 / (np.maximum(second - first**2 / mass, 0) + ridge)
    terms, beta = np.zeros((count, len(THRESHOLDS) + 1, classes), np.float32), level.copy()
    for c in range(classes):
        linear = np.argsort(-gains[:, 0, c])[: _SHORTLIST * 2 // 3]
        stumps = np.argsort(-gains[:, 1:, c].max(1))[: _SHORTLIST // 3]
        cuts = gains[stumps, 1:, c].argmax(1)
        m, q = np.r_[linear, stumps], np.r_[np.zeros_like(linear), cuts + 1]
        rows = np.flatnonzero(w[:, c] > 0.02 * w[:, c].mean())
        design = responses[rows][:, m]
        design[:, len(linear) :] = design[:, len(linear) :] > THRESHOLDS[cuts]
        mean = first[m, q, c] / mass[c]
        design = (design - mean) * np.sqrt(w[rows, c, None])
        gram = (design.T @ design).astype(float) + ridge * np.eye(len(m))
        terms[m, q, c] = forward_selection(gram, pull[m, q, c].astype(float), _CHOSEN)
        beta[c] -= terms[m, q, c] @ mean
    return Message(terms[:, 0].copy(), terms[:, 1:].copy(), beta)
