"""The learned joint model, and inference with it: from a bag to labelled tilings and marginals.

`Joint.interpret` computes the meta-features, poses one `Problem` for each zone, and solves each.
"""

from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.jsl.graph import consistency_graph
from jsl_napari.backend.jsl.map_inference import Solution, find_tilings, solve
from jsl_napari.backend.jsl.meta_features import ClassScores, Scorer
from jsl_napari.backend.jsl.mixing import Mixing
from jsl_napari.backend.jsl.potentials import (
    UNTRAINED_SEARCH,
    Problem,
    Weights,
    label_features,
    pixel_weights,
    tiling_features,
)
from jsl_napari.backend.numerics.mlp import Network
from jsl_napari.backend.segments.ranking import BagBuilder, Pool


@dataclass(frozen=True)
class Interpretation:
    """A bag, and the labelled tilings of each of its zones."""

    pool: Pool
    scores: ClassScores
    solutions: list[Solution]
    weights: Weights

    def marginals(self, temperature: float) -> Floats:
        """(S, K): the chance that each segment is in the tiling, with each label."""
        marginals = [solution.marginals(temperature) for solution in self.solutions]
        return np.concatenate([self.scores.share[:0], *marginals], dtype=np.float32)

    def covered(self, temperature: float) -> Floats:
        """(K, n): the chance that each superpixel lies in a segment of each class."""
        return np.ascontiguousarray((self.pool.segments.members.T @ self.marginals(temperature)).T)


@dataclass(frozen=True)
class Joint:
    """All that is learned above the beliefs."""

    bag_builder: BagBuilder
    scorer: Scorer
    search: Floats
    """The pre-trained beta under which tilings are sampled."""
    weights: Weights
    mixing: Mixing
    spreading: Network | None = None
    """The network by which a click spreads in a scene; None without enough dense labels."""

    @classmethod
    def untrained(cls, bag_builder: BagBuilder, axes: Floats) -> "Joint":
        """A joint model that makes segments and tilings, and leaves the labels to the beliefs."""
        weights, mixing = Weights.start(len(bag_builder.things)), Mixing(1.0, 0.0, 1.0)
        return cls(bag_builder, Scorer(axes), UNTRAINED_SEARCH, weights, mixing)

    def interpret(self, pool: Pool, forced: Ints, nodes: Floats) -> Interpretation:
        """Tile and label a bag, given the `forced` classes and the region features on the grid."""
        scores = self.scorer(pool, nodes)
        zones = problems(pool, scores, forced, self.bag_builder.by_area)

        def solved(zone: Problem) -> Solution:
            solution = solve(find_tilings(zone, self.search), self.weights)
            solution.marginals(self.mixing.temperature)
            return solution

        return Interpretation(pool, scores, list(in_threads(solved, zones)), self.weights)

    def widened(self, classes: int) -> "Joint":
        """The same model with more classes, which get the mean alpha and no co-occurrence."""
        alpha, cooccurrence = self.weights.alpha, self.weights.cooccurrence
        more = classes - len(alpha)
        alpha = np.vstack([alpha, np.tile(alpha.mean(0), (more, 1))])
        weights = replace(self.weights, alpha=alpha, cooccurrence=np.pad(cooccurrence, (0, more)))
        return replace(self, weights=weights, bag_builder=self.bag_builder.widened(classes))


def problems(pool: Pool, scores: ClassScores, forced: Ints, by_area: bool) -> list[Problem]:
    """The features of equation 3: one problem for each of `pool.segments.spans()`.

    `forced` holds the class that a correction imposes on each segment, or -1.
    """
    graph, segments = pool.graph, pool.segments
    cues = np.stack([np.ones_like(graph.length), pool.strength, graph.contrast], 1)
    cues *= graph.length[:, None]
    weight = segments.members @ (graph.area * pixel_weights(graph, by_area))
    labelled = label_features(weight, scores.overlap, scores.detector, scores.share)
    unlabelled = tiling_features(weight, pool.rank, pool.shapes)

    def in_zone(span: slice) -> Problem:
        table, zone = segments.table(span, graph), segments.zone[span.start]
        links = consistency_graph(table, pool.shapes, span, graph, zone, cues, by_area)
        area = pool.shapes.area[span]
        return Problem(labelled[span], unlabelled[span], area, links, forced[span])

    return list(in_threads(in_zone, segments.spans()))
