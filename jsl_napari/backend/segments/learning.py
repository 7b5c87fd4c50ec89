"""Fitting the bag: boundary strength, and the ranker that predicts a candidate's best overlap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.compute import each
from jsl_napari.backend.grid import STRIDE
from jsl_napari.backend.progress import Work
from jsl_napari.backend.regression import fit_regressor
from jsl_napari.backend.segments.bagger import Bagger, Pool
from jsl_napari.backend.segments.boundaries import boundary_cues, fit_boundaries
from jsl_napari.backend.segments.superpixels import Superpixels
from jsl_napari.backend.segments.truth import Truth

_RANKED_IMAGES = 150


@dataclass(frozen=True)
class Probes:
    """N labelled pixels: their superpixel, (K, N) beliefs, true class and weight."""

    owner: Ints
    beliefs: Floats
    truth: Ints
    weight: Floats


@dataclass(frozen=True)
class Study:
    """A training image, reduced to tables over the superpixels of its held-out beliefs."""

    graph: Superpixels
    looks: Floats
    truth: Truth
    folds: Ints
    """(rows, columns) of the grid."""
    probes: Probes

    def fold_of(self, pool: Pool) -> Ints:
        """The fold in which each segment's centre lies."""
        return self.folds[tuple((pool.shapes.centre // STRIDE).astype(int).T)]


def _boundary_examples(study: Study) -> tuple[Floats, Floats, Floats]:
    graph, objects = study.graph, study.truth.objects
    main, known = objects.argmax(1), objects.sum(1) > graph.area / 2
    zone = np.searchsorted(graph.zones, np.arange(len(graph)), "right")
    a, b = graph.tails, graph.heads
    arcs = (a < b) & known[a] & known[b] & (zone[a] == zone[b])
    return boundary_cues(graph)[arcs], (main[a] != main[b])[arcs], graph.length[arcs] / 10


def learn_bagger(
    studies: Sequence[Study], bagger: Bagger, outlined: bool, seed: int
) -> Work[tuple[Bagger, list[Pool]]]:
    """Train `bagger`, and return it with the bag of each study."""
    every = len(studies) // _RANKED_IMAGES + 1
    if outlined:
        examples = zip(*map(_boundary_examples, studies[:: 2 * every]), strict=True)
        bagger = replace(bagger, boundary=fit_boundaries(*map(np.concatenate, examples)))

    def candidates(study: Study) -> Pool:
        return bagger.candidates(
            study.graph, np.zeros((0, len(study.graph)), bool), study.graph.area > 0
        )

    def lesson(study: Study) -> tuple[Pool, Floats, Floats]:
        pool, truth = candidates(study), study.truth
        known = pool.segments.members @ truth.objects.sum(1) / pool.shapes.area
        return pool, truth.class_overlaps(pool.segments).max(1, keepdims=True), known

    taught = yield from each("Proposing segments", lesson, studies[::every])
    pools, overlaps, weights = zip(*taught, strict=True)
    x, weight = np.concatenate([p.shapes.features for p in pools]), np.concatenate(weights)
    fold = np.concatenate([s.fold_of(p) for s, p in zip(studies[::every], pools, strict=True)])
    waves = int(np.clip(weight.sum() // 30, 32, 256))
    ranker = fit_regressor(x, np.vstack(overlaps), weight, fold, np.ones(x.shape[1]), waves, seed)[
        0
    ]
    bagger = replace(bagger, ranker=ranker)

    def bag(i: int) -> Pool:
        return bagger.select(candidates(studies[i]) if i % every else pools[i // every])

    bags = yield from each("Ranking segments", bag, range(len(studies)))
    return bagger, bags
