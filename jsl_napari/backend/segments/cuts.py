"""Constrained parametric min-cuts (CPMC: Carreira and Sminchisescu, 2010).

The figure X maximises

    sum_{i in X} (gain_i + bias area_i) - sum_{i in X, j not in X} w_ij

Figures are nested as the bias rises, so each cut starts from the flow of the last.
"""

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import in_threads, kernel

_BIASES = 21
"""The cuts from each seed. More give finer steps in size, and take longer."""
_UNIFORM_BIASES = np.geomspace(0.05, 15, _BIASES)
_COLOUR_BIASES = np.geomspace(2, 40, _BIASES)
"""The biases under uniform and under colour unaries, in units of one over the zone's side. Their
range sets the least and the largest figure."""
_COLOUR_COST = 60
"""What a pixel loses for each unit of difference from its seed, in the same units."""
_EDGE, _FAR = 0.08, 0.4
"""The ground is seeded within `_EDGE` of a side that is over `_FAR` from the figure's seed. Both
are shares of the zone's extent."""
_FORCED = 1e12
"""A gain that no cut can outweigh."""
_NOTHING = 1e-9
"""A smaller capacity or excess is rounding error."""


def seeded_figures(
    weights: Floats, area: Floats, colours: Floats, centres: Floats, side: int, unit: float
) -> Bools:
    """(figures, n) connected figures, from about `side` x `side` seeds among n regions.

    `weights` is (n, n), `colours` (n, C) and `centres` (n, axes). Each seed is cut under two kinds
    of unaries. With uniform ones, the ground is seeded along the far sides. With colour unaries, a
    region loses by differing from the seed. `unit` is one over the zone's side.
    """
    low, span = centres.min(0), np.ptp(centres, axis=0) + 1e-6
    place = (centres - low) / span
    side = round(side ** (2 / (axes := len(low))))
    grid = (np.indices((side,) * axes).reshape(axes, -1).T + 0.5) / side
    seeds = np.unique(np.linalg.norm(grid[:, None] - place, axis=2).argmin(1))
    reach = np.abs(place - place[seeds, None])
    far = (np.minimum(place, 1 - place) < _EDGE) & (reach > _FAR)
    unlike = np.linalg.norm(colours - colours[seeds, None], axis=2)
    gains = np.concatenate([-_FORCED * far.any(2), -_COLOUR_COST * unit * unlike * area])
    seeds = np.tile(seeds, 2)
    gains[np.arange(len(seeds)), seeds] = _FORCED
    biases = np.repeat((_UNIFORM_BIASES, _COLOUR_BIASES), len(seeds) // 2, axis=0) * unit
    figures = parametric_cuts(weights, gains, area, biases)
    fresh = np.diff(figures.sum(2), axis=1, prepend=0) > 0
    return _around_seed(*_arcs(weights), figures[fresh], seeds[np.nonzero(fresh)[0]])


def parametric_cuts(weights: Floats, gains: Floats, area: Floats, biases: Floats) -> Bools:
    """The best figure for each row of `gains` and each of its rising `biases`: (rows, biases, n).

    `weights` is a symmetric (n, n) matrix.
    """
    weights, gains, area, biases = (a.astype(float) for a in (weights, gains, area, biases))
    arcs, parts = _arcs(weights), np.array_split(np.arange(len(gains)), len(gains) // 10 + 1)
    found = in_threads(lambda rows: _nested(arcs, weights, gains[rows], area, biases[rows]), parts)
    return np.concatenate(list(found))


def _arcs(weights: Floats) -> tuple[Ints, Ints]:
    """The nonzero entries of an (n, n) matrix in CSR form: each row's start, and the columns."""
    tails, heads = np.nonzero(weights)
    return np.searchsorted(tails, np.arange(len(weights) + 1)), np.ascontiguousarray(heads)


@kernel
def _saturate(
    arcs: tuple[Ints, Ints], left: Floats, excess: Floats, free: Ints, figure: Bools, scratch: Ints
) -> None:
    """Maximum flow by augmenting paths, in place. `figure` becomes the source's side of the cut.

    `left` holds the (n, n) residual capacities, and `excess` each node's supply or, if negative,
    its demand. Only the `free` nodes take part: the others are in the figure, and no flow can leave
    them.
    """
    (starts, heads), queue, came_from = arcs, scratch[0], scratch[1]
    pushed = True
    while pushed:
        size, done, pushed = 0, 0, False
        for i in free:
            figure[i], queue[size], came_from[i] = excess[i] > _NOTHING, i, -1
            size += figure[i]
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
    arcs: tuple[Ints, Ints], weights: Floats, gains: Floats, area: Floats, biases: Floats
) -> Bools:
    count = len(area)
    figures = np.zeros((len(gains), biases.shape[1], count), np.bool_)
    scratch, left = np.empty((2, count + 1), np.int64), np.empty_like(weights)
    for row in range(len(gains)):
        excess, figure, last = gains[row].copy(), np.zeros(count, np.bool_), 0.0
        free, size = np.arange(count), count
        for i in range(count):
            for j in arcs[1][arcs[0][i] : arcs[0][i + 1]]:
                left[i, j] = weights[i, j]
        for k, bias in enumerate(biases[row]):
            for i in free[:size]:
                excess[i] += (bias - last) * area[i]
            _saturate(arcs, left, excess, free[:size], figure, scratch)
            last, size = bias, 0
            for i in range(count):
                figures[row, k, i], free[size] = figure[i], i
                size += not figure[i]
    return figures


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
