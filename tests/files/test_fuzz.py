"""A damaged file is read, or refused by name. JSL_FUZZ multiplies the number of tries."""

import base64
import io
import json
import os

import numpy as np
import pytest
import tifffile
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.pairing import read_annotation
from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.exports.coco_writer import write_coco
from jsl_napari.files.exports.geojson_writer import write_geojson
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import find_regions
from jsl_napari.files.exports.rasters import write_labels
from jsl_napari.files.images import png
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.model_file import read_model
from jsl_napari.files.stack import Stack

pytestmark = pytest.mark.filterwarnings("ignore")  # Decoders warn of what we go on to refuse.
TRIES = 100 * int(os.environ.get("JSL_FUZZ", 1))
IDS = (np.indices((40, 50)).sum(0) // 20).astype(np.uint8)
IMAGE, LEGEND = Stack.of(IDS), Legend(dict(enumerate("abcde")))
RING = [[2, 3], [30, 5.5], [12, 33]]


def labelme(path):
    Image.fromarray(IDS[:9, :9]).save(mask := io.BytesIO(), "PNG")
    kinds = {"polygon": 3, "rectangle": 2, "circle": 2, "linestrip": 3, "point": 1, "mask": 2}
    common = {"label": "a", "group_id": 1, "mask": base64.b64encode(mask.getvalue()).decode()}
    shapes = [{**common, "shape_type": kind, "points": RING[:n]} for kind, n in kinds.items()]
    path.write_text(json.dumps({"shapes": shapes, "imageHeight": 40, "imageWidth": 50}))


def coco(path):
    write_coco(path, find_regions(IDS, IDS), IMAGE, LEGEND, "a.png")
    document = json.loads(path.read_text())
    document["annotations"][0]["segmentation"] = [np.ravel(RING).tolist()]
    document["annotations"][1]["segmentation"]["counts"] = [5, 5, 1990]
    path.write_text(json.dumps(document))


def qupath(path):
    kinds = {"Polygon": [RING], "MultiPolygon": [[RING]], "LineString": RING, "Point": RING[0]}
    properties = {"objectType": "cell", "classification": {"names": ["a", "b"]}}
    geometries = [{"type": k, "coordinates": c, "plane": {"z": 0}} for k, c in kinds.items()]
    features = [{"type": "Feature", "geometry": g, "properties": properties} for g in geometries]
    path.write_text(json.dumps(features))


def rois(path):
    curve = np.float32([0, 1, 1, 3, 9, 1, 9, 9, 1, 9, 4])
    roiwrite(
        path,
        [
            ImagejRoi.frompoints(RING, name="a"),
            ImagejRoi(roitype=ROI_TYPE.OVAL, right=9, bottom=9, name="b"),
            ImagejRoi(roitype=ROI_TYPE.LINE, x2=9, y2=9, stroke_width=3, name="c"),
            ImagejRoi(roitype=ROI_TYPE.RECT, shape_roi_size=11, multi_coordinates=curve, name="d"),
        ],
    )


ANNOTATIONS = {
    "labelme.json": labelme,
    "coco.json": coco,
    "qupath.geojson": qupath,
    "ours.geojson": lambda path: write_geojson(path, find_regions(IDS, IDS), IMAGE, LEGEND),
    "rois.zip": rois,
    "a.regions.txt": lambda path: np.savetxt(path, IDS, "%d"),
    "labels.png": lambda path: write_labels(path, [IDS], IMAGE, LEGEND),
    "labels.tif": lambda path: write_labels(path, [IDS], IMAGE, LEGEND),
}
IMAGES = {
    "palette.png": lambda path: Image.fromarray(IDS).convert("P").save(path),
    "banded.png": lambda path: Image.fromarray(IDS).save(path),
    "a.jpg": lambda path: Image.fromarray(IDS).save(path),
    "palette.tif": lambda path: (
        Image.fromarray(IDS).convert("P").save(path, compression="tiff_lzw")
    ),
    "tiled.tif": lambda path: tifffile.imwrite(
        path, np.dstack([IDS] * 3), tile=(16, 16), compression="zlib"
    ),
    "imagej.tif": lambda path: tifffile.imwrite(path, np.stack([IDS] * 2), imagej=True),
}


def read_corners(stack):
    for level in stack.levels:
        for index in level.indices()[:3]:
            plane = level.plane(index)
            for corner in (plane[:64, :64], plane[-64:, -64:]):
                assert corner.shape == (*(min(n, 64) for n in level.shape), *plane.shape[2:])
                assert corner.dtype == level.dtype


@pytest.fixture
def fuzz(mutants):
    def run(path, read, tries=TRIES, name=None):
        read()
        refusals = []
        for content in mutants(path.read_bytes(), tries):
            path.write_bytes(content)
            os.utime(path, (len(refusals), hash(content) % 2**31))
            try:
                read()
            except JslError as error:
                refusals.append(str(error))
        assert refusals
        assert [r for r in refusals if not r.startswith(f"{name or path}: ") or "\n" in r] == []

    return run


@pytest.mark.parametrize("name", ANNOTATIONS)
def test_annotations(tmp_path, fuzz, name):
    def read():
        found = read_annotation(tmp_path / name, IMAGE)
        assert set(np.unique(found.labels.plane()).tolist()) - {-1} <= found.ids
        assert np.shape(np.asarray((found.objects or found.labels).plane())) == IDS.shape

    ANNOTATIONS[name](tmp_path / name)
    fuzz(tmp_path / name, read)


@pytest.mark.parametrize("name", IMAGES)
def test_images(tmp_path, monkeypatch, fuzz, name):
    if name == "banded.png":
        monkeypatch.setattr(png, "BANDED_PIXELS", 0)
        monkeypatch.setattr(png, "BAND_BYTES", 1)
    IMAGES[name](tmp_path / name)
    fuzz(tmp_path / name, lambda: read_corners(open_image(tmp_path / name)))


@pytest.mark.parametrize("member", ["zarr.json", "0/zarr.json"])
def test_ome_zarr(write_zarr, fuzz, member):
    path = write_zarr("a.zarr", np.stack([IDS[:16, :16]] * 2), "cyx", "0.5")
    fuzz(path / member, lambda: read_corners(open_image(path)), TRIES // 2, path)


def test_class_list(tmp_path, fuzz):
    (path := tmp_path / "classes.txt").write_text("_background_\nsky\nforêt\n", "utf-8")
    fuzz(path, lambda: read_class_list(path))


def test_model(tmp_path, model_file, fuzz):
    (path := tmp_path / "a.jsl").write_bytes(model_file.read_bytes())
    fuzz(path, lambda: read_model(path), TRIES // 2)
