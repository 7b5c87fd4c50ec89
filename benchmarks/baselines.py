"""The two ways of learning that the JSL paper sets against its incremental saddle point."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.jsl.ground_truth import GroundTruth
from jsl_napari.backend.jsl.map_inference import solve
from jsl_napari.backend.jsl.marginals import log_partitions
from jsl_napari.backend.jsl.potentials import PAIR_WEIGHT, Weights
from jsl_napari.backend.jsl.saddle_point import Prior, fit, offenders

Step = tuple[Weights, int]
"""The weights after an iteration, and how many configurations it added."""


def saddle_point(
    examples: Sequence[GroundTruth], start: Weights, incremental: bool, iterations: int
) -> Iterator[Step]:
    """Equation 8's iterations. Unless `incremental`, each forgets what the earlier ones found."""
    weights, prior = start, Prior.around(start, len(examples))
    sets = truths = [np.zeros((1, len(start.vector)))] * len(examples)
    for _ in range(iterations):
        sets = sets if incremental else truths
        found = list(map(partial(offenders, weights), examples, sets))
        sets = [np.vstack(pair) for pair in zip(sets, found, strict=True)]
        weights = start.like(fit(sets, prior, weights.vector))
        yield weights, sum(map(len, found))


def pseudo_likelihood(weights: Weights, example: GroundTruth) -> tuple[float, Floats]:
    """Minus one example's log-likelihood and its gradient, with mean-field marginals for Z."""
    tiled, solution = example.tiled, solve(example.tiled, weights)
    cliques, q = tiled.cliques, solution.q
    logs = log_partitions(tiled, weights, q)
    chances = softmax(logs)
    weighted, counts = q * chances[cliques.owner, None], np.add.reduceat(q, cliques.bounds[:-1])
    unary = np.einsum("ik,ikm->km", weighted, tiled.problem.labelled[cliques.members])
    pairs = ((counts.T * chances) @ counts - weighted.T @ q)[np.triu_indices(q.shape[1], 1)]
    expected = np.concatenate([unary.ravel(), pairs * PAIR_WEIGHT, chances @ tiled.tiling_terms])
    return float(logsumexp(logs) - example.truth @ weights.vector), expected - example.truth


def pseudo_marginal(examples: Sequence[GroundTruth], start: Weights) -> Weights:
    """The pseudo-marginal approximation: inference in every tiling at every step of L-BFGS."""

    def cost(theta: Floats) -> tuple[float, Floats]:
        terms = list(in_threads(partial(pseudo_likelihood, start.like(theta)), examples))
        return sum(value for value, _ in terms), np.sum([slope for _, slope in terms], 0)

    return start.like(Prior.around(start, len(examples)).minimise(cost, start.vector))
