"""The distribution of equation 2 beyond its mode: log Z and samples.

Within a tiling, labels are approximated by mean field.
"""

import numpy as np
from scipy.special import softmax, xlogy

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.jsl.inference import Solution
from jsl_napari.backend.jsl.potentials import Weights

_PROPOSALS, _FEWEST = 200, 20


def log_partitions(solution: Solution, weights: Weights, q: Floats) -> Floats:
    """For each tiling, the mean-field lower bound on log sum_l exp F(l, t)."""
    cliques = solution.tiled.cliques
    own = (q * (solution.unary[cliques.members] - q @ weights.together / 2) - xlogy(q, q)).sum(1)
    counts = np.add.reduceat(q, cliques.bounds[:-1])
    pairs = (counts @ weights.together * counts).sum(1) / 2
    layout = solution.tiled.tiling_terms @ weights.beta
    return np.add.reduceat(own, cliques.bounds[:-1]) + pairs + layout


def draw(
    solution: Solution, weights: Weights, rng: np.random.Generator, zones: int = 1
) -> tuple[int, Ints, float]:
    """A tiling, its labels and their score, sampled from equation 2 over the sampled tilings.

    Mean field proposes many configurations, and one is kept by its importance weight. It proposes
    fewer for each where an image has many `zones`.
    """
    tiled, q = solution.tiled, solution.q
    chances = softmax(log_partitions(solution, weights, q))
    drawn, importance, theta = [], [], weights.vector
    for t in rng.choice(len(chances), max(_PROPOSALS // zones, _FEWEST), p=chances):
        own = q[tiled.cliques.span(t)]
        labels = (own.cumsum(1) > rng.random((len(own), 1))).argmax(1)
        drawn.append((int(t), labels, float(tiled.features(t, labels) @ theta)))
        proposed = np.log(chances[t]) + np.log(own[np.arange(len(own)), labels]).sum()
        importance.append(drawn[-1][2] - proposed)
    return drawn[rng.choice(len(drawn), p=softmax(importance))]
