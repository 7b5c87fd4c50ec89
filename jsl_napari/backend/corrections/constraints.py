"""Corrections, pins, bans and supplied masks as constraints on the bag.

`read_corrections` checks them at full size, `Constraints` holds them at the working scale, and
`Imposed` by superpixel, where it makes the bag that obeys them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.canvas import Canvas
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import (
    MAX_CLASSES,
    UNKNOWN,
    class_indices,
    id_map,
    resize_ids,
    resize_strokes,
    values_in,
)
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.corrections.edits import BANNED_OVERLAP, Edit, pinned
from jsl_napari.backend.segments.ranking import BagBuilder, Pool
from jsl_napari.backend.segments.superpixels import Superpixels, keys_along, mask_rows

_CLASS_SPAN = MAX_CLASSES + 1
"""A pin's number times this, plus a class index, holds both in one integer."""


def read_corrections(
    corrections: Pixels | None,
    edits: Sequence[Edit],
    shape: tuple[int, ...],
    class_ids: tuple[int, ...],
) -> Canvas:
    """Check (H, W) class ids and pins, and lay them on a canvas as class indices.

    -1 is free, and so is 0 unless it is a class.
    """
    if corrections is None and not edits:
        return Canvas(shape, class_ids)
    ids = (
        np.full(shape, UNKNOWN, np.int8)
        if corrections is None
        else id_map(corrections, shape, "corrections")
    )
    if 0 not in class_ids:
        ids = np.where(ids == 0, np.int8(UNKNOWN), ids)
    ids, pins = pinned(edits, ids) if edits else (ids, None)
    if unknown := {value for value in values_in(ids) if value >= 0} - set(class_ids):
        raise JslError(
            f"The corrections use class {min(unknown)}, which the model does not know. "
            "Retrain with them first."
        )
    marks = class_indices(ids, {class_id: index for index, class_id in enumerate(class_ids)})
    return (
        Canvas(shape, class_ids, marks, pins)
        if (marks != UNKNOWN).any()
        else Canvas(shape, class_ids)
    )


class Constraints:
    """Corrections, pins, bans and supplied masks, at the `working` scale."""

    def __init__(
        self,
        canvas: Canvas,
        edits: Sequence[Edit],
        masks: Sequence[Pixels],
        working: tuple[int, ...],
    ) -> None:
        def pixels(mask: Pixels) -> Ints:
            return np.flatnonzero(resize_ids(id_map(mask, canvas.shape, "masks") != 0, working))

        self.marks: Ints = np.full(working, UNKNOWN, np.int8)
        """The class index imposed on each pixel."""
        self.pins: Ints = np.zeros(working, np.int32)
        """The number of the pin on each pixel, or 0."""
        if canvas.marks is not None and canvas.pins is None:
            self.marks = resize_strokes(canvas.marks, working)
        elif canvas.marks is not None and canvas.pins is not None:
            # Resized as one map, or a pin's rim would pass for a stroke, and spread.
            both = resize_strokes(canvas.pins * _CLASS_SPAN + canvas.marks, working)
            self.pins = np.maximum(both, 0).astype(np.int32) // _CLASS_SPAN
            self.marks = (both - self.pins * _CLASS_SPAN).astype(np.int8)
        self.canvas, self.edits, self._free = canvas, edits, canvas.marks is None
        self._masks = [pixels(mask) for mask in masks]
        self._bans = [pixels(e.region.full(canvas.shape)) for e in edits if e.class_id is None]

    @property
    def empty(self) -> bool:
        """Whether there is no constraint at all."""
        return self._free and not self._masks and not self._bans

    @property
    def pinned(self) -> bool:
        """Whether any pixel is under a pin."""
        return self.canvas.pins is not None and bool(self.canvas.pins.any())

    @property
    def segments(self) -> Bools:
        """(h, w) the pixels of the bans and of the supplied masks."""
        found = np.zeros(self.marks.shape, bool)
        for pixels in (*self._masks, *self._bans):
            found.put(pixels, True)
        return found

    def equals(self, other: "Constraints") -> bool:
        """Whether two sets of constraints without pins say the same."""
        ours, theirs = ([c.canvas.marks, len(c._masks), *c._masks, *c._bans] for c in (self, other))
        return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))  # type: ignore[arg-type]

    def reach(self, added: Floats | None) -> Bools:
        """(h, w) the pixels whose labels may change: constrained ones, and those `added` to."""
        reached = (self.marks != UNKNOWN) | self.segments
        if added is not None:
            reached |= added.any(0)
        return reached

    @property
    def keys(self) -> Ints | None:
        """An (h, w) map that changes wherever superpixels must be split; None if nowhere."""
        if self._free and not self._masks:
            return None
        return keys_along(self.pins * _CLASS_SPAN + self.marks + 1, self._masks)

    def on(self, ids: Ints, graph: Superpixels) -> "Imposed":
        """The constraints on each superpixel of the (h, w) map `ids`."""
        pin, classes = np.zeros(len(graph), int), np.zeros(graph.belief.shape, np.float32)
        marked = np.flatnonzero(self.marks != UNKNOWN)
        pin[ids.take(marked)] = self.pins.take(marked)
        classes[ids.take(marked), self.marks.take(marked)] = 1
        masks = mask_rows(ids, len(graph), self._masks).astype(bool).toarray()
        bans = [np.bincount(ids.flat[pixels], minlength=len(graph)) for pixels in self._bans]
        return Imposed(graph, pin, classes, masks, bans)


@dataclass(frozen=True)
class Imposed:
    """The constraints on n superpixels."""

    graph: Superpixels
    pin: Ints
    """(n,) the number of each one's pin, or 0."""
    classes: Floats
    """(n, K) 1 for a class that is imposed on any of its pixels."""
    masks: Bools
    """(M, n) the supplied masks."""
    bans: Sequence[Ints]
    """For each ban, (n,) how many of its pixels lie in each superpixel."""

    @property
    def summary(self) -> Floats:
        """A row for each superpixel's fingerprint, which changes with any constraint on it."""
        said = np.zeros(len(self.pin))
        for number, pixels in enumerate([*self.masks, *self.bans], 2):
            said += pixels * np.sqrt(number + 0.5) * pixels.sum() ** 0.1
        return np.c_[self.pin, self.classes, said]

    def bag(self, bag_builder: BagBuilder, zones: Bools) -> tuple[Pool, Ints]:
        """The bag of some `zones`, and the class imposed on each of its segments, or -1.

        No segment holds marks of two classes, or matches a ban. A pin overlaps no other segment, so
        that every maximal clique holds it.
        """
        pin, classes = self.pin, self.classes
        supplied = np.vstack([pin == np.unique(pin[pin > 0])[:, None], self.masks & (pin == 0)])
        pool = bag_builder.candidates(self.graph, supplied, pin == 0, zones)
        allowed = (pool.segments.members @ classes > 0).sum(1) <= 1
        for pixels in self.bans:
            shared = pool.segments.members @ pixels
            overlap = shared / (pool.shapes.area + pixels.sum() - shared)
            allowed &= (overlap <= BANNED_OVERLAP) | (pool.segments.members @ pin > 0)
        pool = bag_builder.select(pool if allowed.all() else pool[np.flatnonzero(allowed)])
        held = pool.segments.members @ classes > 0
        return pool, np.where(held.any(1), held.argmax(1), -1)
