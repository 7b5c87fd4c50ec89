"""A Z stack in a session: its marks, its labels, and the switch between a volume and planes."""

import json
import shutil
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend import chunks
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import all_of
from jsl_napari.backend.core.progress import Snapshot
from jsl_napari.backend.corrections.edits import ban, pin
from jsl_napari.files.annotations.annotation import Annotation
from jsl_napari.files.scale import Scale
from jsl_napari.project.document.entries import Picture, with_aspect
from jsl_napari.project.document.marks import Click, Marks
from jsl_napari.project.document.sparse import SparseMap, SparsePatch
from jsl_napari.project.session.importing import import_annotations
from jsl_napari.project.session.viewport import View, Viewport
from jsl_napari.synthetic import nuclei_volume

IMAGE, TRUTH, OBJECTS = nuclei_volume(0, (12, 48, 96))


def paint_truth(worker, box):
    """Paint the true classes in a box of the volume, as one stroke."""
    values = TRUTH[box]
    worker.editor.paint(SparsePatch(Box(box).start, values, values > 0))


def look(worker, axis, index):
    box = [*all_of(worker.session.picture.shape)]
    box[axis] = slice(index, index + 1)
    worker.session.look(View(Box(box), axis))


@pytest.fixture
def painted(new_worker):
    """With a volume open, and strokes on a plane seen from above and on one from the front."""
    worker = new_worker()
    entry = worker.show(IMAGE, "ZYX")
    worker.project.rescale(entry, with_aspect(Scale(), 2))
    paint_truth(worker, np.s_[6:7, 0:48, 0:48])
    paint_truth(worker, np.s_[0:12, 24:25, 0:48])
    return worker


@pytest.fixture
def gate(monkeypatch):
    """Whole volumes are labelled only while this is set."""
    gate, labelling = Event(), chunks.ChunkPlan.labelling

    def held(*args, **options):
        while not gate.wait(0.002):
            yield Snapshot("Held", 0, 1)
        return (yield from labelling(*args, **options))

    monkeypatch.setattr(chunks.ChunkPlan, "labelling", held)
    yield gate
    gate.set()


def test_the_plane_in_view_is_labelled_first_and_then_scrolling_needs_no_work(painted, gate):
    session, labels = painted.session, painted.session.labels
    session.learner.retrain()
    painted.wait(lambda: labels.previewed)
    assert painted.project.model.volumetric
    for axis, index in ((0, 6), (0, 3), (2, 30)):
        look(painted, axis, index)
        painted.wait(lambda: labels.previewed.box == session.view.box)
        assert (labels.previewed.result.labels == TRUTH[session.view.box]).mean() > 0.85
    features = labels.previewed.result.evidence.features
    assert session.result is None
    gate.set()
    painted.wait()
    assert session.result.evidence.features is features
    assert (painted.labels == TRUTH).mean() > 0.9
    look(painted, 1, 7)
    assert session.idle
    assert session.cut == Box(np.s_[0:12, 7:8, 0:96])

    gate.clear()
    session.learner.live, model = True, painted.project.model
    painted.paint(np.s_[2:4, 7:8, 0:3], 2, wait=False)
    painted.wait(lambda: labels.previewed and labels.previewed.task.model is not model)
    assert (labels.previewed.result.labels[2:4, 0, 0:3] == 2).all()


def test_objects_are_edited_in_3d_and_exported_as_shown(painted, tmp_path):
    session = painted.session
    painted.retrain()
    whole = np.bincount(OBJECTS.ravel())[1:].argmax() + 1 == OBJECTS
    session.edit(lambda _: [pin(whole, 2)])
    painted.wait()
    assert len(np.unique(session.result.instances[whole])) == 1
    z, y, x = np.argwhere(whole).mean(0).round().astype(int)
    session.edit(lambda result: result.split([(0, y, x), (11, y, x)], axis=1))
    painted.wait()
    assert len(np.unique(session.result.instances[whole])) == 2
    painted.exporter.label([session.entry], tmp_path, ["labels", "instances"])
    painted.wait()
    assert_array_equal(jsl.open_image(tmp_path / "image.tif").label_volume(), painted.labels)
    painted.editor.undo()
    painted.wait()
    assert len(np.unique(session.result.instances[whole])) == 1

    places = []
    session.sent_to.connect(lambda plane, pixel: places.append((plane.z, pixel)))
    for _ in range(4):
        session.next_place()
        painted.wait()
    assert all(z == pixel[0] for z, pixel in places)
    assert len({z for z, _ in places}) > 1

    painted.switch(in_3d=False)
    painted.turn_to(Picture(session.entry, (int(z),)))
    painted.exporter.label([session.entry], tmp_path / "flat", ["labels"])
    painted.wait()
    assert_array_equal(jsl.open_image(tmp_path / "flat/image.tif").plane([z]), painted.labels)


def test_switching_and_reopening_keep_every_mark_and_each_object_whole(painted, tmp_path):
    def edits():
        marks = painted.project.state.marks_of(painted.session.picture)
        return [(e.class_id, e.region.full(marks.strokes.shape).tolist()) for e in marks.edits]

    def edit(*own):
        painted.project.mark("pin", painted.session.picture, lambda marks: marks.edited(own))

    first, second, flat = OBJECTS == 1, OBJECTS == 2, np.zeros(TRUTH.shape, bool)
    flat[5, :9, :9] = True
    edit(pin(first, 2), ban(second))
    painted.editor.click((1, 2, 3), 2)
    before, steps = painted.marked(), len(painted.project.history)
    painted.switch(in_3d=False)
    for z in range(12):
        painted.turn_to(Picture(painted.session.entry, (z,)))
        assert_array_equal(painted.marked(), before[z])
    painted.turn_to(Picture(painted.session.entry, (5,)))
    edit(pin(flat[5], 1))
    painted.switch(in_3d=True)
    assert len(painted.project.history) == steps + 1
    painted.save_as(tmp_path / "p")
    painted.reopen(tmp_path / "p")
    assert_array_equal(painted.marked(), np.where(flat, 1, before))
    wanted = [(2, first), (None, second), (1, flat)]
    assert sorted(edits(), key=str) == sorted(((c, m.tolist()) for c, m in wanted), key=str)
    assert painted.session.picture.aspect == 2

    files = set((tmp_path / "p/marks").iterdir())
    painted.paint(np.s_[3:5, 40:42, 40:42], 1)
    assert len(set((tmp_path / "p/marks").iterdir()) - files) == 2


def test_each_time_is_a_volume_and_a_flat_model_goes_plane_by_plane(new_worker, model_file):
    worker = new_worker()
    entry = worker.show(np.zeros((3, 2, 16, 16, 3), np.uint8), "ZTYXC")
    worker.turn_to(Picture(entry, (0, 1)))
    worker.paint(np.s_[1:3, 4:5, 0:9], 1)
    assert sorted(worker.project.marks_on(entry)) == [(1, 1), (2, 1)]
    assert worker.project.pictures_of(entry, marked=True) == [Picture(entry, (1,), True)]
    worker.opener.load_model(model_file)
    worker.wait()
    assert (worker.session.picture, worker.labels.shape) == (Picture(entry, (0, 1)), (16, 16))
    worker.editor.undo()
    assert worker.session.picture.is_volume


def test_a_model_of_pictures_turns_3d_with_the_first_stroke_in_a_volume(new_worker):
    worker = new_worker()
    worker.show(IMAGE[6])
    worker.editor.paint(SparsePatch((0, 0), TRUTH[6], TRUTH[6] > 0))
    worker.session.learner.live = True
    worker.show(IMAGE, "ZYX")
    assert worker.labels.shape == TRUTH.shape[1:]
    worker.paint(np.s_[0:1, 0:3], 1, wait=False)
    worker.wait(lambda: not worker.session.learner.behind or worker.session.message)
    worker.session.learner.live = False
    worker.wait()
    assert worker.labels.shape == TRUTH.shape


def test_an_imported_object_is_one_pin_through_its_planes(new_worker):
    worker = new_worker()
    entry = worker.show(IMAGE, "ZYX")
    labels, objects = (jsl.Stack.of(own, "ZYX") for own in (TRUTH, OBJECTS))
    found = Annotation(labels, {1, 2}, {}, objects=objects)
    import_annotations(worker.session, lambda: {entry: found}, bool)
    worker.wait()
    pins = worker.project.state.marks_of(worker.session.picture).edits
    assert_array_equal(sum(n * e.region.full(TRUTH.shape) for n, e in enumerate(pins, 1)), OBJECTS)
    assert_array_equal(worker.marked(), TRUTH)


def test_a_project_from_before_volumes_stays_flat_until_it_is_switched(new_worker, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "data/project-2", tmp_path / "p")
    worker = new_worker()
    worker.reopen(folder)
    plane = Picture(worker.project.entries[1], (0,))
    worker.turn_to(plane)
    assert worker.session.picture == plane
    before = worker.marked()
    worker.switch(in_3d=True)
    worker.reopen(folder)
    worker.turn_to(Picture(worker.project.entries[1], (0,)))
    assert json.loads((folder / "project.json").read_text())["version"] == 4
    assert_array_equal(worker.marked()[0], before)


def test_a_large_volume_is_labelled_by_blocks_where_it_is_looked_at(painted, monkeypatch):
    plan = chunks.plan
    monkeypatch.setattr(chunks, "plan", lambda model, pixels: plan(model, pixels, 48))
    monkeypatch.setattr("jsl_napari.project.session.viewport._WHOLE_VOLUME", 0)
    look(painted, 2, 80)
    painted.retrain()
    coverage = painted.session.labels.coverage
    ids = coverage.ids(all_of(TRUTH.shape))
    assert (ids[..., :48] == -1).all()
    assert (ids == TRUTH)[..., 48:].mean() > 0.9
    across = np.zeros(TRUTH.shape, bool)
    across[4:8, 0:8, 40:56] = True
    painted.project.mark("pin", painted.session.picture, lambda m: m.edited([pin(across, 2)]))
    look(painted, 0, 6)
    painted.wait()
    labels, viewport = painted.session.labels, Viewport(all_of(TRUTH.shape))
    objects = labels.coverage.map("instances", viewport)
    assert_array_equal(objects == objects[5, 5, 45], across)
    chunk, doubt = labels.focused.chunk, labels.coverage.map("uncertainty", viewport)
    assert np.abs(doubt[chunk.core] - labels.focused.result.uncertainty[chunk.inner]).max() < 0.01


@pytest.mark.parametrize("axis", range(3))
def test_a_viewport_is_a_slab_of_bounded_size_that_strokes_pass_through(axis):
    shape, box = (600, 3000, 1000), [*all_of((600, 3000, 1000))]
    box[axis] = slice(300, 301)
    viewport = Viewport.around(view := View(Box(box), axis), shape, None)
    assert viewport.box.overlap(view.box) == view.box
    assert 2**22 < np.prod(viewport.shape) < 2**25
    before, spot = np.zeros(viewport.shape, np.uint16), Box.at((300, 300, 300), (1, 1, 1))
    after = before.copy()
    after[viewport.cells(spot)] = 7
    strokes = SparseMap(shape).patched(viewport.difference(before, after))
    assert strokes[spot] == 7
    assert_array_equal(strokes.shrunk(viewport.box, viewport.step), after)
    dots = viewport.pins(Marks(strokes, (Click(spot.start, 5),)), axis)
    assert dots[viewport.cells(view.box)].sum() == dots.sum() > 5
