"""The maps b, F and G after a round, and their course at one pixel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.brf.loss import logistic
from jsl_napari.project.inspection.figures import SHARES, Figure, Page, Scale
from jsl_napari.project.inspection.subject import Legend, Subject, lattice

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


def sampled(subject: Subject, rounds: Sequence[int], side: int) -> tuple[NDArray, NDArray]:
    """F and G after some rounds, each (R, K, h, w), at evenly spread pixels."""
    beliefs, (rows, columns) = subject.result.beliefs, lattice(subject.whole, side)
    F, G = (
        values.transpose(0, 2, 1).reshape(len(rounds), -1, len(rows), len(columns))
        for values in beliefs.at(beliefs.working(rows, columns), rounds)
    )
    return F, G


def maps_page(subject: Subject, t: int, classes: Sequence[int], side: int = SIDE) -> Page:
    """b, F and G after entry t of the beliefs, in a row for each class index."""
    (F,), (G,) = sampled(subject, [t], side)
    figures = map_figures((logistic(F + G), F, G), subject.legend, classes)
    caption = f"Round {t + 1} added {subject.result.beliefs[t].description}."
    return Page(caption, tuple(figures), len(QUANTITIES))


def course(subject: Subject, pixel: tuple[int, int]) -> dict[str, NDArray]:
    """b, F and G at one pixel, each (rounds, K)."""
    beliefs = subject.result.beliefs
    F, G = (values[:, 0] for values in beliefs.at(beliefs.working(*pixel), range(len(beliefs))))
    return {"b": logistic(F + G), "F": F, "G": G}


def whole_map(subject: Subject, t: int, name: str, k: int) -> NDArray:
    """(H, W) one of `QUANTITIES` at every pixel."""
    return np.ascontiguousarray(subject.result.beliefs[t].plane(name, k))
