"""Inference (section 3): sample tilings, label each, and rank them (equation 6).

Mean field over the labels of each tiling, which starts from its best labeling.

The distribution of equation 2 beyond its mode: log Z and samples.

Within a tiling, labels are approximated by mean field.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax, xlogy

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import cached_property, kernel
from jsl_napari.backend.jsl.fgtiling import Cliques, sample_tilings
from jsl_napari.backend.jsl.potentials import Problem, Tiled, Weights
from jsl_napari.backend.jsl.trws import label_tilings

_PASSES = 2


@kernel
def _mean_field(unary: Floats, together: Floats, bounds: Ints, members: Ints, q: Floats) -> None:
    classes = unary.shape[1]
    counts, field = np.empty(classes), np.empty(classes)
    for t in range(len(bounds) - 1):
        counts[:] = 0
        for i in range(bounds[t], bounds[t + 1]):
            for k in range(classes):
                counts[k] += q[i, k]
        for _ in range(_PASSES):
            for i in range(bounds[t], bounds[t + 1]):
                for k in range(classes):
                    counts[k] -= q[i, k]
                peak, total = -np.inf, 0.0
                for k in range(classes):
                    field[k] = unary[members[i], k]
                    for other in range(classes):
                        field[k] += together[k, other] * counts[other]
                    peak = max(peak, field[k])
                for k in range(classes):
                    field[k] = np.exp(field[k] - peak)
                    total += field[k]
                for k in range(classes):
                    q[i, k] = field[k] / total
                    counts[k] += q[i, k]


def mean_field(unary: Floats, together: Floats, cliques: Cliques, labels: Ints) -> Floats:
    """(members, K): the chance of each label for each segment, given its tiling."""
    q = np.eye(unary.shape[1]).take(labels, 0)
    _mean_field(unary, together, cliques.bounds, cliques.members, q)
    return q


@kernel
def _add_by_chance(bounds: Ints, members: Ints, chances: Floats, q: Floats, out: Floats) -> None:
    for t, chance in enumerate(chances):
        for i in range(bounds[t], bounds[t + 1]):
            for k in range(q.shape[1]):
                out[members[i], k] += chance * q[i, k]


def over_tilings(q: Floats, cliques: Cliques, chances: Floats, segments: int) -> Floats:
    """(S, K): the chance that a segment is in the tiling and has each label."""
    marginals = np.zeros((segments, q.shape[1]))
    _add_by_chance(cliques.bounds, cliques.members, chances, q, marginals)
    return marginals


@dataclass(frozen=True)
class Solution:
    """The best labeling of each tiling of one zone."""

    tiled: Tiled
    unary: Floats
    together: Floats
    labels: Ints
    """A class index for each entry of the cliques' members."""
    scores: Floats
    bounds: Floats
    """No labeling of the tiling scores more than this."""
    _marginals: dict[float, Floats] = field(default_factory=dict)

    def probabilities(self, temperature: float) -> Floats:
        """Equation 2 over these configurations alone."""
        chances = np.exp((self.scores - self.scores.max()) / temperature)
        return chances / chances.sum()

    @cached_property
    def q(self) -> Floats:
        """(members, K): the chance of each label for each segment, given its tiling."""
        return mean_field(self.unary, self.together, self.tiled.cliques, self.labels)

    def marginals(self, temperature: float) -> Floats:
        """(S, K): the chance that a segment is in the tiling and has each label."""
        if temperature not in self._marginals:
            chances, cliques = self.probabilities(temperature), self.tiled.cliques
            self._marginals[temperature] = over_tilings(self.q, cliques, chances, len(self.unary))
        return self._marginals[temperature]


def find_tilings(problem: Problem, search: Floats) -> Tiled:
    """Sample tilings under the pre-trained beta `search`, plus each segment's best label score."""
    unary, pairwise = problem.tiling_potentials(search)
    best = problem.unary(Weights.start(problem.labelled.shape[1])).max(1)
    cliques = sample_tilings(problem.graph.compatible, unary + best, pairwise, problem.area)
    return Tiled(problem, cliques)


def solve(tiled: Tiled, weights: Weights) -> Solution:
    """Label every tiling, and score it by equation 3."""
    unary, cliques = tiled.problem.unary(weights), tiled.cliques
    labels, scores, bounds = label_tilings(unary, weights.together, cliques.bounds, cliques.members)
    layout = tiled.tiling_terms @ weights.beta
    return Solution(
        tiled, unary, weights.together, labels, scores + layout, np.maximum(bounds, scores) + layout
    )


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
