"""What the inspector shows of the bag's segments.

In a volume, pictures show the `section` in view. What that misses is shown at its own middle plane.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from jsl_napari.backend.results.bag import Bag
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.project.inspection.figures import (
    CARD,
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
    area = bag.areas[index]
    size = f"{area:,.0f}" if area < 1e5 else f"{area / 1e3:,.0f}k"
    card = Figure(
        f"{size} {subject.unit}s\n{legend.titles[best[0]]}",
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
