"""All that the user has said about one image, and what it leaves of the bag."""

from collections.abc import Sequence

import numpy as np

from jsl_napari.backend.arrays import Ints
from jsl_napari.backend.classes import MAX_CLASSES
from jsl_napari.backend.edits import BANNED_OVERLAP, Edit, pinned
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.maps import (
    UNKNOWN,
    class_indices,
    id_map,
    resize_ids,
    resize_strokes,
    values_in,
)
from jsl_napari.backend.pixels import Pixels
from jsl_napari.backend.results.canvas import Canvas
from jsl_napari.backend.segments.bagger import Bagger, Pool
from jsl_napari.backend.segments.superpixels import Superpixels

_CLASS_SPAN = MAX_CLASSES + 1


def read_corrections(
    corrections: Pixels | None,
    edits: Sequence[Edit],
    shape: tuple[int, int],
    class_ids: tuple[int, ...],
) -> Canvas:
    """Corrections and pins at full size. -1 is free, and so is 0 unless it is a class."""
    if corrections is None and not edits:
        return Canvas(shape, class_ids)
    ids = (
        np.full(shape, UNKNOWN)
        if corrections is None
        else id_map(corrections, shape, "corrections")
    )
    if 0 not in class_ids:
        ids = np.where(ids == 0, np.int8(UNKNOWN), ids)
    ids, pins = pinned(edits, ids) if edits else (ids, None)
    if strangers := {value for value in values_in(ids) if value >= 0} - set(class_ids):
        raise JslError(
            f"The corrections use class {min(strangers)}, which the model does not know. "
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
        working: tuple[int, int],
    ) -> None:
        def pixels(mask: Pixels) -> Ints:
            return np.flatnonzero(resize_ids(id_map(mask, canvas.shape, "masks") != 0, working))

        self.marks: Ints = np.full(working, UNKNOWN, np.int8)
        """The class index imposed on each pixel."""
        self.pins: Ints = np.zeros(working, np.int32)
        if canvas.marks is not None:
            # Resized as one map, or a pin's rim would pass for a stroke, and spread.
            pins = 0 if canvas.pins is None else canvas.pins
            both = resize_strokes(pins * _CLASS_SPAN + canvas.marks, working)
            self.pins = np.maximum(both, 0).astype(np.int32) // _CLASS_SPAN
            self.marks = (both - self.pins * _CLASS_SPAN).astype(np.int8)
        self._masks = [pixels(mask) for mask in masks]
        self._bans = [pixels(e.region.full(canvas.shape)) for e in edits if e.class_id is None]

    @property
    def keys(self) -> Ints:
        """A map whose value changes wherever superpixels must part."""
        keys = self.pins * _CLASS_SPAN + self.marks + 1
        used = keys.max() + 1
        for pixels in self._masks:
            old, new = np.unique(keys.flat[pixels], return_inverse=True)
            keys.flat[pixels], used = new + used, used + len(old)
        return keys

    def bag(self, bagger: Bagger, ids: Ints, graph: Superpixels) -> tuple[Pool, Ints]:
        """The bag that obeys them, and the class imposed on each of its segments, or -1.

        A pin overlaps no other segment, so that every maximal clique holds it.
        """
        pin, marked = np.zeros(len(graph), int), self.marks != UNKNOWN
        pin[ids[marked]] = self.pins[marked]
        masks = np.zeros((len(self._masks), len(graph)), bool)
        for row, pixels in zip(masks, self._masks, strict=True):
            row[ids.flat[pixels]] = True
        supplied = np.vstack([pin == np.unique(pin[pin > 0])[:, None], masks & (pin == 0)])
        pool = bagger.candidates(graph, supplied, pin == 0)
        classes = np.zeros(graph.belief.shape, np.float32)
        classes[ids[marked], self.marks[marked]] = 1
        allowed = (pool.segments.members @ classes > 0).sum(1) <= 1
        for pixels in self._bans:
            shared = pool.segments.members @ np.bincount(ids.flat[pixels], minlength=len(graph))
            overlap = shared / (pool.shapes.area + len(pixels) - shared)
            allowed &= (overlap <= BANNED_OVERLAP) | (pool.segments.members @ pin > 0)
        pool = bagger.select(pool[np.flatnonzero(allowed)])
        held = pool.segments.members @ classes > 0
        return pool, np.where(held.any(1), held.argmax(1), -1)
