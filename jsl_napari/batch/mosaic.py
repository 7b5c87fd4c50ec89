"""The results of the chunks of a plane or a volume, read as one result for all of it."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from jsl_napari.backend.brf.detections import Detection
from jsl_napari.backend.chunks import Chunk
from jsl_napari.backend.core.arrays import Array, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.core.pixels import all_of
from jsl_napari.backend.corrections.edits import Region
from jsl_napari.backend.features.novelty import Novelty
from jsl_napari.backend.features.planes import MAX_PIXELS
from jsl_napari.backend.results.counting import (
    AT_CUTS,
    PINNED,
    SIZE,
    allowed,
    enclosed,
    within_ranges,
)
from jsl_napari.backend.results.measures import (
    ClassTotals,
    Columns,
    MeasuredImage,
    Measures,
    class_totals,
    measure_objects,
)
from jsl_napari.backend.results.result import Result
from jsl_napari.batch.pieces import Piece, piece_of
from jsl_napari.batch.planned_frame import Enlarged
from jsl_napari.batch.stitching import joined_boxes, joined_classes, object_ids, summed_measures
from jsl_napari.files.lazy import Lazy, Mapped


class Mosaic:
    """A frame's result, as lazy (H, W) or (Z, H, W) maps over the piece of each chunk.

    The chunks lie on the frame of that `shape`, shrunk by `zoom`. Only the layers that the pieces
    hold can be read. Each read calls `check`, which raises if the run has been stopped. Its
    objects obey the `rules`, and are measured on the `image`.
    """

    def __init__(
        self,
        chunks: Sequence[Chunk],
        pieces: Sequence[Piece],
        class_ids: Sequence[int],
        shape: tuple[int, ...],
        zoom: int = 1,
        check: Callable[[], object] = lambda: None,
        rules: ObjectRules = ObjectRules(),  # noqa: B008
        image: MeasuredImage | None = None,
    ) -> None:
        self._chunks, self._pieces, self._class_ids = chunks, pieces, class_ids
        self._shape, self._zoom, self._check = shape, zoom, check
        self._rules, self.image, self.confirmed = rules, image, False
        self._renumbering: Ints | None = None

    def showing(self, confirmed: bool, renumbering: Ints | None = None) -> Self:
        """The mosaic with only the objects that are `confirmed` by a pin, or with all.

        `renumbering` is a table from its own ids to others, such as those that a window shows.
        """
        other = copy(self)
        for name in ("_named", "_classes", "_ids"):
            vars(other).pop(name, None)
        other.confirmed = confirmed
        other._renumbering = self._renumbering if renumbering is None else renumbering
        return other

    @classmethod
    def of(cls, result: Result, layers: Collection[str]) -> Self:
        """The mosaic of one piece: a result for all of a frame."""
        shape = result.labels.shape
        chunk = Chunk(all_of(shape), all_of(shape))
        class_ids, rules = result.beliefs.canvas.class_ids, result.counting.rules
        pieces = [piece_of(result, chunk, layers)]
        return cls([chunk], pieces, class_ids, shape, rules=rules, image=result.measured_image)

    @property
    def labels(self) -> Lazy:
        """The most probable class id."""

        def part(i: int, box: Box) -> Ints:
            return self._filled(self._read(i, "labels", box), i, box, classes=True)

        return self._stitched(np.min_scalar_type(max(self._class_ids)), part)

    @property
    def instances(self) -> Lazy:
        """Object ids from 1 to `count`, and 0 for none."""
        return self._objects(lambda: self._ids)

    @property
    def object_labels(self) -> Lazy:
        """The `labels`, but with an object's class all over it, as it may reach into a wall."""

        def merged(labels: Ints, ids: Ints) -> Ints:
            return np.where(ids > 0, self._classes[ids], labels).astype(labels.dtype)

        return Mapped(merged, self.labels, self.instances)

    def table(self, names: Mapping[int, str]) -> Columns:
        """A row of measures for each object. `names` are those of the classes."""
        found = self._measure()
        return found.table(np.isin(found.ids, self._ids), names)

    def totals(self) -> ClassTotals:
        """The objects and the pixels of each class."""
        return class_totals(self.labels, self.instances, self._classes, self._class_ids)

    @property
    def count(self) -> int:
        """The highest id of an object."""
        return int(self._ids.max())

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
        rows = joined_boxes(self._chunks, self._pieces)
        corners = np.minimum(rows[:, 2:] * self._zoom, 2 * self._shape)
        found = [
            Detection(int(class_id), score, tuple(box))
            for (class_id, score), box in zip(
                rows[:, :2].tolist(), corners.astype(int).tolist(), strict=True
            )
        ]
        return sorted(found, key=lambda detection: -detection.score)

    @property
    def novelty(self) -> Novelty:
        """How unlike the training all its chunks are, together."""
        total, structured, nodes = np.sum([p["novelty"][...] for p in self._pieces], 0).tolist()
        return Novelty(total, structured, round(nodes))

    @property
    def doubt(self) -> float:
        """The mean uncertainty of its pixels."""
        doubts = [piece["doubt"][...].item() for piece in self._pieces]
        return float(np.average(doubts, weights=[chunk.core.size for chunk in self._chunks]))

    @property
    def corrected(self) -> bool:
        """Whether it obeys any stroke, click, edit or mask."""
        return any(piece["corrected"][...].item() for piece in self._pieces)

    @cached_property
    def _joined(self) -> list[Ints]:
        return object_ids(self._chunks, self._pieces)

    @cached_property
    def _named(self) -> Ints:
        """A table from the `_joined` ids to those that are shown, if the object is counted."""
        ids, new = np.arange(max(own.max() for own in self._joined) + 1), self._renumbering
        return (new[ids] if new is not None and len(ids) <= len(new) else ids).astype(np.int32)

    @cached_property
    def _classes(self) -> Ints:
        """The class of each of the `_named` ids."""
        return joined_classes([self._named[own] for own in self._joined], self._pieces)

    @cached_property
    def _ids(self) -> Ints:
        """`_named`, with 0 for what is left out."""
        rules, named = self._rules, self._named
        if not (rules.filters or self.confirmed):
            return named
        sums = summed_measures(self._joined, self._pieces)
        for hole, id_, _ in self._holes:
            sums[id_, SIZE] += hole.mask.sum() * self._pieces[0]["pixel"][...].item()
        wanted, pinned = allowed(rules, sums), sums[:, PINNED] > 0
        if rules.ranges:
            by_name = np.isin(np.arange(len(self._classes)), named[wanted])
            wanted = within_ranges(rules, self._measure(), by_name)[named]
        return named * (wanted & (pinned | (not self.confirmed)))

    def _objects(self, table: Callable[[], Ints]) -> Lazy:
        """The map of objects, with the ids that a `table` gives for the `_joined` ones."""

        def part(i: int, box: Box) -> Ints:
            return table()[self._filled(self._joined_part(i, box), i, box, classes=False)]

        return self._stitched(np.int32, part)

    def _measure(self) -> Measures:
        """Measure all objects. That is not kept, since a stack has a mosaic for every plane."""
        assert self.image is not None
        maps = self.labels, self._objects(lambda: self._named)
        return measure_objects(*maps, self._classes, self._class_ids, self.confidence, self.image)

    @cached_property
    def _holes(self) -> list[tuple[Region, int, int]]:
        """The holes that no chunk could fill, each with its object's `_joined` id and class id.

        Only an object that some chunk saw cut off can have one.
        """
        if self._rules.holes != "fill" or len(self._chunks) == 1:
            return []
        sums, ids = summed_measures(self._joined, self._pieces), np.concatenate(self._joined)
        classes, boxes = (
            np.concatenate([p[key][...] for p in self._pieces]) for key in ("classes", "boxes")
        )
        objects, marked = self._stitched(np.int32, self._joined_part), self._layer("marked", bool)
        holes: list[tuple[Region, int, int]] = []
        for id_ in np.flatnonzero((sums[1:, AT_CUTS] > 0) & (sums[1:, PINNED] == 0)) + 1:
            own = np.flatnonzero(ids == id_)
            box = Box.between(boxes[own, 0].min(0).tolist(), boxes[own, 1].max(0).tolist())
            if box.size <= MAX_PIXELS:
                seen = objects[box]
                if (mask := enclosed(seen == id_) & (seen == 0)).any():
                    holes.append(
                        (Region(box.start, mask & ~marked[box]), int(id_), classes[own[0]])
                    )
        return sorted(holes, key=lambda hole: -hole[0].box.size)

    def _joined_part(self, i: int, box: Box) -> Ints:
        return self._joined[i][self._read(i, "instances", box.moved(self._chunks[i].inner.start))]

    def _filled(self, values: Ints, i: int, box: Box, classes: bool) -> Ints:
        """The ids or the `classes` in a box of chunk i's core, with the `_holes` filled."""
        box = box.moved(self._chunks[i].core.start)
        for hole, id_, class_id in self._holes:
            if (shared := hole.box.overlap(box)).size:
                values, mask = values.copy(), hole.mask[shared.relative_to(hole.box)]
                values[shared.relative_to(box)][mask] = class_id if classes else id_
        return values

    def _layer(self, name: str, dtype: DTypeLike = np.float32) -> Lazy:
        return self._stitched(dtype, lambda i, box: self._read(i, name, box))

    def _stitched(self, dtype: DTypeLike, part: Callable[[int, Box], Array]) -> Lazy:
        pixels = _Stitched(self._chunks, dtype, part)
        return pixels if self._zoom == 1 else Enlarged(pixels, self._zoom, self._shape)

    def _read(self, i: int, name: str, box: Box) -> Array:
        self._check()
        return self._pieces[i][name][box]


def unfamiliar(frames: Sequence[Mosaic]) -> bool:
    """Whether these frames, taken together, are unlike the training."""
    return sum((frame.novelty for frame in frames), Novelty()).unfamiliar


class _Stitched(Lazy):
    """A map, of which `part(i, box)` gives a box in the coordinates of chunk i's core."""

    def __init__(
        self, chunks: Sequence[Chunk], dtype: DTypeLike, part: Callable[[int, Box], Array]
    ) -> None:
        self.shape, self.dtype = chunks[-1].core.stop, np.dtype(dtype)
        self.spatial, self._core, self._part = len(self.shape), chunks[0].core.shape, part
        counts = [math.ceil(size / n) for size, n in zip(self.shape, self._core, strict=True)]
        self._numbers = np.arange(len(chunks)).reshape(counts)

    def read(self, box: Box) -> Array:
        pixels = np.empty(box.shape, self.dtype)
        for index, in_core, in_box in box.over_grid(self._core):
            pixels[in_box] = self._part(int(self._numbers[index]), in_core)
        return pixels
