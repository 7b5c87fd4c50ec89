"""Shapes, as labelme, COCO, QuPath, ImageJ and napari store them; masks; and Stanford's tables."""

import gzip
import json
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi, roiwrite
from skimage.measure import grid_points_in_poly

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.pairing import pair, read_annotation
from jsl_napari.files.annotations.shapes import Area, from_shapes
from jsl_napari.files.images.opening import open_image, read_image

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # pycocotools' own
Y, X = np.indices((40, 50)) + 0.5


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def inside(x, y, side):
    return (x < X) & (x + side > X) & (y < Y) & (y + side > Y)


def where(annotation, name, index=()):
    id_ = next(id_ for id_, own in annotation.names.items() if own == name)
    return np.asarray(annotation.labels.plane(index)) == id_


def feature(kind, coordinates, name=None, **properties):
    properties |= {"classification": {"name": name}} if name else {}
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def coco(annotations, categories=((1, "cat"), (300, "dog"))):
    return {
        "images": [{"id": 7, "file_name": "C:\\data\\a.jpg", "height": 40, "width": 50}],
        "categories": [{"id": id_, "name": name} for id_, name in categories],
        "annotations": [{"image_id": 7, "category_id": 1, **own} for own in annotations],
    }


@pytest.mark.parametrize("seed", range(5))
def test_area_holds_the_pixels_whose_centres_are_inside(seed):
    ring = np.random.default_rng(seed).uniform(-10, 60, (9, 2))
    expected = grid_points_in_poly((40, 50), ring[:, ::-1] - 0.5)
    for box in Box.whole((40, 50)).split((17, 23)):
        assert_array_equal(Area([ring]).mask(box), expected[box])


def test_labelme(write_json, blank):
    shapes = [
        {"label": "cat", "points": [[20, 12], [2, 3]], "shape_type": "rectangle", "group_id": 1},
        {"label": "cat \0", "points": square(30, 3, 5), "group_id": 1},
        {"label": "cat", "points": square(30, 20, 5), "group_id": None},
        {"label": "__ignore__", "points": square(2, 3, 2)},
        {"label": "ant", "points": [[10, 30]], "shape_type": "point"},
    ]
    found = read_annotation(write_json("a.json", {"shapes": shapes}), blank(40, 50))
    found = pickle.loads(pickle.dumps(found))
    assert (found.names, found.ids, found.zero) == ({1: "ant", 2: "cat"}, {0, 1, 2}, None)
    points = [12, 4, 22, 3, 30, 39], [20, 31, 31, 2, 14, 49]
    assert np.asarray(found.labels.plane())[points].tolist() == [2, 2, 2, -1, 1, 0]
    assert np.asarray(found.objects.plane())[points].tolist() == [1, 1, 2, 0, 0, 0]
    path = write_json("b.json", {"shapes": shapes, "imageHeight": 50, "imageWidth": 40})
    with pytest.raises(
        JslError, match=r"b\.json: The labels are 50 x 40, but the image is 40 x 50"
    ):
        read_annotation(path, blank(40, 50))


@pytest.mark.parametrize("stem", ["2011_000003", "2011_000006", "2011_000025"])
def test_real_labelme_equals_the_export_that_labelme_made(formats, stem):
    root = formats / "annotations"
    image = open_image(root / f"labelme/{stem}.jpg")
    ours = read_annotation(root / f"labelme/{stem}.json", image)
    theirs = read_annotation(root / f"voc_from_labelme/SegmentationClass/{stem}.png", image)
    for name in ours.names.values():
        first, second = where(ours, name), where(theirs, name)
        assert (first & second).sum() / (first | second).sum() > 0.98, name


def test_real_labelme_primitives(formats):
    path = formats / "annotations/labelme/primitives.json"
    found = read_annotation(path, image := open_image(path.with_suffix(".jpg")))
    assert where(found, "rectangle").sum() == 101 * 101 + 152 * 103
    assert where(found, "circle").sum() == pytest.approx(np.pi * (30**2 + 41**2), rel=0.03)
    assert np.argwhere(where(found, "octagon")).mean(0) == pytest.approx((354.5, 466.5), abs=1.5)
    line = Image.new("1", image.shape[::-1])
    ImageDraw.Draw(line).line([(188, 178), (160, 224)], 1, 10)
    assert_array_equal(where(found, "line"), line)


def test_coco_polygons_runs_crowds_and_boxes(write_json, blank):
    ring, crowd = [-3, 4.3, 30.2, 2, 20.7, 44], np.asfortranarray(inside(35, 0, 50), np.uint8)
    annotations = [
        {"segmentation": {"size": [40, 50], "counts": [410, 3, 1587]}, "category_id": 300},
        {"segmentation": [ring, [1, 2, 3, 4]]},
        {
            "segmentation": {
                "size": [40, 50],
                "counts": coco_mask.encode(crowd)["counts"].decode(),
            },
            "iscrowd": 1,
        },
        {"segmentation": [], "bbox": [0, 30, 5, 5]},
    ]
    found = read_annotation(write_json("a.json", coco(annotations)), blank(40, 50), "a.png")
    objects = 2 * coco_mask.decode(coco_mask.frPyObjects([ring], 40, 50))[..., 0]
    labels = np.where(objects | crowd, 1, -1 * inside(0, 30, 5))
    labels[10:13, 10], objects[10:13, 10] = 300, 1
    assert (found.names, found.numbered) == ({1: "cat", 300: "dog"}, True)
    assert_array_equal(found.labels.plane(), labels)
    assert_array_equal(found.objects.plane(), objects)


def test_coco_class_0_is_not_taken_for_what_is_blank(write_json, blank):
    document = coco(
        [{"segmentation": [[0, 0, 9, 0, 9, 9]], "category_id": 0}], [(0, "a"), (1, "b")]
    )
    found = read_annotation(write_json("a.json", document), blank(40, 50))
    assert (found.names, found.ids, found.zero) == ({1: "b", 2: "a"}, {0, 2}, None)


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ({"bbox": [0, 0, 5, 5]}, "only boxes"),
        ({"segmentation": {"size": [40, 50]}}, "lacks 'counts'"),
        ({"segmentation": [[0, 0, 9, 0, 9, 9]], "category_id": 5}, "category 5"),
        ({"segmentation": {"size": [40, 50], "counts": [5, 10**9]}}, "damaged"),
        ({"segmentation": {"size": [50, 40], "counts": [2000]}}, "50 x 40"),
        ({"segmentation": [[0, 0, 1e12, 0, 5, 5]]}, "no place in an image"),
    ],
)
def test_bad_coco(write_json, blank, annotation, cause):
    with pytest.raises(JslError, match=rf"a\.json.*{cause}"):
        read_annotation(write_json("a.json", coco([annotation])), blank(40, 50))


@pytest.mark.parametrize(
    "name", ["coco_polygons/annotations", "coco_rle/panoptic_coco_detection_format"]
)
def test_real_coco_is_what_pycocotools_draws(formats, blank, name):
    theirs = COCO(path := formats / f"annotations/{name}.json")
    for id_, entry in theirs.imgs.items():
        ours = read_annotation(
            path, blank(entry["height"], entry["width"]), entry["file_name"].split("/")[-1]
        )
        labels, objects = np.asarray(ours.labels.plane()), np.asarray(ours.objects.plane())
        cover = sum(map(theirs.annToMask, theirs.imgToAnns[id_]))
        assert_array_equal(labels > 0, cover > 0)
        for annotation in theirs.imgToAnns[id_]:
            alone = (theirs.annToMask(annotation) > 0) & (cover == 1)
            assert (labels[alone] == annotation["category_id"]).all()
            assert objects[alone].all() != annotation["iscrowd"]
            assert (
                ours.names[annotation["category_id"]]
                == theirs.cats[annotation["category_id"]]["name"]
            )


def test_qupath_hierarchy(write_json, blank):
    cell = feature(
        "Polygon",
        [square(4, 4, 3)],
        objectType="cell",
        classification={"names": ["Tumor", "Positive"]},
    )
    features = [
        feature(
            "MultiPolygon", [[square(2, 2, 20), square(10, 10, 5)]], "Tumor", childObjects=[cell]
        ),
        feature("Polygon", [square(0, 0, 45)], objectType="annotation"),
        feature("Polygon", [square(0, 0, 45)], "Region*"),
        feature("LineString", [[30.5, 30.5], [39.5, 30.5]], "Stroma"),
        feature("MultiPoint", [[45.2, 5.9]], "Stroma"),
    ]
    found = read_annotation(
        write_json("a.geojson", {"type": "FeatureCollection", "features": features}), blank(40, 50)
    )
    assert list(found.names.values()) == ["Stroma", "Tumor", "Tumor: Positive"]
    assert_array_equal(
        where(found, "Tumor"), inside(2, 2, 20) ^ inside(10, 10, 5) ^ inside(4, 4, 3)
    )
    assert_array_equal(np.asarray(found.objects.plane()) > 0, inside(4, 4, 3))
    assert np.argwhere(where(found, "Stroma")).tolist() == [
        [5, 45],
        *([30, x] for x in range(30, 40)),
    ]


def test_qupath_0_2_on_a_stack(write_json, blank):
    old = feature("Polygon", [square(2, 2, 5)], "Tumor") | {"id": "PathAnnotationObject"}
    old["geometry"]["plane"] = {"c": -1, "z": 2, "t": 0}
    found = read_annotation(path := write_json("a.json", [old]), blank(3, 40, 50))
    assert [where(found, "Tumor", (z,)).sum() for z in range(3)] == [0, 0, 25]
    for image in (blank(40, 50), blank(2, 40, 50)):
        with pytest.raises(JslError, match=r"a\.json: A shape lies"):
            read_annotation(path, image)


def test_real_qupath_on_a_slide(formats, blank):
    path = formats / "annotations/qupath/qupath05.geojson"
    found = read_annotation(path, blank(60_000, 80_000))
    x, y = np.array(json.loads(path.read_text())["features"][0]["geometry"]["coordinates"][0]).T
    drawn = found.labels.plane()[y.min() : y.max(), x.min() : x.max()]
    assert found.names == {1: "I", 2: "UT"}
    assert (drawn == 2).sum() == pytest.approx(abs(x[1:] @ y[:-1] - x[:-1] @ y[1:]) / 2, rel=0.002)
    with pytest.raises(JslError, match="outside the image, which is 500 x 500"):
        read_annotation(path, blank(500, 500))


@pytest.mark.parametrize(
    "derived",
    [
        lambda base: {"names": [base, "Positive"]},
        lambda base: {"name": f"{base}: Positive"},
        lambda base: {"name": "Positive", "parentClass": {"name": base}},
    ],
)
def test_qupath_derived_classes_stay_apart(write_json, blank, derived):
    features = [
        feature("Polygon", [square(x, 5, 9)], classification=derived(base))
        for x, base in ((5, "Tumor"), (25, "Stroma"))
    ]
    found = read_annotation(write_json("a.geojson", features), blank(40, 50))
    assert found.names == {1: "Stroma: Positive", 2: "Tumor: Positive"}


@pytest.mark.parametrize("name", ["a.zip", "a.tif.geojson.zip", "a.geojson.gz", "a.tif.JSON.GZ"])
def test_packed_geojson(tmp_path, blank, name):
    parts = [feature("Polygon", [square(x, 5, 9)], own) for x, own in ((5, "a"), (25, "b"))]
    if name.endswith("zip"):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.geojson", json.dumps(parts[0]))
            archive.writestr("more/b.json", json.dumps(parts[1:]))
            archive.writestr("__MACOSX/._a.geojson", b"\0")
    else:
        (tmp_path / name).write_bytes(gzip.compress(json.dumps(parts).encode()))
    (source,) = pair([tmp_path / "a.tif", tmp_path / "b.tif"], tmp_path, str).values()
    found = source.read(blank(40, 50), "a.tif")
    assert_array_equal(where(found, "a"), inside(5, 5, 9))
    assert_array_equal(where(found, "b"), inside(25, 5, 9))


def test_gzip_is_unpacked_no_further_than_the_limit(tmp_path, blank, monkeypatch):
    for module in ("access", "annotations.archives"):
        monkeypatch.setattr(f"jsl_napari.files.{module}.MAX_TEXT_BYTES", 1000)
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(b" " * 100_000)[:-9])
    with pytest.raises(JslError, match="past the limit"):
        read_annotation(tmp_path / "a.geojson.gz", blank(40, 50))


def roi(kind, left, top, right, bottom, **fields):
    return ImagejRoi(roitype=kind, left=left, top=top, right=right, bottom=bottom, **fields)


def test_imagej_rois(tmp_path, blank):
    path = [
        0,
        30,
        2,
        1,
        45,
        2,
        1,
        45,
        17,
        2,
        37,
        17,
        30,
        17,
        4,
        0,
        35,
        7,
        1,
        40,
        7,
        1,
        40,
        12,
        1,
        35,
        12,
        4,
    ]
    line = ImagejRoi.frompoints([[2, 38], [9, 38]], name="line")
    line.roitype = ROI_TYPE.POLYLINE
    rois = [
        roi(ROI_TYPE.RECT, 2, 2, 7, 7, name="cell"),
        ImagejRoi.frompoints(square(10, 2, 5), name="cell-1"),
        roi(ROI_TYPE.OVAL, 10, 20, 30, 34, name="0027-0020"),
        roi(
            ROI_TYPE.RECT,
            30,
            2,
            45,
            17,
            name="x",
            group=3,
            shape_roi_size=len(path),
            multi_coordinates=np.float32(path),
        ),
        roi(ROI_TYPE.LINE, 0, 0, 9, 9, name="arrow", x2=9, y2=9, subtype=ROI_SUBTYPE.ARROW),
        line,
    ]
    roiwrite(tmp_path / "RoiSet.zip", rois)
    found = read_annotation(tmp_path / "RoiSet.zip", blank(40, 50))
    assert list(found.names.values()) == ["cell", "group 3", "line", "object"]
    assert_array_equal(where(found, "cell"), inside(2, 2, 5) | inside(10, 2, 5))
    assert_array_equal(where(found, "object"), ((X - 20) / 10) ** 2 + ((Y - 27) / 7) ** 2 < 1)
    assert_array_equal(where(found, "group 3"), inside(30, 2, 15) ^ inside(35, 7, 5))
    assert where(found, "line")[38, 2:10].all()
    assert np.unique(found.objects.plane()).tolist() == [0, 1, 2, 3, 4]


def test_napari_shapes(blank):
    corners = np.array([(9.5, 9.5), (9.5, 29.5), (23.5, 29.5), (23.5, 9.5)])
    data = [np.c_[[1] * 4, corners], np.c_[[0] * 4, corners], [(0, 30, 5), (0, 30, 9)]]
    found = from_shapes(data, ["rectangle", "ellipse", "path"], ["a", "b", ""], blank(2, 40, 50))
    assert where(found, "a", (1,))[10:24, 10:30].sum() == where(found, "a", (1,)).sum() == 280
    assert_array_equal(where(found, "b", (0,)), ((X - 20) / 10) ** 2 + ((Y - 17) / 7) ** 2 < 1)
    assert np.argwhere(where(found, "object", (0,))).tolist() == [[30, x] for x in range(5, 10)]
    assert np.unique(found.objects.plane((0,))).tolist() == [0, 2]


def test_folder_of_masks(tmp_path, write_png, blank):
    write_png("a/masks/1.png", inside(2, 2, 5))
    write_png("a/masks/2.png", inside(7, 2, 5) * np.uint8(255))
    write_png("a/cell/1.png", inside(0, 0, 20) * np.uint8(1))
    write_png("a/images/a.png", X.astype(np.uint8))
    found = read_annotation(tmp_path / "a", blank(40, 50))
    assert_array_equal(where(found, "object"), inside(2, 2, 5) | inside(7, 2, 5))
    assert np.bincount(np.ravel(found.objects.plane())).tolist() == [1600, 350, 25, 25]
    write_png("a/3.png", X.astype(np.uint8))
    with pytest.raises(JslError, match=r"3\.png: A mask holds 0 and one other value"):
        read_annotation(tmp_path / "a", blank(40, 50))


@pytest.mark.parametrize(
    "text", ["0 7 -1\n2 2 2", "\ufeff0 7 -1\r\n2 2 2\r\n\r\n", " 0\t7  -1 \r2 2 2\r \r"]
)
def test_stanford_table_as_people_save_it(tmp_path, blank, text):
    (tmp_path / "a.regions.txt").write_bytes(text.encode())
    found = read_annotation(tmp_path / "a.regions.txt", blank(2, 3))
    assert_array_equal(found.labels.plane(), [[1, 8, 0], [3, 3, 3]])
    assert (found.names[8], found.zero, found.objects) == ("foreground", "unlabelled", None)


@pytest.mark.parametrize(("content", "folder"), [("regions", "labels"), ("surfaces", "geometry")])
def test_real_stanford(formats, content, folder):
    root, converted = formats / "annotations/stanford", formats.parent / "stanford"
    found = read_annotation(root / f"0000047.{content}.txt", open_image(root / "0000047.jpg"))
    assert_array_equal(found.labels.plane(), read_image(converted / folder / "0000047.png"))
    assert_array_equal(found.objects.plane(), read_image(converted / "instances/0000047.png"))


def test_json_with_a_byte_order_mark_and_json_of_another_kind(tmp_path, write_json, blank):
    text = json.dumps(
        {"shapes": [{"label": "forêt", "points": square(1, 1, 5)}]}, indent=1, ensure_ascii=False
    )
    (tmp_path / "a.json").write_text(text + "\n\n", "utf-8-sig", newline="\r\n")
    assert read_annotation(tmp_path / "a.json", blank(40, 50)).names == {1: "forêt"}
    with pytest.raises(
        JslError, match=r"b\.json: This JSON is not labelme, COCO, GeoJSON or Labkit"
    ):
        read_annotation(write_json("b.json", {"a": 1}), blank(40, 50))
