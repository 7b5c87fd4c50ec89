"""Small rectifier networks, and committees of them.

Fitting a network to lower the logistic loss of the beliefs that it is added to.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import cached_property, kernel
from jsl_napari.backend.numerics.loss import sigmoid
from jsl_napari.backend.numerics.simd import NO_FLOOR, WIDTH, padded, product

_ANYWHERE = np.ones((0, 0), bool), np.zeros(0, np.int32)


@kernel
def _add_answers(
    layers: tuple[Floats, ...], x: Floats, first: int, out: Floats, allowed: Bools, owners: Ints
) -> None:
    hidden, shift, output, bias = layers
    inputs, units = np.zeros((hidden.shape[1], WIDTH), "f4"), np.empty((len(shift), WIDTH), "f4")
    answers, counts = np.empty((len(bias), WIDTH), np.float32), np.ones((len(bias), WIDTH), "f4")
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
        product(output, units, bias, NO_FLOOR, answers)
        for k in range(len(bias)):
            sums = out[k, start:]
            for j in range(size):
                sums[j] += answers[k, j] * counts[k, j]


@dataclass(frozen=True)
class Network:
    """max(0, x @ hidden + shift) @ output + bias."""

    hidden: Floats
    shift: Floats
    output: Floats
    bias: Floats

    def __post_init__(self) -> None:
        if self.output.shape != (*self.shift.shape, *self.bias.shape) or self.hidden.shape[1:] != (
            len(self.output),
        ):
            raise ValueError("the layers of a network do not fit together")

    @classmethod
    def sum(cls, networks: Sequence["Network"]) -> "Network":
        """One network whose answer is the sum of theirs."""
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
        """Add the answers to (D, N) features, from row `first` on, to (K, N) log-odds.

        `allowed` is an (M, K) table of where they count, and `owners` each column's row in it.
        Blocks in which nothing is allowed cost nothing.
        """
        if not 0 <= first <= len(x) - len(self.hidden) or len(out) < len(self.bias):
            raise ValueError("the network does not fit its features or classes")
        where = _ANYWHERE if allowed is None or owners is None else (allowed, owners.astype("i4"))
        _add_answers(self._layers, x, first, out, *where)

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
        """The classes for which the output is not always zero."""
        return np.count_nonzero(self.mean.output, 0) > 0

    def __call__(self, x: Floats) -> Floats:
        """(N, D) features to (N, K) log-odds."""
        return self.mean(x)

    def held_out(self, x: Floats, folds: Ints, first: int = 0) -> Floats:
        """For each row, the answer of the member that never saw its fold."""
        if len(folds) and folds.min() == folds.max():
            return self.members[folds[0]](x, first)
        out = np.empty((len(x), len(self.active)), np.float32)
        for fold, member in enumerate(self.members):
            out[folds == fold] = member(x[folds == fold], first)
        return out

    def scaled(self, steps: Floats) -> "Ensemble":
        """The same committee with each class's output multiplied by its step."""
        return Ensemble(tuple(member.scaled(steps) for member in self.members))


_SHIFTS = 20011
_DECAY = 0.05


@dataclass(frozen=True)
class Recipe:
    """The size of a network, and how it is fitted."""

    units: int
    steps: int
    noise: float
    batch: int = 256
    rate: float = 0.008
    stretch: float | None = None
    """For a few features with many classes along them: what to multiply them by, once standard.

    Each unit then starts with its bend at one sample, where otherwise all bend at the mean.
    """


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
def layers_of(flat: Floats, inputs: int, outputs: int) -> tuple[Floats, Floats, Floats]:
    """One vector, seen as (inputs, units) and (outputs, units) weights and the outputs' biases."""
    weights = flat[:-outputs].reshape(inputs + outputs, -1)
    return weights[:inputs], weights[inputs:], flat[-outputs:]


@kernel
def loss_slope(
    values: Floats, x: Floats, offset: Floats, y: Floats, weight: Floats, slope: Floats
) -> None:
    """Write into `slope` the gradient of the weighted logistic loss of s(offset + net(x)).

    The last input is the constant 1, and the number of units is `padded`.
    """
    size, classes = y.shape
    hidden, output, bias = layers_of(values, x.shape[1], classes)
    hidden_slope, output_slope, bias_slope = layers_of(slope, x.shape[1], classes)
    none, wide = np.zeros(max(size, x.shape[1], classes), np.float32), padded(classes)
    units = np.empty((size, hidden.shape[1]), np.float32)
    back = np.empty_like(units)
    turned, answers = np.zeros((hidden.shape[1], wide), "f4"), np.empty((size, wide), "f4")
    error = np.empty((size, classes), np.float32)
    for k in range(classes):
        for j in range(len(turned)):
            turned[j, k] = output[k, j]
    product(x, hidden, none, np.float32(0), units)
    product(units, turned, none, NO_FLOOR, answers)
    for i in range(size):
        for k in range(classes):
            error[i, k] = answers[i, k] + bias[k] + offset[i, k]
    flat, wanted = error.ravel(), y.ravel()
    for i in range(len(flat)):
        flat[i] = sigmoid(flat[i]) - wanted[i]
    bias_slope[:] = 0
    for i in range(size):
        for k in range(classes):
            error[i, k] *= weight[i]
            bias_slope[k] += error[i, k]
    product(error.T, units, none, NO_FLOOR, output_slope)
    product(error, output, none, NO_FLOOR, back)
    passed, active = back.ravel(), units.ravel()
    for i in range(len(passed)):
        passed[i] = passed[i] if active[i] > 0 else np.float32(0)
    product(x.T, back, none, NO_FLOOR, hidden_slope)


@kernel
def _descend(
    values: Floats,
    inputs: tuple[Floats, Ints, int, Floats, Floats],
    lesson: tuple[Floats, Floats, Floats],
    draws: tuple[Ints, Floats, Ints],
    rate: float,
) -> None:
    (x, rows, first, mean, gain), (batches, noise, shifts) = inputs, draws
    size, classes = batches.shape[1], lesson[1].shape[1]
    slope, moments = np.zeros_like(values), np.zeros((2, len(values)), np.float32)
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
                offset[i, k], y[i, k] = lesson[0][drawn, k], lesson[1][drawn, k]
            weight[i] = lesson[2][drawn]
        loss_slope(values, batch, offset, y, weight, slope)
        done = step / len(batches)
        _adam(values, slope, moments, step + 1, rate * min(10 * done + 0.1, 1) * (1 - done), _DECAY)


@lru_cache(4)
def _noise(size: int) -> Floats:
    """Normal numbers, which each step reads from another place."""
    return np.random.default_rng(0).standard_normal(size, np.float32)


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
    """Fit a network on `x[rows, columns]`; `offset`, `y` and `weight` have a row for each.

    Features are standardised and jittered while fitting; the result takes them as they are.
    None is divided by less than its `least_spread`.
    """
    rng, x = np.random.default_rng(seed), np.ascontiguousarray(x, np.float32)
    some = x[rows[:: len(rows) // 1000 + 1], columns]
    mean, spread = some.mean(0), np.maximum(some.std(0), least_spread)
    gain = np.where(spread > 1e-4, 1 / np.maximum(spread, 1e-4), 0).astype(np.float32)
    gain *= np.float32(recipe.stretch or 1)
    inputs, units, classes = len(mean), recipe.units, y.shape[1]
    values = np.zeros((inputs + 1 + classes) * padded(units) + classes, np.float32)
    hidden, output, bias = layers_of(values, inputs + 1, classes)
    hidden[:-1, :units] = rng.standard_normal((inputs, units), np.float32) / np.sqrt(inputs)
    if recipe.stretch:
        bends = (some[rng.integers(len(some), size=units)] - mean) * gain
        hidden[-1, :units] = -(bends * hidden[:-1, :units].T).sum(1)
    noise = _noise(recipe.batch * inputs + _SHIFTS) * np.float32(recipe.noise)
    shifts = rng.integers(_SHIFTS, size=recipe.steps)
    batches = rng.integers(len(rows), size=(recipe.steps, recipe.batch))
    offset, y, weight = (np.ascontiguousarray(a, np.float32) for a in (offset, y, weight))
    given = x, rows.astype(np.int64), columns.start, mean, gain
    _descend(values, given, (offset, y, weight), (batches, noise, shifts), recipe.rate)
    weights = hidden[:-1, :units] * gain[:, None]
    return Network(weights, hidden[-1, :units] - mean @ weights, output[:, :units].T.copy(), bias)
