"""Annotations in, and strokes and results out."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.batch.options import KINDS
from jsl_napari.files.annotations.pairing import read_annotation
from jsl_napari.files.images.opening import open_image
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.session.importing import annotations_in, import_annotations


def take(worker, path, zero_is_class=None):
    """Import a file. With None, the question about 0 must not come up."""
    entry, answers = worker.session.entry, [] if zero_is_class is None else [zero_is_class]
    read = lambda: {entry: read_annotation(path, entry.stack)}  # noqa: E731
    import_annotations(worker.session, read, answers.pop)
    worker.wait()


@pytest.mark.parametrize(("ids", "name"), [([1, 300], "s.png"), ([0, 70_000], "s.tif")])
def test_one_pixel_strokes_round_trip(worker, tmp_path, ids, name):
    state = worker.project.state
    classes = type(state.classes)().plus(ids[0], "a").plus(ids[1], "b")
    worker.project.change("", type(state)(classes))
    worker.paint(np.s_[0:1, 0:1], ids[0])
    worker.editor.click((47, 63), classes.by_id(ids[1]).paint)
    before = worker.marked()
    worker.exporter.strokes(worker.session.entry, tmp_path / name)
    worker.wait()
    worker.close()
    worker.show(np.zeros((48, 64)))
    take(worker, tmp_path / name)
    assert_array_equal(worker.marked(), before)
    assert worker.project.classes.title(ids[1]) == "b"


def test_a_mask_is_two_classes_if_the_user_says_so(worker, write_png):
    mask = np.uint8(255) * np.tri(48, 64, dtype=np.uint8)
    take(worker, write_png("mask.png", mask), zero_is_class=True)
    assert_array_equal(worker.marked(), mask)
    worker.editor.undo()
    take(worker, write_png("mask.png", mask), zero_is_class=False)
    assert set(np.unique(worker.marked())) == {-1, 255}


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (np.zeros((48, 65), np.uint8), "bad.png.*48 x 65.*48 x 64"),
        (np.arange(48 * 64, dtype=np.uint16).reshape(48, 64) % 300, "objects"),
    ],
)
def test_labels_that_do_not_fit_are_refused(worker, write_png, labels, words):
    take(worker, write_png("bad.png", labels))
    assert re.search(words, worker.session.message)
    assert not worker.project.state.marks


def test_named_shapes_become_pins_and_never_join_an_unnamed_class(new_worker, scene, write_png):
    worker, image = new_worker(), write_png("a.png", scene(0)[0])
    worker.open(image, write_png("b.png", scene(1)[0]))
    worker.paint(np.s_[0:2, 0:9], 1)
    boxes = [[[5, 10], [15, 20]], [[15, 10], [25, 20]]]
    shapes = [{"label": "cell", "shape_type": "rectangle", "points": box} for box in boxes]
    document = {"shapes": shapes, "imageHeight": 48, "imageWidth": 64}
    image.with_suffix(".json").write_text(json.dumps(document))
    entries = worker.project.entries
    import_annotations(worker.session, lambda: annotations_in(image.parent, entries), lambda: False)
    worker.wait()
    cell = worker.project.classes.by_name("cell").id
    assert worker.marked()[[0, 15, 15, 40], [0, 10, 20, 40]].tolist() == [1, cell, cell, -1]
    assert cell != 1
    assert len(worker.project.marks_on(entries[0])[()].edits) == 2


def test_label_all_writes_what_the_window_shows(loaded, scene, write_png, tmp_path):
    loaded.paint(np.s_[6:9, 0:4], 300)
    shown, out = loaded.labels, tmp_path / "out"
    stack = loaded.show(np.stack([scene(i)[0] for i in range(3)]), "ZYXC", name="image")
    loaded.turn_to(Picture(stack, (2,)))
    loaded.paint(np.s_[40:44, 0:4], 1)
    plane = loaded.labels
    loaded.open(file := write_png("x/c.png", scene(2)[0]))
    entries = loaded.project.entries
    loaded.exporter.label(entries, out, [kind for kind in KINDS if kind not in ("voc", "coco")])
    loaded.wait()
    assert "3 of 3" in loaded.session.message
    assert_array_equal(jsl.read_image(out / "image.png"), shown)
    assert_array_equal(open_image(out / "image (2).tif").plane((2,)), plane)
    loaded.paint(np.s_[0:1, 0:1], 2)
    assert [*map(loaded.project.is_exported, entries)] == [True, True, False]

    before = file.read_bytes()
    loaded.exporter.label(entries, file.parent, ["labels"])
    loaded.wait()
    assert "replace an input" in loaded.session.message
    loaded.exporter.strokes(entries[0], file)
    loaded.wait()
    assert file.read_bytes() == before


def test_a_mask_of_cells_is_imported_as_objects(worker, scene, write_png):
    cells = np.kron(np.arange(1, 10).reshape(3, 3), np.pad(np.ones((8, 8), int), ((4, 4), (6, 6))))
    worker.open(write_png("a.png", scene(0, cells.shape)[0]))
    take(worker, write_png("ids.png", cells.astype(np.uint8)), zero_is_class=True)
    assert len(worker.project.state.painted) == 2
    assert len(worker.project.marks_on(worker.session.entry)[()].edits) == 9
    assert "as one object" in worker.session.message
