"""Every source of candidate segments, behind one protocol.

To add a source, write a `Proposer` and append it to `PROPOSERS`. New models then use it, in
training and in prediction alike, through `BagBuilder`. A model stores the names of its sources.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import cached_property, in_threads, kernel
from jsl_napari.backend.segments.cuts import seeded_figures
from jsl_napari.backend.segments.hierarchy import SMALL, merge_order, top_regions
from jsl_napari.backend.segments.superpixels import Superpixels
from jsl_napari.backend.settings import Settings

_MERGES, _IMAGE_MERGES = 5, 3
"""How many of its last merges each hierarchy proposes, for every ten places in the bag. More
give finer segments, and take longer to describe and rank."""
_CUT_SHARPNESS = 6
"""Cutting a border costs its length times exp(-_CUT_SHARPNESS x its strength)."""
_CUT_BELIEFS = 0.4
"""What a difference in beliefs counts for in a cut's colour unaries, beside one in colour."""
_SEED_SPACING, _MOST_SEEDS = 4.5, 5
"""Along each side there are sqrt(bag size) / `_SEED_SPACING` seeds, and at most `_MOST_SEEDS`.
The time for cuts grows with the number of seeds."""
_SCRAMBLE = 0x2545F4914F6CDD1D
"""An odd multiplier, for 64-bit hashes of segments."""


@dataclass(frozen=True)
class Zone:
    """What a proposer is given: one zone of m superpixels, which it numbers from 0."""

    graph: Superpixels
    """The whole image's graph."""
    span: slice
    """The zone's superpixels in it."""
    size: int
    """How many segments its bag will hold."""
    strengths: tuple[Floats, Floats]
    """The boundary strength at each of the graph's arcs: with the beliefs, and without."""
    supplied: Bools
    """(M, m) the user's masks and pins."""

    @property
    def area(self) -> Floats:
        """(m,) in pixels."""
        return self.graph.area[self.span]

    @cached_property
    def arcs(self) -> Ints:
        """The graph's arcs within the zone, one for each two superpixels that touch."""
        graph, span = self.graph, self.span
        arcs = np.arange(graph.starts[span.start], graph.starts[span.stop])
        return arcs[(graph.tails[arcs] < graph.heads[arcs]) & (graph.heads[arcs] < span.stop)]

    @cached_property
    def edges(self) -> tuple[Ints, Ints, Floats]:
        """The two ends of each of the `arcs`, and its border's length."""
        graph, arcs, first = self.graph, self.arcs, self.span.start
        return graph.tails[arcs] - first, graph.heads[arcs] - first, graph.length[arcs]

    @cached_property
    def hierarchies(self) -> list[tuple[Ints, Bools]]:
        """The `top_regions` under each of the two `strengths`."""
        small = float(self.graph.grid.sized(SMALL))
        return [
            top_regions(
                merge_order(*self.edges, strength[self.arcs], self.area, small),
                len(self.area),
                self.size * merges // 10,
            )
            for strength, merges in zip(self.strengths, (_MERGES, _IMAGE_MERGES), strict=True)
        ]


@dataclass(frozen=True)
class Seen:
    """What a proposer that works on pixels is given: all of an image, at the working scale."""

    appearance: Floats
    """(h, w, C)"""
    beliefs: Floats
    """(K, h, w), without any correction."""
    parts: Callable[[], Ints]
    """Makes the (h, w) map of the beliefs' parts."""
    things: Bools
    """(K,) the classes that form objects."""
    scene: bool
    across: float
    """The root of the usual section of the smallest class's objects, or 0 if it is not known."""


class Drawn(NamedTuple):
    """A mask's flat pixels, and its proposer's estimate of its overlap with an object, or 0."""

    pixels: Ints
    score: float = 0.0


class Proposer(Protocol):
    """A source of candidate segments. Subclass it, and override `masks` or `segments`.

    A source that works on pixels, as a watershed does, overrides `masks`, or `scored` if it scores
    them. One that groups superpixels overrides `segments`. Candidates may overlap and repeat: they
    are ranked later. All are called from several threads, and `segments` after each correction too.
    """

    name: str
    """Stored in models, and shown in `Bag.sources`."""

    def enabled(self, settings: Settings) -> bool:
        """Whether a model that is trained with these settings uses this source."""
        return True

    def preparing(self) -> Work[None]:
        """Fetch whatever it needs, with progress, before the first image."""
        yield from ()

    def masks(self, appearance: Floats, beliefs: Floats) -> Iterable[Bools]:
        """(h, w) masks, given the (h, w, C) image and (K, h, w) beliefs at the working scale.

        Superpixels are split along them, so that their outlines are kept.
        """
        return ()

    def scored(self, seen: Seen) -> list[Drawn]:
        """The `masks`, which by default have no scores."""
        return [Drawn(np.flatnonzero(mask)) for mask in self.masks(seen.appearance, seen.beliefs)]

    def segments(self, zone: Zone) -> Bools:
        """(candidates, m) sets of the zone's superpixels. By default, the `masks` within it."""
        rows = zone.graph.masks[self.name][:, zone.span]
        return rows[np.flatnonzero(np.diff(rows.indptr))].toarray() > 0


class SuppliedMasks(Proposer):
    """The user's masks and pins. Every model takes them, and they always enter the bag."""

    name = "supplied"

    def segments(self, zone: Zone) -> Bools:
        return zone.supplied


class BeliefComponents(Proposer):
    """The connected components of the most probable class, and their parts."""

    name = "beliefs"

    def segments(self, zone: Zone) -> Bools:
        return np.concatenate(
            [_groups(ids[zone.span]) for ids in (zone.graph.whole, zone.graph.part)]
        )


class Hierarchies(Proposer):
    """The top regions of two hierarchies: one that heeds the beliefs, and one that does not."""

    name = "hierarchy"

    def segments(self, zone: Zone) -> Bools:
        return np.concatenate([regions[:, region_of] for region_of, regions in zone.hierarchies])


class MinCuts(Proposer):
    """CPMC's figures. For speed, they are cut from the first hierarchy's finest top regions."""

    name = "cuts"

    def enabled(self, settings: Settings) -> bool:
        return settings.cuts

    def segments(self, zone: Zone) -> Bools:
        graph, span, (a, b, length) = zone.graph, zone.span, zone.edges
        if not len(length):
            return np.zeros((0, len(zone.area)), bool)
        region_of = zone.hierarchies[0][0]
        pixels = _groups(region_of) * zone.area
        costs = length * np.exp(-_CUT_SHARPNESS * zone.strengths[0][zone.arcs])
        count, areas = len(pixels), pixels.sum(1)
        sums = np.bincount(region_of[a] * count + region_of[b], costs, count**2)
        weights = sums.reshape(count, count).astype(float)
        np.fill_diagonal(weights, 0)
        colours = np.hstack([graph.colour[span], _CUT_BELIEFS * graph.belief[span]])
        colours, centres = (pixels @ v / areas[:, None] for v in (colours, graph.centre[span]))
        side = int(np.clip(zone.size**0.5 / _SEED_SPACING, 1, _MOST_SEEDS))
        unit = float(graph.breadth(areas.sum()) / areas.sum())
        return seeded_figures(weights + weights.T, areas, colours, centres, side, unit)[
            :, region_of
        ]


class SamMasks(Proposer):
    """SAM's masks. Its modules are imported late: onnxruntime would slow every start."""

    name = "sam"

    def enabled(self, settings: Settings) -> bool:
        return settings.proposals == "sam"

    def preparing(self) -> Work[None]:
        yield from import_module("jsl_napari.backend.features.sam").loading()

    def scored(self, seen: Seen) -> list[Drawn]:
        return list(import_module("jsl_napari.backend.segments.sam_masks").sam_masks(seen))


PROPOSERS: list[Proposer] = [
    SuppliedMasks(),
    SamMasks(),
    BeliefComponents(),
    Hierarchies(),
    MinCuts(),
]
"""Every source. A segment that several propose counts as the first one's, and `Segments` relies on
the places of the first three."""


def sources_for(settings: Settings) -> tuple[str, ...]:
    """The names of the sources that a new model uses, besides the supplied masks."""
    return tuple(proposer.name for proposer in PROPOSERS[1:] if proposer.enabled(settings))


def proposers_of(sources: Collection[str]) -> dict[int, Proposer]:
    """The supplied masks and the named sources, by their place in `PROPOSERS`."""
    if unknown := set(sources) - {proposer.name for proposer in PROPOSERS}:
        raise ValueError(f"there is no source of segments called {min(unknown)!r}")
    return {
        i: proposer for i, proposer in enumerate(PROPOSERS) if not i or proposer.name in sources
    }


def preparing(sources: Collection[str]) -> Work[None]:
    """Fetch what the named sources need, with progress."""
    for proposer in proposers_of(sources).values():
        yield from proposer.preparing()


@dataclass(frozen=True)
class Segments:
    """S segments, zone by zone, as the rows of an (S, n) matrix over the superpixels."""

    members: sparse.csr_array
    source: Ints
    """(S,) the place in `PROPOSERS` of each one's proposer."""
    zone: Ints

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: Ints) -> "Segments":
        return Segments(self.members[rows], self.source[rows], self.zone[rows])

    @property
    def supplied(self) -> Bools:
        """(S,) True for the user's masks and pins."""
        return self.source == 0

    @property
    def believed(self) -> Bools:
        """(S,) True for those, for SAM's masks, and for the beliefs' components and parts."""
        return self.source <= 2

    def spans(self) -> list[slice]:
        """The rows of each zone that has any."""
        edges = np.flatnonzero(np.diff(self.zone, prepend=-1, append=-1)).tolist()
        return [slice(edges[i], edges[i + 1]) for i in range(len(edges) - 1)]

    def table(self, span: slice, graph: Superpixels) -> Floats:
        """One zone's segments as dense rows over its superpixels."""
        columns = graph.span(self.zone[span.start])
        bounds = self.members.indptr[span.start : span.stop + 1]
        table = np.zeros((len(bounds) - 1, columns.stop - columns.start), np.float32)
        rows = np.repeat(np.arange(len(table)), np.diff(bounds))
        table[rows, self.members.indices[bounds[0] : bounds[-1]] - columns.start] = 1
        return table


def propose(
    graph: Superpixels,
    strengths: tuple[Floats, Floats],
    sources: Collection[str],
    sizes: Ints,
    least: float,
    supplied: Bools,
    free: Bools,
) -> Segments:
    """The distinct candidates of the `sources`, for a bag of `sizes[z]` segments in each zone z.

    `supplied` holds the user's masks as (M, n) rows over the superpixels. Other candidates are cut
    down to the superpixels that are `free`, and need `least` pixels. `Zone` describes `strengths`.
    """
    proposers = proposers_of(sources)

    def in_zone(number: int) -> tuple[Ints, Ints, Ints, Ints]:
        span = graph.span(number)
        zone = Zone(graph, span, sizes[number], strengths, supplied[:, span])
        found = [proposer.segments(zone) for proposer in proposers.values()]
        rows, source = np.concatenate(found), np.repeat([*proposers], [*map(len, found)])
        rows[source > 0] &= free[span]
        kept, counts, members = _distinct(rows, zone.area, np.where(source, float(least), 1.0))
        return counts, members + span.start, source[kept], np.full(len(kept), number)

    parts = zip(*in_threads(in_zone, np.flatnonzero(sizes).tolist()), strict=True)
    counts, indices, source, zones = map(np.concatenate, parts)
    layout = indices.astype(np.int32), np.r_[0, counts.cumsum()].astype(np.int32)
    members = sparse.csr_array((np.ones(len(indices), "f4"), *layout), (len(counts), len(graph)))
    return Segments(members, source, zones)


def _groups(ids: Ints) -> Bools:
    """A mask over `ids` for each of their distinct values."""
    return ids == np.unique(ids)[:, None]


@kernel
def _distinct(rows: Bools, area: Floats, least: Floats) -> tuple[Ints, Ints, Ints]:
    """Drop the (R, m) `rows` that repeat an earlier one, or have less area than their `least`.

    Returns the numbers of the others, how many members each has, and those members end to end.
    """
    kept, counts = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    members, hashes = np.empty(rows.size + 1, np.int32), np.empty(len(rows), np.int64)
    found, used = 0, 0
    for row in range(len(rows)):
        size, total, hashed = 0, 0.0, 0
        for i in range(rows.shape[1]):
            members[used + size] = i
            size += rows[row, i]
        for i in members[used : used + size]:
            total, hashed = total + area[i], (hashed ^ (hashed >> 29) ^ (i + 1)) * _SCRAMBLE
        fresh = total >= least[row]
        for other in range(found):
            fresh &= hashes[other] != hashed
        if fresh:
            kept[found], counts[found], hashes[found] = row, size, hashed
            found, used = found + 1, used + size
    return kept[:found], counts[:found], members[:used]
