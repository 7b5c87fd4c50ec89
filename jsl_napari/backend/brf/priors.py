"""What strokes stand for: how common each class is, and how much of it resembles each stroke.

Dense labels are a fair sample of the images, and strokes are not. Their length says nothing of a
class's area, and corrections lie on its hardest pixels. Both are put right from the unlabelled
pixels, as a pilot model labels them.
"""

from dataclasses import replace

import numpy as np

from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Floats

_DAMPING = 0.9
"""The estimated shares are raised to this power: 0 would ignore them, and 1 trust them."""
_TRUST, _LEAST_RATIO = 0.5, 0.05
"""A gesture's weight is multiplied by (its ratio + the second) to the power of the first. With a
power of 1 the weights would follow the pilot's errors; the floor keeps every stroke in play."""
_COMPARED = 600
"""The most samples of a class among which an unlabelled pixel looks for its nearest."""


def prior_odds(samples: Samples) -> Floats:
    """The (K,) log-odds of each class before any evidence, at which F starts."""
    shares = np.clip(samples.weight @ samples.y / samples.weight.sum(), 1e-4, 1 - 1e-4)
    return np.log(shares / (1 - shares)).astype(np.float32)


def estimated_shares(likelihood: Floats) -> Floats:
    """The (K,) shares of the classes, from (N, K) beliefs that took them to be equally common.

    It is one step of expectation-maximisation. More would follow the beliefs' errors, and wipe out
    the classes that they know least.
    """
    return np.maximum(likelihood.mean(0), 1e-3) ** _DAMPING


def weigh_by_likeness(samples: Samples, likelihood: Floats) -> Samples:
    """Weigh each gesture by how much of its class looks like it.

    Each of `samples.anywhere` is given to the class that its (N, K) `likelihood` favours, and there
    to the gesture with the nearest filter responses. A gesture's ratio is its share of those over
    its share of the labels. So a stroke on a few odd pixels is learned without moving every border,
    and one on a new kind of image counts for much.
    """
    assert samples.gesture is not None
    columns = slice(*samples.columns["pixels"])
    unlabelled = samples.node_details[samples.anywhere, columns]
    centre, spread = unlabelled.mean(0), unlabelled.std(0) + 1e-4
    guess, weight = (likelihood * likelihood.mean(0)).argmax(1), samples.weight.copy()
    for k, own in enumerate(map(np.flatnonzero, samples.y.T)):
        if not len(own) or not (guess == k).any():
            continue
        gesture = np.unique(samples.gesture[own], return_inverse=True)[1]
        some = slice(None, None, len(own) // _COMPARED + 1)
        x = (samples.details[own[some], columns] - centre) / spread
        queries = (unlabelled[guess == k] - centre) / spread
        nearest = gesture[some][((x * x).sum(1) - 2 * queries @ x.T).argmin(1)]
        labelled = np.bincount(gesture, weight[own]) / weight[own].sum()
        ratio = np.bincount(nearest, minlength=len(labelled)) / len(nearest) / labelled
        weight[own] *= ((ratio + _LEAST_RATIO) ** _TRUST)[gesture]
    return replace(samples, weight=weight)
