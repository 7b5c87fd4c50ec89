"""Distances between feature vectors, by one matrix product."""

import numpy as np

from jsl_napari.backend.core.arrays import Floats


def squared_distances(a: Floats, b: Floats) -> Floats:
    """(A, B), between the rows of (A, D) and (B, D). Centre them first, or rounding will show."""
    squares = -2 * a @ b.T
    squares += (a * a).sum(1)[:, None]
    squares += (b * b).sum(1)
    return np.maximum(squares, 0, out=squares)
