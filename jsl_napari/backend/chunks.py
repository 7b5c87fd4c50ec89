"""Cutting a large micrograph into overlapping chunks, and labelling one of them.

Each chunk is labelled with a margin round it, and with the brightness that was measured on the
whole image, so that neighbours agree along their seam.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Bools
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import check_shape, values_in
from jsl_napari.backend.core.pixels import (
    CHUNK_MARGIN,
    CHUNK_SIDE,
    MAX_UNCHUNKED,
    Crop,
    Pixels,
    read,
)
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.corrections.edits import Edit, within
from jsl_napari.backend.features.normalisation import Calibration
from jsl_napari.backend.features.planes import Zoom, zoomed
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.result import Result

_ALIGNMENT = 24
"""Windows start at multiples of this, which lie on the grids of both nodes and superpixels."""
_MOST_GROWTH = 2
"""How much wider a chunk may be in an image that is shrunk to the model's pixel size. It is
bounded, since the result's maps are made at the image's own size."""


@dataclass(frozen=True)
class Chunk:
    """The `core` that a chunk gives the labels of, and the larger `window` that it looks at."""

    core: Box
    window: Box

    @property
    def inner(self) -> Box:
        """The core, in the window's coordinates."""
        return self.core.relative_to(self.window)

    def placed(self, edit: Edit) -> Edit:
        """An edit made on the window, in the image's coordinates."""
        return edit.moved(self.window.start)


@dataclass(frozen=True)
class ChunkTask:
    """All that labelling one chunk needs, cut to its window and in the window's coordinates.

    In each of the (h, w) `masks`, every id above 0 is one further segment for the bag.
    """

    chunk: Chunk
    pixels: Pixels
    corrections: Pixels | None
    edits: Sequence[Edit]
    masks: Sequence[Pixels]
    calibration: Calibration
    stage: str

    def labelling(self, model: TrainedModel, earlier: Result | None = None) -> Work[Result]:
        """Label the window. An `earlier` result for it spares the work that is the same."""
        segments = [
            _Segment(ids, id_)
            for ids in self.masks
            for id_ in sorted(values_in(read(ids)))
            if id_ > 0
        ]
        image = earlier or self.pixels
        return model.predicting(
            image, self.corrections, self.stage, segments, self.edits, self.calibration
        )


@dataclass(frozen=True)
class _Segment:
    """The mask `ids == number`, made only when it is read: a map may hold thousands."""

    ids: Pixels
    number: int
    dtype = np.dtype(bool)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    def __getitem__(self, box: Box) -> Bools:
        return read(self.ids, box) == self.number


@dataclass(frozen=True)
class ChunkPlan:
    """How one model labels one (H, W) image. The cores form a regular grid on it, row by row."""

    shape: tuple[int, int]
    chunks: tuple[Chunk, ...]
    bytes: int
    """About the most memory that labelling one chunk takes."""
    calibration: Calibration

    def chunk_at(self, row: float, column: float) -> Chunk:
        """The chunk whose core holds a pixel, or is nearest to it."""
        return next(
            chunk
            for chunk in reversed(self.chunks)
            if chunk.core[0].start <= max(row, 0) and chunk.core[1].start <= max(column, 0)
        )

    def task(
        self,
        chunk: Chunk,
        pixels: Pixels,
        corrections: Pixels | None = None,
        edits: Sequence[Edit] = (),
        stage: str = "jsl",
        masks: Sequence[Pixels] = (),
    ) -> ChunkTask:
        """Cut the whole image's inputs to a chunk's window. `pixels` alone are not read yet."""
        window = chunk.window

        def cut(ids: Pixels, what: str) -> Pixels:
            check_shape(ids, self.shape, what)
            return read(ids, window)

        return ChunkTask(
            chunk,
            Crop(pixels, window),
            None if corrections is None else cut(corrections, "corrections"),
            within(edits, window, self.shape),
            [cut(ids, "masks") for ids in masks],
            self.calibration.within(window),
            stage,
        )

    def labelling(
        self,
        model: TrainedModel,
        chunk: Chunk,
        pixels: Pixels,
        corrections: Pixels | None = None,
        edits: Sequence[Edit] = (),
        stage: str = "jsl",
        earlier: Result | None = None,
    ) -> Work[Result]:
        """Make a chunk's `task`, and run it. `earlier` is a result for the same chunk."""
        yield Snapshot("Reading the image", 0, 4)
        task = self.task(chunk, pixels, corrections, edits, stage)
        return (yield from task.labelling(model, earlier))


def plan(model: TrainedModel, pixels: Pixels, side: int | None = None) -> ChunkPlan:
    """Cut a large micrograph into chunks of even size, with cores about `side` pixels wide at most.

    Given a `side`, any image of more than side² pixels is large. A scene is always one chunk, since
    it is shrunk to the model's scale.
    """
    calibration = model.extractor.preprocessor.calibration(pixels)
    shape, zoom = (pixels.shape[0], pixels.shape[1]), calibration.zoom
    growth = 1 / max(*zoom, 1 / _MOST_GROWTH)
    largest_whole = side**2 if side else MAX_UNCHUNKED * growth**2
    if model.extractor.scene or math.prod(shape) <= largest_whole:
        chunks = [Chunk(Box.whole(shape), Box.whole(shape))]
    else:
        side = side or math.ceil(CHUNK_SIDE * growth)
        unit, margin = (math.ceil(size / min(zoom)) for size in (_ALIGNMENT, CHUNK_MARGIN))
        # As few chunks along each axis as `side` allows, each a whole number of units wide.
        steps = (math.ceil(size / (math.ceil(size / side) * unit)) * unit for size in shape)
        chunks = [Chunk(core, core.grown(margin, shape)) for core in Box.whole(shape).split(steps)]
    peak = max(_peak_bytes(model, chunk.window.shape, zoom) for chunk in chunks)
    return ChunkPlan(shape, tuple(chunks), peak, calibration)


def _peak_bytes(model: TrainedModel, shape: tuple[int, ...], zoom: Zoom) -> int:
    """An estimate of the memory that labelling a window of `shape` takes.

    The rates are allowances in bytes a pixel: at the working scale for features and beliefs, and at
    the image's own for the result. Higher ones let fewer chunks run at once within `--memory`.
    """
    preprocessor = model.extractor.preprocessor
    rate = 40 + 25 * len(model.class_ids) + 15 * preprocessor.channels
    rate += 50 * max(len(preprocessor.profiles), 1) + 60 * model.extractor.dinov2
    return rate * math.prod(zoomed(shape, zoom)) + 16 * math.prod(shape)
