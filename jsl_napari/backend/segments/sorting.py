"""Sorting whole objects into classes that look alike from close by: by size, shape and texture.

No pixel can tell whether its cell is large or long. So the beliefs of such classes are pooled and
cut into parts, and each part is scored as a whole, by nearest shrunken centroids (Tibshirani et
al., 2002), which need only a few examples. Those scores then share out the pooled belief.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc, softmax

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.geometry import smoothed
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.labels import UNKNOWN, most_probable
from jsl_napari.backend.numerics.loss import class_shares, log_odds, logistic
from jsl_napari.backend.segments.gestalt import form
from jsl_napari.backend.segments.grain import Grain, learn_grain
from jsl_napari.backend.segments.superpixels import WHOLE_IMAGE, superpixels

_POOLED = np.array([False, True])
"""Of the other classes and the pooled ones, those that form objects."""
_TEXTURES = 1.0, 3.0
"""The sigmas in pixels between which fine and coarse texture are measured."""
_RIM = 2.0
"""The sigma in pixels by which an object's rim is told from its inside."""
_SHRINKAGE = 1.5
"""A class's mean of a feature counts by what exceeds so many standard errors from the others'."""
_USUAL_SPREAD, _USUAL_COUNT = 0.5, 2
"""A class's spread is drawn towards this share of all objects' spread, as if by so many more."""
_SLIGHT = 0.03
"""The least spread of any feature. They are shares or logarithms, so this is about 3%."""
_FEWEST = 2
"""The whole examples that each class needs, so that one can be left out."""
_SEPARATE = 0.95
"""This share of each class's labels must lie in objects of that class. With less, the classes are
pieces of one object, as the chambers of a heart are, or a cell and its mitochondria."""
_RIGHT, _BY_CHANCE = 0.8, 0.1
"""A sorter must get this share of left-out examples right, and be that unlikely to by chance.
Each class counts alike in the share."""
_GAIN = 0.05
"""It must also get so much more right than the beliefs do on the same examples' pixels."""
_ALIKE = 2.0
"""Classes look alike if their mean colours lie within so many standard deviations. Others may well
be pieces of one object, as a nucleus and its cytoplasm are, and are left to the beliefs."""


@dataclass(frozen=True)
class Sorter:
    """Tells M classes apart by whole objects."""

    classes: Ints
    """(M,) their indices."""
    grain: Grain
    """That of the other classes, and of these together."""
    weights: Floats
    """(D + 1, M) for an object's features and a constant."""

    def __post_init__(self) -> None:
        if self.weights.shape[1:] != self.classes.shape or len(self.grain.necks) != 2:
            raise ValueError("the parts of a sorter do not fit together")

    def sort(self, odds: Floats, appearance: Floats, aspect: float) -> None:
        """Give each object its class in the (K, ...) log-odds, in place."""
        beliefs = class_shares(odds, 0)
        parts = _Parts.of(beliefs, appearance, self.classes, self.grain, aspect)
        inside = parts.pooled[parts.ids]
        chances = softmax(_scores(self.weights, parts.features), 1).T.astype(np.float32)
        total = np.sum([logistic(odds[k][inside]) for k in self.classes], 0).clip(0, 1)
        for k, own in zip(self.classes, chances, strict=True):
            odds[k][inside] = log_odds(total * own[parts.ids[inside]])


def sorted_odds(
    sorters: Sequence[Sorter], odds: Floats, appearance: Floats, aspect: float
) -> Floats:
    """The (K, ...) log-odds after every sorter. Without any, they are the same array."""
    odds = odds.copy() if sorters else odds
    for sorter in sorters:
        sorter.sort(odds, appearance, aspect)
    return odds


@dataclass(frozen=True)
class _Parts:
    """The n parts of an image's beliefs, when some classes are pooled."""

    ids: Ints
    """A map of their numbers."""
    pooled: Bools
    """(n,) True for those of the pooled classes."""
    whole: Bools
    """(n,) True for those that the image's edge does not cut."""
    features: Floats
    """(n, D) size, shape, mean appearance, texture, and the pooled classes' shares of belief."""

    @classmethod
    def of(
        cls, beliefs: Floats, appearance: Floats, classes: Ints, grain: Grain, aspect: float
    ) -> "_Parts":
        two, grid = _pooling(beliefs, classes), Grid(beliefs.shape[1:], aspect)
        found = grain.components(two, _POOLED, aspect)
        levels = [np.ascontiguousarray(appearance[..., 0])]
        levels += [smoothed(levels[0], sigma, grid.voxel) for sigma in _TEXTURES]
        # An object's outline would pass for texture, so its rim counts for little.
        inner = smoothed((two[1] > two[0]).astype(np.float32), _RIM, grid.voxel)[..., None] ** 8
        texture = np.abs(np.diff(np.stack(levels, -1)))
        looks = np.concatenate([appearance, texture * inner, inner], -1)
        shares = np.vstack([two, beliefs[classes]])
        ids, graph = superpixels(found.parts, looks, shares, found, None, WHOLE_IMAGE, aspect)
        outline = np.bincount(graph.tails, graph.length, len(graph)) + graph.frame
        _, _, solidity, elongation = form(graph.area, graph.moments, grid.voxel)
        features = np.c_[
            np.log(grid.section(graph.area)),
            np.log(outline / graph.breadth(graph.area)),
            solidity,
            np.sqrt(np.abs(elongation)),
            graph.colour[:, :-3],
            np.log(graph.colour[:, -3:-1] / (graph.colour[:, -1:] + 1e-20) + 1e-4),
            graph.belief[:, 3:] / (graph.belief[:, 1:2] + 1e-6),
        ]
        return cls(ids, graph.belief[:, 1] > graph.belief[:, 0], graph.frame == 0, features)


def _pooling(beliefs: Floats, classes: Ints) -> Floats:
    """(2, ...) the greatest belief in any other class, and the sum of those in the `classes`."""
    return np.stack([np.delete(beliefs, classes, 0).max(0), beliefs[classes].sum(0)])


def _scores(weights: Floats, features: Floats) -> Floats:
    return features @ weights[:-1] + weights[-1]


@dataclass(frozen=True)
class Labelled:
    """A training image: its (K, ...) held-out beliefs, its appearance, and its class indices."""

    beliefs: Floats
    appearance: Floats
    labels: Ints


def learn_sorters(
    images: Sequence[Labelled], sortable: Bools, walled: bool, aspect: float
) -> tuple[Sorter, ...]:
    """A sorter for each group of `sortable` classes that only whole objects tell apart.

    If the images are `walled`, their objects are cells between walls.
    """
    pairs = np.array([*combinations(np.flatnonzero(sortable), 2)], int).reshape(-1, 2)
    pairs = pairs[_look_alike(images)[*pairs.T]]
    links = sparse.coo_array((np.ones(len(pairs)), pairs.T), (len(sortable),) * 2)
    group = connected_components(links, directed=False)[1]
    groups = (np.flatnonzero(group == own) for own in np.unique(group[pairs]))
    # An object needs something around it.
    found = (_learn_sorter(images, own, walled, aspect) for own in groups if len(own) < len(group))
    return tuple(sorter for sorter in found if sorter is not None)


def _look_alike(images: Sequence[Labelled]) -> Bools:
    """(K, K): whether two classes have about the same colours where they are labelled."""
    count = len(images[0].beliefs)
    kinds = np.concatenate([own.labels[own.labels != UNKNOWN] for own in images])
    colours = np.vstack([own.appearance[own.labels != UNKNOWN] for own in images])
    sizes = np.bincount(kinds, minlength=count)[:, None]
    means, squares = (
        np.transpose([np.bincount(kinds, plane**power, count) for plane in colours.T])
        / np.maximum(sizes, 1)
        for power in (1, 2)
    )
    variances = (squares - means**2).sum(1)
    apart = ((means[:, None] - means) ** 2).sum(2)
    return (apart <= _ALIKE**2 * (variances[:, None] + variances) / 2) & (sizes * sizes.T > 0)


def _learn_sorter(
    images: Sequence[Labelled], classes: Ints, walled: bool, aspect: float
) -> Sorter | None:
    """A sorter of these classes, if it is right on left-out examples and the beliefs are not."""
    pooled = [_pooling(image.beliefs, classes) for image in images]
    grain = learn_grain(pooled, [None] * len(images), _POOLED, walled, aspect)
    columns = []
    for image in images:
        parts = _Parts.of(image.beliefs, image.appearance, classes, grain, aspect)
        believed, size = most_probable(image.beliefs[classes]), len(parts.pooled)
        marks = [np.bincount(parts.ids[image.labels == k], minlength=size) for k in classes]
        votes = [np.bincount(parts.ids[believed == m], minlength=size) for m in range(len(classes))]
        own = parts.features, parts.whole, np.transpose(marks), np.transpose(votes)
        columns.append([column[parts.pooled] for column in own])
    features, whole, marked, voted = map(np.concatenate, zip(*columns, strict=True))
    # The edge of the image hides an object's size and shape.
    kind, known = marked.argmax(1), marked.any(1) & whole
    x, y, counts = features[known], kind[known], np.bincount(kind[known], minlength=len(classes))
    in_own = np.bincount(kind, marked.max(1), len(classes))
    if counts.min() < _FEWEST or (in_own < _SEPARATE * marked.sum(0)).any():
        return None
    rows, spread = np.arange(len(y)), features.std(0)
    guesses = [_scores(_fit(x[rows != i], y[rows != i], spread), x[i]).argmax() for i in rows]
    marked, voted = (own[known] / own[known].sum(1, keepdims=True) for own in (marked, voted))
    right, by_pixels = (
        np.average(own, weights=1 / counts[y]) for own in (marked[rows, guesses], voted[rows, y])
    )
    chance = bdtrc(round(marked[rows, guesses].sum()) - 1, len(y), counts.max() / len(y))
    if right < max(_RIGHT, by_pixels + _GAIN) or chance > _BY_CHANCE:
        return None
    return Sorter(classes, grain, _fit(x, y, spread))


def _fit(x: Floats, y: Ints, spread: Floats | float) -> Floats:
    """The (D + 1, M) weights of nearest shrunken centroids, with every class equally likely.

    `spread` is each feature's standard deviation over all objects, labelled or not.
    """
    counts = np.bincount(y)
    means = np.array([x[y == m].mean(0) for m in range(len(counts))])
    squares = ((x - means[y]) ** 2).sum(0) + _USUAL_COUNT * (_USUAL_SPREAD * spread) ** 2
    variance = squares / (len(y) - len(counts) + _USUAL_COUNT) + _SLIGHT**2
    middle = means.mean(0)
    errors = np.sqrt(variance * (1 - 1 / len(counts)) / counts[:, None])
    apart = np.sign(means - middle) * np.maximum(np.abs(means - middle) - _SHRINKAGE * errors, 0)
    slopes = apart / variance
    return np.vstack([slopes.T, -(slopes * (middle + apart / 2)).sum(1)])
