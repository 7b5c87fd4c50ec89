"""Files with several images, and folders with files that are none."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_outputs
from jsl_napari.files.annotations.pairing import pair
from jsl_napari.files.folders import by_stem, list_images, stem
from jsl_napari.files.images import tiff_array
from jsl_napari.files.images.opening import open_image, read_image
from jsl_napari.files.label_files import open_labels

PLANES = np.random.default_rng(0).integers(0, 200, (4, 40, 50), np.uint8)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_scenes(path, images, names=("A1", "A2", "A3", "A4")):
    with tifffile.TiffWriter(path) as file:
        for number, (pixels, name) in enumerate(zip(images, names, strict=False), 1):
            sizes = {"PhysicalSizeX": number / 4, "PhysicalSizeY": number / 4}
            file.write(pixels, metadata={"Name": name, **sizes})
    return Path(path)


@pytest.fixture
def plate(write_zarr):
    """Two wells of two fields."""
    wells = {"plate": {"wells": [{"path": "A/2"}, {"path": "A/10"}]}}
    group = zarr.create_group("plate.ome.zarr", zarr_format=2, attributes=wells)
    for well, fields in zip(("A/2", "A/10"), PLANES.reshape(2, 2, 40, 50), strict=True):
        group.create_group(well, attributes={"well": {"images": [{"path": "0"}, {"path": "1"}]}})
        for number, field in enumerate(fields):
            write_zarr(f"plate.ome.zarr/{well}/{number}", field, "yx")
    return Path("plate.ome.zarr")


def test_each_scene_has_its_name_size_and_scale():
    images = PLANES[0], PLANES[1, :9, :9], PLANES[2], PLANES[3, :20]
    path = write_scenes("a.ome.tif", images, ["../up: 1.5x", "b", "B", "macro image"])
    paths = list_images(path)
    assert [*by_stem(Path())] == ["a__up_ 1.5x", "a_b", "a_B (3)"]
    assert [open_image(own).spacing[0] for own in paths] == [0.25, 0.5, 0.75]
    for own, pixels in zip(paths, images, strict=False):
        assert_array_equal(read_image(own), pixels)
    with pytest.raises(JslError, match=r"holds 3 images\. Give one of them, such as a\.ome\.tif."):
        open_image(path)
    with pytest.raises(JslError, match="replace an input"):
        check_outputs([path], paths[1:])


def test_plain_pages_of_two_sizes_are_two_images_but_a_thumbnail_is_none():
    for name, side in (("a.tif", 38), ("b.tif", 10)):
        for pixels in (PLANES[1, :side, :side], PLANES[0]):
            tifffile.imwrite(name, pixels, append=True, metadata=None)
    assert [*by_stem(Path())] == ["a_Scene 1", "a_Scene 2", "b"]
    assert_array_equal(read_image("b.tif"), PLANES[0])


def test_file_of_many_scenes_is_not_parsed_for_each(monkeypatch):
    parsed, parse = [], tiff_array.TiffFile
    monkeypatch.setattr(tiff_array, "TiffFile", lambda *a, **k: parsed.append(1) or parse(*a, **k))
    path = write_scenes("a.ome.tif", [PLANES[0] + n for n in range(30)], map(str, range(30)))
    assert [read_image(own)[0, 0] - PLANES[0, 0, 0] for own in list_images(path)] == [*range(30)]
    assert len(parsed) == 2


def test_plate_is_its_fields(plate):
    names = ["plate_A_2_0", "plate_A_2_1", "plate_A_10_0", "plate_A_10_1"]
    assert [*by_stem(Path())] == names
    assert_array_equal([*map(read_image, list_images(plate))], PLANES)
    assert [*map(stem, list_images(plate / "A/10"))] == names[2:]
    with pytest.raises(JslError, match=r"holds 4 images\. Give one of them, such as .*A.2.0\."):
        open_image(plate)
    with pytest.raises(JslError, match="replace an input"):
        check_outputs([plate / "out/a.png"], list_images(plate))
    zarr.open_group(plate / "A/10").attrs["well"] = {"images": [{"path": "1"}]}
    assert list_images(plate / "A/10") == list_images(plate)[2:] == [plate / "A/10/1"]
    shutil.rmtree(plate / "A/2")
    with pytest.raises(JslError, match="No such file"):
        open_image(list_images(plate)[0])


@pytest.mark.parametrize(("name", "inside"), [("p.ozx", "."), ("p.ome.zarr.zip", "..")])
def test_zipped_zarr(plate, name, inside):
    with zipfile.ZipFile(name, "w") as archive:
        for file in filter(Path.is_file, plate.rglob("*")):
            archive.write(file, file.resolve().relative_to((plate / inside).resolve()))
    paths = list_images(name)
    assert stem(paths[-1]) == "p_A_10_1"
    assert_array_equal([*map(read_image, paths)], PLANES)


def test_series_of_bioformats2raw(write_zarr):
    zarr.create_group("a.zarr", zarr_format=2).create_group("OME")
    write_zarr("a.zarr/0", PLANES[0], "yx")
    assert_array_equal(read_image("a.zarr"), PLANES[0])
    write_zarr("a.zarr/1", PLANES[1, :20], "yx")
    assert [*by_stem(Path())] == ["a_0", "a_1"]
    xml = '<OME><Image Name="slide"/><Image Name="label image"/></OME>'
    Path("a.zarr/OME/METADATA.ome.xml").write_text(xml)
    assert [*by_stem(Path())] == ["a"]


def test_group_of_labels(write_zarr):
    image, labels = open_image(write_zarr("a.zarr", PLANES[0], "yx")), Path("a.zarr/labels")
    group = zarr.create_group(labels, zarr_format=2, attributes={"labels": ["nuclei"]})
    write_zarr(labels / "nuclei", PLANES[1], "yx")
    assert list_images("a.zarr") == [Path("a.zarr")]
    assert_array_equal(open_labels(labels, image).plane(), PLANES[1])
    write_zarr(labels / "classes", PLANES[2], "yx")
    group.attrs["labels"] = ["nuclei", "classes"]
    assert_array_equal(open_labels(labels, image).plane(), PLANES[2])
    group.attrs["labels"] = ["nuclei", "cells"]
    with pytest.raises(JslError, match=r"holds 2 images.*nuclei"):
        open_labels(labels, image)


def test_translation_goes_through_the_shared_transformations(write_zarr):
    stated = write_zarr("a.zarr", PLANES[0], "yx") / ".zattrs"
    (image,) = (attributes := json.loads(stated.read_text()))["multiscales"]
    image["datasets"][0]["coordinateTransformations"].append({"translation": [10, 20]})
    image["coordinateTransformations"] = [{"scale": [2, 2]}, {"translation": [1, 0]}]
    stated.write_text(json.dumps(attributes))
    assert open_image("a.zarr").placement == {"Y": (0.5, 21), "X": (1, 40)}


def test_files_that_are_left_out_are_named(write_png):
    for name in ("a.xyz", "slide.VSI", "notes.txt", "a.json", "Thumbs.db"):
        tifffile.imwrite(name, PLANES[0])  # A VSI is a TIFF, of no more than a preview.
    with pytest.raises(JslError, match=r"holds no image .* slide\.VSI is an Olympus"):
        list_images(".")
    with pytest.raises(JslError, match=r"VSI: This is an Olympus .* not read\. Export it as OME"):
        open_image("slide.VSI")
    write_png("b.png", PLANES[0])
    assert list_images(".", (notices := []).append) == [Path("b.png")]
    assert notices[0].startswith(
        "Leaving out 2 files of a kind that is not read: slide.VSI, a.xyz."
    )


def test_batch_labels_each_scene_and_resumes(cell_model, cells, plate, capsys):
    model, images = jsl.Model(cell_model), [cells(n, (64, 96 - n))[0] for n in range(3)]
    write_scenes("a.ome.tif", images[:2])
    Path("b.dm4").write_text("x")
    assert len(model.predict_batch(".", "out", ["labels", "table", "coco"]).labelled) == 6
    assert "b.dm4 is a Gatan" in capsys.readouterr().err
    assert len([*Path("out").glob("plate_A_*.png")]) == 4
    second = model.predict("a.ome.tif/A2")
    assert_array_equal(read_image("out/a_A2.ome.png"), second.labels)
    listed = json.loads(Path("out/coco.json").read_text())["images"]
    assert "a_A2.ome.tif" in [own["file_name"] for own in listed]
    assert len(model.predict_batch(["a.ome.tif/A2", plate], "out").kept) == 5

    Path("copy").mkdir()
    shutil.copy("a.ome.tif", "copy")
    assert len(model.predict_batch("copy", "out").labelled) == 2  # It takes over no name.
    write_scenes("a.ome.tif", [images[0], images[2]])
    assert Path("a.ome.tif/A2") in model.predict_batch("a.ome.tif", "out").labelled
    assert read_image("out/a_A2.ome.png").shape == images[2].shape
    model.export(model.predict("a.ome.tif/A1"), "single")
    assert Path("single/a_A1.ome.png").exists()


def test_scenes_pair_with_the_scenes_of_a_file_of_labels(write_png):
    images = list_images(write_scenes("a.ome.tif", PLANES[:2]))
    Path("labels").mkdir()
    for labels in ("labels/a.ome.tif", "labels/drawn.ome.tif"):
        write_scenes(labels, PLANES[:2] % 2, names=("A2", "A1"))
    for given, holder in (("labels", "a.ome.tif"), ("labels/drawn.ome.tif", "drawn.ome.tif")):
        found = [own.path for own in pair(images, Path(given), bool).values()]
        assert found == [Path("labels", holder, name) for name in ("A1", "A2")]
    for name in ("A1", "A2"):
        Path(f"a_{name}.roi").touch()
    assert len(pair(images, Path(), pytest.fail)) == 2  # The images' own file is no stray label.


def test_training_pairs_each_scene_with_its_labels(scene, write_png, quick):
    images, labels = zip(*(scene(n, (48, 64 - n), (1, 2, 3)) for n in range(2)), strict=True)
    write_scenes("a.ome.tif", images)
    write_scenes("drawn.ome.tif", [np.uint8(own) for own in labels])
    for name, ids in zip(("A1", "A2"), labels, strict=True):
        write_png(f"labels/a_{name}.png", np.uint8(ids))
    for paths in (("a.ome.tif", "labels"), ("a.ome.tif/A2", "drawn.ome.tif/A2")):
        model = jsl.train_files(*paths, **quick)
        assert (model.predict("a.ome.tif/A2").labels == labels[1]).mean() > 0.9
