"""Huge images under a scene model, which looks at a small copy of them in any case.

Their maps would take gigabytes at full size, so they are labelled shrunk, and enlarged when read.
"""

import math

import cv2
import numpy as np

from jsl_napari.backend.arrays import Array
from jsl_napari.backend.model import Model
from jsl_napari.backend.pixels import Box, Pixels, boxes, grown, read, relative, size_of
from jsl_napari.files.lazy import Lazy
from jsl_napari.project.batch.sources import Index, Source

FULL_SIZE_PIXELS = 50_000_000
_BAND_PIXELS = 2**22


def zoom_for(model: Model, source: Source, index: Index) -> int:
    """By how much a plane is shrunk. Corrections, edits and masks need every pixel."""
    area = math.prod(source.stack.shape)
    marked = source.corrections.get(index) is not None or source.edits.get(index) or source.masks
    if marked or not model.extractor.scene or area <= FULL_SIZE_PIXELS:
        return 1
    return math.ceil(math.sqrt(2 * area / FULL_SIZE_PIXELS))


class Shrunk(Lazy):
    """The mean of each `zoom` x `zoom` block of some pixels."""

    def __init__(self, pixels: Pixels, zoom: int) -> None:
        self._pixels, self._zoom, self.dtype = pixels, zoom, np.dtype(pixels.dtype)
        self.shape = (*(-(-size // zoom) for size in pixels.shape[:2]), *pixels.shape[2:])

    def read(self, box: Box) -> Array:
        shrunk = np.empty((*size_of(box), *self.shape[2:]), self.dtype)
        rows = _BAND_PIXELS // (shrunk.shape[1] * self._zoom**2) + 1
        for band in boxes(shrunk.shape, rows, shrunk.shape[1]):
            y, x = (
                slice((o.start + b.start) * self._zoom, (o.start + b.stop) * self._zoom)
                for b, o in zip(band, box, strict=True)
            )
            values = read(self._pixels, grown((y, x), 0, self._pixels.shape)).astype(np.float32)
            means = cv2.resize(values, size_of(band)[::-1], interpolation=cv2.INTER_AREA)
            means = means if self.dtype.kind == "f" else means.round()
            shrunk[band] = means.reshape(shrunk[band].shape)
        return shrunk


class Enlarged(Lazy):
    """(H, W) pixels of `shape`, in which each one of a small map fills `zoom` x `zoom`."""

    def __init__(self, small: Lazy, zoom: int, shape: tuple[int, int]) -> None:
        self._small, self._zoom, self.shape, self.dtype = small, zoom, shape, small.dtype

    def read(self, box: Box) -> Array:
        zoom = self._zoom
        y, x = (slice(side.start // zoom, -(-side.stop // zoom)) for side in box)
        covered = slice(y.start * zoom, y.stop * zoom), slice(x.start * zoom, x.stop * zoom)
        return self._small[y, x].repeat(zoom, 1).repeat(zoom, 0)[relative(box, covered)]
