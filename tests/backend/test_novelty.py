from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import jsl_napari as jsl
from jsl_napari.backend.features.filters import scale_space
from jsl_napari.backend.features.novelty import Novelty, _Columns
from jsl_napari.backend.features.regions import region_features
from jsl_napari.synthetic import desk_scene


def fibres(seed, shape=(96, 128)):
    """Another kind of specimen: a dense, wavy texture."""
    waves = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), (1.5, 5))
    return (100 + 35 * waves / waves.std()).clip(0, 255).astype(np.uint8)


def test_only_another_specimen_is_unfamiliar(cell_model, cells):
    for seed in range(10, 13):
        assert cell_model.predict(cells(seed)[0], stage="brf").unfamiliar is False
        assert cell_model.predict(fibres(seed), stage="brf").unfamiliar is True


def test_two_short_strokes_on_one_image_are_enough(fit, cells, quick):
    image, labels, _ = cells(0)
    few = np.zeros_like(labels)
    few[2, 5:25], few[19, 15:25] = 1, labels[19, 15:25]
    model = fit([image], [few], settings=quick)
    seen = [model.predict(own, stage="brf").unfamiliar for own in (image, cells(7)[0], fibres(0))]
    assert seen == [False, False, True]


@pytest.mark.parametrize("noise", [0, 4, 12])
def test_empty_image_is_familiar(cell_model, noise):
    empty = np.random.default_rng(0).normal(20, noise, (96, 128)).clip(0).astype(np.uint8)
    assert not cell_model.predict(empty, stage="brf").unfamiliar


def test_image_with_few_objects_is_familiar(cell_model, cells):
    image = np.random.default_rng(0).normal(20, 4, (96, 128)).clip(0).astype(np.uint8)
    image[:35, :45] = cells(9)[0][:35, :45]
    assert not cell_model.predict(image, stage="brf").unfamiliar


def test_faint_specimen_is_not_taken_for_an_empty_image(cell_model):
    faint = np.float32(20 + (fibres(0) - 100.0) / 35)
    assert cell_model.predict(faint, stage="brf").novelty.structured > 100


def test_grey_image_is_unfamiliar_to_a_colour_model(small_model, scene):
    image = scene(9)[0]
    assert not small_model.predict(image, stage="brf").unfamiliar
    assert small_model.predict(image[..., 1], stage="brf").unfamiliar


def test_grey_image_is_familiar_if_the_colour_images_were_grey(fit, cells, quick):
    model = fit([np.dstack([cells(0)[0]] * 3)], [cells(0)[1]], settings=quick)
    assert not model.predict(cells(5)[0], stage="brf").unfamiliar


def test_adapting_makes_an_image_familiar_and_forgets_none(fit, cell_model, cells):
    labels = np.zeros((96, 128), int)
    labels[40, 10:60] = 1
    model = fit([fibres(0)], [labels], start=cell_model)
    assert not model.predict(fibres(1), stage="brf").unfamiliar
    assert not model.predict(cells(10)[0], stage="brf").unfamiliar


@pytest.mark.parametrize("version", [1, 2])
def test_stored_models_know_their_specimen(version):
    stored = Path(__file__).parents[1] / "data" / f"model-{version}"
    model, own = jsl.load(stored.with_suffix(".jsl")), np.load(stored.with_suffix(".npz"))["image"]
    assert not model.predict(own, stage="brf").unfamiliar
    assert model.predict(fibres(0), stage="brf").unfamiliar


def test_bundled_models_know_their_scenes():
    desk = desk_scene(5)[0]
    assert not jsl.load("desk").predict(desk, stage="brf").unfamiliar
    assert jsl.load("outdoor").predict(desk, stage="brf").unfamiliar


def test_parts_count_by_how_much_they_show(cell_model, cells):
    known, other, empty = (
        cell_model.predict(image, stage="brf").novelty
        for image in (cells(10)[0], fibres(0), np.full((96, 128), 20, np.uint8))
    )
    assert sum([other, *[empty] * 5], Novelty()).unfamiliar
    assert not sum([other, *[known] * 20], Novelty()).unfamiliar
    assert not Novelty().unfamiliar


@pytest.mark.parametrize(("planes", "colours"), [(1, 0), (2, 0), (1, 2), (4, 0)])
def test_columns_are_those_of_the_region_features(planes, colours):
    ramp = np.tile(np.arange(256, dtype=np.float32) / 100, (64, 1))
    structure, colour = [ramp] * planes, [np.full_like(ramp, 0.25)] * colours
    nodes = region_features(structure, [*map(scale_space, structure)], colour, False, True)
    node, columns = nodes[4, 16], _Columns(planes + colours)
    assert columns.compared.max() == len(node) - 1
    assert node[columns.colour] == pytest.approx([0.25] * 3 * colours)
    assert np.exp(node[columns.fine]) == pytest.approx(0.024, rel=0.01)
    assert np.exp(node[columns.coarse]) == pytest.approx(0.044, rel=0.01)
