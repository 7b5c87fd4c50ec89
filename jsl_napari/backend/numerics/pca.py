"""Principal components, at a cost that grows in step with the number of features."""

import numpy as np

from jsl_napari.backend.core.arrays import Floats

_EXACT = 1300
"""Up to this many features, which four channels and DINOv2 have, the whole covariance is used."""
_OVERSAMPLING, _POWERS = 10, 2
"""The oversampling and the power iterations of a randomised range finder (Halko et al., 2011)."""


def principal_components(rows: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` directions in which (N, D) centred rows vary most, in rising order.

    Returns (count,) variances and (D, count) directions. Past the rows' rank, a variance is 0.
    """
    if rows.shape[1] <= _EXACT:
        variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    else:
        basis = np.random.default_rng(0).standard_normal(
            (rows.shape[1], count + _OVERSAMPLING), "f4"
        )
        for _ in range(1 + _POWERS):
            basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
        projected = rows @ basis
        variances, turn = np.linalg.eigh(projected.T @ projected / len(rows))
        axes = basis @ turn
    return np.maximum(variances[-count:], 0), axes[:, -count:]
