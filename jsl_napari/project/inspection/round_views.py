"""What the inspector shows of a BRF's boosting rounds.

That is the maps b, F and G after a round, their values over the rounds at one pixel, and what the
round learned: its weak learner, graph fragments, kernels W' and cascade masks. Throughout, `t` is
an index into a result's beliefs, and `k` a class's index in the model. Maps show one `section`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.brf.fragments import Fragments
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.numerics.loss import logistic
from jsl_napari.backend.results.beliefs import (
    chosen_fragments,
    kernels_into,
    strongest_feature,
)
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.inspection.figures import (
    DARK,
    GREY,
    ORANGE,
    SHARES,
    WHITE,
    ColourScale,
    Figure,
    Page,
    grey,
    percent,
    rgb,
)
from jsl_napari.project.inspection.section import Lattice, Section, shape_of
from jsl_napari.project.inspection.subject import Subject

SIDE = 240
"""Pixels along the longer side of a small map."""
_LARGE_SIDE = 560
"""The same for a map of the side-by-side view."""
_MOST_FRAGMENTS = 5
"""How many of a message's graph fragments are shown."""
_RING_WIDTH = 12
"""Pixels across a ring in the picture of a fragment or kernel."""


@dataclass(frozen=True)
class Quantity:
    """What a map is called, and its colours. They are fixed, so that rounds can be compared."""

    title: str
    tip: str
    scale: ColourScale


QUANTITIES = {
    "b": Quantity("Belief b", "the probability against the rest, s(F + G)", SHARES),
    "F": Quantity("Local F", "log-odds from the image around each pixel", ColourScale.signed(9)),
    "G": Quantity("Context G", "log-odds from the beliefs elsewhere", ColourScale.signed(2)),
}


def quantities_of(subject: Subject) -> dict[str, Quantity]:
    """`QUANTITIES`, but with G on the scale of F if there are messages between pixels."""
    if not any(step.fine for step in subject.result.beliefs.inference.field.rounds):
        return QUANTITIES
    return QUANTITIES | {"G": replace(QUANTITIES["G"], scale=QUANTITIES["F"].scale)}


def map_figures(
    maps: Sequence[NDArray],
    legend: Legend,
    classes: Sequence[int],
    why: Callable[[int], str],
    quantities: dict[str, Quantity] = QUANTITIES,
) -> list[Figure]:
    """A figure of b, F and G for each class index, from three (K, h, w) maps.

    `why` gives the reason that a class's G is zero, if it is.
    """
    return [
        Figure(
            quantity.title if len(classes) == 1 else f"{name}: {legend.titles[k]}",
            quantity.scale(values[k]),
            f"{name} of {legend.titles[k]}: {quantity.tip}. {words}".strip(),
            quantity.scale,
            legend.colours[k],
            words,
        )
        for k in classes
        for (name, quantity), values in zip(quantities.items(), maps, strict=True)
        for words in [why(k) if name == "G" else ""]
    ]


def sampled(subject: Subject, rounds: Sequence[int], pixels: Lattice) -> dict[str, NDArray]:
    """b, F and G after each of R `rounds` at some pixels: three (R, K, h, w) arrays."""
    beliefs = subject.result.beliefs
    F, G = (
        values.transpose(0, 2, 1).reshape(len(rounds), -1, *shape_of(pixels))
        for values in beliefs.at(beliefs.working(*pixels), rounds)
    )
    return {"b": logistic(F + G), "F": F, "G": G}


def maps_page(
    subject: Subject,
    t: int,
    classes: Sequence[int],
    section: Section,
    side: int = SIDE,
    box: Box | None = None,
) -> Page:
    """b, F and G after entry t of the beliefs, in a row for each class index; or only a `box`."""
    maps = [values[0] for values in sampled(subject, [t], section.lattice(side, box)).values()]
    why = partial(subject.without_context, t=t)
    figures = map_figures(maps, subject.legend, classes, why, quantities_of(subject))
    caption = f"Round {t + 1} added {subject.result.beliefs[t].description}."
    if len(classes) == 1:
        caption = f"Maps of {subject.legend.titles[classes[0]]}. {caption}"
    stacked = section.in_volume and len(classes) == 1  # Seen from the side, maps are often flat.
    return Page(_placed(caption, section), tuple(figures), None if stacked else len(QUANTITIES))


def side_by_side(subject: Subject, t: int, k: int, section: Section, box: Box) -> Page:
    """A box of the image beside its b, F and G of one class, large."""
    page = maps_page(subject, t, [k], section, _LARGE_SIDE, box)
    photo = Figure("Image", subject.photo(section.lattice(_LARGE_SIDE, box)))
    return Page(page.caption, (photo, *page.figures))


def course(subject: Subject, pixel: tuple[int, ...]) -> dict[str, NDArray]:
    """b, F and G at one pixel, each (rounds, K)."""
    rounds, place = range(len(subject.result.beliefs)), tuple(map(np.array, pixel))
    return sampled(subject, rounds, place)


def whole_map(subject: Subject, t: int, name: str, k: int, step: int) -> NDArray:
    """One of `QUANTITIES` everywhere, or in the middle of a picture's `step` x `step` blocks."""
    if step == 1:
        return np.ascontiguousarray(subject.result.beliefs[t].plane(name, k))
    ends = subject.result.labels.shape
    rows, columns = ((np.arange(0, end, step) + step // 2).clip(max=end - 1) for end in ends)
    return np.ascontiguousarray(sampled(subject, [t], (rows[:, None], columns))[name][0, k])


def plane_map(subject: Subject, t: int, name: str, k: int, section: Section) -> NDArray:
    """One of `QUANTITIES` in one plane of a volume, with the shape of the section's box."""
    return np.ascontiguousarray(sampled(subject, [t], tuple(np.ogrid[section.box]))[name][0, k])


def learner_page(
    subject: Subject, t: int, classes: Sequence[int], section: Section, side: int = SIDE
) -> Page:
    """The patch and mask, or the strongest feature, of each class whose F the round changed."""
    beliefs, legend = subject.result.beliefs, subject.legend
    field, pixels = beliefs.inference.field, section.lattice(side)
    if (
        t < len(field.rounds)
        and field.rounds[t].fine
        and not field.rounds[t].updates(len(legend.ids)).any()
    ):
        return _fine_message_page(subject, t, classes, section, pixels)
    F = sampled(subject, [max(t - 1, 0), t], pixels)["F"]
    added = F[1] - (F[0] if t else field.prior[:, None, None])
    changed = np.flatnonzero(added.any((1, 2))).tolist()
    figures = []
    for k in [k for k in classes if k in changed] or changed[:1]:
        own: list[tuple[str, NDArray, str]] = []
        if t < len(field.rounds):
            for patch in (patch for patch in field.rounds[t].patches if patch.target == k):
                tip = f"Where it correlates above {patch.theta:.2f}, it stamps its mask."
                own.append(("Patch U", grey(patch.template), tip))
                mask = grey(patch.mask, (0, 1))
                own.append(("Mask V", mask, f"It adds {patch.alpha:+.2f} under this."))
            preprocessor, flat = subject.model.extractor.preprocessor, beliefs.working(*pixels)
            if feature := strongest_feature(beliefs.inference, preprocessor, t, k, flat):
                tip = "The learner is a small network. This is the input that it leans on most."
                own.append((feature.name, grey(feature.values.reshape(shape_of(pixels))), tip))
        figures += [Figure(*figure, colour=legend.colours[k]) for figure in own]
        title, tip = f"f: {legend.titles[k]}", "What this round added to F, in log-odds."
        scale = ColourScale.covering(added[k])
        figures.append(Figure(title, scale(added[k]), tip, scale, legend.colours[k]))
    caption = f"Round {t + 1} left F as it was."
    if changed:
        whom = legend.titles[changed[0]] if len(changed) == 1 else f"{len(changed)} classes"
        caption = f"Round {t + 1} added {beliefs[t].description}, and changed F of {whom}."
    return Page(_placed(caption, section), tuple(figures))


def _fine_message_page(
    subject: Subject, t: int, classes: Sequence[int], section: Section, pixels: Lattice
) -> Page:
    """What a round's message between pixels added to G, for each class index."""
    beliefs, legend = subject.result.beliefs, subject.legend
    sent = beliefs.inference.fine_messages(t)[t]
    shape, flat = shape_of(pixels), beliefs.working(*pixels)
    figures = []
    for k in classes:
        added = sent[k].take(flat).reshape(shape) if k < len(sent) else np.zeros(shape)
        title, tip = f"g: {legend.titles[k]}", "What this round added to G, in log-odds."
        scale, words = ColourScale.covering(added), "It sent nothing to this class."
        words *= not sent[k : k + 1].any()
        figures.append(Figure(title, scale(added), tip, scale, legend.colours[k], words))
    caption = f"Round {t + 1} added {beliefs[t].description}, as a message between pixels."
    return Page(_placed(caption, section), tuple(figures))


def fragments_page(
    subject: Subject, t: int, classes: Sequence[int], section: Section, side: int = SIDE
) -> Page:
    """The strongest graph fragments of the round's message to the first class that it reaches."""
    field, legend = subject.result.beliefs.inference.field, subject.legend
    for k in (*classes, *range(len(legend.ids))) if t < len(field.rounds) else ():
        if fragments := chosen_fragments(field, t, k):
            break
    else:
        if t < len(field.rounds) and field.rounds[t].fine is not None:
            return Page(f"Round {t + 1}'s message passes between pixels: see Learner.")
        why = subject.without_context(classes[0], t)
        return Page(why or f"Round {t + 1} added no message, so it chose no graph fragment.")
    figures = []
    for fragment in fragments[:_MOST_FRAGMENTS]:
        mask, senders = fragment.mask, np.flatnonzero(fragment.mask.any(0))
        colours = np.where(mask.any(1, keepdims=True), legend.table[mask.argmax(1)], rgb(DARK))
        names = ", ".join(legend.titles[sender] for sender in senders)
        tip = f"Finding {names} in these cells adds {fragment.weight:+.2f} to {legend.titles[k]}."
        figures.append(
            Figure(f"{fragment.weight:+.2f} {names}", _rings(colours, field.fragments), tip)
        )
    other = "" if k in classes else f"None for {legend.titles[classes[0]]}. "
    return Page(
        f"{other}{len(figures)} of round {t + 1}'s {len(fragments)} fragments for "
        f"{legend.titles[k]}. {_reach_caption(subject)}",
        tuple(figures),
    )


def kernels_page(
    subject: Subject, t: int, classes: Sequence[int], section: Section, side: int = SIDE
) -> Page:
    """W' from every class to each of those chosen, on one scale for all rounds."""
    field, legend = subject.result.beliefs.inference.field, subject.legend
    figures, last, targets = [], len(field.rounds) - 1, []
    for k in classes:
        kernels, final = kernels_into(field, min(t, last), k), kernels_into(field, last, k)
        if kernels is None or final is None or not kernels.any():
            continue
        targets.append(legend.titles[k])
        scale = ColourScale.covering(final)
        for sender, weights in enumerate(kernels.T):
            title, colour = legend.titles[sender], legend.colours[sender]
            tip = f"From {title} to {legend.titles[k]}: the log-odds that each cell of it adds."
            bar = scale if sender == kernels.shape[1] - 1 else None
            figures.append(Figure(title, _rings(scale(weights), field.fragments), tip, bar, colour))
    if not figures:
        why = subject.without_context(classes[0], t)
        return Page(why or "This class's context passes between pixels, so it has no kernels.")
    whom = ", ".join(targets)
    caption = f"W' from each class to {whom}, after round {t + 1}. {_reach_caption(subject)}"
    return Page(caption, tuple(figures), len(figures) // len(targets) if len(targets) > 1 else None)


def cascade_page(
    subject: Subject, t: int, classes: Sequence[int], section: Section, side: int = SIDE
) -> Page:
    """Where each class is settled, so that later rounds skip it. It shows every class."""
    beliefs, legend = subject.result.beliefs, subject.legend
    if not any(step.gate for step in beliefs.inference.field.rounds):
        return Page("This model has no cascade: every round looks at every pixel. See Settings.")
    state, pixels = beliefs.inference.states[beliefs[t].round], section.lattice(side)
    photo = subject.photo(pixels)
    nodes = beliefs.inference.features.grid.node_of(beliefs.working(*pixels))
    settled = (state.rejected + 2 * state.detected).reshape(-1, len(legend.ids))
    figures = []
    for k, title in enumerate(legend.titles):
        kinds = settled[nodes, k].reshape(*photo.shape[:2], 1)
        picture = np.where(
            kinds, photo // 3 + rgb(DARK, "#000000", ORANGE)[kinds[..., 0]] // 3 * 2, photo
        )
        left = percent(np.mean(settled[:, k] == 0))
        tip = f"{left} of the cells are still open for {title}."
        figures.append(Figure(f"{left} {title}", picture, tip, colour=legend.colours[k]))
    caption = (
        f"The share still open after round {t + 1}. Dark is ruled out, and orange is accepted."
    )
    return Page(_placed(caption, section), tuple(figures))


PAGES: dict[str, Callable[..., Page]] = {
    "Maps": maps_page,
    "Learner": learner_page,
    "Fragments": fragments_page,
    "Kernels": kernels_page,
    "Cascade": cascade_page,
}
"""Each takes a subject, a round, class indices, a section, and the longer side of its maps."""


def _placed(caption: str, section: Section) -> str:
    """A caption, after the name of its plane."""
    return f"{section.name}. {caption}" if section.in_volume else caption


def _rings(colours: NDArray, fragments: Fragments | None) -> NDArray:
    """Lay (cells, 3) colours out around the centre, with every ring drawn equally wide.

    A volume's are drawn twice: cut along the plane, and then cut along Z.
    """
    assert fragments is not None
    boxes = fragments.boxes.reshape(len(colours), 2, -1)
    places = np.searchsorted(np.unique(boxes), boxes) * _RING_WIDTH
    panels, side = [], places.max() + 1
    for axes in ([0, 1],) if fragments.axes == 2 else ([1, 2], [0, 2]):
        starts, stops = np.delete(boxes, axes, 2).swapaxes(0, 1)
        cut = ((starts <= 0) & (stops > 0)).all(1)
        picture = np.tile(rgb(GREY), (side, side, 1))
        for colour, (start, stop) in zip(colours[cut], places[cut][..., axes], strict=True):
            picture[Box.between(start + 1, stop)] = colour
        middle = slice(side // 2 - 1, side // 2 + 2)
        picture[middle, middle] = rgb(WHITE)
        panels.append(picture)
    if len(panels) == 1:
        return panels[0]
    gap, margin = (np.zeros((side, width, 3), np.uint8) for width in (2, _RING_WIDTH // 2))
    return np.hstack([margin, panels[0], gap, panels[1], margin])


def _reach_caption(subject: Subject) -> str:
    """A sentence on how far the outermost ring of context reaches, in the image's pixels."""
    inference = subject.result.beliefs.inference
    fragments, grid, shape = inference.field.fragments, inference.features.grid, subject.whole.shape
    assert fragments is not None
    reach = (2**fragments.rings - 0.5) * np.multiply(grid.strides, shape) / grid.shape
    planes = f" and {reach[0]:,.0f} planes" * (len(shape) == 3)
    sides = "From above, and from the front. " * (fragments.axes == 3)
    return f"{sides}Rings double, out to {reach[-2]:,.0f} pixels{planes}."
