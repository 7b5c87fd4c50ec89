"""Applying `ObjectRules` to a map of objects, which may be one chunk of a larger image.

Size and the border are those of the whole object in the whole image. So each chunk only takes
`measures`, which add up over the chunks that an object lies in, and `allowed` judges their sums.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Array, Bools, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.core.pixels import Pixels, all_of

SIZE, AT_SIDES, AT_ENDS, AT_CUTS, PINNED = range(5)
"""The columns of `measures`: an object's size; whether it touches the image's border along Y or X,
that along Z, or a side at which its chunk was cut off; and whether it is a pin."""
_ROUNDING = 1e-9
"""The share by which a size may miss a limit, since it is a product of rounded numbers."""


@dataclass(frozen=True)
class Counting:
    """The `rules` for one result, with what it takes to apply them."""

    rules: ObjectRules = ObjectRules()  # noqa: RUF009
    walls: tuple[int, ...] = ()
    """The ids of the classes that are walls."""
    pixel: float = 1.0
    """The `pixel_size` of the image."""
    cuts: tuple[tuple[int, int], ...] = ()
    """Of a chunk, the sides that lie within the image: an axis, and 0 or -1 for its end."""


def pixel_size(image: Pixels, aspect: float | None) -> float:
    """A pixel's area in µm² or a voxel's volume in µm³; or 1, if the image states no spacing.

    `aspect` serves a volume that states no Z step.
    """
    if (spacing := getattr(image, "spacing", None)) is None:
        return 1.0
    step = (getattr(image, "aspect", None) or aspect or 1.0) * spacing[1]
    return float(math.prod(spacing) * (step if len(image.shape) == 4 else 1))


def cuts_of(window: Box, shape: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    """The `Counting.cuts` of a window in an image of `shape`."""
    spans = enumerate(zip(window, shape, strict=True))
    sides = {(i, end): gap for i, (s, n) in spans for end, gap in ((0, s.start), (-1, n - s.stop))}
    return tuple(side for side, gap in sides.items() if gap)


def measures(
    objects: Ints, pins: Ints | None, counting: Counting, core: Box | None = None
) -> Array:
    """(highest id + 1, 5) a row for each id. Only the pixels in `core` count towards its size."""
    rows = np.zeros((int(objects.max()) + 1, 5))
    own = objects[core or all_of(objects.shape)]
    rows[:, SIZE] = np.bincount(own.ravel(), minlength=len(rows)) * counting.pixel
    for axis in range(objects.ndim):
        border = AT_ENDS if axis < objects.ndim - 2 else AT_SIDES
        for end in (0, -1):
            rows[objects.take(end, axis), AT_CUTS if (axis, end) in counting.cuts else border] = 1
    if pins is not None:
        rows[objects[pins > 0], PINNED] = 1
    return rows


def allowed(rules: ObjectRules, rows: Array, whole: bool = True) -> Bools:
    """Whether the objects with these `measures` count.

    Unless they are those of `whole` objects, one that is cut off is not known to be too small.
    """
    size = rows[:, SIZE]
    large = (size >= rules.min_size * (1 - _ROUNDING)) | ((rows[:, AT_CUTS] > 0) & (not whole))
    small = size <= (rules.max_size or np.inf) * (1 + _ROUNDING)
    borders = {"keep": [], "drop": [AT_SIDES, AT_ENDS], "drop-xy": [AT_SIDES]}[rules.border]
    return large & small & ~rows[:, borders].any(1)


def without_holes(objects: Ints, labels: Ints, marked: Bools, pinned: Bools) -> tuple[Ints, Ints]:
    """The objects and the labels, after each object has taken in the pixels that it encloses.

    Other objects and `marked` pixels stay as they are, and so do the objects that are `pinned`.
    """
    filled, labels = objects.copy(), labels.copy()
    boxes = {i: Box(box) for i, box in enumerate(ndimage.find_objects(objects), 1) if box}
    # An object that lies in another's hole comes later, and so gets its own.
    for id_, box in sorted(boxes.items(), key=lambda pair: -pair[1].size):
        own = objects[box] == id_
        if not pinned[box][own].any():
            holes = enclosed(own) & (objects[box] == 0) & ~marked[box]
            filled[box][holes], labels[box][holes] = id_, labels[box][own][0]
    return filled, labels


def enclosed(mask: Bools) -> Bools:
    """The holes of a mask: the other pixels, from which no path leads out of the array."""
    parts = ndimage.label(np.pad(~mask, 1, constant_values=True))[0]
    return parts[(slice(1, -1),) * mask.ndim] > 1
