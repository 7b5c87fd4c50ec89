"""How common each class is: counted in dense labels, and estimated from the images for strokes."""

from dataclasses import replace

import numpy as np

from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.brf.weak_learners import fit_ensemble
from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.examples import FOLDS
from jsl_napari.backend.numerics.loss import class_shares

_EM_STEPS = 5
"""Steps of expectation-maximisation. Few steps keep the estimate near the even shares."""
_DAMPING = 0.6
"""The estimated shares are raised to this power: 0 would ignore them, and 1 trust them."""


def prior_odds(samples: Samples) -> Floats:
    """The (K,) log-odds of each class before any evidence, at which F starts."""
    shares = np.clip(samples.weight @ samples.y / samples.weight.sum(), 1e-4, 1 - 1e-4)
    return np.log(shares / (1 - shares)).astype(np.float32)


def _with_shares(samples: Samples, shares: Floats) -> Samples:
    """The samples, weighted so that each class has its share of the total."""
    truth = samples.y.argmax(1)
    weight = (shares / np.maximum(samples.y.sum(0), 1))[truth].astype(np.float32)
    return replace(samples, weight=weight / weight.mean())


def reweigh_strokes(samples: Samples, seed: int) -> Samples:
    """Weigh strokes by how much of the images their class seems to cover, not by their length.

    A pilot network, trained as if all classes were equally common, gives each node's likelihoods L.
    Expectation-maximisation then finds the shares p that explain them, by repeating
    p_k = the mean over nodes of p_k L_k / sum_j p_j L_j. Strokes favour the hard places of a class,
    so the estimate is damped.
    """
    classes = samples.y.shape[1]
    even = _with_shares(samples, np.ones(classes))
    prior = prior_odds(even)
    pilot = fit_ensemble("pixels", even, np.tile(prior, (FOLDS, len(even.y), 1)), seed)
    likelihood, shares = class_shares(prior + pilot.at_nodes(), 1), np.ones(classes)
    for _ in range(_EM_STEPS):
        shares = shares * (likelihood / (likelihood @ shares)[:, None]).mean(0)
    return _with_shares(samples, np.maximum(shares, 1e-3) ** _DAMPING)
