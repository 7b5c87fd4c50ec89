"""The second stage of training: JSL, learned on the random field's held-out beliefs.

`pretrain` learns the bag, the segments' class scores and FGTiling's search, and samples tilings.
`learn_joint` then learns the joint weights on those, and calibrates the probabilities. Each step
is fitted to held-out outputs of the one before.
"""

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

_MAX_ZONES, _ZONES_WITHOUT_OUTLINES = 200, 12
"""The joint weights are few, so this many zones are enough to learn them. Without any outline,
there is far less to learn."""
_PRIOR_STRENGTH = 20
"""How many times harder the weights are pulled to their start, for objects and for strokes.

Their zones are few or partly labelled, so one bad ground truth would otherwise sway the weights.
Among objects, a learned bias also turns small pieces of the background into false ones.
"""


@dataclass(frozen=True)
class Case:
    """A training image's bag with held-out scores, and the tilings of each zone."""

    graph: TrainingGraph
    pool: Pool
    scores: ClassScores
    tiled: list[Tiled]
    targets: list[Target]

    @property
    def ground_truths(self) -> list[GroundTruth]:
        """The ground truth of each zone that has labels."""
        zones = zip(self.tiled, self.targets, strict=True)
        return [target.ground_truth(tiled) for tiled, target in zones if target.counts.any()]


@dataclass(frozen=True)
class Pretrained:
    """All of JSL that is learned before the joint weights, and the `cases` to learn those from."""

    bag_builder: BagBuilder
    scorer: Scorer
    search: Floats
    """The weights that guide FGTiling's search."""
    cases: list[Case]
    spreading: Network | None
    """The network that spreads corrections, if there were enough densely labelled scenes."""
    outlined: bool
    """Whether the labels are dense, and so give the outlines of regions."""


def pretrain(
    graphs: Sequence[TrainingGraph],
    bag_builder: BagBuilder,
    axes: Floats,
    outlined: bool,
    seed: int,
) -> Work[Pretrained]:
    """Learn the bag, the regressors and FGTiling. Labels are `outlined` unless they are strokes."""
    bag_builder, pools = yield from learn_bag_builder(graphs, bag_builder, outlined, seed)
    yield Snapshot("Scoring segments", 0, 1)
    folds = [graph.fold_of(pool) for graph, pool in zip(graphs, pools, strict=True)]
    descriptors, truths = [s.descriptors for s in graphs], [s.truth for s in graphs]
    scorer, scores = fit_scorer(axes, pools, descriptors, truths, folds, seed)
    zones = sum(len(pool.segments.spans()) for pool in pools)
    chosen = np.unique(
        np.linspace(0, len(pools) - 1, len(pools) * _MAX_ZONES // (zones + 1) + 1, dtype=int)
    )

    def zones_of(i: int) -> tuple[list[Problem], list[Target]]:
        free = np.full(len(pools[i].segments), -1)
        targets = Target.of_zones(pools[i], truths[i], bag_builder.by_area)
        return problems(pools[i], scores[i], free, bag_builder.by_area), targets

    zoned = yield from map_with_progress("Linking segments", zones_of, chosen)
    search = UNTRAINED_SEARCH
    if outlined:
        every = [zone for found, _ in zoned for zone in found]
        first = yield from map_with_progress(
            "Learning to tile", lambda zone: find_tilings(zone, search), every
        )
        search = pretrain_search(first, [target for _, found in zoned for target in found])
    tiled = yield from map_with_progress(
        "Sampling tilings", lambda p: [find_tilings(z, search) for z in p[0]], zoned
    )
    cases = [
        Case(graphs[i], pools[i], scores[i], zone_tilings, targets)
        for i, zone_tilings, (_, targets) in zip(chosen, tiled, zoned, strict=True)
    ]
    spreading = yield from learn_spreading(graphs if outlined and bag_builder.scene else (), seed)
    return Pretrained(bag_builder, scorer, search, cases, spreading, outlined)


def calibrate(cases: Sequence[Case], weights: Weights) -> Work[Mixing]:
    """Fit the tilings' temperature and their mix with the beliefs, at the cases' probe pixels."""

    def probe(case: Case) -> list[Floats]:
        solutions = [solve(tiled, weights) for tiled in case.tiled]
        seen = Interpretation(case.pool, case.scores, solutions, weights)
        return [
            seen.covered(temperature)[:, case.graph.probes.owner] for temperature in TEMPERATURES
        ]

    found = yield from map_with_progress("Calibrating", probe, cases)
    covered = dict(zip(TEMPERATURES, np.concatenate(found, 2), strict=True))
    probes = [case.graph.probes for case in cases]
    truth: Ints = np.concatenate([p.truth for p in probes])
    if not len(truth):
        return Mixing()
    beliefs, weight = np.hstack([p.beliefs for p in probes]), np.hstack([p.weight for p in probes])
    return fit_mixing(covered, beliefs, truth, weight)


def learn_joint(pretrained: Pretrained, classes: int) -> Work[Joint]:
    """Learn the joint weights by the incremental saddle point (JSL, equation 8), and calibrate."""
    truths = [truth for case in pretrained.cases for truth in case.ground_truths]
    if not any(target.covering.any() for case in pretrained.cases for target in case.targets):
        truths = truths[:: len(truths) // _ZONES_WITHOUT_OUTLINES + 1]
    strength = 1 if pretrained.bag_builder.by_area and pretrained.outlined else _PRIOR_STRENGTH
    weights = yield from learn_weights(truths, Weights.start(classes), strength)
    mixing = yield from calibrate(pretrained.cases, weights)
    return Joint(
        pretrained.bag_builder,
        pretrained.scorer,
        pretrained.search,
        weights,
        mixing,
        pretrained.spreading,
    )
