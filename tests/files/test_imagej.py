"""Where ROIs land. The expected planes and areas are those of ImageJ 1.53t, unless it has none."""

import numpy as np
import pytest
from PIL import Image
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.pairing import read_annotation
from jsl_napari.files.images.opening import open_image


@pytest.fixture
def read(tmp_path):
    def read_roi(roi, image):
        (tmp_path / "a.roi").write_bytes(roi.tobytes())
        return read_annotation(tmp_path / "a.roi", image)

    return read_roi


def square(**fields):
    return ImagejRoi(roitype=ROI_TYPE.RECT, left=2, top=2, right=7, bottom=7, **fields)


@pytest.mark.parametrize(
    ("axes", "shape", "position", "planes"),
    [
        ("ZYX", (3,), {}, [0, 1, 2]),
        ("TYX", (3,), {"position": 2}, [1]),
        ("TYX", (3,), {"z_position": 2}, [1]),
        ("ZYX", (3,), {"z_position": 2, "t_position": 3}, [1]),
        ("ZYX", (3,), {"name": "0003-0004-0004"}, [2]),
        ("ZYX", (3,), {"name": "00003-00004-00004-1"}, [2]),
        ("ZYX", (3,), {"name": "0003-0004-0004", "position": 1}, [0]),
        ("ZYX", (3,), {"name": "0003-0004"}, [0, 1, 2]),
        ("TCYX", (4, 2), {"position": 3}, [2]),
        ("ZCYX", (4, 2), {"position": 3}, [2]),
        ("ZCYX", (4, 2), {"c_position": 2}, [0, 1, 2, 3]),
        ("TZYX", (2, 2), {"position": 2}, [1, 3]),
        ("TZYX", (2, 2), {"z_position": 2, "t_position": 1}, [1]),
        ("ZTYX", (2, 2), {"z_position": 2, "t_position": 1}, [2]),
        ("TZYX", (2, 2), {"t_position": 2}, [2, 3]),
        # Numbers of slices, which ImageJ no longer places in a hyperstack.
        ("ZCYX", (3, 2), {"position": 6}, [2]),
        ("ZTYX", (2, 2), {"position": 3}, [1]),
        ("ZCYX", (3, 2), {"name": "0003-0004-0004"}, [1]),
    ],
)
def test_positions(read, blank, whole, axes, shape, position, planes):
    labels = whole(read(square(**position), blank(*shape, 10, 10, axes=axes)).labels)
    assert np.flatnonzero(labels.any((-2, -1))).tolist() == planes


@pytest.mark.parametrize("position", [{"position": 4}, {"z_position": 4}])
def test_a_plane_that_the_image_lacks_is_an_error(read, blank, position):
    with pytest.raises(JslError, match=r"A ROI lies (on slice|at z =) 4"):
        read(square(**position), blank(3, 10, 10))


def test_each_point_has_its_own_slice_and_counter(read, blank, whole):
    roi = ImagejRoi.frompoints([[1, 2], [3, 4], [5, 6]], name="cell", z=1, t=0)
    roi.roitype, roi.counters = ROI_TYPE.POINT, np.uint8([0, 2, 0])
    roi.counter_positions = np.uint32([24, 1, 0])  # 24 is channel 2 of z = 3, t = 4.
    found = read(roi, blank(5, 3, 2, 10, 10, axes="TZCYX"))
    labels = whole(found.labels)
    assert {tuple(at): found.names[labels[*at]] for at in np.argwhere(labels).tolist()} == {
        (3, 2, 2, 1): "cell",
        (0, 0, 4, 3): "cell, counter 2",
        (0, 1, 6, 5): "cell",
    }


def test_a_spline_is_drawn_as_its_curve(read, blank, whole):
    roi = ImagejRoi.frompoints([[64, 18], [110, 64], [64, 110], [18, 64]])
    roi.roitype, roi.options = ROI_TYPE.POLYGON, ROI_OPTIONS.SPLINE_FIT
    assert whole(read(roi, blank(128, 128)).labels).sum() == pytest.approx(6456, rel=0.002)


def test_files_that_imagej_wrote(formats, whole):
    folder = formats / "faults/imagej"
    points = read_annotation(folder / "stack3_points.roi", open_image(folder / "stack3.tif"))
    labels = whole(points.labels)
    assert np.argwhere(labels).tolist() == [[0, 10, 10], [1, 20, 20], [2, 30, 30]]
    assert [points.names[id_] for id_ in labels[labels > 0]] == ["object", "object", "counter 1"]
    plain = read_annotation(folder / "c2t4_plain3.roi", open_image(folder / "c2t4.tif"))
    assert whole(plain.labels).sum((1, 2)).tolist() == [0, 0, 400, 0]
    truth = folder / "spline.truth.png"
    drawn = whole(read_annotation(folder / "spline.roi", open_image(truth)).labels) > 0
    assert (drawn != (np.asarray(Image.open(truth)) > 0)).sum() < 0.002 * drawn.sum()
