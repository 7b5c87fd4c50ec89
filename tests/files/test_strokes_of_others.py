"""The strokes of ilastik and Labkit, in files that are laid out as those programs write them."""

import pickle

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.pairing import pair, read_annotation

NAMES, COLOURS = {1: "ground", 2: "Zellkörper"}, {1: "#ffe119", 2: "#0082c8"}


def strokes_of(*shape):
    """Strokes that no flip or swap of axes leaves as they are."""
    return np.random.default_rng(0).choice(3, shape, p=[0.8, 0.1, 0.1]).astype(np.uint8)


@pytest.mark.parametrize(
    ("ours", "axes", "blocks", "options"),
    [
        ("YX", "yxc", "yxc", {}),
        ("YX", "xyc", "xyc", {"version": "1.2.2"}),
        ("ZYX", "zyx", "zyxc", {}),
        ("TYX", "zyx", "zyxc", {}),
        ("ZYX", "zcyx", "zyxc", {"version": "1.3.2"}),
        ("ZYX", "zcyx", "zcyx", {"version": "1.3.3post3"}),
        ("ZYX", "xyz", "zyxc", {"version": "1.3.2"}),
        ("ZYX", "xyzc", "xyzc", {"version": "1.4.0b5"}),
        ("ZYX", "zyx", "txyzc", {"version": "1.3.3"}),
        ("TZYX", "tzyxc", "tzyxc", {}),
        ("ZTYX", "tzyxc", "tzyxc", {}),
    ],
)
def test_ilastik_strokes_in_every_layout(write_ilastik, blank, whole, ours, axes, blocks, options):
    strokes = strokes_of(*[9] * len(ours))  # In a cube, no mix-up of axes shows in the size.
    own = ours.lower().replace("t", "z") if ours == "TYX" else ours.lower()
    path = write_ilastik({"a.tif": (strokes, own)}, axes=axes, blocks=blocks, **options)
    found = read_annotation(path, blank(*strokes.shape, axes=ours))
    assert_array_equal(whole(found.labels), strokes)
    assert (found.names, found.colours, found.zero) == (NAMES, COLOURS, "unlabelled")


def test_axes_that_ilastik_calls_otherwise_match_by_place(tmp_path, write_ilastik, whole):
    strokes = strokes_of(9, 9, 9)
    tifffile.imwrite(tmp_path / "a.tif", strokes)
    path = write_ilastik({"a.tif": (strokes, "xyz")}, axes="xyz", blocks="zyxc")
    found = jsl.read_annotation(path, tmp_path / "a.tif", axes="ZYX")
    assert_array_equal(whole(found.labels), strokes)
    with pytest.raises(JslError, match="ilastik read a with the axes XYZ, and here it has CYX"):
        jsl.read_annotation(path, tmp_path / "a.tif", axes="CYX")


def test_no_pickle_of_a_project_is_loaded(tmp_path, write_ilastik, blank, monkeypatch):
    path = write_ilastik({"a.tif": (strokes_of(9, 9), "yx")})
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    with h5py.File(path, "r+"):  # ilastik has it open.
        assert read_annotation(path, blank(9, 9)).ids == {0, 1, 2}


def test_lanes_pair_with_their_images(tmp_path, write_ilastik, blank, whole):
    strokes = strokes_of(12, 9, 9)
    files = [rf"C:\data\{n}.png" for n in range(10)] + ["x/same.png", "y/same.png"]
    lanes = {file: (own, "yx") for file, own in zip(files, strokes, strict=True)}
    path, told = write_ilastik(lanes | {"bare.png": (strokes[0] * 0, "yx")}), []
    images = [tmp_path / name for name in ("2.tif", "9.png", "y/same.png", "bare.png")]
    for labels in (path, tmp_path):
        pairs = pair(images, labels, told.append)
        found = [whole(own.read(blank(9, 9), "").labels) for own in pairs.values()]
        assert_array_equal(found, strokes[[2, 9, 11]])
    assert told[:2] == [
        "Leaving out what has no labels: bare.png.",
        "Leaving out the labels that have no image: 0 (lane 1), 1 (lane 2), 3 (lane 4) and 6 more.",
    ]
    for name, message in (
        ("same.png", "2 images called same"),
        ("other.png", "no image other. Its images are 0, 1, 2 and 10 more"),
        ("", "Give the image as a file"),
    ):
        with pytest.raises(JslError, match=message):
            read_annotation(path, blank(9, 9), name)
    with pytest.raises(JslError, match="The labels are 9 x 9, but the image is 9 x 10"):
        read_annotation(path, blank(9, 10), "2.png")


def test_projects_without_strokes_are_named_as_such(write_ilastik, blank):
    path = write_ilastik({"a.png": (np.zeros((9, 9), np.uint8), "yx")})
    with pytest.raises(JslError, match="holds no strokes"):
        read_annotation(path, blank(9, 9))
    with h5py.File(path, "r+") as file:
        del file["PixelClassification"], file["workflowName"]
        file["workflowName"] = b"Carving"
    with pytest.raises(JslError, match="This is a project of Carving"):
        read_annotation(path, blank(9, 9))


def labeling(strokes, axes):
    """Labkit's JSON. `axes` are the array's, and Labkit's are x, y, z and t, in that order."""
    stored = strokes.transpose([axes.index(axis) for axis in "XYZT" if axis in axes])
    ends = {"min": [0] * stored.ndim, "max": [n - 1 for n in stored.shape], "n": stored.ndim}
    return {
        "interval": ends,
        "pixelSizes": [{"size": 1.0, "unit": "pixel"}] * stored.ndim,
        "labels": {name: np.argwhere(stored == id_).tolist() for id_, name in NAMES.items()},
        "colors": {name: COLOURS[id_].upper() for id_, name in NAMES.items()},
    }


@pytest.mark.parametrize("axes", ["YX", "ZYX", "TYX", "TZYX", "ZTYX"])
def test_labkit_strokes(write_json, blank, whole, axes):
    strokes = strokes_of(*(3, 3, 7, 9)[-len(axes) :])
    path = write_json("a.tif.labeling", labeling(strokes, axes))
    (source,) = pair([path.with_name("a.tif"), path.with_name("b.tif")], path.parent, str).values()
    found = source.read(blank(*strokes.shape, axes=axes), "a.tif")
    assert_array_equal(whole(found.labels), strokes)
    assert (found.names, found.colours, found.zero) == (NAMES, COLOURS, "unlabelled")


def test_labkit_pixels_of_two_classes_and_empty_classes(write_json, blank, whole):
    document = labeling(np.uint8([[1, 1, 2]]), "YX")
    document["labels"] = {"unused": [], "a": [[0, 0], [1, 0], [0, 0]], "b": [[1, 0], [2, 0]]}
    found = read_annotation(write_json("a.json", document), blank(1, 3))
    assert [found.names.get(id_) for id_ in whole(found.labels)[0]] == ["a", None, "b"]
    assert "several classes" in found.notices[0]
    with pytest.raises(JslError, match="The labels are 1 x 3, but the image is 3 x 1"):
        read_annotation(write_json("a.json", document), blank(3, 1))
    document["labels"]["b"].append([3, 0])
    with pytest.raises(JslError, match="class 'b' lies outside"):
        read_annotation(write_json("a.json", document), blank(1, 3))


def test_labkit_tiff_is_read_by_its_list(tmp_path, write_json, blank, whole):
    tifffile.imwrite(tmp_path / "a.tif", np.int32([[0, 1, 2, 3]]))
    write_json("a.tif.labels", {"labelSets": [[], ["b"], ["a", "b"], ["a"]]})
    found = read_annotation(tmp_path / "a.tif", blank(1, 4))
    assert [found.names.get(id_) for id_ in whole(found.labels)[0]] == [None, "b", None, "a"]


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_are_read_or_refused_by_name(
    write_ilastik, write_json, blank, whole, mutants
):
    strokes = strokes_of(3, 7, 9)
    labkit = write_json("a.labeling", labeling(strokes, "ZYX"))
    for path in (write_ilastik({"a.tif": (strokes, "zyx")}), labkit):
        refusals = []
        for content in mutants(path.read_bytes(), 60):
            path.write_bytes(content)
            try:
                assert whole(read_annotation(path, blank(3, 7, 9)).labels).shape == strokes.shape
            except JslError as error:
                refusals.append(str(error))
        assert refusals
        assert all(message.startswith(str(path)) for message in refusals)
