import numpy as np
import pytest

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.progress import finish
from jsl_napari.project.dataset import reading_dataset
from jsl_napari.project.evaluation import Confusion, evaluating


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
