"""Tilings: thumbnails, the terms of a score, residual regions, and differences."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.pixels import Box
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.project.inspection.figures import WHITE, Account, Figure, Row, percent, rgb
from jsl_napari.project.inspection.segments import CARD
from jsl_napari.project.inspection.subject import Subject, lattice
from jsl_napari.project.sheet import outline

MAPS = ("Classes", "Segments", "Residual", "Difference")
REGROUPED, RELABELLED = 1, 2
"""The values of a difference: another segment of the same class, or another class."""

_GROUPS = {
    "labels": "How well each segment's class fits it (equation 4)",
    "label pairs": "The learned weight of every pair of classes that occur together (equation 4)",
    "segments": "How good each segment is, whatever its class (equation 5)",
    "neighbours": "How well segments that touch go together (equation 5)",
}


@dataclass(frozen=True)
class TilingView:
    """One of `MAPS` as (H, W) values, a line about it, and the score beside the reference's."""

    values: NDArray
    text: str
    terms: Account


def name(key: int) -> str:
    """What to call the tiling of that rank, or the sample."""
    return f"sample {-key}" if key < 0 else f"tiling {key + 1}"


def telling_part(subject: Subject, key: int, tiling: Tiling) -> Box:
    """Where a tiling is the best one but for one zone, the pixels that differ. Else all."""
    if len(tiling.cliques) == 1 or key <= 0:
        return subject.whole
    own, best = (t.by_superpixel(t.segments + 1) for t in (tiling, subject.tilings[0]))
    return subject.result.bag.box(own != best)


def tiling_card(subject: Subject, key: int, tiling: Tiling, segment: int | None) -> Figure:
    """A tiling's telling part in its classes' colours, with `segment` outlined if it is held."""
    bag, segments = subject.result.bag, tiling.by_superpixel(tiling.segments + 1)
    box = subject.around(telling_part(subject, key, tiling), CARD[0] / CARD[1])
    pixels = lattice(box, CARD[0])
    ids = bag.superpixels(*pixels)
    segments, classes = segments[ids], tiling.by_superpixel(tiling.indices + 1)[ids]
    picture = subject.photo(pixels) // 3
    picture[classes > 0] += (subject.legend.table // 3 * 2)[classes[classes > 0] - 1]
    borders = (segments[1:, 1:] != segments[1:, :-1]) | (segments[1:, 1:] != segments[:-1, 1:])
    if borders.sum() < 0.3 * borders.size:  # Or they would hide the colours.
        picture[1:, 1:][borders] //= 3
    if segment is not None:
        picture[outline((segments == segment + 1).view(np.uint8))] = rgb(WHITE)
    title = name(key) if key < 0 else f"{key + 1}: {percent(tiling.probability)}"
    tip = f"{name(key).capitalize()}: {len(tiling.segments)} segments, score {tiling.score:.2f}."
    return Figure(title, picture, tip)


def tiling_view(
    key: int, tiling: Tiling, reference_key: int, reference: Tiling, shown: str
) -> TilingView:
    """One of `MAPS` of a tiling, which is compared with `reference`."""
    text = f"{name(key).capitalize()} has {len(tiling.segments):,} segments. "
    if shown == "Difference":
        values = (tiling.segment_map != reference.segment_map).astype(np.uint8)
        values[tiling.labels != reference.labels] = RELABELLED
        regrouped, relabelled = (percent(np.mean(values == v)) for v in (REGROUPED, RELABELLED))
        text = (
            f"Against {name(reference_key)}, {relabelled} of the image has another class (pink), "
            f"and {regrouped} just another segment (yellow)."
        )
        if key == reference_key:
            text = f"Pick another tiling, to see where it differs from {name(key)}."
    elif shown == "Residual":
        values = (tiling.segment_map == 0) * np.uint8(RELABELLED)
        text += f"They leave {percent(np.mean(values > 0))} (pink) for the beliefs to label."
    else:
        values = tiling.labels if shown == "Classes" else tiling.segment_map
        text += f"No labeling of them scores more than {tiling.bound:.2f}."
    return TilingView(values, text, _terms(tiling, reference, name(reference_key)))


def _terms(tiling: Tiling, reference: Tiling, against: str) -> Account:
    def row(title: str, own: float, other: float, tip: str = "", *parts: Row) -> Row:
        return Row(title.capitalize(), (own, own - other), tip, parts=parts)

    rows, others = [], reference.terms
    for group, terms in tiling.terms.items():
        parts = [row(term, value, others[group][term]) for term, value in terms.items()]
        sums = sum(terms.values()), sum(others[group].values())
        rows.append(row(group, *sums, _GROUPS[group], *parts))
    total = row("score", tiling.score, reference.score, "F of equation 3: the sum of the terms")
    return Account(("Term", "Value", f"vs {against}"), tuple(rows), total)
