"""Messages between pixels: context that is finer than the grid of nodes.

A U-Net reads the image and the beliefs so far, and gives log-odds u of its own. The message moves
the log-odds towards those:

    g = step (u - (F + G))

Nothing in it depends on statistics of the image, so the chunks of a large image agree.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.examples import FOLDS
from jsl_napari.backend.core.grid import STRIDE
from jsl_napari.backend.core.pixels import CHUNK_MARGIN
from jsl_napari.backend.features.extractor import Features
from jsl_napari.backend.numerics.loss import class_shares, log_odds
from jsl_napari.backend.numerics.unet import UNet

_LEAST_BELIEF = np.float32(np.exp(-6))
"""The networks do not tell smaller beliefs apart."""


def belief_planes(odds: Floats) -> Floats:
    """What the networks read of (K, ...) log-odds: log-beliefs, less their mean over the classes.

    So zeros say that nothing is known.
    """
    logs = np.log(class_shares(odds, 0) + _LEAST_BELIEF)
    return (logs - logs.mean(0)) / 3


def softmax(scores: Floats) -> Floats:
    """The chance of each class, from (K, ...) scores."""
    chances = np.exp(scores - scores.max(0))
    return chances / chances.sum(0)


@dataclass(frozen=True)
class ImagePlanes:
    """Which planes of `Features.appearance` the networks read, and their usual mean and spread."""

    indices: tuple[int, ...]
    mean: Floats
    spread: Floats

    def __post_init__(self) -> None:
        if {self.mean.shape, self.spread.shape} != {(len(self.indices),)}:
            raise ValueError("the planes do not fit their statistics")

    def __call__(self, appearance: Floats) -> Floats:
        """The standardised (H, W, P) planes."""
        return (appearance.take(self.indices, 2) - self.mean) / self.spread


@dataclass(frozen=True)
class FineMessage:
    """A message function g that is evaluated once, at every pixel."""

    planes: ImagePlanes
    members: tuple[UNet, ...]
    """For each fold, the network that did not learn from it."""
    step: float

    def __post_init__(self) -> None:
        fits = len(self.members) == FOLDS and all(
            (own.inputs - len(self.planes.indices), own.outputs) == (self.classes, self.classes)
            and own.margin <= CHUNK_MARGIN
            for own in self.members
        )
        if not fits or not 0 <= self.step <= 1:
            raise ValueError("the parts of a message between pixels do not fit together")

    @property
    def classes(self) -> int:
        """How many classes it knows. Any that were added later come after them."""
        return self.members[0].outputs

    @property
    def description(self) -> str:
        """What it looks at, in a few words."""
        return "fine context"

    def __call__(self, features: Features, odds: Floats, folds: Ints | None) -> Floats:
        """What it adds to G, given the last round's (K, H, W) log-odds. It may have fewer classes.

        For a training image, `folds` has each node's fold, and the answer is held out.
        """
        odds, (height, width) = odds[: self.classes], features.shape
        x = np.vstack([self.planes(features.appearance).transpose(2, 0, 1), belief_planes(odds)])
        scores = np.zeros_like(odds)
        for fold, member in enumerate(self.members):
            if folds is None:
                scores += member(x) / len(self.members)
            elif (own := folds == fold).any():
                own = own.repeat(STRIDE, 0).repeat(STRIDE, 1)[:height, :width]
                np.copyto(scores, member(x), where=own)
        return np.float32(self.step) * (log_odds(softmax(scores)) - odds)
