"""Projects whose images are scenes of one file, and those stored before such files were read."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from jsl_napari.files.images.opening import open_first
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.storage.arrivals import FileWatcher

PLANES = np.random.default_rng(0).integers(0, 4096, (2, 40, 50), np.uint16)
BOX = np.s_[5:9, 5:20]


def write_scenes(path, images=PLANES):
    path.parent.mkdir(exist_ok=True)
    with tifffile.TiffWriter(path) as file:
        for pixels, name in zip(images, ("A1", "A2"), strict=True):
            file.write(pixels, metadata={"Name": name})
    return path


def paint_on(worker, entry):
    worker.turn_to(Picture.first(entry))
    worker.editor.add_class()
    worker.paint(BOX, worker.project.classes.members[-1].id)


def test_scenes_are_stored_and_found_again(new_worker, tmp_path):
    worker, path = new_worker(), write_scenes(tmp_path / "old" / "a.ome.tif")
    (path.parent / "b.oib").write_text("x")
    worker.open(path.parent)
    assert "b.oib is an Olympus" in worker.session.message
    worker.open(path)
    assert [entry.name for entry in worker.project.entries] == ["a_A1", "a_A2"]
    paint_on(worker, worker.project.entries[1])
    worker.save_as(tmp_path / "project")
    worker.reopen(tmp_path / "project")
    assert_array_equal([entry.stack.plane() for entry in worker.project.entries], PLANES)

    moved = path.parent.rename(tmp_path / "new") / path.name
    worker.reopen(tmp_path / "project")
    first, second = worker.project.entries
    assert (first.missing, second.missing) == (True, True)
    worker.opener.find(second, moved, lambda: pytest.fail("These are the same pixels."))
    worker.wait()
    assert [entry.origin for entry in worker.project.entries] == [moved / "A1", moved / "A2"]
    assert [picture.entry for picture in worker.project.state.marks] == [second]


def test_a_missing_scene_is_used_once_its_file_is_back(new_worker, tmp_path):
    worker, path = new_worker(), write_scenes(tmp_path / "a.ome.tif")
    worker.open(path)
    paint_on(worker, worker.project.entries[1])
    worker.save_as(tmp_path / "project")
    away = path.rename(tmp_path / "away")
    worker.reopen(tmp_path / "project")
    entries, watcher = worker.project.entries, FileWatcher()
    assert not watcher.look([], entries).images
    away.rename(path)
    watcher.look([], entries).deliver(worker.project)
    assert_array_equal([entry.stack.plane() for entry in entries], PLANES)


def write_signed(path):
    lines = {"cf": 0, "c0": -32768.0, "c1": 1.0, "vunit": "Gray Value"}
    tifffile.imwrite(path, PLANES[0], imagej=True, metadata=lines)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.ome.tif", lambda path: write_scenes(path, [PLANES[0], PLANES[1, :30]])),
        ("a.tif", write_signed),
    ],
)
def test_earlier_project_keeps_the_pixels_that_it_painted(new_worker, tmp_path, name, write):
    write(path := tmp_path / name)
    worker = new_worker()
    worker.project.add([entry := Entry("a", open_first(path), path)])
    paint_on(worker, entry)
    worker.save_as(tmp_path / "project")
    worker.reopen(tmp_path / "project")
    (entry,) = worker.project.entries
    assert_array_equal(entry.stack.plane(), PLANES[0])
    assert worker.project.marks_on(entry)
