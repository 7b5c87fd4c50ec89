"""Edits and clicks in volumes act on whole 3D objects, from any side."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.corrections.edits import ban, merge, pin, pinned, pins_of, split, within

SHAPE = (24, 30, 36)


def ball(centre, radius, shape=SHAPE, aspect=1.0):
    z, y, x = np.indices(shape) - np.reshape(centre, (3, 1, 1, 1))
    return (aspect * z) ** 2 + y**2 + x**2 <= radius**2


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("offset", "reach"), [(0, 11), (7, 11), (7, 7)])
def test_a_line_in_one_plane_splits_the_whole_object(axis, offset, reach):
    centre = np.array([12, 14, 16])
    objects, (along, beside) = ball(centre, 9) * 3, np.delete(np.eye(3, dtype=int), axis, 0)
    middle = centre + offset * np.eye(3, dtype=int)[axis]
    points = middle - reach * along, middle + reach * along
    first, second = (e.region.full(SHAPE) for e in split(objects, objects * 0 + 2, points, axis))
    side = np.moveaxis(np.indices(SHAPE), 0, -1) @ beside - centre @ beside
    assert_array_equal(first ^ second, objects > 0)
    assert side[first].max() <= 0 <= side[second].min()


def test_points_that_do_not_fit_a_volume_are_refused():
    objects = ball((12, 14, 16), 9) * 1
    with pytest.raises(JslError, match="one plane"):
        split(objects, objects, [(11, 0, 16), (12, 29, 16)])
    with pytest.raises(JslError, match=r"\(plane, row, column\)"):
        merge(objects, objects, (14, 16), (3, 3))
    with pytest.raises(JslError, match="is 24 x 30, but the image is 24 x 30 x 36"):
        pinned([pin(objects[..., 16], 1)], objects - 1)


def test_pins_bans_and_merges_hold_all_planes_of_their_objects():
    first, second = ball((6, 8, 8), 5), ball((16, 20, 25), 6)
    objects, free = first + 2 * second, np.full(SHAPE, -1)
    labels = 1 + (objects > 0)
    assert_array_equal(pinned(pins_of(objects, labels), free)[0], labels)
    merged = merge(objects, labels, (6, 8, 8), (16, 20, 25))
    assert_array_equal(merged.region.full(SHAPE), objects > 0)
    assert_array_equal(pinned([pin(first, 2), pin(second, 2), ban(first)], free)[1], 2 * second)
    box = Box.at((5, 4, 6), (10, 20, 20))
    (part,) = within([merged], box, (*SHAPE, 1))
    assert_array_equal(part.region.full(box.shape), objects[box] > 0)
