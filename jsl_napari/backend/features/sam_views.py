"""SAM's views of an image: a box of it at some zoom, which takes prompts in the image's pixels.

SAM sees an object best when it spans several tokens. So small objects get zoomed views.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from threading import Lock

import cv2
import numpy as np
from cachetools import LRUCache, cached

from jsl_napari.backend.core.arrays import Array, Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.features import sam

SMALL, LARGE = 448, 896
"""The sides of views, in SAM's pixels. These fill its attention windows without padding. The large
one takes five times as long."""
MOST_ZOOM = 4.0
"""Beyond this, SAM sees blur."""
_CLIPPED = 0.1
"""The percentage of pixels at either end that a `Contrast` clips."""
_UNSURE = 1.0
"""A mask is stable if few of its logits are nearer to 0 than this."""
_SURE, _SOFTNESS = 8.0, 1.5
"""An earlier mask is given as logits of this size, under a Gaussian of this sigma."""
_CACHE_BYTES = 2**28
"""The memory for recent embeddings: those of 80 small views."""


@dataclass(frozen=True)
class Contrast:
    """The values of each channel that SAM sees as black and as white."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, sample: Array) -> "Contrast":
        """For (N, C) pixels. Three channels share their limits, so that colours are kept."""
        if sample.dtype == np.uint8 and sample.shape[1] == 3:
            return cls(np.zeros(3, np.float32), np.full(3, 255, np.float32))
        sample = np.where(np.isfinite(sample), sample, 0).astype(np.float32)
        low, high = np.percentile(sample, (_CLIPPED, 100 - _CLIPPED), 0).astype(np.float32)
        return cls(low.min(), high.max()) if sample.shape[1] == 3 else cls(low, high)

    def rgb(self, pixels: Array) -> Floats:
        """(H, W, 3) from 0 to 1. One channel is grey, and several take turns at the colours."""
        span = np.where(self.high > self.low, self.high - self.low, 1)
        values = np.nan_to_num((np.atleast_3d(pixels).astype(np.float32) - self.low) / span)
        planes = cv2.split(values.clip(0, 1))
        return np.dstack([np.max(planes[i::3] or planes, 0) for i in range(3)])


@dataclass(frozen=True, eq=False)
class Mask:
    """One of SAM's answers, at the image's resolution."""

    box: Box
    logits: Floats
    """Over the `box`, outside which they are negative."""
    iou: float
    """The overlap with an object that SAM predicts for it."""
    stability: float
    """The share of its possible pixels that are sure."""
    cut: bool
    """Whether it runs out of what the decoder saw, and not just out of the image."""
    output: int
    """Which of the decoder's four it is."""

    @property
    def pixels(self) -> Bools:
        """A mask over the `box`."""
        return self.logits > 0


@cached(
    LRUCache(_CACHE_BYTES, lambda embedding: embedding.nbytes),
    lambda rgb: (rgb.shape, hashlib.sha256(rgb).digest()),
    Lock(),
)
def embedding_of(rgb: Floats) -> sam.Embedding:
    """The encoder's output. Recent ones are kept, so that retraining does not run it again."""
    return finish(sam.loading()).encode(rgb)


class View:
    """The `box` of a plane of `shape`, whose `rgb` SAM has seen enlarged by about `zoom`."""

    def __init__(self, rgb: Floats, box: Box, shape: tuple[int, ...], zoom: float) -> None:
        height, width = (max(round(side * zoom / sam.CELL), 1) * sam.CELL for side in box.shape)
        self.box, self.zoom, self._shape = box, zoom, shape
        self._zooms = np.divide((height, width), box.shape)
        method = cv2.INTER_LINEAR if height >= len(rgb) else cv2.INTER_AREA
        self._network = finish(sam.loading())
        self._embedding = embedding_of(cv2.resize(rgb, (width, height), interpolation=method))

    def decode(
        self, points: Array, kinds: Ints, tokens: int | None = None, earlier: Bools | None = None
    ) -> Iterator[list[Mask]]:
        """For each of (B, P, 2) prompts, those of its four masks that are not empty.

        With `tokens`, the decoder sees only a square of so many round a prompt, which is faster.
        The prompts refine any `earlier` mask of the view's box.
        """
        points = (points + 0.5 - self.box.start) * self._zooms
        size = self._embedding.tokens.shape[:2]
        sides = np.minimum(size, tokens or size)
        middles = (points.min(1) + points.max(1)) / (2 * sam.TOKEN)
        starts = np.clip((middles - sides / 2).round(), 0, size - sides).astype(int)
        windows = [Box.at(start, sides.tolist()) for start in starts.tolist()]
        embedding = self._embedding
        if earlier is not None:
            grid = np.multiply(size[::-1], sam.TOKEN // sam.LOGIT).tolist()
            shares = cv2.resize(earlier.astype(np.float32), grid, interpolation=cv2.INTER_AREA)
            soft = _SURE * (2 * cv2.GaussianBlur(shares, (0, 0), _SOFTNESS) - 1)
            embedding = self._network.with_mask(embedding, soft)
        logits, ious = self._network.decode(embedding, points, kinds, windows)
        for window, maps, own in zip(windows, logits, ious, strict=True):
            yield [self._mask(window, maps[i], own[i], i) for i in range(4) if maps[i].max() > 0]

    def _mask(self, window: Box, logits: Floats, iou: float, output: int) -> Mask:
        left, top, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
        first, last = np.array([top, left]), np.array([top + height, left + width])
        step = sam.LOGIT / self._zooms
        origin = self.box.start + np.multiply(window.start, sam.TOKEN) / self._zooms
        start = (origin + np.maximum(first - 1, 0) * step).round().astype(int)
        stop = (origin + np.minimum(last + 1, logits.shape) * step).round().astype(int)
        box = Box.between(start.tolist(), np.maximum(stop, start + 1).tolist())
        cut = ((first == 0) & (start > 0)) | ((last == logits.shape) & (stop < self._shape))
        y, x = (start + 0.5 - origin) / step - 0.5
        resized = cv2.warpAffine(
            logits,
            np.array([[1 / step[1], 0, x], [0, 1 / step[0], y]]),
            box.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        stability = np.count_nonzero(logits > _UNSURE) / np.count_nonzero(logits > -_UNSURE)
        return Mask(box, resized, float(iou), stability, bool(cut.any()), output)


def tile_at(point: Floats, shape: tuple[int, ...], zoom: float) -> Box:
    """The box of a small view that has `point` well inside. Nearby points get the same."""
    sides = np.minimum(round(SMALL / zoom), shape)
    start = np.clip((np.round(2 * point / sides) - 1) * sides / 2, 0, shape - sides)
    return Box.at(start.astype(int).tolist(), sides.tolist())
