"""Pixel probabilities: the marginal over labelled tilings, mixed with the beliefs.

    p(k) proportional to marginal(k) ** tiling_weight x belief(k) ** belief_weight

This step is not in the paper. Both weights, and the temperature over tilings, are fitted on
held-out labels, which also calibrates p.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from jsl_napari.backend.core.arrays import Floats, Ints

TEMPERATURES = (0.3, 1.0, 3.0)
"""Those that training tries: equation 2 as it stands, and about three times sharper or flatter."""
_SOFTENING = np.float32(0.02)
"""Added to the marginal, so that tilings that agree on a mistake cannot veto the beliefs."""
_USUAL = np.array([0.5, 0.5])
"""The weights of a geometric mean, towards which the fit is drawn where labels are few."""


def _logs(covered: Floats, beliefs: Floats) -> tuple[Floats, Floats]:
    """log(marginal) and log(belief). In a residual region, the marginal is the belief."""
    marginal = covered + np.maximum(1 - covered.sum(0), 0) * beliefs
    return np.log(marginal + _SOFTENING), np.log(beliefs + np.float32(1e-6))


@dataclass(frozen=True)
class Mixing:
    """How far to trust the tilings, and how far the beliefs."""

    temperature: float = 1.0
    tiling_weight: float = float(_USUAL[0])
    belief_weight: float = float(_USUAL[1])

    def __call__(self, covered: Floats, beliefs: Floats) -> Floats:
        """Mix (K, ...) chances of lying in a segment of each class with (K, ...) beliefs."""
        tilings, own = _logs(covered, beliefs)
        mixed = np.exp(self.tiling_weight * tilings + self.belief_weight * own)
        return mixed / mixed.sum(0)


def fit_mixing(
    covered: Mapping[float, Floats], beliefs: Floats, truth: Ints, weight: Floats
) -> Mixing:
    """The mixing with the least weighted log-loss at N pixels, whose class indices are `truth`.

    `beliefs` is (K, N), and so is `covered` at each temperature.
    """
    weight, every = weight / weight.sum(), np.arange(len(truth))
    pull = 0.002 + 30 / len(truth)

    def cost(exponents: Floats, logs: Floats) -> tuple[float, Floats]:
        scores = np.tensordot(exponents.astype(np.float32), logs, 1)
        chances = np.exp(scores)
        totals = chances.sum(0)
        slope = ((logs * chances).sum(1) / totals - logs[:, truth, every]) @ weight
        off = exponents - _USUAL
        value = (np.log(totals) - scores[truth, every]) @ weight + pull * off @ off / 2
        return float(value), slope + pull * off

    fits = {
        temperature: scipy.optimize.minimize(
            cost,
            _USUAL,
            (np.stack(_logs(own, beliefs)),),
            jac=True,
            bounds=[(0, 2), (0.1, 2)],
            tol=1e-4,
        )
        for temperature, own in covered.items()
    }
    best = min(fits, key=lambda temperature: fits[temperature].fun)
    return Mixing(best, *fits[best].x.tolist())
