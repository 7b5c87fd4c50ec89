"""Detections: scored objects with boxes, read off the beliefs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.features.filters import blur

_FAINT = 0.05
_LEAST_AREA = 9


@dataclass(frozen=True)
class Detection:
    """An object's class id, its peak belief, and its box: top, left, one past bottom and right."""

    class_id: int
    score: float
    box: tuple[int, int, int, int]


def detect(belief: Floats, class_id: int, zoom: tuple[float, float]) -> Iterator[Detection]:
    """The objects in one class's (H, W) beliefs, with boxes scaled by `zoom`.

    An object is a region above one half; where a hill of belief is lower, above half its peak.
    """
    smooth = blur(belief, 1.0)
    hills = ndimage.label(smooth > _FAINT)[0]
    for hill, (rows, columns) in enumerate(ndimage.find_objects(hills), 1):
        own = np.where(hills[rows, columns] == hill, smooth[rows, columns], 0)
        objects = ndimage.label(own > (0.5 if own.max() > 0.75 else own.max() / 2))[0]
        for number, (y, x) in enumerate(ndimage.find_objects(objects), 1):
            values = own[y, x][objects[y, x] == number]
            if len(values) >= _LEAST_AREA:
                top, bottom = (round((rows.start + e) * zoom[0]) for e in (y.start, y.stop))
                left, right = (round((columns.start + e) * zoom[1]) for e in (x.start, x.stop))
                yield Detection(class_id, float(values.max()), (top, left, bottom, right))
