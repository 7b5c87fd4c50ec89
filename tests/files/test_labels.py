import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from jsl_napari.backend.errors import JslError
from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.labels import read_labels

IDS = np.array([[0, 1, 2], [3, 3, 0]], np.uint8)


def test_palette_gives_its_indices(tmp_path):
    picture = Image.fromarray(IDS)
    picture.putpalette([9, 9, 9, 255, 0, 0, 0, 255, 0, 0, 0, 255])
    for name in ("a.png", "a.tif"):
        picture.save(tmp_path / name)
        assert_array_equal(read_labels(tmp_path / name), IDS)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_grey_saved_with_more_channels(write_png, channels):
    planes = np.dstack([IDS] * channels)
    if channels != 3:
        planes[..., -1] = 255
    assert_array_equal(read_labels(write_png("a.png", planes)), IDS)


def test_whole_floats_are_ids(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IDS.astype(np.float32))
    assert_array_equal(read_labels(tmp_path / "a.tif"), IDS)
    tifffile.imwrite(tmp_path / "a.tif", IDS / 2)
    with pytest.raises(JslError, match="whole numbers"):
        read_labels(tmp_path / "a.tif")


def test_what_holds_no_ids_is_refused(write_png):
    with pytest.raises(JslError, match="JPEG"):
        read_labels(write_png("a.jpg", IDS))


def test_mismatch_names_the_file_and_both_shapes(write_png):
    with pytest.raises(JslError, match=r"a\.png.*64 x 65.*64 x 64"):
        read_labels(write_png("a.png", np.zeros((64, 65), np.uint8)), (64, 64, 3))


def test_voc_void_is_unlabelled(formats):
    labels = read_labels(formats / "annotations/voc2012/SegmentationClass/2007_000032.png")
    assert np.unique(labels).tolist() == [-1, 0, 1, 15]


@pytest.mark.parametrize(
    "text",
    ["sky\nforêt", "sky\r\nforêt\r\n", "sky\rforêt\r", "\ufeffsky\nforêt\n\n \n", " sky \nforêt\t"],
)
def test_class_list_as_people_save_it(tmp_path, text):
    (tmp_path / "c.txt").write_bytes(text.encode())
    assert read_class_list(tmp_path / "c.txt") == {1: "sky", 2: "forêt"}


@pytest.mark.parametrize("start", ["_background_", "__ignore__\n_background_"])
def test_labelme_names_id_zero(tmp_path, start):
    (tmp_path / "c.txt").write_text(f"{start}\ncat\n")
    assert read_class_list(tmp_path / "c.txt") == {0: "_background_", 1: "cat"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a\n\nb", "Line 2 is blank"),
        (b"a\nb\na", "Line 3 repeats"),
        ("a".encode("utf-16"), "UTF-8"),
    ],
)
def test_ambiguous_class_list(tmp_path, content, cause):
    (tmp_path / "c.txt").write_bytes(content)
    with pytest.raises(JslError, match=cause):
        read_class_list(tmp_path / "c.txt")
