"""From the user's pixels to those of the working scale, without resizing a whole map."""

from functools import lru_cache

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.maps import resize_ids
from jsl_napari.backend.results.canvas import Canvas


@lru_cache(16)
def _sources(full: int, working: int) -> Ints:
    return resize_ids(np.arange(working, dtype=np.int32)[:, None], (full, 1))[:, 0]


def nearest(
    canvas: Canvas, working: tuple[int, ...], rows: Ints | int, columns: Ints | int
) -> tuple[Ints, Ints]:
    """The rows and columns of an (h, w) map of ids that `canvas.ids` shows at these ones."""
    down, across = map(_sources, canvas.shape, working)
    return down[rows], across[columns]


def blended(canvas: Canvas, planes: Floats, row: int, column: int) -> Floats:
    """(K,) what `canvas.planes` makes of (K, h, w) `planes` at one pixel."""
    if planes.shape[1:] == canvas.shape:
        return planes[:, row, column]
    down, across = (
        Canvas((full, working), ()).plane(np.eye(working, dtype=np.float32))[at]
        for full, working, at in zip(canvas.shape, planes.shape[1:], (row, column), strict=True)
    )
    return down @ planes @ across
