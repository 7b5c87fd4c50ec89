"""A true click changes its own object and does no harm. Edits that leave nothing, or do not fit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.draw import disk

import jsl_napari as jsl
from jsl_napari.backend.chunks import plan
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.corrections.edits import ban, pin
from jsl_napari.backend.corrections.growing import Grower
from jsl_napari.backend.corrections.outline import outlined


@pytest.fixture(scope="module")
def model(fit, cells, strokes):
    images, labels, _ = zip(*map(cells, range(3)), strict=True)
    return fit(images, [*map(strokes, labels)])


def clicked(shape, *clicks):
    corrections = np.zeros(shape, int)
    for pixel, class_id in clicks:
        corrections[pixel] = class_id
    return corrections


@pytest.mark.parametrize("stage", ["brf", "jsl"])
@pytest.mark.parametrize("brightness", [8, 16])
def test_a_click_on_a_faint_cell_changes_that_cell_alone(model, cells, stage, brightness):
    image, cell = cells(9)[0], np.zeros((96, 128), bool)
    image[40:] = np.random.default_rng(0).normal(20, 4, (56, 128)).clip(0)
    cell[disk((70, 60), 10)] = True
    image = image + ndimage.gaussian_filter(brightness * 1.0 * cell, 1).round().astype(np.uint8)
    before = model.predict(image, stage=stage)
    after = model.predict(before, clicked(cell.shape, ((69, 61), 2)), stage)
    assert (before.labels[cell] == 2).mean() < 0.2 < 0.7 < (after.labels[cell] == 2).mean()
    far = ~ndimage.binary_dilation(cell, iterations=4)
    assert_array_equal(after.probabilities[:, far], before.probabilities[:, far])
    why = after.explain(20, 20)
    assert sum(part.value for part in why.parts) == pytest.approx(why.lead, abs=1e-2)


@pytest.mark.parametrize("centre", [(70, 60), (70, 3), (93, 60)])
@pytest.mark.parametrize("offset", [(0, 0), (-6, 3)])
def test_a_cell_as_faint_as_the_noise_is_found_off_its_middle_and_at_the_frame(
    model, cells, centre, offset
):
    image, cell = cells(9)[0], np.zeros((96, 128), bool)
    cell[disk(centre, 13, shape=cell.shape)] = True
    image[40:] = np.random.default_rng(1).normal(20 + 6 * cell[40:], 4).round().clip(0)
    before = model.predict(image)
    after = model.predict(before, clicked(cell.shape, (tuple(np.add(centre, offset)), 2)))
    assert (before.labels[cell] == 2).mean() < 0.2 < 0.7 < (after.labels[cell] == 2).mean()
    far = ~ndimage.binary_dilation(cell, iterations=5)
    assert_array_equal(after.labels[far], before.labels[far])


def test_a_click_of_background_removes_a_false_cell_alone(model, cells):
    image, cell = cells(9)[0], np.zeros((96, 128), bool)
    cell[disk((70, 60), 9)] = True
    image[40:] = 20 + ndimage.gaussian_filter(120.0 * cell, 1)[40:]
    before = model.predict(image)
    after = model.predict(before, clicked(cell.shape, ((69, 61), 1)))
    assert (after.labels[cell] == 2).mean() < 0.1 < 0.9 < (before.labels[cell] == 2).mean()
    assert_array_equal(after.labels[:50], before.labels[:50])


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 40, 1), (40, 40, 3)])
def test_a_blank_image_has_no_outline(shape):
    for background in np.ones(shape[:2], bool), np.zeros(shape[:2], bool):
        assert not len(outlined(np.zeros(shape, np.float32), background, (0, 0))[0])


def test_a_click_deep_in_a_wrong_patch_takes_it_whole_and_no_other():
    odds = np.full((200, 300), -2.0, np.float32)
    odds[30:90, 30:100] = odds[120:180, 30:100] = odds[20:180:8, 150:280] = 1
    odds = np.stack([-odds, odds])
    looks = np.random.default_rng(0).normal(0, 1, (200, 300, 1)).astype(np.float32)
    marks = np.full((200, 300), -1, np.int8)
    marks[60, 65] = 0
    taken = Grower(looks, odds, 1 / (1 + np.exp(-odds)), False)(marks) == 0
    assert taken.sum() == taken[30:90, 30:100].sum() > 0.9 * 60 * 70


def test_a_click_on_a_right_pixel_changes_no_label(model, cells):
    before = model.predict(cells(9, gain=0.5)[0])
    for pixel in map(tuple, np.random.default_rng(0).integers(96, size=(5, 2))):
        after = model.predict(before, clicked((96, 128), (pixel, before.labels[pixel])))
        assert_array_equal(after.labels, before.labels)


def test_a_second_click_takes_back_what_the_first_took_too_much(model, cells):
    image = cells(9)[0]
    image[40:] = 20
    image[60:80, 45:75] = 40
    after = model.predict(image, clicked(image.shape, ((70, 55), 2), ((70, 70), 1)))
    assert (after.labels[64:76, 49:60] == 2).all()
    assert (after.labels[60:80, 65:75] == 1).all()


def test_no_true_click_adds_a_tenth_to_the_wrong_pixels(model, cells):
    image, labels, _ = cells(7, gain=0.4)
    truth, before = ndimage.grey_dilation(labels, 2), model.predict(image)
    wrong, ratios = np.argwhere(before.labels != truth), []
    for pixel in map(tuple, np.random.default_rng(0).choice(wrong, 20)):
        after = model.predict(before, clicked(truth.shape, (pixel, truth[pixel])))
        ratios.append((after.labels != truth).sum() / len(wrong))
    assert max(ratios) <= 1.1
    assert np.mean(ratios) < 1


@pytest.fixture(scope="module")
def all_banned(model, cells):
    image, edits = cells(9)[0][5:35, 5:45], []
    result = model.predict(image)
    while len(result.bag):
        edits += [ban(result.bag.mask(i)) for i in range(len(result.bag))]
        result = model.predict(result, edits=edits)
    return result, model.predict(image, edits=edits), model.predict(image, stage="brf")


def test_with_every_segment_banned_there_is_one_empty_tiling(all_banned):
    *results, beliefs = all_banned
    for result in results:
        (best,) = result.tilings
        for tiling in (best, result.tilings.sample(0)):
            assert (len(tiling.segments), tiling.score, tiling.segment_map.any()) == (0, 0, False)
            assert_array_equal(tiling.labels, beliefs.labels)
        assert best.probability == 1
        assert not any(any(group.values()) for group in best.terms.values())
        assert_array_equal(result.labels, beliefs.labels)
        pairs = np.unique([result.instances.ravel(), beliefs.instances.ravel()], axis=1)
        assert {len(np.unique(ids)) for ids in pairs} == {pairs.shape[1]}  # But for their ids.
        assert result.explain(15, 15).winner.segment is None
        assert (result.graph.shape, result.bag.marginals.shape) == ((0, 0), (0, 2))
        assert len(result.accept_all(0)) == 2 <= len(result.accept_all())


@pytest.mark.parametrize("shape", [(50, 60), (96, 129), (128, 96)])
@pytest.mark.parametrize("make", [ban, lambda mask: pin(mask, 2)])
def test_an_edit_of_another_shape_is_refused(model, small_model, cells, shape, make):
    (image, labels, _), mask = cells(9), np.zeros(shape, bool)
    mask[5:9, 5:9] = True
    edits, tiled, colour = [make(mask)], plan(model, image, side=48), np.dstack([image] * 3)
    calls = (
        lambda: model.predict(image, edits=edits),
        lambda: finish(tiled.labelling(model, tiled.chunks[-1], image, edits=edits)),
        lambda: jsl.train([image], [labels], edits=[edits]),
        lambda: small_model.predict(np.stack([colour] * 2), axes="ZYXS", edits={1: edits}).labels,
    )
    for call in calls:
        with pytest.raises(
            JslError, match=f"is {shape[0]} x {shape[1]}, but the image is 96 x 128"
        ):
            call()
