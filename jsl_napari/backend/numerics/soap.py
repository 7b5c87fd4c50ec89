"""SOAP, the optimiser of the U-Nets: Adam, in the principal axes of each layer's gradients.

For a gradient G, running means of G G' and G' G give the axes U and V, and Adam works on U' G V.
Neighbouring pixels are much alike, so plain Adam is slow to learn from their differences. These
axes take that likeness out, and the networks need no normalising layers.

Vyas and others, "SOAP: improving and stabilizing Shampoo using Adam", 2024.
"""

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Scalar
from jsl_napari.backend.core.threads import kernel

_MOMENTUM, _DECAY = 0.93, 0.03
"""Adam's momentum, and the weight decay as a share of the rate."""
_FRESH_SQUARES, _FRESH_MOMENTS, _FRESH_AVERAGE = 0.01, 0.04, 0.002
"""The least share of each running mean that an update replaces."""
_FIRST_AXES, _AXES_EVERY, _MOMENTS_EVERY = (3, 10, 20, 40, 80), 160, 3
"""The first steps at which the axes are found, the steps between later ones, and those between
updates of their moments. Both are costly, and change slowly."""


@kernel
def _adam(gradient: Floats, momentum: Floats, squares: Floats, fresh: Scalar) -> None:
    """Update Adam's running means, and replace the `gradient` with Adam's direction."""
    for i in range(gradient.shape[0]):
        for j in range(gradient.shape[1]):
            slope = gradient[i, j]
            momentum[i, j] += np.float32(1 - _MOMENTUM) * (slope - momentum[i, j])
            squares[i, j] += fresh * (slope * slope - squares[i, j])
            gradient[i, j] = momentum[i, j] / (np.sqrt(squares[i, j]) + np.float32(1e-8))


@kernel
def _descend(values: Floats, move: Floats, rate: Scalar, average: Floats, fresh: Scalar) -> None:
    """Take a step with weight decay, and update the running `average`."""
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            values[i, j] -= rate * (move[i, j] + np.float32(_DECAY) * values[i, j])
            average[i, j] += fresh * (values[i, j] - average[i, j])


class Soap:
    """Fits the matrix `values` in place, and keeps its running `average`, which is less noisy."""

    def __init__(self, values: Floats) -> None:
        self.values, self.average, self._steps = values, values.copy(), 0
        self._momentum, self._squares = np.zeros_like(values), np.zeros_like(values)
        self._left, self._right = (np.eye(n, dtype=np.float32) for n in values.shape)
        self._moments = np.zeros_like(self._left), np.zeros_like(self._right)

    def step(self, gradient: Floats, rate: float) -> None:
        """Move against the gradient, by up to about `rate` along each pair of axes."""
        self._steps = steps = self._steps + 1
        if steps < _FIRST_AXES[-1] or not steps % _MOMENTS_EVERY:
            for moment, rows in zip(self._moments, (gradient, gradient.T), strict=True):
                moment *= 1 - _FRESH_MOMENTS
                moment += rows @ rows.T
        if steps in _FIRST_AXES or not steps % _AXES_EVERY:
            self._find_axes()
        turned = self._left.T @ gradient @ self._right
        _adam(turned, self._momentum, self._squares, np.float32(max(1 / steps, _FRESH_SQUARES)))
        move, fresh = self._left @ turned @ self._right.T, max(steps**-0.75, _FRESH_AVERAGE)
        _descend(self.values, move, np.float32(rate), self.average, np.float32(fresh))

    def _find_axes(self) -> None:
        """Take the moments' eigenvectors for axes, and carry Adam's state over to them."""
        left, right = (np.linalg.eigh(moment)[1] for moment in self._moments)
        rows, columns = left.T @ self._left, self._right.T @ right
        self._momentum = rows @ self._momentum @ columns
        self._squares = rows**2 @ self._squares @ columns**2
        self._left, self._right = left, right
