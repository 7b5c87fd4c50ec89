"""The one use of a private napari name: a cure for a crash in OpenGL.

Two settings of the interpreter that spare the window stalls while the dock is open.
"""

import gc
import sys
from typing import Any
from weakref import WeakSet

from napari.components import LayerList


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


_SWITCH = 0.0005  # Seconds that each OpenGL call of a frame waits for a busy job.
_LARGE = 2**26


class Tuning:
    """Shortens the wait for the GIL, and hides all that was imported from the garbage collector.

    napari runs a full collection whenever a layer is removed, and Python does so now and then.
    """

    def __init__(self, layers: LayerList) -> None:
        self._list, self._interval = layers, sys.getswitchinterval()
        self._freeze()
        sys.setswitchinterval(_SWITCH)
        layers.events.removed.connect(self._on_removed)

    def poll(self) -> None:
        """Hide what has been imported since; and free a large layer that was hidden with it."""
        if self._must_collect:
            gc.unfreeze()
            gc.collect()
        if self._must_collect or len(sys.modules) != self._modules:
            self._freeze()

    def close(self) -> None:
        """Leave the interpreter as it was."""
        self._list.events.removed.disconnect(self._on_removed)
        gc.unfreeze()
        sys.setswitchinterval(self._interval)

    def _freeze(self) -> None:
        gc.freeze()
        self._modules, self._frozen = len(sys.modules), WeakSet(self._list)
        self._must_collect = False

    def _on_removed(self, event: Any) -> None:
        large = getattr(event.value.data, "nbytes", 0) > _LARGE
        self._must_collect |= large and event.value in self._frozen
