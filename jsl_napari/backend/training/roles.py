"""Which classes form objects, and which are background or walls, where the user has not said."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Ints
from jsl_napari.backend.core.geometry import as_volume
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.segments.connected import pieces
from jsl_napari.backend.training.training_set import TrainingSet

_BACKGROUND_NAMES = {"background", "_background_", "__background__", "bg"}
"""What annotation tools and people call the background."""
_PLANES_APART = 4
"""The step between the planes of a volume that are looked at."""


@dataclass(frozen=True)
class GuessedRoles:
    """What each of K classes is, by the user's word or else by a guess."""

    things: Bools
    """(K,) the classes that form objects."""
    sortable: Bools
    """(K,) those that a whole object may be given. Debris is one, even if it is not counted."""
    walled: bool
    """Whether the objects are cells between walls, and not blobs on a background."""


def guess_roles(training_set: TrainingSet, labelings: Sequence[Ints]) -> GuessedRoles:
    """The roles, from the classes' names, any outlined objects and some held-out `labelings`."""
    classes, backgrounds = training_set.classes, _backgrounds(training_set, labelings)
    things = classes.counted(_object_classes(training_set, backgrounds))
    walls = classes.walls(training_set.scaling.scene)
    if (things & ~walls).any():  # If there is nothing else to count, membranes are the objects.
        things &= ~walls
    walls &= ~things
    walled = walls.any() or not (backgrounds.any() or "background" in classes.roles)
    sortable = things | (~backgrounds & ~walls & backgrounds.any())
    return GuessedRoles(things, sortable, bool(walled))


def regions_of(labels: Ints) -> tuple[Ints, Ints]:
    """The area and class of each connected region."""
    ids = pieces(labels, labels, 0)
    kinds = np.empty(ids.max() + 1, int)
    kinds[ids] = labels
    return np.bincount(ids.ravel()), kinds


def _object_classes(training_set: TrainingSet, backgrounds: Bools) -> Bools:
    """For each class, whether it forms objects. Unless outlined, `backgrounds` do not."""
    count = len(backgrounds)
    counts = [
        np.bincount(
            (2 * e.labels.astype(int) + (e.objects != 0))[e.labels != UNKNOWN], None, 2 * count
        )
        for e in training_set.examples[:100]
        if e.objects is not None
    ]
    outside, inside = np.sum([np.zeros(2 * count), *counts], 0).reshape(count, 2).T
    if counts and not training_set.strokes:
        return inside >= outside
    # Beside strokes, 0 says only that no outline was given.
    return ~backgrounds | (inside > outside)


def _backgrounds(training_set: TrainingSet, labelings: Sequence[Ints]) -> Bools:
    """For each class, whether it is the background.

    That is the class with id 0 or named so, or else, in a micrograph, the class that surrounds all
    others in the `labelings`.
    """
    classes, count = training_set.classes, len(training_set.classes.ids)
    named = np.array([name.casefold() in _BACKGROUND_NAMES for name in classes.names])
    background = named if named.any() else np.array(classes.ids) == 0
    if background.any() or training_set.scaling.scene:
        return background
    # Judged on planes: in a volume, one gap in a membrane would join all the cells that it parts.
    labelings = [plane for labels in labelings for plane in as_volume(labels)[::_PLANES_APART]]
    largest = np.zeros((len(labelings), count))
    total = np.zeros(count)
    for row, (area, kinds) in zip(largest, map(regions_of, labelings), strict=True):
        np.maximum.at(row, kinds, area / area.sum())
        total += np.bincount(kinds, area / area.sum(), count)
    # A class surrounds the others if one of its regions covers much of the image, and most of it.
    surrounds = (largest.mean(0) > 0.3) & (largest.sum(0) > 0.8 * total)
    return surrounds & (surrounds.sum() == 1)
