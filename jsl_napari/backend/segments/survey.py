"""What a few labelings say about a kind of image: its background, and how crowded it is."""

from collections.abc import Sequence

import numpy as np

from jsl_napari.backend.arrays import Bools, Ints
from jsl_napari.backend.classes import Classes
from jsl_napari.backend.examples import Example
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.backend.segments.pieces import pieces

_BACKGROUND_NAMES = {"background", "_background_", "__background__", "bg"}
_BLOCKS = (512, 256, 128)
_CROWD = 30


def _regions(labels: Ints) -> tuple[Ints, Ints]:
    """The area and class of each connected region."""
    ids = pieces(labels, labels, 0)
    kinds = np.empty(ids.max() + 1, int)
    kinds[ids] = labels
    return np.bincount(ids.ravel()), kinds


def find_things(
    examples: Sequence[Example], labelings: Sequence[Ints], classes: Classes, scene: bool
) -> Bools:
    """Which classes form objects.

    Given objects settle it. Otherwise the background is the class with id 0 or named so, or else,
    in a field, the class that surrounds all others in the `labelings`.
    """
    count = len(classes.ids)
    tallies = [
        np.bincount(
            (2 * e.labels.astype(int) + (e.objects != 0))[e.labels != UNKNOWN], None, 2 * count
        )
        for e in examples[:100]
        if e.objects is not None
    ]
    if tallies:
        outside, inside = np.sum(tallies, 0).reshape(count, 2).T
        return inside >= outside
    named = np.array([name.casefold() in _BACKGROUND_NAMES for name in classes.names])
    background = named if named.any() else np.array(classes.ids) == 0
    if background.any() or scene:
        return ~background
    largest = np.zeros((len(labelings), count))
    total = np.zeros(count)
    for row, (area, kinds) in zip(largest, map(_regions, labelings), strict=True):
        np.maximum.at(row, kinds, area / area.sum())
        total += np.bincount(kinds, area / area.sum(), count)
    surrounds = (largest.mean(0) > 0.3) & (largest.sum(0) > 0.8 * total)
    return ~surrounds if surrounds.sum() == 1 else np.ones(count, bool)


def block_side(labelings: Sequence[Ints]) -> int:
    """The largest zone that holds no more than a few dozen regions."""
    regions = sum(int((_regions(labels)[0] >= 20).sum()) for labels in labelings)
    density = regions / sum(labels.size for labels in labelings)
    return next((side for side in _BLOCKS if density * side**2 <= _CROWD), _BLOCKS[-1])
