"""The pieces of one plane, read as if they were one result.

One id and one box for each object, however many tiles it crosses.

Neighbouring tiles both see the pixels near their seam. An object of one and an object of the other
are the same if they have the same class, and share most of the smaller one's pixels there.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jsl_napari.backend.brf.detections import Detection
from jsl_napari.backend.chunks import Chunk, ChunkPlan
from jsl_napari.backend.core.arrays import Array, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.features.novelty import Novelty
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.result import Result
from jsl_napari.batch.chunk_tasks import Enlarged, Piece, PlannedPlane, piece_of
from jsl_napari.batch.sources import Source
from jsl_napari.files.lazy import Lazy

_BAND = 32


def object_ids(chunks: Sequence[Chunk], pieces: Sequence[Piece]) -> list[Ints]:
    """For each tile, a table from its own object numbers to the plane's, which run from 1.

    Number 0 stays 0, and so does an object that lies in the tile's margin alone.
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
    """(n, 6) class id, score and box of each detection, whole even if no tile saw all of it.

    It counts if one of the tiles that saw it has its centre in the core.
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
    graph = sparse.coo_array((np.ones(len(tails)), (tails, heads)), (count, count))
    return connected_components(graph, directed=False)[1]


def _corners(box: Box) -> Ints:
    return np.array([(side.start, side.stop) for side in box]).T


def _centred(rows: Array, core: Box) -> Array:
    centres, (first, end) = (rows[:, 2:4] + rows[:, 4:] - 1) // 2, _corners(core)
    return ((first <= centres) & (centres < end)).all(1)


def _matching_boxes(first: Array, second: Array, shared: Box) -> Ints:
    """(2, n) pairs of rows of one class, whose boxes fit each other best within `shared`."""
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
    at = {(chunk.core[0].start, chunk.core[1].start): i for i, chunk in enumerate(chunks)}
    for a, chunk in enumerate(chunks):
        rows, columns = chunk.core
        below, right = (slice(side.stop - _BAND, side.stop + _BAND) for side in chunk.core)
        for corner, band in (
            ((rows.stop, columns.start), Box((below, columns))),
            ((rows.start, columns.stop), Box((rows, right))),
        ):
            if (b := at.get(corner)) is not None:
                yield a, b, band.overlap(chunk.window.overlap(chunks[b].window))


def _matches(first: Ints, second: Ints) -> Ints:
    """(2, n) pairs of object numbers, one from each map, that mostly cover one another."""
    first, second = first.ravel().astype(np.int64), second.ravel().astype(np.int64)
    codes, shared = np.unique(
        (first << 32 | second)[(first > 0) & (second > 0)], return_counts=True
    )
    a, b = np.divmod(codes, 2**32)
    smaller = np.minimum(np.bincount(first)[a], np.bincount(second)[b])
    return np.array([a, b])[:, 2 * shared > smaller]


class _Stitched(Lazy):
    """(H, W) pixels, of which `part(i, box)` gives those in a box of tile i's core."""

    def __init__(
        self, plan: ChunkPlan, dtype: DTypeLike, part: Callable[[int, Box], Array]
    ) -> None:
        self.shape, self.dtype = plan.shape, np.dtype(dtype)
        self._core, self._part = plan.chunks[0].core.shape, part
        self._columns = -(-plan.shape[1] // self._core[1])

    def read(self, box: Box) -> Array:
        pixels = np.empty(box.shape, self.dtype)
        for (row, column), _, in_box in box.over_grid(self._core):
            pixels[in_box] = self._part(row * self._columns + column, in_box.moved(box.start))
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
            return self._ids[i][self._read(i, "instances", box.relative_to(self._chunks[i].window))]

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
        """How unlike the training all its tiles are, together."""
        total, structured, nodes = np.sum([p["novelty"][...] for p in self._pieces], 0).tolist()
        return Novelty(total, structured, round(nodes))

    @cached_property
    def _ids(self) -> list[Ints]:
        return object_ids(self._chunks, self._pieces)

    def _layer(self, name: str, dtype: DTypeLike = np.float32) -> Lazy:
        return self._stitched(
            dtype, lambda i, box: self._read(i, name, box.relative_to(self._chunks[i].core))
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
