"""What napari's Save keeps of a layer, and other tools' work in the window."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
from napari.components import ViewerModel
from npe2 import PluginManager
from numpy.testing import assert_array_equal

from jsl_napari.files.exports.rasters import write_tiff
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.metadata import Note
from jsl_napari.files.stack import Stack

IDS = np.random.default_rng(0).choice(3, (2, 3, 12, 17)).astype(np.uint8)


@pytest.fixture(autouse=True)
def plugins():
    PluginManager.instance().discover()


@pytest.mark.parametrize("kind", ["image", "labels"])
@pytest.mark.parametrize("units", [None, ("s", "um", "um", "um")])
def test_a_layer_comes_back_where_it_was(tmp_path, kind, units):
    place, viewer = {"scale": [30, 4, -2, 0.5], "translate": [5, -8, 100, 7]}, ViewerModel()
    getattr(viewer, f"add_{kind}")(IDS, units=units, **place).save(str(tmp_path / "a.ome.tif"))
    (layer,) = ViewerModel().open(tmp_path / "a.ome.tif", plugin="jsl-napari")
    assert {key: getattr(layer, key).tolist() for key in place} == place
    assert_array_equal(np.asarray(layer.data), IDS)


@pytest.mark.parametrize("kind", ["image", "labels"])
@pytest.mark.parametrize(
    ("labels", "axes"),
    [
        (("time", "channel", "y", "x"), "TCYX"),
        (("Channel", "Time", "row", "column"), "CTYX"),
        (("time", "position", "-2", "-1"), "TZYX"),
        (("z", "-3", "-2", "-1"), "ZTYX"),
        (("time", "y", "x", "channel"), "TYXC"),
    ],
)
def test_axes_keep_their_names(tmp_path, kind, labels, axes):
    getattr(ViewerModel(), f"add_{kind}")(IDS, axis_labels=labels).save(str(tmp_path / "a.ome.tif"))
    saved, wanted = open_image(tmp_path / "a.ome.tif"), Stack.of(IDS, axes)
    assert (saved.plane_axes, saved.channels) == (wanted.plane_axes, wanted.channels)
    assert_array_equal(*([*map(own.plane, own.indices())] for own in (saved, wanted)))


def test_ilastik_nifti_and_a_shifted_image_in_the_window(user, tmp_path, write_ilastik, write_png):
    lanes = {"a.png": (IDS[0, 0], "yx"), "gone.png": (IDS[0, 1], "yx"), "b": (IDS[1, 0], "yx")}
    write_png("a.png", IDS[0, 0] * 90)
    user.session.learner.live = False
    user.viewer.open(write_ilastik(lanes, inside={"b": IDS[1, 0]}), plugin="jsl-napari")
    user.wait()
    project = user.session.project
    assert [entry.name for entry in project.entries] == ["a", "b"]
    assert [(own.name, own.colour) for own in project.classes] == [
        ("ground", "#ffe119"),
        ("Zellkörper", "#0082c8"),
    ]
    assert_array_equal([own.strokes[:, :] for own in project.state.marks.values()], IDS[:, 0])
    assert_array_equal(user.viewer.layers["Strokes"].data, IDS[0, 0])
    assert "gone.png is neither in" in user.session.message
    user.controller.editor.undo()
    assert not project.state.marks

    like = replace(Stack.of(IDS[0, 0]), placement={"Y": (2, 500), "X": (2, -90)})
    write_tiff(tmp_path / "far.tif", [IDS[0, 0]], like, np.uint8, Note("image"))
    user.controller.opener.add_images([tmp_path / "far.tif"])
    user.wait()
    for name in ("far", "Strokes"):
        assert user.viewer.layers[name].data_to_world((1, 1)) == (502, -88)
    assert user.viewer.scene.camera.center[-2:] == (511, -74)

    affine = np.array([[0, -1, 0, 9], [1, 0, 0, -4], [0, 0, 2, 7], [0, 0, 0, 1]])
    nibabel.Nifti1Image(IDS[0].T * 90, affine).to_filename(scan := tmp_path / "scan.nii.gz")
    user.controller.opener.add_images([scan])
    user.wait()
    labels, before = user.viewer.add_labels(IDS[1]), scan.read_bytes()
    labels.save(str(tmp_path / "mask.nii.gz"))
    assert_array_equal(nibabel.load(tmp_path / "mask.nii.gz").affine, affine)
    assert_array_equal(nibabel.load(tmp_path / "mask.nii.gz").dataobj, IDS[1].T)
    with pytest.warns(UserWarning, match="No data written"):  # How napari reports a refusal.
        labels.save(str(scan))
    assert scan.read_bytes() == before
