"""Limits on the scale of the features from which a class is learned, against overfitting.

A few strokes can always be told apart by their surroundings, and the held-out loss does not show
it: a lone stroke cannot be held out, and two in one region share their neighbours. So the simplest
features that suffice are used. Where a pixel's own colour, smoothed no more than its noise needs,
tells a class from the others, that class is learned from it alone: not from region features,
coarser filters or context.

The test is a Gaussian naive Bayes classifier, which is too simple to memorise strokes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Bools, Floats, Ints

_SCALES = 1, 2, 3, 6
"""The coarsest filter of each trial, in pixels. They admit the first four octaves in turn."""
_FEW_MISTAKES, _MOST_MISTAKES = 0.01, 0.05
"""The share of a class that filters may miss or claim wrongly. The second is for a class that
cannot be held out, if no trial does much better."""
_LEAST_SEPARATION = 0.15
"""The least share of a filter's variance that lies between the classes, for it to be used."""
_LEAST_VARIANCE = 0.02**2
"""Added to the variance within a class, where that over the images is 1."""
_CLUSTERED = 0.8
"""Of the nodes within six standard deviations of a class, the share that must lie within two.
Short strokes on a shaded image are also uniform, but its colours run on past theirs. Fundus
photographs give up to 0.6, and uniform regions nearly 1.
"""
_MAX_SAMPLES, _MAX_NODES = 400, 1000
"""The most samples of each class, and nodes of the images, that are tested. They bound the time."""


@dataclass(frozen=True)
class ScaleLimit:
    """A (K,) mask of classes, and a (d,) mask of the filters that suffice for them."""

    classes: Bools
    columns: Bools
    spread: Floats
    """Each column's standard deviation."""
    gap: float
    """The least distance between one of their means and another class's, in units of `spread`."""


def unlimited(limits: Sequence[ScaleLimit], classes: int) -> Bools:
    """(K,) the classes that may read all features."""
    return np.asarray(sum((limit.classes for limit in limits), np.zeros(classes)) == 0)


def _gaussians(x: Floats, truth: Ints) -> tuple[Floats, Floats]:
    """(K, D) means and variances of (S, D) samples."""
    groups = [x[truth == k] for k in range(truth.max() + 1)]
    variances = np.array([group.var(0) for group in groups]) + _LEAST_VARIANCE
    return np.array([group.mean(0) for group in groups]), variances


def _distances(x: Floats, means: Floats, variances: Floats) -> Floats:
    """(K, S) squared distances from each Gaussian, in its own standard deviations."""
    return np.array([((x - m) ** 2 / v).sum(1) for m, v in zip(means, variances, strict=True)])


def _mistakes(x: Floats, truth: Ints, half: Bools) -> Floats:
    """Each class's misses plus false positives, as shares, when each half labels the other."""
    guess = np.empty_like(truth)
    for training in (half, ~half):
        means, variances = _gaussians(x[training], truth[training])
        variances = (variances + variances.mean(0)) / 2
        costs = _distances(x[~training], means, variances) + np.log(variances).sum(1, keepdims=True)
        guess[~training] = costs.argmin(0)
    sizes = np.bincount(truth)
    wrong = (guess != truth) / sizes[truth]
    return np.add(np.bincount(truth, wrong), np.bincount(guess, wrong, len(sizes)), dtype=float)


def _smoothings(means: Floats, fine: Bools) -> Bools:
    """The columns that are smoothed copies of a `fine` one: their (K, D) class means agree."""
    same = np.zeros(len(fine), bool)
    for own in means.T[fine]:
        same |= np.abs(means.T - own).mean(1) < 0.25 * own.std()
    return same


def find_scale_limits(samples: Samples) -> list[ScaleLimit]:
    """Group the classes that smoothed colours suffice for, by the coarsest scale that they need.

    The list is empty if no fine filter separates the classes, or if the images' colours do not form
    clusters around those of the classes.
    """
    members = [np.flatnonzero(own) for own in samples.y.T]
    if min(map(len, members)) < 2:
        return []
    members = [own[:: len(own) // _MAX_SAMPLES + 1] for own in members]
    members = [own[np.argsort(samples.node[own], kind="stable")] for own in members]
    half = np.concatenate([np.arange(len(own)) < len(own) // 2 for own in members])
    rows, columns = np.concatenate(members), slice(*samples.columns["pixels"])
    x, truth = samples.details[rows, columns], samples.y[rows].argmax(1)
    some = np.random.default_rng(0).permutation(len(samples.node_details))[:_MAX_NODES]
    anywhere, scales = samples.node_details[some, columns], np.array(samples.scales[columns])
    spread = np.maximum(np.maximum(anywhere.std(0), x.std(0)), 1e-4)
    x, anywhere = x / spread, anywhere / spread
    means, variances = _gaussians(x, truth)
    separating = means.var(0) > _LEAST_SEPARATION * (means.var(0) + variances.mean(0))
    if not (fine := separating & (scales <= _SCALES[0])).any():
        return []
    distance = _distances(anywhere[:, fine], means[:, fine], variances[:, fine]).min(0) / fine.sum()
    if np.count_nonzero(distance < 2**2) < _CLUSTERED * np.count_nonzero(distance < 6**2):
        return []
    smoothed = _smoothings(means * spread, fine)
    trials = [smoothed & (scales <= scale) for scale in _SCALES]
    mistakes = np.array([_mistakes(x[:, used], truth, half) for used in trials])
    most = np.where(samples.checked, _FEW_MISTAKES, _MOST_MISTAKES)
    enough = mistakes <= np.clip(1.5 * mistakes.min(0), _FEW_MISTAKES, most)
    needed = np.where(enough.any(0), enough.argmax(0), -1)
    limits = []
    for trial in np.unique(needed[needed >= 0]):
        classes, used = needed == trial, trials[trial]
        gaps = np.linalg.norm(means[classes][:, None, used] - means[:, used], axis=2)
        limits.append(ScaleLimit(classes, used, spread, float(np.sort(gaps)[:, 1].min())))
    return limits
