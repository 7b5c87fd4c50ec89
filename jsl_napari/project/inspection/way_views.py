"""What the inspector shows of the ways to cut one place, and its answer to "Why one object?"."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import counted
from jsl_napari.backend.results.alternatives import Way
from jsl_napari.project.inspection.figures import CARD, WHITE, YELLOW, Figure, percent, rgb
from jsl_napari.project.inspection.section import Section
from jsl_napari.project.inspection.segment_views import noted, source_of
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.viewport import outline

_REASONS = {
    "labels": "its pieces fit their classes less well",
    "label pairs": "its classes less often occur together",
    "segments": "its pieces look less like whole objects",
    "neighbours": "its borders follow the image's edges less well",
}
"""Why a tiling loses, by the group of terms in which it loses most."""


@dataclass(frozen=True)
class ObjectView:
    """Some sentences, and the `ways` to cut the place, each with a card. The first is as it is."""

    text: str
    ways: list[Way]
    cards: list[Figure]


def object_view(subject: Subject, pixel: Pixel, section: Section) -> ObjectView:
    """Why the object at a pixel is one object, and how else it might be cut."""
    result, section = subject.result, section.through(pixel)
    pins = result.beliefs.canvas.pins
    if pins is not None and pins[pixel]:
        text = "You pinned this, so the model weighs no other way. Undo, or Ban, lifts the pin."
        return ObjectView(text, [], [])
    if not (ways := subject.alternatives.at(pixel) if len(result.bag) else []):
        return ObjectView("There are no segments here, so the beliefs alone made this.", [], [])
    place = np.any([way.place for way in ways], 0)
    cards = []
    for way in ways:
        what, k = (
            described(subject, way) if way is not ways[0] else ("as it is", _kind(subject, way))
        )
        shown = subject.section_of(way.place, section)
        box = shown.around(result.bag.box(place), CARD[0] / CARD[1])
        picture = _picture(subject, way.objects, way.kinds, way.place, shown, box)
        tip = "Click to take this way. Only this place changes." * (way is not ways[0])
        title = f"{percent(way.probability)}\n{what}"
        card = Figure(title, picture, tip or "As it is now.", colour=subject.legend.colours[k])
        cards.append(noted(card, shown, section))
    return ObjectView(_object_text(subject, pixel, ways), ways, cards)


def way_card(subject: Subject, way: Way, section: Section) -> Figure:
    """A place as it is, beside another way to cut it."""
    shown, now = subject.section_of(way.place, section), subject.alternatives
    box = shown.around(subject.result.bag.box(way.place), CARD[0] / CARD[1] / 1.5)
    before = _picture(subject, now.objects * way.place, now.kinds, way.place, shown, box)
    after = _picture(subject, way.objects, way.kinds, way.place, shown, box)
    (what, k), gap = described(subject, way), np.zeros((len(after), 3, 3), np.uint8)
    tip = f"On the left as it is, and on the right {what}."
    title, picture = f"{percent(way.probability)} {what}", np.hstack([before, gap, after])
    return noted(Figure(title, picture, tip, colour=subject.legend.colours[k]), shown, section)


def described(subject: Subject, way: Way) -> tuple[str, int]:
    """A few words on how a way differs from the result, and the index of its chief class."""
    now, area, k = subject.alternatives, subject.alternatives.area, _kind(subject, way)
    if relabels(subject, way):
        return f"as {subject.legend.titles[k]}", k
    before, after = now.objects * way.place, way.objects
    if (count := _count(after, area)) > 1:
        return f"cut in {count}", k
    if _count(before, area) > 1:
        return "merged", k
    return "larger" if area @ (after > 0) > area @ (before > 0) else "smaller", k


def relabels(subject: Subject, way: Way) -> bool:
    """Whether a way gives its pixel another class than the result does."""
    superpixel = subject.result.bag.superpixels(*way.pixel)
    return bool(way.kinds[superpixel] != subject.alternatives.kinds[superpixel])


def _kind(subject: Subject, way: Way) -> int:
    """The class index at the way's pixel."""
    return int(way.kinds[subject.result.bag.superpixels(*way.pixel)])


def _count(objects: NDArray, area: NDArray) -> int:
    """How many objects there are, besides slivers."""
    sizes = np.bincount(objects, area)[1:]
    return int((sizes > 0.05 * sizes.sum()).sum())


def _object_text(subject: Subject, pixel: Pixel, ways: Sequence[Way]) -> str:
    result, (now, *others) = subject.result, ways
    title = subject.legend.title(int(result.object_labels[pixel]))
    hint = " Click a way to take it." if others else " The bag holds no other way to cut it."
    if not result.objects[pixel]:
        counted_ = result.joint.bag_builder.things[_kind(subject, now)]
        why = "this speck is too small or faint" if counted_ else f"{title} is not counted"
        return f"There is no object here, since {why}.{hint}"
    bag, best = result.bag, subject.tilings[0]
    inside = np.bincount(best.by_superpixel(best.segments + 1), now.place)[1:]
    held = [s for s in np.flatnonzero(inside) if inside[s] > bag.members(s).sum() / 2]
    if len(held) == 1:
        why = f"the best tiling has one segment here, {source_of(bag, held[0])}"
    elif held:
        why = f"it joins {counted(len(held), 'segment')} that no clear border parts"
    else:
        why = "its pixels hang together, and no segment of the best tiling cuts it"
    text = f"This {title} is one object ({percent(now.probability)}) because {why}."
    area = subject.alternatives.area
    if (split := next((w for w in others if _count(w.objects, area) > 1), None)) is None:
        return text + " No likely tiling cuts it in two." * bool(others) + hint
    terms = now.tiling.terms, split.tiling.terms
    gaps = {name: np.subtract(*(sum(own[name].values()) for own in terms)) for name in _REASONS}
    text += f" Cut in {_count(split.objects, area)} ({percent(split.probability)}), "
    if sum(gaps.values()) <= 0:
        return f"{text}it scores no worse, but the best tiling that was found has it whole.{hint}"
    return f"{text}{_REASONS[max(gaps, key=gaps.__getitem__)]}.{hint}"


def _picture(
    subject: Subject, objects: NDArray, kinds: NDArray, place: NDArray, section: Section, box: Box
) -> NDArray:
    """The image in a box, with a `place` tinted by class, and its objects outlined."""
    pixels = section.lattice(CARD[0], box)
    ids, picture = subject.result.bag.superpixels(*pixels), subject.photo(pixels)
    inside, numbers = place[ids], np.unique(objects[ids], return_inverse=True)[1]
    picture[inside] = picture[inside] // 3 * 2 + subject.legend.table[kinds[ids][inside]] // 3
    border = outline((numbers.reshape(ids.shape) + 1) * (objects[ids] > 0), width=2)
    picture[border] = rgb(YELLOW, WHITE)[numbers.reshape(ids.shape)[border] % 2]
    return picture
