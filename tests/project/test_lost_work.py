"""Full disks, syncing folders and damaged files: no stroke is lost, and none is dropped unsaid."""

import errno
import json
import os
import shutil
import time

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.storage import image_references as fingerprints
from jsl_napari.project.storage.reading import read_project
from jsl_napari.project.storage.recovery import left_behind
from jsl_napari.project.storage.stored_project import StoredProject


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    for name in ("_LOOK", "_RETRY"):
        monkeypatch.setattr(f"jsl_napari.project.storage.autosave.{name}", 0.01)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "study" / "project"


@pytest.fixture
def two(new_worker, scene, write_png, folder):
    """A named project: a file painted on row 0, and an image in memory painted on row 1."""
    worker = new_worker()
    worker.open(write_png("study/a.png", scene(0)[0]))
    paint_row(worker, 0)
    worker.show(scene(1)[0], name="b")
    paint_row(worker, 1)
    worker.save_as(folder)
    return worker


@pytest.fixture
def refuse(monkeypatch):
    """Call it with the folder under which nothing can be written, or with None."""
    rule, replace = {}, os.replace

    def checked(source, target):
        if rule.get("under") and target.is_relative_to(rule["under"]):
            raise OSError(rule["code"], os.strerror(rule["code"]))
        replace(source, target)

    monkeypatch.setattr("pathlib.Path.replace", checked)
    return lambda under, code=errno.ENOSPC: rule.update(under=under, code=code)


def paint_row(worker, row, id_=1, wait=True):
    worker.paint(np.s_[row : row + 1, 0:9], id_, wait)


def rows(project):
    """The painted rows of each image."""
    strokes = (project.state.marks_of(Picture(entry)).strokes[:, :] for entry in project.entries)
    return [np.flatnonzero(own.any(1)).tolist() for own in strokes]


def recovered():
    return [rows(read_project(work.folder).project) for work in left_behind()]


def part_of(folder, kind):
    document = json.loads((folder / "project.json").read_text())
    image = document["images"][1]
    names = {"marks": image["painted"][0]["marks"], "copy": image["copy"]}
    return folder / (names.get(kind) or document[kind])


def until(worker, condition):
    """Wait for something that the session does unasked. The limit only ends a test that fails."""
    end = time.monotonic() + 60
    worker.wait(lambda: condition() or time.monotonic() > end)
    assert condition()
    worker.wait()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("wait", [True, False])
def test_what_a_full_disk_refuses_is_offered_again(two, folder, refuse, code, wait):
    refuse(folder, code)
    paint_row(two, 5, wait=wait)
    two.close()
    assert "Recover" in two.session.message
    assert recovered() == [[[0], [1, 5]]]
    assert rows(read_project(folder).project) == [[0], [1]]


def test_the_recovery_copy_goes_once_the_disk_has_room(two, folder, refuse, tmp_path):
    refuse(folder)
    paint_row(two, 5)
    assert "only in the recovery folder" in two.session.library.problem
    refuse(None)
    until(two, lambda: two.session.library.problem is None)
    two.close()
    assert not list((tmp_path / "user data" / "unnamed").iterdir())
    assert rows(read_project(folder).project) == [[0], [1, 5]]


@pytest.mark.parametrize("wait", [True, False])
def test_work_that_can_be_written_nowhere_stays_open(two, folder, refuse, tmp_path, wait):
    project, library = two.project, two.session.library
    refuse(tmp_path)
    paint_row(two, 5, wait=wait)
    two.close()
    assert project in library.autosaves
    assert "No space" in library.problem
    refuse(None)
    until(two, lambda: library.problem is None)
    assert rows(read_project(folder).project) == [[0], [1, 5]]


def test_strokes_on_a_disk_that_has_gone_are_kept_at_closing(two, folder):
    shutil.rmtree(folder)
    two.close()
    assert recovered() == [[[0], [1]]]
    assert not folder.exists()


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_share_without_locks_is_saved_to(two, folder, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    two.close()
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    two.reopen(folder)
    paint_row(two, 5)
    assert rows(read_project(folder).project) == [[0, 5], [1]]


@pytest.mark.parametrize("damage", ["empty", "truncated", "missing"])
@pytest.mark.parametrize("kind", ["marks", "copy", "base"])
def test_one_bad_part_is_named_kept_and_used_when_it_comes(two, folder, model_file, kind, damage):
    two.opener.load_model(model_file)
    two.wait()
    two.close()
    content = (path := part_of(folder, kind)).read_bytes()
    left = {"empty": b"", "truncated": content[: len(content) // 2]}.get(damage)
    path.unlink() if left is None else path.write_bytes(left)
    two.reopen(folder)
    assert path.name in two.session.message
    paint_row(two, 5)
    two.reopen(folder)
    assert [part.kind for part in two.project.unread] == [kind]
    assert (path.read_bytes() if path.exists() else None) == left
    with pytest.raises(JslError):
        StoredProject(folder).training(two.project.settings)

    path.write_bytes(content)
    until(two, lambda: not two.project.unread)
    paint_row(two, 6)
    for project in (two.project, read_project(folder).project):
        assert rows(project) == [[0, 5, 6], [1]]
        assert project.state.base is not None
        assert not any(entry.missing for entry in project.entries)
    assert path.read_bytes() == content


@pytest.mark.parametrize("while_open", [True, False])
def test_late_marks_go_beneath_new_ones_and_outlast_undo(two, folder, tmp_path, while_open):
    two.close()
    (path := part_of(folder, "marks")).rename(tmp_path / "late")
    two.reopen(folder)
    two.turn_to(Picture(two.project.entries[1]))
    two.paint(np.s_[0:2, 0:2], 2)
    if while_open:
        (tmp_path / "late").rename(path)
        until(two, lambda: not two.project.unread)
    else:
        two.close()
        (tmp_path / "late").rename(path)
        two.reopen(folder)
    picture = Picture(two.project.entries[1])
    assert two.marked(picture)[:2, :3].tolist() == [[2, 2, -1], [2, 2, 1]]
    two.editor.undo()
    two.reopen(folder)
    assert rows(two.project) == [[0], [1] if while_open else [0, 1]]


def test_a_late_model_is_used_and_late_marks_that_it_knows_bring_no_training(two, folder, tmp_path):
    two.paint(np.s_[43:46, 5:60], 2)
    two.retrain()
    for kind in ("model", "marks"):
        two.close()
        (path := part_of(folder, kind)).rename(tmp_path / "late")
        two.reopen(folder)
        (tmp_path / "late").rename(path)
        until(two, lambda: not two.project.unread)
        assert two.session.result is not None
        assert not two.session.learner.behind


def test_nothing_is_labelled_without_marks_that_cannot_be_read(two, folder, model_file, tmp_path):
    two.opener.load_model(model_file)
    two.wait()
    two.close()
    (path := part_of(folder, "marks")).write_bytes(b"")
    said = []
    assert [source.title.stem for source in StoredProject(folder).sources(said.append)] == ["a"]
    assert ["strokes on b" in text for text in said] == [True]
    two.reopen(folder)
    two.exporter.label(two.project.entries, tmp_path / "out", ["labels"])
    two.wait()
    assert "strokes on b" in two.session.message
    assert [file.name for file in (tmp_path / "out").glob("*.png")] == ["a.png"]

    two.project.do_without(two.project.unread)
    two.wait()
    assert len(StoredProject(folder).sources(pytest.fail)) == 2
    assert path.exists()


def test_an_image_that_comes_after_its_project_has_moved_is_found(two, folder, tmp_path):
    two.close()
    (tmp_path / "study" / "a.png").rename(tmp_path / "late")
    (tmp_path / "study").rename(tmp_path / "synced")
    two.reopen(tmp_path / "synced" / "project")
    two.editor.add_class()
    two.reopen(tmp_path / "synced" / "project")
    (tmp_path / "late").rename(tmp_path / "synced" / "a.png")
    until(two, lambda: not two.project.entries[0].missing)


@pytest.fixture
def elsewhere(two, new_worker, folder, tmp_path):
    """The project as another machine goes on with it: row 7 is painted on the first image."""
    two.reopen(folder)
    other = new_worker()
    other.reopen(copy := shutil.copytree(folder, tmp_path / "study" / "other"))
    paint_row(other, 7)
    other.close()
    return copy


def sync(source, folder, pattern):
    for path in source.glob(pattern):
        if path.name == "project.json" or not (folder / path.relative_to(source)).exists():
            shutil.copy(path, folder / path.relative_to(source))


@pytest.mark.parametrize("order", [("project.json", "marks/*"), ("marks/*", "project.json")])
def test_a_newer_version_is_taken_up_in_any_order_of_its_files(two, elsewhere, folder, order):
    shown = two.session.picture
    for pattern in order:
        sync(elsewhere, folder, pattern)
        if pattern == order[0] == "project.json":
            until(two, lambda: two.project.unread)
    until(two, lambda: rows(two.project) == [[0, 7], [1]])
    assert shown.entry in two.project.entries
    paint_row(two, 8)
    two.close()
    assert rows(read_project(folder).project) == [[0, 7, 8], [1]]
    assert recovered() == []


@pytest.mark.parametrize("close_at_once", [True, False])
def test_work_on_two_machines_at_once_keeps_both(two, elsewhere, folder, close_at_once):
    sync(elsewhere, folder, "marks/*")
    two.turn_to(Picture(two.project.entries[1]))
    paint_row(two, 8)  # This deletes a file of marks that the other machine still names.
    sync(elsewhere, folder, "project.json")
    if not close_at_once:
        until(two, lambda: "unnamed copy" in two.session.message)
    two.close()
    assert rows(read_project(folder).project) == [[0, 7], [1]]
    assert recovered() == [[[0], [1, 8]]]


def write_stack(path, pixels):
    tifffile.imwrite(path, pixels, imagej=True, metadata={"axes": "ZYX"})


@pytest.mark.parametrize(("plane", "noticed"), [(0, True), (3, True), (6, True), (5, False)])
def test_a_painted_plane_that_is_replaced_is_noticed(new_worker, folder, tmp_path, plane, noticed):
    pixels = np.random.default_rng(0).integers(0, 255, (7, 20, 30), np.uint8)
    write_stack(path := tmp_path / "stack.tif", pixels)
    worker = new_worker()
    worker.open(path)
    for painted in (0, 3, 6):
        worker.turn_to(Picture(worker.session.entry, (painted,)))
        paint_row(worker, 2)
    worker.save_as(folder)
    pixels[plane] = pixels[plane, ::-1]
    write_stack(path, pixels)
    worker.editor.add_class()  # A later save must not take the new pixels for the painted ones.
    worker.reopen(folder)
    assert worker.project.entries[0].missing == noticed
    assert ("has changed" in worker.session.message) == noticed
    assert len(worker.project.state.marks) == 3


def test_a_large_image_is_read_only_where_it_is_painted(new_worker, folder, tmp_path, monkeypatch):
    pixels, path, boxes = np.zeros((4000, 4000), np.uint8), tmp_path / "slide.tif", []
    tifffile.imwrite(path, pixels, tile=(256, 256))
    worker, read = new_worker(), fingerprints.read
    worker.open(path)
    worker.save_as(folder)
    monkeypatch.setattr(fingerprints, "read", lambda p, box: boxes.append(box) or read(p, box))
    paint_row(worker, 2)
    paint_row(worker, 3)
    worker.editor.click((3999, 10), 2)
    worker.close()
    assert len(boxes) == 2
    for spot, noticed in (((3300, 3300), False), ((2, 4), True), ((3999, 10), True)):
        changed = pixels.copy()
        changed[spot] = 1
        tifffile.imwrite(path, changed, tile=(256, 256))
        assert read_project(folder).project.entries[0].missing == noticed


def test_a_layer_that_differs_from_its_file_where_painted_is_copied(new_worker, folder, tmp_path):
    pixels = np.zeros((7, 20, 30), np.uint8)
    write_stack(path := tmp_path / "stack.tif", pixels)
    pixels[0] = 9
    worker = new_worker()
    worker.project.add([entry := Entry("layer", Stack.of(pixels, "ZYX"), path)])
    worker.save_as(folder)
    for plane, copies in ((1, 0), (0, 1)):
        worker.turn_to(Picture(entry, (plane,)))
        paint_row(worker, 2)
        assert len(list(folder.glob("images/*"))) == copies
    assert_array_equal(read_project(folder).project.entries[0].stack.array, pixels)


def test_adding_a_painted_file_again_tells_of_other_pixels(two, scene, write_png, tmp_path):
    two.open(tmp_path / "study" / "a.png")
    assert "changed" not in two.session.message
    two.open(write_png("study/a.png", scene(5)[0]))
    assert "a has changed since it was painted" in two.session.message
