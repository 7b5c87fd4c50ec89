"""Messages between pixels: context that is finer than the grid of nodes.

A U-Net reads the image and the beliefs b so far, and gives each class a score u. The message is the
change of log-odds that those scores ask for:

    g = step (logit softmax(log b + u) - logit softmax(log b) - log sum(b))

Nothing in it depends on statistics of the image, so the chunks of a large image agree. In a
volume it passes within each plane, between beliefs that have seen all three axes.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.examples import FOLDS
from jsl_napari.backend.core.grid import STRIDE
from jsl_napari.backend.core.pixels import CHUNK_MARGIN
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.features.filters import blur
from jsl_napari.backend.features.tables import Features
from jsl_napari.backend.numerics.loss import class_shares, log_odds, logistic
from jsl_napari.backend.numerics.unet import UNet, mean_output

BELIEF_RANGE, BELIEF_UNIT = 7, 3
"""Log-beliefs are held above minus the first, and the networks read them in units of the second."""
_DETAIL = 4
"""A plane's detail is what a Gaussian of this many pixels smooths away."""
_MOST_PLANES = 8
"""Of more channels, the networks read those that tell the classes apart best."""
_SURE = 1e-5
"""No message makes a belief much smaller than this."""


def log_beliefs(odds: Floats) -> Floats:
    """The log-beliefs of (K, ...) log-odds, less their mean over the classes: 0 says nothing."""
    logs = np.log(class_shares(odds, 0) + np.float32(np.exp(-BELIEF_RANGE)))
    return logs - logs.mean(0)


def softmax(scores: Floats) -> Floats:
    """The chance of each class, from (K, ...) scores."""
    chances = np.exp(scores - scores.max(0))
    return chances / chances.sum(0)


def change_of_odds(odds: Floats, scores: Floats) -> Floats:
    """What (K, ...) `scores` add to the log-odds, at a step of 1.

    The last term makes the beliefs sum to about 1: where no class is believed in, all rise.
    """
    logs, total = log_beliefs(odds), logistic(odds).sum(0) + _SURE
    return log_odds(softmax(logs + scores), _SURE) - log_odds(softmax(logs), _SURE) - np.log(total)


def with_detail(appearance: Floats) -> Floats:
    """(H, W, C) planes, followed by the detail of each, in which faint lines stand out."""
    planes = cv2.split(appearance)
    return cv2.merge([*planes, *(plane - blur(plane, _DETAIL) for plane in planes)])


@dataclass(frozen=True)
class ImagePlanes:
    """Which planes of `Features.appearance` are read, and their usual values `with_detail`."""

    indices: tuple[int, ...]
    mean: Floats
    spread: Floats

    def __post_init__(self) -> None:
        fits = {self.mean.shape, self.spread.shape} == {(2 * len(self.indices),)}
        if not fits or min(self.indices) < 0 or not (self.spread > 0).all():
            raise ValueError("the planes do not fit their statistics")

    @classmethod
    def learn(cls, values: Floats, labels: Ints) -> "ImagePlanes":
        """From the (N, 2 C) values `with_detail` of some pixels, and their (N,) likely classes."""
        count, centred = values.shape[1] // 2, values - values.mean(0)
        # Detail has long tails at edges, which would set its standard deviation.
        spread = np.r_[centred[:, :count].std(0), 1.25 * np.abs(centred[:, count:]).mean(0)] + 1e-3
        apart = np.sum([centred[labels == k].mean(0) ** 2 for k in np.unique(labels)], 0)
        best = np.argsort(-(apart / spread**2).reshape(2, -1).max(0), kind="stable")
        indices = np.sort(best[:_MOST_PLANES])
        columns = np.r_[indices, count + indices]
        return cls(tuple(indices.tolist()), values.mean(0)[columns], spread[columns])

    def __call__(self, appearance: Floats) -> Floats:
        """The standardised (H, W, P) planes."""
        return (with_detail(appearance.take(self.indices, 2)) - self.mean) / self.spread


def network_input(planes: Floats, logs: Floats) -> Floats:
    """(P + K, H, W), from (H, W, P) image planes and (K, H, W) `log_beliefs`."""
    return np.vstack([planes.transpose(2, 0, 1), logs / np.float32(BELIEF_UNIT)])


def held_out_scores(members: tuple[UNet, ...], x: Floats, folds: Ints) -> Floats:
    """A plane's (K, H, W) scores, each from the member for its node's (rows, columns) fold."""
    scores = np.empty((members[0].outputs, *x.shape[1:]), np.float32)
    for fold in np.unique(folds):
        own = (folds == fold).repeat(STRIDE, 0).repeat(STRIDE, 1)[: x.shape[1], : x.shape[2]]
        np.copyto(scores, mean_output([members[fold]], x), where=own)
    return scores


@dataclass(frozen=True)
class FineMessage:
    """A message function g that is evaluated once, at every pixel."""

    planes: ImagePlanes
    networks: tuple[UNet, ...]
    """Those that learned from all the labels. Their scores are averaged."""
    held_out: tuple[UNet, ...]
    """For each fold, a network that did not learn from its labels."""
    step: float

    def __post_init__(self) -> None:
        every = (*self.networks, *self.held_out)
        fits = all(
            own.shape == every[0].shape
            and own.inputs == len(self.planes.mean) + own.outputs
            and own.margin <= CHUNK_MARGIN
            for own in every
        )
        if not (fits and self.networks and len(self.held_out) == FOLDS and 0 <= self.step <= 1):
            raise ValueError("the parts of a message between pixels do not fit together")

    @property
    def description(self) -> str:
        """What it looks at, in a few words."""
        return "fine context"

    def __call__(self, features: Features, odds: Floats, folds: Ints | None) -> Floats:
        """What it adds to G, given the last round's (K, H, W) log-odds.

        Classes that were added since it was learned are left out. For a training image, `folds`
        has each node's fold, and the answer is held out.
        """
        odds = odds[: self.networks[0].outputs]
        if len(features.shape) == 2:
            return self._on_plane(features.appearance, odds, folds)
        sent, deep = np.empty_like(odds), features.grid.strides[0]

        def fill(z: int) -> None:
            own = None if folds is None else folds[z // deep]
            sent[:, z] = self._on_plane(features.appearance[z], odds[:, z], own)

        list(in_threads(fill, range(features.shape[0])))
        return sent

    def _on_plane(self, appearance: Floats, odds: Floats, folds: Ints | None) -> Floats:
        x = network_input(self.planes(appearance), log_beliefs(odds))
        if folds is None:
            scores = mean_output(self.networks, x)
        else:
            scores = held_out_scores(self.held_out, x, folds)
        return np.float32(self.step) * change_of_odds(odds, scores)
