"""Cutting a large micrograph or volume into overlapping chunks, and labelling one of them.

Each chunk is labelled with a margin round it, and with the brightness that was measured on the
whole image, so that neighbours agree along their seam.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.core.arrays import Bools
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.grid import STRIDE, Grid
from jsl_napari.backend.core.labels import check_shape, values_in
from jsl_napari.backend.core.pixels import (
    CHUNK_MARGIN,
    CHUNK_SIDE,
    MAX_UNCHUNKED,
    MAX_VOXELS,
    VOLUME_MARGIN,
    Crop,
    Pixels,
    all_of,
    extent,
    read,
)
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.corrections.edits import Edit, within
from jsl_napari.backend.features.normalisation import Calibration
from jsl_napari.backend.features.planes import Zoom, zoomed
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.counting import cuts_of, pixel_size
from jsl_napari.backend.results.preview import Preview
from jsl_napari.backend.results.result import Result

_ALIGNMENT = 24
"""Windows start at multiples of this, which lie on the grids of both nodes and superpixels."""
_BLOCK_BYTES = 1.6e9
"""The memory that labelling one chunk of a volume may take, so that two fit in 4 GB."""
_SAM_BYTES = 2**28
"""The memory that SAM's proposals add to any chunk, since SAM sees it in views of a fixed size."""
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
    pixel: float
    cuts: tuple[tuple[int, int], ...]
    """As in `Counting`."""

    def labelling(
        self, model: TrainedModel, earlier: Result | Preview | None = None
    ) -> Work[Result]:
        """Label the window. An `earlier` result for it spares the work that is the same."""
        segments = [
            _Segment(ids, id_)
            for ids in self.masks
            for id_ in sorted(values_in(read(ids, all_of(ids.shape))))
            if id_ > 0
        ]
        image = earlier or self.pixels
        result = yield from model.predicting(
            image, self.corrections, self.stage, segments, self.edits, self.calibration
        )
        return result.under(replace(result.counting, pixel=self.pixel, cuts=self.cuts))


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
    """How one model labels one image. The cores form a regular grid, with X running fastest."""

    shape: tuple[int, ...]
    chunks: tuple[Chunk, ...]
    bytes: int
    """About the most memory that labelling one chunk takes."""
    calibration: Calibration
    pixel: float
    """The image's `pixel_size`."""

    def chunk_at(self, *pixel: float) -> Chunk:
        """The chunk whose core holds a pixel, or is nearest to it."""
        return next(
            chunk
            for chunk in reversed(self.chunks)
            if all(start <= max(at, 0) for start, at in zip(chunk.core.start, pixel, strict=True))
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
            self.pixel,
            cuts_of(window, self.shape),
        )

    def labelling(
        self,
        model: TrainedModel,
        chunk: Chunk,
        pixels: Pixels,
        corrections: Pixels | None = None,
        edits: Sequence[Edit] = (),
        stage: str = "jsl",
        earlier: Result | Preview | None = None,
    ) -> Work[Result]:
        """Make a chunk's `task`, and run it. `earlier` is a result for the same chunk."""
        yield Snapshot("Reading the image", 0, 4)
        task = self.task(chunk, pixels, corrections, edits, stage)
        return (yield from task.labelling(model, earlier))

    def previewing(
        self,
        model: TrainedModel,
        chunk: Chunk,
        pixels: Pixels,
        box: Box,
        corrections: Pixels | None = None,
        edits: Sequence[Edit] = (),
        earlier: Result | Preview | None = None,
    ) -> Work[Preview]:
        """Label one `box` within a chunk's window, from the beliefs alone."""
        yield Snapshot("Reading the image", 0, 4)
        marks = (
            None if corrections is None else read(corrections, box),
            within(edits, box, self.shape),
        )
        image = earlier or Crop(pixels, chunk.window)
        calibration = self.calibration.within(chunk.window)
        return (
            yield from model.previewing(image, box.relative_to(chunk.window), *marks, calibration)
        )


def plan(model: TrainedModel, pixels: Pixels, side: int | None = None) -> ChunkPlan:
    """Cut a large micrograph into chunks of even size, with cores about `side` pixels wide at most.

    Given a `side`, any picture of more than side² pixels is large, and a volume's cores are that
    wide and about as deep. A scene is always one chunk, since it is shrunk to the model's scale.
    """
    calibration = model.extractor.preprocessor.calibration(pixels)
    shape, zoom = extent(pixels), calibration.zoom
    if len(shape) == 3:
        chunks = _blocks(
            shape, zoom, model.extractor.preprocessor.scaling.step, side, _most_voxels(model)
        )
    else:
        growth = 1 / max(*zoom, 1 / _MOST_GROWTH)
        largest_whole = side**2 if side else MAX_UNCHUNKED * growth**2
        if model.extractor.scene or math.prod(shape) <= largest_whole:
            chunks = [Chunk(Box.whole(shape), Box.whole(shape))]
        else:
            side = side or math.ceil(CHUNK_SIDE * growth)
            unit, margin = (math.ceil(size / min(zoom)) for size in (_ALIGNMENT, CHUNK_MARGIN))
            chunks = _cut(
                shape, [math.ceil(size / side) for size in shape], [unit] * 2, [margin] * 2
            )
    peak = max(_peak_bytes(model, chunk.window.shape, zoom) for chunk in chunks)
    return ChunkPlan(shape, tuple(chunks), peak, calibration, pixel_size(pixels, model.aspect))


def _cut(
    shape: tuple[int, ...], counts: Sequence[int], units: Sequence[int], margins: list[int]
) -> list[Chunk]:
    """At most so many chunks along each axis, each a whole number of `units` wide."""
    steps = (
        -(-size // (n * unit)) * unit for size, n, unit in zip(shape, counts, units, strict=True)
    )
    return [Chunk(core, core.grown(margins, shape)) for core in all_of(shape).split(steps)]


def _most_voxels(model: TrainedModel) -> float:
    """The most voxels in a window: `MAX_VOXELS` or, with many channels or classes, fewer."""
    return min(MAX_VOXELS, _BLOCK_BYTES / _rate(model))


def _blocks(
    shape: tuple[int, ...], zoom: Zoom, aspect: float, side: int | None, most: float
) -> list[Chunk]:
    """A volume's chunks: with cores `side` pixels wide, or else windows of at `most` voxels."""
    grid = Grid(shape, aspect)
    cells = np.divide(grid.strides, zoom)  # A node's cell, in the volume's own voxels.
    units = np.ceil(cells * _ALIGNMENT / STRIDE).astype(int).tolist()
    margins = np.ceil(cells * VOLUME_MARGIN / STRIDE).astype(int).tolist()
    if side:
        return _cut(
            shape, np.ceil(shape / (cells / cells[-1] * side)).astype(int).tolist(), units, margins
        )
    most, counts = min(most / math.prod(zoom), _MOST_GROWTH**2 * MAX_VOXELS), np.ones(3, int)
    while True:
        cores = -(-np.array(shape) // (counts * units)) * units
        windows = np.minimum(cores + np.minimum(counts - 1, 2) * margins, shape)
        if windows.prod() <= most or (cores <= units).all():
            return _cut(shape, counts.tolist(), units, margins)
        counts[(cores / units).argmax()] += 1


def _peak_bytes(model: TrainedModel, shape: tuple[int, ...], zoom: Zoom) -> int:
    """An estimate of the memory that labelling a window of `shape` takes, with its result."""
    sam = _SAM_BYTES * (model.settings.proposals == "sam")
    return _rate(model) * math.prod(zoomed(shape, zoom)) + 16 * math.prod(shape) + sam


def _rate(model: TrainedModel) -> int:
    """An allowance in bytes for the features and beliefs of a pixel at the working scale.

    A higher one lets fewer chunks run at once within `--memory`.
    """
    preprocessor = model.extractor.preprocessor
    rate = 40 + 25 * len(model.class_ids) + 15 * preprocessor.channels
    each = 80 if model.volumetric else 50
    return rate + each * max(len(preprocessor.profiles), 1) + 60 * model.extractor.dinov2
