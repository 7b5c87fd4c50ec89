"""napari's own File > Open and File > Save, through our readers and writers."""

import shutil

import numpy as np
import pytest
from napari.components import ViewerModel
from npe2 import PluginManager
from numpy.testing import assert_array_equal

from jsl_napari.files.images.opening import open_image

PLACE = {"scale": (2, 0.25, 0.5), "units": ("micrometer",) * 3}
LABELS = np.random.default_rng(0).choice([0, 2, 300], (3, 12, 17)).astype(np.uint16)


@pytest.fixture(autouse=True)
def plugins():
    PluginManager.instance().discover()


def test_pictures_are_left_to_napari(tmp_path):
    for name in ("a.png", "a.jpg", "a.tif", "a.csv"):
        readers = PluginManager.instance().iter_compatible_readers(str(tmp_path / name))
        assert "jsl-napari" not in [reader.plugin_name for reader in readers]


@pytest.mark.parametrize("name", ["a.ome.tif", "a.geojson", "a.json"])
def test_labels_come_back_with_names_and_scale(tmp_path, name):
    viewer, features = ViewerModel(), {"index": [2, 300], "class": ["cat", "dog"]}
    viewer.add_labels(LABELS, features=features, **PLACE).save(str(tmp_path / name))
    (layer,) = viewer.open(tmp_path / name, plugin="jsl-napari")
    assert_array_equal(np.asarray(layer.data), LABELS)
    assert layer.features.to_dict("list") == features
    assert (tuple(layer.scale), tuple(map(str, layer.units))) == tuple(PLACE.values())


@pytest.mark.parametrize(
    ("shape", "options", "layers"),
    [
        ((3, 12, 17), {}, 1),
        ((3, 12, 17), {"axis_labels": "CYX"}, 3),
        ((3, 12, 17, 3), {"rgb": True}, 1),
    ],
)
def test_images_come_back_with_their_scale(tmp_path, shape, options, layers):
    viewer, pixels = ViewerModel(), np.random.default_rng(0).integers(0, 999, shape, np.uint16)
    viewer.add_image(pixels, **options, **PLACE).save(str(tmp_path / "a.ome.tif"))
    opened = viewer.open(tmp_path / "a.ome.tif", plugin="jsl-napari")
    assert [tuple(layer.scale[-2:]) for layer in opened] == [(0.25, 0.5)] * layers
    assert_array_equal(np.squeeze([np.asarray(layer.data) for layer in opened]), pixels)


def test_type_that_ome_lacks_is_saved_all_the_same(tmp_path):
    ViewerModel().add_image(LABELS.astype(np.int64), **PLACE).save(str(tmp_path / "a.ome.tif"))
    assert open_image(tmp_path / "a.ome.tif").scale.pixel == (0.25, 0.5)


def test_models_projects_and_inputs(user, tmp_path, scene, model_file):
    viewer, image = user.viewer, tmp_path / "a.ome.tif"
    ViewerModel().add_image(scene(0)[0], rgb=True).save(str(image))
    viewer.open(image, plugin="jsl-napari")
    viewer.open(model_file, plugin="jsl-napari")
    user.wait()
    assert (user.session.result.labels == scene(0)[1]).mean() > 0.9
    with pytest.warns(UserWarning, match="No data written"):  # How napari reports a refusal.
        ViewerModel().add_labels(LABELS).save(str(image))
    assert open_image(image).channels == 3

    user.controller.opener.save_as(tmp_path / "first")
    user.wait()
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    first = user.session.project
    viewer.open(tmp_path / "second", plugin="jsl-napari")
    user.wait()
    assert user.session.project is not first
    assert list(user.images) == ["a.ome.tif"]


def test_the_volume_sample_opens_to_scale_and_ready_to_paint(user):
    (layer,) = user.viewer.open_sample("jsl-napari", "nuclei")
    user.wait()
    assert (user.session.picture.shape, [*layer.scale]) == ((30, 192, 224), [0.58, 0.26, 0.26])
    assert user.session.picture.aspect == pytest.approx(0.58 / 0.26)
    assert [own.title for own in user.session.project.classes] == ["background", "nucleus"]
