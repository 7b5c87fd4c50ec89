"""A session without a window, and someone to work in it."""

import time
from dataclasses import replace

import numpy as np
import pytest

import jsl_napari as jsl
from jsl_napari.backend.core.box import Box
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.sparse import SparsePatch
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.exporter import Exporter
from jsl_napari.project.session.opener import Opener
from jsl_napari.project.session.session import Session


class Worker:
    """Does what a window would, and waits for the outcome."""

    def __init__(self, settings):
        self.session = session = Session()
        self.editor, self.opener = Editor(session), Opener(session)
        self.exporter = Exporter(session)
        session.learner.live = False
        session.sent_to.connect(self.turn_to)
        self.project.configure(settings, ())

    @property
    def project(self):
        return self.session.project

    @property
    def labels(self):
        return self.session.result.labels

    def switch(self, in_3d):
        self.project.configure(replace(self.project.settings, planes=not in_3d), ())

    def turn_to(self, picture):
        self.session.show(self.session.library.entries[picture.entry], picture)

    def wait(self, until=None):
        while not (until() if until else self.session.idle):
            time.sleep(0.002)
            self.session.events.drain()
        self.session.events.drain()

    def rest(self):
        """Pause until the window has nothing left to learn, and shows the outcome."""
        self.wait(lambda: self.session.idle and not self.session.pauses.due)
        self.wait()

    def show(self, pixels, axes=None, name="image"):
        self.project.add([entry := Entry(name, Stack.of(pixels, axes))])
        self.turn_to(Picture.first(entry))
        self.wait()
        return entry

    def open(self, *paths):
        self.opener.add_images(paths)
        self.wait()

    def reopen(self, folder):
        self.close()
        self.opener.open_project(folder)
        self.wait()

    def save_as(self, folder):
        self.opener.save_as(folder)
        self.wait()

    def close(self):
        self.opener.new_project()
        self.wait()

    def paint(self, box, id_, wait=True):
        """Fill a box with a class, or erase it. In a volume, a flat box is on the plane in view."""
        if self.session.picture.is_volume and len(box) == 2:
            box = self.session.view.box[0], *box
        where = np.ones([side.stop - side.start for side in box], bool)
        paint = 0 if id_ is None else self.project.classes.by_id(id_).paint
        self.editor.paint(SparsePatch(Box(box).start, paint, where))
        if wait:
            self.wait()

    def retrain(self):
        self.session.learner.retrain()
        self.wait()

    def marked(self, picture=None):
        """The class id of each stroke, click and pin, and -1 elsewhere."""
        marks = self.project.state.marks_of(picture or self.session.picture)
        return np.asarray(marks.flattened(self.project.classes.id_table()))


@pytest.fixture
def new_worker(quick, tmp_path, monkeypatch):
    """Each call starts another program. Unnamed work goes to the test's folder."""
    data = tmp_path / "user data"
    monkeypatch.setattr("jsl_napari.project.storage.recovery.user_data_path", lambda *_, **__: data)
    workers = []

    def start():
        workers.append(Worker(jsl.Settings(**quick)))
        return workers[-1]

    yield start
    for worker in workers:
        worker.close()


@pytest.fixture
def worker(new_worker, scene):
    """With one scene open."""
    worker = new_worker()
    worker.show(scene(0)[0])
    return worker


@pytest.fixture
def loaded(worker, model_file):
    """With the small model too."""
    worker.opener.load_model(model_file)
    worker.wait()
    return worker


@pytest.fixture
def counting(new_worker, cells, cell_model, tmp_path):
    """With an image of cells, and a model for it."""
    worker = new_worker()
    worker.show(cells(9)[0])
    jsl.Model(cell_model).save(tmp_path / "cells.jsl")
    worker.opener.load_model(tmp_path / "cells.jsl")
    worker.wait()
    return worker
