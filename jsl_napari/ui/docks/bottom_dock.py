"""Opening a dock under the canvas."""

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget


def add_under_canvas(viewer: napari.Viewer, widget: QWidget, name: str) -> None:
    """Dock a widget at the bottom, and let the docks at the sides keep the window's full height."""
    main = viewer.window.add_dock_widget(widget, name=name, area="bottom").parent()
    main.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
    main.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
