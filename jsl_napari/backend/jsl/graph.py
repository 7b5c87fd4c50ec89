"""The consistency graph of a zone's bag (section 3), and the pairwise features of equation 5.

Two segments are joined if they do not overlap. Those that also share a border are neighbours, N^t
in the paper, and have the features `PAIR_TERMS`.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.segments.gestalt import Shapes
from jsl_napari.backend.segments.superpixels import Superpixels

PAIR_TERMS = (
    "shared border",
    "boundary strength",
    "contrast",
    "T-junctions",
    "similar size",
    "one above the other",
    "similar beliefs",
)
"""The features of two neighbours: our own, since the paper does not list FGTiling's."""


@dataclass(frozen=True)
class Graph:
    """Which segments may share a tiling, and which of those touch."""

    compatible: Bools
    """(S, S), True where two segments do not overlap."""
    pairs: Ints
    """(P, 2) neighbours, each pair once."""
    features: Floats
    """(P, len(PAIR_TERMS))."""

    def weights(self, beta: Floats) -> Floats:
        """Psi^t of equation 5 under the pairwise part of `beta`, as a symmetric (S, S) matrix."""
        weights = np.zeros(self.compatible.shape, np.float32)
        weights[self.pairs[:, 0], self.pairs[:, 1]] = self.features @ beta
        return weights + weights.T


def consistency_graph(
    table: Floats,
    shapes: Shapes,
    span: slice,
    graph: Superpixels,
    zone: int,
    cues: Floats,
    upright: bool,
) -> Graph:
    """The graph of the segments in `span`, which `table` holds as rows over one zone's superpixels.

    `cues` holds each arc's length, and that times its strength and its contrast. Only for
    `upright` regions, such as sky and road, does it count which lies above which.
    """
    compatible = table @ table.T == 0
    first, last = graph.zones[zone : zone + 2]
    borders = _borders(np.ascontiguousarray(table.T), first, graph.starts, graph.heads, cues)
    s, t = np.nonzero(np.triu(compatible & (borders[:, 0] > 0)))
    total = graph.area[first:last].sum()
    length, strength, contrast = borders[s, :3, t].T / graph.breadth(total)
    area, centre, belief = shapes.area[span], shapes.centre[span], shapes.belief[span]
    small, large = np.sort([area[s], area[t]], axis=0)
    offset = np.abs(centre[s] - centre[t]) + 1e-3
    features = (
        length,
        strength,
        5 * contrast,
        0.1 * (borders[s, 3, t] + borders[t, 3, s]) * np.sqrt(small / total),
        length * small / large,
        length * offset[:, 0] / offset.sum(1) * upright,
        length * (belief[s] * belief[t]).sum(1),
    )
    return Graph(compatible, np.stack([s, t], 1), np.stack(features, 1, dtype=np.float32))


@kernel
def _borders(inside: Floats, first: int, starts: Ints, heads: Ints, cues: Floats) -> Floats:
    """(S, cues + 1, S): the arcs' `cues` summed along each two segments' border, then T-junctions.

    `inside` is (m, S): which segments hold each of the zone's superpixels, which begin at `first`.
    A T-junction is where segment s runs on while its neighbour t ends against a third region. It
    counts by the boundary strength of that stem, which is the ratio of the first two cues.
    """
    count, size = inside.shape
    out = np.zeros((size, cues.shape[1] + 1, size), np.float32)
    arc_from = np.full(count, -1)
    for a in range(count):
        arcs = range(starts[first + a], starts[first + a + 1])
        for arc in arcs:
            if 0 <= heads[arc] - first < count:
                arc_from[heads[arc] - first] = a
        for arc in arcs:
            b = heads[arc] - first
            if not 0 <= b < count:
                continue
            for s in range(size):
                if inside[a, s] <= inside[b, s]:
                    continue
                for k in range(cues.shape[1]):
                    for t in range(size):
                        out[s, k, t] += cues[arc, k] * inside[b, t]
                for stem in range(starts[first + b], starts[first + b + 1]):
                    c = heads[stem] - first
                    if b < c < count and arc_from[c] == a and not inside[c, s]:
                        strength = cues[stem, 1] / cues[stem, 0]
                        for t in range(size):
                            out[s, -1, t] += strength * abs(inside[b, t] - inside[c, t])
    return out
