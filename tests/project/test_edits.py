import numpy as np
from numpy.testing import assert_array_equal

from jsl_napari.backend.edits import ban, pin
from jsl_napari.project.classes import ClassList
from jsl_napari.project.picture import Picture


def make_picture():
    picture = Picture((4, 6), 1, lambda: np.zeros((4, 6)))
    picture.canvas[0] = [1, 1, 2, 2, 0, 0]
    return picture


LEFT = np.indices((4, 6))[1] < 3


def test_undo_and_redo_leave_no_trace():
    picture = make_picture()
    before, history = picture.canvas.copy(), picture.history
    history.add([pin(LEFT, 2)])
    history.add([ban(~LEFT)])
    assert picture.canvas[0].tolist() == [0, 0, 2, 2, 0, 0]
    after, edits = picture.canvas.copy(), history.edits
    history.undo()
    history.undo()
    assert_array_equal(picture.canvas, before)
    assert history.edits == ()
    history.redo()
    history.redo()
    assert_array_equal(picture.canvas, after)
    assert history.edits == edits


def test_undo_keeps_strokes_painted_since():
    picture = make_picture()
    picture.history.add([pin(LEFT, 2)])
    picture.canvas[0, 0] = 3
    picture.history.undo()
    assert picture.canvas[0, :2].tolist() == [3, 1]


def test_removed_class_returns_by_no_undo():
    picture = make_picture()
    picture.history.add([pin(LEFT, 2), pin(~LEFT, 1)])
    picture.history.drop_class(1)
    picture.history.undo()
    picture.history.redo()
    picture.commit()
    assert picture.painted == {2}


def test_pins_follow_their_class_to_another_id():
    picture, classes = make_picture(), ClassList()
    classes.add(1, "tree")
    classes.add(2, "cat")
    picture.history.add([pin(~LEFT, 1), pin(LEFT, 2)])
    picture.commit()
    classes.adopt({7: "tree", 8: "sky"}, picture.painted)
    _, edits = picture.marks.as_ids(classes.id_table(among=(7, 8)))
    assert [edit.class_id for edit in edits] == [7]
    assert_array_equal(picture.marks.as_labels(classes.id_table()), np.where(LEFT, 2, 7))
