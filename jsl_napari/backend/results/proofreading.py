"""Objects under corrections and pins: those that the user acts on change, and no other does.

A new bag shifts near ties all over a zone. So a corrected result takes from its own tilings only
the objects whose labels have changed, and pins are then laid over that. An object that is much the
same as before keeps its id. All maps are (H, W) or (Z, H, W), at the image's own size.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Bools, Ints
from jsl_napari.backend.core.labels import overlaps
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.results.instances import Specks, objects_of

_SAME = 0.2
"""The least intersection over union at which an object inherits an id. It is low enough for the
largest of a few pieces, or of a few merged objects."""
_MOSTLY_LEFT = 0.75
"""An object of which pins leave more than this share is not searched for rims."""
_RIM = 0.4
"""What is left of an object is a rim if it is nowhere this share as thick as the object was."""


def with_corrections(
    before: Ints,
    tiled: Ints,
    labels: Ints,
    changed: Bools,
    things: Bools,
    least: float,
    specks: Specks | None,
) -> Ints:
    """The objects of `before`, but for those at `changed` pixels, which are the newly `tiled` ones.

    `labels`, `things`, `least` and `specks` are as for `objects_of`.
    """
    fresh = (_shares(tiled, changed) > 0)[tiled]
    replaced = (_shares(before, changed) > 0) | (_shares(before, fresh) > 0.5)
    region = changed | replaced[before] | (fresh & (before == 0))
    seeds = np.where(region & (_shares(tiled, region) >= 0.5)[tiled], tiled, 0)
    within = np.where(region, labels, len(things))
    own = objects_of(within, seeds, np.append(things, False), least, specks)
    objects = np.where(own > 0, own + before.max(), before * ~region)
    return inherited_ids(objects, before)[objects]


def with_pins(
    before: Ints, pins: Ints, edits: Sequence[Edit], counted: Bools, least: float, aspect: float
) -> Ints:
    """The objects of `before` under `pins`, which holds numbers in `edits`, from 1.

    A pin is one object, exactly, where its pixels are `counted`. The rims that it leaves of other
    objects, or of earlier pins, belong to none. `aspect` is a volume's Z step in pixel widths.
    """
    highest, pinned = before.max(), pins > 0
    objects = np.where(pinned, (pins + highest) * counted, before)
    boxes, left = ndimage.find_objects(before), _shares(before, ~pinned)
    for id_ in np.flatnonzero((left > 0) & (left <= _MOSTLY_LEFT)).tolist():
        box = boxes[id_ - 1]
        _drop_rims(objects[box], id_, before[box] == id_, least, aspect)
    sizes = np.bincount(pins[pinned & counted], minlength=len(edits) + 1)[1:]
    for id_, (edit, size) in enumerate(zip(edits, sizes, strict=True), highest + 1):
        if 0 < size <= _MOSTLY_LEFT * edit.region.mask.sum():
            _drop_rims(edit.region.within(objects), id_, edit.region.mask, least, aspect)
    return inherited_ids(objects, before)[objects]


def _drop_rims(objects: Ints, id_: int, whole: Bools, least: float, aspect: float) -> None:
    """Clear the thin or tiny pieces of an object that once was `whole`, in place."""
    # An object of one plane, such as a polygon in a volume, is judged within that plane.
    margins = [(int(side > 1),) * 2 for side in whole.shape]
    steps, inner = (aspect, 1, 1)[-whole.ndim :], np.pad(np.ones_like(whole), margins)
    left = objects == id_
    if not inner.all():
        was, now = (
            ndimage.distance_transform_edt(np.pad(mask, margins), steps)[inner]
            for mask in (whole, left)
        )
        parts = ndimage.label(left)[0]
        thick = _shares(parts, (now > _RIM * was.max()).reshape(left.shape)) > 0
        objects[left & ~(thick & (np.bincount(parts.ravel()) >= least))[parts]] = 0


def _shares(objects: Ints, mask: Bools) -> np.ndarray:
    """For each id, the share of its pixels that lie in `mask`. It is 0 for id 0."""
    sizes = np.bincount(objects.ravel())
    shares = np.bincount(objects[mask], minlength=len(sizes)) / np.maximum(sizes, 1)
    shares[0] = 0
    return shares


def inherited_ids(objects: Ints, earlier: Ints, keep: bool = False) -> Ints:
    """A table from the ids of `objects` to those of the `earlier` ones that are much the same.

    The best fits choose first. Other objects get ids above all earlier ones, in their order or,
    with `keep`, hold on to their own if no earlier object has it.
    """
    sizes, old_sizes = np.bincount(objects.ravel()), np.bincount(earlier.ravel())
    (new, old), shared = overlaps(objects, earlier)
    fit = shared / (sizes[new] + old_sizes[old] - shared)
    table, taken = np.zeros(len(sizes), np.int32), set()
    for pair in np.argsort(-fit, kind="stable")[: np.count_nonzero(fit >= _SAME)]:
        if not table[new[pair]] and old[pair] not in taken:
            table[new[pair]] = old[pair]
            taken.add(old[pair])
    others = np.flatnonzero((table == 0) & (sizes > 0))
    others = others[others > 0]
    if keep:
        free = np.setdiff1d(others, np.flatnonzero(old_sizes))
        table[free], others = free, np.setdiff1d(others, free)
    table[others] = max(table.max(), len(old_sizes) - 1) + 1 + np.arange(len(others))
    return table
