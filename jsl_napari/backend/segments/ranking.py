"""The bag of one image: superpixels, candidates, their ranking, and the diverse best of them.

From scored candidates to a bag: drop near-duplicates, and prefer what is not yet covered.
"""

from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.labels import most_probable
from jsl_napari.backend.core.threads import in_threads, kernel
from jsl_napari.backend.numerics.ridge import Regressor
from jsl_napari.backend.segments.connected import components
from jsl_napari.backend.segments.gestalt import Shapes, measure
from jsl_napari.backend.segments.partition import superpixels
from jsl_napari.backend.segments.proposers import SOURCES, Segments, propose
from jsl_napari.backend.segments.superpixels import (
    PLAIN,
    Superpixels,
    boundary_cues,
    boundary_strength,
)

_DUPLICATE = 0.95
_RELEVANCE = 0.75


@kernel
def _marginal_relevance(shared: Floats, scores: Floats, size: int) -> Ints:
    nearest = np.zeros(len(scores))
    taken, count = np.empty(size, np.int64), 0
    while count < size:
        best, most = -1, -np.inf
        for i in range(len(scores)):
            value = _RELEVANCE * scores[i] - (1 - _RELEVANCE) * nearest[i]
            if value > most and nearest[i] < (1 if scores[i] > 2 else _DUPLICATE):
                best, most = i, value
        if best < 0:
            break
        taken[count], count = best, count + 1
        for i in range(len(scores)):
            union = shared[i, i] + shared[best, best] - shared[best, i]
            nearest[i] = max(nearest[i], shared[best, i] / union)
        nearest[best] = 1
    return taken[:count]


def diversify(segments: Segments, graph: Superpixels, scores: Floats, sizes: Ints) -> Ints:
    """The rows of each zone's bag, by maximal marginal relevance. Supplied masks come first."""
    scores = np.where(segments.source == 0, 9, np.clip(scores, 0, 1)).astype(np.float32)

    def in_zone(span: slice) -> Ints:
        zone = segments.zone[span.start]
        table = segments.table(span, graph) * np.sqrt(graph.area[slice(*graph.zones[zone:][:2])])
        size = max(sizes[zone], (scores[span] > 2).sum())
        return _marginal_relevance(table @ table.T, scores[span], size) + span.start

    return np.concatenate([np.empty(0, int), *in_threads(in_zone, segments.spans())])


WHOLE_IMAGE = 2**20
_PER_PART = 3
_MOST = 400


@dataclass(frozen=True)
class Pool:
    """Segments of one image, with what is known of them regardless of class."""

    graph: Superpixels
    strength: Floats
    segments: Segments
    shapes: Shapes
    rank: Floats
    """Each segment's predicted overlap with the object that it best matches."""

    def __getitem__(self, rows: Ints) -> "Pool":
        return replace(
            self, segments=self.segments[rows], shapes=self.shapes[rows], rank=self.rank[rows]
        )


@dataclass(frozen=True)
class BagBuilder:
    """How a model turns an image and its beliefs into segments."""

    scene: bool
    block: int
    """The side of a zone in pixels."""
    things: Bools
    """The classes that form objects, unlike a background."""
    size: int
    sources: tuple[str, ...]
    boundary: Floats
    ranker: Regressor | None = None

    def __post_init__(self) -> None:
        if min(self.block, self.size) < 1 or self.things.dtype != bool or self.things.ndim != 1:
            raise ValueError("this bagger can make no bag")

    def partition(
        self, cells: Ints, appearance: Floats, beliefs: Floats, keys: Ints | None = None
    ) -> tuple[Ints, Superpixels]:
        """Superpixels that cross no border of the (K, H, W) beliefs, and no change in `keys`."""
        found = components(most_probable(beliefs), self.things & (not self.scene))
        return superpixels(cells, appearance, beliefs, found, keys, self.block)

    def _sizes(self, graph: Superpixels) -> Ints:
        """A scene's bag has a fixed size. A field's grows with each zone's area and objects."""
        if self.scene:
            return np.full(len(graph.zones) - 1, self.size)
        zone = np.repeat(np.arange(len(graph.zones) - 1), np.diff(graph.zones))
        parts = np.bincount(np.unique(zone * len(graph) + graph.part) // len(graph))
        by_area = self.size * np.minimum(np.add.reduceat(graph.area, graph.zones[:-1]) / 320**2, 1)
        return np.clip(_PER_PART * parts, by_area + 4, max(_MOST, self.size)).astype(int)

    def candidates(
        self, graph: Superpixels, supplied: Bools, free: Bools, zones: Bools | bool = True
    ) -> Pool:
        """Every proposal in some zones: the `supplied` rows, and others on `free` superpixels."""
        cues = boundary_cues(graph)
        strengths = boundary_strength(cues, self.boundary), boundary_strength(cues, PLAIN)
        least = graph.area.sum() / 1000 if self.scene else min(10, graph.area.sum())
        segments = propose(
            graph, strengths, self.sources, self._sizes(graph) * zones, least, supplied, free
        )
        shapes = measure(segments, graph, strengths[0], self.scene)
        return Pool(graph, strengths[0], segments, shapes, np.zeros(len(segments), np.float32))

    def select(self, pool: Pool) -> Pool:
        """The bag: the best ranked and most diverse of the candidates."""
        if self.ranker is None:
            believed = pool.segments.source <= SOURCES.index("beliefs")
            rank = pool.shapes.belief.max(1) * np.where(believed, 1, 0.5).astype(np.float32)
        else:
            rank = np.clip(self.ranker(pool.shapes.features)[:, 0], 0, 1)
        pool = replace(pool, rank=rank)
        return pool[diversify(pool.segments, pool.graph, pool.rank, self._sizes(pool.graph))]
