"""Bringing a selection into view."""

import numpy as np

from jsl_napari.backend.pixels import Box, meet, relative, size_of
from jsl_napari.ui.workbench import Workbench

_LEAST_SPAN = 200
"""The fewest pixels that the canvas is zoomed in to."""


def reveal(bench: Workbench, box: Box) -> None:
    """Pan to a box of the result if it is out of sight, and zoom in if it is far too small."""
    source, focused, camera = (
        bench.sources.current,
        bench.session.labels.focused,
        bench.viewer.scene.camera,
    )
    if source is None or focused is None:
        return
    tile, span = focused.tile, max(1.6 * max(size_of(box)), _LEAST_SPAN)
    closer = min(bench.viewer.canvas.size) * bench.pixels_per_dot / span
    if closer > 3 or not meet(box, relative(source.view(bench.viewer), tile.window)):
        middle = [
            np.clip(window.start + (own.start + own.stop) // 2, core.start, core.stop - 1)
            for own, window, core in zip(box, tile.window, tile.core, strict=True)
        ]  # Past the core, the window would turn to the next tile's result.
        camera.center = source.world_of(middle)
        camera.zoom *= closer if closer > 3 else 1
