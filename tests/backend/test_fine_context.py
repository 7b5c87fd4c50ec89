"""Thorough training, and the message between pixels that it learns."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import line

import jsl_napari as jsl
from jsl_napari.backend.brf.fine_context import ImagePlanes, with_detail
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.numerics.loss import logistic
from jsl_napari.backend.training import thorough
from jsl_napari.backend.training.self_training import aligning_bias


def train(images, labels, steps, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thorough, "STEPS", steps)
        return jsl.train(images, labels, effort="thorough", rounds=3, segments=30, **options)


def broken_lines(seed, side=160):
    """Straight lines, which the image shows with gaps: image, labels 1 and 2, and the gaps."""
    rng, lines = np.random.default_rng(seed), np.zeros((side, side), bool)
    for n, (start, stop) in enumerate(rng.integers(side, size=(8, 2))):
        lines[line(0, start, side - 1, stop)[:: (-1) ** n]] = True
    lines = ndimage.binary_dilation(lines)
    gaps = ndimage.binary_dilation(rng.random(lines.shape) < 0.005, iterations=5)
    return (lines & ~gaps) + rng.normal(0, 0.1, lines.shape), lines + 1, lines & gaps


@pytest.fixture(scope="module")
def model(cells, strokes):
    image, labels, _ = cells(0)
    return train([image], [strokes(labels)], 60)


@pytest.fixture(scope="module")
def message(model):
    return model.parameters.field.rounds[-1].fine


def test_it_closes_gaps_in_lines():
    images, labels, _ = zip(*map(broken_lines, range(3)), strict=True)
    trained, (image, truth, gaps) = train(images, labels, 320).parameters, broken_lines(9)
    inference = Inference(trained.field, trained.extractor(image))
    before, after = (np.add(*inference.maps(t)).argmax(0) + 1 != truth for t in (-2, -1))
    assert after[gaps].mean() < 0.7 * before[gaps].mean()
    assert after.mean() < 0.9 * before.mean()


def test_message_is_part_of_the_context(model, cells):
    trained, (image, labels, _) = model.parameters, cells(1)
    inference = Inference(trained.field, trained.extractor(image))
    (F_before, G_before), (F, G) = inference.maps(-2), inference.maps()
    assert np.array_equal(F, F_before)
    assert np.abs(G - G_before).max() > 0.1
    assert logistic(inference.odds()) == pytest.approx(logistic(F + G), abs=1e-5)
    assert (model.predict(image).labels == labels).mean() > 0.95
    assert len(model.report.loss) == len(trained.field.rounds)


def test_seed_fixes_the_model_whatever_the_threads(model, cells, strokes, tmp_path, monkeypatch):
    monkeypatch.setattr(thorough, "in_threads", map)
    image, labels, _ = cells(0)
    train([image], [strokes(labels)], 60).save(tmp_path / "alone")
    model.save(tmp_path / "threads")
    assert (tmp_path / "alone").read_bytes() == (tmp_path / "threads").read_bytes()


def test_saved_model_gives_the_same_probabilities(model, cells, tmp_path):
    model.save(tmp_path / "m")
    results = [own.predict(cells(1)[0]) for own in (model, jsl.load(tmp_path / "m"))]
    assert np.array_equal(*(own.probabilities for own in results))


def test_parts_that_do_not_fit_are_refused(message):
    other = replace(message.planes, indices=(0, 1), mean=np.zeros(4), spread=np.ones(4))
    for change in ({"planes": other}, {"networks": ()}, {"held_out": ()}, {"step": np.nan}):
        with pytest.raises(ValueError, match="do not fit"):
            replace(message, **change)


def test_chunk_agrees_with_the_whole_and_later_classes_are_left_out(model, message, cells):
    features = model.parameters.extractor(cells(2, (125, 300))[0])
    odds = np.random.default_rng(0).normal(0, 3, (3, *features.shape)).astype(np.float32)
    whole, box = message(features, odds[:2], None), Box.between((0, 72), features.shape)
    chunk = message(features.within(box), odds[:, *box], None)
    assert chunk[..., 96:] == pytest.approx(whole[..., 72 + 96 :], abs=1e-3)


def test_each_fold_is_answered_by_its_own_network(model, message, cells):
    features = model.parameters.extractor(cells(2)[0])
    odds = np.zeros((2, *features.shape), np.float32)
    folds = np.random.default_rng(0).integers(3, size=features.nodes.shape[:2])
    held_out, at_pixels = message(features, odds, folds), folds.repeat(8, 0).repeat(8, 1)
    for fold, member in enumerate(message.held_out):
        alone = replace(message, networks=(member,))(features, odds, None)
        assert np.array_equal(held_out[:, at_pixels == fold], alone[:, at_pixels == fold])


def test_held_out_networks_do_not_see_their_folds_labels(cells, monkeypatch):
    """With other labels in one fold, its network is the same, and the others are not."""
    learn, members = thorough.learn_fine_context, []
    gather = thorough.gather_pool

    def mislabelled(*arguments):
        pool = yield from gather(*arguments)
        own = np.flatnonzero(pool.folds == 0)
        pool.labels[own] = pool.labels[own[::-1]]
        return pool

    def twice(*arguments):
        for pool in (gather, mislabelled):
            monkeypatch.setattr(thorough, "gather_pool", pool)
            field, change = yield from learn(*arguments)
            members.append([own.layers[0].weights for own in field.rounds[-1].fine.held_out])
        return field, change

    monkeypatch.setattr("jsl_napari.backend.training.brf_stage.learn_fine_context", twice)
    monkeypatch.setattr(thorough, "choose_step", lambda *_, usual: usual)
    image, labels, _ = cells(0, (96, 288))
    train([image], [labels], 20)
    assert [*map(np.array_equal, *members)] == [True, False, False]


@pytest.mark.parametrize(
    ("strokes_held", "sign", "least", "most"), [(60, 1, 0.7, 1), (1, -1, 0.3, 0.6), (60, -1, 0, 0)]
)
def test_step_follows_many_strokes_and_not_a_few(strokes_held, sign, least, most):
    rng, units = np.random.default_rng(0), np.arange(strokes_held).repeat(50)
    y = np.eye(2)[rng.integers(2, size=len(units))]
    odds = (2 * y - 1) * rng.normal(1, 1, (len(y), 1))
    change = sign * (2 * y - 1)
    assert least <= thorough.choose_step(odds, change, y, np.ones(len(y)), units, 0.7) <= most


def test_round_has_no_message_at_a_step_of_zero(cells, strokes, monkeypatch):
    monkeypatch.setattr(thorough, "choose_step", lambda *_, usual: 0.0)
    image, labels, _ = cells(0)
    rounds = train([image], [strokes(labels)], 8).parameters.field.rounds
    assert (len(rounds), rounds[-1].description) == (4, "nothing new")


def test_bias_gives_each_class_its_share():
    scores, shares = np.random.default_rng(0).normal(0, 4, (3, 9000)), np.array([0.7, 0.28, 0.02])
    chosen = (scores + aligning_bias(scores, shares)[:, None]).argmax(0)
    assert np.bincount(chosen) / 9000 == pytest.approx(shares, abs=0.01)


def test_of_many_channels_those_that_tell_the_classes_apart_are_read():
    image = np.random.default_rng(0).standard_normal((40, 40, 20), np.float32)
    image[20:, :, 17] += 2
    planes = ImagePlanes.learn(with_detail(image).reshape(1600, -1), np.arange(1600) // 800)
    assert (len(planes.indices), 17 in planes.indices) == (8, True)
    assert planes(image).mean((0, 1)) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(("shape", "layout"), [((4, 6), "field"), ((40, 24, 3), "scene")])
def test_tiny_images(shape, layout):
    labels = 1 + (np.indices(shape[:2])[1] >= shape[1] // 2)
    image = np.broadcast_to(labels.reshape(*shape[:2], *[1][: len(shape) - 2]), shape) * 80.0
    model = train([image], [labels], 8, layout=layout)
    assert (model.predict(image).labels == labels).mean() > 0.8


def test_strokes_that_cannot_be_held_out_get_the_usual_step(cells):
    image, labels, _ = cells(0)
    painted = np.zeros_like(labels)
    painted[2, 2:9], painted[20, 18:23] = 1, 2
    assert train([image], [painted], 8).parameters.field.rounds[-1].fine.step == 0.7
