"""A project whose marks are newer than its model: no batch drops any of them."""

import numpy as np
import pytest

import jsl_napari as jsl
from jsl_napari.cli import main

BALL = np.s_[22:26, 2:12]


@pytest.fixture
def painted(new_worker, scene, write_png, tmp_path, monkeypatch):
    """Two images, with strokes of two classes on the first, and no model."""
    monkeypatch.chdir(tmp_path)
    worker = new_worker()
    worker.open(*(write_png(f"{name}.png", scene(i)[0]) for i, name in enumerate("ab")))
    worker.paint(np.s_[2:6, 4:60], 1)
    worker.paint(np.s_[42:46, 4:60], 2)
    return worker


def paint_a_new_class(worker):
    worker.project.change("", worker.project.state.with_class(worker.project.reserved))
    worker.paint(BALL, 3)


@pytest.mark.parametrize("trained", [True, False])
def test_a_class_that_was_never_trained_is_obeyed(painted, tmp_path, capsys, trained):
    if trained:
        painted.retrain()
    paint_a_new_class(painted)
    painted.save_as(tmp_path / "p")
    painted.close()
    stored = {path: path.read_bytes() for path in tmp_path.glob("p/**/*.*")}
    with pytest.raises(SystemExit, match="0"):
        main(["predict", "p", "-o", "out"])
    assert "Class 3" in capsys.readouterr().err
    assert (jsl.read_image("out/a.png")[BALL] == 3).all()
    assert len(jsl.open_project("p").predict_batch("out").kept) == 2
    assert stored == {path: path.read_bytes() for path in tmp_path.glob("p/**/*.*")}


def test_a_new_class_is_obeyed_while_the_first_image_is_missing(painted, tmp_path):
    painted.retrain()
    painted.turn_to(type(painted.session.picture)(painted.project.entries[1]))
    paint_a_new_class(painted)
    painted.save_as(tmp_path / "p")
    (tmp_path / "a.png").unlink()
    assert len(jsl.open_project("p").predict_batch("out").failed) == 1
    labels = jsl.read_image("out/b.png")
    assert (labels[BALL] == 3).all()
    assert (labels[2, 50], labels[45, 50]) == (1, 2)


def test_the_window_obeys_a_new_class_without_live_training(painted, tmp_path):
    painted.retrain()
    paint_a_new_class(painted)
    painted.exporter.label(painted.project.entries, tmp_path / "out", ["labels"])
    painted.wait()
    assert (jsl.read_image("out/a.png")[BALL] == 3).all()
