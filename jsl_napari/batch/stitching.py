"""From the results of the chunks of a plane or a volume to one result for all of it.

A piece is what is kept of one chunk's result, in memory or in a file. A `Mosaic` reads a frame's
pieces as whole maps, and gives each object one id and one box, however many chunks it crosses.

Neighbouring chunks both see the pixels near their seam. An object of one and an object of the other
are the same if they have the same class, and share over half of the smaller one's pixels there.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike
from safetensors import SafetensorError, safe_open
from scipy import ndimage

from jsl_napari.backend.brf.detections import Detection
from jsl_napari.backend.chunks import Chunk
from jsl_napari.backend.core.arrays import Array, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import UNKNOWN, overlaps
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.core.pixels import all_of
from jsl_napari.backend.corrections.edits import Region
from jsl_napari.backend.features.novelty import Novelty
from jsl_napari.backend.features.planes import MAX_PIXELS
from jsl_napari.backend.results.counting import AT_CUTS, PINNED, SIZE, allowed, enclosed, measures
from jsl_napari.backend.results.result import Result
from jsl_napari.batch.marks import groups_of
from jsl_napari.batch.planned_frame import Enlarged
from jsl_napari.files.access import replacing
from jsl_napari.files.lazy import Lazy

_SEAM_BAND = 32
"""Objects are compared within this many pixels of a seam. It is a third of a picture's margin. Of a
narrower margin the band takes half, so that both chunks always see well past it."""

Piece: TypeAlias = Mapping[str, Any]
"""Arrays by name, which may be lazy.

`labels`, `confidence`, `uncertainty` and `probability k` cover the chunk's core. `instances` covers
its window, and `classes` has the class id of each of those objects, or -1 if the core lacks it.
`measures` has a row for each, by which the rules for size and the border are applied to the whole.
If holes are filled, `boxes` has the start and stop of each in the core, `marked` the core's
corrected pixels, and `pixel` their size.
`detections` has a row of class id, score and box for each one in the window. `novelty` holds the
fields of the window's `Novelty`.
"""


def piece_of(result: Result, chunk: Chunk, layers: Collection[str]) -> Piece:
    """The wanted layers of the result for a chunk's window."""
    labels, piece = result.labels[chunk.inner], {"novelty": np.array(astuple(result.novelty))}
    if "labels" in layers:
        piece["labels"] = labels.astype(np.min_scalar_type(labels.max()))
    if filling := result.counting.rules.holes == "fill" and chunk.core != chunk.window:
        piece |= _for_holes(result, chunk)
    if "instances" in layers or filling:
        objects, pins = result.objects, result.beliefs.canvas.pins
        piece["measures"] = measures(objects, pins, result.counting, chunk.inner)
        count = len(piece["measures"]) - 1
        piece["instances"] = objects.astype(np.min_scalar_type(count))
        piece["classes"] = np.full(count + 1, -1)
        piece["classes"][objects[chunk.inner]] = labels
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


def _for_holes(result: Result, chunk: Chunk) -> Piece:
    """What a `Mosaic` needs to fill the holes that go beyond a chunk's window."""
    objects, marks = result.objects, result.beliefs.canvas.marks
    boxes = np.zeros((objects.max() + 1, 2, objects.ndim), int)
    for id_, box in enumerate(ndimage.find_objects(objects[chunk.inner]), 1):
        if box is not None:
            boxes[id_] = _corners(Box(box).moved(chunk.core.start))
    marked = np.zeros(chunk.core.shape, bool) if marks is None else marks[chunk.inner] != UNKNOWN
    return {"boxes": boxes, "marked": marked, "pixel": np.array([result.counting.pixel])}


def _detections(result: Result, chunk: Chunk) -> Array:
    """A row of class id, score and box for each detection, in the frame's coordinates."""
    rows = np.array([(d.class_id, d.score, *d.box) for d in result.detections])
    rows = rows.reshape(-1, 2 + 2 * len(chunk.core))
    rows[:, 2:] += 2 * chunk.window.start
    return rows


@dataclass(frozen=True)
class _StoredArray:
    """One array of a piece on disk, of which only what is asked for is read."""

    path: Path
    name: str

    def __getitem__(self, key: Any) -> Array:
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor(self.name) if key is ... else file.get_slice(self.name)[key]


def write_piece(piece: Piece, path: Path) -> None:
    """Write a piece, whole or not at all."""
    with replacing(path) as stream:
        stream.write(safetensors.numpy.save(dict(piece)))


def read_piece(path: Path) -> Piece:
    """The piece at `path`, which is empty if there is no whole one."""
    try:
        with safe_open(path, "numpy") as file:
            return {name: _StoredArray(path, name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError):
        return {}


class Mosaic:
    """A frame's result, as lazy (H, W) or (Z, H, W) maps over the piece of each chunk.

    The chunks lie on the frame of that `shape`, shrunk by `zoom`. Only the layers that the pieces
    hold can be read. Each read calls `check`, which raises if the run has been stopped. Its
    objects obey the `rules`.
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
    ) -> None:
        self._chunks, self._pieces, self._class_ids = chunks, pieces, class_ids
        self._shape, self._zoom, self._check = shape, zoom, check
        self._rules, self.confirmed = rules, False
        self._renumbering: Ints | None = None

    def showing(self, confirmed: bool, renumbering: Ints | None = None) -> Self:
        """The mosaic with only the objects that are `confirmed` by a pin, or with all.

        `renumbering` is a table from its own ids to others, such as those that a window shows.
        """
        other = copy(self)
        vars(other).pop("_ids", None)
        other.confirmed = confirmed
        other._renumbering = self._renumbering if renumbering is None else renumbering
        return other

    @classmethod
    def of(cls, result: Result, layers: Collection[str]) -> Self:
        """The mosaic of one piece: a result for all of a frame."""
        shape = result.labels.shape
        chunk = Chunk(all_of(shape), all_of(shape))
        class_ids = result.beliefs.canvas.class_ids
        pieces = [piece_of(result, chunk, layers)]
        return cls([chunk], pieces, class_ids, shape, rules=result.counting.rules)

    @property
    def labels(self) -> Lazy:
        """The most probable class id."""

        def part(i: int, box: Box) -> Ints:
            return self._filled(self._read(i, "labels", box), i, box, classes=True)

        return self._stitched(np.min_scalar_type(max(self._class_ids)), part)

    @property
    def instances(self) -> Lazy:
        """Object ids from 1 to `count`, and 0 for none."""

        def part(i: int, box: Box) -> Ints:
            return self._ids[self._filled(self._joined_part(i, box), i, box, classes=False)]

        return self._stitched(np.int32, part)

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

    @cached_property
    def _joined(self) -> list[Ints]:
        return object_ids(self._chunks, self._pieces)

    @cached_property
    def _ids(self) -> Ints:
        """A table from the `_joined` ids to those that are shown, with 0 for what is left out."""
        ids = np.arange(max(own.max() for own in self._joined) + 1, dtype=np.int32)
        if self._rules.filters or self.confirmed:
            sums = summed_measures(self._joined, self._pieces)
            for hole, id_, _ in self._holes:
                sums[id_, SIZE] += hole.mask.sum() * self._pieces[0]["pixel"][...].item()
            ids *= allowed(self._rules, sums) & ((sums[:, PINNED] > 0) | (not self.confirmed))
        new = self._renumbering
        return new[ids] if new is not None and ids.max() < len(new) else ids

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


def object_ids(chunks: Sequence[Chunk], pieces: Sequence[Piece]) -> list[Ints]:
    """For each chunk, a table from its own object numbers to the frame's, which run from 1.

    Number 0 stays 0, and so does an object that lies in the chunk's margin alone. A lone chunk's
    objects keep their numbers.
    """
    classes = [piece["classes"][...] for piece in pieces]
    starts = np.cumsum([0, *map(len, classes)])
    kind = np.concatenate(classes)
    links = [np.empty((2, 0), int)]
    for a, b, band in _seams(chunks):
        seen = [pieces[i]["instances"][band.relative_to(chunks[i].window)] for i in (a, b)]
        links.append(_matches(*seen) + starts[[a, b], None])
    tails, heads = np.hstack(links)
    same = (kind[tails] == kind[heads]) & (kind[tails] >= 0)
    groups = groups_of(tails[same], heads[same], len(kind))
    ids = np.zeros(len(kind), np.int32)
    own = np.flatnonzero(kind >= 0)
    ids[own] = own if len(chunks) == 1 else np.unique(groups[own], return_inverse=True)[1] + 1
    return np.split(ids, starts[1:-1])


def summed_measures(tables: Sequence[Ints], pieces: Sequence[Piece]) -> Array:
    """The `measures` of whole objects, by the ids that `object_ids` has given them."""
    ids, rows = np.concatenate(tables), np.vstack([piece["measures"][...] for piece in pieces])
    sums = np.zeros((ids.max() + 1, rows.shape[1]))
    np.add.at(sums, ids, rows)
    return sums


def joined_boxes(chunks: Sequence[Chunk], pieces: Sequence[Piece]) -> Array:
    """The class id, score and box of each detection, whole even if no chunk saw all of it.

    It counts if one of the chunks that saw it has its centre in the core.
    """
    seen = [piece["detections"][...] for piece in pieces]
    starts, rows = np.cumsum([0, *map(len, seen)]), np.vstack(seen)
    links = [np.empty((2, 0), int)]
    for a, b, _ in _seams(chunks):
        shared = chunks[a].window.overlap(chunks[b].window)
        links.append(_matching_boxes(seen[a], seen[b], shared) + starts[[a, b], None])
    tails, heads = np.hstack(links)
    groups = groups_of(tails, heads, len(rows))
    low, high = np.full_like(rows, np.inf), np.zeros_like(rows)
    np.minimum.at(low, groups, rows)
    np.maximum.at(high, groups, rows)
    first = slice(2, 2 + len(chunks[0].core))
    high[:, first] = low[:, first]
    owned = [_centred(own, chunk.core) for own, chunk in zip(seen, chunks, strict=True)]
    return high[np.unique(groups[np.concatenate(owned)])]


def _boxes(rows: Array) -> Array:
    """(n, 2, axes) the start and the stop of each detection's box."""
    return rows[:, 2:].reshape(len(rows), 2, rows.shape[1] // 2 - 1)


def _corners(box: Box) -> Ints:
    return np.array([box.start, box.stop])


def _centred(rows: Array, core: Box) -> Array:
    """(n,) whether the centre of each detection's box lies in `core`."""
    centres, (first, end) = (_boxes(rows).sum(1) - 1) // 2, _corners(core)
    return ((first <= centres) & (centres < end)).all(1)


def _matching_boxes(first: Array, second: Array, shared: Box) -> Ints:
    """(2, n) pairs of rows of one class, whose boxes have the best IoU within `shared`."""
    one, other = (_boxes(rows).clip(*_corners(shared)) for rows in (first, second))
    areas = [(own[:, 1] - own[:, 0]).prod(1) for own in (one, other)]
    a, b = map(np.flatnonzero, areas)
    one, other = one[a, None], other[None, b]
    sides = np.minimum(one, other)[..., 1, :] - np.maximum(one, other)[..., 0, :]
    both = sides.clip(0).prod(2) * (first[a, :1] == second[b, 0])
    fit = both / (areas[0][a, None] + areas[1][b] - both)
    best = np.maximum(fit.max(0, initial=0), fit.max(1, initial=0, keepdims=True))
    i, j = np.nonzero((fit > 0) & (fit == best))
    return np.array([a[i], b[j]])


def _seams(chunks: Sequence[Chunk]) -> Iterator[tuple[int, int, Box]]:
    """Each pair of neighbours, and the band along their seam that both have seen."""
    at = {chunk.core.start: i for i, chunk in enumerate(chunks)}
    for a, (core, window) in enumerate((chunk.core, chunk.window) for chunk in chunks):
        for axis, seam in enumerate(core.stop):
            if (b := at.get((*core.start[:axis], seam, *core.start[axis + 1 :]))) is not None:
                shared = window.overlap(chunks[b].window)
                reach = min(_SEAM_BAND, -((shared[axis].start - seam) // 2))
                band = Box((*core[:axis], slice(seam - reach, seam + reach), *core[axis + 1 :]))
                yield a, b, band.overlap(shared)


def _matches(first: Ints, second: Ints) -> Ints:
    """(2, n) pairs of object numbers, one from each map, that share over half the smaller one."""
    pairs, shared = overlaps(first, second)
    areas = (np.bincount(ids.ravel())[own] for ids, own in zip((first, second), pairs, strict=True))
    return pairs[:, 2 * shared > np.minimum(*areas)]
