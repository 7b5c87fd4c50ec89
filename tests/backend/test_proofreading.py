"""Edits of one object leave all others alone, and ids last. Rules say which objects count."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.measure import regionprops
from skimage.segmentation import clear_border

import jsl_napari as jsl
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.corrections.edits import pinned, redraw
from jsl_napari.backend.results.counting import Counting, allowed, measures, without_holes
from jsl_napari.backend.results.proofreading import inherited_ids, with_pins


def middle(mask):
    return tuple(np.argwhere(mask).mean(0).round().astype(int))


def ids_in(objects):
    return {*np.unique(objects).tolist()} - {0}


@pytest.fixture(scope="module")
def model(cell_model):
    return jsl.Model(cell_model)


@pytest.mark.parametrize("painted", [False, True])
def test_an_edit_changes_its_own_object_and_no_other(model, cells, strokes, painted):
    image, labels, truth = cells(9)
    said = strokes(labels) if painted else None
    result, edits = model.predict(image, said), []

    def after(new, *touched):
        nonlocal result
        edits.extend(new)
        before, result = result.instances, model.predict(result, said, edits=edits)
        for id_ in ids_in(before) - {*touched}:
            assert_array_equal(result.instances == id_, before == id_)
        return before, result.instances

    points = [middle(truth == number) for number in (1, 3, 5, 7, 9)]
    cut, first, second, gone, drawn = (result.instances[point] for point in points)
    (y, x), count = points[0], result.instances.max()
    before, now = after(result.split([(y - 12, x), (y + 12, x)]), cut)
    assert_array_equal(np.isin(now, [cut, count + 1]), before == cut)
    assert ids_in(now) == ids_in(before) | {count + 1}

    before, now = after([result.merge(*points[1:3])], first, second)
    assert now[points[1]] in (first, second)
    assert_array_equal(now == now[points[1]], np.isin(before, [first, second]))

    before, now = after([result.delete(points[3])], gone)
    assert_array_equal(now, np.where(before == gone, 0, before))
    assert (result.labels[before == gone] == 1).all()

    smaller = ndimage.binary_erosion(now == drawn, iterations=2)
    before, now = after(result.redraw(smaller), drawn)
    assert_array_equal(now, np.where((before == drawn) > smaller, 0, before))
    assert_array_equal(result.labels, np.take(model.class_ids, result.probabilities.argmax(0)))


@pytest.mark.parametrize("tile", [None, 80])
def test_a_deleted_object_is_gone_with_its_corrections(model, cells, tile):
    image, labels, truth = cells(9)
    said = labels * (truth == 5)
    before = model.predict(image, said, tile=tile)
    point = middle(truth == 5)
    gone = before.instances == before.instances[point]
    after = model.predict(before, said, edits=[before.delete(point)], tile=tile)
    assert (after.labels[gone] == 1).all()
    assert_array_equal(after.instances > 0, (before.instances > 0) & ~gone)
    assert model.predict(before, said, edits=[jsl.pin(gone, 1)], tile=tile).labels[point] == 2


def test_a_click_leaves_the_objects_whose_labels_it_does_not_change(model, cells):
    image, labels, truth = cells(9)
    before, click = model.predict(image), np.zeros_like(labels)
    click[middle(truth == truth.max())] = 1
    after = model.predict(image, click)
    changed = ndimage.binary_dilation(after.labels != before.labels, iterations=3)
    kept = ids_in(before.instances) - ids_in(before.instances[changed])
    assert 0 < len(kept) < before.instances.max()
    for id_ in kept:
        assert_array_equal(after.instances == id_, before.instances == id_)


@pytest.mark.parametrize("depth", [(), (12,)])
def test_a_pin_leaves_no_rim_but_leaves_the_other_half_of_a_clump(depth):
    before = np.zeros((*depth, 30, 80), np.int32)
    before[..., 5:17, 5:17], before[..., 5:17, 30:54] = 1, 2
    masks = np.zeros((3, *before.shape), bool)
    masks[0, ..., 4:18, 6:18] = masks[1, ..., 5:17, 30:41] = masks[2, ..., 4:18, 7:19] = True
    edits = [jsl.pin(mask, 2) for mask in masks]
    pins = pinned(edits, np.full(before.shape, -1))[1]
    after = with_pins(before, pins, edits, np.ones(before.shape, bool), 10, 1.0)
    assert_array_equal(after, 1 * masks[2] + 3 * masks[1] + 2 * ((before == 2) > masks[1]))


def test_redrawing_one_plane_keeps_the_others():
    objects, mask = np.zeros((2, 5, 12, 12), int)
    objects[1:4, 2:8, 2:8], mask[2, 4:10, 4:10] = 1, 1
    lost, new = redraw(objects, objects + 1, mask, [1], axis=0)
    assert_array_equal(new.region.full(mask.shape), [*objects[:2], mask[2], *objects[3:]])
    assert (lost.class_id, new.class_id, lost.region.mask.sum()) == (1, 2, 36 - 16)


def test_ids_last_through_a_retraining(model, cells, quick):
    image, labels, truth = cells(9)
    y, x = middle(truth == 1)
    edits = model.predict(image).split([(y - 12, x), (y + 12, x)])
    before = model.predict(image, edits=edits)
    retrained = jsl.train([image], [labels], instances=[truth], **quick)
    after = retrained.predict(before, edits=edits)
    points = [(y, x - 4), (y, x + 4), *(middle(truth == n) for n in range(2, truth.max() + 1))]
    same = [after.instances[point] == before.instances[point] != 0 for point in points]
    assert all(same[:2])
    assert np.mean(same) > 0.8


def test_the_best_fit_inherits_an_id_and_no_id_is_given_twice():
    earlier, objects = np.array([[7, 7, 7, 7, 0, 2, 2, 0, 0], [1, 2, 2, 2, 0, 3, 3, 4, 7]])
    assert inherited_ids(objects, earlier)[objects].tolist() == [8, 7, 7, 7, 0, 2, 2, 9, 10]
    assert inherited_ids(objects, earlier, True)[objects].tolist() == [1, 7, 7, 7, 0, 2, 2, 4, 8]


@pytest.mark.parametrize("shape", [(40, 50), (12, 20, 24)])
def test_rules_agree_with_scikit_image(shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1)
    objects = ndimage.label(noise > 1.2 * noise.std())[0]
    rows = measures(objects, None, Counting(pixel=0.5))

    def kept(**rules):
        return ids_in(objects * allowed(ObjectRules(**rules), rows)[objects])

    sized = {own.label for own in regionprops(objects) if 4 <= own.area <= 12}
    assert kept(min_size=2, max_size=6) == sized != set()
    assert kept(border="drop") == ids_in(clear_border(objects)) != set()
    padded = np.pad(objects, [(1, 1)] * (len(shape) - 2) + [(0, 0)] * 2)
    assert kept(border="drop-xy") == ids_in(clear_border(padded))


@pytest.mark.parametrize("axes", [2, 3])
def test_holes_are_filled_but_for_objects_and_marks_in_them(axes):
    radius = np.abs(np.indices((15,) * axes) - 7).max(0)
    objects, none = np.select([radius == 6, radius == 1], [1, 2]), radius < 0
    filled, labels = without_holes(objects, objects + 3, radius == 3, none)
    assert_array_equal(filled, np.select([radius <= 1, radius == 3, radius <= 6], [2, 0, 1]))
    assert_array_equal(labels, filled + 3)
    assert_array_equal(without_holes(objects, objects, none, objects > 0)[0], objects)


def test_roles_and_rules_are_kept_and_need_no_retraining(model, cells, quick, tmp_path):
    image, labels, _ = cells(9)
    plain = model.predict(image)
    sizes = np.bincount(plain.instances.ravel())
    least = np.median(sizes[1:])
    model.with_rules(min_size=least / 4).with_rules(holes="fill").save(tmp_path / "m")
    ruled = jsl.load(tmp_path / "m")
    assert ruled.rules == ObjectRules(least / 4, holes="fill")
    assert_array_equal(ruled.predict(image).instances, plain.instances)
    small = ruled.predict(image, spacing=(0.5, 0.5)).instances
    assert_array_equal(small, plain.instances * (sizes >= least)[plain.instances])
    assert jsl.train([image], [labels], start=ruled).rules == ruled.rules

    swapped = model.with_rules({"ground": "object", 2: "wall"})
    assert (model.roles, swapped.roles) == (
        {1: "background", 2: "object"},
        {1: "object", 2: "wall"},
    )
    result = swapped.predict(plain)
    assert {*result.object_labels[result.instances > 0].tolist()} == {1}
    trained = jsl.train([image], [labels], roles={1: "object"}, **quick)
    assert trained.roles[1] == "object"
    with pytest.raises(jsl.JslError, match="role of background"):
        trained.with_rules({2: "object"}).predict(image).delete((1, 1))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"roles": {"nucleus": "wall"}}, "no class nucleus. The classes are 1 ground, 2 cell"),
        ({"roles": {1: "stuff"}}, "object or wall or background"),
        ({"roles": ["cell"]}, "maps classes"),
        ({"min_size": -1}, "from 0 up"),
        ({"min_size": "5"}, "from 0 up"),
        ({"min_size": 9, "max_size": 8}, "at least min_size"),
        ({"border": True}, "keep or drop"),
    ],
)
def test_bad_rules_are_refused(model, given, message):
    with pytest.raises(jsl.JslError, match=message):
        model.with_rules(**given)


def test_filling_holes_changes_the_labels_too(model, cells):
    image = cells(9)[0] // 8 + 18
    radius = np.hypot(*(np.indices(image.shape) - 48))
    image[(radius > 6) & (radius < 20)] = 140
    ring = replace(model.parameters, rules=ObjectRules(holes="fill")).predict(image, stage="brf")
    assert (ring.bare.labels[48, 48], ring.labels[48, 48]) == (1, 2)
    assert ring.instances[48, 48] == ring.instances[48, 60] > ring.bare.instances[48, 48]
