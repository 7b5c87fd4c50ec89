"""The work on one tile, as an order that holds all it needs and can be sent anywhere.

What is kept of one tile's result, in memory or in a file.

Huge images under a scene model, which looks at a small copy of them in any case.

Their maps would take gigabytes at full size, so they are labelled shrunk, and enlarged when read.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import cv2
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from jsl_napari.backend.chunks import Chunk, ChunkPlan, plan
from jsl_napari.backend.core.arrays import Array, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import values_in, whole_numbers
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.corrections.edits import Edit, within
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.result import Result
from jsl_napari.batch.sources import Index, Source
from jsl_napari.files.access import replacing
from jsl_napari.files.lazy import Lazy, Mapped

Piece: TypeAlias = Mapping[str, Any]
"""Arrays by name, which may be lazy.

`labels`, `confidence`, `uncertainty` and `probability k` cover the tile's core. `instances` covers
its window, and `classes` has the class id of each of those objects, or -1 if the core lacks it.
`detections` has a row of class id, score and box for each one in the window. `novelty` holds the
fields of the window's `Novelty`.
"""


def piece_of(result: Result, chunk: Chunk, layers: Collection[str]) -> Piece:
    """The wanted layers of the result for a tile's window."""
    labels, piece = result.labels[chunk.inner], {"novelty": np.array(astuple(result.novelty))}
    if "labels" in layers:
        piece["labels"] = labels.astype(np.min_scalar_type(labels.max()))
    if "instances" in layers:
        count = int(result.instances.max())
        piece["instances"] = result.instances.astype(np.min_scalar_type(count))
        piece["classes"] = np.full(count + 1, -1)
        piece["classes"][result.instances[chunk.inner]] = labels
        piece["classes"][0] = -1
    if "probabilities" in layers:
        piece |= {f"probability {k}": p[chunk.inner] for k, p in enumerate(result.probabilities)}
    if "confidence" in layers:
        piece["confidence"] = result.probabilities[:, *chunk.inner].max(0)
    if "uncertainty" in layers:
        piece["uncertainty"] = result.uncertainty[chunk.inner]
    if "detections" in layers:
        piece["detections"] = _detections(result, chunk)
    return {name: np.ascontiguousarray(values) for name, values in piece.items()}


def _detections(result: Result, chunk: Chunk) -> Array:
    rows = np.array([(d.class_id, d.score, *d.box) for d in result.detections]).reshape(-1, 6)
    rows[:, 2:] += 2 * [side.start for side in chunk.window]
    return rows


@dataclass(frozen=True)
class _Stored:
    """One array of a piece on disk, of which only what is asked for is read."""

    path: Path
    name: str

    def __getitem__(self, key: Any) -> Array:
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor(self.name) if key is ... else file.get_slice(self.name)[key]


def store(piece: Piece, path: Path) -> None:
    """Write a piece, whole or not at all."""
    with replacing(path) as stream:
        stream.write(safetensors.numpy.save(dict(piece)))


def stored(path: Path) -> Piece:
    """The piece at `path`, which is empty if there is no whole one."""
    try:
        with safe_open(path, "numpy") as file:
            return {name: _Stored(path, name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError):
        return {}


FULL_SIZE_PIXELS = 50_000_000
_BAND_PIXELS = 2**22


def zoom_for(model: TrainedModel, source: Source, index: Index) -> int:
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

    def __init__(self, small: Lazy, zoom: int, shape: tuple[int, int]) -> None:
        self._small, self._zoom, self.shape, self.dtype = small, zoom, shape, small.dtype

    def read(self, box: Box) -> Array:
        zoom, small = self._zoom, box.shrunk(self._zoom)
        large = self._small[small].repeat(zoom, 1).repeat(zoom, 0)
        return large[box.relative_to(small.enlarged(zoom))]


class _Cutout(Lazy):
    """Stands for a whole image of which only one window is at hand."""

    def __init__(self, values: Array, window: Box, shape: tuple[int, int]) -> None:
        self._values, self._window = values, window
        self.shape, self.dtype = (*shape, *values.shape[2:]), values.dtype

    def read(self, box: Box) -> Array:
        return self._values[box.relative_to(self._window)]


@dataclass(frozen=True)
class Order:
    """The one tile of `plan`, with its window's pixels. Equal orders give equal pieces."""

    plan: ChunkPlan
    pixels: Array
    corrections: Ints | None
    edits: Sequence[Edit]
    masks: Sequence[Ints]
    stage: str
    layers: Sequence[str]

    def labelling(self, model: TrainedModel) -> Work[Result]:
        """Label the window."""
        (chunk,) = self.plan.chunks

        def placed(values: Array) -> _Cutout:
            return _Cutout(values, chunk.window, self.plan.shape)

        masks = [
            Mapped(partial(np.equal, id_), placed(ids))
            for ids in self.masks
            for id_ in sorted(values_in(ids))
            if id_ > 0
        ]
        marks = None if self.corrections is None else placed(self.corrections)
        pixels = placed(self.pixels)
        return self.plan.labelling(model, chunk, pixels, marks, self.edits, self.stage, masks)

    def filling(self, model: TrainedModel) -> Work[Piece]:
        """Label the window, and keep only the wanted layers."""
        return piece_of((yield from self.labelling(model)), self.plan.chunks[0], self.layers)


@dataclass(frozen=True)
class PlannedPlane:
    """One plane of a source as `model` labels it: `pixels`, shrunk by `zoom`, and their plan."""

    model: TrainedModel
    source: Source
    index: Index
    zoom: int
    pixels: Pixels
    plan: ChunkPlan

    @classmethod
    def of(
        cls,
        model: TrainedModel,
        source: Source,
        index: Index,
        side: int | None,
        shrink: bool = True,
    ) -> Self:
        """Plan the tiles of a plane, whose cores are about `side` pixels wide."""
        zoom, full = zoom_for(model, source, index) if shrink else 1, source.stack.plane(index)
        pixels = full if zoom == 1 else Shrunk(full, zoom)
        return cls(model, source, index, zoom, pixels, plan(model, pixels, side))

    def order(self, chunk: Chunk, stage: str, layers: Collection[str] = ()) -> Order:
        """Read what one tile needs. What lies elsewhere leaves no trace in its order."""
        source, index, window = self.source, self.index, chunk.window
        if (marks := source.corrections.get(index)) is not None:
            marks = whole_numbers(read(marks, window), "corrections")
        free = marks is None or marks.max() < (0 if 0 in self.model.class_ids else 1)
        edits = within(source.edits.get(index, ()), window, self.plan.shape)
        return Order(
            replace(self.plan, chunks=(chunk,)),
            read(self.pixels, window),
            None if free else marks,
            [chunk.placed(edit) for edit in edits],
            [read(masks.plane(index), window) for masks in source.masks],
            stage,
            sorted(layers),
        )
