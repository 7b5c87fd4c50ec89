"""The per-class logistic loss (equation 4), and the step that lowers it."""

import numpy as np

from jsl_napari.backend.arrays import Floats


def logistic(odds: Floats) -> Floats:
    """s(u) = 1 / (1 + exp(-u)), which never overflows."""
    return np.tanh(odds * 0.5) * 0.5 + 0.5


def log_odds(chances: Floats, floor: float = 1e-4) -> Floats:
    """The inverse of `logistic`, kept finite by `floor`."""
    return np.log((chances + floor) / (1 + floor - np.minimum(chances, 1)), dtype=np.float32)


def class_shares(odds: Floats, axis: int) -> Floats:
    """The one-against-the-rest beliefs s(odds), scaled to sum to 1 along `axis`."""
    beliefs = 1 / (1 + np.exp(-np.clip(odds, -30, 30)))
    return beliefs / beliefs.sum(axis, keepdims=True)


def loss(odds: Floats, y: Floats, weight: Floats) -> Floats:
    """Each class's weighted mean of -y log b - (1 - y) log(1 - b), for (N, K) log-odds."""
    terms = np.maximum(odds, 0) - odds * y + np.log1p(np.exp(-np.abs(odds)))
    return (weight @ terms) / weight.sum()


def best_steps(odds: Floats, change: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """For each class, the step in [0, 1] along `change` with the least loss, and what it gains.

    The loss is convex in the step, so the sign of its slope brackets the answer.
    """
    low, high = np.zeros(y.shape[1], np.float32), np.full(y.shape[1], 1 + 1 / 31, np.float32)
    for _ in range(5):
        middle = (low + high) / 2
        falling = weight @ ((logistic(odds + middle * change) - y) * change) < 0
        low, high = np.where(falling, middle, low), np.where(falling, high, middle)
    return low, loss(odds, y, weight) - loss(odds + low * change, y, weight)
