"""Photograph the real window for the README.

xvfb-run -s "-screen 0 1366x768x24" .venv-pyqt5/bin/python scripts/screenshot.py
"""

from pathlib import Path

import cv2
import napari
import numpy as np
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDialog

from jsl_napari.ui.launch import open_docks

STROKES = {
    "building": ((205, 110), (215, 310)),
    "water": ((370, 275), (470, 255)),
    "tree": ((40, 380), (170, 375)),
}
"""Three corrections, as (x, y) ends."""


def settle(dock) -> None:
    QTest.qWait(300)
    while not dock.idle:
        QTest.qWait(300)


def main() -> None:
    viewer = napari.Viewer(title="jsl-napari")
    viewer.window.set_geometry(0, 0, 1366, 768)
    dock = open_docks(viewer, [], None)
    settle(dock)
    ids = {c.name: c.id for c in dock.session.project.classes}
    strokes = np.zeros(dock.session.picture.shape, np.int32)
    for name, (start, end) in STROKES.items():
        cv2.line(strokes, start, end, ids[name], 4)
    dock.session.import_strokes(lambda: strokes)
    settle(dock)
    dock.rounds.show_class(ids["tree"])
    viewer.reset_view()
    settle(dock)
    for notice in dock.window().findChildren(QDialog):  # napari's own, about PyQt5
        notice.hide()
    path = Path(__file__).parents[1] / "docs" / "images" / "window.png"
    viewer.screenshot(str(path), canvas_only=False, flash=False)
    viewer.close()


if __name__ == "__main__":
    main()
