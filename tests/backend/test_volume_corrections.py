"""Edits and clicks in volumes act on whole 3D objects, from any side."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from scipy.special import expit

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.corrections.edits import ban, merge, pin, pinned, pins_of, split, within
from jsl_napari.backend.corrections.growing import Grower
from jsl_napari.backend.corrections.outline import outlined
from jsl_napari.synthetic import nuclei_volume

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


def grower(image, believed, aspect):
    odds = np.where(believed, 3, -3).astype(np.float32)
    odds, colours = np.stack([-odds, odds]), ndimage.gaussian_filter(image.astype(np.float32), 0.5)
    return Grower((colours / colours.std())[..., None], odds, expit(odds), False, aspect)


def marked(shape, where, k):
    marks = np.full(shape, -1, np.int8)
    marks[where] = k
    return marks


@pytest.mark.parametrize("aspect", [1, 2, 4])
@pytest.mark.parametrize("missed", [True, False])
@pytest.mark.parametrize("along", [None, 0, 2])
def test_a_mark_changes_a_missed_or_false_nucleus_through_its_planes(aspect, missed, along):
    image, _, objects = nuclei_volume(1, (48 // aspect, 64, 64), aspect, 9)
    own = objects == 1
    believed = (objects > 0) & ~(own & missed)
    where = [*np.round(ndimage.center_of_mass(own)).astype(int)]
    if along is not None:
        where[along] = slice(where[along] - 1, where[along] + 2)
    taken = grower(image, believed, aspect)(marked(own.shape, tuple(where), int(missed))) >= 0
    assert taken[own].mean() > 0.8
    assert (taken & (objects > 1)).sum() < 0.05 * own.sum()
    assert (ndimage.distance_transform_edt(~own, (aspect, 1, 1))[taken] <= 4).mean() > 0.99


@pytest.mark.parametrize(("aspect", "depth"), [(1, 40), (3, 14), (1, 5)])
def test_an_object_as_faint_as_the_noise_is_outlined_in_true_proportions(aspect, depth):
    shape = depth, 60, 60
    z, y, x = np.indices(shape) - np.reshape((depth // 2, 30, 28), (3, 1, 1, 1))
    own = (aspect * z / 12) ** 2 + ((y + x) / 21) ** 2 + ((y - x + aspect * z / 3) / 15) ** 2 <= 1
    image = np.random.default_rng(0).normal(own, 1).astype(np.float32)
    colours = ndimage.gaussian_filter(image, (1 / aspect, 1, 1))[..., None]
    pixels, _ = outlined(colours, np.ones(shape, bool), (depth // 2, 33, 26), aspect)
    shared = own.take(pixels).sum()
    assert shared / (own.sum() + len(pixels) - shared) > 0.75


@pytest.mark.parametrize("aspect", [1, 4])
def test_a_guess_is_small_and_round(aspect):
    shape = 64 // aspect, 64, 64
    believed = np.indices(shape)[2] > 45
    image = np.random.default_rng(0).normal(0, 0.01, shape) + believed
    click = shape[0] // 2, 32, 44
    taken = np.argwhere(grower(image, believed, aspect)(marked(shape, click, 1)) >= 0)
    deep, high, _ = np.ptp(taken, 0) + 1
    assert 1 < len(taken) < 0.005 * believed.size
    assert abs(deep * aspect - high) <= aspect + 1


def test_a_volume_of_one_plane_grows_as_a_picture():
    image, _, objects = (array[8] for array in nuclei_volume(1))
    own = objects == np.bincount(objects.ravel())[1:].argmax() + 1
    marks = marked(own.shape, tuple(np.round(ndimage.center_of_mass(own)).astype(int)), 1)
    picture = grower(image, (objects > 0) & ~own, 1)(marks)
    assert_array_equal(
        grower(image[None], ((objects > 0) & ~own)[None], 3)(marks[None])[0], picture
    )
    assert (picture[own] == 1).mean() > 0.8
