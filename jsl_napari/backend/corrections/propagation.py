"""A correction as a change to the log-odds: certain at its pixels, and spread to a region.

Marks spread by `growing`. In a scene whose model has learned how clicks spread, those deep inside
an error spread by `diffusion` instead.
"""

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.corrections.reuse import Evidence
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.numerics.loss import class_shares, log_odds
from jsl_napari.backend.numerics.mlp import Network

CERTAIN = 12.0
"""The log-odds of a corrected pixel: a probability within 1e-5 of 1."""
_GROWN = 6.0
"""The least log-odds of a pixel that a correction relabels: enough to outweigh the tilings."""
_BESIDE = 3
"""A mark within so many pixels of its class's labels says only that their border is off."""
_FLOOR = 1e-4
"""Added to beliefs, so that a factor can overturn even the surest."""
_SLIGHT = 0.003
"""A superpixel whose beliefs would change by less is left as it is, so its zone can be reused."""
_AT_ONCE = 16_384
"""The pixels that one thread takes at a time, which keeps its temporary arrays small."""


def correction_odds(joint: Joint, evidence: Evidence, probabilities: Floats, marks: Ints) -> Floats:
    """(K, h, w) to add to the log-odds so that they obey `marks`, an (h, w) map of classes.

    `probabilities` are those without any correction.
    """
    odds, scene = evidence.odds, joint.bag_builder.scene
    added, free = np.zeros(odds.shape, np.float32), marks
    grower = evidence.grower(probabilities)
    if scene and joint.spreading is not None:
        wrong = (free != UNKNOWN) & (free != grower.labels)
        if (deep := wrong & ~_beside(free, grower.labels)).any():
            learned = np.where(wrong & ~deep, UNKNOWN, free)
            _add_gains(
                added, evidence, _gains(joint.spreading, joint.scorer.axes, evidence, learned)
            )
            free = np.where(deep, np.int8(UNKNOWN), free)
    grown = grower(free)
    change, before = added.reshape(len(odds), -1), odds.reshape(len(odds), -1)
    at, signs = _signs(grown, len(odds))
    change[:, at] = signs * np.maximum(_GROWN - signs * before[:, at], 0)
    return certain(odds, added, marks)


def certain(odds: Floats, added: Floats, marks: Ints) -> Floats:
    """Change what is `added` to (K, h, w) log-odds, so that they are certain at the `marks`."""
    at, signs = _signs(marks, len(odds))
    added.reshape(len(odds), -1)[:, at] = signs * CERTAIN - odds.reshape(len(odds), -1)[:, at]
    return added


def _signs(marks: Ints, classes: int) -> tuple[Ints, Floats]:
    """The flat indices of N marked pixels, and (K, N): 1 for each one's class, and else -1."""
    at = np.flatnonzero(marks != UNKNOWN)
    return at, np.where(np.arange(classes)[:, None] == marks.take(at), 1, -1).astype(np.float32)


def _beside(marks: Ints, labels: Ints) -> Bools:
    """True for the marks that lie within `_BESIDE` pixels of labels of their own class."""
    beside, square = np.zeros(marks.shape, bool), np.ones((2 * _BESIDE + 1,) * 2, np.uint8)
    for k in np.unique(marks[marks != UNKNOWN]):
        beside |= (marks == k) & cv2.dilate((labels == k).view(np.uint8), square).view(bool)
    return beside


def _gains(network: Network, axes: Floats, evidence: Evidence, marks: Ints) -> Floats:
    """(n, K) factors by which a learned spreader changes each superpixel's beliefs."""
    (ids, graph), marked = evidence.partition, marks != UNKNOWN
    counts = np.zeros_like(graph.belief)
    np.add.at(counts, (ids[marked], marks[marked]), 1)
    beliefs = evidence.spreader(axes)(counts / np.maximum(counts.sum(1, keepdims=True), 1), network)
    logs = np.log((beliefs + 1e-9) / (graph.belief + _FLOOR))
    logs -= np.take_along_axis(logs, beliefs.argmax(1)[:, None], 1)
    logs[(np.abs(beliefs - graph.belief).max(1) < _SLIGHT) & ~counts.any(1)] = 0
    return np.exp(logs.clip(-30, 30), dtype=np.float32)


def _add_gains(added: Floats, evidence: Evidence, gains: Floats) -> None:
    """Fill (K, h, w) `added` with the change in log-odds that each superpixel's gains make."""
    ids = evidence.partition[0]
    pixels, gains = np.flatnonzero((gains != 1).any(1).take(ids)), gains.T.copy()
    odds, out = evidence.odds.reshape(len(added), -1), added.reshape(len(added), -1)

    def fill(some: Ints) -> None:
        out[:, some] = _change(odds.take(some, 1), gains.take(ids.take(some), 1))

    list(in_threads(fill, np.array_split(pixels, len(pixels) // _AT_ONCE + 1)))


def _change(odds: Floats, gain: Floats) -> Floats:
    """What multiplying the class shares by `gain` adds to (K, ...) log-odds."""
    before = class_shares(odds, 0) + _FLOOR
    after = before * gain
    added = log_odds(after / after.sum(0), 1e-6) - log_odds(before / before.sum(0), 1e-6)
    # Odds beyond the floor were not seen above, and would outlast any change.
    limit = -np.log(np.float32(_FLOOR))
    return added + (odds.clip(-limit, limit) - odds) * (-added * np.sign(odds) / limit).clip(0, 1)
