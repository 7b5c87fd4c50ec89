"""Constrained parametric min-cuts (Carreira and Sminchisescu, 2010).

The figure X maximises sum_{i in X} (gain_i + bias area_i) - sum_{i in X, j not in X} w_ij.
Figures are nested in the bias, so each cut starts from the flow of the last.
"""

import numpy as np

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.compute import kernel

BIASES = 21
_FORCED = 1e12
_NOTHING = 1e-9


@kernel
def _saturate(starts: Ints, heads: Ints, left: Floats, excess: Floats, figure: Bools) -> None:
    """Push all the excess that can reach a deficit, and mark what the rest still reaches."""
    count = len(excess)
    queue, came_from = np.empty(count, np.int64), np.empty(count, np.int64)
    pushed = True
    while pushed:
        size, done, pushed = 0, 0, False
        for i in range(count):
            figure[i] = excess[i] > _NOTHING
            if figure[i]:
                queue[size], came_from[i], size = i, -1, size + 1
        while done < size:
            i, done = queue[done], done + 1
            if excess[i] < -_NOTHING:
                flow, j, pushed = -excess[i], i, True
                while came_from[j] >= 0:
                    flow, j = min(flow, left[came_from[j], j]), came_from[j]
                flow, j = min(flow, excess[j]), i
                while came_from[j] >= 0:
                    left[came_from[j], j] -= flow
                    left[j, came_from[j]] += flow
                    j = came_from[j]
                excess[i] += flow
                excess[j] -= flow
                if excess[i] < -_NOTHING:
                    continue
            for arc in range(starts[i], starts[i + 1]):
                j = heads[arc]
                if not figure[j] and left[i, j] > _NOTHING:
                    figure[j], queue[size], came_from[j], size = True, j, i, size + 1


@kernel
def _nested(
    starts: Ints, heads: Ints, weights: Floats, gain: Floats, area: Floats, biases: Floats
) -> Bools:
    left, excess, last = weights.copy(), gain.copy(), 0.0
    figures = np.zeros((len(biases), len(gain)), np.bool_)
    for k, bias in enumerate(biases):
        excess += (bias - last) * area
        _saturate(starts, heads, left, excess, figures[k])
        last = bias
    return figures


def _arcs(weights: Floats) -> tuple[Ints, Ints]:
    tails, heads = np.nonzero(weights)
    return np.searchsorted(tails, np.arange(len(weights) + 1)), np.ascontiguousarray(heads)


def parametric_cuts(weights: Floats, gains: Floats, area: Floats, biases: Floats) -> Bools:
    """The best figure for each row of `gains` and each of its rising `biases`: (rows, biases, n).

    `weights` is a symmetric (n, n) matrix.
    """
    arcs, weights, area = _arcs(weights), weights.astype(float), area.astype(float)
    problems = zip(gains.astype(float), biases.astype(float), strict=True)
    return np.array([_nested(*arcs, weights, gain, area, bias) for gain, bias in problems])


@kernel
def _around_seed(starts: Ints, heads: Ints, figures: Bools, seeds: Ints) -> Bools:
    """Of each figure, the connected piece that holds its seed."""
    kept, stack = np.zeros_like(figures), np.empty(figures.shape[1], np.int64)
    for row, seed in enumerate(seeds):
        kept[row, seed], stack[0], size = True, seed, 1
        while size:
            size -= 1
            for j in heads[starts[stack[size]] : starts[stack[size] + 1]]:
                if figures[row, j] and not kept[row, j]:
                    kept[row, j], stack[size], size = True, j, size + 1
    return kept


def seeded_figures(
    weights: Floats, area: Floats, looks: Floats, centres: Floats, side: int
) -> Bools:
    """Figures grown from `side` x `side` seeds, as rows over the n regions.

    Each seed is cut twice. With uniform unaries the ground is seeded at the farthest corner and
    edges; with colour unaries, regions gain by looking like the seed.
    """
    low, span = centres.min(0), np.ptp(centres, axis=0) + 1e-6
    place = (centres - low) / span
    grid = (np.indices((side, side)).reshape(2, -1).T + 0.5) / side
    seeds = np.unique(np.linalg.norm(grid[:, None] - place, axis=2).argmin(1))
    reach = np.abs(place - place[seeds, None])
    far = (np.minimum(place, 1 - place) < 0.08) & (reach > 0.4)
    unlike = np.linalg.norm(looks - looks[seeds, None], axis=2)
    unit = 1 / np.sqrt(area.sum())
    gains = np.concatenate([-_FORCED * far.any(2), -60 * unit * unlike * area])
    seeds = np.tile(seeds, 2)
    gains[np.arange(len(seeds)), seeds] = _FORCED
    ladders = np.geomspace(0.05, 15, BIASES), np.geomspace(2, 40, BIASES)
    biases = np.repeat(ladders, len(seeds) // 2, axis=0) * unit
    figures = parametric_cuts(weights, gains, area, biases)
    fresh = np.diff(figures.sum(2), axis=1, prepend=0) > 0
    return _around_seed(*_arcs(weights), figures[fresh], seeds[np.nonzero(fresh)[0]])
