"""Superpixels that follow both image edges and belief borders, and the graph that joins them.

Every segment is a set of these, so all that follows works on tables, not on pixels. They are
numbered zone by zone: a zone is a block of the image that is tiled on its own.

Boundary strength: the chance that two touching superpixels belong to different objects.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.numerics.loss import logistic

_LARGE = 64**2


@dataclass(frozen=True)
class Superpixels:
    """n superpixels, and the arcs between those that touch, both ways round, in CSR order."""

    shape: tuple[int, int]
    area: Floats
    moments: Floats
    """(n, 5) means of y, x, yy, xx and xy."""
    box: Ints
    """(n, 4) top, left, and one past bottom and right."""
    colour: Floats
    belief: Floats
    frame: Floats
    """The length of each one's border with the image's edge."""
    whole: Ints
    part: Ints
    zones: Ints
    """Zone z holds superpixels zones[z] to zones[z + 1]."""
    starts: Ints
    heads: Ints
    length: Floats
    contrast: Floats
    """The mean difference in appearance across each arc's border."""

    def __len__(self) -> int:
        return len(self.area)

    @cached_property
    def tails(self) -> Ints:
        """Where each arc starts."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    @cached_property
    def group_areas(self) -> Floats:
        """(n, 2) the areas of each one's component and part.

        Large ones are rounded, so that a change to a background in one zone is none in the others.
        """
        exact = np.stack([np.bincount(ids, self.area)[ids] for ids in (self.whole, self.part)], 1)
        kept = (exact < _LARGE) | (len(self.zones) == 2)
        return np.where(kept, exact, np.exp2(np.round(4 * np.log2(exact)) / 4))

    def matrix(self, weights: Floats) -> sparse.csr_array:
        """A value for each arc, as an (n, n) matrix."""
        return sparse.csr_array((weights, self.heads, self.starts), shape=(len(self),) * 2)


PLAIN = np.array([-3.5, 4, 3, 0, 0, 0, 0], np.float32)
"""Weights that look at the image alone."""
UNTRAINED = np.array([-4.5, 3, 3, 3, 1, 0.5, 0], np.float32)
"""Weights for when no outlines are labelled, as with strokes."""


def boundary_cues(graph: Superpixels) -> Floats:
    """(arcs, 7): a constant, differences in the image and in the beliefs, and doubt."""
    a, b = graph.tails, graph.heads
    sure = graph.belief.max(1)
    colour, belief = (
        own.take(a, 1) - own.take(b, 1) for own in (graph.colour.T.copy(), graph.belief.T.copy())
    )
    cues = (
        np.ones(len(a)),
        np.sqrt(graph.contrast),
        np.sqrt(np.sqrt((colour * colour).sum(0))),
        np.sqrt(np.abs(belief).sum(0) / 2),
        graph.whole[a] != graph.whole[b],
        graph.part[a] != graph.part[b],
        np.sqrt(np.maximum(1 - (sure[a] + sure[b]) / 2, 0)),
    )
    return np.stack(cues, 1, dtype=np.float32)


def boundary_strength(cues: Floats, weights: Floats) -> Floats:
    """The chance of a boundary at each arc."""
    return logistic(cues @ weights)


def fit_boundaries(cues: Floats, apart: Floats, length: Floats) -> Floats:
    """Logistic regression by Newton's method, drawn towards `UNTRAINED`."""
    weights, pull = UNTRAINED.astype(float), 20.0
    for _ in range(12):
        chance = logistic(cues @ weights)
        slope = cues.T @ ((chance - apart) * length) + pull * (weights - UNTRAINED)
        curve = (cues.T * (length * (chance * (1 - chance) + 0.005))) @ cues
        weights -= np.linalg.solve(curve + pull * np.eye(len(weights)), slope)
    return weights.astype(np.float32)
