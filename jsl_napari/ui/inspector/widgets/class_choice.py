"""Choosing among a model's classes."""

from qtpy.QtWidgets import QComboBox

from jsl_napari.project.inspection.subject import Legend
from jsl_napari.ui.controls import swatch


def list_classes(box: QComboBox, legend: Legend, first: int = 0, form: str = "{}") -> None:
    """Make the entries of `box` from `first` on the legend's classes, with their ids as data."""
    entries = list(zip(legend.ids, map(form.format, legend.titles), legend.colours, strict=True))
    if box.property("entries") == repr(entries):  # Refilling would disturb a list that is open.
        return
    box.setProperty("entries", repr(entries))
    chosen = box.currentData()
    while box.count() > first:
        box.removeItem(first)
    for id_, title, colour in entries:
        box.addItem(swatch(colour), title, id_)
    box.setCurrentIndex(max(box.findData(chosen), 0))
