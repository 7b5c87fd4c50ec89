"""A small rectifier network, fitted to lower the logistic loss of beliefs that it is added to."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.brf.loss import logistic
from jsl_napari.backend.compute import kernel

_ZERO = np.float32(0)
_SHIFTS = 20011
_DECAY = 0.05


@dataclass(frozen=True)
class Network:
    """max(0, x @ hidden + shift) @ output + bias."""

    hidden: Floats
    shift: Floats
    output: Floats
    bias: Floats

    def units(self, x: Floats) -> Floats:
        """The hidden units' answers to (N, D) features."""
        units = x @ self.hidden
        _rectify(units, self.shift)
        return units

    def __call__(self, x: Floats) -> Floats:
        """(N, D) features to (N, K) log-odds."""
        return self.units(x) @ self.output + self.bias


@dataclass(frozen=True)
class Committee:
    """The mean of several networks, of which member v never saw fold v of the training data."""

    members: tuple[Network, ...]

    @cached_property
    def _mean(self) -> Network:
        return Network(
            np.hstack([m.hidden for m in self.members]),
            np.hstack([m.shift for m in self.members]),
            np.vstack([m.output for m in self.members]) / len(self.members),
            np.mean([m.bias for m in self.members], 0),
        )

    @property
    def speaks(self) -> Bools:
        """The classes for which the output is not always zero."""
        return np.count_nonzero(self._mean.output, 0) > 0

    def __call__(self, x: Floats) -> Floats:
        """(N, D) features to (N, K) log-odds."""
        return self._mean(x)

    def held_out(self, x: Floats, folds: Ints) -> Floats:
        """For each row, the answer of the member that never saw its fold."""
        if len(folds) and folds.min() == folds.max():
            return self.members[folds[0]](x)
        out = np.empty((len(x), len(self.speaks)), np.float32)
        for fold, member in enumerate(self.members):
            out[folds == fold] = member(x[folds == fold])
        return out

    def scaled(self, steps: Floats) -> "Committee":
        """The same committee with each class's output multiplied by its step."""
        steps = steps.astype(np.float32)
        return Committee(
            tuple(replace(m, output=m.output * steps, bias=m.bias * steps) for m in self.members)
        )


@dataclass(frozen=True)
class Recipe:
    """The size of a network, and how it is fitted."""

    units: int
    steps: int
    noise: float
    batch: int = 256
    rate: float = 0.008


@kernel
def _rectify(x: Floats, biases: Floats) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            x[i, j] = max(x[i, j] + biases[j], _ZERO)


@kernel
def _back_through(slope: Floats, active: Floats, bias_slope: Floats) -> None:
    """Carry `slope` back through a rectifier, and sum it for the layer's biases."""
    bias_slope[:] = 0
    for i in range(slope.shape[0]):
        for j in range(slope.shape[1]):
            value = slope[i, j] if active[i, j] > 0 else _ZERO
            slope[i, j] = value
            bias_slope[j] += value


@kernel
def _adam(
    values: Floats, slope: Floats, moments: Floats, step: int, rate: float, decay: float
) -> None:
    """One step of Adam with decoupled weight decay."""
    size = np.float32(rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    keep, tiny = np.float32(1 - rate * decay), np.float32(1e-12)
    first, second = moments[0], moments[1]
    for i in range(len(values)):
        # The tiny terms keep a dead unit's moments out of the slow, subnormal range.
        first[i] += np.float32(0.1) * (slope[i] - first[i] + tiny)
        second[i] += np.float32(0.01) * (slope[i] * slope[i] - second[i] + tiny)
        values[i] = values[i] * keep - size * first[i] / np.sqrt(second[i])


@kernel
def _gather(x: Floats, rows: Ints, mean: Floats, gain: Floats, noise: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        row = x[rows[i]]
        for j in range(len(row)):
            out[i, j] = (row[j] - mean[j]) * gain[j] + noise[i, j]


def _views(flat: Floats, inputs: int, units: int, outputs: int) -> Network:
    """One flat vector, seen as a network."""
    hidden, shift, output, bias = np.split(flat, np.cumsum([inputs, 1, outputs]) * units)
    return Network(hidden.reshape(inputs, units), shift, output.reshape(units, outputs), bias)


def loss_slope(
    net: Network, x: Floats, offset: Floats, y: Floats, weight: Floats, slope: Network
) -> None:
    """Write into `slope` the gradient of the weighted logistic loss of s(offset + net(x))."""
    units = net.units(x)
    error = (logistic(units @ net.output + net.bias + offset) - y) * weight[:, None]
    error.sum(0, out=slope.bias)
    np.matmul(units.T, error, out=slope.output)
    back = error @ net.output.T
    _back_through(back, units, slope.shift)
    np.matmul(x.T, back, out=slope.hidden)


def fit_network(
    x: Floats, rows: Ints, offset: Floats, y: Floats, weight: Floats, recipe: Recipe, seed: int
) -> Network:
    """Fit a network on the features `x[rows]`; `offset`, `y` and `weight` have a row for each.

    Features are standardised and jittered while fitting; the result takes them as they are.
    """
    rng = np.random.default_rng(seed)
    some = x[rows[:: len(rows) // 4000 + 1]]
    mean, spread = some.mean(0), some.std(0)
    gain = np.where(spread > 1e-4, 1 / np.maximum(spread, 1e-4), 0).astype(np.float32)
    sizes = x.shape[1], recipe.units, y.shape[1]
    values, slope = np.zeros((2, (sizes[0] + 1 + sizes[2]) * sizes[1] + sizes[2]), np.float32)
    net, slopes = _views(values, *sizes), _views(slope, *sizes)
    net.hidden[:] = rng.standard_normal(net.hidden.shape, np.float32) / np.sqrt(sizes[0])
    moments = np.zeros((2, len(values)), np.float32)
    batch = np.empty((recipe.batch, x.shape[1]), np.float32)
    noise = rng.standard_normal(batch.size + _SHIFTS, np.float32) * np.float32(recipe.noise)
    shifts = rng.integers(_SHIFTS, size=recipe.steps)
    for step, drawn in enumerate(rng.integers(len(rows), size=(recipe.steps, recipe.batch))):
        jitter = noise[shifts[step] : shifts[step] + batch.size].reshape(batch.shape)
        _gather(x, rows[drawn], mean, gain, jitter, batch)
        loss_slope(net, batch, offset[drawn], y[drawn], weight[drawn], slopes)
        done = step / recipe.steps
        rate = recipe.rate * min(10 * done + 0.1, 1) * (1 - done)
        _adam(values, slope, moments, step + 1, rate, _DECAY)
    hidden = net.hidden * gain[:, None]
    return Network(hidden, net.shift - mean @ hidden, net.output, net.bias)
