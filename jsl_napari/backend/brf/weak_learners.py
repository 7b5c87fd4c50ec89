"""Networks as weak learners f, beside the paper's patches. Each reads one group of features.

Where equation 7 fits f to a second-order expansion of the loss, a network is fitted to the loss
(equation 4) itself. There is one for each fold, so that every training pixel has a held-out output.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Protocol

import numpy as np

from jsl_napari.backend.brf.rounds import Round
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.brf.scale_limits import ScaleLimit, unlimited
from jsl_napari.backend.brf.whitening import WHITENING, Targets, Whitened
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import in_threads, run_in_parallel
from jsl_napari.backend.features.tables import ON_GRID, Reads
from jsl_napari.backend.numerics.loss import logistic
from jsl_napari.backend.numerics.mlp import Ensemble, Network, Recipe, fit_network
from jsl_napari.backend.numerics.simd import WIDTH

RAW_PENALTY = 0.2
"""Raw brightness seldom carries over to new images, so it must remove this much more loss."""
LEAST_REGIONS = 100
"""With labels in fewer cells than this, a network on region features would only memorise them."""
_DRAWN = 20_000
"""From strokes: the samples that are drawn by weight, for a network to be fitted to."""
_BATCH = 4096
"""The nodes that a thread evaluates at a time."""
_ENOUGH_PLACES, _ENOUGH_STROKES, _COARSE_PENALTY = 250, 48, 5
"""Coarse filters are scaled down until so many nodes have labels or there are so many strokes, and
this is how strongly. More gives sharper borders from a few strokes, and less use of texture."""
_FEW_PLANES = 0.35
"""Filters in 3D are always scaled down by this share of that, since strokes lie on a few planes."""
_GAP = 2.5
"""Classes with a scale limit are stretched this many standard deviations apart, so that the noise
of training centres their border without blurring it."""
_FEW_FILTERS = 120
"""Five channels have more. Most are then apt to be noise, so the features are screened first."""
_SCREEN, _SCREENED_ON = 0.3, 2000
"""Screening keeps features with this share of a class's best score, on at most so many samples.
A lower share lets more noise through, and a higher one drops weak cues."""


class Candidate(Protocol):
    """A fitted weak learner, before its step is chosen."""

    @property
    def at_samples(self) -> Floats:
        """(folds, S, K): its output at the samples, from each fold's member."""

    def at_nodes(self) -> Floats:
        """(N, K): its held-out output."""

    def as_round(self, steps: Floats) -> Round:
        """The round that adds it, with a step for each class."""


@dataclass(frozen=True)
class NetworkCandidate:
    """A `Candidate`: an ensemble, with its outputs on the training data."""

    reads: Reads
    ensemble: Ensemble
    samples: Samples
    at_samples: Floats

    def at_nodes(self) -> Floats:
        samples, columns = self.samples, slice(*self.samples.columns[self.reads])
        x = samples.regions if self.reads in ON_GRID else samples.node_details

        def evaluate(start: int) -> Floats:
            rows = slice(start, start + _BATCH)
            return self.ensemble.held_out(x[rows], samples.node_fold[rows], columns.start)

        return np.concatenate(list(in_threads(evaluate, range(0, len(x), _BATCH))))

    def anywhere(self) -> Floats:
        """Its output at the nodes of `Samples.anywhere`, as a new image would get it."""
        samples = self.samples
        x = samples.regions if self.reads in ON_GRID else samples.node_details
        return self.ensemble.mean(x[samples.anywhere], samples.columns[self.reads][0])

    def as_round(self, steps: Floats) -> Round:
        return Round(self.reads, self.ensemble.scaled(steps), self.samples.columns[self.reads][0])


def kinds_of_network(samples: Samples, free: Bools) -> list[Reads]:
    """The groups of features worth a network, given the (K,) classes without a scale limit."""
    enough = len(samples.places) >= LEAST_REGIONS
    kinds = [kind for kind in samples.columns if kind != "regions" or enough]
    return kinds if free.any() else ["pixels"]


def _recipe(reads: Reads, samples: Samples) -> Recipe:
    """A network's hyperparameters. The effort grows as the root of the number of labelled nodes.

    The bounds keep a few strokes from being memorised, and large training sets from taking long.
    Strokes get more noise or a lower rate, so that the hardest of them do not bend the network.
    """
    root, strokes = len(samples.places) ** 0.5, samples.gesture is not None
    if reads in ON_GRID:
        units = int(np.clip(root // 64 * 16, 32, 128))
        steps = int(np.clip(5 * root, 120 if strokes else 60, 2500))
        if reads == "tokens":
            return Recipe(units, steps, 1.8 if strokes else 0.8, rate=0.004)
        return Recipe(units, steps, 0.6, rate=0.015) if strokes else Recipe(units, steps, 0.4)
    noise = float(np.clip(4 / root**0.5, 0.1, 0.55))
    if strokes and reads == "voxels":  # Smoothing along Z has taken out much of their own noise.
        return Recipe(32, int(np.clip(36 * root, 480, 2400)), noise / 2, rate=0.012)
    if strokes:
        return Recipe(32, int(np.clip(18 * root, 240, 1200)), noise, rate=0.012)
    return Recipe(24, int(np.clip(8 * root, 150, 1200)), noise, rate=0.02)


def _scarcity(samples: Samples) -> float:
    """From 1 without any labels, down to 0 with enough of them."""
    strokes = 0 if samples.gesture is None else int(samples.gesture.max()) + 1
    return max(1 - max(len(samples.places) / _ENOUGH_PLACES, strokes / _ENOUGH_STROKES), 0)


def _least_spread(reads: Reads, samples: Samples) -> Floats:
    """The least that each feature is divided by: its spread over the images, not just the labels.

    A few strokes, which lie deep inside their regions, differ most at the coarsest scales, and say
    nothing of where the borders run. So the fewer they are, the more coarse filters are scaled
    down.
    """
    table = samples.regions if reads in ON_GRID else samples.node_details
    columns = slice(*samples.columns[reads])
    spread = table[:: len(table) // 1000 + 1, columns].std(0)
    if reads in ON_GRID:
        return spread
    own = samples.details[:: len(samples.y) // 1000 + 1, columns].std(0)
    coarseness = np.sqrt(np.divide(samples.scales[columns], min(samples.scales))) - 1
    scarcity = max(_scarcity(samples), _FEW_PLANES * (reads == "voxels"))
    return np.maximum(spread, own) * (1 + _COARSE_PENALTY * scarcity * coarseness)


def _screened(x: Floats, odds: Floats, y: Floats, weight: Floats) -> Bools:
    """The columns of (S, D) features that correlate with some class's residuals.

    A column's score is the squared covariance of the residuals with it, plus that with its square,
    for a class that lies in the middle of its range. Scores near a class's best are kept.
    """
    errors = (y - logistic(odds)) * weight[:, None]
    errors -= errors.mean(0)
    standard = (x - x.mean(0)) / (x.std(0) + 1e-4)
    squares = standard**2
    scores = (errors.T @ standard) ** 2 + (errors.T @ squares / (squares.std(0) + 1e-4)) ** 2
    return (scores >= _SCREEN * scores.max(1, keepdims=True)).any(0)


def _fit_on(
    used: Bools, x: Floats, rows: Ints, targets: Targets, recipe: Recipe, seed: int, least: Floats
) -> Network:
    """A network that takes all the columns of `x`, and reads only the `used` ones."""
    net = fit_network(x[:, used], rows, *targets, recipe, seed, least_spread=least[used])
    hidden = np.zeros((len(used), recipe.units), np.float32)
    hidden[used] = net.hidden
    return replace(net, hidden=hidden)


def _drawn_by_weight(samples: Samples, rows: Ints) -> Ints:
    """`_DRAWN` of some samples, each as often as its weight says. Classes keep their shares."""
    y, weight = samples.y[rows], samples.weight[rows]
    factors = samples.weight @ samples.y / np.maximum(weight @ y, 1e-9)
    totals = np.cumsum(weight * (y @ factors), dtype=float)
    return rows[np.searchsorted(totals, (np.arange(_DRAWN) + 0.5) / _DRAWN * totals[-1])]


def fit_ensembles(
    kinds: Sequence[Reads],
    samples: Samples,
    odds: Floats,
    seed: int,
    limits: Sequence[ScaleLimit] = (),
    effort: float = 1,
    shares: Floats | None = None,
) -> list[NetworkCandidate]:
    """For each kind, fit one network for each fold: on the other folds, on top of `odds[fold]`.

    `odds` is (folds, S, K). On the filters, the classes of each of the `limits` get hidden units of
    their own, which read only that limit's columns. `effort` scales the number of steps. Given the
    (K,) `shares` of the classes, the strokes are taken for those of volumes: see `whitening`.
    """

    def prepared(reads: Reads) -> Callable[[int], tuple[Network, Floats]]:
        own = limits if reads == "pixels" else ()
        return _member_fitter(reads, samples, odds, seed, own, effort, shares)

    folds, fitters = range(len(samples.training_masks)), list(in_threads(prepared, kinds))
    fitted = iter(run_in_parallel(*(partial(fit, fold) for fit in fitters for fold in folds)))
    candidates = []
    for reads in kinds:
        members, outputs = zip(*islice(fitted, len(folds)), strict=True)
        candidates.append(NetworkCandidate(reads, Ensemble(members), samples, np.stack(outputs)))
    return candidates


def _member_fitter(
    reads: Reads,
    samples: Samples,
    odds: Floats,
    seed: int,
    limits: Sequence[ScaleLimit],
    effort: float,
    shares: Floats | None,
) -> Callable[[int], tuple[Network, Floats]]:
    """What fits the network that leaves out a fold, and gives its outputs at all the samples."""
    recipe, masks = _recipe(reads, samples), samples.training_masks
    recipe = replace(recipe, steps=int(recipe.steps * effort))
    table = samples.regions if reads in ON_GRID else samples.details
    columns, (near, spread) = slice(*samples.columns[reads]), samples.near
    least, free = _least_spread(reads, samples), unlimited(limits, samples.y.shape[1])
    screening = reads != "tokens" and len(range(*samples.columns["pixels"])) > _FEW_FILTERS
    x, strokes = table[:, columns], samples.gesture is not None
    whiten = strokes and reads in WHITENING and not screening
    whitened = Whitened(reads, samples, least, _scarcity(samples), shares) if whiten else None

    def limited(limit: ScaleLimit, rows: Ints, targets: Targets, seed: int) -> Network:
        stretch, steps = max(_GAP / limit.gap, 1), max(recipe.steps, 300)
        stretched = replace(recipe, units=WIDTH, steps=steps, rate=0.04, stretch=stretch)
        return _fit_on(limit.columns, x, rows, targets, stretched, seed, limit.spread)

    def general(rows: Ints, targets: Targets, seed: int) -> Network:
        if whitened:
            return whitened.fit(rows, targets, recipe, seed)
        if not screening:
            return fit_network(table, rows, *targets, recipe, seed, columns, least)
        some = slice(None, None, len(rows) // _SCREENED_ON + 1)
        used = _screened(x[rows[some]], *(part[some] for part in targets))
        return _fit_on(used, x, rows, targets, recipe, seed, least)

    def member(fold: int) -> tuple[Network, Floats]:
        training: Ints = np.flatnonzero(masks[fold])
        weight = samples.weight[training]
        if strokes:
            training, weight = _drawn_by_weight(samples, training), np.ones(_DRAWN, np.float32)
        rows = samples.node[training] if reads in ON_GRID else training
        given = rows, (odds[fold, training], samples.y[training], weight), seed + fold
        parts = [limited(limit, *given).scaled(limit.classes) for limit in limits]
        net = Network.sum([*parts, general(*given).scaled(free)] if free.any() else parts)
        if reads not in ON_GRID:
            return net, net(table, columns.start)
        return net, spread @ net(near, columns.start)

    return member
