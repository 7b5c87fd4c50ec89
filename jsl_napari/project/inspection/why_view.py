"""The answer to "Why this label?", in words and numbers."""

from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.results.explanation import Explanation, Part, Reading
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.inspection.figures import CARD, Breakdown, Figure, Row, percent
from jsl_napari.project.inspection.section import Section
from jsl_napari.project.inspection.segment_views import segment_card
from jsl_napari.project.inspection.subject import Subject

_TITLES = {
    "prior": "How common it is",
    "local evidence": "How it looks",
    "sorting": "Its whole object",
    "corrections": "Your marks nearby",
    "context": "Its surroundings",
    "tilings": "Its segments",
    "resizing": "Resizing",
}
"""What the user is told that each part of an explanation is."""
_TIPS = {
    "prior": "The prior: how common each class was in training",
    "local evidence": "Local evidence: what the weak learners found in the image around this pixel",
    "sorting": "The size, shape and texture of its whole object, between classes that look alike",
    "corrections": "What your strokes and clicks nearby added",
    "context": "Context, G: what the beliefs elsewhere in the image added, by what sent it",
    "tilings": "What the labelled tilings that cover this pixel say, by their probability",
    "resizing": "The model works at another scale, so this pixel blends its neighbours",
}
"""A tooltip for each part of an explanation."""


@dataclass(frozen=True)
class WhyView:
    """A sentence, the terms of the label's lead, and what two tilings make of the pixel.

    `readings` are those of the winning tiling and of the runner-up, and each has a card.
    """

    text: str
    label: int
    rival: int
    account: Breakdown
    readings: list[Reading]
    cards: list[Figure]
    note: str
    """Which stages did nothing here, and why either class has no context, if so."""


def why_view(
    subject: Subject, pixel: tuple[int, ...], rival: int | None, section: Section
) -> WhyView:
    """Why a pixel has its label, and not `rival` or else the next most probable class.

    The cards show the plane through it that is parallel to `section`.
    """
    result, legend, section = subject.result, subject.legend, section.through(pixel)
    why = result.explain(pixel[-2], pixel[-1], rival, plane=pixel[0] if section.in_volume else None)
    this = f"voxel at {section.name}" if section.in_volume else "pixel"
    label, other = legend.title(why.label), legend.title(why.rival)
    chance, others = (
        percent(float(why.probabilities[legend.ids.index(id_)])) for id_ in (why.label, why.rival)
    )
    text = f"This {this} is {label} ({chance}), not {other} ({others}), {_reason(why, legend)}."
    if why.imposed:
        text = f"You made this {this} {label}. The model gives that {chance}, and {other} {others}."
    rows = [_row(part) for part in why.parts if part.name != "context"]
    reasons = [subject.without_context(legend.ids.index(id_)) for id_ in (why.label, why.rival)]
    rows.append(_context(why, legend))
    named = (f"{name}: {own}" for name, own in zip((label, other), reasons, strict=True) if own)
    note = reasons[0] if reasons[0] == reasons[1] else "\n".join(named)
    if why.winner is None or not result.tiling_weight:
        note = f"{note} The tilings have no say in the label.".strip()
    if all(reasons):
        rows[-1] = replace(rows[-1], parts=())
    odds = np.sum([part.odds for part in why.parts if part.odds], 0).tolist()
    total = Row(
        "Total",
        (*odds, why.lead),
        f"The first two columns add up to F + G of each class. The lead is the logarithm of the "
        f"ratio of their probabilities. Those mix beliefs and tilings, with learned weights of "
        f"{result.belief_weight:.2f} and {result.tiling_weight:.2f}.",
    )
    readings = [reading for reading in (why.winner, why.runner_up) if reading is not None]
    cards = [
        _card(subject, section, *pair) for pair in zip(readings, ("Won", "Runner-up"), strict=False)
    ]
    account = Breakdown(("", label, other, "Lead"), tuple(rows), total)
    return WhyView(text, why.label, why.rival, account, readings, cards, note)


def _reason(why: Explanation, legend: Legend) -> str:
    """A clause on the part that speaks most for the label, and on strong evidence against."""
    label, rival = legend.title(why.label), legend.title(why.rival)
    sums = {name: sum(p.value for p in why.parts if p.name == name) for name in _TITLES}
    senders = [  # The two classes themselves lie around almost any such pixel.
        f"the {legend.title(part.sender)}"
        for part in sorted(why.parts, key=lambda part: -part.value)
        if part.sender is not None and part.sender not in (why.label, why.rival)
        if part.value > sums["context"] / 6
    ]
    around = f"of {' and '.join(senders[:2])} around it" if senders else "of its surroundings"
    if sum(sums.values()) > sums["tilings"]:  # The beliefs agree, and the tilings came of them.
        del sums["tilings"]
    chief = {
        "prior": f"{label} is commoner",
        "local evidence": f"it looks like {label}",
        "sorting": f"its whole object has the size, shape and texture of {label}",
        "corrections": "of your marks nearby",
        "context": around,
        "tilings": f"most of the segment that it lies in is {label}",
        "resizing": f"it lies on the edge of {label}",
    }[max(sums, key=sums.__getitem__)]
    against = sums["local evidence"] < -0.25 * max(sums.values())
    return f"mainly because {chief}" + f", although it looks more like {rival}" * against


def _row(part: Part) -> Row:
    return Row(_TITLES[part.name], (*(part.odds or (None, None)), part.value), _TIPS[part.name])


def _context(why: Explanation, legend: Legend) -> Row:
    """The row of the context G, with a part for each class or message, the strongest first."""
    parts = [part for part in why.parts if part.name == "context"]
    if not any(any(part.odds or ()) for part in parts if part.message is None):
        parts = [part for part in parts if part.message] or parts
    parts.sort(key=lambda part: (part.sender is None and not part.message, -abs(part.value)))
    rows = []
    for part in parts:
        if part.message is not None:
            tip = "A message between pixels. It mixes its inputs, so no one class sent it"
            rows.append(replace(_row(part), title=part.message, tip=tip))
        elif part.sender is None:
            rows.append(
                replace(_row(part), title="baseline", tip="G if every belief were at its prior")
            )
        else:
            k = legend.ids.index(part.sender)
            title, tip = legend.titles[k], f"What beliefs in {legend.titles[k]} added"
            rows.append(replace(_row(part), title=title, tip=tip, colour=legend.colours[k]))
    sums = np.array([row.values for row in rows]).sum(0).tolist()
    return Row(_TITLES["context"], tuple(sums), _TIPS["context"], parts=tuple(rows))


def _card(subject: Subject, section: Section, reading: Reading, role: str) -> Figure:
    """The segment that covers the pixel in one tiling, or the dimmed image if none does."""
    tiling = f"{subject.tiling_name(reading.tiling)} (probability {percent(reading.probability)})"
    if reading.segment is None or reading.class_id is None:
        tip = f"In {tiling}, no segment covers this {subject.unit}, so the beliefs label it."
        dimmed = subject.photo(section.lattice(CARD[0])) // 3
        return Figure(f"{role}\nno segment", dimmed, tip)
    k = subject.legend.ids.index(reading.class_id)
    title = subject.legend.titles[k]
    return Figure(
        f"{role}\n{title}",
        segment_card(subject, reading.segment, section).picture,
        f"In {tiling}, it lies in segment {reading.segment}, labelled {title}.",
        colour=subject.legend.colours[k],
    )
