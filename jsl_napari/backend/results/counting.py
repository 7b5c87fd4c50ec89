"""Applying `ObjectRules` to a map of objects, which may be one chunk of a larger image.

Size and the border are those of the whole object in the whole image. So each chunk only takes
`measures`, which add up over the chunks that an object lies in, and `allowed` judges their sums.
Ranges may be of any column, so `within_ranges` needs the whole objects to be measured.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Array, Bools, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.object_columns import depends_on_others, find_column, meaning
from jsl_napari.backend.core.object_rules import ObjectRules, Range
from jsl_napari.backend.core.pixels import Pixels, all_of
from jsl_napari.backend.results.measures import Columns, MeasuredImage, Measures

SIZE, AT_SIDES, AT_ENDS, AT_CUTS, PINNED = range(5)
"""The columns of `measures`: an object's size; whether it touches the image's border along Y or X,
that along Z, or a side at which its chunk was cut off; and whether it is a pin."""
_ROUNDING = 1e-9
"""The share by which a size may miss a limit, since it is a product of rounded numbers."""


@dataclass(frozen=True)
class Counting:
    """The `rules` for one result, with what it takes to apply them."""

    rules: ObjectRules = ObjectRules()  # noqa: RUF009
    pixel: float = 1.0
    """The `pixel_size` of the image."""
    cuts: tuple[tuple[int, int], ...] = ()
    """Of a chunk, the sides that lie within the image: an axis, and 0 or -1 for its end."""
    image: MeasuredImage | None = None
    """What its objects are measured on, if that is more than the bare pixels that were labelled."""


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


def counted(objects: Ints, counting: Counting, measure: Callable[[], Measures]) -> Bools:
    """Whether each id in one map of `objects` counts. `measure` is called only for ranges.

    An object that the map's chunk cuts off is not known to be out of range.
    """
    rows = measures(objects, None, counting)
    wanted = allowed(counting.rules, rows, whole=False)
    if counting.rules.ranges:
        return within_ranges(counting.rules, measure(), wanted) | (wanted & (rows[:, AT_CUTS] > 0))
    return wanted


def within_ranges(rules: ObjectRules, found: Measures, wanted: Bools) -> Bools:
    """Whether each id is `wanted` by the other rules, and lies within the ranges too.

    Parents and children are judged last, among the objects that all other rules leave.
    """
    wanted = wanted.copy()
    for last in (False, True):
        if ranges := [own for own in rules.ranges if depends_on_others(own.column) == last]:
            columns = found.columns(wanted[found.ids])
            for own in ranges:
                wanted[found.ids] &= _within(own, columns, found.image)
    return wanted


def _within(rule: Range, columns: Columns, image: MeasuredImage) -> Bools:
    judged = (columns["class_id"] == rule.class_id) | (rule.class_id is None)
    if (name := find_column(rule.column, columns)) is None:
        raise JslError(
            f"A rule asks for {rule}, but the objects of this image have no {rule.column}. "
            "Lift that rule to count them."
        )
    values = columns[name] * range_units(name, image, rule.in_pixels)
    slack = _ROUNDING * np.abs(values)
    with np.errstate(invalid="ignore"):
        low = values + slack >= (-np.inf if rule.low is None else rule.low)
        return ~judged | (low & (values - slack <= (np.inf if rule.high is None else rule.high)))


def range_units(column: str, image: MeasuredImage, in_pixels: bool) -> float:
    """The factor from the values in a column of the image's table to the limits of a `Range`."""
    width = 1 if in_pixels else image.microns or 1
    return float((width / image.pixel[-1]) ** (own.power if (own := meaning(column)) else 0))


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
