"""Projects on the disk: nothing that was painted is ever lost."""

import errno
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.storage.reading import read_project
from jsl_napari.project.storage.recovery import left_behind
from jsl_napari.project.storage.stored_project import StoredProject

TOP, BOTTOM = np.s_[2:5, 5:60], np.s_[43:46, 5:60]


@pytest.fixture
def three(new_worker, scene, write_png, tmp_path):
    """A named project beside three images of one size, each with a stroke of its own."""
    worker = new_worker()
    worker.open(*(write_png(f"study/images/{i}.png", scene(i)[0]) for i in range(3)))
    for i, entry in enumerate(worker.project.entries):
        worker.turn_to(Picture(entry))
        worker.paint(np.s_[i : i + 1, 0:9], 1)
    worker.save_as(tmp_path / "study" / "project")
    return worker


def rows(worker):
    """The painted rows of each image."""
    entries = worker.project.entries
    return [np.flatnonzero((worker.marked(Picture(e)) >= 0).any(1)).tolist() for e in entries]


def test_after_a_restart_the_model_is_back_and_old_strokes_count(worker, new_worker, tmp_path):
    worker.editor.add_class()
    worker.paint(TOP, 2)
    worker.paint(BOTTOM, 3)
    worker.retrain()
    labels = worker.labels
    worker.save_as(tmp_path / "p")
    assert left_behind() == []
    worker.close()

    worker = new_worker()
    worker.reopen(tmp_path / "p")
    assert_array_equal(worker.labels, labels)
    assert not worker.session.stale
    worker.paint(np.s_[22:26, 28:36], 1)
    worker.retrain()
    assert worker.project.model.class_ids == (1, 2, 3)
    assert [len([*(tmp_path / "p" / kind).iterdir()]) for kind in ("marks", "models")] == [1, 1]

    stored = StoredProject(tmp_path / "p")
    again = finish(stored.training(stored.settings))
    image = worker.session.labels.focused.image()
    assert_array_equal(again.predict(image).labels, stored.model.predict(image).labels)


def test_unnamed_work_is_kept_from_the_first_stroke_and_offered(worker, new_worker):
    worker.editor.add_class()
    worker.wait()
    assert not worker.session.library.autosaves[worker.project].kept
    worker.paint(TOP, 1)
    image, marked = worker.session.entry.stack.array, worker.marked()
    assert left_behind() == [], "it is still in use"
    worker.close()
    (work,) = left_behind()
    worker = new_worker()
    worker.reopen(work.folder)
    assert_array_equal(worker.marked(), marked)
    assert_array_equal(worker.session.entry.stack.array, image)
    worker.editor.clear()
    worker.close()
    assert not work.folder.exists()


@pytest.mark.parametrize("moved", ["study", "study/project"])
def test_a_folder_can_be_moved_with_its_images_or_without(three, tmp_path, moved):
    three.close()
    (tmp_path / "far").mkdir()
    (tmp_path / moved).rename(tmp_path / "far" / "away")
    three.reopen(next((tmp_path / "far").rglob("project.json")))
    assert not any(entry.missing for entry in three.project.entries)
    assert rows(three) == [[0], [1], [2]]


def test_missing_images_keep_their_strokes_and_are_found_again(three, tmp_path, write_png):
    folder, found = tmp_path / "study" / "project", tmp_path / "elsewhere"
    three.close()
    (tmp_path / "study" / "images").rename(found)
    write_png("study/images/0.png", np.zeros((48, 64, 3), np.uint8))
    three.reopen(folder)
    three.editor.add_class()
    three.reopen(folder)
    entries = three.project.entries
    assert all(entry.missing for entry in entries)
    with pytest.raises(JslError, match=r"0\.png.*missing"):
        StoredProject(folder).training(three.project.settings)

    before = (folder / "project.json").read_bytes()
    for wrong in (write_png("small.png", np.zeros((9, 9), np.uint8)), found / "1.png"):
        three.opener.find(entries[0], wrong, insist=lambda: False)
        three.wait()
    assert "9 x 9" in three.session.message
    assert (folder / "project.json").read_bytes() == before

    three.opener.find(entries[0], found / "0.png", insist=pytest.fail)
    three.wait()
    three.reopen(folder)
    assert not any(entry.missing for entry in three.project.entries)
    assert rows(three) == [[0], [1], [2]]


def test_opening_without_an_image_does_not_retrain_without_it(three, tmp_path):
    three.paint(BOTTOM, 2)
    three.retrain()
    (tmp_path / "study" / "images" / "0.png").unlink()
    three.session.learner.live = True
    before = sorted((tmp_path / "study" / "project" / "models").iterdir())
    three.reopen(tmp_path / "study" / "project")
    assert three.session.result is not None
    assert sorted((tmp_path / "study" / "project" / "models").iterdir()) == before


def test_a_lazy_array_is_not_copied_but_its_strokes_are_kept(worker, tmp_path):
    worker.show(da.ones((16_384, 16_384), dtype="u1", chunks=1024))
    worker.paint(np.s_[9000:9003, 100:3000], 2)
    worker.project.remove(worker.project.entries[0])
    worker.save_as(tmp_path / "p")
    assert sum(path.stat().st_size for path in (tmp_path / "p").rglob("*")) < 100_000
    ((picture, marks),) = read_project(tmp_path / "p").project.state.marks.items()
    assert picture.entry.missing
    assert marks.strokes[8990:9010, 0:3100].sum() == 2 * 3 * 2900


def test_a_second_window_works_on_a_copy(three, new_worker, tmp_path):
    folder, second = tmp_path / "study" / "project", new_worker()
    second.reopen(folder)
    assert "another window" in second.session.message
    three.paint(BOTTOM, 2)
    second.paint(np.s_[20:21, 0:9], 2)
    second.save_as(folder)
    assert "there already" in second.session.message
    second.close()
    three.reopen(folder)
    assert rows(three) == [[0], [1], [2, 43, 44, 45]]
    three.reopen(left_behind()[0].folder)
    assert rows(three) == [[0, 20], [1], [2]]


def test_a_folder_that_is_moved_while_open_loses_nothing(three, tmp_path):
    (tmp_path / "study" / "project").rename(tmp_path / "study" / "moved")
    three.paint(BOTTOM, 2)
    assert "moved" in three.session.message
    three.close()
    three.reopen(left_behind()[0].folder)
    assert rows(three) == [[0], [1], [2, 43, 44, 45]]


@pytest.mark.parametrize("good_writes", [0, 1])
def test_a_save_that_fails_half_way_keeps_the_last_and_is_tried_again(
    three, tmp_path, monkeypatch, good_writes
):
    folder, allowed = tmp_path / "study" / "project", [good_writes]

    def fsync(_):
        if (left := allowed[0]) == 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        allowed[0] = left - 1

    monkeypatch.setattr(os, "fsync", fsync)
    three.paint(BOTTOM, 2)
    assert "No space" in three.session.library.problem
    assert read_project(folder).project.state.painted == {1}
    allowed[0] = -1
    monkeypatch.setattr("jsl_napari.project.storage.autosave._RETRY", 0)
    three.wait(lambda: three.session.library.problem is None)
    assert read_project(folder).project.state.painted == {1, 2}


def test_the_folder_is_whole_before_every_step_of_a_save(loaded, tmp_path, monkeypatch):
    folder, moments = tmp_path / "p", []
    loaded.save_as(folder)

    def watching(step):
        def watched(path, *arguments, **options):
            moments.append(shutil.copytree(folder, tmp_path / f"moment {len(moments)}"))
            return step(path, *arguments, **options)

        return watched

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, watching(getattr(Path, name)))
        loaded.paint(TOP, 1)
        loaded.paint(BOTTOM, 2)
        loaded.opener.load_model(None)
        loaded.wait()
    stored = [read_project(moment) for moment in moments]
    assert not any(own.problems or own.project.entries[0].missing for own in stored)
    counts = [len(own.project.state.painted) for own in stored]
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2}


PAINTER = """
import itertools, sys
from pathlib import Path
import numpy as np
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.sparse import SparsePatch
from jsl_napari.project.storage import recovery
from jsl_napari.project.storage.autosave import Autosave

recovery.user_data_path = lambda *_, **__: Path(sys.argv[1])
autosave = Autosave(project := ProjectDocument())
project.add([entry := Entry("image", Stack.of(np.ones((600, 600), np.uint8)))])
for count in itertools.count():
    dot = SparsePatch(divmod(count, 600), 1, np.ones((1, 1), bool))
    project.mark("stroke", Picture(entry), lambda marks: marks.painted(dot))
    while count % 5 == 0 and autosave.busy:
        pass
    if not autosave.busy:
        print(count + 1, flush=True)
"""


def test_kill_9_loses_no_stroke_that_was_saved(new_worker, tmp_path):
    chance, command = random.Random(0), [sys.executable, "-c", PAINTER, tmp_path / "user data"]
    painters = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    for painter in painters:
        with painter:
            saved = [painter.stdout.readline()]
            time.sleep(chance.uniform(0, 0.3))
            painter.kill()
            saved += painter.stdout.read().split()
        (work,), worker = left_behind(), new_worker()
        worker.reopen(work.folder)
        dots = np.flatnonzero(worker.marked() == 1)
        assert len(dots) >= int(saved[-1])
        assert_array_equal(dots, np.arange(len(dots)))
        assert not worker.session.entry.missing


def test_a_damaged_model_does_not_keep_the_user_from_the_strokes(loaded, tmp_path):
    loaded.paint(TOP, 1)
    loaded.save_as(tmp_path / "p")
    loaded.close()
    next((tmp_path / "p" / "models").iterdir()).write_text("damaged")
    loaded.reopen(tmp_path / "p")
    assert "damaged" in loaded.session.message
    assert (loaded.marked()[TOP] == 1).all()
