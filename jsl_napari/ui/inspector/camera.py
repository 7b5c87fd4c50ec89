"""Bringing a selection into view."""

import numpy as np

from jsl_napari.backend.pixels import Box, meet, relative, size_of
from jsl_napari.ui.workbench import Workbench

_LEAST_SPAN = 200
"""The fewest pixels that the canvas is zoomed in to."""


def reveal(bench: Workbench, box: Box) -> None:
    """Pan to a box of the result if it is out of sight, and zoom in if it is far too small."""
    camera, focused = bench.camera, bench.session.labels.focused
    if camera is None or focused is None:
        return
    tile, closer = focused.tile, camera.zoom_for(max(1.6 * max(size_of(box)), _LEAST_SPAN))
    if closer > 3 or not meet(box, relative(camera.view, tile.window)):
        middle = [
            np.clip(window.start + (own.start + own.stop) // 2, core.start, core.stop - 1)
            for own, window, core in zip(box, tile.window, tile.core, strict=True)
        ]  # Past the core, the window would turn to the next tile's result.
        camera.centre_on(middle)
        bench.viewer.scene.camera.zoom *= closer if closer > 3 else 1
