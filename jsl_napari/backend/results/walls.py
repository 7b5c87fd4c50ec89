"""Cells between walls: each cell owns its half of the wall, so that neighbours meet.

The wall's pixels keep their label. Only the map of objects covers them.
"""

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Ints
from jsl_napari.backend.core.geometry import Voxel, as_volume
from jsl_napari.backend.core.threads import kernel

_REACH = 8
"""How far a cell reaches into a wall, in pixels at the working scale. What lies deeper is a patch
of the wall's class, and no border between two cells."""


def with_walls(objects: Ints, walls: Bools, voxel: Voxel) -> Ints:
    """The objects, after each pixel of the `walls` has joined the nearest pixel that is no wall.

    So the half of a wall that faces the background belongs to no object. `voxel` is the size of
    one of these pixels along each axis, in pixel widths of the working scale.
    """
    steps = np.array((2 * _REACH, *voxel)[-3:])
    radii = (_REACH / steps).astype(int)
    offsets = np.indices(2 * radii + 1).reshape(3, -1).T - radii
    distances = np.linalg.norm(offsets * steps, axis=1)
    order = np.argsort(distances, kind="stable")[1 : np.count_nonzero(distances <= _REACH)]
    return _nearest(as_volume(objects), as_volume(walls), offsets[order]).reshape(objects.shape)


def without_bare_walls(objects: Ints, walls: Bools) -> Ints:
    """The objects, less those that lie wholly in the `walls`, since a pin has taken the rest."""
    return objects * (np.bincount(objects[~walls], minlength=objects.max() + 1) > 0)[objects]


def labels_of_objects(labels: Ints, objects: Ints, walls: Bools) -> Ints:
    """The labels, in which the `walls` within an object have the class of the rest of it."""
    classes = np.zeros(objects.max() + 1, labels.dtype)
    classes[objects[~walls]] = labels[~walls]
    return np.where(walls & (objects > 0), classes[objects], labels)


@kernel
def _nearest(objects: Ints, walls: Bools, offsets: Ints) -> Ints:
    """Give each wall voxel the object at the first of the (N, 3) `offsets` that is no wall."""
    (depth, height, width), grown = objects.shape, objects.copy()
    for plane in range(depth):
        for row in range(height):
            for column in range(width):
                if not walls[plane, row, column]:
                    continue
                for i in range(len(offsets)):
                    z, y, x = plane + offsets[i, 0], row + offsets[i, 1], column + offsets[i, 2]
                    if 0 <= z < depth and 0 <= y < height and 0 <= x < width and not walls[z, y, x]:
                        grown[plane, row, column] = objects[z, y, x]
                        break
    return grown
