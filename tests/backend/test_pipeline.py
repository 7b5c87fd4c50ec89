"""The whole model, from arrays to results."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.core.errors import JslError
from jsl_napari.synthetic import desk_scene


def assert_coherent(model, result, shape):
    ids = np.array(model.class_ids)
    assert result.labels.shape == result.instances.shape == shape
    np.testing.assert_allclose(result.probabilities.sum(0), 1, atol=1e-4)
    np.testing.assert_array_equal(result.labels, ids[result.probabilities.argmax(0)])
    for number in range(1, result.instances.max() + 1):
        assert len(np.unique(result.labels[result.instances == number])) == 1
    chances = [tiling.probability for tiling in result.tilings]
    assert sum(chances) == pytest.approx(1)
    assert (np.diff(chances) <= 1e-12).all()
    graph, used = result.graph, [frozenset(tiling.segments) for tiling in result.tilings]
    assert len(set(used)) == len(used)
    assert frozenset().union(*used) == set(range(len(result.bag)))
    for segments in map(list, used):
        assert graph[np.ix_(segments, segments)].sum() == len(segments) * (len(segments) - 1)
        assert not graph[segments].all(0).any()
    best = result.tilings[0]
    for segment, class_id in zip(best.segments, best.classes, strict=True):
        assert (best.labels[result.bag.mask(segment)] == class_id).all()
        np.testing.assert_array_equal(result.bag.compatible(segment), graph[segment])


@pytest.mark.parametrize("shape", [(96, 128), (300, 420)])
def test_touching_cells_are_kept_apart_in_one_zone_or_many(cell_model, cells, shape):
    image, labels, objects = cells(9, shape)
    result = cell_model.predict(image)
    assert_coherent(cell_model, result, shape)
    assert (result.labels == labels).mean() > 0.98
    assert abs(result.instances.max() - objects.max()) <= 0.1 * objects.max()
    assert len(result.bag) > objects.max()


def test_rounds_show_what_produced_the_answer(cell_model, cells):
    result = cell_model.predict(cells(9)[0], stage="brf")
    assert len(result.beliefs) == cell_model.settings.rounds
    for maps in result.beliefs:
        np.testing.assert_allclose(maps.b, expit(maps.F + maps.G), atol=1e-6)
    assert not result.beliefs[cell_model.settings.local_rounds - 1].G.any()
    last = result.beliefs[-1].b
    np.testing.assert_allclose(result.probabilities, last / last.sum(0), atol=1e-4)


def test_strokes_suffice_and_the_seed_decides_the_model(fit, cells, strokes):
    (image, labels, _), (other, truth, _) = cells(0), cells(1, gain=0.6)
    first, again, second = (
        fit([image], [strokes(labels)], settings={"seed": seed}).predict(other)
        for seed in (0, 0, 1)
    )
    assert (first.labels == truth).mean() > 0.97
    np.testing.assert_array_equal(first.probabilities, again.probabilities)
    assert (first.probabilities != second.probabilities).any()


def test_one_pixel_of_each_class_is_learned(fit, cells):
    image, labels, objects = cells(0)
    clicks = np.zeros_like(labels)
    clicks[2, 2], clicks[tuple(np.argwhere(objects == 1).mean(0).astype(int))] = 1, 300
    model = fit([image], [clicks])
    assert model.class_ids == (1, 300)
    assert (model.predict(image).labels == np.where(labels == 2, 300, 1)).mean() > 0.8


def test_noise_alone_holds_no_objects(cell_model, cells):
    assert cell_model.predict(cells(4, gain=0)[0]).instances.max() == 0


def test_brightness_alone_can_tell_classes_apart(fit):
    rng = np.random.default_rng(0)
    images = [rng.normal((60, 120)[i % 2], 5, (64, 64)).astype(np.uint8) for i in range(8)]
    model = fit(images[:6], [np.full((64, 64), 1 + i % 2) for i in range(6)])
    assert [(model.predict(images[i]).labels == i - 5).mean() > 0.99 for i in (6, 7)] == [True] * 2


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (1, 200), (200, 2), (64, 64)])
def test_odd_and_constant_images_work(cell_model, shape):
    assert_coherent(cell_model, cell_model.predict(np.full(shape, 20, np.uint8)), shape)


@pytest.mark.parametrize("shape", [(3, 3), (1, 200)])
@pytest.mark.parametrize("layout", ["scene", "field"])
def test_tiny_images_train(fit, shape, layout):
    image = np.linspace(0, 1, np.prod(shape)).reshape(shape)
    labels = (image > 0.5) + 1
    model = fit([image], [labels], settings={"layout": layout})
    assert (model.predict(image).labels == labels).mean() > 0.75


def test_pixel_types_and_bad_values_change_nothing_else(cell_model, cells):
    image = cells(9)[0]
    expected, damaged = cell_model.predict(image).labels, image / 255
    damaged[3, 3], damaged[90, 5] = np.nan, np.inf
    for same in (image.astype(np.uint16) * 257, image.astype(float), image.astype(int), damaged):
        np.testing.assert_array_equal(cell_model.predict(same).labels, expected)


def test_bad_input_says_why(fit, cell_model, cells):
    image, labels, _ = cells(0)
    with pytest.raises(JslError, match="at least two classes"):
        fit([image], [labels * (labels == 2)])
    with pytest.raises(JslError, match="as instances"):
        fit([image], [np.arange(image.size).reshape(image.shape) % 300])
    with pytest.raises(JslError, match="1 channel"):
        cell_model.predict(np.dstack([image] * 5))
    with pytest.raises(JslError, match="megapixels"):
        cell_model.predict(np.broadcast_to(np.uint8(0), (50_000, 50_000)))


def test_twenty_classes_of_objects_on_a_background(fit):
    palette = np.array(np.unravel_index(np.arange(1, 21), (3, 3, 3))).T * 110 + 15

    def scene(seed):
        rng, labels = np.random.default_rng(seed), np.zeros((100, 120), int)
        for place, class_id in enumerate(rng.permutation(20) + 1):
            y, x = np.array(divmod(place, 5)) * 23 + rng.integers(2, 7, 2)
            labels[y : y + 15, x : x + 15] = class_id
        colours = np.vstack([[70, 70, 70], palette])[labels] + rng.normal(0, 4, (100, 120, 3))
        return colours.clip(0, 255).astype(np.uint8), labels

    model = fit(*zip(*map(scene, range(6)), strict=True), unlabelled=None)
    image, labels = scene(9)
    result = model.predict(image)
    assert model.class_ids == tuple(range(21))
    assert (result.labels == labels).mean() > 0.95
    assert not result.instances[result.labels == 0].any()
    assert {d.class_id for d in result.detections if d.score > 0.5} == set(range(1, 21))


def test_supplied_masks_join_the_bag_exactly(cell_model, cells):
    masks = np.zeros((2, 96, 128), bool)
    masks[0, 10:50, 10:50] = masks[1, 30:70, 30:90] = True
    bag = cell_model.predict(cells(9)[0], masks=masks).bag
    supplied = [bag.mask(i) for i, source in enumerate(bag.sources) if source == "supplied"]
    assert sorted(m.tobytes() for m in supplied) == sorted(m.tobytes() for m in masks)


@pytest.fixture(scope="module")
def desks():
    return list(zip(*map(desk_scene, range(24)), strict=True))


def test_context_tells_a_mouse_from_its_look_alikes(fit, desks):
    model, right = fit(desks[0], desks[1], settings={"segments": 20}), 0
    for image, labels, _ in map(desk_scene, range(100, 110)):
        result = model.predict(image, stage="brf")
        top, left, bottom, end = next(d.box for d in result.detections if d.class_id == 4)
        right += labels[(top + bottom) // 2, (left + end) // 2] == 4
    assert right >= 8


def test_the_papers_schedule_with_patches_and_a_cascade(fit, desks):
    settings = {"schedule": "one", "networks": False, "patches": 60, "cascade": True, "rounds": 12}
    model = fit(desks[0][:9], desks[1][:9], settings=settings | {"segments": 20})
    assert all(step.updates(4).sum() <= 1 and step.network is None for step in model.field.rounds)
    image, labels, _ = desk_scene(100)
    result = model.predict(image, stage="brf")
    assert (result.labels[labels == 3] == 3).mean() > 0.5
    first, last = result.beliefs[0].rejected, result.beliefs[-1].rejected
    assert last.sum() > first.sum()
    assert (last >= first).all()
    ungated = replace(model.field, rounds=tuple(replace(r, gate=None) for r in model.field.rounds))
    odds = np.add(*Inference(ungated, result.evidence.features).maps())
    assert (odds.argmax(0) + 1 == result.labels).mean() > 0.98


@pytest.mark.parametrize(("share", "gain"), [(0.1, 1), (0.4, 1), (0.45, 0.7), (0.9, 1)])
def test_a_class_may_cover_more_or_less_than_half_of_an_image(fit, share, gain):
    def phases(share, seed):
        rng = np.random.default_rng(seed)
        bright = (rng.permutation(36) < 36 * share).reshape(6, 6).repeat(24, 0).repeat(24, 1)
        return 60 + 100 * bright + rng.normal(0, 5, bright.shape), bright + 1

    for shares in ([0.55], [0.4, 0.6]):
        images, labels = zip(*map(phases, shares, range(2)), strict=True)
        model = fit([image.astype(np.uint8) for image in images], labels, settings={"rounds": 2})
        image, truth = phases(share, 7)
        assert (model.predict((gain * image).astype(np.uint8)).labels == truth).mean() > 0.97


def test_one_short_stroke_in_the_middle_of_each_class_finds_the_borders(fit):
    rng = np.random.default_rng(3)
    bright = ndimage.gaussian_filter(rng.random((120, 160)), 5) > 0.505
    image = (900 * bright + rng.normal(300, 60, bright.shape)).astype(np.uint16)
    labels = np.zeros(bright.shape, int)
    for class_id, mask in enumerate((~bright, bright), 1):
        depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        labels[row - 1 : row + 2, column - 4 : column + 4] = class_id
    assert (fit([image], [labels]).predict(image).labels == 1 + bright).mean() > 0.95
