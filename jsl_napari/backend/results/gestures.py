"""From a gesture on a result to the edits that it means."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import ndimage
from skimage.draw import line

from jsl_napari.backend.arrays import Ints
from jsl_napari.backend.edits import Edit, Region, pin
from jsl_napari.backend.errors import JslError

Point = Sequence[float]
_SLIVER = 4


def pins_of(objects: Ints, labels: Ints) -> list[Edit]:
    """A pin for each numbered object, and one for what is left of each class."""
    pins = [pin((objects == 0) & (labels == c), c) for c in np.unique(labels[objects == 0])]
    for number, box in enumerate(ndimage.find_objects(objects), 1):
        if box is not None:
            mask = objects[box] == number
            region = Region(box[0].start, box[1].start, mask, objects.shape)
            pins.append(Edit(region, int(labels[box][mask][0])))
    return pins


def split(objects: Ints, labels: Ints, points: Sequence[Point]) -> list[Edit]:
    """Pins for the pieces of the object that a line through (row, column) `points` cuts in two.

    Of several objects that it cuts, it means the one that it runs through longest.
    """
    stroke = np.zeros(objects.shape, bool)
    corners = np.clip(np.round(points), 0, np.subtract(objects.shape, 1)).astype(int)
    for start, end in pairwise(corners):
        stroke[line(*start, *end)] = True
    crossed = np.bincount(objects[stroke], minlength=1)[1:]
    for number in np.argsort(-crossed, kind="stable")[: np.count_nonzero(crossed)] + 1:
        whole = Region.of(objects == number)
        pieces = ndimage.label(whole.mask & ~whole.within(stroke))[0]
        pieces[np.bincount(pieces.ravel())[pieces] < _SLIVER] = 0
        beside = np.unique(pieces[ndimage.binary_dilation(whole.within(stroke))])
        if np.count_nonzero(beside) > 1:
            loose = ~np.isin(pieces, beside[beside > 0])
            nearest = pieces[tuple(ndimage.distance_transform_edt(loose, return_indices=True)[1])]
            class_id = int(whole.within(labels)[whole.mask][0])
            masks = (whole.mask & (nearest == piece) for piece in beside[beside > 0])
            return [Edit(replace(whole, mask=mask), class_id) for mask in masks]
    raise JslError("The line cuts no object in two. Draw it right across one.")


def merge(objects: Ints, labels: Ints, first: Point, second: Point) -> Edit:
    """A pin for the objects at two (row, column) points together, with the first one's class."""
    spots = np.round([first, second]).astype(int)
    inside = ((spots >= 0) & (spots < objects.shape)).all()
    numbers = objects[tuple(spots.T)] if inside else np.zeros(2)
    if not numbers.all() or numbers[0] == numbers[1]:
        raise JslError("Choose a point on each of two different objects to merge them.")
    return pin(np.isin(objects, numbers), labels[tuple(spots[0])])
