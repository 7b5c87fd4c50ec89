"""The score of a tiling t with a labeling l (equations 3 to 5), linear in theta = (alpha, beta).

    F(l, t) = F^l(l) + F^t(t)                                                        (3)
    F^l(l)  = sum_i Phi^l(s_i, l_i) + sum_{i < j} Psi^l(l_i, l_j)                    (4)
    F^t(t)  = sum_i Phi^t(s_i)      + sum_{i < j that touch} Psi^t(s_i, s_j)         (5)

Phi^l is alpha[l_i] . `label_features`, and Psi^l is the co-occurrence weight of two classes. Phi^t
is beta . `tiling_features`, and Psi^t is beta . the pairwise features of `graph`.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import cached_property, kernel
from jsl_napari.backend.jsl.fgtiling import Cliques
from jsl_napari.backend.jsl.graph import PAIR_TERMS, Graph
from jsl_napari.backend.segments.gestalt import Shapes
from jsl_napari.backend.segments.superpixels import Superpixels

LABEL_TERMS = ("overlap", "detector", "class share", "log share", "bias")
"""The features of Phi^l. The paper has overlap, detector and bias. We add a classifier's shares."""
TILING_TERMS = ("ranked overlap", "area", "outline strength", "inner strength", "size", "count")
"""The features of Phi^t: our own, since the paper does not list FGTiling's."""
UNTRAINED_SEARCH = np.eye(len(TILING_TERMS + PAIR_TERMS))[TILING_TERMS.index("ranked overlap")]
"""The beta under which tilings are sampled until one is learned: the ranker's score alone."""
_SCENE_WEIGHT = 10.0
"""What all of a scene's pixels weigh together, beside the terms that count each segment once."""
_UNIT_OBJECT = 400
"""The area in pixels of an object that weighs 1."""
PAIR_WEIGHT = 0.1
"""The feature of a pair of labels, 1 in the paper. Less holds co-occurrence closer to zero."""
FORBIDDEN = -1e3
"""Phi^l of a label that a correction rules out: finite, so that sums and differences stay so."""


@dataclass(frozen=True)
class Weights:
    """theta: alpha (K, LABEL_TERMS) and co-occurrence (K, K) for labels, and beta for tilings."""

    alpha: Floats
    cooccurrence: Floats
    """Symmetric, with a zero diagonal."""
    beta: Floats
    """TILING_TERMS, then PAIR_TERMS."""

    def __post_init__(self) -> None:
        classes = len(self.alpha)
        shapes = self.alpha.shape, self.cooccurrence.shape, self.beta.shape
        if shapes != ((classes, len(LABEL_TERMS)), (classes, classes), UNTRAINED_SEARCH.shape):
            raise ValueError("the joint weights do not fit together")

    @classmethod
    def start(cls, classes: int) -> "Weights":
        """The paper's starting point: one for the label unaries' meta-features, else zero."""
        alpha = np.tile(np.array(LABEL_TERMS) != "bias", (classes, 1)).astype(float)
        return cls(alpha, np.zeros((classes,) * 2), np.zeros(len(TILING_TERMS + PAIR_TERMS)))

    @cached_property
    def vector(self) -> Floats:
        """The weights in the order of `Tiled.features`."""
        upper = self.cooccurrence[np.triu_indices(len(self.alpha), 1)] / PAIR_WEIGHT
        return np.concatenate([self.alpha.ravel(), upper, self.beta])

    def like(self, vector: Floats) -> "Weights":
        """Weights of the same shapes, from such a vector."""
        alpha, upper, beta = np.split(vector, [self.alpha.size, -len(self.beta)])
        cooccurrence = np.zeros_like(self.cooccurrence)
        cooccurrence[np.triu_indices(len(cooccurrence), 1)] = upper * PAIR_WEIGHT
        return Weights(alpha.reshape(self.alpha.shape), cooccurrence + cooccurrence.T, beta)


def pixel_weights(graph: Superpixels, by_area: bool) -> Floats:
    """(n,) what a pixel of each superpixel counts for in the terms that go by area.

    With `by_area`, as for a scene's regions, all count alike. Else an object counts by the square
    root of its area, or the background would outweigh every small one. In a volume, that is the
    area of its section.
    """
    if by_area:
        return np.full(len(graph), _SCENE_WEIGHT / graph.area.sum())
    areas = graph.group_areas[:, 1]
    return np.sqrt(graph.grid.section(areas) / _UNIT_OBJECT) / areas


def label_features(weight: Floats, overlap: Floats, detector: Floats, share: Floats) -> Floats:
    """(S, K, LABEL_TERMS) from each segment's weight by area and its (S, K) class scores.

    Terms by area decide between tilings; the logarithm decides the label of a small segment.
    """
    by_area = [weight[:, None] * scores for scores in (overlap, detector, share)]
    odds = np.log((share + 0.01) / (share.max(1, keepdims=True) + 0.01))
    return np.stack([*by_area, odds, np.ones_like(share)], 2, dtype=np.float32)


def tiling_features(weight: Floats, rank: Floats, shapes: Shapes) -> Floats:
    """(S, TILING_TERMS): what a segment brings to a tiling, whatever its label."""
    outline, inner = shapes.features[:, :2].T
    terms = rank * weight, weight, outline * weight, inner * weight, weight**0.5, 0 * weight + 1
    return np.stack(terms, 1, dtype=np.float32)


@dataclass(frozen=True)
class Problem:
    """One zone's bag of S segments, with all that equation 3 needs."""

    labelled: Floats
    """(S, K, LABEL_TERMS) the `label_features`."""
    unlabelled: Floats
    """(S, TILING_TERMS) the `tiling_features`."""
    area: Floats
    graph: Graph
    forced: Ints
    """The class that a correction imposes on each segment, or -1."""

    def unary(self, weights: Weights) -> Floats:
        """(S, K) label potentials Phi^l."""
        unary = np.einsum("skm,km->sk", self.labelled, weights.alpha)
        held = self.forced[:, None]
        return np.where((held < 0) | (held == np.arange(unary.shape[1])), unary, FORBIDDEN)

    def tiling_potentials(self, beta: Floats) -> tuple[Floats, Floats]:
        """Phi^t (S,) and Psi^t (S, S)."""
        unary, pairwise = np.split(beta, [len(TILING_TERMS)])
        return self.unlabelled @ unary, self.graph.weights(pairwise)


@dataclass(frozen=True)
class Tiled:
    """A problem with its sampled tilings."""

    problem: Problem
    cliques: Cliques

    @cached_property
    def tiling_terms(self) -> Floats:
        """(tilings, len(beta)) summed features, so that F^t = tiling_terms @ beta."""
        graph, table = self.problem.graph, self.cliques.table(len(self.problem.area))
        both = table.take(graph.pairs[:, 0], 1) & table.take(graph.pairs[:, 1], 1)
        return np.hstack(
            [
                table.astype(np.float32) @ self.problem.unlabelled,
                both.astype(np.float32) @ graph.features,
            ]
        )

    def features(self, t: int, labels: Ints) -> Floats:
        """The summed features of tiling t with `labels`, so that F = features @ weights.vector."""
        members = self.cliques.members[self.cliques.span(t)]
        own = _label_terms(self.problem.labelled, members, labels.astype(np.int64))
        return np.concatenate([own, self.tiling_terms[t]])


@kernel
def _label_terms(labelled: Floats, members: Ints, labels: Ints) -> Floats:
    """Each class's summed LABEL_TERMS, then the number of segment pairs for each two classes."""
    _, classes, terms = labelled.shape
    sums, counts = np.zeros(classes * terms + classes * (classes - 1) // 2), np.zeros(classes)
    for i, label in enumerate(labels):
        counts[label] += 1
        for m in range(terms):
            sums[label * terms + m] += labelled[members[i], label, m]
    at = classes * terms
    for first in range(classes):
        for second in range(first + 1, classes):
            sums[at], at = counts[first] * counts[second] * PAIR_WEIGHT, at + 1
    return sums
