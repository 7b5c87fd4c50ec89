"""Mean field over the labels of each tiling, which starts from its best labeling."""

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.compute import kernel
from jsl_napari.backend.jsl.tilings import Cliques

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
