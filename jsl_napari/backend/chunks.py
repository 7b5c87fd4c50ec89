"""Large micrographs are labelled tile by tile, with margins and the whole image's calibration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import check_shape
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
"""Windows start on both the grid of nodes and that of superpixels, so that they agree."""


@dataclass(frozen=True)
class Chunk:
    """The `core` that a tile answers for, and the `window` that it looks at."""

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
class ChunkPlan:
    """How one model labels one image. The tiles' cores partition it, row by row."""

    shape: tuple[int, int]
    chunks: tuple[Chunk, ...]
    bytes: int
    """About the most memory that labelling one tile takes."""
    calibration: Calibration

    def chunk_at(self, row: float, column: float) -> Chunk:
        """The tile whose core holds a pixel, or is nearest to it."""
        return next(
            chunk
            for chunk in reversed(self.chunks)
            if chunk.core[0].start <= max(row, 0) and chunk.core[1].start <= max(column, 0)
        )

    def labelling(
        self,
        model: TrainedModel,
        chunk: Chunk,
        pixels: Pixels,
        corrections: Pixels | None = None,
        edits: Sequence[Edit] = (),
        stage: str = "jsl",
        masks: Sequence[Pixels] = (),
        earlier: Result | None = None,
    ) -> Work[Result]:
        """Label a tile's window. All else is the whole image's, but `earlier` is this tile's."""
        yield Snapshot("Reading the image", 0, 4)
        if corrections is not None:
            check_shape(corrections, self.shape, "corrections")
            corrections = read(corrections, chunk.window)
        for mask in masks:
            check_shape(mask, self.shape, "masks")
        return (
            yield from model.predicting(
                earlier or Crop(pixels, chunk.window),
                corrections,
                stage,
                [Crop(mask, chunk.window) for mask in masks],
                within(edits, chunk.window, self.shape),
                self.calibration.within(chunk.window),
            )
        )


def _peak(model: TrainedModel, shape: tuple[int, ...], zoom: Zoom) -> int:
    preprocessor = model.extractor.preprocessor
    rate = 40 + 25 * len(model.class_ids) + 15 * preprocessor.channels
    rate += 50 * max(len(preprocessor.profiles), 1) + 60 * model.extractor.dinov2
    return rate * math.prod(zoomed(shape, zoom)) + 16 * math.prod(shape)


def plan(model: TrainedModel, pixels: Pixels, side: int | None = None) -> ChunkPlan:
    """Cut a large micrograph into even tiles. Given a `side`, any over that squared is large.

    A scene is one tile, since it is shrunk to the model's scale.
    """
    calibration = model.extractor.preprocessor.calibration(pixels)
    shape, zoom = (pixels.shape[0], pixels.shape[1]), calibration.zoom
    # Maps are made at the image's own size too, so its tiles grow to twice the side at most.
    growth = 1 / max(*zoom, 0.5)
    if model.extractor.scene or math.prod(shape) <= (
        side**2 if side else MAX_UNCHUNKED * growth**2
    ):
        chunks = [Chunk(Box.whole(shape), Box.whole(shape))]
    else:
        side = side or math.ceil(CHUNK_SIDE * growth)
        unit, margin = (math.ceil(size / min(zoom)) for size in (_ALIGNMENT, CHUNK_MARGIN))
        steps = (-(-size // (-(-size // side) * unit)) * unit for size in shape)
        chunks = [Chunk(core, core.grown(margin, shape)) for core in Box.whole(shape).split(steps)]
    peak = max(_peak(model, chunk.window.shape, zoom) for chunk in chunks)
    return ChunkPlan(shape, tuple(chunks), peak, calibration)
