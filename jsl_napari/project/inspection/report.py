"""How training goes, and how it went: its held-out maps, and its tables."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.learning.drafts import Draft
from jsl_napari.backend.report import Report
from jsl_napari.project.inspection.figures import SHARES, Page, Scale, percent
from jsl_napari.project.inspection.rounds import map_figures
from jsl_napari.project.inspection.subject import Legend


@dataclass(frozen=True)
class Table:
    """(K, K) values. `text` and `tip` give what a row and column show."""

    title: str
    legend: Legend
    values: NDArray
    scale: Scale
    text: Callable[[int, int], str]
    tip: Callable[[int, int], str]


def draft_page(draft: Draft, image: int, legend: Legend, k: int) -> Page:
    """The held-out b, F and G of one class on one of the images that are being learned."""
    maps = draft.maps(image)
    if maps is None:
        return Page("There are no maps: this image has no strokes, or is learned in parts.")
    return Page("", tuple(map_figures(maps, legend, [k])), 3)


def summary(report: Report) -> str:
    """The held-out accuracy, and how far training came."""
    rounds = len(report.loss)
    text = f"Held-out accuracy {percent(report.accuracy)} after {rounds} round{'s' * (rounds != 1)}"
    return text + (f", from {report.share:.0%} of the labels." if report.share < 1 else ".")


def confusion_table(report: Report, legend: Legend) -> Table:
    """For each true class, the shares of it that each class was given."""
    totals, names = report.confusion.sum(1, keepdims=True), legend.titles
    shares = report.confusion / np.maximum(totals, 1e-12)
    return Table(
        "Confusion: % of each row's class",
        legend,
        shares,
        SHARES,
        lambda true, given: f"{100 * shares[true, given]:.0f}" if totals[true] else "",
        lambda true, given: (
            f"{percent(shares[true, given])} of held-out {names[true]} was labelled {names[given]}."
        ),
    )


def cooccurrence_table(together: NDArray, legend: Legend) -> Table:
    """The (K, K) weights of pairs of labels, in a unit that makes them two digits at most."""
    scale, names = Scale.covering(together), legend.titles
    unit = 10 ** np.floor(np.log10(scale.limits[1]) - 1)
    return Table(
        f"Co-occurrence weights (unit: {unit:g})",
        legend,
        together,
        scale,
        lambda a, b: "" if a == b else f"{together[a, b] / unit:z.0f}",
        lambda a, b: (
            f"Each pair of segments labelled {names[a]} and {names[b]} adds "
            f"{together[a, b]:+.2g} to a tiling's score."
        ),
    )
