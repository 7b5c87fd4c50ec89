"""Boundary strength: the chance that two touching superpixels belong to different objects."""

import numpy as np

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.brf.loss import logistic
from jsl_napari.backend.segments.superpixels import Superpixels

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
