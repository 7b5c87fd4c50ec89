"""From the results of a plane's chunks to one result for the plane.

A piece is what is kept of one chunk's result, in memory or in a file. A `Mosaic` reads a plane's
pieces as whole maps, and gives each object one id and one box, however many chunks it crosses.

Neighbouring chunks both see the pixels near their seam. An object of one and an object of the other
are the same if they have the same class, and share over half of the smaller one's pixels there.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike
from safetensors import SafetensorError, safe_open
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jsl_napari.backend.brf.detections import Detection
from jsl_napari.backend.chunks import Chunk, ChunkPlan
from jsl_napari.backend.core.arrays import Array, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.features.novelty import Novelty
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.result import Result
from jsl_napari.batch.planned_plane import Enlarged, PlannedPlane
from jsl_napari.batch.sources import Source
from jsl_napari.files.access import replacing
from jsl_napari.files.lazy import Lazy

_SEAM_BAND = 32
"""Objects are compared within this many pixels of a seam. It is a third of a chunk's margin, so
both chunks see well past the band."""

Piece: TypeAlias = Mapping[str, Any]
"""Arrays by name, which may be lazy.

`labels`, `confidence`, `uncertainty` and `probability k` cover the chunk's core. `instances` covers
its window, and `classes` has the class id of each of those objects, or -1 if the core lacks it.
`detections` has a row of class id, score and box for each one in the window. `novelty` holds the
fields of the window's `Novelty`.
"""


def piece_of(result: Result, chunk: Chunk, layers: Collection[str]) -> Piece:
    """The wanted layers of the result for a chunk's window."""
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
    """(n, 6) class id, score and box of each detection, in the plane's coordinates."""
    rows = np.array([(d.class_id, d.score, *d.box) for d in result.detections]).reshape(-1, 6)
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
    """A plane's result, as lazy (H, W) maps over the piece of each chunk.

    Only the layers that the pieces hold can be read. Each read calls `check`, which raises if the
    run has been stopped.
    """

    def __init__(
        self,
        plane: PlannedPlane,
        pieces: Sequence[Piece],
        check: Callable[[], object] = lambda: None,
    ) -> None:
        self.plane, self._pieces, self._check = plane, pieces, check
        self._chunks, self._class_ids = plane.plan.chunks, plane.model.class_ids

    @classmethod
    def of(
        cls, result: Result, model: TrainedModel, source: Source, layers: Collection[str]
    ) -> Self:
        """The mosaic of one piece: a result for all of a source's one plane."""
        plane = PlannedPlane.of(model, source, (), max(source.stack.shape), shrink=False)
        return cls(plane, [piece_of(result, plane.plan.chunks[0], layers)])

    @property
    def labels(self) -> Lazy:
        """The most probable class id."""
        return self._layer("labels", np.min_scalar_type(max(self._class_ids)))

    @property
    def instances(self) -> Lazy:
        """Object ids from 1 to `count`, and 0 for none."""

        def part(i: int, box: Box) -> Ints:
            return self._ids[i][self._read(i, "instances", box.moved(self._chunks[i].inner.start))]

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
        rows = joined_boxes(self._chunks, self._pieces)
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
        """How unlike the training all its chunks are, together."""
        total, structured, nodes = np.sum([p["novelty"][...] for p in self._pieces], 0).tolist()
        return Novelty(total, structured, round(nodes))

    @cached_property
    def _ids(self) -> list[Ints]:
        return object_ids(self._chunks, self._pieces)

    def _layer(self, name: str, dtype: DTypeLike = np.float32) -> Lazy:
        return self._stitched(dtype, lambda i, box: self._read(i, name, box))

    def _stitched(self, dtype: DTypeLike, part: Callable[[int, Box], Array]) -> Lazy:
        plane, pixels = self.plane, _Stitched(self.plane.plan, dtype, part)
        return pixels if plane.zoom == 1 else Enlarged(pixels, plane.zoom, plane.source.stack.shape)

    def _read(self, i: int, name: str, box: Box) -> Array:
        self._check()
        return self._pieces[i][name][box]


def unfamiliar(planes: Sequence[Mosaic]) -> bool:
    """Whether these planes, taken together, are unlike the training."""
    return sum((plane.novelty for plane in planes), Novelty()).unfamiliar


class _Stitched(Lazy):
    """(H, W) pixels, of which `part(i, box)` gives a box in the coordinates of chunk i's core."""

    def __init__(
        self, plan: ChunkPlan, dtype: DTypeLike, part: Callable[[int, Box], Array]
    ) -> None:
        self.shape, self.dtype = plan.shape, np.dtype(dtype)
        self._core, self._part = plan.chunks[0].core.shape, part
        self._columns = math.ceil(plan.shape[1] / self._core[1])

    def read(self, box: Box) -> Array:
        pixels = np.empty(box.shape, self.dtype)
        for (row, column), in_core, in_box in box.over_grid(self._core):
            pixels[in_box] = self._part(row * self._columns + column, in_core)
        return pixels


def object_ids(chunks: Sequence[Chunk], pieces: Sequence[Piece]) -> list[Ints]:
    """For each chunk, a table from its own object numbers to the plane's, which run from 1.

    Number 0 stays 0, and so does an object that lies in the chunk's margin alone.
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
    groups = _groups(tails[same], heads[same], len(kind))
    ids = np.zeros(len(kind), np.int32)
    ids[kind >= 0] = np.unique(groups[kind >= 0], return_inverse=True)[1] + 1
    return np.split(ids, starts[1:-1])


def joined_boxes(chunks: Sequence[Chunk], pieces: Sequence[Piece]) -> Array:
    """(n, 6) class id, score and box of each detection, whole even if no chunk saw all of it.

    It counts if one of the chunks that saw it has its centre in the core.
    """
    seen = [piece["detections"][...] for piece in pieces]
    starts, rows = np.cumsum([0, *map(len, seen)]), np.vstack(seen)
    links = [np.empty((2, 0), int)]
    for a, b, _ in _seams(chunks):
        shared = chunks[a].window.overlap(chunks[b].window)
        links.append(_matching_boxes(seen[a], seen[b], shared) + starts[[a, b], None])
    tails, heads = np.hstack(links)
    groups = _groups(tails, heads, len(rows))
    low, high = np.full_like(rows, np.inf), np.zeros_like(rows)
    np.minimum.at(low, groups, rows)
    np.maximum.at(high, groups, rows)
    high[:, 2:4] = low[:, 2:4]
    owned = [_centred(own, chunk.core) for own, chunk in zip(seen, chunks, strict=True)]
    return high[np.unique(groups[np.concatenate(owned)])]


def _groups(tails: Ints, heads: Ints, count: int) -> Ints:
    """The connected component of each of `count` nodes, given the links between them."""
    graph = sparse.coo_array((np.ones(len(tails)), (tails, heads)), (count, count))
    return connected_components(graph, directed=False)[1]


def _corners(box: Box) -> Ints:
    return np.array([box.start, box.stop])


def _centred(rows: Array, core: Box) -> Array:
    """(n,) whether the centre of each detection's box lies in `core`."""
    centres, (first, end) = (rows[:, 2:4] + rows[:, 4:] - 1) // 2, _corners(core)
    return ((first <= centres) & (centres < end)).all(1)


def _matching_boxes(first: Array, second: Array, shared: Box) -> Ints:
    """(2, n) pairs of rows of one class, whose boxes have the best IoU within `shared`."""
    one, other = (rows[:, 2:].reshape(-1, 2, 2).clip(*_corners(shared)) for rows in (first, second))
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
    for a, chunk in enumerate(chunks):
        rows, columns = chunk.core
        below, right = (
            slice(side.stop - _SEAM_BAND, side.stop + _SEAM_BAND) for side in chunk.core
        )
        for corner, band in (
            ((rows.stop, columns.start), Box((below, columns))),
            ((rows.start, columns.stop), Box((rows, right))),
        ):
            if (b := at.get(corner)) is not None:
                yield a, b, band.overlap(chunk.window.overlap(chunks[b].window))


def _matches(first: Ints, second: Ints) -> Ints:
    """(2, n) pairs of object numbers, one from each map, that share over half the smaller one."""
    first, second = first.ravel().astype(np.int64), second.ravel().astype(np.int64)
    codes, shared = np.unique(
        (first << 32 | second)[(first > 0) & (second > 0)], return_counts=True
    )
    a, b = np.divmod(codes, 2**32)
    smaller = np.minimum(np.bincount(first)[a], np.bincount(second)[b])
    return np.array([a, b])[:, 2 * shared > smaller]
