"""The grain of objects: necks, specks, and what outlined objects teach."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import disk

import jsl_napari as jsl
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.examples import Example
from jsl_napari.backend.segments.grain import Grain, learn_grain

THINGS = np.array([False, True])


def dumbbells():
    """Beliefs in twelve pairs of discs that overlap, and the number of each pair."""
    pairs = np.zeros((120, 200), int)
    for number, (row, column) in enumerate(np.ndindex(4, 3), 1):
        for side in (0, 17):
            pairs[disk((15 + 30 * row, 20 + 60 * column + side), 11)] = number
    return np.float32([pairs == 0, pairs > 0]), pairs


def count(grain, beliefs):
    return grain.components(beliefs, THINGS, 1).parts.max()


def test_outlined_objects_decide_whether_lobes_are_one_object():
    beliefs, pairs = dumbbells()
    assert count(learn_grain([beliefs], [None], THINGS, False, 1), beliefs) == 24
    assert count(learn_grain([beliefs], [pairs * (pairs < 7)], THINGS, False, 1), beliefs) == 12
    assert count(learn_grain([beliefs], [pairs * (pairs < 2)], THINGS, False, 1), beliefs) == 24


def test_cells_between_walls_keep_their_waists_but_part_at_a_gap():
    beliefs, _ = dumbbells()
    grain = learn_grain([beliefs], [None], THINGS, True, 1)
    assert count(grain, beliefs) == 12
    cells = np.ones((40, 81), np.float32)
    cells[:18, 40] = cells[22:, 40] = cells[[0, -1]] = cells[:, [0, -1]] = 0
    parts = grain.components(np.array([1 - cells, cells]), THINGS, 1).parts
    assert parts[20, 20] != parts[20, 60]


def test_a_speck_is_both_small_and_doubtful():
    grain = Grain(np.full(2, 0.8), np.array([0, 0.95]), np.array([0, 400]))
    areas, beliefs = np.array([30, 30, 400, 30]), np.array([0.6, 0.95, 0.6, 0.6])
    assert grain.specks(np.array([1, 1, 1, 0]), areas, beliefs).tolist() == [True] + [False] * 3


def test_a_rim_is_unlabelled_unless_it_is_all_of_its_object():
    objects = np.zeros((20, 20), np.int32)
    objects[2:12, 2:12], objects[16:18, 2:12] = 1, 2
    labels = np.where(objects, 1, -1).astype(np.int8)
    kept = Example(0, None, Box.whole((20, 20)), labels, objects).without_rims(objects).labels == 1
    core = ndimage.binary_erosion(objects == 1, np.ones((5, 5)))
    np.testing.assert_array_equal(kept, core | (objects == 2))


@pytest.mark.parametrize("outlined", [0, 2])
def test_a_few_outlines_beside_strokes_lose_no_objects(cells, quick, outlined):
    image, labels, objects = cells(0)
    outlines, strokes = objects * (objects <= outlined), np.zeros_like(labels)
    strokes[::9], strokes[outlines > 0] = labels[::9], labels[outlines > 0]
    model = jsl.train([image], [strokes], instances=[outlines], **quick)
    image, _, objects = cells(5)
    found = model.predict(image).instances
    assert len(np.unique(found)) == pytest.approx(len(np.unique(objects)), abs=1)


def test_an_image_full_of_small_faint_objects_keeps_them_but_not_noise_beside_large_ones():
    grain = Grain(np.zeros(2), np.array([0.95, 0.95]), np.array([0, 5000]))
    kinds, faint = np.ones(30, int), np.full(30, 0.6)
    assert not grain.specks(kinds, np.full(30, 200), faint).any()
    assert grain.specks(kinds[:5], np.full(5, 200), faint[:5]).all()
    assert grain.specks(kinds, np.r_[5000, 5000, np.full(28, 200)], faint)[2:].all()


def test_in_scenes_a_class_whose_labelled_things_are_small_keeps_small_ones():
    believed, strokes = np.zeros((200, 200), np.int8), np.full((200, 200), -1, np.int8)
    believed[10:20, 10:15], believed[50:150, 50:150], believed[180:183, 10:13] = 1, 2, 2
    strokes[15, 12], strokes[100, 100] = 1, 2
    grain = Grain.of_scenes(3, [believed], [strokes])
    assert grain.specks(np.array([1, 2]), np.full(2, 50), np.full(2, 0.6)).tolist() == [False, True]
