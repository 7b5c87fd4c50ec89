"""Ridge regression on random Fourier features, which approximate a Gaussian kernel.

The weights minimise sum_i w_i |y_i - design(x_i) @ weights|^2 + ridge |weights|^2, where the w_i
sum to 1.
"""

from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import in_threads

_RIDGES = 10.0 ** np.arange(-4.5, 2, 0.5)
"""The penalties among which cross-validation chooses, in half decades."""
_BATCH = 8192
"""Rows whose features are made at a time, which bounds the memory."""


@dataclass(frozen=True)
class Regressor:
    """[z, cos(z @ waves + phases), 1] @ weights, where z = (x - mean) gain, clipped to +-5."""

    mean: Floats
    gain: Floats
    waves: Floats
    """(D, count) random frequencies."""
    phases: Floats
    weights: Floats

    def design(self, x: Floats) -> Floats:
        """The (N, D + count + 1) design matrix of (N, D) inputs."""
        z = np.clip((x - self.mean) * self.gain, -5, 5, dtype=np.float32)
        waves = np.cos(z @ self.waves + self.phases)
        return np.hstack([z, waves, np.ones((len(z), 1), np.float32)])

    def __call__(self, x: Floats) -> Floats:
        """(N, D) inputs to (N, outputs)."""
        return self.design(x) @ self.weights


def fit_regressor(
    x: Floats, y: Floats, weight: Floats, fold: Ints, emphasis: Floats, count: int, seed: int
) -> tuple[Regressor, Floats]:
    """Fit (N, outputs) `y` from (N, D) `x`, with `count` random features.

    `weight` and `fold` have an entry for each row, and (D,) `emphasis` says how much each input
    counts in the kernel's distance. The ridge is cross-validated over the folds. Returns the
    regressor, fitted on all rows, and each row's prediction from a fit without its fold.
    """
    rng = np.random.default_rng(seed)
    spread = x.std(0)
    gain = np.where(spread > 1e-4, 1 / np.maximum(spread, 0.02), 0)
    directions = (
        rng.standard_normal((x.shape[1], count)) * (emphasis / np.linalg.norm(emphasis))[:, None]
    )
    drawn = x.mean(0), gain, directions * rng.uniform(0.5, 1.5, count), rng.uniform(0, 6.283, count)
    mean, gain, waves, phases = (a.astype(np.float32) for a in drawn)
    unfitted = Regressor(mean, gain, waves, phases, np.empty(0, np.float32))
    batches = [
        (held, rows)
        for held, own in enumerate(np.flatnonzero(fold == f) for f in np.unique(fold))
        for rows in np.array_split(own, len(own) // _BATCH + 1)
    ]
    roots = np.sqrt(weight / max(weight.sum(), 1e-12)).astype(np.float32)[:, None]

    def products(batch: tuple[int, Ints]) -> Floats:
        both = np.hstack([unfitted.design(x[batch[1]]), y[batch[1]]], dtype="f4") * roots[batch[1]]
        return both.T @ both

    size = x.shape[1] + count + 1
    sums = np.zeros((batches[-1][0] + 1, size + y.shape[1], size + y.shape[1]))
    for (held, _), product in zip(batches, in_threads(products, batches), strict=True):
        sums[held] += product
    grams, targets = sums[:, :size, :size], sums[:, :size, size:]
    paths = [
        _path(grams.sum(0) - g, targets.sum(0) - t) for g, t in zip(grams, targets, strict=True)
    ]
    errors = sum(
        (path * (gram @ path - 2 * target)).sum((1, 2))
        for path, gram, target in zip(paths, grams, targets, strict=True)
    )
    best = int(np.argmin(errors)) if len(grams) > 1 else len(_RIDGES) // 2
    weights = np.linalg.solve(grams.sum(0) + _RIDGES[best] * np.eye(size), targets.sum(0))
    held_out = np.empty(y.shape, np.float32)
    for held, rows in batches:
        held_out[rows] = unfitted.design(x[rows]) @ paths[held][best].astype(np.float32)
    return replace(unfitted, weights=weights.astype(np.float32)), held_out


def _path(gram: Floats, target: Floats) -> Floats:
    """Solve (gram + ridge I) w = target for all `_RIDGES`: (ridges, features, outputs)."""
    values, axes = np.linalg.eigh(gram)
    return axes @ ((axes.T @ target) / (np.maximum(values, 0) + _RIDGES[:, None])[..., None])
