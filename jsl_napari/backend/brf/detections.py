"""Detections: scored objects with boxes, read off the beliefs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.geometry import smoothed
from jsl_napari.backend.core.grid import Grid

_LEAST_BELIEF = 0.05
"""Beliefs below this make no detection. Lower would find more faint objects, and more noise."""
_LEAST_AREA = 9
"""Smaller regions, in pixels at the working scale, are taken for noise: 3 x 3."""


@dataclass(frozen=True)
class Detection:
    """An object that the BRF's beliefs show.

    Attributes
    ----------
    class_id : int
        The object's class.
    score : float
        Its highest belief, from 0 to 1.
    box : tuple of int
        Its top, left, bottom and right in the image's pixels. Bottom and right are one past the
        end. In a volume it has six numbers: the first plane, row and column, and then the ends.

    Examples
    --------
    >>> import numpy as np
    >>> belief = np.zeros((32, 32), np.float32)
    >>> belief[8:20, 10:26] = 0.9
    >>> [(found.class_id, found.box) for found in detect(belief, 2, zoom=(1, 1))]
    [(2, (8, 10, 20, 26))]
    """

    class_id: int
    score: float
    box: tuple[int, ...]


def detect(
    belief: Floats, class_id: int, zoom: Sequence[float], aspect: float = 1.0
) -> Iterator[Detection]:
    """The objects in one class's (H, W) beliefs, with boxes scaled by `zoom`.

    The smoothed beliefs are split into connected regions above `_LEAST_BELIEF`. In each, the
    objects are the connected parts above 0.5 or, if the region's peak is at most 0.75, above half
    that peak.
    """
    grid = Grid(belief.shape, aspect)
    smooth = smoothed(belief, 1.0, grid.voxel)
    regions = ndimage.label(smooth > _LEAST_BELIEF)[0]
    for region, around in enumerate(map(Box, ndimage.find_objects(regions)), 1):
        own = np.where(regions[around] == region, smooth[around], 0)
        objects = ndimage.label(own > (0.5 if own.max() > 0.75 else own.max() / 2))[0]
        for number, box in enumerate(map(Box, ndimage.find_objects(objects)), 1):
            values = own[box][objects[box] == number]
            if len(values) >= grid.sized(_LEAST_AREA):
                whole = box.moved(around.start)
                corners = np.rint(np.multiply([whole.start, whole.stop], zoom)).astype(int)
                yield Detection(class_id, float(values.max()), tuple(corners.ravel().tolist()))
