"""One plane or volume of a source as a batch labels it: its chunks, and the task for each.

A scene model looks at a small copy of an image in any case, and the maps of a huge one would take
gigabytes at full size. So that is labelled shrunk, and its maps are enlarged as they are read.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cv2
import numpy as np

from jsl_napari.backend.chunks import Chunk, ChunkPlan, ChunkTask, plan
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import whole_numbers
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.counting import pixel_size
from jsl_napari.batch.marks import corrections_in, edits_in, linked
from jsl_napari.batch.sources import Source
from jsl_napari.files.frames import Index
from jsl_napari.files.lazy import Lazy

FULL_SIZE_PIXELS = 50_000_000
"""A larger scene is shrunk, to at most half as many pixels. Each of its maps would pass 200 MB."""
_BAND_PIXELS = 2**22
"""How many pixels are read at a time for shrinking: 16 MB a channel, as floats."""


class FrameMarks(NamedTuple):
    """The user's corrections, edits and supplied masks for one frame, in its shape."""

    corrections: Pixels | None
    edits: Sequence[Edit]
    masks: Sequence[Pixels]

    @classmethod
    def of(cls, source: Source, index: Index) -> "FrameMarks":
        """Those of the frame at `index`."""
        frames = source.frames
        return cls(
            corrections_in(frames, source.corrections, index),
            edits_in(frames, source.edits, index),
            [linked(frames.ids(masks, index)) for masks in source.masks],
        )


@dataclass(frozen=True)
class PlannedFrame:
    """The frame `index` of a source: its `pixels`, shrunk by `zoom`, and their `plan`."""

    model: TrainedModel
    source: Source
    index: Index
    zoom: int
    pixels: Pixels
    plan: ChunkPlan
    marks: FrameMarks

    @classmethod
    def of(
        cls,
        model: TrainedModel,
        source: Source,
        index: Index,
        side: int | None,
        shrink: bool = True,
    ) -> Self:
        """Plan the chunks of a frame, whose cores are about `side` pixels wide."""
        marks, full = FrameMarks.of(source, index), source.frames.image(index)
        zoom = _zoom_for(model, source, marks) if shrink else 1
        pixels = full if zoom == 1 else Shrunk(full, zoom)
        planned = replace(plan(model, pixels, side), pixel=pixel_size(full, model.aspect) * zoom**2)
        return cls(model, source, index, zoom, pixels, planned, marks)

    def task(self, chunk: Chunk, stage: str) -> ChunkTask:
        """Read all that one chunk needs, so that its task can be sent to another machine.

        Corrections elsewhere in the frame leave no trace in it, so its stored piece stays valid.
        """
        corrections, edits, masks = self.marks
        task = self.plan.task(chunk, self.pixels, corrections, edits, stage, masks)
        own = None
        if task.corrections is not None:
            ids = whole_numbers(read(task.corrections), "corrections")
            own = ids if ids.max() >= (0 if 0 in self.model.class_ids else 1) else None
        return replace(task, pixels=read(task.pixels), corrections=own)


def _zoom_for(model: TrainedModel, source: Source, marks: FrameMarks) -> int:
    """By how much a plane is shrunk. Corrections, edits and masks need every pixel."""
    area = math.prod(source.stack.shape)
    marked = marks.corrections is not None or marks.edits or marks.masks
    if marked or not model.extractor.scene or area <= FULL_SIZE_PIXELS:
        return 1
    return math.ceil(math.sqrt(2 * area / FULL_SIZE_PIXELS))


class Shrunk(Lazy):
    """The mean of each `zoom` x `zoom` block of some pixels."""

    def __init__(self, pixels: Pixels, zoom: int) -> None:
        self._pixels, self._zoom, self.dtype = pixels, zoom, np.dtype(pixels.dtype)
        self.shape = (*(-(-size // zoom) for size in pixels.shape[:2]), *pixels.shape[2:])

    def read(self, box: Box) -> Array:
        shrunk = np.empty((*box.shape, *self.shape[2:]), self.dtype)
        rows = _BAND_PIXELS // (shrunk.shape[1] * self._zoom**2) + 1
        for band in Box.whole(shrunk.shape).split((rows, shrunk.shape[1])):
            full = band.moved(box.start).enlarged(self._zoom)
            values = read(self._pixels, full.grown(0, self._pixels.shape)).astype(np.float32)
            means = cv2.resize(values, band.shape[::-1], interpolation=cv2.INTER_AREA)
            means = means if self.dtype.kind == "f" else means.round()
            shrunk[band] = means.reshape(shrunk[band].shape)
        return shrunk


class Enlarged(Lazy):
    """(H, W) pixels of `shape`, in which each one of a small map fills `zoom` x `zoom`."""

    def __init__(self, small: Lazy, zoom: int, shape: tuple[int, ...]) -> None:
        self._small, self._zoom, self.shape, self.dtype = small, zoom, shape, small.dtype

    def read(self, box: Box) -> Array:
        zoom, small = self._zoom, box.shrunk(self._zoom)
        large = self._small[small].repeat(zoom, 1).repeat(zoom, 0)
        return large[box.relative_to(small.enlarged(zoom))]
