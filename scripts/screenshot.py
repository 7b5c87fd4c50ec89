"""Photograph the real window for the README.

xvfb-run -s "-screen 0 1366x768x24" .venv-pyqt5/bin/python scripts/screenshot.py
"""

from pathlib import Path

import napari
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDialog

from jsl_napari.ui.launch import open_docks


def settle(dock) -> None:
    QTest.qWait(300)
    while not dock.idle:
        QTest.qWait(300)


def main() -> None:
    viewer = napari.Viewer(title="jsl-napari")
    viewer.window.set_geometry(0, 0, 1366, 768)
    dock = open_docks(viewer, [], None)
    settle(dock)
    dock.rounds.show_class(next(c.id for c in dock.session.project.classes if c.name == "tree"))
    viewer.reset_view()
    settle(dock)
    for notice in dock.window().findChildren(QDialog):  # napari's own, about PyQt5
        notice.hide()
    path = Path(__file__).parents[1] / "docs" / "images" / "window.png"
    viewer.screenshot(str(path), canvas_only=False, flash=False)
    viewer.close()


if __name__ == "__main__":
    main()
