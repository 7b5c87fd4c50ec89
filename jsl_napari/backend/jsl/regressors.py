"""The meta-features of equation 4: per-class regressors on a segment, and the BRF as detector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.brf.learners import TUNE
from jsl_napari.backend.grid import interpolation
from jsl_napari.backend.regression import Regressor, fit_regressor
from jsl_napari.backend.segments.bagger import Pool
from jsl_napari.backend.segments.superpixels import Superpixels
from jsl_napari.backend.segments.truth import Truth

_LOOKS = 32


@dataclass(frozen=True)
class ClassScores:
    """(S, K) each."""

    overlap: Floats
    """Predicted best overlap with an object of the class."""
    detector: Floats
    """The mean belief."""
    share: Floats
    """Predicted share of the segment's pixels."""


def principal_axes(regions: Floats, count: int = _LOOKS) -> Floats:
    """(D, count) directions in which standardised region features vary most."""
    some = regions[:: len(regions) // 5000 + 1]
    gain = 1 / np.maximum(some.std(0), 1e-3)
    standard = (some - some.mean(0)) * gain
    axes = np.linalg.eigh(standard.T @ standard)[1][:, ::-1][:, :count]
    return (gain[:, None] * axes).astype(np.float32)


def looks_of(graph: Superpixels, nodes: Floats, axes: Floats) -> Floats:
    """Each superpixel's histograms of gradients, colour and texture, along the principal axes."""
    y, x = graph.moments[:, :2].round().astype(int).T
    return interpolation(y * graph.shape[1] + x, graph.shape) @ (
        nodes.reshape(-1, len(axes)) @ axes
    )


def describe(pool: Pool, looks: Floats, classes: int) -> tuple[Floats, Floats]:
    """The regressors' inputs for each segment, and how much each input counts in their kernel."""
    graph, shapes = pool.graph, pool.shapes
    belief, outside = shapes.belief[:, :classes], shapes.around @ graph.belief[:, :classes]
    inside = pool.segments.members @ (looks * graph.area[:, None]) / shapes.area[:, None]
    ranked = np.c_[belief * pool.rank[:, None], pool.rank]
    groups = [
        (np.c_[belief, np.sqrt(belief)], 1.0),
        (ranked, 0.7),
        (np.sqrt(outside), 0.5),
        (shapes.features, 0.7),
        (inside, TUNE.get("ins", 0.7)),
        (shapes.around @ looks[:, : _LOOKS // 4], 0.3),
    ]
    emphasis = [np.full(g.shape[1], e / max(g.shape[1], 1) ** 0.5) for g, e in groups]
    return np.hstack([g for g, _ in groups], dtype=np.float32), np.concatenate(emphasis)


def _scores(pool: Pool, change: Floats) -> ClassScores:
    """Add the regressors' outputs to what the beliefs and the rank alone would predict.

    Classes added after the regressors were fitted have no outputs, and silence the others'.
    """
    belief, known = pool.shapes.belief, change.shape[1] // 2
    overlap, share = belief * pool.rank[:, None], belief.copy()
    familiar = belief[:, :known].sum(1, keepdims=True)
    overlap[:, :known] += familiar * change[:, :known]
    share[:, :known] += familiar * change[:, known:]
    share = np.maximum(share, 1e-4)
    return ClassScores(np.clip(overlap, 0, 1), belief, share / share.sum(1, keepdims=True))


@dataclass(frozen=True)
class Scorer:
    """Predicts each class's overlap with a segment, and its share of the segment."""

    axes: Floats
    regressor: Regressor

    def __call__(self, pool: Pool, nodes: Floats) -> ClassScores:
        """Score the bag of an image with these region features."""
        known = self.regressor.weights.shape[1] // 2
        inputs = describe(pool, looks_of(pool.graph, nodes, self.axes), known)[0]
        return _scores(pool, self.regressor(inputs))


def fit_scorer(
    axes: Floats,
    pools: Sequence[Pool],
    looks: Sequence[Floats],
    truths: Sequence[Truth],
    folds: Sequence[Ints],
    seed: int,
) -> tuple[Scorer, list[ClassScores]]:
    """Fit on every bag, and return the scorer with its held-out scores for each."""
    inputs, targets, weights = [], [], []
    for pool, look, truth in zip(pools, looks, truths, strict=True):
        belief, counts = pool.shapes.belief, pool.segments.members @ truth.classes
        x, emphasis = describe(pool, look, belief.shape[1])
        labelled = counts.sum(1, keepdims=True)
        overlap = truth.class_overlaps(pool.segments) - belief * pool.rank[:, None]
        inputs.append(x)
        targets.append(np.c_[overlap, counts / np.maximum(labelled, 1) - belief])
        weights.append(labelled[:, 0] ** 0.5 * (labelled[:, 0] / pool.shapes.area) ** 0.5)
    x, y, weight, fold = map(np.concatenate, (inputs, targets, weights, folds))
    waves = int(np.clip((weight > 0).sum() // 30, 32, TUNE.get("waves", 768)))
    regressor, held_out = fit_regressor(x, y, weight, fold, emphasis, waves, seed)
    changes = np.split(held_out, np.cumsum([len(x) for x in inputs])[:-1])
    return Scorer(axes, regressor), [_scores(*pair) for pair in zip(pools, changes, strict=True)]
