"""How common each class is: counted in dense labels, and estimated from the images for strokes."""

import numpy as np

from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Floats

_DAMPING, _VOLUME_DAMPING = 0.9, 0.7
"""The estimated shares are raised to this power: 0 would ignore them, and 1 trust them. In volumes,
`outliers` have already favoured the commonest class."""


def prior_odds(samples: Samples) -> Floats:
    """The (K,) log-odds of each class before any evidence, at which F starts."""
    shares = np.clip(samples.weight @ samples.y / samples.weight.sum(), 1e-4, 1 - 1e-4)
    return np.log(shares / (1 - shares)).astype(np.float32)


def estimated_shares(likelihood: Floats, volumes: bool = False) -> Floats:
    """The (K,) shares of the classes, from (N, K) beliefs that took them to be equally common.

    It is one step of expectation-maximisation. More would follow the beliefs' errors, and wipe out
    the classes that they know least.
    """
    return np.maximum(likelihood.mean(0), 1e-3) ** (_VOLUME_DAMPING if volumes else _DAMPING)
