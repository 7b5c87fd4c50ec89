"""What the inspector shows of JSL: the bag's segments, the consistency graph, and the tilings.

The graph is drawn for the selected segment's zone only. Segments of other zones overlap none of
those, so they are consistent with all of them.

In a volume, pictures show the `section` in view. What that misses is shown at its own middle plane.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.geometry import Voxel
from jsl_napari.backend.core.labels import most_probable
from jsl_napari.backend.results.bag import Bag
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.project.inspection.figures import (
    BLUE,
    CARD,
    GREEN,
    GREY,
    ORANGE,
    WHITE,
    YELLOW,
    Breakdown,
    Figure,
    Row,
    percent,
    rgb,
)
from jsl_napari.project.inspection.section import Section
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.project.session.viewport import outline

OUTSIDE, RIM = 1, 2
"""The values of the overlay that highlights a segment."""

ORDERS: dict[str, Callable[[Bag], NDArray]] = {
    "rank": lambda bag: np.arange(len(bag)),
    "area": lambda bag: -bag.areas,
    "source": lambda bag: np.array(bag.sources),
    "chance": lambda bag: -bag.marginals.sum(1),
}
"""Keys to sort by, least first."""

_SOURCES = {
    "supplied": "pinned by you",
    "sam": "outlined by SAM",
    "beliefs": "a patch of one class",
    "grains": "a piece of an object, or two as one",
    "hierarchy": "merged from like regions",
    "cuts": "cut along edges",
}
"""What the user is told of each source of segments."""

RELATIONS = {"Neighbours": GREEN, "Fits with": BLUE, "Overlaps": ORANGE, "Tiling": YELLOW}
"""What can be shown of the selected segment, and its colour."""
CLIQUE_NODES = 24
"""The most members of a tiling between which edges are drawn, since those grow as the square."""
_MOST_EDGES = 200
"""The most edges that are drawn from one segment. More would hide the image."""
_SIZES = np.array([7, 11, 17])
"""The sizes on the screen of other nodes, related ones, and the selected one."""

MAPS = ("Classes", "Segments", "Residual", "Difference")
"""The ways to show a tiling on the image."""
REGROUPED, RELABELLED = 1, 2
"""The values of a difference: another segment of the same class, or another class."""

_GROUPS = {
    "labels": "How well each segment's class fits it (equation 4)",
    "label pairs": "The learned weight of every pair of classes that occur together (equation 4)",
    "segments": "How good each segment is, whatever its class (equation 5)",
    "neighbours": "How well segments that touch go together (equation 5)",
}
"""A tooltip for each group of terms in a tiling's score. The equations are the JSL paper's."""


@dataclass(frozen=True)
class SegmentView:
    """One segment in words, and its scores for each class."""

    text: str
    scores: Breakdown


def ordered(bag: Bag, order: str | int, among: ArrayLike | None = None) -> NDArray:
    """Bag indices by one of `ORDERS`, or by the score of the class with that index."""
    keys = ORDERS[order](bag) if isinstance(order, str) else -bag.class_scores[:, order]
    indices = np.argsort(keys, kind="stable")
    return indices if among is None else indices[np.isin(indices, among)]


def source_of(bag: Bag, index: int) -> str:
    """Where a segment came from, in a few words."""
    source = bag.sources[index]
    return _SOURCES.get(source, f"proposed by {source.replace('_', ' ')}")


def segment_card(subject: Subject, index: int, section: Section) -> Figure:
    """A segment cut out of its dimmed surroundings, with its size and its best class."""
    bag, legend = subject.result.bag, subject.legend
    members, scores = bag.members(index), bag.class_scores[index]
    own = subject.section_of(members, section)
    pixels = own.lattice(CARD[0], own.around(bag.box(members), CARD[0] / CARD[1]))
    inside, picture = members[bag.superpixels(*pixels)], subject.photo(pixels)
    picture[~inside] //= 3
    picture[outline(inside.view(np.uint8))] = rgb(YELLOW)
    best = np.argsort(-scores)[:4]
    listed = ", ".join(f"{legend.titles[k]} {scores[k]:.0%}" for k in best)
    card = Figure(
        f"{bag.areas[index]:,.0f} {subject.unit}s\n{legend.titles[best[0]]}",
        picture,
        f"Segment {index}, {source_of(bag, index)}. It looks like: {listed}.",
        colour=legend.colours[best[0]],
    )
    return noted(card, own, section)


def noted(card: Figure, shown: Section, in_view: Section) -> Figure:
    """A card that says which plane it shows, unless that is the one in view."""
    if shown == in_view:
        return card
    tip = f"{card.tip} It lies outside the plane in view, so this is its own middle plane."
    return replace(card, note=shown.name, tip=tip)


def segment_view(subject: Subject, index: int, tiling: Tiling, section: Section) -> SegmentView:
    """A segment's size, rank and class scores, and its label in the current tiling."""
    bag, legend = subject.result.bag, subject.legend
    scores, chances = bag.class_scores[index], bag.marginals[index]
    held = tiling.indices[tiling.segments == index]
    role = f"as {legend.titles[held[0]]}" if len(held) else "not"
    rows = (
        Row(
            legend.titles[k],
            (float(chances[k]), float(scores[k])),
            "Chance: that it is in the tiling with this class. Score: its predicted share.",
            legend.colours[k],
        )
        for k in np.argsort(-scores)
    )
    own = subject.section_of(bag.members(index), section)
    elsewhere = f"\nNot in this plane: its middle is at {own.name}" * (own != section)
    return SegmentView(
        f"Segment {index}, {source_of(bag, index)}\n"
        f"{bag.areas[index]:,.0f} {subject.unit}s, rank score {bag.scores[index]:.2f}\n"
        f"Chance {percent(min(float(chances.sum()), 1))}, {role} in this tiling{elsewhere}",
        Breakdown(("Class", "Chance", "Score"), tuple(rows)),
    )


def highlighted(
    subject: Subject, index: int | None, dimmed: bool, section: Section | None
) -> NDArray:
    """A map with `RIM` along a segment's border, `OUTSIDE` around it if `dimmed`, and else 0.

    In a volume, the border is that within each plane parallel to `section`. Without one, the
    whole segment is `RIM` and nothing is dimmed, for a view in 3D.
    """
    shape = subject.whole.shape
    if index is None:
        return np.zeros((1,) * len(shape), np.uint8)
    if section is None:
        return subject.result.bag.mask(index) * np.int16(RIM)
    bag, shown = subject.result.bag, np.full(shape, OUTSIDE * dimmed, "i2")
    members, voxel = bag.members(index), section.grid.voxel
    box = section.around(bag.box(members), 1)
    inside = members[bag.superpixels(*np.ogrid[box])]
    width = 1 + int(max(box.shape[axis] * voxel[axis] for axis in section.axes) ** 0.5 / 10)
    sides = [1 + 2 * n * (axis in section.axes) for axis, n in enumerate(section.grid.steps(width))]
    shown[box][inside] = np.where(ndimage.minimum_filter(inside, sides)[inside], 0, RIM)
    return shown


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
        drawn, nodes[:, section.axis] = (
            own | np.isin(zone, subject.segments_in(section)),
            section.plane,
        )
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


@dataclass(frozen=True)
class TilingView:
    """A line about a tiling, its score beside the reference's, and any residual or difference."""

    values: NDArray | None
    text: str
    terms: Breakdown


def differing(subject: Subject, key: int) -> NDArray | None:
    """The superpixels where a tiling has other objects than the best, if there are any."""
    if key == 0:
        return None
    way = subject.way(key) or subject.alternatives.way_of(subject.tiling(key))
    return way.place if way.place.any() else None


def tiling_card(subject: Subject, key: int, segment: int | None, section: Section) -> Figure:
    """A tiling in its classes' colours, where it differs from the best. `segment` is outlined."""
    bag, tiling = subject.result.bag, subject.tiling(key)
    box, own, segments = subject.whole, section, tiling.by_superpixel(tiling.segments + 1)
    if (members := differing(subject, key)) is not None:
        box, own = bag.box(members), subject.section_of(members, section)
    pixels = own.lattice(CARD[0], own.around(box, CARD[0] / CARD[1]))
    ids = bag.superpixels(*pixels)
    segments, classes = segments[ids], tiling.by_superpixel(tiling.indices + 1)[ids]
    picture = subject.photo(pixels) // 3
    picture[classes > 0] += (subject.legend.table // 3 * 2)[classes[classes > 0] - 1]
    borders = (segments[1:, 1:] != segments[1:, :-1]) | (segments[1:, 1:] != segments[:-1, 1:])
    if borders.sum() < 0.3 * borders.size:  # Or they would hide the colours.
        picture[1:, 1:][borders] //= 3
    if segment is not None:
        picture[outline((segments == segment + 1).view(np.uint8))] = rgb(WHITE)
    name = subject.tiling_name(key).capitalize()
    title = f"Rank {key + 1}: {percent(tiling.probability)}" if key > 0 else name
    tip = f"{name}: {len(tiling.segments)} segments, score {tiling.score:.2f}."
    return noted(Figure(title, picture, tip), own, section)


def tiling_view(subject: Subject, key: int, reference_key: int, shown: str) -> TilingView:
    """A tiling as one of `MAPS`, against the reference."""
    tiling, reference, values = subject.tiling(key), subject.tiling(reference_key), None
    name, against = map(subject.tiling_name, (key, reference_key))
    text = f"{name.capitalize()} has {len(tiling.segments):,} segments. "
    if shown == "Difference":
        values = (tiling.segment_map != reference.segment_map).astype(np.uint8)
        values[tiling.labels != reference.labels] = RELABELLED
        regrouped, relabelled = (percent(np.mean(values == v)) for v in (REGROUPED, RELABELLED))
        text = (
            f"Against {against}, {relabelled} of the image has another class (pink), "
            f"and {regrouped} just another segment (yellow)."
        )
        if key == reference_key:
            text = f"Pick another tiling, to see where it differs from {name}."
    elif shown == "Residual":
        values = (tiling.segment_map == 0) * np.uint8(RELABELLED)
        text += f"They leave {percent(np.mean(values > 0))} (pink) for the beliefs to label."
    elif way := subject.way(key):
        text = f"At this place, {name} is {percent(way.probability)} likely. Take it to pin it."
    elif key == 0:
        text += _effect(subject)
    else:
        text += f"No labeling of them scores more than {tiling.bound:.2f}."
    heading = "vs compared" if reference_key else "vs best"
    return TilingView(values, text, _terms(tiling, reference, heading))


def _effect(subject: Subject) -> str:
    """What the tilings did to the labels that the beliefs alone would give."""
    believed, result = subject.tilings[0].image.believed, subject.result
    share = float(np.mean(most_probable(result.working) != believed))
    text = f"The tilings changed {percent(share)} of the labels."
    if not share:
        text = "The tilings changed no label: they only say which pixels are one object."
    return text + " No other way really differs." * (not subject.ways)


def _terms(tiling: Tiling, reference: Tiling, heading: str) -> Breakdown:
    """The terms of a tiling's score, and how far each is above that of `reference`."""

    def row(title: str, own: float, other: float, tip: str = "", *parts: Row) -> Row:
        return Row(title.capitalize(), (own, own - other), tip, parts=parts)

    rows, others = [], reference.terms
    for group, terms in tiling.terms.items():
        parts = [row(term, value, others[group][term]) for term, value in terms.items()]
        sums = sum(terms.values()), sum(others[group].values())
        rows.append(row(group, *sums, _GROUPS[group], *parts))
    total = row("score", tiling.score, reference.score, "F of equation 3: the sum of the terms")
    return Breakdown(("Term", "Value", heading), tuple(rows), total)
