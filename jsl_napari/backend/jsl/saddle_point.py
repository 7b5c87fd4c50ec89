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
from jsl_napari.backend.jsl.marginals import solve
from jsl_napari.backend.jsl.potentials import (
    LABEL_TERMS,
    UNTRAINED_SEARCH,
    Tiled,
    Weights,
    pixel_weights,
)
from jsl_napari.backend.segments.bag_learning import Truth
from jsl_napari.backend.segments.ranking import Pool

MAX_ITERATIONS = 25
_PULL = 0.5
_MOST_NEW = 20
_OFFENDING = np.log(0.08)
"""A configuration offends if it would add this share, or more, to the partition function."""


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


_PURITY = 5
"""In choosing a scene's true tiling, pixels rightly labelled count this many times the covering."""


@dataclass(frozen=True)
class Target:
    """What the labels say of one zone's S segments."""

    counts: Floats
    """(S, K) labelled pixels, weighted as in the score."""
    covering: Floats
    """Known weight times best overlap with an object: a tiling's sum is its covering."""
    purity: float

    @classmethod
    def of_zones(cls, pool: Pool, truth: Truth, scene: bool) -> list["Target"]:
        """A target for each of `pool.segments.spans()`."""
        segments, weights = pool.segments, pixel_weights(pool.graph, scene)
        counts = segments.members @ (truth.classes * weights[:, None])
        known = segments.members @ (truth.objects.sum(1) * weights)
        covering, purity = known * truth.class_overlaps(segments).max(1), _PURITY if scene else 1
        return [cls(counts[span], covering[span], purity) for span in segments.spans()]

    def coverings(self, tiled: Tiled) -> Floats:
        """Each tiling's covering."""
        return tiled.cliques.table(len(self.covering)) @ self.covering

    def lesson(self, tiled: Tiled) -> GroundTruth:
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
    """The beta that best tells apart the coverings of a zone's tilings, by least squares."""
    size = len(UNTRAINED_SEARCH)
    gram, pull = (0.02 * len(tiled) + 1) * np.eye(size), np.zeros(size)
    for zone, target in zip(tiled, targets, strict=True):
        x = zone.tiling_terms - zone.tiling_terms.mean(0)
        gram += x.T @ x / len(x)
        pull += x.T @ (target.coverings(zone) - x @ UNTRAINED_SEARCH) / len(x)
    return UNTRAINED_SEARCH + np.linalg.solve(gram, pull)
