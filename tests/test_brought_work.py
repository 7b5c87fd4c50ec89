"""Training on the work of other tools, from the command line and from a program."""

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend.core.progress import finish
from jsl_napari.batch.dataset import reading_dataset
from jsl_napari.cli import main
from jsl_napari.files.annotations.pairing import pair

CLASSES = ("ground", "Zellkörper")


def run(*arguments):
    with pytest.raises(SystemExit) as end:
        main([*map(str, arguments)])
    assert end.value.code == 0


def test_an_ilastik_project_trains_alone_or_as_labels(
    tmp_path, write_ilastik, write_png, cells, strokes
):
    (a, truth, _), (b, other, _) = cells(0), cells(1)
    images = write_png("images/a.png", a).parent
    lanes = {r"D:\old\images\a.png": (strokes(truth), "yx"), "b": (strokes(other), "yx")}
    project = write_ilastik(lanes, inside={"b": b})
    run("train", project, "-o", tmp_path / "m.jsl", "--rounds", 2)
    for model in (jsl.load(tmp_path / "m.jsl"), jsl.train_files(images, project, rounds=2)):
        assert (model.class_ids, tuple(model.class_names)) == ((1, 2), CLASSES)
        assert (model.predict(b).labels == other).mean() > 0.9
    (images / "a.png").unlink()
    with pytest.raises(jsl.JslError, match=r"Its image a\.png is neither in"):
        jsl.train_files(project)
    with pytest.raises(jsl.JslError, match="name their labels"):
        jsl.train_files(images)


def test_volumes_of_an_ilastik_project_take_its_axes(tmp_path, write_ilastik):
    painted = np.random.default_rng(0).choice(3, (4, 9, 9, 9)).astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", painted[0])
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["volume/one"], file["volume/two"] = painted[1:3]
    names = "a.tif", "b.h5/volume/one", "b.h5/volume/two", "c"
    lanes = {name: (own, "zyx") for name, own in zip(names, painted, strict=True)}
    project = write_ilastik(lanes, inside={"c": painted[3]})
    for images, count in ((project, 4), (tmp_path, 3)):
        examples = finish(reading_dataset(images, project, notify=str)).examples
        assert_array_equal([own.labels.label_volume() for own in examples], painted[:count])
        assert_array_equal([own.image.label_volume() for own in examples], painted[:count])


def test_from_nifti_to_nifti(tmp_path):
    truth = np.ones((24, 20, 6), np.uint8)
    truth[3:12, 5:17, 1:5] = 2
    affine = np.array([[-1, 0, 0, 9], [0, 1, 0, -4], [0, 0, 2, 7], [0, 0, 0, 1]])
    for folder, voxels in (("images", truth * np.int16(90)), ("labels", truth.astype(np.float32))):
        (tmp_path / folder).mkdir()
        nibabel.Nifti1Image(voxels, affine).to_filename(tmp_path / folder / "a.nii.gz")
    images, model = tmp_path / "images", tmp_path / "m.jsl"
    run("train", images, tmp_path / "labels", "-o", model, "--rounds", 2)
    run("predict", model, images, "-o", tmp_path / "out", "--nifti")
    written = nibabel.load(tmp_path / "out/nifti/a.nii.gz")
    assert_array_equal(written.affine, affine)
    assert (np.asarray(written.dataobj) == truth).mean() > 0.97
    told = []  # The batch's own folder serves as labels, with nothing left over.
    assert pair([images / "a.nii.gz"], tmp_path / "out", told.append)
    assert not told
