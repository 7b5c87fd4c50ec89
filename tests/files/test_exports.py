"""What we export, we and others read back the same."""

import csv
import errno
import json
import os
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from pycocotools.coco import COCO
from scipy import ndimage
from scipy.integrate import quad
from skimage.measure import label, regionprops

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.results import measures
from jsl_napari.files import lazy
from jsl_napari.files.annotations.pairing import read_annotation
from jsl_napari.files.exports import rasters, zarr_writer
from jsl_napari.files.exports.coco_writer import merge_coco, write_coco
from jsl_napari.files.exports.geojson_writer import write_geojson
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import find_regions
from jsl_napari.files.exports.rasters import (
    raster_suffix,
    write_labels,
    write_overlay,
    write_probabilities,
)
from jsl_napari.files.exports.table import (
    as_text,
    measured_image,
    merge_tables,
    object_table,
    of_frame,
    write_table,
)
from jsl_napari.files.exports.voc import join_class_list, voc_paths, write_class_list, write_voc
from jsl_napari.files.frames import Frames
from jsl_napari.files.images.opening import open_image, read_image
from jsl_napari.files.map_stacks import stacked
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # pycocotools' own
LEGEND = Legend({0: "", 2: '=forêt, "<b>" &amp;', 300: "ball"})
SCALE = Scale({"Y": 0.25, "X": 0.5}, "µm")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(lazy, "CHUNK_SIDE", 16)
    monkeypatch.setattr(measures, "CHUNK_SIDE", 16)
    monkeypatch.setattr("jsl_napari.files.exports.objects._MAX_SIDE", 32)


def result(planes=(), ids=(0, 2, 300)):
    """Noise, which has holes, single pixels and diagonal joins: image, labels and objects."""
    random = np.random.default_rng(0)
    labels = random.choice(ids, (*planes, 30, 41), p=(0.2, 0.35, 0.45))
    objects = np.reshape([label(p == ids[2]) for p in labels.reshape(-1, 30, 41)], labels.shape)
    image = random.random((*planes, 30, 41, 2), np.float32)
    return Stack.of(image, "TZ"[: len(planes)] + "YXC", scale=SCALE), labels, objects


def regions(like, labels, objects):
    for at in like.indices():
        yield from find_regions(labels[at], objects[at], like.plane(at)[:, :, 0], at)


def tabulate(path, like, labels, objects, name="a", in_3d=False):
    """Write a table, in which the first channel stands for the confidence, and read it."""
    frames, sure = Frames(like, in_3d), like.with_channels(0)

    def table(at):
        classes, image = measures.classes_of(objects[at], labels[at]), measured_image(frames, at)
        maps = labels[at], objects[at], classes, LEGEND.ids, frames.ids(sure, at)
        found = measures.measure_objects(*maps, image)
        own = object_table(found.table(found.ids > 0, LEGEND.names), LEGEND, image.unit)
        return of_frame(own, name, frames, at, False)

    write_table(path, map(table, frames.indices()))
    return rows_of(path)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize("planes", [(), (3,), (2, 4)])
@pytest.mark.parametrize("striped", [0, 10**6])
def test_labels_keep_ids_names_and_scale(tmp_path, monkeypatch, whole, planes, striped):
    monkeypatch.setattr(rasters, "MAX_STRIPED_PIXELS", striped)
    like, labels, objects = result(planes)
    for name, values, legend in (("a", labels, LEGEND), ("b", objects * 70_000, None)):
        path = tmp_path / f"{name}{raster_suffix(like, values.max())}"
        write_labels(path, (values[at] for at in like.indices()), like, legend)
        found, stack = read_annotation(path, like), open_image(path)
        assert_array_equal(whole(found.labels), values)
        assert found.names == (legend.names if legend else {})
        assert (stack.scale, stack.plane_axes) == (SCALE, like.plane_axes)
        if path.suffix == ".tif":
            assert_array_equal(tifffile.imread(path), values)


def test_one_pixel_strokes_beside_class_0(tmp_path, blank):
    strokes = np.full((9, 9), -1)
    strokes[[0, 4, 8], [0, 4, 8]] = 0, 2, 300
    write_labels(tmp_path / "a.tif", [strokes], blank(9, 9), Legend(LEGEND.names, gaps=True))
    assert_array_equal(read_annotation(tmp_path / "a.tif", blank(9, 9)).labels.plane(), strokes)
    with pytest.raises(JslError, match=r"Use a \.tif name"):
        write_labels(tmp_path / "a.png", [strokes], blank(9, 9), LEGEND)


@pytest.mark.parametrize(("planes", "axes"), [((), "CYX"), ((5,), "ZCYX"), ((2, 3, 2), "PTZCYX")])
def test_probabilities_name_their_axes(tmp_path, blank, planes, axes):
    like = blank(*planes, 8, 9, axes=axes.replace("C", ""))
    shares = np.random.default_rng(0).random((*planes, 2, 8, 9), np.float32)
    legend = Legend({1: 'a "b"', 7: ""})
    write_probabilities(tmp_path / "a.tif", (shares[at] for at in like.indices()), like, legend)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.series[0].axes == axes
        assert "P" in axes or file.imagej_metadata["Labels"][:2] == ['a "b"', "class 7"]
        assert_array_equal(file.asarray(), shares)
    assert open_image(tmp_path / "a.tif").channel_names[1] == ("" if "P" in axes else "class 7")


@pytest.mark.parametrize("planes", [(), (2, 2)])
@pytest.mark.parametrize("kind", ["coco", "geojson"])
def test_objects_read_back_the_same(tmp_path, whole, planes, kind):
    like, labels, objects = result(planes)
    if kind == "coco":
        write_coco(tmp_path / "a.json", regions(like, labels, objects), like, LEGEND, "a.tif")
    else:
        write_geojson(tmp_path / "a.json", regions(like, labels, objects), like, LEGEND)
    found = read_annotation(tmp_path / "a.json", like)
    assert (found.names, found.zero) == (LEGEND.names, "background")
    assert_array_equal(whole(found.labels), labels)
    assert_array_equal(whole(found.objects), objects)


def test_pycocotools_reads_our_coco(tmp_path):
    like, labels, objects = result()
    for name in "ab":
        write_coco(tmp_path / name, regions(like, labels, objects), like, LEGEND, f"{name}.png")
    merge_coco([tmp_path / "a", tmp_path / "b"], tmp_path / "all.json")
    theirs = COCO(tmp_path / "all.json")
    assert [image["file_name"] for image in theirs.imgs.values()] == ["a.png", "b.png"]
    assert len(theirs.anns) == 2 * len(theirs.imgToAnns[2]) == 2 * (objects.max() + 2)
    for own in theirs.imgToAnns[2]:
        expected = (objects == own["object_id"]) & (labels == own["category_id"])
        assert_array_equal(theirs.annToMask(own), expected)
        top, left, bottom, right = regionprops(expected.astype(int))[0].bbox
        assert own["bbox"] == [left, top, right - left, bottom - top]
        assert (own["area"], own["iscrowd"]) == (expected.sum(), not own["object_id"])


def test_geojson_is_read_as_qupath_s_own(tmp_path, write_json):
    like, labels, objects = result()
    write_geojson(tmp_path / "a.json", regions(like, labels, objects), like, LEGEND)
    features = json.loads((tmp_path / "a.json").read_text())["features"]
    found = read_annotation(write_json("b.json", features), like)
    assert found.names == {1: LEGEND.names[2], 2: "ball", 3: "class 0"}
    assert_array_equal(np.array([0, 2, 300, 0])[found.labels.plane()], labels)
    for geometry in (own["geometry"] for own in features if own["geometry"]["type"] == "Polygon"):
        outline, *holes = map(np.array, geometry["coordinates"])
        turns = [np.sign(r[:-1, 0] @ r[1:, 1] - r[1:, 0] @ r[:-1, 1]) for r in (outline, *holes)]
        assert turns == [1] + [-1] * len(holes)
        assert_array_equal(outline[0], outline[-1])


@pytest.mark.parametrize("ids", [(0, 1, 15), (0, 2, 300), (0, 1, 255)])
def test_voc_reads_back_the_same(tmp_path, ids):
    like, labels, objects = result(ids=ids)
    legend = Legend(dict(zip(ids, ["", "cat", "<dog>"], strict=True)))
    write_voc(tmp_path, "a", [labels], [objects], like, legend, "a.tif")
    classes, _, boxes = voc_paths(tmp_path, "a")
    found = read_annotation(classes, like)
    assert found.names == legend.names
    assert_array_equal(found.labels.plane(), labels)
    assert_array_equal(found.objects.plane(), objects)
    write_class_list(tmp_path, join_class_list([], legend)[0])
    assert (tmp_path / "class_names.txt").read_text().splitlines()[ids[2]] == "<dog>"
    first = ElementTree.parse(boxes).find("object")
    top, left, bottom, right = regionprops(objects)[0].bbox
    assert [int(edge.text) for edge in first.find("bndbox")] == [left + 1, top + 1, right, bottom]


def test_table_agrees_with_scikit_image(tmp_path):
    like, labels, objects = result()
    tabulate(tmp_path / "a.csv", like, labels, objects, "=a.tif")
    expected = regionprops(objects, like.plane()[:], spacing=SCALE.pixel)
    for row, own in zip(rows_of(tmp_path / "a.csv"), expected, strict=True):
        assert [row[key] for key in ("image", "id", "class", "unit")] == [
            "'=a.tif",
            str(own.label),
            "ball",
            "µm",
        ]
        measures = {
            "area": own.area,
            "y": own.centroid[0],
            "x": own.centroid[1],
            "major_axis": own.axis_major_length,
            "minor_axis": own.axis_minor_length,
            "eccentricity": own.eccentricity,
            "confidence": own.intensity_mean[0],
            "mean_1": own.intensity_mean[1],
        }
        assert {key: float(row[key]) for key in measures} == pytest.approx(measures, abs=1e-5)


@pytest.mark.parametrize("pixel", [(1, 1), (0.25, 0.5)])
def test_perimeter_of_a_disc(tmp_path, blank, pixel):
    y, x = np.indices((200, 100))
    disc = (np.hypot(y * pixel[0] - 25, x * pixel[1] - 25) < 20).astype(int)
    like = blank(200, 100, scale=Scale(dict(zip("YX", pixel, strict=True)), "mm"))
    (row,) = tabulate(tmp_path / "a.csv", like, disc, disc)
    assert float(row["perimeter"]) == pytest.approx(2 * np.pi * 20, rel=0.02)
    assert float(row["circularity"]) > 0.97


@pytest.mark.parametrize("size", [(0.25, 0.5), (3, 1), (2, 0.4, 0.5)])
def test_each_direction_of_a_border_stands_for_those_nearest_to_it(size):
    d = len(size)
    steps = np.array([step for step in np.ndindex((3,) * d) if step > (1,) * d]) - 1
    lengths = np.linalg.norm(steps * size, axis=1)
    drawn = np.random.default_rng(0).normal(size=(100_000, d))
    nearest = np.abs(drawn @ (steps * size).T / lengths).argmax(1)
    weights = measures._crofton_weights(steps, np.array(size)) * lengths
    assert weights / weights.sum() == pytest.approx(np.bincount(nearest) / len(drawn), abs=0.005)


def test_table_of_volumes_agrees_with_scikit_image(tmp_path):
    random, voxel = np.random.default_rng(0), (1.5, 0.25, 0.5)
    solid = ndimage.gaussian_filter(random.normal(size=(2, 11, 30, 41)), (0, 1, 1.5, 1.5)) > 0.07
    objects, image = np.array([*map(label, solid)]), random.random((*solid.shape, 2))
    like = Stack.of(image, "TZYXC", spacing=voxel)
    rows = tabulate(tmp_path / "a.csv", like, 2 * solid, objects, in_3d=True)
    expected = [(t, r) for t in (0, 1) for r in regionprops(objects[t], image[t], spacing=voxel)]
    assert len(rows) > 20
    for row, (t, own) in zip(rows, expected, strict=True):
        spreads = np.linalg.eigvalsh(np.cov(own.coords_scaled.T, bias=True)).clip(0)[::-1]
        wanted = {"plane_t": t, "id": own.label, "class_id": 2, "pixels": own.num_pixels}
        wanted |= {"volume": own.area, "mean_1": own.intensity_mean[1]}
        wanted |= zip("zyx", own.centroid, strict=True)
        wanted |= zip(("front", "top", "left", "back", "bottom", "right"), own.bbox, strict=True)
        wanted |= zip(
            ("major_axis", "middle_axis", "minor_axis"), (20 * spreads) ** 0.5, strict=True
        )
        assert {key: float(row[key]) for key in wanted} == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("voxel", [(0.5, 0.5, 0.5), (2, 0.5, 0.5), (0.3, 0.8, 0.5)])
@pytest.mark.parametrize(("a", "c"), [(12, 12), (8, 16), (16, 8)])
def test_surface_of_a_spheroid(tmp_path, blank, voxel, a, c):
    """Its half axes are a, a and c, and the last one lies along a diagonal."""
    shape = [int(36 / size) for size in voxel]
    at = np.moveaxis(np.indices(shape), 0, -1) * voxel - 17.7
    along = at @ np.array([2, 1, 2]) / 3
    body = (((at**2).sum(-1) - along**2) / a**2 + along**2 / c**2 < 1).astype(int)
    like = blank(*shape, axes="ZYX", scale=Scale(dict(zip("ZYX", voxel, strict=True)), "mm"))
    (row,) = tabulate(tmp_path / "a.csv", like, body, body, in_3d=True)
    ring = quad(lambda t: np.sin(t) * np.hypot(a * np.cos(t), c * np.sin(t)), 0, np.pi)[0]
    wanted = {"volume": 4 / 3 * np.pi * a * a * c, "surface": 2 * np.pi * a * ring}
    wanted |= {"major_axis": 2 * max(a, c), "middle_axis": 2 * a, "minor_axis": 2 * min(a, c)}
    wanted["sphericity"] = np.cbrt(36 * np.pi * wanted["volume"] ** 2) / wanted["surface"]
    assert {key: float(row[key]) for key in wanted} == pytest.approx(wanted, rel=0.02)


def test_names_stay_text_in_a_spreadsheet():
    for name in (
        "=1+1",
        "+a",
        "-a",
        "@a",
        " =a",
        "\ta",
        "007",
        "1e5",
        "1-2",
        "TRUE",
        "OCT4",
        "March 1",
    ):
        assert as_text(name) == f"'{name}"
    for name in ("cell", "e", "marker 1", "type 1", "2007_000032.jpg", "forêt", "May", ""):
        assert as_text(name) == name


def test_tables_of_different_images_merge(tmp_path):
    for name, planes in (("a", ()), ("b\n", (2,))):
        like, labels, objects = result(planes)
        tabulate(tmp_path / name[0], like, labels, objects, name)
    merge_tables([tmp_path / "a", tmp_path / "b"], tmp_path / "all.csv")
    first = [row | {"plane_t": ""} for row in rows_of(tmp_path / "a")]
    assert rows_of(tmp_path / "all.csv") == first + rows_of(tmp_path / "b")


def test_overlay_of_a_volume_has_one_contrast(tmp_path):
    like = Stack.of(np.array([[[0, 10]], [[0, 250]]], np.uint8), "ZYX")
    for in_3d, dim in ((False, 255), (True, 10)):
        write_overlay(tmp_path / "a.tif", np.full((2, 1, 2), -1), like, LEGEND, in_3d)
        assert tifffile.imread(tmp_path / "a.tif")[..., 0].ravel().tolist() == [0, dim, 0, 255]


def test_overlay(tmp_path, whole):
    like, legend = Stack.of(np.full((1, 2, 3), 100, np.uint8)), Legend({7: ""}, {7: "#ff0000"})
    write_overlay(tmp_path / "a.png", [np.array([[7, -1]])], like, legend)
    assert read_image(tmp_path / "a.png").tolist() == [[[177, 50, 50], [100, 100, 100]]]
    like, labels, _ = result((2,))
    like.array[0, 0, 0] = np.nan, np.inf
    write_overlay(tmp_path / "a.tif", labels, like, LEGEND)
    lit = whole(open_image(tmp_path / "a.tif")).astype(int)
    assert_array_equal(lit[..., 1] - lit[..., 0] > 70, labels == 2)


@pytest.mark.parametrize(("axes", "in_3d"), [("YX", False), ("ZTCYX", True), ("PYXC", False)])
def test_ome_zarr_follows_its_specification(tmp_path, monkeypatch, whole, axes, in_3d):
    monkeypatch.setattr(zarr_writer, "_SMALLEST", 12)
    monkeypatch.setattr(zarr_writer, "_BAND", 1)
    monkeypatch.setattr(zarr_writer, "_CHUNKS", dict.fromkeys((False, True), (1, 1, 4, 16, 32)))
    sizes = {"T": 2, "Z": 5, "P": 3, "C": 2, "Y": 30, "X": 41}
    image = np.random.default_rng(0).integers(0, 999, [sizes[axis] for axis in axes], np.uint16)
    like = Stack.of(image, axes, spacing=(1, 0.5, 0.5) if in_3d else 0.5)
    like = replace(like, stored_names=("DAPI", "GFP")[: like.channels])
    frames, first = Frames(like, in_3d), like.with_channels(0)
    objects = [frames.ids(first, at)[:] * 100 for at in frames.indices()]
    labels = [np.array(LEGEND.ids)[ids % 3] for ids in objects]
    zarr_writer.write_zarr(path := tmp_path / "a.ome.zarr", labels, objects, frames, LEGEND)

    stored = {"YX": "yx", "ZTCYX": "tczyx", "PYXC": "czyx"}[axes]
    image = np.einsum(f"{axes.lower().replace('p', 'z')}->{stored}", image)
    ids = (image.take([0], stored.index("c")) if "c" in stored else image) * np.uint16(100)
    root = zarr.open_group(path, mode="r", zarr_format=2)
    assert root["labels"].attrs["labels"] == ["classes", "objects"]
    assert root["labels/classes"].attrs["image-label"]["properties"][2]["name"] == "ball"
    for group, full in ((root, image), (root["labels/objects"], ids)):
        (about,) = group.attrs["multiscales"]
        assert "".join(axis["name"] for axis in about["axes"]) == stored
        assert about["axes"][-1] == {"name": "x", "type": "space", "unit": "micrometer"}
        scales = [level["coordinateTransformations"][0]["scale"] for level in about["datasets"]]
        assert [scale[-1] for scale in scales] == [0.5, 1, 2]
        assert not in_3d or [scale[-3] for scale in scales] == [1, 1, 2]
        for level, scale in zip(about["datasets"], scales, strict=True):
            steps = (slice(None, None, int(n)) for n in np.divide(scale, scales[0]))
            assert_array_equal(group[level["path"]], full[*steps])
    back = open_image(path)
    assert (back.scale, back.channel_names) == (like.scale, like.channel_names)
    found = read_annotation(path / "labels" / "classes", like)
    assert found.names == LEGEND.names
    assert_array_equal(whole(found.labels), whole(stacked(labels, like)))


def test_full_disk_leaves_earlier_exports(tmp_path, monkeypatch):
    like, labels, objects = result()
    writers = {
        "a.png": lambda path: write_labels(path, [labels], like, LEGEND),
        "a.tif": lambda path: write_labels(path, [labels], like, LEGEND),
        "a.json": lambda path: write_coco(path, regions(like, labels, objects), like, LEGEND, "a"),
        "a.csv": lambda path: tabulate(path, like, labels, objects),
    }

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    for name, write in writers.items():
        (tmp_path / name).write_text("earlier")
        with pytest.raises(JslError, match=f"{name}: Cannot write the file .No space"):
            write(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 4


@pytest.mark.parametrize("unit", ["µm", "nm", "Å"])
def test_probabilities_keep_their_scale(tmp_path, unit):
    scale = Scale({"Z": 2.0, "Y": 0.25, "X": 0.5}, unit)
    like = Stack.of(np.zeros((2, 8, 9)), "ZYX", scale=scale)
    write_probabilities(tmp_path / "a.tif", np.zeros((2, 2, 8, 9)), like, Legend({1: "é", 2: ""}))
    stored = open_image(tmp_path / "a.tif")
    assert (stored.scale, stored.channel_names) == (scale, ("é", "class 2"))


def test_failed_write_of_floats_names_its_cause(tmp_path, blank):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        with pytest.raises(JslError, match="File too large"):
            write_probabilities(
                tmp_path / "a.tif", [np.ones((3, 999, 999))], blank(999, 999), LEGEND
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "width", "size"), [("a.ome.tif", 9, 1), ("a.tif", 1, 1), ("a.tif", 9, 1e-10)]
)
def test_probabilities_that_imagej_cannot_hold_are_ome(tmp_path, name, width, size):
    like = Stack.of(np.zeros((8, width)), scale=Scale({"Y": size, "X": size}, "m"))
    write_probabilities(tmp_path / name, [np.ones((3, 8, width))], like, LEGEND)
    stored = open_image(tmp_path / name)
    assert (stored.scale, stored.shape, stored.channels) == (like.scale, like.shape, 3)
    with tifffile.TiffFile(tmp_path / name) as file:
        assert file.is_ome
