"""The pixels that a click or stroke relabels, which are known well before its result is.

A correction first changes the beliefs, and then the zones that it reaches are tiled anew. That
takes most of the time, and seldom overturns the beliefs there. So a window draws these first.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.canvas import nearest
from jsl_napari.backend.core.labels import most_probable
from jsl_napari.backend.core.progress import Snapshot
from jsl_napari.backend.results.beliefs import Beliefs
from jsl_napari.backend.results.result import Result


@dataclass(frozen=True)
class BeliefSnapshot(Snapshot):
    """A snapshot with the `beliefs`, under any strokes and clicks, whose tilings are to come."""

    beliefs: Beliefs | None = None


def believed(snapshot: Snapshot) -> tuple[Box, Ints] | None:
    """All of the image and its class ids by the beliefs alone, if the snapshot has them."""
    if not isinstance(snapshot, BeliefSnapshot) or (beliefs := snapshot.beliefs) is None:
        return None
    canvas, added = beliefs.canvas, (beliefs.sorting, beliefs.corrections)
    odds = sum((own for own in added if own is not None), beliefs.inference.odds())
    return Box.whole(canvas.shape, len(canvas.shape)), canvas.named(canvas.most_probable(odds))


def relabelled(snapshot: Snapshot, earlier: Result) -> tuple[Box, Ints] | None:
    """The box of a picture in which new beliefs overturn an `earlier` result, and its class ids.

    It is None unless the snapshot has beliefs of the same model that do so. Pins stay as they are.
    """
    beliefs = snapshot.beliefs if isinstance(snapshot, BeliefSnapshot) else None
    if beliefs is None or beliefs.inference is not earlier.evidence.inference:
        return None
    odds, canvas = earlier.evidence.odds, beliefs.canvas
    none: Floats = np.broadcast_to(np.float32(0), odds.shape)
    old, new = (
        none if own.corrections is None else own.corrections
        for own in (earlier.unpinned.beliefs, beliefs)
    )
    left, top, width, height = cv2.boundingRect((old != new).any(0).view(np.uint8))
    if not width:
        return None
    small = Box.at((top, left), (height, width))
    before, after = (most_probable(odds[:, *small] + own[:, *small]) for own in (old, new))
    sources = nearest(canvas, odds.shape[1:], *np.ogrid[Box.whole(canvas.shape)])
    spans = zip(sources, small, strict=True)
    box = Box(slice(*np.searchsorted(at.ravel(), (s.start, s.stop)).tolist()) for at, s in spans)
    places = np.ix_(
        *(at.ravel()[s] - o for at, s, o in zip(sources, box, small.start, strict=True))
    )
    turned, pins = (before != after)[places], earlier.beliefs.canvas.pins
    if pins is not None:
        turned &= pins[box] == 0
    if not turned.any():
        return None
    return box, np.where(turned, canvas.named(after)[places], earlier.labels[box])
