"""The most probable tiling and labeling (equation 6), found as in section 3.

    (l*, t*) = argmax_{l, t} F(l, t)                                                 (6)

`find_tilings` samples at most S tilings with FGTiling. `solve` labels each with TRW-S and scores
it. The one with the highest score is the answer.
"""

from dataclasses import dataclass, field

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.jsl.fgtiling import sample_tilings
from jsl_napari.backend.jsl.marginals import mean_field, over_tilings
from jsl_napari.backend.jsl.potentials import Problem, Tiled, Weights
from jsl_napari.backend.jsl.trws import label_tilings


@dataclass(frozen=True)
class Solution:
    """The best labeling of each tiling of one zone."""

    tiled: Tiled
    unary: Floats
    """(S, K) Phi^l."""
    cooccurrence: Floats
    labels: Ints
    """A class index for each entry of the cliques' members."""
    scores: Floats
    """F of each tiling with that labeling."""
    bounds: Floats
    """No labeling of the tiling scores more than this."""
    _marginals: dict[float, Floats] = field(default_factory=dict)

    def probabilities(self, temperature: float) -> Floats:
        """Equation 2 over these labelled tilings alone, with F divided by `temperature`."""
        chances = np.exp((self.scores - self.scores.max()) / temperature)
        return chances / chances.sum()

    @cached_property
    def q(self) -> Floats:
        """(members, K): the chance of each label for each segment, given its tiling."""
        return mean_field(self.unary, self.cooccurrence, self.tiled.cliques, self.labels)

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
    unary, pairwise, cliques = tiled.problem.unary(weights), weights.cooccurrence, tiled.cliques
    labels, scores, bounds = label_tilings(unary, pairwise, cliques.bounds, cliques.members)
    tiling_scores = tiled.tiling_terms @ weights.beta
    bounds = np.maximum(bounds, scores) + tiling_scores
    return Solution(tiled, unary, pairwise, labels, scores + tiling_scores, bounds)
