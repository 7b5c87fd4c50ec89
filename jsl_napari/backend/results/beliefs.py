"""The maps b, F and G after each round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.canvas import Canvas, nearest
from jsl_napari.backend.core.grid import STRIDE
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.numerics.loss import logistic


@dataclass(frozen=True)
class RoundMaps:
    """(K, H, W) maps after one round, each class against the rest."""

    inference: Inference
    canvas: Canvas
    round: int
    corrections: Floats | None = None

    @cached_property
    def _maps(self) -> tuple[Floats, Floats]:
        F, G = self.inference.maps(self.round)
        return F if self.corrections is None else F + self.corrections, G

    @cached_property
    def F(self) -> Floats:
        """Local evidence, in log-odds."""
        return self.canvas.planes(self._maps[0])

    @cached_property
    def G(self) -> Floats:
        """Context, in log-odds."""
        return self.canvas.planes(self._maps[1])

    @cached_property
    def b(self) -> Floats:
        """Beliefs, s(F + G)."""
        return logistic(self.F + self.G)

    def plane(self, name: str, k: int) -> Floats:
        """(H, W) "b", "F" or "G" of the k-th class alone."""
        if name == "b":
            return logistic(self.plane("F", k) + self.plane("G", k))
        return self.canvas.plane(self._maps["FG".index(name)][k])

    @property
    def rejected(self) -> Bools:
        """Where the cascade has ruled a class out."""
        return self._cells(self.inference.states[self.round].rejected)

    @property
    def detected(self) -> Bools:
        """Where the cascade has accepted a class."""
        return self._cells(self.inference.states[self.round].detected)

    @property
    def description(self) -> str:
        """What the round added, in a few words."""
        if self.corrections is not None:
            return "your corrections"
        return self.inference.field.rounds[self.round].description

    def _cells(self, nodes: Bools) -> Bools:
        height, width = self.inference.features.shape
        pixels = nodes.repeat(STRIDE, 0).repeat(STRIDE, 1)[:height, :width]
        return np.stack([self.canvas.ids(pixels[..., k]) for k in range(nodes.shape[2])])


@dataclass(frozen=True)
class Beliefs(Sequence[RoundMaps]):
    """One entry for each round, and a last one for the corrections if there are any."""

    inference: Inference
    canvas: Canvas
    corrections: Floats | None

    def __len__(self) -> int:
        return len(self.inference.states) + (self.corrections is not None)

    def __getitem__(self, index: Any) -> Any:
        t = range(len(self))[index]
        if isinstance(t, range):
            return [self[i] for i in t]
        if t == len(self.inference.states):
            return RoundMaps(self.inference, self.canvas, t - 1, self.corrections)
        return RoundMaps(self.inference, self.canvas, t)

    def working(self, rows: Ints | int, columns: Ints | int) -> Ints:
        """Flat indices at the working scale of some pixels. `rows` and `columns` broadcast."""
        shape = self.inference.features.shape
        y, x = nearest(self.canvas, shape, rows, columns)
        return np.ravel(y * shape[1] + x)

    def at(self, pixels: Ints, rounds: Sequence[int]) -> tuple[Floats, Floats]:
        """F and G at N `working` pixels after each of R entries: (R, N, K), and no whole map."""
        last = len(self.inference.states) - 1
        F, G = self.inference.at(pixels, [min(t, last) for t in rounds])
        if self.corrections is not None:
            added = self.corrections.reshape(len(self.corrections), -1)[:, pixels].T
            F[np.greater(rounds, last)] += added
        return F, G
