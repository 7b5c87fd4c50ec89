"""A training image, or a window of one, with its labels at the working scale.

Folds of the training data, so that later stages see beliefs that look like test-time ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from skimage.measure import label

from jsl_napari.backend.core.arrays import Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.grid import STRIDE, Grid
from jsl_napari.backend.core.labels import MAX_CLASSES, UNKNOWN
from jsl_napari.backend.core.pixels import Pixels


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
        for box in Box.whole(shape).split(steps):
            labels = example.labels[box]
            if len(known := labels[labels != UNKNOWN]):
                places.append((i, box))
                tables.append(np.bincount(known, minlength=MAX_CLASSES) ** 0.5)
    counts, seen, taken = np.array(tables), np.ones(MAX_CLASSES), list[int]()
    while budget > 0 and len(taken) < len(places):
        worth = counts @ (1 / seen)
        worth[taken] = -1
        taken.append(best := int(worth.argmax()))
        seen, budget = seen + counts[best], budget - math.prod(places[best][1].shape)
    return [places[place] for place in sorted(taken)]


FOLDS = 3
_ENOUGH_IMAGES = 9
_BLOCK = 12


def _units(labels: Ints, strokes: bool) -> Ints:
    """Number the grid's nodes from 0, by their nearest stroke or else by their block."""
    grid = Grid(labels.shape).nodes
    if not strokes:
        rows, columns = np.indices(grid) // _BLOCK
        return rows * (columns.max() + 1) + columns
    pixels = np.flatnonzero(labels != UNKNOWN)
    units = np.zeros(grid, int)
    units.flat[Grid(labels.shape).node_of(pixels)] = label(labels + 1).flat[pixels]
    nearest = ndimage.distance_transform_edt(units == 0, return_indices=True)[1]
    return units[tuple(nearest)] - 1


def assign_folds(examples: Sequence[Example], classes: int, strokes: bool, seed: int) -> list[Ints]:
    """A fold for every node of every image: by image where there are enough, else by part.

    Each unit goes to the fold that has least of its rarest class.
    """
    maps: list[Ints] = []
    tables: list[Ints] = []
    for example in examples:
        labels = example.labels
        whole = len(examples) >= _ENOUGH_IMAGES
        units = np.zeros(Grid(labels.shape).nodes, int) if whole else _units(labels, strokes)
        pixels = np.flatnonzero(labels != UNKNOWN)
        owner = 0 if whole else units.flat[Grid(labels.shape).node_of(pixels)]
        pairs = owner * classes + labels.ravel()[pixels]
        maps.append(units + sum(len(table) for table in tables))
        tables.append(
            np.bincount(pairs, minlength=(units.max() + 1) * classes).reshape(-1, classes)
        )
    counts = np.concatenate(tables)
    shares = counts / np.maximum(counts.sum(0), 1)
    rarest = np.where(counts > 0, counts.sum(0), np.inf).argmin(1)
    held, folds = np.zeros((FOLDS, classes)), np.zeros(len(counts), np.int8)
    for unit in np.random.default_rng(seed).permutation(len(counts)):
        folds[unit] = (held[:, rarest[unit]] + 0.1 * held.mean(1)).argmin()
        held[folds[unit]] += shares[unit]
    return [folds[units] for units in maps]
