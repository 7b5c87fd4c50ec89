import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.files.labels import read_labels
from jsl_napari.project.classes import ClassList
from jsl_napari.project.picture import Picture
from jsl_napari.project.session import Session


def settle(session):
    while session.job:
        session.job.join()
        session.poll()


def show(session, image):
    picture = Picture(image.shape[:2], image[0, 0].size, lambda: image)
    session.show(session.project, picture)
    settle(session)
    return picture


def paint(session, where, id_):
    session.picture.canvas[where] = 0 if id_ is None else session.project.classes.by_id(id_).paint
    session.commit()
    settle(session)


def retrain(session):
    session.retrain()
    settle(session)


@pytest.fixture
def session(scene, quick):
    session = Session()
    session.project.settings = jsl.Settings(**quick)
    show(session, scene(0)[0])
    return session


@pytest.fixture
def loaded(session, model_file):
    session.load_model(model_file)
    settle(session)
    return session


TOP, BOTTOM, SPOT = np.s_[2:5, 5:60], np.s_[43:46, 5:60], np.s_[6:9, 0:4]


def test_too_few_classes_give_a_hint(session):
    for _ in range(2):
        retrain(session)
        assert session.message_is_problem
        assert "two classes" in session.message
        paint(session, TOP, 1)


def test_only_painted_classes_are_saved_under_their_ids(session, tmp_path):
    session.add_class()
    paint(session, TOP, 2)
    paint(session, BOTTOM, 3)
    retrain(session)
    session.edit_class(session.project.classes.by_id(3), "<b>grass</b>", "#00ff00")
    session.save_model(tmp_path / "m.jsl")
    settle(session)
    model = jsl.load(tmp_path / "m.jsl")
    assert (model.class_ids, model.class_names) == ((2, 3), ("", "<b>grass</b>"))

    paint(session, BOTTOM, None)
    assert "not learned" in session.advice
    retrain(session)
    assert "two classes" in session.message
    assert session.result is not None


def test_strokes_on_every_image_count(session, scene):
    paint(session, TOP, 1)
    show(session, np.zeros((20, 20, 5)))
    paint(session, SPOT, 1)
    show(session, scene(1, (40, 50))[0])
    paint(session, np.s_[36:39], 2)
    retrain(session)
    assert "2 images" in session.message
    assert session.project.model.class_ids == (1, 2)
    assert (session.result.labels[:8] == 1).all()


def test_stroke_is_obeyed_at_once_and_erasing_undoes_it(loaded):
    before = loaded.result.labels
    paint(loaded, SPOT, 300)
    assert (loaded.result.labels[SPOT] == 300).all()
    paint(loaded, SPOT, None)
    assert_array_equal(loaded.result.labels, before)


def test_loaded_model_learns_a_new_class_and_keeps_renamed_ones(loaded):
    loaded.edit_class(loaded.project.classes.by_id(1), "air", "#ffffff")
    paint(loaded, TOP, 1)
    paint(loaded, SPOT, loaded.add_class().id)
    retrain(loaded)
    assert loaded.project.model.class_ids == (1, 2, 300, 301)
    assert loaded.project.model.class_names == ("air", "grass", "ball", "")
    assert (loaded.result.labels[SPOT] == 301).all()


def test_model_that_does_not_fit_says_why(loaded):
    show(loaded, np.zeros((20, 20, 5)))
    assert loaded.result is None
    assert loaded.message_is_problem
    assert "channel" in loaded.message


def test_bad_model_file_changes_nothing(loaded, tmp_path):
    model = loaded.project.model
    (tmp_path / "m.jsl").write_text("no model")
    loaded.load_model(tmp_path / "m.jsl")
    settle(loaded)
    assert "damaged" in loaded.message
    assert loaded.project.model is model


def test_cancel_keeps_the_model_and_marks_the_labels(loaded, tmp_path):
    model = loaded.project.model
    loaded.picture.canvas[SPOT] = 2
    loaded.retrain()
    loaded.cancel()
    settle(loaded)
    assert loaded.project.model is model
    assert "out of date" in loaded.advice
    loaded.export("labels", tmp_path / "stale.png")
    settle(loaded)
    assert not (tmp_path / "stale.png").exists()


def test_removed_strokes_stay_gone(session):
    paint(session, TOP, 2)
    session.remove_class(session.project.classes.by_id(2))
    session.add_class()
    assert not session.picture.canvas.any()
    assert not session.project.painted


@pytest.mark.parametrize(("free", "ids"), [(0, [1, 300]), (-1, [0, 70_000])])
def test_one_pixel_strokes_round_trip(session, tmp_path, free, ids):
    strokes = np.full(session.picture.shape, free)
    strokes[[0, 47], [0, 63]] = ids
    session.import_strokes(lambda: strokes)
    settle(session)
    session.export("strokes", tmp_path / "strokes.tif")
    settle(session)
    assert_array_equal(read_labels(tmp_path / "strokes.tif"), strokes)


def test_painted_classes_join_a_model_by_name_or_else_by_id():
    classes = ClassList()
    for id_, name in {1: "tree", 2: "cat", 3: "", 4: "unpainted"}.items():
        classes.add(id_, name)
    classes.adopt({0: "ground", 2: "tree", 1: "sky", 3: "road"}, painted={1, 2, 3})
    assert [(c.id, c.name) for c in classes] == list(
        enumerate(["ground", "sky", "tree", "road", "cat"])
    )
    assert classes.id_table()[[0, 1, 2, 3]].tolist() == [-1, 2, 4, 3]
    assert len({c.paint for c in classes} - {0}) == 5
