"""The work on one tile, as an order that holds all it needs and can be sent anywhere."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from jsl_napari.backend.arrays import Array, Ints
from jsl_napari.backend.edits import Edit, within
from jsl_napari.backend.maps import values_in, whole_numbers
from jsl_napari.backend.model import Model
from jsl_napari.backend.pixels import Box, Pixels, read, relative
from jsl_napari.backend.progress import Work
from jsl_napari.backend.result import Result
from jsl_napari.backend.tiles import Plan, Tile, plan
from jsl_napari.files.lazy import Lazy, Mapped
from jsl_napari.project.batch.pieces import Piece, piece_of
from jsl_napari.project.batch.sources import Index, Source
from jsl_napari.project.batch.zooming import Shrunk, zoom_for


class _Cutout(Lazy):
    """Stands for a whole image of which only one window is at hand."""

    def __init__(self, values: Array, window: Box, shape: tuple[int, int]) -> None:
        self._values, self._window = values, window
        self.shape, self.dtype = (*shape, *values.shape[2:]), values.dtype

    def read(self, box: Box) -> Array:
        return self._values[relative(box, self._window)]


@dataclass(frozen=True)
class Order:
    """The one tile of `plan`, with its window's pixels. Equal orders give equal pieces."""

    plan: Plan
    pixels: Array
    corrections: Ints | None
    edits: Sequence[Edit]
    masks: Sequence[Ints]
    stage: str
    layers: Sequence[str]

    def labelling(self, model: Model) -> Work[Result]:
        """Label the window."""
        (tile,) = self.plan.tiles

        def placed(values: Array) -> _Cutout:
            return _Cutout(values, tile.window, self.plan.shape)

        masks = [
            Mapped(partial(np.equal, id_), placed(ids))
            for ids in self.masks
            for id_ in sorted(values_in(ids))
            if id_ > 0
        ]
        marks = None if self.corrections is None else placed(self.corrections)
        pixels = placed(self.pixels)
        return self.plan.labelling(model, tile, pixels, marks, self.edits, self.stage, masks)

    def filling(self, model: Model) -> Work[Piece]:
        """Label the window, and keep only the wanted layers."""
        return piece_of((yield from self.labelling(model)), self.plan.tiles[0], self.layers)


@dataclass(frozen=True)
class PlannedPlane:
    """One plane of a source as `model` labels it: `pixels`, shrunk by `zoom`, and their plan."""

    model: Model
    source: Source
    index: Index
    zoom: int
    pixels: Pixels
    plan: Plan

    @classmethod
    def of(
        cls, model: Model, source: Source, index: Index, side: int | None, shrink: bool = True
    ) -> Self:
        """Plan the tiles of a plane, whose cores are about `side` pixels wide."""
        zoom, full = zoom_for(model, source, index) if shrink else 1, source.stack.plane(index)
        pixels = full if zoom == 1 else Shrunk(full, zoom)
        return cls(model, source, index, zoom, pixels, plan(model, pixels, side))

    def order(self, tile: Tile, stage: str, layers: Collection[str] = ()) -> Order:
        """Read what one tile needs. What lies elsewhere leaves no trace in its order."""
        source, index, window = self.source, self.index, tile.window
        if (marks := source.corrections.get(index)) is not None:
            marks = whole_numbers(read(marks, window), "corrections")
        free = marks is None or marks.max() < (0 if 0 in self.model.class_ids else 1)
        edits = within(source.edits.get(index, ()), window, self.plan.shape)
        return Order(
            replace(self.plan, tiles=(tile,)),
            read(self.pixels, window),
            None if free else marks,
            [tile.placed(edit) for edit in edits],
            [read(masks.plane(index), window) for masks in source.masks],
            stage,
            sorted(layers),
        )
