"""Candidate segments for one zone: belief components, two hierarchies, and parametric cuts."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import in_threads, kernel
from jsl_napari.backend.segments.cuts import seeded_figures
from jsl_napari.backend.segments.hierarchy import merge_order, top_regions
from jsl_napari.backend.segments.superpixels import Superpixels
from jsl_napari.backend.settings import Settings

SOURCES = ("supplied", "beliefs", "hierarchy", "cuts")
_SCRAMBLE = 0x2545F4914F6CDD1D
"""An odd multiplier, for 64-bit fingerprints of segments."""


@dataclass(frozen=True)
class Segments:
    """S segments, zone by zone, as the rows of an (S, n) matrix over the superpixels."""

    members: sparse.csr_array
    source: Ints
    zone: Ints

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: Ints) -> "Segments":
        return Segments(self.members[rows], self.source[rows], self.zone[rows])

    def spans(self) -> list[slice]:
        """The rows of each zone that has any."""
        edges = np.flatnonzero(np.diff(self.zone, prepend=-1, append=-1)).tolist()
        return [slice(edges[i], edges[i + 1]) for i in range(len(edges) - 1)]

    def table(self, span: slice, graph: Superpixels) -> Floats:
        """One zone's segments as dense rows over its superpixels."""
        first, last = graph.zones[self.zone[span.start] :][:2]
        bounds = self.members.indptr[span.start : span.stop + 1]
        table = np.zeros((len(bounds) - 1, last - first), np.float32)
        rows = np.repeat(np.arange(len(table)), np.diff(bounds))
        table[rows, self.members.indices[bounds[0] : bounds[-1]] - first] = 1
        return table


def sources_for(settings: Settings) -> tuple[str, ...]:
    """The sources that a new model uses."""
    return ("beliefs", "hierarchy", *["cuts"] * settings.cuts)


def _groups(ids: Ints) -> Bools:
    return ids == np.unique(ids)[:, None]


def _zone_rows(
    graph: Superpixels, zone: int, strengths: tuple[Floats, Floats], use: Collection[str], size: int
) -> dict[str, Bools]:
    first, last = graph.zones[zone : zone + 2]
    here, arcs = slice(first, last), np.arange(graph.starts[first], graph.starts[last])
    arcs = arcs[(graph.tails[arcs] < graph.heads[arcs]) & (graph.heads[arcs] < last)]
    a, b, length = graph.tails[arcs] - first, graph.heads[arcs] - first, graph.length[arcs]
    area = graph.area[here]
    rows = {"beliefs": np.concatenate([_groups(graph.whole[here]), _groups(graph.part[here])])}
    levels = [
        top_regions(merge_order(a, b, length, strength[arcs], area), len(area), size * share // 10)
        for strength, share in zip(strengths, (5, 3), strict=True)
    ]
    rows["hierarchy"] = np.concatenate([regions[:, home] for home, regions in levels])
    if "cuts" in use and len(arcs):
        home = levels[0][0]
        pool = _groups(home) * area
        links, count = length * np.exp(-6 * strengths[0][arcs]), len(pool)
        sums = np.bincount(home[a] * count + home[b], links, count**2)
        weights = sums.reshape(count, count).astype(float)
        np.fill_diagonal(weights, 0)
        areas = pool.sum(1)
        looks = np.hstack([graph.colour[here], 0.4 * graph.belief[here]])
        looks, centres = (pool @ v / areas[:, None] for v in (looks, graph.moments[here, :2]))
        side = int(np.clip(size**0.5 / 3.5, 1, 5))
        rows["cuts"] = seeded_figures(weights + weights.T, areas, looks, centres, side)[:, home]
    return {source: found for source, found in rows.items() if source in use}


@kernel
def _distinct(rows: Bools, area: Floats, least: Floats) -> tuple[Ints, Ints, Ints]:
    """The first of each kind of row that is large enough: their numbers, sizes and members."""
    kept, counts = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    members, prints = np.empty(rows.size + 1, np.int32), np.empty(len(rows), np.int64)
    found, used = 0, 0
    for row in range(len(rows)):
        size, total, mark = 0, 0.0, 0
        for i in range(rows.shape[1]):
            members[used + size] = i
            size += rows[row, i]
        for i in members[used : used + size]:
            total, mark = total + area[i], (mark ^ (mark >> 29) ^ (i + 1)) * _SCRAMBLE
        fresh = total >= least[row]
        for other in range(found):
            fresh &= prints[other] != mark
        if fresh:
            kept[found], counts[found], prints[found] = row, size, mark
            found, used = found + 1, used + size
    return kept[:found], counts[:found], members[:used]


def propose(
    graph: Superpixels,
    strengths: tuple[Floats, Floats],
    use: Collection[str],
    sizes: Ints,
    least: float,
    supplied: Bools,
    free: Bools,
) -> Segments:
    """Distinct candidates of `least` pixels or more, for a bag of `sizes[z]` in each zone.

    `strengths` are boundary strengths with and without the beliefs; `use` names the sources;
    `supplied` holds the user's masks as rows over the superpixels. Other segments hold only
    superpixels that are `free`.
    """

    def in_zone(zone: int) -> tuple[Ints, Ints, Ints, Ints]:
        here = slice(*graph.zones[zone : zone + 2])
        found = {"supplied": supplied[:, here]}
        found |= _zone_rows(graph, zone, strengths, use, sizes[zone])
        source = np.repeat([SOURCES.index(s) for s in found], [len(r) for r in found.values()])
        rows = np.concatenate(list(found.values()))
        rows[source > 0] &= free[here]
        kept, counts, members = _distinct(
            rows, graph.area[here], np.where(source, float(least), 1.0)
        )
        return counts, members + here.start, source[kept], np.full(len(kept), zone)

    parts = zip(*in_threads(in_zone, np.flatnonzero(sizes).tolist()), strict=True)
    counts, indices, sources, zones = map(np.concatenate, parts)
    layout = indices.astype(np.int32), np.r_[0, counts.cumsum()].astype(np.int32)
    members = sparse.csr_array((np.ones(len(indices), "f4"), *layout), (len(counts), len(graph)))
    return Segments(members, sources, zones)
