"""Training examples, and their split into folds.

Each stage of the model is trained on held-out outputs of the stage before, so that its inputs look
as they will on a new image. The folds say which labels are held out together.
"""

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

FOLDS = 3
"""A network is fitted for each fold, so more would cost time in training and in prediction."""
_ENOUGH_IMAGES = 3 * FOLDS
"""From this many examples on, whole images are held out: three for each fold."""
_SQUARE = 12
"""The side, in nodes, of the squares in which dense labels are held out. Smaller ones balance the
folds better, and share more of their surroundings with the other folds."""


@dataclass(frozen=True)
class Example:
    """A window of a training image, with its labels at the working scale."""

    index: int
    """The image's position in the list that the user gave."""
    image: Pixels
    window: Box
    labels: Ints
    """(h, w) class indices, and UNKNOWN where unlabelled."""
    objects: Ints | None = None
    """(h, w) object ids, if the user gave any."""
    pins: Ints | None = None
    """Objects that the user pinned. Unlike `objects`, they say nothing where they are 0."""
    mirror: bool = False
    """Whether the image is to be flipped from left to right, as `labels` already is."""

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
    """Choose the parts of the examples that cover all classes best, up to `budget` pixels.

    Examples are split into boxes of about `side`, or kept whole if that is None. Greedily, the next
    box is the one with the greatest sum over classes of sqrt(its labelled pixels) / (1 + the sum of
    that root over the boxes so far). Returns each box with its example's position in `examples`.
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
        seen, budget = seen + counts[best], budget - places[best][1].size
    return [places[place] for place in sorted(taken)]


def _units(labels: Ints, strokes: bool) -> Ints:
    """Group the nodes into units that are held out whole: (rows, columns) numbers from 0.

    A unit is the nodes nearest to one stroke or, with dense labels, a square of nodes.
    """
    grid = Grid(labels.shape)
    if not strokes:
        rows, columns = np.indices(grid.nodes) // _SQUARE
        return rows * (columns.max() + 1) + columns
    pixels = np.flatnonzero(labels != UNKNOWN)
    units = np.zeros(grid.nodes, int)
    units.flat[grid.node_of(pixels)] = label(labels + 1).flat[pixels]
    nearest = ndimage.distance_transform_edt(units == 0, return_indices=True)[1]
    return units[tuple(nearest)] - 1


def assign_folds(examples: Sequence[Example], classes: int, strokes: bool, seed: int) -> list[Ints]:
    """The (rows, columns) fold of each node of each example.

    Whole images are held out where there are enough, and else strokes or squares. The split is
    stratified: in random order, each unit goes to the fold that so far has least of its rarest
    class.
    """
    maps: list[Ints] = []
    tables: list[Ints] = []
    for example in examples:
        labels, grid = example.labels, Grid(example.labels.shape)
        whole = len(examples) >= _ENOUGH_IMAGES
        units = np.zeros(grid.nodes, int) if whole else _units(labels, strokes)
        pixels = np.flatnonzero(labels != UNKNOWN)
        owner = 0 if whole else units.flat[grid.node_of(pixels)]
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
