"""The pieces of one plane, read as if they were one result."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from jsl_napari.backend.arrays import Array, Ints
from jsl_napari.backend.brf.detections import Detection
from jsl_napari.backend.model import Model
from jsl_napari.backend.novelty import Novelty
from jsl_napari.backend.pixels import Box, meet, overlap, relative, size_of
from jsl_napari.backend.result import Result
from jsl_napari.backend.tiles import Plan
from jsl_napari.files.lazy import Lazy
from jsl_napari.project.batch.orders import PlannedPlane
from jsl_napari.project.batch.pieces import Piece, piece_of
from jsl_napari.project.batch.seams import joined_boxes, object_ids
from jsl_napari.project.batch.sources import Source
from jsl_napari.project.batch.zooming import Enlarged


class _Stitched(Lazy):
    """(H, W) pixels, of which `part(i, box)` gives those in a box of tile i's core."""

    def __init__(self, plan: Plan, dtype: DTypeLike, part: Callable[[int, Box], Array]) -> None:
        self.shape, self.dtype = plan.shape, np.dtype(dtype)
        self._tiles, self._part = plan.tiles, part

    def read(self, box: Box) -> Array:
        pixels = np.empty(size_of(box), self.dtype)
        for i, tile in enumerate(self._tiles):
            if meet(box, tile.core):
                shared = overlap(box, tile.core)
                pixels[relative(shared, box)] = self._part(i, shared)
        return pixels


class Mosaic:
    """Lazy (H, W) maps over a piece for each tile. Each read calls `check`, which may raise."""

    def __init__(
        self,
        plane: PlannedPlane,
        pieces: Sequence[Piece],
        check: Callable[[], object] = lambda: None,
    ) -> None:
        self.plane, self._pieces, self._check = plane, pieces, check
        self._tiles, self._class_ids = plane.plan.tiles, plane.model.class_ids

    @classmethod
    def of(cls, result: Result, model: Model, source: Source, layers: Collection[str]) -> Self:
        """The mosaic of one piece: a result for all of a source's one plane."""
        plane = PlannedPlane.of(model, source, (), max(source.stack.shape), shrink=False)
        return cls(plane, [piece_of(result, plane.plan.tiles[0], layers)])

    @property
    def labels(self) -> Lazy:
        """The most probable class id."""
        return self._layer("labels", np.min_scalar_type(max(self._class_ids)))

    @property
    def instances(self) -> Lazy:
        """Object ids from 1 to `count`, and 0 for none."""

        def part(i: int, box: Box) -> Ints:
            return self._ids[i][self._read(i, "instances", relative(box, self._tiles[i].window))]

        return self._stitched(np.int32, part)

    @property
    def count(self) -> int:
        """How many objects there are."""
        return max(int(ids.max()) for ids in self._ids)

    @property
    def probabilities(self) -> list[Lazy]:
        """A map for each class."""
        return [self._layer(f"probability {k}") for k in range(len(self._class_ids))]

    @property
    def confidence(self) -> Lazy:
        """The probability of the most probable class."""
        return self._layer("confidence")

    @property
    def uncertainty(self) -> Lazy:
        """0 where one class is certain, and 1 where the best two are level."""
        return self._layer("uncertainty")

    @property
    def detections(self) -> list[Detection]:
        """Scored boxes, surest first."""
        rows = joined_boxes(self._tiles, self._pieces)
        corners = np.minimum(rows[:, 2:] * self.plane.zoom, 2 * self.plane.source.stack.shape)
        found = [
            Detection(int(class_id), score, tuple(box))
            for (class_id, score), box in zip(
                rows[:, :2].tolist(), corners.astype(int).tolist(), strict=True
            )
        ]
        return sorted(found, key=lambda detection: -detection.score)

    @property
    def novelty(self) -> Novelty:
        """How unlike the training all its tiles are, together."""
        total, structured, nodes = np.sum([p["novelty"][...] for p in self._pieces], 0).tolist()
        return Novelty(total, structured, round(nodes))

    @cached_property
    def _ids(self) -> list[Ints]:
        return object_ids(self._tiles, self._pieces)

    def _layer(self, name: str, dtype: DTypeLike = np.float32) -> Lazy:
        return self._stitched(
            dtype, lambda i, box: self._read(i, name, relative(box, self._tiles[i].core))
        )

    def _stitched(self, dtype: DTypeLike, part: Callable[[int, Box], Array]) -> Lazy:
        plane, pixels = self.plane, _Stitched(self.plane.plan, dtype, part)
        return pixels if plane.zoom == 1 else Enlarged(pixels, plane.zoom, plane.source.stack.shape)

    def _read(self, i: int, name: str, box: Box) -> Array:
        self._check()
        return self._pieces[i][name][box]


def unfamiliar(planes: Sequence[Mosaic]) -> bool:
    """Whether these planes, taken together, are unlike the training."""
    return sum((plane.novelty for plane in planes), Novelty()).unfamiliar
