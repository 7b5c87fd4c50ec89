"""The bag of an image: propose candidates, rank them, and keep a diverse set of the best.

Training and prediction both make their bags here, by `BagBuilder.partition`, `candidates` and
`select`. A regressor ranks each candidate by its expected overlap with an object. The bag is then
filled by maximal marginal relevance: the next segment is the one with the greatest

    _RELEVANCE x rank - (1 - _RELEVANCE) x its greatest overlap with a segment in the bag
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.threads import in_threads, kernel
from jsl_napari.backend.numerics.ridge import Regressor
from jsl_napari.backend.segments.adoption import adopted, adopting
from jsl_napari.backend.segments.connected import Components
from jsl_napari.backend.segments.gestalt import Shapes, measure
from jsl_napari.backend.segments.grain import Grain
from jsl_napari.backend.segments.proposers import Drawn, Seen, Segments, propose, proposers_of
from jsl_napari.backend.segments.sorting import Sorter
from jsl_napari.backend.segments.superpixels import (
    IMAGE_ONLY,
    Superpixels,
    boundary_cues,
    boundary_strength,
    keys_along,
    mask_rows,
    superpixels,
)

_RELEVANCE = 0.75
"""The weight of a segment's rank against its redundancy. Less gives a more varied bag."""
_DUPLICATE = 0.95
"""A segment with this intersection over union with one in the bag adds nothing."""
_PART_OVERLAP = 0.8
"""About how well a part of the beliefs overlaps its object."""
_PURE = 0.85
"""Where objects have a grain, a candidate with less `_purity` stays out of the bag."""
_SUPPLIED = 9
"""The score of a supplied mask: so far above any rank that it is taken first."""
_PER_PART, _MOST = 3, 400
"""A micrograph's zone gets so many segments for each part of the beliefs, up to `_MOST`. More make
it likelier that the bag holds each object, and tiling them takes longer."""
_FULL_AREA = 320**2
"""A micrograph's zone of this area or more gets at least the bag of a scene."""
_SCENE_PARTS, _LEAST_PIXELS = 1000, 10
"""A candidate covers at least 1 / `_SCENE_PARTS` of a scene, or `_LEAST_PIXELS` of a micrograph, so
that specks do not crowd the bag."""


@dataclass(frozen=True)
class Pool:
    """The candidates of one image, or its bag, with what is known of them regardless of class."""

    graph: Superpixels
    strength: Floats
    """The boundary strength at each arc of the graph."""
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
    """Whether images are scenes, and not micrographs."""
    block: int
    """The side of a zone in pixels."""
    things: Bools
    """(K,) the classes that form objects, unlike a background."""
    size: int
    """How many segments a scene's bag holds, or at least that of a micrograph's large zone."""
    sources: tuple[str, ...]
    """The names of its proposers."""
    boundary: Floats
    """The weights of the `boundary_cues`."""
    ranker: Regressor | None = None
    """Predicts overlap from `Shapes.features`. Without one, the beliefs' confidence ranks."""
    grain: Grain | None = None
    """That of the objects. With it, the ranker predicts what `prior_overlap` leaves."""
    sorters: tuple[Sorter, ...] = ()
    """For the classes that only whole objects tell apart."""

    def __post_init__(self) -> None:
        if min(self.block, self.size) < 1 or self.things.dtype != bool or self.things.ndim != 1:
            raise ValueError("the settings of the bag are out of range")
        if any(k not in range(len(self.things)) for own in self.sorters for k in own.classes):
            raise ValueError("a sorter has classes that the model lacks")
        proposers_of(self.sources)

    @property
    def by_area(self) -> bool:
        """Whether segments count by their area, as regions do, and not as objects of any size."""
        return self.scene and self.grain is None

    def components(self, beliefs: Floats, aspect: float) -> Components:
        """The components of (K, h, w) beliefs and, in a micrograph, their parts."""
        grain = self.grain or Grain.unknown(len(self.things))
        return grain.components(beliefs, self.things & (not self.scene), aspect)

    def widened(self, classes: int) -> "BagBuilder":
        """The same with further classes, which form objects."""
        things = np.pad(self.things, (0, classes - len(self.things)), constant_values=True)
        return replace(self, things=things, grain=self.grain and self.grain.widened(classes))

    def drawn(self, appearance: Floats, beliefs: Floats, aspect: float) -> dict[str, list[Drawn]]:
        """The masks that each proposer draws on the pixels, by its name."""
        areas = np.empty(0) if self.grain is None else self.grain.areas[self.things]
        section = Grid(beliefs.shape[1:], aspect).section(
            np.array(min(areas[areas > 0], default=0))
        )

        def parts() -> Ints:
            return self.components(beliefs, aspect).parts

        seen = Seen(appearance, beliefs, parts, self.things, self.scene, float(section) ** 0.5)
        return {own.name: own.scored(seen) for own in proposers_of(self.sources).values()}

    def partition(
        self,
        cells: Ints,
        appearance: Floats,
        beliefs: Floats,
        keys: Ints | None = None,
        aspect: float = 1.0,
        drawn: Mapping[str, list[Drawn]] | None = None,
    ) -> tuple[Ints, Superpixels]:
        """The (h, w) map of superpixels, and their graph.

        They are the SLIC `cells` of the (h, w, C) `appearance`, split along the borders of the
        (K, h, w) `beliefs`, along the `drawn` masks, and wherever the (h, w) `keys` change.
        """
        found = self.components(beliefs, aspect)
        drawn = self.drawn(appearance, beliefs, aspect) if drawn is None else drawn
        masks = {name: [mask.pixels for mask in own] for name, own in drawn.items()}
        if every := [pixels for own in masks.values() for pixels in own]:
            keys = keys_along(np.zeros_like(cells) if keys is None else keys, every)
        numbers = adopted((mask for own in drawn.values() for mask in own), cells.shape)
        if numbers.any():
            beliefs, found = adopting(numbers, beliefs, found, self.things, self.scene)
        ids, graph = superpixels(cells, appearance, beliefs, found, keys, self.block, aspect)
        rows = {name: mask_rows(ids, len(graph), own) for name, own in masks.items()}
        scores = {name: np.array([mask.score for mask in own], "f4") for name, own in drawn.items()}
        return ids, replace(graph, masks=rows, scores=scores)

    def candidates(
        self,
        graph: Superpixels,
        supplied: Bools | None = None,
        free: Bools | None = None,
        zones: Bools | bool = True,
    ) -> Pool:
        """Every source's candidates in some `zones`, measured but not yet ranked.

        `supplied` holds the user's masks as (M, n) rows. Other candidates hold only the superpixels
        that are `free`, which by default are all.
        """
        supplied = np.zeros((0, len(graph)), bool) if supplied is None else supplied
        free = np.ones(len(graph), bool) if free is None else free
        cues = boundary_cues(graph)
        strengths = boundary_strength(cues, self.boundary), boundary_strength(cues, IMAGE_ONLY)
        area = graph.area.sum()
        least = area / _SCENE_PARTS if self.scene else min(graph.grid.sized(_LEAST_PIXELS), area)
        segments = propose(
            graph, strengths, self.sources, self._sizes(graph) * zones, least, supplied, free
        )
        shapes = measure(segments, graph, strengths[0], self.scene)
        if "sam" in self.sources:
            scored = _scored_overlap(graph, segments, shapes.area)
            shapes = replace(shapes, features=np.c_[shapes.features, scored])
        return Pool(graph, strengths[0], segments, shapes, np.zeros(len(segments), np.float32))

    def select(self, pool: Pool) -> Pool:
        """The bag: the best ranked and most diverse of the candidates."""
        if self.grain is not None:
            pool = pool[np.flatnonzero(pool.segments.believed | (_purity(pool) >= _PURE))]
            learned = 0 if self.ranker is None else self.ranker(pool.shapes.features)[:, 0]
            rank = np.clip(prior_overlap(pool) + learned, 0, 1, dtype=np.float32)
        elif self.ranker is None:
            believed = pool.segments.believed
            rank = pool.shapes.belief.max(1) * np.where(believed, 1, 0.5).astype(np.float32)
        else:
            rank = np.clip(self.ranker(pool.shapes.features)[:, 0], 0, 1)
        pool = replace(pool, rank=rank)
        return pool[_diversify(pool.segments, pool.graph, pool.rank, self._sizes(pool.graph))]

    def _sizes(self, graph: Superpixels) -> Ints:
        """Each zone's bag size. In a micrograph it grows with the zone's area and objects."""
        if self.scene:
            return np.full(len(graph.zones) - 1, self.size)
        parts = np.bincount(np.unique(graph.zone * len(graph) + graph.part) // len(graph))
        areas = np.add.reduceat(graph.area, graph.zones[:-1])
        by_area = self.size * np.minimum(graph.grid.section(areas) / _FULL_AREA, 1)
        return np.clip(_PER_PART * parts, by_area + 4, max(_MOST, self.size)).astype(int)


def prior_overlap(pool: Pool) -> Floats:
    """(S,) each segment's expected overlap with an object, by the parts or by scored masks."""
    graph, members = pool.graph, pool.segments.members
    # A part that spans zones is one in each.
    part = np.unique(graph.zone * len(graph) + graph.part, return_inverse=True)[1]
    shared = members @ sparse.csr_array((graph.area, (np.arange(len(graph)), part)))
    own = np.repeat(pool.shapes.area, np.diff(shared.indptr))
    overlaps = shared.data / (own + np.bincount(part, graph.area)[shared.indices] - shared.data)
    by_parts = _PART_OVERLAP * np.maximum.reduceat(overlaps, shared.indptr[:-1])
    return np.maximum(
        by_parts, _PART_OVERLAP * _scored_overlap(graph, pool.segments, pool.shapes.area)
    )


def _purity(pool: Pool) -> Floats:
    """(S,) the share of each segment that has its main class, if each part counts by its width.

    A background that swallows a few small objects still overlaps the true one almost wholly.
    """
    graph, areas = pool.graph, pool.graph.group_areas[:, 1]
    weights = (graph.area * np.sqrt(graph.grid.section(areas)) / areas).astype(np.float32)
    classes = np.eye(graph.belief.shape[1], dtype=np.float32)[graph.belief.argmax(1)]
    sums = pool.segments.members @ (classes * weights[:, None])
    return sums.max(1) / sums.sum(1)


def _scored_overlap(graph: Superpixels, segments: Segments, areas: Floats) -> Floats:
    """(S,) the most that any drawn mask's score times its overlap with each segment comes to."""
    best = np.zeros(len(segments), np.float32)
    for name, scores in graph.scores.items():
        if scores.any():
            pixels = graph.masks[name] * graph.area
            shared = (segments.members @ pixels.T).tocoo()
            union = areas[shared.row] + pixels.sum(1)[shared.col] - shared.data
            np.maximum.at(best, shared.row, (scores[shared.col] * shared.data / union).astype("f4"))
    return best


def _diversify(segments: Segments, graph: Superpixels, scores: Floats, sizes: Ints) -> Ints:
    """The rows of each zone's bag, by maximal marginal relevance. Supplied masks come first."""
    scores = np.where(segments.supplied, _SUPPLIED, np.clip(scores, 0, 1)).astype(np.float32)

    def in_zone(span: slice) -> Ints:
        zone = segments.zone[span.start]
        table = segments.table(span, graph) * np.sqrt(graph.area[graph.span(zone)])
        size = max(sizes[zone], (scores[span] == _SUPPLIED).sum())
        return _marginal_relevance(table @ table.T, scores[span], size) + span.start

    return np.concatenate([np.empty(0, int), *in_threads(in_zone, segments.spans())])


@kernel
def _marginal_relevance(shared: Floats, scores: Floats, size: int) -> Ints:
    """Pick up to `size` of S segments in turn, given the (S, S) areas that each two share."""
    nearest = np.zeros(len(scores))
    taken, count = np.empty(size, np.int64), 0
    while count < size:
        best, most = -1, -np.inf
        for i in range(len(scores)):
            value = _RELEVANCE * scores[i] - (1 - _RELEVANCE) * nearest[i]
            if value > most and nearest[i] < (1 if scores[i] == _SUPPLIED else _DUPLICATE):
                best, most = i, value
        if best < 0:
            break
        taken[count], count = best, count + 1
        for i in range(len(scores)):
            union = shared[i, i] + shared[best, best] - shared[best, i]
            nearest[i] = max(nearest[i], shared[best, i] / union)
        nearest[best] = 1
    return taken[:count]
