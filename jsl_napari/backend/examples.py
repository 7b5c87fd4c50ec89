"""A training image, or a window of one, with its labels at the working scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.arrays import Ints
from jsl_napari.backend.classes import MAX_CLASSES
from jsl_napari.backend.grid import STRIDE
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.backend.pixels import Box, Pixels, boxes, size_of


@dataclass(frozen=True)
class Example:
    """The `window` of the `image` given at place `index`, its class indices, and any objects."""

    index: int
    image: Pixels
    window: Box
    labels: Ints
    """Negative where unlabelled."""
    objects: Ints | None = None
    pins: Ints | None = None
    """Objects that the user pinned. Unlike `objects`, they say nothing where they are 0."""
    mirror: bool = False

    @property
    def outlines(self) -> Ints | None:
        """All the objects whose outlines are known."""
        if self.objects is None or self.pins is None:
            return self.pins if self.objects is None else self.objects
        return np.where(self.pins, self.pins + int(self.objects.max()), self.objects)

    def mirrored(self) -> "Example":
        """The image and its labels, seen from right to left."""
        return replace(self, labels=self.labels[:, ::-1], objects=None, pins=None, mirror=True)


def richest_boxes(
    examples: Sequence[Example], side: int | None, budget: int
) -> list[tuple[int, Box]]:
    """Boxes of about `side`, or whole examples, that hold most of the classes seen least so far.

    They are taken until they have `budget` pixels. Each comes with its example's place.
    """
    places, tables = [], []
    for i, example in enumerate(examples):
        shape = example.labels.shape
        parts = [max(size // side, 1) if side else 1 for size in shape]
        steps = (-(-size // (n * STRIDE)) * STRIDE for size, n in zip(shape, parts, strict=True))
        for box in boxes(shape, *steps):
            labels = example.labels[box]
            if len(known := labels[labels != UNKNOWN]):
                places.append((i, box))
                tables.append(np.bincount(known, minlength=MAX_CLASSES) ** 0.5)
    counts, seen, taken = np.array(tables), np.ones(MAX_CLASSES), list[int]()
    while budget > 0 and len(taken) < len(places):
        worth = counts @ (1 / seen)
        worth[taken] = -1
        taken.append(best := int(worth.argmax()))
        seen, budget = seen + counts[best], budget - math.prod(size_of(places[best][1]))
    return [places[place] for place in sorted(taken)]
