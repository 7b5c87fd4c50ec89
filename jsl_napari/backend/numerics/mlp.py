"""Multilayer perceptrons with one hidden layer: evaluation, ensembles, and fitting by Adam.

A network is fitted as a step of boosting: it lowers the logistic loss of s(offset + network(x)),
where `offset` is the log-odds so far. D is the number of inputs, U of units and K of classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import cached_property, kernel
from jsl_napari.backend.numerics.loss import sigmoid
from jsl_napari.backend.numerics.simd import NO_FLOOR, WIDTH, padded, product

_WEIGHT_DECAY = 0.05
"""Stronger decay gives smoother networks, which fit a few strokes less closely."""
_SHIFTS = 20011
"""The places from which a step may read the pool of noise: many more than there are steps."""
_ANYWHERE = np.ones((0, 0), bool), np.zeros(0, np.int32)
"""The `allowed` and `owners` that tell the kernel to skip nothing."""


@kernel
def _add_outputs(
    layers: tuple[Floats, ...], x: Floats, first: int, out: Floats, allowed: Bools, owners: Ints
) -> None:
    """The kernel of `Network.add_to`. It takes WIDTH columns at a time through both layers."""
    hidden, shift, output, bias = layers
    inputs, units = np.zeros((hidden.shape[1], WIDTH), "f4"), np.empty((len(shift), WIDTH), "f4")
    outputs, counts = np.empty((len(bias), WIDTH), np.float32), np.ones((len(bias), WIDTH), "f4")
    for start in range(0, x.shape[1], WIDTH):
        size, wanted = min(WIDTH, x.shape[1] - start), not len(allowed)
        for j in range(size if len(allowed) else 0):
            for k in range(len(bias)):
                counts[k, j] = allowed[owners[start + j], k]
                wanted |= allowed[owners[start + j], k]
        if not wanted:
            continue
        for d in range(len(inputs)):
            source, target = x[first + d, start:], inputs[d]
            for j in range(size):
                target[j] = source[j]
        product(hidden, inputs, shift, np.float32(0), units)
        product(output, units, bias, NO_FLOOR, outputs)
        for k in range(len(bias)):
            sums = out[k, start:]
            for j in range(size):
                sums[j] += outputs[k, j] * counts[k, j]


@dataclass(frozen=True)
class Network:
    """max(0, x @ hidden + shift) @ output + bias, with shapes (D, U), (U,), (U, K) and (K,)."""

    hidden: Floats
    shift: Floats
    output: Floats
    bias: Floats

    def __post_init__(self) -> None:
        units, classes = self.shift.shape, self.bias.shape
        if self.output.shape != (*units, *classes) or self.hidden.shape[1:] != (len(self.output),):
            raise ValueError("the layers of a network do not fit together")

    @classmethod
    def sum(cls, networks: Sequence["Network"]) -> "Network":
        """One network whose output is the sum of theirs."""
        return cls(
            np.hstack([net.hidden for net in networks]),
            np.hstack([net.shift for net in networks]),
            np.vstack([net.output for net in networks]),
            np.sum([net.bias for net in networks], 0),
        )

    def scaled(self, steps: Floats | Bools) -> "Network":
        """The same network with each class's output multiplied by its step."""
        steps = steps.astype(np.float32)
        return replace(self, output=self.output * steps, bias=self.bias * steps)

    @cached_property
    def _layers(self) -> tuple[Floats, ...]:
        """The weights, transposed and contiguous, as the kernel reads them."""
        arrays = self.hidden.T, self.shift, self.output.T, self.bias
        return tuple(np.array(array, np.float32, order="C") for array in arrays)

    def add_to(
        self,
        out: Floats,
        x: Floats,
        first: int,
        allowed: Bools | None = None,
        owners: Ints | None = None,
    ) -> None:
        """Add the outputs for the features `x[first : first + D]`, (D, N), to (K, N) `out`.

        With an (M, K) table `allowed`, column n adds to class k only if `allowed[owners[n], k]`.
        Runs of columns in which nothing is allowed are skipped, which is how the cascade saves
        time.
        """
        if not 0 <= first <= len(x) - len(self.hidden) or len(out) < len(self.bias):
            raise ValueError("the network does not fit its features or classes")
        where = _ANYWHERE if allowed is None or owners is None else (allowed, owners.astype("i4"))
        _add_outputs(self._layers, x, first, out, *where)

    def __call__(self, x: Floats, first: int = 0) -> Floats:
        """(N, D) features, which begin at column `first`, to (N, K) log-odds."""
        out = np.zeros((len(self.bias), len(x)), np.float32)
        self.add_to(out, np.ascontiguousarray(x, np.float32).T, first)
        return out.T.copy()


@dataclass(frozen=True)
class Ensemble:
    """The mean of several networks, of which member v never saw fold v of the training data."""

    members: tuple[Network, ...]

    @cached_property
    def mean(self) -> Network:
        """All the members as one network."""
        total, count = Network.sum(self.members), len(self.members)
        return replace(total, output=total.output / count, bias=total.bias / count)

    @cached_property
    def active(self) -> Bools:
        """(K,) the classes for which the output is not always zero."""
        return np.count_nonzero(self.mean.output, 0) > 0

    def __call__(self, x: Floats) -> Floats:
        """(N, D) features to (N, K) log-odds."""
        return self.mean(x)

    def held_out(self, x: Floats, folds: Ints, first: int = 0) -> Floats:
        """(N, K) log-odds: for each row of `x`, from the member that never saw its fold."""
        if len(folds) and folds.min() == folds.max():
            return self.members[folds[0]](x, first)
        out = np.empty((len(x), len(self.active)), np.float32)
        for fold, member in enumerate(self.members):
            out[folds == fold] = member(x[folds == fold], first)
        return out

    def scaled(self, steps: Floats) -> "Ensemble":
        """The same ensemble with each class's output multiplied by its step."""
        return Ensemble(tuple(member.scaled(steps) for member in self.members))


@dataclass(frozen=True)
class Recipe:
    """The hyperparameters of a network: its size, and how it is fitted."""

    units: int
    steps: int
    noise: float
    """The standard deviation of the noise that is added to the standardised inputs."""
    batch: int = 256
    rate: float = 0.008
    """The learning rate, before its warm-up and decay."""
    stretch: float | None = None
    """A factor for the standardised inputs, where many classes lie along a few features.

    If it is given, each unit starts with its kink at a random sample, and not at the mean.
    """
    standardise: bool = True
    """Whether each input is divided by its spread. If not, the caller has scaled them."""


@kernel
def _adam(
    values: Floats, gradient: Floats, moments: Floats, step: int, rate: float, decay: float
) -> None:
    """One step of Adam with decoupled weight decay, beta1 = 0.9 and beta2 = 0.99, in place."""
    size = np.float32(rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    keep, tiny = np.float32(1 - rate * decay), np.float32(1e-12)
    first, second = moments[0], moments[1]
    for i in range(len(values)):
        # The tiny terms keep a dead unit's moments out of the slow, subnormal range.
        first[i] += np.float32(0.1) * (gradient[i] - first[i] + tiny)
        second[i] += np.float32(0.01) * (gradient[i] * gradient[i] - second[i] + tiny)
        values[i] = values[i] * keep - size * first[i] / np.sqrt(second[i])


@kernel
def layers_of(flat: Floats, inputs: int, outputs: int) -> tuple[Floats, Floats, Floats]:
    """Views of a parameter vector: (inputs, U) and (outputs, U) weights, and the biases."""
    weights = flat[:-outputs].reshape(inputs + outputs, -1)
    return weights[:inputs], weights[inputs:], flat[-outputs:]


@kernel
def loss_gradient(
    values: Floats, x: Floats, offset: Floats, y: Floats, weight: Floats, gradient: Floats
) -> None:
    """Backpropagate: write the gradient of the weighted loss of s(offset + net(x)) to `gradient`.

    `values` and `gradient` are laid out as in `layers_of`, with a `padded` number of units. The
    last column of `x` is the constant 1.
    """
    size, classes = y.shape
    hidden, output, bias = layers_of(values, x.shape[1], classes)
    hidden_gradient, output_gradient, bias_gradient = layers_of(gradient, x.shape[1], classes)
    no_bias, wide = np.zeros(max(size, x.shape[1], classes), np.float32), padded(classes)
    units = np.empty((size, hidden.shape[1]), np.float32)
    back = np.empty_like(units)
    transposed, outputs = np.zeros((hidden.shape[1], wide), "f4"), np.empty((size, wide), "f4")
    error = np.empty((size, classes), np.float32)
    for k in range(classes):
        for j in range(len(transposed)):
            transposed[j, k] = output[k, j]
    product(x, hidden, no_bias, np.float32(0), units)
    product(units, transposed, no_bias, NO_FLOOR, outputs)
    for i in range(size):
        for k in range(classes):
            error[i, k] = outputs[i, k] + bias[k] + offset[i, k]
    flat, wanted = error.ravel(), y.ravel()
    for i in range(len(flat)):
        flat[i] = sigmoid(flat[i]) - wanted[i]
    bias_gradient[:] = 0
    for i in range(size):
        for k in range(classes):
            error[i, k] *= weight[i]
            bias_gradient[k] += error[i, k]
    product(error.T, units, no_bias, NO_FLOOR, output_gradient)
    product(error, output, no_bias, NO_FLOOR, back)
    passed, active = back.ravel(), units.ravel()
    for i in range(len(passed)):
        passed[i] = passed[i] if active[i] > 0 else np.float32(0)
    product(x.T, back, no_bias, NO_FLOOR, hidden_gradient)


@kernel
def _descend(
    values: Floats,
    inputs: tuple[Floats, Ints, int, Floats, Floats],
    targets: tuple[Floats, Floats, Floats],
    draws: tuple[Ints, Floats, Ints],
    rate: float,
) -> None:
    """Fit `values` in place, with one step of Adam for each minibatch in `draws`.

    The learning rate warms up over the first tenth of the steps, and decays linearly to zero.
    """
    (x, rows, first, mean, gain), (batches, noise, shifts) = inputs, draws
    size, classes = batches.shape[1], targets[1].shape[1]
    gradient, moments = np.zeros_like(values), np.zeros((2, len(values)), np.float32)
    batch, weight = np.ones((size, len(mean) + 1), np.float32), np.empty(size, np.float32)
    offset, y = np.empty((size, classes), np.float32), np.empty((size, classes), np.float32)
    for step in range(len(batches)):
        for i in range(size):
            drawn = batches[step, i]
            row, target = x[rows[drawn], first:], batch[i]
            jitter = noise[shifts[step] + i * len(mean) :]
            for j in range(len(mean)):
                target[j] = (row[j] - mean[j]) * gain[j] + jitter[j]
            for k in range(classes):
                offset[i, k], y[i, k] = targets[0][drawn, k], targets[1][drawn, k]
            weight[i] = targets[2][drawn]
        loss_gradient(values, batch, offset, y, weight, gradient)
        done = step / len(batches)
        current = rate * min(10 * done + 0.1, 1) * (1 - done)
        _adam(values, gradient, moments, step + 1, current, _WEIGHT_DECAY)


@lru_cache(4)
def _noise(size: int) -> Floats:
    """A pool of normal numbers. Reading it from a random place is cheaper than drawing anew."""
    return np.random.default_rng(0).standard_normal(size, np.float32)


def gain_for(spread: Floats) -> Floats:
    """The factor that gives each feature a spread of 1. It is 0 for one that does not vary."""
    return np.where(spread > 1e-4, 1 / np.maximum(spread, 1e-4), 0).astype(np.float32)


def fit_network(
    x: Floats,
    rows: Ints,
    offset: Floats,
    y: Floats,
    weight: Floats,
    recipe: Recipe,
    seed: int,
    columns: slice = slice(0, None),
    least_spread: Floats | float = 0,
) -> Network:
    """Fit a network on `x[rows, columns]`, to lower the loss of s(offset + network(x)).

    `offset` and the targets `y` are (len(rows), K), and `weight` is (len(rows),). While fitting,
    each feature is centred, divided by its standard deviation or by `least_spread` if that is
    greater, and given noise. The scaling is folded into the result, which takes features as they
    are.
    """
    rng, x = np.random.default_rng(seed), np.ascontiguousarray(x, np.float32)
    some = x[rows[:: len(rows) // 1000 + 1], columns]
    mean, spread = some.mean(0), np.maximum(some.std(0), least_spread)
    spread = spread if recipe.standardise else np.ones_like(mean)
    gain = gain_for(spread)
    gain *= np.float32(recipe.stretch or 1)
    inputs, units, classes = len(mean), recipe.units, y.shape[1]
    values = np.zeros((inputs + 1 + classes) * padded(units) + classes, np.float32)
    hidden, output, bias = layers_of(values, inputs + 1, classes)
    hidden[:-1, :units] = rng.standard_normal((inputs, units), np.float32) / np.sqrt(inputs)
    if recipe.stretch:
        kinks = (some[rng.integers(len(some), size=units)] - mean) * gain
        hidden[-1, :units] = -(kinks * hidden[:-1, :units].T).sum(1)
    noise = _noise(recipe.batch * inputs + _SHIFTS) * np.float32(recipe.noise)
    shifts = rng.integers(_SHIFTS, size=recipe.steps)
    batches = rng.integers(len(rows), size=(recipe.steps, recipe.batch))
    offset, y, weight = (np.ascontiguousarray(a, np.float32) for a in (offset, y, weight))
    given = x, rows.astype(np.int64), columns.start, mean, gain
    _descend(values, given, (offset, y, weight), (batches, noise, shifts), recipe.rate)
    weights = hidden[:-1, :units] * gain[:, None]
    return Network(weights, hidden[-1, :units] - mean @ weights, output[:, :units].T.copy(), bias)
