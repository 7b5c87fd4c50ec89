"""Marks, classes and the one history."""

import numpy as np
from numpy.testing import assert_array_equal

from jsl_napari.backend.corrections.edits import ban, pin
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.document.palette import ClassList

TOP, BOTTOM, SPOT = np.s_[2:5, 5:60], np.s_[43:46, 5:60], np.s_[6:9, 0:4]
LEFT = np.indices((48, 64))[1] < 20


def edit(worker, *edits):
    worker.session.edit(lambda _: edits)
    worker.wait()


def test_undo_and_redo_go_through_every_kind_of_gesture(loaded):
    gestures = [
        lambda: loaded.paint(TOP, 2),
        lambda: loaded.editor.click((20, 50), 300),
        lambda: edit(loaded, pin(LEFT, 1), ban(~LEFT)),
        loaded.editor.add_class,
        lambda: loaded.paint(BOTTOM, 301),
        lambda: loaded.editor.remove_class(*map(loaded.project.classes.by_id, (301, 2))),
        loaded.editor.clear,
    ]

    def observe():
        loaded.wait()
        return loaded.marked().tolist(), loaded.labels.tolist(), loaded.project.classes

    seen = [observe()]
    for gesture in gestures:
        gesture()
        seen.append(observe())
        assert seen[-1] != seen[-2]
    assert seen[3][0][3][10] == 1, "a pin erases the strokes of other classes"
    assert seen[6][0][44][30] == 2, "merged strokes go to the heir"
    for expected in seen[-2::-1]:
        loaded.editor.undo()
        assert observe() == expected
    for expected in seen[1:]:
        loaded.editor.redo()
        assert observe() == expected


def test_removing_the_first_of_three_clicks_is_as_if_it_was_never_made(loaded):
    loaded.paint(TOP, 1)
    clicks = [((3, 10), 2), ((40, 10), 1), ((30, 60), 300)]
    for click in clicks[1:]:
        loaded.editor.click(*click)
    loaded.wait()
    marked, labels = loaded.marked(), loaded.labels
    loaded.editor.undo()
    loaded.editor.undo()
    for click in clicks:
        loaded.editor.click(*click)
    loaded.wait()
    assert loaded.labels[3, 10] == 2
    loaded.editor.remove_click((4, 11), reach=3)
    loaded.wait()
    assert_array_equal(loaded.marked(), marked)
    assert_array_equal(loaded.labels, labels)


def test_undo_turns_to_the_picture_that_it_changes(worker, scene):
    first = worker.session.picture
    worker.paint(TOP, 1)
    worker.show(scene(1)[0])
    worker.project.remove(first.entry)
    worker.editor.undo()
    assert worker.session.picture == first
    assert (worker.marked()[TOP] == 1).all()


def test_choosing_a_model_can_be_undone_and_keeps_the_strokes(worker, model_file):
    worker.editor.edit_class(worker.project.classes.by_id(1), "Ball", "#000000")
    worker.paint(TOP, 1)
    worker.paint(BOTTOM, 2)
    worker.retrain()
    trained = worker.project.model
    worker.opener.load_model(model_file)
    worker.wait()
    assert worker.marked()[[3, 44], 9].tolist() == [300, 2]
    worker.editor.undo()
    worker.wait()
    assert worker.project.model is trained
    assert worker.labels[[3, 44], 9].tolist() == [1, 2]


def test_a_deleted_class_leaves_no_mark_and_does_not_lend_its_id(worker, tmp_path):
    worker.paint(TOP, 1)
    worker.paint(BOTTOM, 2)
    worker.retrain()
    edit(worker, pin(LEFT, 2))
    worker.editor.click((30, 30), 2)
    worker.editor.remove_class(worker.project.classes.by_id(2))
    worker.wait()
    assert worker.session.stale
    worker.editor.add_class()
    worker.save_as(tmp_path / "p")
    worker.reopen(tmp_path / "p")
    assert [c.id for c in worker.project.classes] == [1, 3]
    assert set(np.unique(worker.marked())) == {-1, 1}


def test_a_loaded_models_classes_stay_and_names_are_distinct(loaded):
    classes = loaded.project.classes
    loaded.editor.remove_class(classes.by_id(1))
    loaded.wait()
    assert "keeps its classes" in loaded.session.message
    loaded.editor.edit_class(classes.by_id(1), " GRASS", "#ffffff")
    assert "already" in loaded.session.message
    assert loaded.project.classes == classes


def test_each_plane_keeps_its_own_strokes(worker):
    entry = worker.show(np.zeros((2, 3, 48, 64), np.uint8), "TZYX")
    worker.turn_to(Picture(entry, (1, 2)))
    worker.paint(SPOT, 2)
    assert list(worker.project.marks_on(entry)) == [(1, 2)]


def test_painted_classes_join_a_model_by_name_or_else_by_id():
    classes = ClassList().plus(1, "tree").plus(2, "cat").plus(3).plus(4, "unpainted")
    classes = classes.adopting({0: "ground", 2: "tree", 1: "sky", 3: "road"}, painted={1, 2, 3})
    assert [c.name for c in classes] == ["ground", "sky", "tree", "road", "cat"]
    assert classes.id_table()[[0, 1, 2, 3]].tolist() == [-1, 2, 4, 3]
    assert len({c.paint for c in classes} - {0}) == len({c.colour for c in classes}) == 5
