"""The consistency graph, as nodes and edges on the image and as a matrix.

Both show the selected segment's zone. Segments of other zones fit with all of these.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.pixels import Box
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.project.inspection.figures import BLUE, GREEN, GREY, ORANGE, WHITE, YELLOW, rgb
from jsl_napari.project.inspection.subject import Subject

RELATIONS = {"Neighbours": GREEN, "Fits with": BLUE, "Overlaps": ORANGE, "Tiling": YELLOW}
"""What can be shown of the selected segment, and its colour."""
CLIQUE_NODES = 24
"""The most members of a tiling between which edges are drawn, since those grow as the square."""
_MOST_EDGES = 200
_SIZES = np.array([7, 11, 17])  # Of other nodes, related ones, and the selected one.


@dataclass(frozen=True)
class Drawing:
    """N nodes as (N, 2) centres, (N, 3) colours and (N,) sizes on the screen.

    `edges` is (E, 2, 2): a start, and a step from it.
    """

    nodes: NDArray
    colours: NDArray
    sizes: NDArray
    edges: NDArray
    edge_colour: str


@dataclass(frozen=True)
class GraphView:
    """`segments` are the Z bag indices of the matrix's rows, and then of the drawing's nodes."""

    segments: NDArray
    matrix: NDArray
    """(Z, Z, 3) colours. The current tiling comes first, so its clique is a solid square."""
    related: NDArray
    """The bag indices in the chosen relation."""
    drawing: Drawing
    text: str
    box: Box
    """Around the nodes."""

    def node_near(self, pixel: tuple[int, int], dot: float) -> int | None:
        """The segment whose node is at a pixel, where a dot of the screen spans `dot` pixels."""
        apart = np.linalg.norm(self.drawing.nodes - pixel, axis=1) / self.drawing.sizes
        return int(self.segments[apart.argmin()]) if apart.min() < 0.7 * dot else None


def graph_view(subject: Subject, segment: int, tiling: Tiling, relation: str) -> GraphView:
    """The graph around `segment`, with edges for one of `RELATIONS`."""
    bag = subject.result.bag
    zone, fits, touches = bag.zone(segment)
    order = np.lexsort((zone, ~np.isin(zone, tiling.segments)))
    zone, fits, touches = zone[order], fits[order][:, order], touches[order][:, order]
    own, tiled = zone == segment, np.isin(zone, tiling.segments)
    row = int(own.argmax())
    chosen = dict(zip(RELATIONS, (touches[row], fits[row], ~fits[row] & ~own, tiled), strict=True))

    matrix = rgb(ORANGE, BLUE, GREEN)[fits.astype(int) + touches]
    matrix[fits & np.outer(tiled, tiled)] = rgb(YELLOW)
    matrix[row, row] = rgb(WHITE)

    near, fitting, overlapped, members = (int(mask.sum()) for mask in chosen.values())
    text = (
        f"Segment {segment + 1} (white) overlaps {overlapped}, fits with "
        f"{fitting + len(bag) - len(zone):,} and touches {near} of those. "
    )
    if len(zone) < len(bag):
        text += f"Its zone is shown: {len(zone)} segments, {members} of them in the tiling."
    else:
        text += f"The tiling has {members} segments."
    drawing = _drawing(bag.centroids[zone], row, chosen[relation], relation)
    rows, columns = (slice(int(at.min()), int(at.max()) + 1) for at in drawing.nodes.T)
    return GraphView(zone, matrix, np.sort(zone[chosen[relation]]), drawing, text, (rows, columns))


def _drawing(nodes: NDArray, row: int, chosen: NDArray, relation: str) -> Drawing:
    nearest = np.argsort(np.linalg.norm(nodes - nodes[row], axis=1))
    nearest = nearest[chosen[nearest]]
    if relation == "Tiling":
        pairs = list(combinations(nearest[:CLIQUE_NODES], 2))
    else:
        pairs = [(row, other) for other in nearest[:_MOST_EDGES]]
    ends = nodes[np.array(pairs, int).reshape(-1, 2)]
    kinds = chosen.astype(int)
    kinds[row] = 2
    return Drawing(
        nodes,
        rgb(GREY, RELATIONS[relation], WHITE)[kinds],
        _SIZES[kinds],
        np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1),
        RELATIONS[relation],
    )
