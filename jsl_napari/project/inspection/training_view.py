"""What the inspector shows of a training: its held-out maps, its accuracy, and its tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.errors import counted
from jsl_napari.backend.results.report import Report
from jsl_napari.backend.training.checkpoints import Checkpoint
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.inspection.figures import SHARES, ColourScale, Page, percent
from jsl_napari.project.inspection.round_views import SIDE, map_figures
from jsl_napari.project.inspection.section import Section


@dataclass(frozen=True)
class Table:
    """(K, K) values over pairs of classes. `text(row, column)` fills a cell, and `tip` explains."""

    title: str
    legend: Legend
    values: NDArray
    scale: ColourScale
    text: Callable[[int, int], str]
    tip: Callable[[int, int], str]
    remarks: Mapping[int, str] = field(default_factory=dict)
    """Words that stand across a row, in place of its values."""


def checkpoint_page(
    checkpoint: Checkpoint, image: int, legend: Legend, k: int, section: Section
) -> Page:
    """The b, F and G of one class on one of the images that are being learned.

    Of a volume, they are those of the cells that `section` goes through.
    """
    maps = checkpoint.maps(image)
    if maps is None:
        return Page("There are no maps: this image has no strokes, or is learned in parts.")
    shown, words = list(maps), "No context so far." * (not maps[2][k].any())
    if section.in_volume and maps[0].ndim == 4:
        spans = zip(section.lattice(SIDE), maps[0].shape[1:], section.grid.shape, strict=True)
        cells = [along * count // size for along, count, size in spans]
        shown = [values[:, *cells] for values in maps]
    figures = map_figures(shown, legend, [k], lambda _: words)
    return Page(f"The maps are at {section.name}." * section.in_volume, tuple(figures), 3)


def summary(report: Report, legend: Legend) -> str:
    """The held-out accuracy, which pixels it was measured on, and which classes it leaves out."""
    how_far = counted(len(report.loss), "round")
    how_far += f", from {report.share:.0%} of the labels" * (report.share < 1)
    unchecked = [name for name, done in zip(legend.titles, report.checked, strict=True) if not done]
    advice = " A class needs strokes in two places." * report.strokes
    if not any(report.checked):
        text = f"Not checked yet, after {how_far}: no labels are known to be held out.{advice}"
    else:
        text = f"Held-out accuracy {percent(report.accuracy)} after {how_far}."
        text += " It scores painted pixels, not whole images." * report.strokes
        text += f" Not checked yet: {', '.join(unchecked)}.{advice}" * bool(unchecked)
    return "Of the earlier model, before your latest corrections. " * report.earlier + text


def scored(report: Report) -> str:
    """What the scores are measured on."""
    pixels = "painted pixels" if report.strokes else "pixels"
    return f"held-out {pixels}" if any(report.checked) else f"the {pixels} that were trained on"


def confusion_table(report: Report, legend: Legend) -> Table:
    """For each true class that was checked, the shares of it that each class was given."""
    checked, names = np.array(report.checked), legend.titles
    totals = report.confusion.sum(1, keepdims=True)
    shares = checked[:, None] * report.confusion / np.maximum(totals, 1e-12)
    pixels = "painted pixels" if report.strokes else "pixels"

    def tip(true: int, given: int) -> str:
        if not checked[true]:
            return f"Not checked yet: none of {names[true]} was held out."
        share = percent(shares[true, given])
        return f"{share} of the held-out {pixels} of {names[true]} were labelled {names[given]}."

    return Table(
        f"{'Earlier confusion' if report.earlier else 'Confusion'}: % of each row's {pixels}",
        legend,
        shares,
        SHARES,
        lambda true, given: f"{100 * shares[true, given]:.0f}",
        tip,
        {k: "Not checked yet" for k, done in enumerate(checked) if not done},
    )


def cooccurrence_table(together: NDArray, legend: Legend) -> Table:
    """The (K, K) weights of pairs of labels, in a unit that makes them two digits at most."""
    scale, names = ColourScale.covering(together), legend.titles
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
