"""What the inspector shows of the consistency graph.

It is drawn for the selected segment's zone only. Segments of other zones overlap none of those, so
they are consistent with all of them.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.geometry import Voxel
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.project.inspection.figures import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    WHITE,
    YELLOW,
    rgb,
)
from jsl_napari.project.inspection.section import Section
from jsl_napari.project.inspection.subject import Subject

RELATIONS = {"Neighbours": GREEN, "Fits with": BLUE, "Overlaps": ORANGE, "Tiling": YELLOW}
"""What can be shown of the selected segment, and its colour."""
CLIQUE_NODES = 24
"""The most members of a tiling between which edges are drawn, since those grow as the square."""
_MOST_EDGES = 200
"""The most edges that are drawn from one segment. More would hide the image."""
_SIZES = np.array([7, 11, 17])
"""The sizes on the screen of other nodes, related ones, and the selected one."""


@dataclass(frozen=True)
class GraphDrawing:
    """The nodes of N `segments`, as (N, axes) centres, (N, 3) colours and (N,) sizes on the screen.

    `edges` is (E, 2, axes): a start, and a step from it.
    """

    segments: NDArray
    nodes: NDArray
    colours: NDArray
    sizes: NDArray
    edges: NDArray
    edge_colour: str


@dataclass(frozen=True)
class GraphView:
    """`segments` are the Z bag indices of the matrix's rows."""

    segments: NDArray
    matrix: NDArray
    """(Z, Z, 3) colours. The current tiling comes first, so its clique is a solid square."""
    related: NDArray
    """The bag indices in the chosen relation."""
    drawing: GraphDrawing
    text: str
    box: Box
    """Around the centres of all its segments."""
    voxel: Voxel

    def node_near(self, pixel: tuple[int, ...], dot: float) -> int | None:
        """The segment whose node is at a pixel, if a screen pixel spans `dot` image pixels."""
        drawing = self.drawing
        apart = np.linalg.norm((drawing.nodes - pixel) * self.voxel, axis=1) / drawing.sizes
        return int(drawing.segments[apart.argmin()]) if apart.min() < 0.7 * dot else None


def graph_view(
    subject: Subject, segment: int, tiling: Tiling, relation: str, section: Section | None
) -> GraphView:
    """The graph around `segment`, with edges for one of `RELATIONS`.

    Given a `section` of a volume, only the nodes of segments that meet it are drawn, and on it.
    """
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
        f"Segment {segment} (white) overlaps {overlapped or 'no other'}, fits with "
        f"{fitting + len(bag) - len(zone):,} and touches {near} of those. "
    )
    if len(zone) < len(bag):
        text += f"Its zone is shown: {len(zone)} segments, {members} of them in the tiling."
    else:
        text += f"The tiling has {members} segments."
    nodes, drawn = bag.centroids[zone], np.ones(len(zone), bool)
    box = Box(slice(int(at.min()), int(at.max()) + 1) for at in nodes.T)
    if section is not None and section.in_volume:
        drawn = own | np.isin(zone, subject.segments_in(section))
        nodes[:, section.axis] = section.plane
        text += " Nodes are drawn for those in this plane."
    voxel, related = subject.middle.grid.voxel, chosen[relation]
    drawing = _drawing(zone[drawn], nodes[drawn], voxel, segment, related[drawn], relation)
    return GraphView(zone, matrix, np.sort(zone[related]), drawing, text, box, voxel)


def _drawing(
    segments: NDArray, nodes: NDArray, voxel: Voxel, segment: int, chosen: NDArray, relation: str
) -> GraphDrawing:
    """Join the node of `segment` to the nearest `chosen` or, for a tiling, those to each other."""
    row = int((segments == segment).argmax())
    nearest = np.argsort(np.linalg.norm((nodes - nodes[row]) * voxel, axis=1))
    nearest = nearest[chosen[nearest]]
    if relation == "Tiling":
        pairs = list(combinations(nearest[:CLIQUE_NODES], 2))
    else:
        pairs = [(row, other) for other in nearest[:_MOST_EDGES]]
    ends = nodes[np.array(pairs, int).reshape(-1, 2)]
    kinds = chosen.astype(int)
    kinds[row] = 2
    return GraphDrawing(
        segments,
        nodes,
        rgb(GREY, RELATIONS[relation], WHITE)[kinds],
        _SIZES[kinds],
        np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1),
        RELATIONS[relation],
    )
