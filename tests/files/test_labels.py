"""Label images, and the lists of names and colours that go with them."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.pairing import read_annotation
from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.label_files import voc_palette

IDS = np.array([[0, 1, 2], [3, 3, 0]], np.uint8)
COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 200, 0), (0, 0, 9)], np.uint8)


@pytest.fixture
def ids_of(blank):
    return lambda path: read_annotation(path, blank(2, 3)).labels.plane()


def test_palette_gives_its_indices(tmp_path, ids_of):
    picture = Image.fromarray(IDS)
    picture.putpalette([9, 9, 9, 255, 0, 0, 0, 255, 0, 0, 0, 255])
    for name in ("a.png", "a.tif", "a.bmp"):
        picture.save(tmp_path / name)
        assert_array_equal(ids_of(tmp_path / name), IDS)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_grey_saved_with_more_channels(write_png, ids_of, suffix, channels):
    planes = np.dstack([IDS] * channels)
    if channels != 3:
        planes[..., -1] = 255
    assert_array_equal(ids_of(write_png(f"a{suffix}", planes)), IDS)


def test_whole_floats_are_ids(tmp_path, ids_of):
    tifffile.imwrite(tmp_path / "a.tif", IDS.astype(np.float32))
    assert_array_equal(ids_of(tmp_path / "a.tif"), IDS)
    tifffile.imwrite(tmp_path / "b.tif", IDS / 2)
    with pytest.raises(JslError, match=r"b\.tif.*whole numbers"):
        ids_of(tmp_path / "b.tif")


def test_jpeg_is_refused(write_png, ids_of):
    with pytest.raises(JslError, match="JPEG"):
        ids_of(write_png("a.jpg", IDS))


def test_mismatch_names_the_file_and_both_shapes(write_png, blank):
    with pytest.raises(JslError, match=r"a\.png.*64 x 65.*64 x 64"):
        read_annotation(write_png("a.png", np.zeros((64, 65), np.uint8)), blank(64, 64))
    with pytest.raises(JslError, match=r"a\.png.*64 x 65.*5 x 64 x 65"):
        read_annotation(write_png("a.png", np.zeros((64, 65), np.uint8)), blank(5, 64, 65))


@pytest.mark.parametrize("planes", [(2,), (3,), (4,), (5,), (2, 3)])
@pytest.mark.filterwarnings("ignore:.*stored as RGB")
def test_label_stack_needs_no_axes(tmp_path, blank, whole, planes):
    ids = np.random.default_rng(0).integers(0, 3, (*planes, 8, 9), np.uint8)
    ids[-1] = 2
    tifffile.imwrite(tmp_path / "a.tif", ids)
    assert_array_equal(whole(read_annotation(tmp_path / "a.tif", blank(*ids.shape)).labels), ids)


def test_label_stack_follows_the_axes_that_it_names(tmp_path, blank, whole):
    ids = np.arange(4, dtype=np.uint8).reshape(2, 2, 1, 1) * np.ones((5, 6), np.uint8)
    tifffile.imwrite(tmp_path / "a.ome.tif", ids, metadata={"axes": "ZTYX"})
    labels = read_annotation(tmp_path / "a.ome.tif", blank(2, 2, 5, 6)).labels
    assert_array_equal(whole(labels), ids.swapaxes(0, 1))


def test_colours_are_classes_and_clear_is_nothing(write_png, blank):
    painted = np.dstack([np.where(IDS[..., None], COLOURS[IDS], 255), (IDS > 0) * np.uint8(255)])
    for pixels in (COLOURS[IDS], painted):
        found = read_annotation(write_png(f"{pixels.size}.png", pixels), blank(2, 3))
        assert (found.names, found.numbered) == ({1: "#000009", 2: "#00c800", 3: "#ff0000"}, False)
        assert_array_equal(found.labels.plane(), [[0, 3, 2], [1, 1, 0]])


@pytest.mark.parametrize(
    ("name", "text", "names", "expected"),
    [
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\r\nbackground:0,0,0::\r\ncat:255,0,0::\r\n"
            "dog:0,200,0::\r\nbig bird:0,0,9::\r\n",
            {0: "background", 1: "cat", 2: "dog", 3: "big bird"},
            IDS,
        ),
        (
            "label_colors.txt",
            "\ufeff255 0 0\tcat\n0 200 0\t\tdog \n0 0 9 bird\n0 0 0\tVoid\n\n",
            {1: "cat", 2: "dog", 3: "bird"},
            [[-1, 1, 2], [3, 3, -1]],
        ),
    ],
)
def test_colour_lists(tmp_path, write_png, blank, name, text, names, expected):
    (tmp_path / name).write_bytes(text.encode())
    found = read_annotation(write_png("labels/a.png", COLOURS[IDS]), blank(2, 3))
    assert found.names == names
    assert_array_equal(found.labels.plane(), expected)
    with pytest.raises(JslError, match=r"b\.png: The colour #000008 stands for no class"):
        read_annotation(
            write_png("labels/b.png", COLOURS[IDS] & 8 * np.uint8([0, 0, 1])), blank(2, 3)
        )


def test_smoothed_colours_are_refused(write_png, blank, scene):
    with pytest.raises(JslError, match="without smoothing"):
        read_annotation(write_png("a.png", scene(0)[0]), blank(48, 64))


def test_voc_saved_as_rgb(write_png, ids_of):
    ids = np.array([[0, 1, 15], [255, 20, 0]])
    path = write_png("SegmentationClass/a.png", voc_palette()[ids])
    assert_array_equal(ids_of(path), np.where(ids == 255, -1, ids))


@pytest.mark.parametrize(
    ("folder", "stem", "values"),
    [
        ("voc2012", "2007_000032", [-1, 0, 1, 15]),
        ("voc_from_labelme", "2011_000003", [-1, 0, 5, 15]),
    ],
)
def test_real_voc(formats, folder, stem, values):
    root = formats / "annotations" / folder
    path = root / f"SegmentationClass/{stem}.png"
    found = read_annotation(path, open_image(root / f"JPEGImages/{stem}.jpg"))
    assert np.unique(found.labels.plane()).tolist() == values
    assert (found.names[15], found.zero) == ("person", "background")
    with Image.open(path) as picture:
        assert picture.getpalette() == voc_palette().ravel().tolist()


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
