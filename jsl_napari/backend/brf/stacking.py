"""The first rounds from strokes: a weak learner of each kind, with their steps found together.

Strokes are too few for a greedy search: whichever kind of learner won the first round by chance
would shape all later ones. So each kind is fitted to the labels on its own, and F starts as a
weighted mean of them all, with the weights that suit the held-out strokes best. A kind that has
nothing to say gets no weight, so adding features does no harm.

Wolpert, "Stacked generalization", Neural Networks, 1992.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize, special

from jsl_napari.backend.brf.priors import estimated_shares, prior_odds
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.brf.scale_limits import ScaleLimit, unlimited
from jsl_napari.backend.brf.stroke_weights import weigh_strokes
from jsl_napari.backend.brf.weak_learners import (
    RAW_PENALTY,
    NetworkCandidate,
    fit_ensembles,
    kinds_of_network,
)
from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.examples import FOLDS
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.features.tables import ON_GRID, Reads
from jsl_napari.backend.numerics.loss import best_steps, class_shares, loss

_USUAL: dict[Reads, float] = {
    "pixels": 0.45,
    "voxels": 0.45,
    "regions": 0.15,
    "tokens": 0.25,
    "levels": 0.45,
}
"""The weight that each kind has where held-out strokes say little."""
_PULL, _TIE = 0.02, 0.3
"""The penalties on a kind's weight for leaving the usual one, and for differing between classes."""
_BREADTHS, _GRID_SHARES = (0.45, 0.85), (0.12, 1)
"""Between these breadths of a class, the most weight that learners on the grid may have rises
between these shares. Vessels and membranes have about 0.4, nuclei 0.7 and the sky 0.9."""
_FAINT = 0.05
"""Added to both terms of the breadth, so that a class that filters cannot find counts as broad."""
_LEAST_STEP = 0.04
"""A kind with less of any class's weight is left out, which saves its time at inference."""
_LEAST_RAW_GAIN = 0.02
"""The loss that raw brightness must remove besides `RAW_PENALTY`, which means little near zero."""
_PILOT_EFFORT, _PILOT_SHARPNESS = 0.22, 3
"""The share of the usual steps that the pilot takes, too few to fit the hardest strokes; and the
factor that makes up for its timid log-odds."""
_SHARES_POWER = 0.5
"""The networks are fitted with the classes' shares to this power: with 1 they would ignore rare
classes, and with 0 spend themselves on them. The prior makes up the rest."""
_MAX_SCORED = 6000
"""The most samples on which the weights are chosen."""


@dataclass(frozen=True)
class Stack:
    """Weak learners that were each fitted alone, and their weights."""

    candidates: list[NetworkCandidate]
    steps: Floats
    """(kinds, K), which sum to 1 for each class."""
    likelihood: Floats
    """(len(samples.anywhere), K) their beliefs, were all classes equally common. Rows sum to 1."""


def stacking_weights(outputs: Floats, y: Floats, weight: Floats, usual: Floats) -> Floats:
    """The (kinds, K) factors of (kinds, S, K) held-out outputs whose sum has the least loss.

    The loss is the softmax's, with each class's share of `weight` as its prior, plus the penalties.
    """
    kinds, _, classes = outputs.shape
    weight = weight / weight.sum()
    bias = np.log(weight @ y + 1e-6)

    def penalised_loss(flat: Floats) -> tuple[float, Floats]:
        factors = flat.reshape(kinds, classes)
        logs = special.log_softmax(np.einsum("nsk,nk->sk", outputs, factors) + bias, 1)
        gradient = np.einsum("nsk,sk->nk", outputs, (np.exp(logs) - y) * weight[:, None])
        mean = factors.mean(1, keepdims=True)
        away, apart = mean - usual[:, None], factors - mean
        penalty = _PULL * (away**2).sum() + _TIE * (apart**2).sum() / classes
        gradient += 2 * (_PULL * away + _TIE * apart) / classes
        return float(penalty - weight @ (logs * y).sum(1)), gradient.ravel()

    start, bounds = usual.repeat(classes), [(0, None)] * (kinds * classes)
    best = optimize.minimize(penalised_loss, start, jac=True, bounds=bounds, tol=1e-5)
    return np.reshape(best.x, (kinds, classes))


def _even_beliefs(outputs: Floats, steps: Floats) -> Floats:
    """The (N, K) beliefs of (kinds, N, K) outputs, were all classes equally common."""
    return class_shares(np.einsum("nsk,nk->sk", outputs, steps) - np.log(steps.shape[1] - 1), 1)


def _held_out(candidate: NetworkCandidate, rows: Ints) -> Floats:
    """The (rows, K) output at some samples, each from the member that never saw it."""
    return candidate.at_samples[candidate.samples.fold[rows], rows]


def _loss_alone(candidate: NetworkCandidate, rows: Ints, prior: Floats) -> float:
    """The held-out loss of a class, on average, if this were the only weak learner."""
    y, weight = candidate.samples.y[rows], candidate.samples.weight[rows]
    gains = best_steps(prior, _held_out(candidate, rows), y, weight)[1]
    return float((loss(prior, y, weight) - gains).mean())


def _breadth(candidate: NetworkCandidate) -> Floats:
    """For each class, how much of the surroundings of its strokes is of that class: about 0 to 1.

    It is a pixel learner's belief in the 3 x 3 nodes around the strokes, over that on the strokes,
    both less that on other classes' strokes. Noise in the beliefs raises all three alike.
    """
    samples, ones = candidate.samples, np.ones((1, candidate.samples.y.shape[1]), np.float32)
    on = _even_beliefs(_held_out(candidate, np.arange(len(samples.y)))[None], ones)
    nodes = _even_beliefs(candidate.at_nodes()[None], ones)
    for image in samples.images:
        image.on_grid(nodes)[:] = ndimage.uniform_filter(image.on_grid(nodes), 3, axes=(-3, -2))
    own, other = (mask * samples.weight[:, None] for mask in (samples.y, 1 - samples.y))
    around, inside, outside = (
        (beliefs * weight).sum(0) / (weight.sum(0) + 1e-9)
        for beliefs, weight in ((nodes[samples.node], own), (on, own), (on, other))
    )
    return (np.maximum(around - outside, 0) + _FAINT) / (np.maximum(inside - outside, 0) + _FAINT)


def _cut_for_thin_classes(pixels: NetworkCandidate, coarse: Floats, fine: Floats) -> Floats:
    """The (K,) factors that hold the `coarse` steps, those on the grid, to what each class allows.

    Strokes on the background seldom run beside a vessel, so held-out strokes do not object to a
    learner that paints all its surroundings too. Of two classes, the thinner speaks for both. A
    class that cannot be held out counts as broad, since a memorised stroke would look thin.
    """
    breadth = np.where(pixels.samples.checked, _breadth(pixels), 1)
    most = np.interp(breadth.min() if len(breadth) == 2 else breadth, _BREADTHS, _GRID_SHARES)
    return np.minimum(fine.sum(0) * most / (coarse.sum(0) * (1 - most) + 1e-9), 1)


def _fit_stack(
    samples: Samples,
    kinds: list[Reads],
    limits: list[ScaleLimit],
    seed: int,
    effort: float,
    shares: Floats | None = None,
) -> Work[Stack]:
    """Fit a network of each of the `kinds`, with `effort` times the usual steps, and weigh them."""
    classes = samples.y.shape[1]
    odds = np.tile(prior_odds(samples), (FOLDS, len(samples.y), 1))
    yield Snapshot("Weighing features", 0, 1)
    ensembles = fit_ensembles(kinds, samples, odds, seed, limits, effort, shares)
    fitted = dict(zip(kinds, ensembles, strict=True))
    rows = np.arange(0, len(samples.y), len(samples.y) // _MAX_SCORED + 1)
    if "levels" in fitted:
        rivals: tuple[Reads, Reads] = "levels", "voxels" if "voxels" in fitted else "pixels"
        raw, plain = (_loss_alone(fitted[kind], rows, odds[0, rows]) for kind in rivals)
        if raw > (1 - RAW_PENALTY) * plain - _LEAST_RAW_GAIN:
            del fitted["levels"]
    candidates, usual = [*fitted.values()], np.array([_USUAL[kind] for kind in fitted])
    allowed = np.array([unlimited(limits, classes) | (kind == "pixels") for kind in fitted])
    anywhere = np.array([*in_threads(NetworkCandidate.anywhere, candidates)])
    steps = usual[:, None] * allowed

    def likelihood(steps: Floats) -> Floats:
        return _even_beliefs(anywhere, steps / steps.sum(0))

    if len(candidates) > 1:
        outputs = np.array([_held_out(own, rows) for own in candidates]) * allowed[:, None]
        weight = samples.with_shares(likelihood(steps).mean(0)).weight[rows]
        # Where no kind passes the held-out test, the strokes must still be learned.
        steps = 0.01 * steps + stacking_weights(outputs, samples.y[rows], weight, usual) * allowed
        on_grid = np.array([kind in ON_GRID for kind in fitted])
        steps[on_grid] *= _cut_for_thin_classes(fitted["pixels"], steps[on_grid], steps[~on_grid])
    return Stack(candidates, steps / steps.sum(0), likelihood(steps))


def _weightiest(stack: Stack, most: int) -> list[tuple[NetworkCandidate, Floats]]:
    """At most `most` learners that are worth their time, each with its (K,) steps."""
    order = np.argsort(-stack.steps.sum(1))[:most]
    kept = order[stack.steps[order].max(1) >= _LEAST_STEP]
    steps = (stack.steps[kept] / np.maximum(stack.steps[kept].sum(0), 1e-6)).astype(np.float32)
    return [(stack.candidates[n], own) for n, own in zip(kept, steps, strict=True)]


def stack_learners(
    samples: Samples, limits: list[ScaleLimit], most: int, seed: int
) -> Work[tuple[Samples, list[tuple[NetworkCandidate, Floats]]]]:
    """Weigh the samples by what their strokes stand for, and find the first `most` weak learners.

    The weights come from a pilot stack. The classes' shares come from the final one.
    """
    classes, volumes = samples.y.shape[1], "voxels" in samples.columns
    kinds = kinds_of_network(samples, unlimited(limits, classes))
    even = samples.with_shares(np.ones(classes))
    stack = yield from _fit_stack(even, kinds, limits, seed, _PILOT_EFFORT)
    outputs = np.array([candidate.at_samples.mean(0) for candidate in stack.candidates])
    beliefs = _even_beliefs(outputs, _PILOT_SHARPNESS * stack.steps)
    samples = weigh_strokes(samples, beliefs, stack.likelihood)
    if most:
        kinds = [candidate.reads for candidate in stack.candidates]
        shares = estimated_shares(stack.likelihood, volumes)
        uneven = samples.with_shares(shares**_SHARES_POWER)
        stack = yield from _fit_stack(uneven, kinds, limits, seed, 1, shares if volumes else None)
    return samples.with_shares(estimated_shares(stack.likelihood, volumes)), _weightiest(
        stack, most
    )
