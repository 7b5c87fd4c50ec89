"""The maps b, F and G after a round, and their course at one pixel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.brf.loss import logistic
from jsl_napari.project.inspection.figures import SHARES, Figure, Page, Scale
from jsl_napari.project.inspection.subject import Lattice, Legend, Subject, lattice

SIDE = 240
"""Pixels along the longer side of a small map."""


@dataclass(frozen=True)
class Quantity:
    """What a map is called, and its colours. They are fixed, so that rounds can be compared."""

    title: str
    tip: str
    scale: Scale


QUANTITIES = {
    "b": Quantity("Belief b", "the probability against the rest, s(F + G)", SHARES),
    "F": Quantity("Local F", "log-odds from the image around each pixel", Scale.signed(9)),
    "G": Quantity("Context G", "log-odds from the beliefs elsewhere", Scale.signed(2)),
}


def map_figures(maps: Sequence[NDArray], legend: Legend, classes: Sequence[int]) -> list[Figure]:
    """A figure of b, F and G for each class index, from three (K, h, w) maps."""
    return [
        Figure(
            quantity.title if len(classes) == 1 else f"{name}: {legend.titles[k]}",
            quantity.scale(values[k]),
            f"{name} of {legend.titles[k]}: {quantity.tip}.",
            quantity.scale,
            legend.colours[k],
        )
        for k in classes
        for (name, quantity), values in zip(QUANTITIES.items(), maps, strict=True)
    ]


def sampled(subject: Subject, rounds: Sequence[int], pixels: Lattice) -> dict[str, NDArray]:
    """b, F and G after R rounds at some pixels, each (R, K, h, w)."""
    beliefs, (rows, columns) = subject.result.beliefs, pixels
    F, G = (
        values.transpose(0, 2, 1).reshape(len(rounds), -1, len(rows), len(columns))
        for values in beliefs.at(beliefs.working(rows, columns), rounds)
    )
    return {"b": logistic(F + G), "F": F, "G": G}


def maps_page(subject: Subject, t: int, classes: Sequence[int], side: int = SIDE) -> Page:
    """b, F and G after entry t of the beliefs, in a row for each class index."""
    maps = sampled(subject, [t], lattice(subject.whole, side))
    figures = map_figures([values[0] for values in maps.values()], subject.legend, classes)
    caption = f"Round {t + 1} added {subject.result.beliefs[t].description}."
    if len(classes) == 1:
        caption = f"Maps of {subject.legend.titles[classes[0]]}. {caption}"
    return Page(caption, tuple(figures), len(QUANTITIES))


def course(subject: Subject, pixel: tuple[int, int]) -> dict[str, NDArray]:
    """b, F and G at one pixel, each (rounds, K)."""
    rounds, place = range(len(subject.result.beliefs)), (np.array([pixel[:1]]), np.array(pixel[1:]))
    return {name: maps[..., 0, 0] for name, maps in sampled(subject, rounds, place).items()}


def whole_map(subject: Subject, t: int, name: str, k: int, step: int) -> NDArray:
    """One of `QUANTITIES` in the middle of each `step` x `step` block of pixels."""
    if step == 1:
        return np.ascontiguousarray(subject.result.beliefs[t].plane(name, k))
    ends = subject.result.labels.shape
    rows, columns = ((np.arange(0, end, step) + step // 2).clip(max=end - 1) for end in ends)
    return np.ascontiguousarray(sampled(subject, [t], (rows[:, None], columns))[name][0, k])
