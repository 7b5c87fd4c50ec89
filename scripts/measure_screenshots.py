"""Photograph the Measure dock in the real window, for the page "Measuring".

xvfb-run -s "-screen 0 1366x768x24" .venv-pyqt5/bin/python scripts/measure_screenshots.py [FOLDER]
"""

import numpy as np
from PIL import Image
from tour import ROOT, Tour

from jsl_napari.project.document.sparse import SparsePatch


def objects(tour: Tour) -> None:
    tour.open_sample("cells")
    tour.dock.results.measure.click()
    tour.settle()
    tab = tour.dock.results.dock.objects
    tab.table.selectRow(4)
    tab.low.setText("150")
    tab.low.textEdited.emit(tab.low.text())
    tour.photograph("measure-objects")
    tab.lift.click()


def gallery(tour: Tour) -> None:
    """The sample, two of its halves, and a photograph that does not belong with them."""
    cells, outdoor = (Image.open(ROOT / "sample_data" / n) for n in ("cells.png", "outdoor.jpg"))
    width, height = cells.size
    images = {
        "all": cells,
        "left": cells.crop((0, 0, width // 2, height)),
        "lower": cells.crop((0, height // 2, width, height)),
        "photograph": outdoor.convert(cells.mode),
    }
    for name, image in images.items():
        image.save(tour.scratch / f"{name}.png")
    tour.controller.opener.new_project()
    tour.controller.opener.add_images([tour.scratch / f"{name}.png" for name in images])
    tour.settle()
    for row, name in enumerate(("background", "nucleus")):
        tour.dock.classes.list.item(row).setText(name)
    strokes = np.asarray(Image.open(ROOT / "sample_data" / "cells_strokes.png")).clip(0, 2)
    tour.controller.editor.paint(SparsePatch((0, 0), strokes, strokes > 0))
    tour.settle()
    entries = tour.dock.session.project.entries
    tour.controller.exporter.label(entries, tour.scratch / "results", ["table", "summary"])
    tour.photograph("measure-gallery")


if __name__ == "__main__":
    with Tour() as opened:
        objects(opened)
        gallery(opened)
