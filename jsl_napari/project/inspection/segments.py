"""The bag: its segments as cards, in an order of the user's choosing."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from jsl_napari.backend.results.bag import Bag
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.project.inspection.figures import (
    YELLOW,
    Account,
    Figure,
    Row,
    percent,
    rgb,
)
from jsl_napari.project.inspection.subject import Subject, lattice
from jsl_napari.project.sheet import outline

CARD = 128, 96
"""The most pixels across and down in a card's picture."""
OUTSIDE, RIM = 1, 2

ORDERS: dict[str, Callable[[Bag], NDArray]] = {
    "rank": lambda bag: np.arange(len(bag)),
    "area": lambda bag: -bag.areas,
    "source": lambda bag: np.array(bag.sources),
    "chance": lambda bag: -bag.marginals.sum(1),
}
"""Keys to sort by, least first."""


@dataclass(frozen=True)
class SegmentView:
    """One segment in words, and its scores for each class."""

    text: str
    scores: Account


def ordered(bag: Bag, order: str | int, among: ArrayLike | None = None) -> NDArray:
    """Bag indices by one of `ORDERS`, or by the score of the class with that index."""
    keys = ORDERS[order](bag) if isinstance(order, str) else -bag.class_scores[:, order]
    indices = np.argsort(keys, kind="stable")
    return indices if among is None else indices[np.isin(indices, among)]


def segment_card(subject: Subject, index: int) -> Figure:
    """A segment cut out of its dimmed surroundings, with its rank, source and best class."""
    bag, legend = subject.result.bag, subject.legend
    members, scores = bag.members(index), bag.class_scores[index]
    pixels = lattice(subject.around(bag.box(members), CARD[0] / CARD[1]), CARD[0])
    inside, picture = members[bag.superpixels(*pixels)], subject.photo(pixels)
    picture[~inside] //= 3
    picture[outline(inside.view(np.uint8))] = rgb(YELLOW)
    best = np.argsort(-scores)[:4]
    listed = ", ".join(f"{legend.titles[k]} {scores[k]:.2f}" for k in best)
    return Figure(
        f"{index + 1} {bag.sources[index]}\n{scores[best[0]]:.2f} {legend.titles[best[0]]}",
        picture,
        f"Segment {index + 1}, from {bag.sources[index]}. Class scores: {listed}.",
        colour=legend.colours[best[0]],
    )


def segment_view(subject: Subject, index: int, tiling: Tiling) -> SegmentView:
    """What is known of a segment, and what the current tiling makes of it."""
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
    return SegmentView(
        f"Segment {index + 1} of {len(bag):,} ({bag.sources[index]})\n"
        f"{bag.areas[index]:,.0f} pixels, rank score {bag.scores[index]:.2f}\n"
        f"Chance {percent(min(float(chances.sum()), 1))}, {role} in this tiling",
        Account(("Class", "Chance", "Score"), tuple(rows)),
    )


def highlighted(subject: Subject, index: int | None, dimmed: bool) -> NDArray:
    """(H, W) `RIM` along a segment's border, `OUTSIDE` around it if `dimmed`, and else 0."""
    if index is None:
        return np.zeros((1, 1), np.uint8)
    bag, shown = subject.result.bag, np.full(subject.result.labels.shape, OUTSIDE * dimmed, "i2")
    members = bag.members(index)
    box = subject.around(bag.box(members), 1)
    inside = members[bag.superpixels(*np.ogrid[box])]
    width = 1 + int(max(inside.shape) ** 0.5 / 10)
    core = cv2.erode(inside.view(np.uint8), np.ones((2 * width + 1,) * 2, np.uint8))
    shown[box][inside] = np.where(core[inside], 0, RIM)
    return shown
