"""Targets for learning: how well tilings cover the truth, and FGTiling's weights fitted to that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.jsl.graph import PAIR_TERMS
from jsl_napari.backend.jsl.potentials import AREA_WEIGHT, TILING_TERMS, Tiled, Weights
from jsl_napari.backend.jsl.saddle_point import Lesson
from jsl_napari.backend.segments.proposals import Segments
from jsl_napari.backend.segments.truth import Truth

UNTRAINED_SEARCH = np.eye(len(TILING_TERMS + PAIR_TERMS))[TILING_TERMS.index("ranked overlap")]
_PURITY = 5
"""In choosing the true tiling, pixels rightly labelled count this many times the covering."""


@dataclass(frozen=True)
class Target:
    """What the labels say of one zone's S segments."""

    counts: Floats
    """(S, K) labelled pixels."""
    covering: Floats
    """Known area times best overlap with an object: a tiling's sum is its segmentation covering."""

    @classmethod
    def of_zones(cls, segments: Segments, truth: Truth) -> list["Target"]:
        """A target for each of `segments.spans()`."""
        counts, known = segments.members @ truth.classes, segments.members @ truth.objects.sum(1)
        covering = known * truth.class_overlaps(segments).max(1)
        return [cls(counts[span], covering[span]) for span in segments.spans()]

    def coverings(self, tiled: Tiled) -> Floats:
        """Each tiling's covering, with the best at AREA_WEIGHT."""
        sums = tiled.cliques.table(len(self.covering)) @ self.covering
        return AREA_WEIGHT * sums / max(sums.max(), 1e-9)

    def lesson(self, tiled: Tiled) -> Lesson:
        """The tiling that best covers the truth and fits its labels, each segment with its majority.

        Where the labels leave a choice, as strokes do, the starting weights make it.
        """
        table, problem = tiled.cliques.table(len(self.covering)), tiled.problem
        unary = problem.unary(Weights.start(self.counts.shape[1]))
        right = table @ self.counts.max(1)
        fit = self.coverings(tiled) + _PURITY * AREA_WEIGHT * right / max(right.max(), 1)
        best = int((fit + 0.01 * table @ unary.max(1)).argmax())
        labels = np.where(self.counts.any(1), self.counts.argmax(1), unary.argmax(1))
        return Lesson(tiled, best, labels[table[best]])


def pretrain_search(tiled: Sequence[Tiled], targets: Sequence[Target]) -> Floats:
    """The beta whose score best tells apart the coverings of one zone's tilings, by least squares."""
    size = len(UNTRAINED_SEARCH)
    gram, pull = (0.02 * len(tiled) + 1) * np.eye(size), np.zeros(size)
    for zone, target in zip(tiled, targets, strict=True):
        x = zone.tiling_terms - zone.tiling_terms.mean(0)
        gram += x.T @ x / len(x)
        pull += x.T @ (target.coverings(zone) - x @ UNTRAINED_SEARCH) / len(x)
    return UNTRAINED_SEARCH + np.linalg.solve(gram, pull)
