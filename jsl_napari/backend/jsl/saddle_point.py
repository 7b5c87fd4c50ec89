"""Incremental saddle-point learning (section 4, equations 7 and 8).

The partition function of each image is summed over a set that grows: every iteration adds the
wrong configurations that the current weights rate most probable. The set holds the truth too, and
the weights are drawn towards their start, or they would run away.

Targets for learning: how well tilings cover the truth, and FGTiling's weights fitted to that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.jsl.ground_truth import GroundTruth
from jsl_napari.backend.jsl.map_inference import solve
from jsl_napari.backend.jsl.potentials import (
    LABEL_TERMS,
    Weights,
)

MAX_ITERATIONS = 25
_PULL = 0.5
_MOST_NEW = 20
_OFFENDING = np.log(0.08)
"""A configuration offends if it would add this share, or more, to the partition function."""


@dataclass(frozen=True)
class Prior:
    """An L2 pull towards the starting weights."""

    start: Floats
    pull: Floats

    @classmethod
    def around(cls, start: Weights, lessons: int, doubt: float = 1) -> "Prior":
        """The pull for this many lessons, times how much they are doubted.

        The log share is a fitted log-probability already, and keeps its weight. No truth scores
        more on it than the best labeling does, so a saddle point would only shrink it.
        """
        pinned = np.equal(LABEL_TERMS, "log share") * np.ones_like(start.alpha)
        firm = np.pad(pinned.ravel(), (0, len(start.vector) - pinned.size))
        return cls(start.vector, doubt * (_PULL * lessons + 10) * (1 + 1e4 * firm))

    def minimise(self, cost: Callable[[Floats], tuple[float, Floats]], theta: Floats) -> Floats:
        """Minimise a cost with its gradient, plus the pull, by L-BFGS from `theta`."""
        unit = self.pull**-0.5

        def total(z: Floats) -> tuple[float, Floats]:
            value, slope = cost(self.start + z * unit)
            return float(value + z @ z / 2), slope * unit + z

        z, options = (theta - self.start) / unit, {"maxiter": 100, "ftol": 1e-7}
        return self.start + unit * minimize(total, z, (), "L-BFGS-B", True, options=options).x


def objective(theta: Floats, rows: Floats, firsts: Ints) -> tuple[float, Floats]:
    """Minus the log-likelihood of equation 7, and its gradient.

    `rows` holds each configuration's features minus the truth's; lesson i's begin at `firsts[i]`.
    """
    scores, sizes = rows @ theta, np.diff(firsts, append=len(rows))
    peaks = np.maximum.reduceat(scores, firsts)
    chances = np.exp(scores - np.repeat(peaks, sizes))
    totals = np.add.reduceat(chances, firsts)
    return float((peaks + np.log(totals)).sum()), (chances / np.repeat(totals, sizes)) @ rows


def fit(sets: Sequence[Floats], prior: Prior, theta: Floats) -> Floats:
    """Maximise the likelihood over fixed sets of configurations."""
    rows, firsts = np.concatenate(sets), np.cumsum([0, *map(len, sets)])[:-1]
    return prior.minimise(partial(objective, rows=rows, firsts=firsts), theta)


def offenders(weights: Weights, lesson: GroundTruth, known: Floats) -> Floats:
    """Equation 8: of each tiling's best labeling, the most probable ones not yet `known`."""
    solution, truth, theta = solve(lesson.tiled, weights), lesson.truth, weights.vector
    bar = logsumexp(known @ theta) + truth @ theta + _OFFENDING
    if len(known) == 1:
        bar = -np.inf
    best = [t for t in np.argsort(-solution.scores)[:_MOST_NEW] if solution.scores[t] > bar]
    span = lesson.tiled.cliques.span
    rows = [lesson.tiled.features(t, solution.labels[span(t)]) - truth for t in best]
    new = [row for row in rows if np.abs(known - row).max(1).min() > 1e-6]
    return np.reshape(new, (-1, len(theta)))


def _all_offenders(
    weights: Weights, lessons: Sequence[GroundTruth], sets: Sequence[Floats]
) -> list[Floats]:
    return list(in_threads(lambda i: offenders(weights, lessons[i], sets[i]), range(len(sets))))


def learn_weights(
    lessons: Sequence[GroundTruth], start: Weights, doubt: float = 1
) -> Work[Weights]:
    """Learn alpha and beta together, until an iteration finds no new offending configuration."""
    weights, prior = start, Prior.around(start, len(lessons), doubt)
    sets = [np.zeros((1, len(start.vector))) for _ in lessons]
    for iteration in range(MAX_ITERATIONS if lessons else 0):
        found = _all_offenders(weights, lessons, sets)
        sets = [np.vstack(pair) for pair in zip(sets, found, strict=True)]
        if new := sum(map(len, found)):
            weights = start.like(fit(sets, prior, weights.vector))
        log_z = np.mean([logsumexp(rows @ weights.vector) for rows in sets])
        figures = {"log Z": float(log_z), "new": new, "configurations": sum(map(len, sets))}
        total = MAX_ITERATIONS if new else iteration + 1
        yield Snapshot("Learning joint weights", iteration + 1, total, figures)
        if not new:
            break
    return weights
