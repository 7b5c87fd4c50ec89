"""Cells between walls reach to the middle of them."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import find_boundaries

import jsl_napari as jsl
from jsl_napari.backend.core.labels import Classes
from jsl_napari.backend.results.walls import with_walls


def tissue(seed, side=160):
    """Bright cells between dark walls: the image, its labels and its cells."""
    rng, seeds = np.random.default_rng(seed), np.zeros((side, side), int)
    places = np.indices((side // 32,) * 2).reshape(2, -1) * 32 + rng.integers(10, 22, (2, 1))
    seeds[*places + rng.integers(-6, 6, places.shape)] = np.arange(places.shape[1]) + 1
    cells = seeds[*ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1]]
    walls = ndimage.binary_dilation(find_boundaries(cells))
    image = ndimage.gaussian_filter(1.0 - walls, 0.8) + rng.normal(0, 0.05, walls.shape)
    return image.astype(np.float32), np.where(walls, 1, 2), cells


@pytest.fixture(scope="module")
def model():
    image, labels, _ = tissue(0)
    strokes = labels * (np.arange(len(labels)) % 20 == 5)[:, None]
    return jsl.train([image], [strokes], classes={1: "Cell wall", 2: "cell"}, rounds=4)


@pytest.mark.parametrize("voxel", [(1.0, 1.0), (3.0, 1.0, 1.0)])
def test_each_wall_pixel_goes_to_a_nearest_other_one(voxel):
    rng, shape = np.random.default_rng(0), (7, 30, 30)[-len(voxel) :]
    walls = rng.random(shape) > 0.01
    sources = np.arange(1, walls.size + 1).reshape(shape) * ~walls
    grown, distance = (
        with_walls(sources, walls, voxel),
        ndimage.distance_transform_edt(walls, voxel),
    )
    assert ((grown > 0) == (distance <= 8)).all()
    offsets = np.argwhere(grown) - np.transpose(np.unravel_index(grown[grown > 0] - 1, shape))
    assert np.linalg.norm(offsets * voxel, axis=1) == pytest.approx(distance[grown > 0])


def test_names_make_walls_in_micrographs_alone():
    classes = Classes((1, 2, 3, 4), ("Membranes", "wall", "nuclear membrane", "wall"))
    assert classes.with_roles({4: "object"}).walls(False).tolist() == [True, True, False, False]
    assert not classes.walls(True).any()


def test_cells_meet_in_the_wall_which_keeps_its_label(model):
    image, labels, cells = tissue(1)
    result = model.predict(image)
    assert model.roles == {1: "wall", 2: "object"}
    assert (result.labels == labels).mean() > 0.9
    assert result.instances.all()
    assert (result.object_labels == 2).all()
    shared = [np.bincount(result.instances[cells == cell]).max() for cell in np.unique(cells)]
    assert sum(shared) > 0.97 * cells.size
    assert (model.predict(image, tile=64).object_labels == 2).all()


def test_as_background_the_wall_belongs_to_no_cell(model):
    result = model.predict(tissue(1)[0])
    other = model.parameters.with_roles({1: "background"}).predict(result)
    assert ((other.instances > 0) == (other.labels == 2)).all()


def test_an_edit_of_a_cell_leaves_its_neighbours_as_they_were(model):
    result = model.predict(tissue(1)[0])
    before, on_wall = result.instances, tuple(np.argwhere(result.labels == 1)[500])
    edit = result.confirm(on_wall)
    assert edit.class_id == 2
    assert (model.predict(result, edits=[edit]).instances == before).all()
    deleted = model.predict(result, edits=[result.delete(on_wall)]).instances
    assert (deleted == before * (before != before[on_wall])).all()


def test_a_pin_on_all_of_a_cell_leaves_no_object_of_wall_alone(model):
    image, marks = tissue(1)[0], np.zeros((160, 160), int)
    marks[60:100, 60:100], marks[78:83, 78:83] = 1, 2
    result = model.predict(image, marks)
    inside = (result.instances == result.instances[80, 80]) & (result.labels == 2)
    pinned = model.predict(result, marks, edits=[jsl.pin(inside, 2)])
    assert ((pinned.instances == pinned.instances[80, 80]) == inside).all()
    assert (pinned.object_labels[pinned.instances > 0] == 2).all()
