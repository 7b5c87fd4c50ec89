"""Beliefs and their loss (BRF paper, equations 3 and 4), and a line search on that loss.

    b = s(F + G),  where s(u) = 1 / (1 + exp(-u))        (3)
    log J = sum of log(1 + exp(-S (F + G)))              (4)

Each class has its own belief, against all the others. `odds` is the log-odds F + G, and the target
`y` is 0 or 1 where the paper's S is -1 or +1.
"""

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Scalar
from jsl_napari.backend.core.threads import kernel

_BLOCK = 1024
"""Columns that `_shares` normalises at a time, so that they stay in the processor's cache."""


def logistic(odds: Floats) -> Floats:
    """s(u) = 1 / (1 + exp(-u)), which never overflows."""
    return np.tanh(odds * 0.5) * 0.5 + 0.5


def log_odds(chances: Floats, floor: float = 1e-4) -> Floats:
    """The inverse of `logistic`, kept finite by `floor`."""
    return np.log((chances + floor) / (1 + floor - np.minimum(chances, 1)), dtype=np.float32)


@kernel
def sigmoid(odds: Scalar) -> Scalar:
    """`logistic` for kernels, in arithmetic that vectorises.

    exp(u) is computed as exp(u / 32) ** 32: the Taylor series to order 8, squared five times.
    """
    one, u = np.float32(1), min(max(odds, np.float32(-30)), np.float32(30)) * np.float32(-1 / 32)
    power = one
    for n in range(8, 0, -1):
        power = one + power * u * np.float32(1 / n)
    for _ in range(5):
        power *= power
    return one / (one + power)


@kernel
def _shares(odds: Floats, shares: Floats) -> None:
    """Write s(odds) / its sum over the K classes into `shares`. Both are (K, N)."""
    totals = np.empty(_BLOCK, np.float32)
    for start in range(0, odds.shape[1], _BLOCK):
        size = min(_BLOCK, odds.shape[1] - start)
        totals[:] = 0
        for k in range(len(odds)):
            source, target = odds[k, start:], shares[k, start:]
            for i in range(size):
                target[i] = sigmoid(source[i])
                totals[i] += target[i]
        for k in range(len(odds)):
            target = shares[k, start:]
            for i in range(size):
                target[i] /= totals[i]


def class_shares(odds: Floats, axis: int) -> Floats:
    """The one-against-the-rest beliefs s(odds), scaled to sum to 1 along `axis`."""
    odds = np.ascontiguousarray(np.moveaxis(odds, axis, 0), np.float32)
    shares = np.empty_like(odds)
    _shares(odds.reshape(len(odds), -1), shares.reshape(len(odds), -1))
    return np.ascontiguousarray(np.moveaxis(shares, 0, axis))


def loss(odds: Floats, y: Floats, weight: Floats) -> Floats:
    """Equation 4 for each class, as a weighted mean: (K,), from (N, K) `odds` and `y`.

    A sample's term is -y log b - (1 - y) log(1 - b), in a form that cannot overflow.
    """
    terms = np.maximum(odds, 0) - odds * y + np.log1p(np.exp(-np.abs(odds)))
    return (weight @ terms) / weight.sum()


def best_steps(odds: Floats, change: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """For each class, the step in [0, 1] along (N, K) `change` with the least loss, and its gain.

    The loss is convex in the step, so five bisections on the sign of its slope find it to 1 / 31.
    The lower end is returned, so the gain is never negative.
    """
    low, high = np.zeros(y.shape[1], np.float32), np.full(y.shape[1], 1 + 1 / 31, np.float32)
    for _ in range(5):
        middle = (low + high) / 2
        falling = weight @ ((logistic(odds + middle * change) - y) * change) < 0
        low, high = np.where(falling, middle, low), np.where(falling, high, middle)
    return low, loss(odds, y, weight) - loss(odds + low * change, y, weight)
