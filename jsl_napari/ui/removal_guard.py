"""The one use of a private napari name: a cure for a crash in OpenGL."""

from typing import Any


class RemovalGuard:
    """Makes the canvas current before a layer is removed.

    Otherwise a Points layer frees its buffers in no context, and a later draw crashes. That is
    usual under Qt 5, and happens under Qt 6 too.
    """

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        viewer.layers.events.removing.connect(self._make_current)

    def _make_current(self, _: object = None) -> None:
        if window := getattr(self._viewer, "window", None):
            window._qt_viewer.canvas.native.makeCurrent()
