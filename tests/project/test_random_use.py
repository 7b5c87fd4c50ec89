"""Random edits, undos, retrains and reopenings, checked against plain arrays."""

import copy
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jsl_napari.backend.corrections.edits import pin
from jsl_napari.project.document.entries import Picture

SHAPE = (24, 32)


class Story:
    """`ids` is the class of each pixel of each plane; the lists are what undo and redo bring."""

    def __init__(self, worker, folder, seed):
        self.worker, self.folder, self.chance = worker, folder, random.Random(seed)
        self.ids, self.classes = np.full((3, *SHAPE), -1), [1, 2]
        self.past, self.future = [], []

    @property
    def pictures(self):
        entries = self.worker.project.entries
        return [Picture(entry, plane) for entry in entries for plane in entry.stack.indices()]

    def step(self):
        """Note the state before a gesture, and return the open plane and a class."""
        self.past.append(copy.deepcopy((self.ids, self.classes)))
        self.future.clear()
        plane = self.ids[self.pictures.index(self.worker.session.plane)]
        return plane, self.chance.choice(self.classes)

    @property
    def in_volume(self):
        return self.worker.session.picture.is_volume

    def switch(self):
        self.worker.switch(not self.worker.project.learns_in_3d)

    def box(self):
        top, left = (self.chance.randrange(size - 6) for size in SHAPE)
        return np.s_[top : top + self.chance.randint(1, 6), left : left + 6]

    def paint(self):
        (plane, id_), box = self.step(), self.box()
        plane[box] = id_
        self.worker.paint(box, id_, wait=False)

    def click(self):
        (plane, id_), pixel = self.step(), tuple(side.start for side in self.box())
        plane[pixel] = id_
        pixel = (self.worker.session.plane.z, *pixel) if self.in_volume else pixel
        self.worker.editor.click(pixel, self.worker.project.classes.by_id(id_).paint)

    def pin(self):
        if self.worker.session.result is not None:
            plane, id_ = self.step()
            plane = self.ids[-len(self.worker.labels) :] if self.in_volume else plane
            mask = np.zeros(plane.shape, bool)
            mask[..., *self.box()] = True
            plane[mask] = id_
            self.worker.session.edit(lambda _: [pin(mask, id_)])

    def clear(self):
        plane = self.step()[0]
        (self.ids[1:] if self.in_volume else plane)[:] = -1
        self.worker.editor.clear()

    def add_class(self):
        self.step()
        self.worker.editor.add_class()
        self.classes.append(self.worker.project.classes.members[-1].id)

    def merge(self):
        if len(self.classes) > 2:
            self.step()
            old, new = self.chance.sample(self.classes, 2)
            self.ids[self.ids == old] = new
            self.classes.remove(old)
            self.worker.editor.remove_class(*map(self.worker.project.classes.by_id, (old, new)))

    def undo(self):
        self.worker.editor.undo()
        self._travel(self.past, self.future)

    def redo(self):
        self.worker.editor.redo()
        self._travel(self.future, self.past)

    def turn(self):
        self.worker.turn_to(self.chance.choice(self.pictures))

    def retrain(self):
        self.worker.retrain()

    def stop(self):
        self.worker.session.learner.retrain()
        self.worker.session.stop()

    def reopen(self):
        self.worker.reopen(self.folder)
        self.past, self.future = [], []

    def _travel(self, source, target):
        if source:
            target.append((self.ids, self.classes))
            self.ids, self.classes = source.pop()


@pytest.mark.parametrize("seed", range(2))
def test_no_edit_is_lost(new_worker, scene, write_png, tmp_path, caplog, seed):
    worker = new_worker()
    worker.open(write_png("a.png", scene(0, SHAPE)[0]))
    worker.show(np.stack([scene(i, SHAPE)[0] for i in (1, 2)]), "ZYXC")
    worker.save_as(tmp_path / "p")
    story, session = Story(worker, tmp_path / "p", seed), worker.session
    weights = {"paint": 20, "click": 10, "pin": 10, "undo": 14, "redo": 8, "turn": 8, "clear": 2}
    weights |= {"add_class": 3, "merge": 3, "retrain": 3, "stop": 2, "reopen": 5, "switch": 5}
    for name in [*story.chance.choices([*weights], [*weights.values()], k=120), "reopen"]:
        getattr(story, name)()
        worker.wait(lambda: session.editing.job is None)
        assert [c.id for c in worker.project.classes] == story.classes
        assert_array_equal([worker.marked(picture) for picture in story.pictures], story.ids)
    worker.wait()
    known = np.isin(marked := worker.marked(), session.result_ids)
    assert_array_equal(worker.labels[known], marked[known])
    assert not caplog.records, "a job failed"


@pytest.mark.parametrize("seed", [0])
def test_every_pause_ends_in_the_best_model(
    new_worker, scene, tmp_path, caplog, monkeypatch, dinov2, seed
):
    for name in ("learner.PAUSE", "pauses.THOROUGH_PAUSE"):
        monkeypatch.setattr(f"jsl_napari.project.session.{name}", 0)
    monkeypatch.setattr("jsl_napari.backend.training.thorough.STEPS", 5)
    dinov2.arrived.set()
    worker = new_worker()
    worker.session.dinov2.answer(True)
    worker.show(np.stack([scene(i, SHAPE)[0] for i in range(3)]), "ZYXC")
    worker.save_as(tmp_path / "p")
    story, session = Story(worker, tmp_path / "p", seed), worker.session
    session.learner.live = True
    names = 4 * ["paint"] + ["click", "pin", "undo", "turn", "turn", "stop", "reopen", "add_class"]
    waits = [lambda: None, worker.wait, worker.rest]
    for name in story.chance.choices(names, k=10):
        getattr(story, name)()
        worker.wait(lambda: session.editing.job is None)
        story.chance.choice(waits)()
    for id_ in (1, 2):
        worker.paint(np.s_[8 * id_ : 8 * id_ + 2, 0:20], id_, wait=False)
    worker.rest()
    project, models = worker.project, worker.project.models
    assert (models.is_thorough, models.has_dinov2, models.is_updated) == (True, True, False)
    assert (session.stale, session.message_is_problem) == (False, False)
    assert session.labels.focused.task.model is project.model
    assert not caplog.records, "a job failed"
