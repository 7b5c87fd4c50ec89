"""The meta-features of Phi^l (section 5): a score for each segment and class.

As in the paper, one is a regressor of the segment's overlap with an object of the class, on random
Fourier features, and one is a detector: here the BRF's mean belief. A third is a classifier of the
class's share of the segment. The regressor and the classifier see beliefs, shape and appearance, in
and around the segment, and learn corrections to what the beliefs alone would predict.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.examples import FOLDS
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.numerics.loss import best_steps, class_shares, log_odds
from jsl_napari.backend.numerics.mlp import Ensemble, Network, Recipe, fit_network
from jsl_napari.backend.numerics.pca import principal_components
from jsl_napari.backend.numerics.ridge import Regressor, fit_regressor
from jsl_napari.backend.segments.bag_learning import Truth
from jsl_napari.backend.segments.ranking import Pool
from jsl_napari.backend.segments.superpixels import Superpixels

_AXES, _AXES_AROUND = 32, 8
"""The principal components of the region features that describe a segment, and its surroundings.
More keep finer texture, and need more labels."""
_FLOOR = 1e-3
"""The least belief that counts, so that the classifier can overturn a sure one."""
_TRUSTED_IMAGES = 50
"""With this many images' worth of labels that show the typical class, the classifier's step is at
least one half. Its held-out step is too small: each member is judged on top of beliefs that have
learned from the same folds, so it seems to count their evidence twice."""


@dataclass(frozen=True)
class ClassScores:
    """The three meta-features, each (S, K)."""

    overlap: Floats
    """Predicted best overlap with an object of the class."""
    detector: Floats
    """The mean belief."""
    share: Floats
    """Predicted share of the segment's pixels."""


@dataclass(frozen=True)
class Scorer:
    """Predicts each class's overlap with a segment, and its share of the segment."""

    axes: Floats
    """The `principal_axes` of the region features."""
    regressor: Regressor | None = None
    classifier: Ensemble | None = None

    def __call__(self, pool: Pool, nodes: Floats) -> ClassScores:
        """Score a bag, given its image's (rows, columns, D) region features on the grid."""
        if self.regressor is None or self.classifier is None:
            return _scores(pool, *np.zeros((2, len(pool.segments), 0), np.float32))
        known = len(self.classifier.active)
        x = _inputs(pool, superpixel_descriptors(pool.graph, nodes, self.axes), known)[0]
        return _scores(pool, self.regressor(x), self.classifier(x))


def fit_scorer(
    axes: Floats,
    pools: Sequence[Pool],
    descriptors: Sequence[Floats],
    truths: Sequence[Truth],
    folds: Sequence[Ints],
    seed: int,
) -> tuple[Scorer, list[ClassScores]]:
    """Fit on all the training bags, and return the scorer with each bag's held-out scores.

    `descriptors` are each image's `superpixel_descriptors`, and `folds` give each segment's fold.
    """

    def table(i: int) -> tuple[Floats, ...]:
        pool, truth, shapes = pools[i], truths[i], pools[i].shapes
        x, emphasis = _inputs(pool, descriptors[i], shapes.belief.shape[1])
        overlap = truth.class_overlaps(pool.segments) - shapes.belief * pool.rank[:, None]
        overlap *= truth.known(pool)[:, None]  # A guessed object teaches nothing of overlap.
        counts = pool.segments.members @ truth.classes
        weight = counts.sum(1) / np.sqrt(shapes.area) * (pool.rank + 0.1)
        return emphasis, x, overlap, counts, weight, log_odds(shapes.belief, _FLOOR)

    emphases, *columns = zip(*in_threads(table, range(len(pools))), strict=True)
    x, overlap, counts, weight, odds, fold = map(np.concatenate, (*columns, folds))
    weight, rows = weight / max(weight.mean(), 1e-9), np.flatnonzero(weight)
    waves = int(np.clip(len(rows) // 30, 32, 384))
    regressor, more_overlap = fit_regressor(x, overlap, weight, fold, emphases[0], waves, seed)

    y = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    effort = len(rows) ** 0.5
    recipe = Recipe(int(np.clip(effort // 2, 8, 128)), int(4 * effort) + 20, 0.3)

    def member(held: int) -> Network:
        train = rows[fold[rows] != held] if (fold[rows] != held).any() else np.arange(len(x))
        examples = odds[train], y[train], weight[train]
        return fit_network(x, train, *examples, recipe, seed + held)

    classifier = Ensemble(tuple(in_threads(member, range(FOLDS))))
    change = classifier.held_out(x, fold)
    steps = best_steps(odds, change, y, weight + 1e-12)[0]
    ends = np.cumsum([len(pool.segments) for pool in pools])[:-1]
    parts = zip(pools, np.split(more_overlap, ends), np.split(change * steps, ends), strict=True)
    shares = [t.classes.sum() / p.graph.area.sum() for t, p in zip(truths, pools, strict=True)]
    labelled = np.median(np.dot(shares, [truth.classes.any(0) for truth in truths]))
    classifier = classifier.scaled(np.maximum(steps, labelled / (labelled + _TRUSTED_IMAGES)))
    return Scorer(axes, regressor, classifier), [_scores(*part) for part in parts]


def principal_axes(regions: Floats) -> Floats:
    """(D, _AXES) directions in which standardised region features vary most."""
    some = regions[:: len(regions) // 5000 + 1]
    gain = 1 / np.maximum(some.std(0), 1e-3)
    standard = (some - some.mean(0)) * gain
    axes = principal_components(standard, _AXES)[1][:, ::-1]
    return (gain[:, None] * axes).astype(np.float32)


def superpixel_descriptors(graph: Superpixels, nodes: Floats, axes: Floats) -> Floats:
    """(n, A) the grid's region features at each superpixel's centre, along (D, A) `axes`."""
    centres = np.ravel_multi_index(graph.centre.round().astype(int).T, graph.grid.shape)
    projected = nodes.reshape(-1, len(axes)) @ axes
    return graph.grid.interpolation(centres) @ projected


def _inputs(pool: Pool, descriptors: Floats, classes: int) -> tuple[Floats, Floats]:
    """The (S, D) inputs of the regressor and the classifier, and (D,) their weights in the kernel.

    Each group of inputs has one weight, whatever its number of columns.
    """
    graph, shapes, area = pool.graph, pool.shapes, pool.graph.area[:, None]
    beliefs, own = graph.belief[:, :classes], shapes.belief[:, :classes]
    mass, extent = (np.add.reduceat(a, graph.zones[:-1]) for a in (beliefs * area, area))
    groups = [
        (np.sqrt(own), 1.0),
        (np.c_[own * pool.rank[:, None], pool.rank], 0.7),
        (np.sqrt(shapes.around @ beliefs), 0.5),
        (np.sqrt(mass / extent)[pool.segments.zone], 0.4),
        (shapes.features, 0.7),
        (pool.segments.members @ (descriptors * area) / shapes.area[:, None], 0.5),
        (shapes.around @ descriptors[:, :_AXES_AROUND], 0.3),
    ]
    emphasis = [np.full(g.shape[1], e / max(g.shape[1], 1) ** 0.5) for g, e in groups]
    return np.hstack([g for g, _ in groups], dtype=np.float32), np.concatenate(emphasis)


def _scores(pool: Pool, more_overlap: Floats, more_odds: Floats) -> ClassScores:
    """Add what was learned to what the beliefs and the rank alone would predict.

    Classes that were added later have no outputs, and where they prevail the others' count less.
    """
    belief, known = pool.shapes.belief, more_odds.shape[1]
    overlap, odds = belief * pool.rank[:, None], log_odds(belief, _FLOOR)
    familiar = belief[:, :known].sum(1, keepdims=True)
    overlap[:, :known] += familiar * more_overlap
    odds[:, :known] += familiar * more_odds
    return ClassScores(np.clip(overlap, 0, 1), belief, class_shares(odds, 1))
