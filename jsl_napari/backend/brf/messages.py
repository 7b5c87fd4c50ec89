"""Message functions g, and their sum G as one equivalent kernel (equations 8 and 11).

The response of graph fragment m is r_m = sum_c' b_c' * W_m,c', where * is convolution. The message
to class c has the linear terms of equation 11, and the regression stumps of section 2.2:

    g_c(b) = sum_m alpha[m, c] r_m + sum_m,q heights[m, q, c] [r_m > THRESHOLDS[q]] + beta[c]

A sum of such functions has the same form, and its linear terms fold into one kernel (section 3.1):

    G_c = sum_c' b_c' * W'_c',c + beta'[c] + stumps,  where W'_c',c = sum_m alpha[m, c] W_m,c'

This is equation 8. So evaluating G costs the same however many rounds it adds up.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.brf.fragments import THRESHOLDS, Fragments
from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.numerics.simd import LANES, load, multiply, multiply_add, splat, store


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
    def zero(cls, fragments: Fragments) -> "Message":
        """The message g = 0."""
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
    """The sum of each fragment's stumps, by the thresholds passed: (M, Q + 1, padded K)."""
    return np.pad(heights.cumsum(1), ((0, 0), (1, 0), (0, -heights.shape[2] % LANES)))


@kernel
def thresholds_passed(response: float) -> int:
    """How many of the stumps' thresholds a response lies above."""
    count = 0
    for threshold in THRESHOLDS:
        count += response > threshold
    return count


@kernel
def _add_stumps(responses: Floats, tables: Floats, out: Floats) -> None:
    """Add the stumps' `_tables`, looked up at (N, M) responses, to (N, K) `out`."""
    rows, passed = tables.reshape(-1, tables.shape[2]), np.empty(len(tables), np.int32)
    sums = np.empty((1, tables.shape[2]), np.float32)
    for i in range(len(responses)):
        for m in range(len(passed)):
            passed[m] = m * tables.shape[1] + thresholds_passed(responses[i, m])
        for c in range(0, tables.shape[2], LANES):
            total = splat(0)
            for row in passed:
                total = multiply_add(splat(1), load(rows, row, c), total)
            store(sums, 0, c, total)
        for c in range(out.shape[1]):
            out[i, c] += sums[0, c]


class EquivalentKernel:
    """A sum of messages, as the kernel W' and the stumps, which apply to `cell_means`."""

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
