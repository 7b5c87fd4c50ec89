"""Masks of objects, smoothed edges, shapes that label nothing, and ids that clash."""

import json
import zipfile

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw
from roifile import ImagejRoi, roiwrite

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.batch.dataset import reading_dataset
from jsl_napari.files.annotations.pairing import read_annotation
from jsl_napari.files.annotations.shapes import from_shapes

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
TRIANGLE = [[2, 2], [20, 2], [20, 20]]


def cells(count=9):
    ids = np.zeros((200, 200), np.uint16)
    side = int(np.ceil(count**0.5))
    for i in range(count):
        cv2.circle(ids, (10 + i % side * 20, 10 + i // side * 20), 7, i + 1, -1)
    return ids


@pytest.fixture
def dataset(tmp_path):
    """Read label files by name, each with a blank image, and give the notices too."""

    def read(masks, folder="labels", **options):
        for name in ("images", folder):
            (tmp_path / name).mkdir(exist_ok=True)
        for name, ids in masks.items():
            tifffile.imwrite(tmp_path / f"images/{name[0]}.tif", np.zeros(ids.shape[:2], np.uint8))
            Image.fromarray(ids).save(tmp_path / folder / name)
        notices = []
        folders = tmp_path / "images", tmp_path / folder
        return finish(reading_dataset(*folders, notify=notices.append, **options)), notices

    return read


@pytest.mark.parametrize(
    ("masks", "options"),
    [
        ({"a_masks.tif": 9}, {}),
        ({"a_masks.tif": 9}, {"zero": "background"}),
        ({"a_cp_masks.png": 2, "b_cp_masks.png": 0}, {}),
        ({"a_masks.tif": 9, "a_cp_masks.png": 4}, {"folder": "images"}),
        ({"a.tif": 9}, {"zero": "background"}),
        ({"a.tif": 30, "b.tif": 3, "c.tif": 25}, {}),
        ({"a.tif": 81, "b.tif": 2}, {}),
    ],
)
def test_one_id_for_each_cell_is_read_as_objects(dataset, masks, options):
    found, notices = dataset({name: cells(count) for name, count in masks.items()}, **options)
    assert (found.classes, found.ids, found.unlabelled) == ({1: "object"}, {0, 1}, None)
    assert [example.path.stem for example in found.examples] == sorted({n[0] for n in masks})
    first = cells(next(iter(masks.values())))
    assert_array_equal(found.examples[0].instances.plane(), first)
    assert_array_equal(found.examples[0].labels.plane(), first > 0)
    assert any("one object" in notice for notice in notices)


@pytest.mark.parametrize("count", [3, 9])
def test_the_advice_for_what_may_be_objects_leads_to_objects(dataset, tmp_path, count):
    with pytest.raises(JslError, match="same labels as --instances"):
        dataset({"a.png": cells(count)})
    found, _ = dataset({"a.png": cells(count)}, instances=tmp_path / "labels")
    assert found.classes == {1: "object"}
    assert_array_equal(found.examples[0].instances.plane(), cells(count))


def test_a_class_list_names_the_objects_or_makes_them_classes(dataset, tmp_path):
    (listed := tmp_path / "classes.txt").write_text("_background_\ncell")
    assert dataset({"a_masks.tif": cells()}, classes=listed)[0].classes[1] == "cell"
    listed.write_text("\n".join("abcdefghi"))
    assert len(dataset({"a_masks.tif": cells()}, classes=listed)[0].classes) == 9


def test_strokes_and_classes_of_many_pieces_stay_classes(dataset):
    strokes = np.zeros((200, 200), np.uint16)
    strokes[5:95:10, 10:90] = np.arange(1, 10)[:, None]
    assert len(dataset({"a.png": strokes}, zero="background")[0].ids) == 10
    assert len(dataset({"a.png": cells()}, zero="unlabelled")[0].ids) == 10
    phases = np.where(cells(36) > 0, cells(36) % 6 + 1, 0).astype(np.uint8)
    assert len(dataset({"a_masks.png": phases}, "other", zero="background")[0].ids) == 7


def halves():
    mask = np.zeros((40, 50, 3), np.uint8)
    mask[5:35, 5:25], mask[5:35, 25:45] = RED, GREEN
    return mask


def test_a_few_blended_pixels_are_unlabelled_and_small_classes_stay(write_png, blank):
    mask = halves()
    mask[10:12, 25], mask[20:22, 24], mask[5, 9:11] = (128, 127, 0), (191, 64, 0), (128, 0, 0)
    mask[30, 25], mask[15, 25], mask[38, 5:45] = BLUE, (255, 255, 0), (0, 128, 0)
    found = read_annotation(write_png("a.png", mask), blank(40, 50))
    assert set(found.names.values()) == {"#ff0000", "#00ff00", "#0000ff", "#ffff00", "#008000"}
    assert (np.asarray(found.labels.plane()) < 0).sum() == 6
    assert "a.png: Leaving unlabelled" in found.notices[0]


@pytest.mark.parametrize("resampling", ["BOX", "BILINEAR", "LANCZOS"])
@pytest.mark.parametrize("listed", [False, True])
def test_smoothed_edges_add_no_class(tmp_path, write_png, blank, resampling, listed):
    picture = Image.new("RGB", (800, 640), (20, 20, 60) if listed else 0)
    draw = ImageDraw.Draw(picture)
    draw.ellipse((50, 50, 500, 450), (200, 40, 40))
    draw.polygon([(300, 200), (750, 100), (600, 600)], (40, 180, 90))
    draw.line((30, 600, 700, 480), (250, 220, 0), 50 if listed else 20)
    mask = np.asarray(picture.resize((100, 80), Image.Resampling[resampling]))
    if listed:
        (tmp_path / "labelmap.txt").write_text(
            "background:20,20,60::\na:200,40,40::\nb:40,180,90::\nc:250,220,0::"
        )
    found = read_annotation(write_png("a.png", mask), blank(80, 100))
    labels = np.asarray(found.labels.plane())
    assert len(found.ids) == 4
    assert len({labels[0, 0], labels[20, 20], labels[35, 70], -1}) == 4
    assert len(found.notices) == 1


def test_a_smoothed_grey_mask_has_two_values_and_an_outline_class_stays(write_png, blank):
    grey = cv2.circle(np.zeros((40, 50), np.uint8), (25, 20), 14, 255, -1, cv2.LINE_AA)
    assert read_annotation(write_png("a.png", grey), blank(40, 50)).ids == {0, 255}
    outlined = cv2.rectangle(halves(), (4, 4), (24, 35), (128, 0, 0))
    outlined[:, 24:] = 0
    assert len(read_annotation(write_png("b.png", outlined), blank(40, 50)).ids) == 3


def coco(*annotations, images=((7, "a.png"),), categories=((1, "cat"),)):
    whole = {"image_id": 7, "category_id": 1, "segmentation": [np.ravel(TRIANGLE).tolist()]}
    return {
        "images": [{"id": id_, "file_name": name} for id_, name in images],
        "categories": [{"id": id_, "name": name} for id_, name in categories],
        "annotations": [{**whole, "id": i, **own} for i, own in enumerate([{}, *annotations], 1)],
    }


def labelme(points, kind="polygon", **more):
    other = {"label": "dog", "points": points, "shape_type": kind}
    return {"shapes": [{"label": "cat", "points": TRIANGLE}, other], **more}


def geojson(geometry, id_="b"):
    shapes = ("a", "cat", {"type": "Polygon", "coordinates": [TRIANGLE]}), (id_, "cat", geometry)
    return [
        {"type": "Feature", "id": id_, "geometry": shape, "properties": {"classification": name}}
        for id_, name, shape in shapes
    ]


@pytest.mark.parametrize(
    ("document", "notice"),
    [
        (labelme([[30, 5], [40, 30]]), "shape 2 (dog): it is a polygon of two points"),
        (labelme([[30, 5], [35, 10], [40, 15]]), "shape 2 (dog): its points lie on one line"),
        (labelme([]), "shape 2 (dog): it has no points"),
        (labelme([[30, 5], [30, 9]], "rectangle"), "no width"),
        (labelme([[30, 5]], "circle"), "no width"),
        (labelme([[90, 5], [95, 9]], "rectangle", imageHeight=40, imageWidth=50), "outside"),
        (labelme([], imagePath="..\\b.jpg"), "drawn on b.jpg"),
        (
            coco({"segmentation": [[30, 5, 40, 30]]}),
            "annotation 2 on a.png: it is a polygon of two",
        ),
        (coco({"segmentation": [[2, 2, 20, 2, 20, 20], [1, 2]]}), "a part of annotation 2"),
        (coco({"segmentation": [[30, 5, 40, 30, 9]]}), "an x without a y"),
        (coco({"segmentation": {"size": [40, 50], "counts": [2000]}}), "covers no pixel"),
        (coco({"segmentation": []}), "annotation 2 on a.png: it has no points"),
        (coco({"id": 1}), "Several annotations have the id 1"),
        (coco({"image_id": 8}), "annotation 2 of image 8"),
        (coco(images=[(7, "a.png")] * 2), "listed twice for a.png"),
        (coco(images=[(7, "a.png"), (8, "b.png"), (8, "c.png")]), "Several images have the id 8"),
        (coco(categories=[(1, "cat")] * 2), "Category 1 is listed twice"),
        (coco(categories=[(1, "cat"), (2, "Cat")]), "called 'cat'"),
        (geojson({"type": "Polygon", "coordinates": [[[30, 5], [40, 30], [30, 5]]]}), "two points"),
        (geojson({"type": "Polygon", "coordinates": []}), "feature 2 (cat): it has no points"),
        (geojson(None), "feature 2 (cat): it has no points"),
        (geojson({"type": "Point", "coordinates": [15, 5]}, "a"), "same id as feature 2"),
    ],
)
def test_what_is_left_out_or_clashes_is_named(write_json, blank, document, notice):
    found = read_annotation(write_json("a.json", document), blank(40, 50), "a.png")
    assert any(notice in own and "a.json: " in own for own in found.notices), found.notices
    assert found.ids == {0, 1}
    assert not np.asarray(found.labels.plane())[:, 22:].any()


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (coco(images=[(7, "a.png"), (7, "b.png")]), "a.png, b.png share the id 7"),
        (coco(images=[(7, "a.png"), (8, "x/a.png")]), "several images called a.png"),
        (coco(images=[(8, "a.png")]), "annotation 1 of image 7"),
        (coco(categories=[(1, "cat"), (1, "dog")]), "both 'cat' and 'dog'"),
        (coco({"category_id": 5}), "category 5, which annotation 2"),
    ],
)
def test_an_image_or_class_in_doubt_is_an_error(write_json, blank, document, cause):
    with pytest.raises(JslError, match=cause):
        read_annotation(write_json("a.json", document), blank(40, 50), "a.png")


def test_ids_match_whether_they_are_numbers_or_text(write_json, blank):
    found = read_annotation(write_json("a.json", coco(images=[("7", "a.png")])), blank(40, 50))
    assert (found.ids, found.notices) == ({0, 1}, ())


def test_rois_layers_and_masks_that_label_nothing_are_named(tmp_path, write_png, blank):
    rois = [
        ImagejRoi.frompoints(TRIANGLE, name="cat"),
        ImagejRoi.frompoints(TRIANGLE[1:], name="x"),
    ]
    roiwrite(tmp_path / "a.zip", rois)
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive, pytest.warns(match="Duplicate"):
        archive.writestr("cat.roi", rois[0].tobytes())
    repeated, short = read_annotation(tmp_path / "a.zip", blank(40, 50)).notices
    assert "stored as cat.roi" in repeated
    assert "ROI x: it is a polygon of two points" in short
    layer = from_shapes([TRIANGLE, TRIANGLE[1:]], ["polygon"] * 2, ["cat", "x"], blank(40, 50))
    assert (layer.names, "shape 2 (x)" in layer.notices[0]) == ({1: "cat"}, True)
    write_png("a/1.png", np.eye(40, 50, dtype=np.uint8))
    write_png("a/2.png", np.zeros((40, 50), np.uint8))
    assert "the mask 2.png" in read_annotation(tmp_path / "a", blank(40, 50)).notices[0]


def test_a_data_set_tells_each_notice_once(tmp_path, write_png):
    for stem in "ab":
        write_png(f"{stem}.png", np.zeros((40, 50), np.uint8))
    document = coco({"id": 1, "image_id": 8}, images=[(7, "a.png"), (8, "b.png")])
    (path := tmp_path / "all.json").write_text(json.dumps(document))
    finish(reading_dataset(tmp_path, path, notify=(notices := []).append))
    assert sum("Several annotations" in notice for notice in notices) == 1
