"""A project remembers the pixel sizes that it was given, and what it last wrote."""

import csv

import numpy as np
import pytest
import tifffile

import jsl_napari as jsl
from jsl_napari.files.scale import Scale, spacing_scale
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry
from jsl_napari.project.document.project import Outputs
from jsl_napari.project.storage.reading import read_project


def spacings(project):
    return [entry.stack.spacing for entry in project.entries]


def first_row(path):
    with path.open(encoding="utf-8-sig") as stream:
        return next(csv.DictReader(stream))


@pytest.fixture
def stated(tmp_path, scene):
    """A file that states pixels of 0.25 µm."""
    path, metadata = tmp_path / "stated.tif", {"unit": "um"}
    tifffile.imwrite(path, scene(1)[0], imagej=True, resolution=(4, 4), metadata=metadata)
    return path


def test_a_size_is_the_images_own_or_its_files_or_the_projects(worker, stated, write_png, tmp_path):
    worker.open(stated, write_png("plain.png", np.zeros((9, 9), np.uint8)))
    worker.save_as(tmp_path / "p")
    worker.project.set_pixel_size((2.0, 0.5, 0.5))
    worker.project.rescale(worker.project.entries[0], spacing_scale(3))
    worker.show(np.zeros((6, 9, 9), np.uint8), "ZYX")
    worker.reopen(tmp_path / "p")
    project = worker.project
    assert spacings(project) == [(3, 3), (0.25, 0.25), (0.5, 0.5), (0.5, 0.5)]
    assert [entry.stack.scale.sizes.get("Z") for entry in project.entries] == [None] * 3 + [2]

    project.rescale(project.entries[1], spacing_scale(1))
    project.set_pixel_size(None)
    worker.reopen(tmp_path / "p")
    project = worker.project
    assert spacings(project) == [(3, 3), (1, 1), None, None]
    for entry in project.entries:
        project.rescale(entry, None)
    assert spacings(project) == [None, (0.25, 0.25), None, None]


def test_a_layers_scale_outlasts_the_layer(worker, stated, scene, tmp_path):
    scale = Scale({"Y": 80, "X": 80}, "nm")
    worker.project.add([Entry("layer", Stack.of(scene(1)[0], scale=scale), stated)])
    worker.save_as(tmp_path / "p")
    entry = read_project(tmp_path / "p").project.entries[1]
    assert (entry.stack.path, entry.stack.scale) == (stated, scale)


def test_a_new_size_retrains_relabels_and_reaches_the_table(worker, tmp_path):
    worker.paint(np.s_[2:5, 5:60], 1)
    worker.paint(np.s_[43:46, 5:60], 2)
    worker.retrain()
    project, session = worker.project, worker.session
    worker.save_as(tmp_path / "p")
    worker.exporter.label(project.entries, tmp_path / "window", ["table"])
    worker.wait()
    before = first_row(tmp_path / "window" / "table.csv")

    project.set_pixel_size((0.5,))
    assert session.learner.behind
    assert not project.is_exported(session.entry)
    worker.retrain()
    assert session.labels.focused.task.pixels.spacing == (0.5, 0.5)
    worker.exporter.label(project.entries, tmp_path / "window", ["table"])
    worker.wait()
    jsl.open_project(tmp_path / "p").predict_batch(tmp_path / "batch", ["table"])
    after = first_row(tmp_path / "window" / "table.csv")
    assert (before["unit"], after["unit"]) == ("px", "µm")
    assert first_row(tmp_path / "batch" / "table.csv") == after


@pytest.mark.parametrize("out", ["study/p/results", "study/results", "far"])
def test_the_kinds_of_output_and_their_folder_are_remembered(loaded, tmp_path, out):
    loaded.save_as(tmp_path / "study" / "p")
    loaded.exporter.label(loaded.project.entries, tmp_path / out, ["labels", "table"])
    loaded.wait()
    loaded.close()
    assert loaded.project.outputs == Outputs()
    (tmp_path / "deep").mkdir()
    (tmp_path / "study").rename(tmp_path / "deep" / "study")
    loaded.reopen(tmp_path / "deep" / "study" / "p")
    moved = tmp_path / out if out == "far" else tmp_path / "deep" / out
    assert loaded.project.outputs == Outputs(("labels", "table"), moved)
