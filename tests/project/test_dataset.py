import json
import pickle
from functools import partial

import numpy as np
import pytest
import tifffile
from roifile import ImagejRoi, roiwrite

from jsl_napari.backend.chunks import plan
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.settings import Settings
from jsl_napari.batch import evaluation
from jsl_napari.batch.dataset import reading_dataset
from jsl_napari.batch.evaluation import Confusion, evaluating


@pytest.fixture
def notices():
    return []


@pytest.fixture
def read(tmp_path, write_png, notices):
    """Read one-row label images, each beside a blank image."""

    def read(*rows, classes=None, **options):
        for i, row in enumerate(rows):
            write_png(f"images/{i}.png", np.zeros((1, len(row)), np.uint8))
            write_png(f"labels/{i}.png", np.array([row], np.uint16))
        if classes:
            options["classes"] = tmp_path / "classes.txt"
            options["classes"].write_text(classes)
        folders = tmp_path / "images", tmp_path / "labels"
        return finish(reading_dataset(*folders, notify=notices.append, **options))

    return read


@pytest.mark.parametrize(
    ("row", "options", "unlabelled"),
    [
        ([0, 255], {}, None),
        ([0, 255], {"zero": "unlabelled"}, 0),
        ([0, 1, 2], {"zero": "background"}, None),
        ([0, 1], {"classes": "a\nb"}, 0),
        ([0, 1, 2], {"classes": "_background_\na\nb"}, None),
        ([0, 1, 2], {"classes": "_background_\na\nb", "zero": "unlabelled"}, 0),
    ],
)
def test_how_zero_is_read_is_told(read, notices, row, options, unlabelled):
    dataset = read(row, **options)
    assert dataset.unlabelled == unlabelled
    assert unlabelled not in dataset.classes
    assert f"Reading 0 as {'background' if unlabelled is None else 'unlabelled'}" in notices[0]


def test_misspelt_zero_is_refused(read):
    with pytest.raises(JslError, match="not 'unlabeled'"):
        read([0, 1, 2], zero="unlabeled")


def test_labels_without_zero_need_no_word(read, notices):
    read([1, 2, 3])
    assert notices == []


def test_zero_is_judged_over_all_files(read):
    with pytest.raises(JslError, match="--zero"):
        read([0, 1], [0, 2])


def test_one_id_for_each_object_points_to_instances(read):
    with pytest.raises(JslError, match="--instances"):
        read(range(301))


def test_id_past_the_class_list_names_its_file(read):
    with pytest.raises(JslError, match=r"1\.png: It holds id 3"):
        read([1, 2], [1, 3], classes="a\nb")


def test_image_without_labels_is_left_out_aloud(read, write_png, notices):
    write_png("images/extra.png", np.zeros((2, 2), np.uint8))
    assert len(read([1, 2]).examples) == 1
    assert "extra.png" in notices[0]


def test_other_files_beside_the_labels_do_not_matter(read, tmp_path):
    read([1, 2])
    for name in ("notes.json", "0.json", "0.txt", "readme.zip"):
        (tmp_path / "labels" / name).write_text("?")
    assert read([1, 2]).ids == {1, 2}


def test_fold_tests_every_kth_name(read):
    train, test = read(*[[1, 2]] * 5).fold(1, 2)
    assert [example.path.stem for example in test.examples] == ["1", "3"]
    assert [example.path.stem for example in train.examples] == ["0", "2", "4"]


def test_scores_are_pooled_over_the_true_classes():
    confusion = Confusion()
    confusion.add(np.array([1, 1, 1]), np.array([1, 1, 9]))
    confusion.add(np.array([2]), np.array([1]))
    report = confusion.report()
    assert (report["accuracy"], report["miou"]) == (50, 25)
    assert report["confusion"] == [[2, 0, 1], [1, 0, 0], [0, 0, 0]]


def test_evaluation_matches_classes_by_name(small_model, scene, write_png, tmp_path):
    image, labels = scene(9, ids=(3, 1, 2))
    (tmp_path / "classes.txt").write_text("grass\nball\nsky")
    files = write_png("a.png", image), write_png("b.png", labels)
    dataset = finish(reading_dataset(*files, classes=tmp_path / "classes.txt", notify=print))
    assert finish(evaluating(small_model.parameters, dataset, "brf")).report()["accuracy"] > 90


def test_class_list_in_another_language_matches_by_id(small_model, scene, write_png, tmp_path):
    image, labels = scene(9, ids=(1, 2, 0))
    (tmp_path / "classes.txt").write_text("Himmel\nGras")
    files = write_png("a.png", image), write_png("b.png", labels)
    dataset = finish(reading_dataset(*files, classes=tmp_path / "classes.txt", notify=print))
    assert finish(evaluating(small_model.parameters, dataset, "brf")).report()["accuracy"] > 90


def corners(x):
    return [[x, 0], [x + 4, 0], [x + 4, 4], [x, 4]]


@pytest.fixture
def mixed(tmp_path, write_png):
    """Images, each with an annotation of another format beside it, in which a dog is at x = 10."""
    for stem in "abcde":
        write_png(f"{stem}.png", np.zeros((5, 20), np.uint8))
    geometry = {"type": "Polygon", "coordinates": [corners(10)]}
    documents = {
        "a.json": {
            "shapes": [{"label": n, "points": corners(x)} for n, x in (("cat", 0), ("dog", 10))]
        },
        "b.geojson": {"type": "Feature", "geometry": geometry, "properties": {"name": "Dog"}},
        "all.json": {
            "images": [{"id": 1, "file_name": "x/c.jpg"}, {"id": 2, "file_name": "z.jpg"}],
            "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "car"}],
            "annotations": [
                {"image_id": 1, "category_id": 18, "segmentation": [np.ravel(corners(10)).tolist()]}
            ],
        },
    }
    for name, document in documents.items():
        (tmp_path / name).write_text(json.dumps(document))
    roiwrite(tmp_path / "d_RoiSet.zip", [ImagejRoi.frompoints(corners(10), name="dog")])
    write_png("e/dog/1.png", np.tile(np.arange(20) == 12, (5, 1)))
    return tmp_path


def test_formats_share_their_classes_by_name(mixed, notices):
    with pytest.raises(JslError, match="--zero"):
        finish(reading_dataset(mixed, mixed, notify=print))
    dataset = finish(reading_dataset(mixed, mixed, zero="background", notify=notices.append))
    assert dataset.classes == {18: "dog", 19: "cat"}
    assert [example.labels.plane()[2, 12] for example in dataset.examples] == [18] * 5
    assert all(example.instances.plane()[2, 12] for example in dataset.examples)
    assert notices[:2] == [
        "Leaving out the labels that have no image: z.",
        "The classes are 18 dog, 19 cat.",
    ]
    assert {mixed / "all.json", mixed / "e/dog/1.png"} <= set(dataset.files)


def test_class_list_numbers_named_classes(mixed):
    (classes := mixed / "classes.txt").write_text("dog\ncat")
    dataset = finish(reading_dataset(mixed, mixed, classes=classes, notify=print))
    assert [example.labels.plane()[2, 12] for example in dataset.examples] == [1] * 5
    classes.write_text("dog\nbird")
    with pytest.raises(JslError, match=r"a\.json: It holds the class 'cat'"):
        finish(reading_dataset(mixed, mixed, classes=classes, notify=print))


def test_class_list_may_spell_a_numbered_class_otherwise(mixed):
    read = partial(reading_dataset, mixed / "c.png", mixed / "all.json", notify=print)
    (classes := mixed / "classes.txt").write_text("\n".join([*"abcdefghijklmnopq", "hound"]))
    assert finish(read(classes=classes)).examples[0].labels.plane()[2, 12] == 18
    classes.write_text(classes.read_text().replace("hound", "car"))
    with pytest.raises(JslError, match="the class 'dog'"):
        finish(read(classes=classes))


def test_two_annotations_of_one_image_are_ambiguous(mixed):
    (mixed / "a.geojson").write_text("[]")
    with pytest.raises(JslError, match=r"a\.geojson and .*a\.json label the same image"):
        finish(reading_dataset(mixed, mixed, notify=print))


def test_colours_are_the_same_classes_in_every_file(tmp_path, write_png):
    for stem, row in (("a", [(255, 255, 255), (255, 0, 0)]), ("b", [(255, 255, 255)] * 2)):
        write_png(f"images/{stem}.png", np.zeros((1, 2), np.uint8))
        write_png(f"labels/{stem}.png", np.array([row], np.uint8))
    dataset = finish(reading_dataset(tmp_path / "images", tmp_path / "labels", notify=print))
    assert dataset.classes == {1: "#ff0000", 2: "#ffffff"}
    assert [example.labels.plane()[0].tolist() for example in dataset.examples] == [[2, 1], [2, 2]]


def test_a_folder_for_each_image_with_its_masks(tmp_path, write_png):
    for stem in "ab":
        write_png(f"{stem}/images/{stem}.png", np.zeros((1, 3), np.uint8))
        write_png(f"{stem}/masks/x.png", np.array([[0, 255, 0]], np.uint8))
    dataset = finish(reading_dataset(tmp_path, tmp_path, notify=print))
    assert (len(dataset.examples), dataset.unlabelled, dataset.classes) == (2, None, {1: "object"})


@pytest.mark.parametrize(
    ("images", "labels", "count", "some"),
    [
        ("labelme", "labelme", 4, "sofa"),
        ("coco_polygons/JPEGImages", "coco_polygons/annotations.json", 3, "sofa"),
        ("coco_rle/input_images", "coco_rle", 2, "horse"),
        ("stanford", "stanford", 1, "building"),
        ("voc2012", "voc2012", 4, "aeroplane"),
        ("voc_from_labelme/JPEGImages", "voc_from_labelme/SegmentationClass", 3, "sofa"),
    ],
)
def test_real_folders(formats, images, labels, count, some):
    root = formats / "annotations"
    dataset = finish(reading_dataset(root / images, root / labels, zero="background", notify=print))
    assert len(dataset.examples) == count
    assert some in dataset.classes.values()


def test_stack_trains_on_any_plane_and_chosen_channels(tmp_path, scene, quick, monkeypatch):
    """The classes differ only in the last of five channels."""
    truth = np.stack([scene(seed, ids=(1, 1, 2))[1] for seed in range(3)])
    stack = np.random.default_rng(0).normal(100, 5, (3, 5, *truth.shape[1:])).astype(np.uint8)
    stack[:, 4] += np.uint8(40) * (truth == 2)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    tifffile.imwrite(tmp_path / "truth.tif", truth, photometric="minisblack")
    tifffile.imwrite(
        tmp_path / "one.tif", truth * np.uint16([0, 0, 1])[:, None, None], photometric="minisblack"
    )
    read = partial(reading_dataset, tmp_path / "a.tif", channels=[1, 4], notify=print)
    dataset = finish(read(tmp_path / "one.tif", zero="unlabelled"))
    model = finish(dataset.training(Settings(**quick), None))
    monkeypatch.setattr(evaluation, "plan", partial(plan, side=32))
    report = finish(evaluating(model, finish(read(tmp_path / "truth.tif")), "brf")).report()
    assert (report["images"], np.sum(report["confusion"])) == (1, truth.size)
    assert report["miou"] > 90


def test_dataset_holds_no_pixels(tmp_path, write_png):
    for i in range(50):
        write_png(f"images/{i}.png", np.zeros((300, 300), np.uint8))
        write_png(f"labels/{i}.png", np.eye(300, dtype=np.uint8))
    dataset = finish(reading_dataset(tmp_path / "images", tmp_path / "labels", notify=print))
    assert len(pickle.dumps(dataset)) < 50 * 300 * 300 / 20
