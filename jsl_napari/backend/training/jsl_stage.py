"""Fitting the joint model, stage by stage, each on held-out outputs of the stage before."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import map_with_progress
from jsl_napari.backend.corrections.diffusion import learn_spreading
from jsl_napari.backend.jsl.ground_truth import GroundTruth, Target, pretrain_search
from jsl_napari.backend.jsl.joint import Interpretation, Joint, problems
from jsl_napari.backend.jsl.map_inference import find_tilings, solve
from jsl_napari.backend.jsl.meta_features import ClassScores, Scorer, fit_scorer
from jsl_napari.backend.jsl.mixing import TEMPERATURES, Mixing, fit_mixing
from jsl_napari.backend.jsl.potentials import UNTRAINED_SEARCH, Problem, Tiled, Weights
from jsl_napari.backend.jsl.saddle_point import learn_weights
from jsl_napari.backend.numerics.mlp import Network
from jsl_napari.backend.segments.bag_learning import TrainingGraph, learn_bag_builder
from jsl_napari.backend.segments.ranking import BagBuilder, Pool

_MAX_ZONES = 200
"""The joint weights are few, so this many zones are enough to learn them."""
_DOUBT = 20
"""Lessons from fields or strokes are few or partly labelled: a bad one would sway the weights."""


@dataclass(frozen=True)
class Case:
    """A training image's bag with held-out scores, and the tilings of each zone."""

    study: TrainingGraph
    pool: Pool
    scores: ClassScores
    tiled: list[Tiled]
    targets: list[Target]

    @property
    def ground_truths(self) -> list[GroundTruth]:
        """A lesson for each zone that has labels and a choice to make."""
        zones = zip(self.tiled, self.targets, strict=True)
        return [target.ground_truth(tiled) for tiled, target in zones if target.counts.any()]


@dataclass(frozen=True)
class Groundwork:
    """All that precedes the joint weights."""

    bag_builder: BagBuilder
    scorer: Scorer
    search: Floats
    cases: list[Case]
    spreading: Network | None
    outlined: bool


def lay_groundwork(
    studies: Sequence[TrainingGraph],
    bag_builder: BagBuilder,
    axes: Floats,
    outlined: bool,
    seed: int,
) -> Work[Groundwork]:
    """Learn the bag, the regressors and FGTiling. Labels are `outlined` unless they are strokes."""
    bag_builder, pools = yield from learn_bag_builder(studies, bag_builder, outlined, seed)
    yield Snapshot("Scoring segments", 0, 1)
    folds = [study.fold_of(pool) for study, pool in zip(studies, pools, strict=True)]
    looks, truths = [s.descriptors for s in studies], [s.truth for s in studies]
    scorer, scores = fit_scorer(axes, pools, looks, truths, folds, seed)
    zones = sum(len(pool.segments.spans()) for pool in pools)
    chosen = np.unique(
        np.linspace(0, len(pools) - 1, len(pools) * _MAX_ZONES // (zones + 1) + 1, dtype=int)
    )

    def pose(i: int) -> tuple[list[Problem], list[Target]]:
        free = np.full(len(pools[i].segments), -1)
        targets = Target.of_zones(pools[i], truths[i], bag_builder.scene)
        return problems(pools[i], scores[i], free, bag_builder.scene), targets

    posed = yield from map_with_progress("Linking segments", pose, chosen)
    search = UNTRAINED_SEARCH
    if outlined:
        every = [zone for found, _ in posed for zone in found]
        first = yield from map_with_progress(
            "Learning to tile", lambda zone: find_tilings(zone, search), every
        )
        search = pretrain_search(first, [target for _, found in posed for target in found])
    tiled = yield from map_with_progress(
        "Sampling tilings", lambda p: [find_tilings(z, search) for z in p[0]], posed
    )
    cases = [
        Case(studies[i], pools[i], scores[i], zone_tilings, targets)
        for i, zone_tilings, (_, targets) in zip(chosen, tiled, posed, strict=True)
    ]
    spreading = yield from learn_spreading(studies if outlined and bag_builder.scene else (), seed)
    return Groundwork(bag_builder, scorer, search, cases, spreading, outlined)


def calibrate(cases: Sequence[Case], weights: Weights) -> Work[Mixing]:
    """Fit the temperature and the mix at the cases' probe pixels."""

    def probe(case: Case) -> list[Floats]:
        solutions = [solve(tiled, weights) for tiled in case.tiled]
        seen = Interpretation(case.pool, case.scores, solutions, weights)
        return [
            seen.covered(temperature)[:, case.study.probes.owner] for temperature in TEMPERATURES
        ]

    found = yield from map_with_progress("Calibrating", probe, cases)
    covered = dict(zip(TEMPERATURES, np.concatenate(found, 2), strict=True))
    probes = [case.study.probes for case in cases]
    truth: Ints = np.concatenate([p.truth for p in probes])
    if not len(truth):
        return Mixing()
    beliefs, weight = np.hstack([p.beliefs for p in probes]), np.hstack([p.weight for p in probes])
    return fit_mixing(covered, beliefs, truth, weight)


def learn_joint(work: Groundwork, classes: int) -> Work[Joint]:
    """Learn the joint weights and the mix."""
    lessons = [lesson for case in work.cases for lesson in case.ground_truths]
    doubt = 1 if work.bag_builder.scene and work.outlined else _DOUBT
    weights = yield from learn_weights(lessons, Weights.start(classes), doubt)
    mixing = yield from calibrate(work.cases, weights)
    return Joint(work.bag_builder, work.scorer, work.search, weights, mixing, work.spreading)
