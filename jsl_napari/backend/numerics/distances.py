"""Distances between feature vectors, by one matrix product."""

import numpy as np

from jsl_napari.backend.core.arrays import Floats


def squared_distances(a: Floats, b: Floats) -> Floats:
    """(A, B), between the rows of (A, D) and (B, D). Centre them first, or rounding will show."""
    return np.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T, 0)
