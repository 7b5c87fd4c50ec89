"""A project that a window saved, on the command line and in the API."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.cli import main


def status_of(line):
    with pytest.raises(SystemExit) as end:
        main(line.split())
    return end.value.code


@pytest.fixture
def saved(new_worker, scene, write_png, tmp_path, monkeypatch):
    """The project `p`, still open: two images, strokes on the first, and a later correction."""
    monkeypatch.chdir(tmp_path)
    worker = new_worker()
    worker.open(*(write_png(f"{name}.png", scene(i)[0]) for i, name in enumerate("ab")))
    worker.paint(np.s_[2:6, 4:60], 1)
    worker.paint(np.s_[42:46, 4:60], 2)
    worker.retrain()
    worker.paint(np.s_[10:11, 2:3], 2)
    worker.save_as(tmp_path / "p")
    return worker


def test_predict_writes_what_the_window_shows(saved, capsys):
    assert status_of("predict p -o out --table") == 0
    assert saved.labels[10, 2] == 2
    assert_array_equal(jsl.read_image("out/a.png"), saved.labels)
    assert len(jsl.open_project("p").predict_batch("out", ["table"]).kept) == 2

    assert status_of("predict p a.png -o plain") == 0
    assert jsl.read_image("plain/a.png")[10, 2] == 1
    assert status_of("predict p -o .") == 1
    assert "would replace an input" in capsys.readouterr().err

    Path("b.png").unlink()
    assert status_of("predict p -o rest") == 1
    assert "b.png: The image is missing" in capsys.readouterr().err
    assert Path("rest/a.png").exists()


def test_train_takes_the_projects_settings_unless_told(saved, quick, capsys):
    assert status_of("train p -o m.jsl --segments 200") == 0
    assert jsl.load("m.jsl").settings == jsl.Settings(**quick | {"segments": 200})
    jsl.open_project("p").train(segments=200).save("api.jsl")
    assert Path("api.jsl").read_bytes() == Path("m.jsl").read_bytes()

    assert (
        status_of("train p -o p/project.json") == status_of("train p -o m --zero background") == 1
    )
    assert "--zero does not apply to a project" in capsys.readouterr().err
