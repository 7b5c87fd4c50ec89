"""Thorough effort: one more round, whose message between pixels is a small U-Net.

    1. A network for each fold learns from the other folds' labels.
    2. Their scores on the held-out labels decide the round's step. If it is small, training ends.
    3. Two of them go on, now with all the labels.

`crops` makes the batches, `students` fits the networks, and `self_training` guesses what strokes
leave unlabelled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import methodcaller

import numpy as np

from jsl_napari.backend.brf.boosting import BoostingState
from jsl_napari.backend.brf.fine_context import FineMessage, change_of_odds, held_out_scores
from jsl_napari.backend.brf.rounds import RandomField, Round
from jsl_napari.backend.core.arrays import Array, Floats, Ints
from jsl_napari.backend.core.examples import FOLDS
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.numerics.unet import UNet, mean_output
from jsl_napari.backend.training.crops import CROPS, Cropper, Distortion, gather_pool
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.self_training import Teacher
from jsl_napari.backend.training.students import Student, Targets, can_be_held_out, labels_of
from jsl_napari.backend.training.training_set import TrainingSet

STAGE = "Learning fine context"
STEPS = 3600
"""The batches that a network learns from, before the allowance for its inputs and classes."""
_DOUBLING = 60
"""So many inputs and classes double the time of a step, and so halve the number of steps."""
_HELD_OUT, _FINAL_NETWORKS = 0.25, 2
"""The share of the steps in which the folds are held out, and the networks that then go on."""
_BURST = 4
"""The steps between two snapshots."""
_SURE_SHARES = 0.8, 0.9
"""The share of each class's pixels that is guessed, at first and at last."""
_STEP_SPREAD, _LEAST_NOISE = 0.35, 0.02
"""The spread of the prior on the step, and the share by which any count of errors may be off."""
_RAREST = 0.01
"""What is added to each class's share, so that a few pixels do not decide the step."""
_SCORED = 40_000
"""About the most samples on which the step is chosen."""


@dataclass(frozen=True)
class _Recipe:
    """What differs between strokes on fine structures, strokes on broad ones, and dense labels."""

    pixels: int
    """The most in the pool. From strokes, all are scored each time that guesses are made."""
    distortion: Distortion
    centred: int
    """The crops of a batch that lie on the labels of a class drawn at random, and not anywhere."""
    step: float
    """The round's step where held-out labels say little, and the networks' weight in guesses."""
    periods: int
    """Into how many the steps with all the labels are split. Each has new guesses."""
    least_step: float = 0.25
    """With a smaller step, a network is not worth its time in training and at inference."""


_STROKES = _Recipe(2_500_000, Distortion(0.3, 0.35, 0.35, 0.25, 2.5, 0.5), CROPS // 2, 0.7, 6)
_BROAD = replace(
    _STROKES, distortion=replace(_STROKES.distortion, blind=0.0), step=0.3, least_step=0.55
)
"""For scenes, and where F rests on region features or DINOv2. So small a network cannot tell those
classes without beliefs, and loses about as often as it gains, so held-out strokes must speak
clearly for it."""
_MOSTLY_FILTERS = 0.35
"""The greatest weight of learners on the grid with which `_STROKES` is used, and not `_BROAD`."""
_DENSE = _Recipe(8_000_000, Distortion(0.2, 0.15, 0.15, 0.1, 0.5, 0.0), 1, 1.0, 1)


def _learning(
    students: Sequence[Student], steps: range, total: int, guesses: Targets | None
) -> Work[tuple[UNet, ...]]:
    """Have the students take some steps side by side, and return their networks."""
    for done in steps[::_BURST]:
        yield Snapshot(STAGE, done, total)
        burst = range(done, min(done + _BURST, steps.stop))
        list(in_threads(methodcaller("learn", burst, total, guesses), students))
    return tuple(student.network for student in students)


def choose_step(
    odds: Floats, change: Floats, y: Floats, weight: Floats, units: Ints, usual: float
) -> float:
    """The step along `change` that leaves (S, K) held-out `odds` the fewest errors.

    An error counts against both its classes, by one over their shares, as it does in the mean IoU.
    So a rare class is not given up for a common one.

    A Gaussian prior holds the step near the `usual` one. Against that, errors count in units of the
    noise in their change, over the strokes or nodes that are the samples' `units`. So a few strokes
    move it little, and clear harm makes it 0. The loss would ask for smaller steps than the labels
    gain from: strokes favour hard pixels, on which it punishes any confidence.
    """
    if not len(y):
        return usual
    steps, truth = np.arange(11) / 10, y.argmax(1)
    cost = 1 / (weight @ y + _RAREST * weight.sum())

    def errors(step: float) -> Array:
        chosen = (odds + step * change).argmax(1)
        return np.bincount(units, weight * (chosen != truth) * (cost[chosen] + cost[truth]))

    before = errors(0)
    noise = np.linalg.norm(errors(usual) - before) + _LEAST_NOISE * before.sum() + 1e-9
    surprise = ((steps - usual) / _STEP_SPREAD) ** 2 / 2
    return float(steps[np.argmin([errors(step).sum() / noise for step in steps] + surprise)])


def learn_fine_context(
    training_set: TrainingSet,
    cache: FeatureCache,
    folds: Sequence[Ints],
    state: BoostingState,
    field: RandomField,
    seed: int,
) -> Work[tuple[RandomField, Floats]]:
    """The field with one more round, and what that adds to the (S, K) held-out log-odds.

    Past the pool's budget, some samples lie outside it, and nothing is added to those.
    """
    examples, strokes, count = training_set.examples, training_set.strokes, len(field.prior)
    samples, odds = state.samples, state.odds
    broad = cache.extractor.scene or state.grid_weight > _MOSTLY_FILTERS
    recipe = (_BROAD if broad else _STROKES) if strokes else _DENSE
    pool = yield from gather_pool(training_set, folds, cache, field, recipe.pixels)
    total = max(round(STEPS / (1 + (pool.values.shape[1] + 2 * count) / _DOUBLING)), 1)
    places, teacher = pool.places_of(samples, len(examples)), Teacher(pool)
    progress, guesses = Snapshot(STAGE, 0, total), None
    labels = yield from labels_of(pool, samples, places, progress)
    if strokes:
        guesses = yield from teacher.guessing(_SURE_SHARES[0], 0, progress)

    # 1. Learn from the other folds.
    students = []
    for fold in range(FOLDS):
        rng = np.random.default_rng([seed, fold])
        cropper = Cropper(pool, recipe.distortion, cache.extractor.scene, rng)
        students.append(Student(pool, labels, cropper, recipe.centred, rng))
        students[-1].hold_out(fold)
        yield progress
    first = round(_HELD_OUT * total)
    members = yield from _learning(students, range(first), total, guesses)

    # 2. Choose the step.
    progress = Snapshot(STAGE, first, total)
    yield from teacher.scoring(lambda part, x: held_out_scores(members, x, part.folds), progress)
    bias = teacher.bias() if strokes else np.zeros(count, np.float32)
    members = tuple(member.shifted(bias) for member in members)
    change, inside = np.zeros_like(odds), np.flatnonzero(places >= 0)
    for rows in np.array_split(inside, len(inside) // _SCORED + 1):
        scores = teacher.scores[:, places[rows]] + bias[:, None]
        change[rows] = change_of_odds(odds[rows].T, scores).T
        yield progress
    units = samples.node if samples.gesture is None else samples.gesture
    rows = inside[can_be_held_out(samples)[inside]][:: len(inside) // _SCORED + 1]
    y, weight = samples.y[rows], samples.weight[rows]
    step = choose_step(odds[rows], change[rows], y, weight, units[rows], usual=recipe.step)
    if step < recipe.least_step:
        return replace(field, rounds=(*field.rounds, Round("regions"))), 0 * change

    # 3. Go on with all the labels.
    students, networks = students[:_FINAL_NETWORKS], members[:_FINAL_NETWORKS]
    for student in students:
        student.hold_out(None)
    teacher.use_all_labels()
    bounds = np.linspace(first, total, recipe.periods + 1).round().astype(int).tolist()
    for period, (start, stop) in enumerate(pairwise(bounds)):
        if strokes:
            # Two times in three it sees no beliefs, so that their errors are not handed on.
            progress, network = Snapshot(STAGE, start, total), networks[period % len(networks)]
            blind = recipe.distortion.blind > 0 and period % 3 != 1
            yield from teacher.revising(network, blind, progress)
            share = float(np.interp(period + 1, (0, recipe.periods), _SURE_SHARES))
            guesses = yield from teacher.guessing(share, recipe.step, progress)
        networks = yield from _learning(students, range(start, stop), total, guesses)
    if strokes:
        progress = Snapshot(STAGE, total, total)
        yield from teacher.scoring(lambda _, x: mean_output(networks, x), progress)
        bias = teacher.bias()
        networks = tuple(network.shifted(bias) for network in networks)
    last = Round("regions", fine=FineMessage(pool.planes, networks, members, step))
    return replace(field, rounds=(*field.rounds, last)), step * change
