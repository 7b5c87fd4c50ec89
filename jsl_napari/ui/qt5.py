"""The one use of a private napari name: a cure for a crash under Qt 5."""

from typing import Any

import qtpy


class RemovalGuard:
    """Makes the canvas current before a layer is removed.

    Otherwise a Points layer frees its buffers in no context, and a later draw crashes.
    """

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        if qtpy.QT5:
            viewer.layers.events.removing.connect(self._make_current)

    def _make_current(self, _: object = None) -> None:
        if window := getattr(self._viewer, "window", None):
            window._qt_viewer.canvas.native.makeCurrent()
