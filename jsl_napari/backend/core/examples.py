"""Training examples, and their split into folds.

Each stage of the model is trained on held-out outputs of the stage before, so that its inputs look
as they will on a new image. The folds say which labels are held out together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from skimage.measure import label

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.labels import MAX_CLASSES, UNKNOWN
from jsl_napari.backend.core.pixels import Pixels, all_of
from jsl_napari.backend.core.threads import cached_property

FOLDS = 3
"""A network is fitted for each fold, so more would cost time in training and in prediction."""
LONG_STROKE = 1000
"""The pixels of a long stroke: 100 of them with napari's brush of 10."""
_RIM = 2
"""The width in pixels of an outlined object's rim."""
_UNEVEN = 0.6
"""Strokes are held out by whole images unless one fold would then have this share of a class, on
average over the classes."""
_ENOUGH_IMAGES = 3 * FOLDS
"""From this many examples on, dense labels are held out by whole images: three for each fold."""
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
    bans: Ints | None = None
    """Segments that the user said are not one object."""
    mirror: bool = False
    """Whether the image is to be flipped from left to right, as `labels` already is."""
    aspect: float = 1.0
    """In a volume, whose maps have a Z axis in front, the working step between planes."""

    @property
    def grid(self) -> Grid:
        """The grid of its features."""
        return Grid(self.labels.shape, self.aspect)

    @property
    def outlines(self) -> Ints | None:
        """All the objects whose outlines are known."""
        if self.objects is None or self.pins is None:
            return self.pins if self.objects is None else self.objects
        return np.where(self.pins, self.pins + int(self.objects.max()), self.objects)

    @cached_property
    def gestures(self) -> tuple[Ints, Ints]:
        """The flat indices of the labelled pixels, and for each its gesture's number, from 0.

        A gesture is a stroke, or all the pins of one class, since one click accepts any number.
        """
        pixels = np.flatnonzero(self.labels != UNKNOWN)
        painted = self.labels if self.pins is None else np.where(self.pins, UNKNOWN, self.labels)
        strokes = strokes_at(painted, pixels)
        names = np.where(strokes, strokes + MAX_CLASSES, self.labels.take(pixels))
        return pixels, (np.cumsum(np.bincount(names) > 0) - 1)[names]

    def gesture_weights(self, most: float = LONG_STROKE) -> Floats:
        """How much each labelled pixel counts, so that no gesture counts as over `most` pixels."""
        gesture = self.gestures[1]
        return np.minimum(most / np.bincount(gesture)[gesture], 1)

    def without_rims(self, objects: Ints | None) -> "Example":
        """The example, in which each of some `objects` that has a core is labelled there alone.

        Strokes seldom label what lies just outside an object. Its rim would then be all that is
        known of the border, and would teach every object to grow into its neighbours.
        """
        if objects is None:
            return self
        size = [2 * int(_RIM / step) + 1 for step in self.grid.voxel]
        rim = ndimage.minimum_filter(objects, size) != ndimage.maximum_filter(objects, size)
        rim &= (objects > 0) & np.isin(objects, objects[~rim])
        return replace(self, labels=np.where(rim, np.int8(UNKNOWN), self.labels))

    def mirrored(self) -> "Example":
        """The image and its labels, seen from right to left."""
        pins = None if self.pins is None else self.pins[:, ::-1]
        return replace(
            self, labels=self.labels[:, ::-1], objects=None, pins=pins, bans=None, mirror=True
        )


def strokes_at(painted: Ints, pixels: Ints) -> Ints:
    """A number from 1 for the connected stroke at each of some flat pixels, or 0 if it has none.

    The planes, rows and columns without any are cut out first, which leaves little of a volume.
    """
    places = [*np.unravel_index(pixels, painted.shape)]
    for axis, along in enumerate(places):
        kept = np.bincount(along, minlength=painted.shape[axis]) > 0
        kept[1:] |= kept[:-1]
        places[axis] = (kept.cumsum() - 1)[along]
    small = np.full([along.max(initial=0) + 1 for along in places], UNKNOWN, painted.dtype)
    small[*places] = painted.take(pixels)
    return label(small, background=UNKNOWN)[*places]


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
        grid = example.grid
        parts = np.maximum(np.floor_divide(grid.shape, grid.steps(side)), 1) if side else 1
        steps = -(-np.array(grid.nodes) // parts) * grid.strides
        for box in all_of(grid.shape).split(steps.tolist()):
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


def _units(example: Example, strokes: bool) -> Ints:
    """Group the nodes into units that are held out whole: (rows, columns) numbers from 0.

    A unit is the nodes nearest to one gesture or, with dense labels, a square of nodes.
    """
    grid = example.grid
    if not strokes:
        squares = np.indices(grid.nodes) // _SQUARE
        return np.asarray(np.ravel_multi_index(squares, [own.max() + 1 for own in squares]))
    units, (pixels, gesture) = np.full(grid.nodes, -1), example.gestures
    units.flat[grid.node_of(pixels)] = gesture
    nearest = ndimage.distance_transform_edt(units < 0, return_indices=True)[1]
    return units[tuple(nearest)].clip(0)


def _stratified(counts: Floats, order: Ints) -> tuple[Ints, Floats]:
    """Each unit's fold, from its (units, K) labels, and the (FOLDS, K) shares of the classes.

    In the given `order`, each unit goes to the fold that so far has least of its rarest class.
    """
    shares = counts / np.maximum(counts.sum(0), 1)
    rarest = np.where(counts > 0, counts.sum(0), np.inf).argmin(1)
    held, folds = np.zeros((FOLDS, counts.shape[1])), np.zeros(len(counts), np.int8)
    for unit in order:
        folds[unit] = (held[:, rarest[unit]] + 0.1 * held.mean(1)).argmin()
        held[folds[unit]] += shares[unit]
    return folds, held


def assign_folds(examples: Sequence[Example], classes: int, strokes: bool, seed: int) -> list[Ints]:
    """The (rows, columns) fold of each node of each example.

    Whole images are held out where there are enough, since that shows what carries over to a new
    image, and else strokes or squares. Strokes are split in their own order, whatever the seed.
    """

    def split(whole: bool) -> tuple[list[Ints], Floats]:
        maps: list[Ints] = []
        tables: list[Floats] = []
        for example in examples:
            labels, grid = example.labels, example.grid
            units = np.zeros(grid.nodes, int) if whole else _units(example, strokes)
            pixels = np.flatnonzero(labels != UNKNOWN)
            owner = 0 if whole else units.flat[grid.node_of(pixels)]
            pairs = owner * classes + labels.ravel()[pixels]
            weights = example.gesture_weights() if strokes else None
            maps.append(units + sum(len(table) for table in tables))
            counts = np.bincount(pairs, weights, (units.max() + 1) * classes)
            tables.append(counts.astype(float).reshape(-1, classes))
        count, rng = sum(map(len, tables)), np.random.default_rng(seed)
        order = np.arange(count) if strokes else rng.permutation(count)
        folds, held = _stratified(np.concatenate(tables), order)
        return [folds[units] for units in maps], held

    if not strokes:
        return split(len(examples) >= _ENOUGH_IMAGES)[0]
    folds, held = split(True)
    return folds if held.max(0).mean() < _UNEVEN else split(False)[0]
