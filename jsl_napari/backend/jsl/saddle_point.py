"""Incremental saddle-point learning (section 4).

    theta* = argmax_theta sum_I [F(true labelled tiling of I) - log Z(I)]            (7)
    L_{j+1}(I) = L_j(I) + {argmax_{l, t} F(l, t), if it is not the truth}            (8)

Z(I) is summed over the set L_j(I) only. Each iteration adds the wrong configurations that the
current weights rate most probable, and maximises equation 7 again. Unlike the paper's, the set also
holds the truth, and the weights have an L2 penalty, or they would grow without bound. Each zone of
a training image is one I.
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
from jsl_napari.backend.jsl.potentials import LABEL_TERMS, Weights

MAX_ITERATIONS = 25
"""The paper's learning converges in 10 to 25."""
_PULL, _LEAST_PULL = 0.5, 10
"""The L2 penalty is `_PULL` x the training zones + `_LEAST_PULL`. More holds weights nearer
their start."""
_MOST_NEW = 20
"""The most configurations that a zone gains in one iteration, which bounds the sets' size."""
_OFFENDING = np.log(0.08)
"""A configuration offends if it would add this share to Z, or near ties would never end."""


@dataclass(frozen=True)
class Prior:
    """The L2 penalty sum_i pull_i (theta_i - start_i)^2 / 2."""

    start: Floats
    pull: Floats

    @classmethod
    def around(cls, start: Weights, zones: int, doubt: float = 1) -> "Prior":
        """The penalty for so many training `zones`, times `doubt` for unreliable labels.

        The log share is a fitted log-probability already, and keeps its weight. No truth scores
        more on it than the best labeling does, so a saddle point would only shrink it.
        """
        pinned = np.equal(LABEL_TERMS, "log share") * np.ones_like(start.alpha)
        firm = np.pad(pinned.ravel(), (0, len(start.vector) - pinned.size))
        return cls(start.vector, doubt * (_PULL * zones + _LEAST_PULL) * (1 + 1e4 * firm))

    def minimise(self, cost: Callable[[Floats], tuple[float, Floats]], theta: Floats) -> Floats:
        """Minimise a cost with its gradient, plus the pull, by L-BFGS from `theta`."""
        unit = self.pull**-0.5

        def total(z: Floats) -> tuple[float, Floats]:
            value, slope = cost(self.start + z * unit)
            return float(value + z @ z / 2), slope * unit + z

        z, options = (theta - self.start) / unit, {"maxiter": 100, "ftol": 1e-7}
        return self.start + unit * minimize(total, z, (), "L-BFGS-B", True, options=options).x


def learn_weights(truths: Sequence[GroundTruth], start: Weights, doubt: float = 1) -> Work[Weights]:
    """Learn alpha and beta together, until an iteration finds no new offending configuration."""
    weights, prior = start, Prior.around(start, len(truths), doubt)
    sets = [np.zeros((1, len(start.vector))) for _ in truths]
    for iteration in range(MAX_ITERATIONS if truths else 0):
        found = _all_offenders(weights, truths, sets)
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


def offenders(weights: Weights, zone: GroundTruth, known: Floats) -> Floats:
    """Equation 8: of each tiling's best labeling, the most probable ones that are not yet `known`.

    Like those, each is a row of its features minus the truth's.
    """
    solution, truth, theta = solve(zone.tiled, weights), zone.truth, weights.vector
    bar = logsumexp(known @ theta) + truth @ theta + _OFFENDING
    if len(known) == 1:
        bar = -np.inf
    best = [t for t in np.argsort(-solution.scores)[:_MOST_NEW] if solution.scores[t] > bar]
    span = zone.tiled.cliques.span
    rows = [zone.tiled.features(t, solution.labels[span(t)]) - truth for t in best]
    new = [row for row in rows if np.abs(known - row).max(1).min() > 1e-6]
    return np.reshape(new, (-1, len(theta)))


def _all_offenders(
    weights: Weights, truths: Sequence[GroundTruth], sets: Sequence[Floats]
) -> list[Floats]:
    return list(in_threads(lambda i: offenders(weights, truths[i], sets[i]), range(len(sets))))


def objective(theta: Floats, rows: Floats, firsts: Ints) -> tuple[float, Floats]:
    """Minus the log-likelihood of equation 7, and its gradient.

    `rows` holds each configuration's features minus the truth's; zone i's begin at `firsts[i]`.
    """
    scores, sizes = rows @ theta, np.diff(firsts, append=len(rows))
    peaks = np.maximum.reduceat(scores, firsts)
    chances = np.exp(scores - np.repeat(peaks, sizes))
    totals = np.add.reduceat(chances, firsts)
    return float((peaks + np.log(totals)).sum()), (chances / np.repeat(totals, sizes)) @ rows


def fit(sets: Sequence[Floats], prior: Prior, theta: Floats) -> Floats:
    """Maximise equation 7 from `theta`, with each zone's Z summed over a fixed set of rows."""
    rows, firsts = np.concatenate(sets), np.cumsum([0, *map(len, sets)])[:-1]
    return prior.minimise(partial(objective, rows=rows, firsts=firsts), theta)
