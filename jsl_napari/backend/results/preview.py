"""A first look at part of an image, such as the plane in view of a volume.

The rounds run on the whole grid, which is small, and are evaluated at the pixels of that part only.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.canvas import Canvas
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.corrections.reuse import Evidence
from jsl_napari.backend.numerics.loss import class_shares
from jsl_napari.backend.results.beliefs import Beliefs
from jsl_napari.backend.results.queue import uncertainty

_AT_ONCE = 8192
"""The pixels that a thread evaluates at a time, so that their features stay in the cache."""


@dataclass(frozen=True)
class Preview:
    """The beliefs' class ids and doubt in one box. Corrections hold there, but do not spread."""

    evidence: Evidence
    labels: Ints
    uncertainty: Floats

    @classmethod
    def of(cls, evidence: Evidence, shape: tuple[int, ...], box: Box, part: Canvas) -> "Preview":
        """For a `box` of an image of `shape`. `part` is the canvas of that box."""
        beliefs = Beliefs(evidence.inference, Canvas(shape, part.class_ids), None)
        pixels, last = beliefs.working(*np.ogrid[*box]), len(beliefs) - 1
        evidence.inference.fine_messages(last)  # Once, before the threads ask for them.
        parts = np.array_split(pixels, len(pixels) // _AT_ONCE + 1)
        odds = np.vstack([*in_threads(lambda some: np.add(*beliefs.at(some, [last]))[0], parts)])
        shares = class_shares(odds.T.copy(), 0).reshape(-1, *box.shape)
        doubt = uncertainty(shares) * (1 if part.marks is None else part.marks == UNKNOWN)
        return cls(evidence, part.named(part.corrected(part.most_probable(shares))), doubt)
