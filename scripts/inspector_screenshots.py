"""Follow the tutorial "See how the model decides" in the real window, and photograph each step.

xvfb-run -s "-screen 0 1366x768x24" .venv-pyqt5/bin/python scripts/inspector_screenshots.py
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDialog

FOLDER = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images"
LAKE = 260, 420


class Tour:
    def __init__(self):
        self.viewer = napari.Viewer(title="jsl-napari")
        self.viewer.window.set_geometry(0, 0, 1366, 768)
        self.dock = self.viewer.window.add_plugin_dock_widget("jsl-napari")[1]
        self.settle()
        self.dock.why.click()
        self.inspector = self.dock.inspector

    def settle(self):
        for _ in range(2):
            QTest.qWait(200)
            while not self.dock.idle:
                QTest.qWait(100)

    def open_sample(self, name):
        self.viewer.open_sample("jsl-napari", name)
        self.settle()

    def click(self, pixel):
        self.settle()
        self.dock.bench.clicked.emit(pixel)
        self.settle()

    def hover(self, pixel):
        self.dock.bench.preview.point_at(pixel)
        self.dock.bench.hovered.emit(pixel)

    def choose(self, box, text):
        self.settle()
        box.setCurrentText(text)
        box.activated.emit(box.currentIndex())

    def photograph(self, name, whole=False, top=True, wait=True):
        """Save the window, or the inspector with or without the image on `top`."""
        if wait:
            self.settle()
        window = self.dock.window()
        for notice in window.findChildren(QDialog):  # napari's own, about PyQt5
            notice.hide()
        picture = Image.fromarray(self.viewer.screenshot(canvas_only=False, flash=False))
        place = self.inspector.parent().geometry()
        if not whole:
            start = self.dock.parent().y() if top else place.top() - 3
            picture = picture.crop((place.left(), start, place.right() + 1, place.bottom() + 3))
        picture.save(FOLDER / f"inspect-{name}.webp", quality=90)


def outdoor(tour):
    inspector = tour.inspector
    tour.open_sample("outdoor")
    inspector.open(inspector.bag)
    tour.settle()
    tour.hover(LAKE)
    preview, areas = tour.dock.bench.preview, tour.dock.session.result.bag.areas
    preview.turn(next(n for n, segment in enumerate(preview.segments) if areas[segment] < 20_000))
    tour.click(LAKE)
    tour.photograph("segments")
    tour.hover(None)
    inspector.open(inspector.graph)
    inspector.graph.relations["Tiling"].click()
    tour.photograph("graph")
    inspector.open(inspector.tilings)
    inspector.tilings.compare.click()
    best, *others = tour.dock.session.result.tilings[:6]
    inspector.selection.tiling = 1 + int(
        np.argmax([(t.labels != best.labels).sum() for t in others])
    )
    tour.photograph("tilings")


def desk(tour):
    inspector, rounds = tour.inspector, tour.inspector.rounds
    tour.open_sample("desk")
    inspector.open(inspector.why)
    mouse = np.argwhere(tour.dock.session.result.labels == 4).mean(0).round().astype(int)
    tour.click(tuple(mouse.tolist()))
    tour.photograph("why", whole=True)
    inspector.open(rounds)
    tour.choose(rounds.overlay, "Overlay b")
    tour.photograph("rounds")
    tour.choose(rounds.pages, "Kernels")
    tour.photograph("kernels", top=False)


def micrograph(tour):
    inspector = tour.inspector
    inspector.open(inspector.training)
    tour.viewer.open_sample("jsl-napari", "micrograph")
    while not inspector.training.maps.page.figures:
        QTest.qWait(10)
    while (draft := tour.dock.session.draft) and len(draft.report.loss) < 8:
        QTest.qWait(10)
    QTest.qWait(60)
    tour.photograph("training", top=False, wait=False)
    tour.photograph("report", top=False)


if __name__ == "__main__":
    with TemporaryDirectory() as os.environ["XDG_DATA_HOME"]:  # No earlier work is offered.
        tour = Tour()
        for part in (desk, outdoor, micrograph):
            part(tour)
        tour.viewer.close()
