"""How much each stroke counts.

Dense labels are a fair sample of the images, and strokes are not. Corrections are drawn where the
model was wrong, so where two classes look alike they come in for one side only, and taken at face
value they move every border. A briefly trained pilot model, which follows the bulk of the strokes,
tells three things about each gesture:

    likeness    how much of its class, in the unlabelled pixels, looks like it
    agreement   whether the pilot gives it its class; if not, it is damped...
    novelty     ...unless nothing of another class looks like it. It then shows something new, such
                as debris, and nothing speaks against it.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import run_in_parallel
from jsl_napari.backend.numerics.distances import squared_distances

_TRUST, _LEAST_LIKENESS = 0.6, 0.05
"""Weights are multiplied by (likeness + the second) to the power of the first. With a power of 1
they would follow the pilot's errors."""
_LEAST_AGREEMENT = 0.06
"""What a sample that the pilot gets wrong counts, where one that it gets right counts 1 more."""
_NEAR, _FAR = 1.6, 2.2
"""A gesture's novelty rises from 0 to 1 between these distances from other classes. Corrections on
ambiguous pixels lie at about 1."""
_NOVEL_WEIGHT, _NEVER_HELD_OUT = 3, 0.3
"""What a sample of a wholly novel gesture counts, in mean samples; and the novelty past which every
fold learns from it, since one network that never saw it could outvote the others."""
_COMPARED = 1200
"""The most samples that are searched for the nearest one, which bounds the time."""


def likeness(x: Floats, gesture: Ints, weight: Floats, unlabelled: Floats) -> Floats:
    """For each of one class's (S, D) samples, how much its gesture stands for; 1 is as its weight.

    It is the share of the (U, D) `unlabelled` pixels that are nearest to that gesture, over the
    gesture's share of the `weight`.
    """
    gesture = np.unique(gesture, return_inverse=True)[1]
    some = slice(None, None, 2 * len(x) // _COMPARED + 1)
    nearest = gesture[some][squared_distances(unlabelled, x[some]).argmin(1)]
    labelled = np.bincount(gesture, weight) / weight.sum()
    return (np.bincount(nearest, minlength=len(labelled)) / len(nearest) / labelled)[gesture]


def distance_from_other_classes(x: Floats, gesture: Ints, truth: Ints) -> Floats:
    """For each gesture, the mean distance from its samples to the nearest of another class.

    The unit is the median distance from a sample to the nearest of another gesture.
    """
    count, some = gesture.max() + 1, slice(None, None, len(x) // _COMPARED + 1)
    x, gesture, truth = x[some], gesture[some], truth[some]
    squares = squared_distances(x, x)
    rival, other = (
        np.sqrt(np.where(own[:, None] == own, squares.max(), squares).min(1))
        for own in (truth, gesture)
    )
    sizes = np.maximum(np.bincount(gesture, minlength=count), 1)
    return np.bincount(gesture, rival, count) / sizes / (np.median(other) + 0.01)


def weigh_strokes(samples: Samples, beliefs: Floats, likelihood: Floats) -> Samples:
    """The samples, weighted by likeness, agreement and novelty.

    The pilot has (S, K) `beliefs` at the samples, and a `likelihood` at `samples.anywhere`.
    Distances are between filter responses, in standard deviations.
    """
    assert samples.gesture is not None
    gesture, truth = np.unique(samples.gesture, return_inverse=True)[1], samples.y.argmax(1)
    columns = slice(*samples.columns["pixels"])
    x, unlabelled = samples.details[:, columns], samples.node_details[samples.anywhere, columns]
    centre, spread = unlabelled.mean(0), np.maximum(unlabelled.std(0), x.std(0)) + 1e-4
    x, unlabelled = (x - centre) / spread, (unlabelled - centre) / spread

    agreement = (beliefs * samples.y).sum(1)
    weight = samples.weight * (agreement + _LEAST_AGREEMENT)
    guess = (likelihood * likelihood.mean(0)).argmax(1)

    def weigh(k: int) -> None:
        own = truth == k
        like = likeness(x[own], gesture[own], weight[own], unlabelled[guess == k])
        weight[own] *= (like + _LEAST_LIKENESS) ** _TRUST

    distances, *_ = run_in_parallel(
        partial(distance_from_other_classes, x, gesture, truth),
        *(partial(weigh, k) for k in np.intersect1d(guess, truth)),
    )
    far = np.interp(distances, (_NEAR, _FAR), (0, 1))
    novelty = (far * (1 - np.bincount(gesture, agreement) / np.bincount(gesture)))[gesture]
    weight = np.maximum(weight, _NOVEL_WEIGHT * novelty * weight.mean()).astype(np.float32)
    return replace(samples, weight=weight, never_held_out=novelty > _NEVER_HELD_OUT)
