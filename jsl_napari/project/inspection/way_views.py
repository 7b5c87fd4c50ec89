"""What the inspector shows of the ways to cut one place, and its answer to "Why one object?"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import counted
from jsl_napari.backend.corrections.edits import Edit, Region
from jsl_napari.backend.outlining.prompts import overlap
from jsl_napari.backend.results.alternatives import Way
from jsl_napari.backend.results.necks import neck_cuts
from jsl_napari.project.inspection.figures import BLUE, CARD, WHITE, YELLOW, Figure, percent, rgb
from jsl_napari.project.inspection.section import Lattice, Section
from jsl_napari.project.inspection.segment_views import noted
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
_SAME = 0.8
"""A cut at a neck is left out if each piece overlaps one of some way's by this IoU."""
_CARDS = 6
"""The most ways that are shown for a place, with the one that it has."""
_TAKE = "Click to take this way. Only this place changes."


@dataclass(frozen=True)
class ObjectView:
    """Some sentences, and a card and the `pins` for each way. The first is the place as it is."""

    text: str
    cards: list[Figure]
    pins: list[list[Edit]]


def object_view(subject: Subject, pixel: Pixel, section: Section) -> ObjectView:
    """Why the object at a pixel is one object, and how else it might be cut."""
    result, section = subject.result, section.through(pixel)
    pinned = result.beliefs.canvas.pins
    if pinned is not None and pinned[pixel]:
        text = "You pinned this, so the model weighs no other way. Undo, or Ban, lifts the pin."
        return ObjectView(text, [_pinned_card(subject, pixel, section)], [[]])
    if not (ways := subject.alternatives.at(pixel) if len(result.bag) else []):
        return ObjectView("There are no segments here, so the beliefs alone made this.", [], [])
    around = result.bag.box(np.any([way.place for way in ways], 0))
    cards, pins = list[Figure](), [[], *map(subject.alternatives.edits, ways[1:])]
    for way in ways:
        what, k = described(subject, way) if cards else ("as it is", _kind(subject, way))
        shown = subject.section_of(way.place, section)
        box = shown.around(around, CARD[0] / CARD[1])
        picture = _picture(subject, way.objects, way.kinds, way.place, shown, box)
        title, tip = f"{percent(way.probability)}\n{what}", _TAKE if cards else "As it is now."
        card = Figure(title, picture, tip, colour=subject.legend.colours[k])
        cards.append(noted(card, shown, section))
    necks = [own for own in _neck_pins(subject, pixel) if not any(_same(own, way) for way in pins)]
    box = section.around(around, CARD[0] / CARD[1])
    cards[1:1], pins[1:1] = [_neck_card(subject, own, section, box) for own in necks], necks
    text = _object_text(subject, pixel, ways, bool(necks))
    return ObjectView(text, cards[:_CARDS], pins[:_CARDS])


def _pinned_card(subject: Subject, pixel: Pixel, section: Section) -> Figure:
    """The objects round a pinned pixel."""
    result, box = subject.result, Box.of_pixel(pixel)
    if result.objects[pixel]:
        box = Region.of(result.objects == result.objects[pixel]).box
    box = box.grown(max(box.shape) // 2, result.objects.shape)
    pixels = section.lattice(CARD[0], section.around(box, CARD[0] / CARD[1]))
    objects, ids = result.objects[pixels], np.array(subject.legend.ids)
    kinds = (result.object_labels[pixels][..., None] == ids).argmax(-1)
    return Figure("Pinned\nas it is", _outlined(subject, pixels, objects, kinds, objects > 0))


def _neck_pins(subject: Subject, pixel: Pixel) -> list[list[Edit]]:
    """The pins of each cut at the necks of the object at a pixel, if there is one.

    In a scene, a neck says little about where a thing ends.
    """
    result = subject.result
    if not result.objects[pixel] or subject.model.extractor.scene:
        return []
    whole = Region.of(result.objects == result.objects[pixel])
    id_ = int(result.object_labels[pixel])
    return [
        [Edit(replace(whole, mask=pieces == n), id_) for n in range(1, pieces.max() + 1)]
        for pieces in neck_cuts(whole.mask, subject.middle.grid.voxel)
    ]


def _same(pins: Sequence[Edit], others: Sequence[Edit]) -> bool:
    """Whether each of some pins is much the same as one of the others."""
    pairs = ([(own.region, o.region) for o in others if o.class_id == own.class_id] for own in pins)
    return all(any(overlap(a, b) > _SAME for a, b in own) for own in pairs)


def _neck_card(subject: Subject, pins: Sequence[Edit], section: Section, box: Box) -> Figure:
    """The pieces of one object, which all have its box and its class."""
    pixels, whole = section.lattice(CARD[0], box), pins[0].region.box
    pieces = np.pad(sum(n * own.region.mask for n, own in enumerate(pins, 1)), 1)
    steps = zip(pixels, whole.start, pieces.shape, strict=True)
    objects = pieces[*((at - start + 1).clip(0, size - 1) for at, start, size in steps)]
    k = subject.legend.ids.index(pins[0].class_id or 0)
    picture = _outlined(subject, pixels, objects, np.full(objects.shape, k), objects > 0)
    tip = f"Cut where its outline narrows. The model did not weigh this way. {_TAKE}"
    return Figure(f"By shape\ncut in {len(pins)}", picture, tip, colour=subject.legend.colours[k])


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


def _object_text(subject: Subject, pixel: Pixel, ways: Sequence[Way], necked: bool) -> str:
    result, (now, *others), area = subject.result, ways, subject.alternatives.area
    title = subject.legend.title(int(result.object_labels[pixel]))
    hint = " But its outline has a neck." * necked
    hint += " Click a way to take it." * (necked or bool(others))
    if not result.objects[pixel]:
        counted_ = result.joint.bag_builder.things[_kind(subject, now)]
        why = "this speck is too small or faint" if counted_ else f"{title} is not counted"
        return f"There is no object here, since {why}.{hint}"
    text = f"This {title} is one object ({percent(now.probability)})"
    if (split := next((w for w in others if _count(w.objects, area) > 1), None)) is not None:
        terms, count = (now.tiling.terms, split.tiling.terms), _count(split.objects, area)
        gaps = {n: sum(terms[0][n].values()) - sum(terms[1][n].values()) for n in _REASONS}
        why = f"if it is cut, {_REASONS[max(gaps, key=gaps.__getitem__)]}"
        if sum(gaps.values()) <= 0:
            why = "the search for the best tiling missed that cut, which scores no worse"
        return f"{text}, not {count} ({percent(split.probability)}), because {why}.{hint}"
    best = subject.tilings[0]
    inside = np.bincount(best.by_superpixel(best.segments + 1), now.place)[1:]
    met = np.flatnonzero(inside).tolist()
    held = len([s for s in met if inside[s] > result.bag.members(s).sum() / 2])
    why = "the model found no border inside it along which to cut"
    if held > 1:
        why = f"no clear border parts its {counted(held, 'segment')}"
    return f"{text}, because {why}.{hint}" + " More > Split cuts it by hand." * (not necked)


def _picture(
    subject: Subject, objects: NDArray, kinds: NDArray, place: NDArray, section: Section, box: Box
) -> NDArray:
    """`_outlined` in a box, from a value for each superpixel."""
    pixels = section.lattice(CARD[0], box)
    ids = subject.result.bag.superpixels(*pixels)
    return _outlined(subject, pixels, objects[ids], kinds[ids], place[ids])


def _outlined(
    subject: Subject, pixels: Lattice, objects: NDArray, kinds: NDArray, place: NDArray
) -> NDArray:
    """The image at some pixels, with a `place` tinted by class, and its objects outlined."""
    picture = subject.photo(pixels)
    numbers = np.unique(objects, return_inverse=True)[1].reshape(objects.shape)
    picture[place] = picture[place] // 3 * 2 + subject.legend.table[kinds[place]] // 3
    border = outline((numbers + 1) * (objects > 0), width=2)
    picture[border] = rgb(BLUE, WHITE, YELLOW)[numbers[border] % 3]
    return picture
