"""Ridge regression on random Fourier features, which stand in for a Gaussian kernel."""

from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import in_threads

_RIDGES = 10.0 ** np.arange(-4.5, 2, 0.5)
_CHUNK = 8192


@dataclass(frozen=True)
class Regressor:
    """[z, cos(z @ waves + phases), 1] @ weights, where z is the standardised input."""

    mean: Floats
    gain: Floats
    waves: Floats
    phases: Floats
    weights: Floats

    def design(self, x: Floats) -> Floats:
        """The features that the weights apply to."""
        z = np.clip((x - self.mean) * self.gain, -5, 5, dtype=np.float32)
        waves = np.cos(z @ self.waves + self.phases)
        return np.hstack([z, waves, np.ones((len(z), 1), np.float32)])

    def __call__(self, x: Floats) -> Floats:
        """(N, D) inputs to (N, outputs)."""
        return self.design(x) @ self.weights


def fit_regressor(
    x: Floats, y: Floats, weight: Floats, fold: Ints, emphasis: Floats, count: int, seed: int
) -> tuple[Regressor, Floats]:
    """Fit on `count` waves, and return the regressor with its held-out answers for `x`.

    `emphasis` says how much each input counts in the kernel. The ridge is cross-validated.
    """
    rng = np.random.default_rng(seed)
    spread = x.std(0)
    gain = np.where(spread > 1e-4, 1 / np.maximum(spread, 0.02), 0)
    directions = (
        rng.standard_normal((x.shape[1], count)) * (emphasis / np.linalg.norm(emphasis))[:, None]
    )
    drawn = x.mean(0), gain, directions * rng.uniform(0.5, 1.5, count), rng.uniform(0, 6.283, count)
    mean, gain, waves, phases = (a.astype(np.float32) for a in drawn)
    blank = Regressor(mean, gain, waves, phases, np.empty(0, np.float32))
    chunks = [
        (held, rows)
        for held, own in enumerate(np.flatnonzero(fold == f) for f in np.unique(fold))
        for rows in np.array_split(own, len(own) // _CHUNK + 1)
    ]
    roots = np.sqrt(weight / max(weight.sum(), 1e-12)).astype(np.float32)[:, None]

    def products(chunk: tuple[int, Ints]) -> Floats:
        both = np.hstack([blank.design(x[chunk[1]]), y[chunk[1]]], dtype="f4") * roots[chunk[1]]
        return both.T @ both

    size = x.shape[1] + count + 1
    sums = np.zeros((chunks[-1][0] + 1, size + y.shape[1], size + y.shape[1]))
    for (held, _), product in zip(chunks, in_threads(products, chunks), strict=True):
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
    for held, rows in chunks:
        held_out[rows] = blank.design(x[rows]) @ paths[held][best].astype(np.float32)
    return replace(blank, weights=weights.astype(np.float32)), held_out


def _path(gram: Floats, target: Floats) -> Floats:
    """The solution for every ridge: (ridges, features, outputs)."""
    values, axes = np.linalg.eigh(gram)
    return axes @ ((axes.T @ target) / (np.maximum(values, 0) + _RIDGES[:, None])[..., None])
