"""Small rectifier networks, and committees of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.caching import cached_property
from jsl_napari.backend.compute import kernel
from jsl_napari.backend.products import NO_FLOOR, WIDTH, product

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
class Committee:
    """The mean of several networks, of which member v never saw fold v of the training data."""

    members: tuple[Network, ...]

    @cached_property
    def mean(self) -> Network:
        """All the members as one network."""
        total, count = Network.sum(self.members), len(self.members)
        return replace(total, output=total.output / count, bias=total.bias / count)

    @cached_property
    def speaks(self) -> Bools:
        """The classes for which the output is not always zero."""
        return np.count_nonzero(self.mean.output, 0) > 0

    def __call__(self, x: Floats) -> Floats:
        """(N, D) features to (N, K) log-odds."""
        return self.mean(x)

    def held_out(self, x: Floats, folds: Ints, first: int = 0) -> Floats:
        """For each row, the answer of the member that never saw its fold."""
        if len(folds) and folds.min() == folds.max():
            return self.members[folds[0]](x, first)
        out = np.empty((len(x), len(self.speaks)), np.float32)
        for fold, member in enumerate(self.members):
            out[folds == fold] = member(x[folds == fold], first)
        return out

    def scaled(self, steps: Floats) -> "Committee":
        """The same committee with each class's output multiplied by its step."""
        return Committee(tuple(member.scaled(steps) for member in self.members))
