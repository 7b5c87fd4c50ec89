"""The size of a pixel: what files state, what users give, and what a plane knows of its stack."""

import pickle

import numpy as np
import pytest
import tifffile
from PIL import Image

from jsl_napari import JslError, Stack, open_image
from jsl_napari.api.arguments import as_stack
from jsl_napari.files.scale import Scale, parse_pixel_size

PIXELS = np.zeros((8, 9), np.uint8)


def ome(**sizes):
    return {"ome": True, "metadata": {f"PhysicalSize{key}": size for key, size in sizes.items()}}


def imagej(count, unit):
    return {"imagej": True, "resolution": (count, count), "metadata": {"unit": unit}}


@pytest.mark.parametrize(
    ("written", "spacing"),
    [
        *(({"resolution": (n, n), "resolutionunit": "INCH"}, None) for n in (1, 72, 96, 300, 600)),
        ({"resolution": (1, 1), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (20000, 10000), "resolutionunit": "CENTIMETER"}, (1, 0.5)),
        (imagej(300, "inch"), None),
        (imagej(118.11, "cm"), None),
        (imagej(1, "cm"), None),
        (imagej(1, "pixel"), None),
        (imagej(1, "micron"), (1, 1)),
        (ome(X=1.0, Y=1.0), None),
        (ome(X=352.7778, Y=352.7778), None),
        (ome(X=1.0, Y=1.0, XUnit="µm", YUnit="µm"), (1, 1)),
        (ome(X=0.5, Y=0.25), (0.25, 0.5)),
        (ome(X=500, Y=500, XUnit="nm", YUnit="nm"), (0.5, 0.5)),
    ],
)
def test_a_size_for_print_is_no_spacing(tmp_path, written, spacing):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **written)
    stack = open_image(tmp_path / "a.tif")
    assert stack.spacing == stack.plane().spacing == spacing
    assert open_image(tmp_path / "a.tif", spacing=3).spacing == (spacing or (3, 3))


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_picture_has_no_spacing(tmp_path, name):
    Image.fromarray(PIXELS).save(tmp_path / name, dpi=(300, 300))
    assert open_image(tmp_path / name).spacing is None


def test_sizes_are_read_as_users_write_them():
    assert parse_pixel_size("0.5um") == parse_pixel_size(" 500 nm") == (0.5,)
    assert parse_pixel_size("2,0.5,0.5um") == parse_pixel_size("2µm, 500, 5e2nm") == (2, 0.5, 0.5)


@pytest.mark.parametrize("text", ["", "um", "0um", "-1um", "0,5um", "1,1,1,1um", "2px", "1e999um"])
def test_a_bad_size_is_refused(text):
    with pytest.raises(JslError, match="no pixel size"):
        parse_pixel_size(text)


@pytest.mark.parametrize("spacing", [0, (1, -1), (1, np.nan), (), "fine", [[1, 1]], (2, 1, 1)])
def test_a_bad_spacing_is_refused(spacing):
    with pytest.raises(JslError, match=r"spacing|no Z axis"):
        Stack.of(PIXELS, spacing=spacing)


def test_a_given_size_fills_in_or_overrides():
    stack = Stack.of(np.zeros((2, 8, 9)), "ZYX", scale=Scale({"Y": 250, "X": 250}, "nm"))
    filled = stack.with_default_spacing((2, 1, 1))
    assert filled.scale.sizes == pytest.approx({"Z": 2000, "Y": 250, "X": 250})
    assert filled.with_spacing(1).scale.sizes == pytest.approx({"Z": 2, "Y": 1, "X": 1})


def test_a_plane_keeps_its_stack():
    values = np.random.default_rng(0).integers(0, 255, (2, 3, 3, 8, 9))
    stack = Stack(values, "TZCYX", stored_names=("a", "b", "c")).with_spacing((2, 0.5, 0.25))
    alone = as_stack(stack.with_channels(["c", "a"]).plane((1, 2)), channels="a")
    plane = pickle.loads(pickle.dumps(as_stack(alone.plane()))).plane()
    assert (alone.planes, alone.channel_names) == ((), ("a",))
    assert (plane.index, plane.spacing) == ((1, 2), (0.5, 0.25))
    np.testing.assert_array_equal(plane, values[1, 2, 0])
    np.testing.assert_array_equal([*plane.planes_of_stack], values[:, :, 0].reshape(6, 8, 9))
    assert [own.index for own in Stack.of(PIXELS).plane().planes_of_stack] == [()]
