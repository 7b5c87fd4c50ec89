"""The objects that a window shows: those of one result, or those of a large volume's chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from jsl_napari.backend.chunks import Chunk, ChunkPlan
from jsl_napari.backend.core.arrays import Array, Bools, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.core.pixels import Crop, Pixels
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.results.counting import allowed, counted, within_ranges
from jsl_napari.backend.results.measures import (
    ClassTotals,
    MeasuredImage,
    Measures,
    class_totals,
    classes_of,
    measure_objects,
)
from jsl_napari.backend.results.result import Result
from jsl_napari.batch.pieces import Piece
from jsl_napari.batch.stitching import joined_classes, object_ids, summed_measures
from jsl_napari.files.lazy import Lazy, Mapped

_MEASURED_VOXELS = 2**28
"""The most voxels of a large volume that are measured, round the chunks that were labelled last."""


class ShownObjects(ABC):
    """The objects in a `box` of the picture, which may be the `whole` of it. Jobs ask for them.

    They have numbers of their own, which `names` turns into the ids on show.
    """

    box: Box
    whole: bool
    rules: ObjectRules
    image: MeasuredImage
    class_ids: Sequence[int]

    @property
    @abstractmethod
    def objects(self) -> Pixels:
        """The number of each pixel's object in the box, whether that is counted or not."""

    @property
    @abstractmethod
    def names(self) -> Ints:
        """The id on show for each number."""

    @property
    @abstractmethod
    def measures(self) -> Measures:
        """Those of all the objects."""

    @abstractmethod
    def counted(self, rules: ObjectRules) -> Bools:
        """Whether each number is counted under some rules."""

    @abstractmethod
    def totals(self) -> ClassTotals:
        """The objects and the pixels of each class, under its own rules."""


class ResultObjects(ShownObjects):
    """Those of one chunk's result."""

    def __init__(self, result: Result, chunk: Chunk) -> None:
        self._result, self.box, self.whole = result, chunk.window, not result.counting.cuts
        self.rules, self.image = result.counting.rules, result.measured_image
        self.class_ids = result.beliefs.canvas.class_ids

    @property
    def objects(self) -> Ints:
        return self._result.objects

    @property
    def names(self) -> Ints:
        return np.arange(self.objects.max() + 1)

    @property
    def measures(self) -> Measures:
        return self._result.measures

    def counted(self, rules: ObjectRules) -> Bools:
        counting = replace(self._result.counting, rules=rules)
        return counted(self.objects, counting, lambda: self.measures)

    def totals(self) -> ClassTotals:
        result = self._result
        classes = classes_of(result.objects, result.object_labels)
        return class_totals(result.labels, result.instances, classes, self.class_ids)


class JoinedObjects(ShownObjects):
    """Those of the `pieces` that are at hand, latest first, joined across their seams.

    `labels` gives the class ids in a box of the volume. A piece has its confidence in 255ths.
    """

    def __init__(
        self,
        plan: ChunkPlan,
        pieces: Mapping[Chunk, Piece],
        labels: Callable[[Box], Ints],
        class_ids: Sequence[int],
        rules: ObjectRules,
        image: MeasuredImage,
    ) -> None:
        self._plan, self.class_ids, self.rules = plan, class_ids, rules
        self._chunks = [chunk for chunk in plan.chunks if chunk in pieces]
        self._pieces = [pieces[chunk] for chunk in self._chunks]
        self.box = next(iter(pieces)).core
        for core in (chunk.core for chunk in pieces):
            start, stop = map(min, self.box.start, core.start), map(max, self.box.stop, core.stop)
            if (both := Box.between([*start], [*stop])).size <= _MEASURED_VOXELS:
                self.box = both
        self.whole = len(pieces) == len(plan.chunks) and self.box.shape == plan.shape
        self.image, self._labels = image.within(self.box), self._within(np.int64, labels)

    @cached_property
    def ids(self) -> dict[Chunk, Ints]:
        """For each chunk, a table from the ids in its piece to those on show."""
        shown = self.names * self.counted(self.rules)
        return {chunk: shown[own] for chunk, own in zip(self._chunks, self._tables, strict=True)}

    @property
    def objects(self) -> Pixels:
        return self._within(np.int32, partial(self._pasted, "instances", np.int32))

    @cached_property
    def names(self) -> Ints:
        """An object is named after its id in one of its chunks, so no edit elsewhere changes it."""
        names, chunks = np.zeros(len(self._classes), np.int32), self._plan.chunks
        for chunk, table in reversed([*zip(self._chunks, self._tables, strict=True)]):
            names[table] = (np.arange(len(table)) - 1) * len(chunks) + chunks.index(chunk) + 1
        names[0] = 0
        return names

    @cached_property
    def measures(self) -> Measures:
        steps = self._within(np.uint8, partial(self._pasted, "confidence", np.uint8))
        sure, classes = Mapped(lambda own: own / 255, steps, spatial=3), self._classes
        return measure_objects(
            self._labels, self.objects, classes, self.class_ids, sure, self.image
        )

    def counted(self, rules: ObjectRules) -> Bools:
        wanted = allowed(rules, summed_measures(self._tables, self._pieces))
        return within_ranges(rules, self.measures, wanted) if rules.ranges else wanted

    def totals(self) -> ClassTotals:
        wanted = self.counted(self.rules)
        instances = Mapped(lambda own: own * wanted[own], self.objects, spatial=3)
        return class_totals(self._labels, instances, self._classes, self.class_ids)

    @cached_property
    def _tables(self) -> list[Ints]:
        return object_ids(self._chunks, self._pieces)

    @cached_property
    def _classes(self) -> Ints:
        return joined_classes(self._tables, self._pieces)

    def _within(self, dtype: DTypeLike, read: Callable[[Box], Array]) -> Pixels:
        return Crop(_Volume(self._plan.shape, dtype, read), self.box)

    def _pasted(self, layer: str, dtype: DTypeLike, box: Box) -> Array:
        """One layer of the pieces in a box of the volume, with 0 where there is none."""
        values = np.zeros(box.shape, dtype)
        for chunk, piece, table in zip(self._chunks, self._pieces, self._tables, strict=True):
            if (shared := chunk.core.overlap(box)).size:
                if layer == "instances":
                    part = table[piece[layer][shared.relative_to(chunk.window)]]
                else:
                    part = piece[layer][shared.relative_to(chunk.core)]
                values[shared.relative_to(box)] = part
        return values


class _Volume(Lazy):
    """A (Z, H, W) map whose boxes a function reads."""

    spatial = 3

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, read: Callable[[Box], Array]):
        self.shape, self.dtype, self._read = shape, np.dtype(dtype), read

    def read(self, box: Box) -> Array:
        return self._read(box)
