"""What the inspector shows of a tiling: its card, its score, and where it differs from another."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.labels import most_probable
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.project.inspection.figures import (
    CARD,
    WHITE,
    Breakdown,
    Figure,
    Row,
    percent,
    rgb,
)
from jsl_napari.project.inspection.section import Section
from jsl_napari.project.inspection.segment_views import noted
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.project.session.viewport import outline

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
        text = (
            f"At this place, {name} is {percent(way.probability)} likely. Take changes only this."
        )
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
