"""The true labelled tiling of equation 7, and FGTiling's first weights, from the labels.

The truth is the sampled tiling that best covers the true objects, with its segments' majority
labels. The true masks themselves would be told apart by features that no test segment has.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.jsl.potentials import (
    UNTRAINED_SEARCH,
    Tiled,
    Weights,
    pixel_weights,
)
from jsl_napari.backend.segments.bag_learning import Truth
from jsl_napari.backend.segments.ranking import Pool

_PURITY = 5
"""In choosing a true tiling by area, rightly labelled pixels count this many times the covering.
More favours small segments of one class over whole objects."""


@dataclass(frozen=True)
class GroundTruth:
    """A zone's tilings, and the one that is true, with its labels."""

    tiled: Tiled
    tiling: int
    labels: Ints

    @property
    def truth(self) -> Floats:
        """The true configuration's features."""
        return self.tiled.features(self.tiling, self.labels)


@dataclass(frozen=True)
class Target:
    """What the labels say of one zone's S segments."""

    counts: Floats
    """(S, K) labelled pixels, weighted as in the score."""
    covering: Floats
    """(S,) labelled weight times best overlap with an object. A tiling's sum is its covering."""
    purity: float
    """The weight of rightly labelled pixels, beside the covering."""

    @classmethod
    def of_zones(cls, pool: Pool, truth: Truth, by_area: bool) -> list["Target"]:
        """A target for each of `pool.segments.spans()`."""
        segments, weights = pool.segments, pixel_weights(pool.graph, by_area)
        counts = segments.members @ (truth.classes * weights[:, None])
        known = segments.members @ (truth.outlined * weights)
        covering, purity = known * truth.class_overlaps(segments).max(1), _PURITY if by_area else 1
        return [cls(counts[span], covering[span], purity) for span in segments.spans()]

    def coverings(self, tiled: Tiled) -> Floats:
        """Each tiling's covering."""
        return tiled.cliques.table(len(self.covering)) @ self.covering

    def ground_truth(self, tiled: Tiled) -> GroundTruth:
        """The tiling that best covers the truth and fits its labels, with majority labels.

        Where the labels leave a choice, as strokes do, the starting weights make it.
        """
        table, problem = tiled.cliques.table(len(self.covering)), tiled.problem
        unary = problem.unary(Weights.start(self.counts.shape[1]))
        right = self.counts.max(1)
        best = int((table @ (self.covering + self.purity * right + 0.01 * unary.max(1))).argmax())
        labels = np.where(self.counts.any(1), self.counts.argmax(1), unary.argmax(1))
        return GroundTruth(tiled, best, labels[table[best]])


def pretrain_search(tiled: Sequence[Tiled], targets: Sequence[Target]) -> Floats:
    """The beta under which FGTiling samples: it predicts each tiling's covering within its zone.

    It is a ridge regression, drawn towards `UNTRAINED_SEARCH`.
    """
    size = len(UNTRAINED_SEARCH)
    gram, pull = (0.02 * len(tiled) + 1) * np.eye(size), np.zeros(size)
    for zone, target in zip(tiled, targets, strict=True):
        x = zone.tiling_terms - zone.tiling_terms.mean(0)
        gram += x.T @ x / len(x)
        pull += x.T @ (target.coverings(zone) - x @ UNTRAINED_SEARCH) / len(x)
    return UNTRAINED_SEARCH + np.linalg.solve(gram, pull)
