"""The distribution of equation 2 beyond its mode: marginals, log Z and samples.

Within a tiling, labels are approximated by mean field, which starts from the best labeling.
"""

import numpy as np
from scipy.special import softmax, xlogy

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.compute import kernel
from jsl_napari.backend.jsl.inference import Solution
from jsl_napari.backend.jsl.potentials import Weights

_PASSES = 2
_PROPOSALS = 200


@kernel
def _mean_field(unary: Floats, together: Floats, bounds: Ints, members: Ints, q: Floats) -> None:
    classes = unary.shape[1]
    counts, field = np.empty(classes), np.empty(classes)
    for t in range(len(bounds) - 1):
        counts[:] = q[bounds[t] : bounds[t + 1]].sum(0)
        for _ in range(_PASSES):
            for i in range(bounds[t], bounds[t + 1]):
                for k in range(classes):
                    counts[k] -= q[i, k]
                for k in range(classes):
                    field[k] = unary[members[i], k]
                    for other in range(classes):
                        field[k] += together[k, other] * counts[other]
                peak, total = field.max(), 0.0
                for k in range(classes):
                    field[k] = np.exp(field[k] - peak)
                    total += field[k]
                for k in range(classes):
                    q[i, k] = field[k] / total
                    counts[k] += q[i, k]


def label_marginals(solution: Solution, weights: Weights) -> Floats:
    """(members, K): the chance of each label for each segment, given its tiling."""
    cliques, q = solution.tiled.cliques, np.eye(solution.unary.shape[1])[solution.labels]
    _mean_field(solution.unary, weights.together, cliques.bounds, cliques.members, q)
    return q


@kernel
def _add_by_chance(bounds: Ints, members: Ints, chances: Floats, q: Floats, out: Floats) -> None:
    for t, chance in enumerate(chances):
        for i in range(bounds[t], bounds[t + 1]):
            for k in range(q.shape[1]):
                out[members[i], k] += chance * q[i, k]


def segment_marginals(solution: Solution, q: Floats, temperature: float) -> Floats:
    """(S, K): the chance that a segment is in the tiling and has each label."""
    cliques, marginals = solution.tiled.cliques, np.zeros(solution.unary.shape)
    _add_by_chance(
        cliques.bounds, cliques.members, solution.probabilities(temperature), q, marginals
    )
    return marginals


def log_partitions(solution: Solution, weights: Weights, q: Floats) -> Floats:
    """For each tiling, the mean-field lower bound on log sum_l exp F(l, t)."""
    cliques = solution.tiled.cliques
    own = (q * (solution.unary[cliques.members] - q @ weights.together / 2) - xlogy(q, q)).sum(1)
    counts = np.add.reduceat(q, cliques.bounds[:-1])
    pairs = (counts @ weights.together * counts).sum(1) / 2
    layout = solution.tiled.tiling_terms @ weights.beta
    return np.add.reduceat(own, cliques.bounds[:-1]) + pairs + layout


def draw(solution: Solution, weights: Weights, rng: np.random.Generator) -> tuple[int, Ints, float]:
    """A tiling, its labels and their score, sampled from equation 2 over the sampled tilings.

    Mean field proposes many configurations, and one is kept by its importance weight.
    """
    tiled, q = solution.tiled, label_marginals(solution, weights)
    chances = softmax(log_partitions(solution, weights, q))
    drawn, importance, theta = [], [], weights.vector
    for t in rng.choice(len(chances), _PROPOSALS, p=chances):
        own = q[tiled.cliques.span(t)]
        labels = (own.cumsum(1) > rng.random((len(own), 1))).argmax(1)
        drawn.append((int(t), labels, float(tiled.features(t, labels) @ theta)))
        proposed = np.log(chances[t]) + np.log(own[np.arange(len(own)), labels]).sum()
        importance.append(drawn[-1][2] - proposed)
    return drawn[rng.choice(_PROPOSALS, p=softmax(importance))]
