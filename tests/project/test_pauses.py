"""Going on learning in pauses: thorough effort, and DINOv2."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend import chunks
from jsl_napari.backend.core.box import Box
from jsl_napari.files.images.opening import read_image
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.session.messages import advice
from jsl_napari.project.session.pauses import Step
from jsl_napari.project.session.viewport import View
from jsl_napari.project.storage.preferences import read_preferences
from jsl_napari.project.storage.recovery import user_folder

TOP, BOTTOM, SPOT = np.s_[2:5, 5:60], np.s_[43:46, 5:60], np.s_[6:9, 0:4]


def paint_two_classes(worker):
    worker.session.learner.live = True
    worker.paint(TOP, 1)
    worker.paint(BOTTOM, 2)


@pytest.fixture
def pausing(worker, thorough):
    """With a quick model, and a thorough one under way."""
    paint_two_classes(worker)
    worker.wait(lambda: "goes on learning (50%)" in advice(worker.session))
    return worker


def test_an_edit_interrupts_the_thorough_training_and_then_builds_on_it(pausing, thorough):
    session, project = pausing.session, pausing.project
    first = session.pauses.jobs.job
    assert session.idle
    pausing.paint(np.s_[38:40, 5:20], 2, wait=False)
    assert first.cancelled
    pausing.wait()
    assert not session.stale
    assert not project.models.is_thorough

    thorough.may_end.set()
    pausing.rest()
    model = project.model
    assert model.settings.effort == "thorough"
    assert session.labels.focused.task.model is model
    assert "Trained thoroughly" in advice(session)
    assert project.settings.effort == "quick"

    thorough.may_end.clear()
    pausing.paint(SPOT, 2)
    rounds = project.model.field.rounds
    assert len(rounds) > len(model.field.rounds)
    assert all(new is old for new, old in zip(rounds, model.field.rounds, strict=False))
    assert session.pauses.due is Step.THOROUGH
    project.undo()
    pausing.wait()
    assert project.model.field is model.field
    assert session.pauses.due is None


def test_what_is_written_is_what_was_seen(pausing, thorough, tmp_path):
    session, seen, labels = pausing.session, pausing.project.model, pausing.labels
    with session.pauses.holding():  # A dialog is open, and the thorough training ends meanwhile.
        thorough.may_end.set()
        pausing.wait(lambda: not session.pauses.jobs.busy)
        pausing.exporter.model(tmp_path / "m.jsl")
        pausing.exporter.label(pausing.project.entries, tmp_path / "out", ["labels"])
    pausing.rest()
    assert jsl.load(tmp_path / "m.jsl").settings.effort == "quick"
    assert_array_equal(read_image(next((tmp_path / "out").glob("image.*"))), labels)
    assert pausing.project.model is seen
    assert pausing.project.is_exported(session.entry)

    pausing.retrain()
    pausing.rest()
    assert pausing.project.models.is_thorough


def test_a_thorough_model_is_stored_and_built_on_in_the_next_run(pausing, thorough, tmp_path):
    thorough.may_end.set()
    pausing.rest()
    pausing.save_as(tmp_path / "p")
    thorough.may_end.clear()
    pausing.reopen(tmp_path / "p")
    model = pausing.project.model
    assert pausing.project.models.is_thorough
    assert pausing.session.pauses.due is None
    pausing.paint(SPOT, 2)
    assert pausing.project.model.field.rounds[0] is model.field.rounds[0]


def test_it_can_be_turned_off_for_good(pausing, tmp_path):
    job = pausing.session.pauses.jobs.job
    pausing.project.learn_in_pauses(False)
    assert job.cancelled
    pausing.save_as(tmp_path / "p")
    pausing.reopen(tmp_path / "p")
    pausing.paint(SPOT, 2)
    assert pausing.session.pauses.due is None


def test_turned_off_an_edit_leads_back_to_a_quick_model(pausing, thorough):
    thorough.may_end.set()
    pausing.rest()
    pausing.project.learn_in_pauses(False)
    pausing.rest()
    assert pausing.project.models.is_thorough
    pausing.paint(SPOT, 2)
    assert not pausing.project.models.is_thorough
    assert not pausing.project.models.is_updated


def test_a_failure_keeps_the_model_and_is_not_tried_again(pausing, thorough):
    model, thorough.problem = pausing.project.model, "No memory."
    thorough.may_end.set()
    pausing.rest()
    assert pausing.project.model is model
    assert "No memory." in pausing.session.message
    assert thorough.started == 1


@pytest.mark.usefixtures("thorough")
def test_a_loaded_model_and_an_older_project_stay_as_they_are(loaded, tmp_path):
    loaded.session.learner.live = True
    loaded.paint(SPOT, 2)
    assert loaded.session.pauses.due is None
    loaded.reopen(shutil.copytree(Path(__file__).parents[1] / "data" / "project", tmp_path / "p"))
    assert loaded.project.models.learns_in_pauses
    assert loaded.session.result is not None
    assert loaded.session.pauses.due is None


def turn_to_new(worker, pixels):
    worker.project.add([entry := Entry("next", Stack.of(pixels))])
    worker.turn_to(Picture.first(entry))


def offered(worker):
    """Whether the offer stands, once the window has looked for the weights."""
    worker.wait()
    worker.wait(lambda: not worker.session.dinov2.jobs.busy)
    return worker.session.dinov2.offered


def test_declining_dinov2_is_remembered(worker, new_worker, scene, dinov2):
    assert offered(worker)
    worker.session.dinov2.answer(False)
    assert not offered(worker)
    later = new_worker()
    later.show(scene(1)[0])
    assert not offered(later)
    assert later.project.settings.features == "builtin"
    assert dinov2.downloads == 0


def test_built_in_labels_serve_until_dinov2_is_ready(worker, new_worker, scene, dinov2):
    session = worker.session
    session.dinov2.answer(True)
    paint_two_classes(worker)
    assert not session.stale
    assert not worker.project.models.has_dinov2
    assert "30 of 88 MB" in advice(session)
    dinov2.arrived.set()
    worker.wait(lambda: worker.project.models.has_dinov2)
    worker.wait()
    assert session.labels.focused.task.model.extractor.dinov2

    dinov2.seeing.clear()
    turn_to_new(worker, scene(3)[0])
    worker.wait(lambda: session.result is not None)
    assert "built-in model's" in advice(session)
    worker.paint(SPOT, 2, wait=False)
    worker.wait(lambda: not session.labels.outdated)
    assert (worker.labels[SPOT] == 2).all()
    dinov2.seeing.set()
    worker.wait()
    assert not session.stale
    assert session.labels.focused.task.model.extractor.dinov2

    later = new_worker()
    later.show(scene(1)[0])
    assert not offered(later)
    assert later.project.settings.features == "dinov2"


def test_offline_the_built_in_features_serve_until_retrain(worker, dinov2):
    session, dinov2.online = worker.session, False
    session.dinov2.answer(True)
    worker.wait(lambda: session.dinov2.failed)
    assert "could not be downloaded" in session.message
    paint_two_classes(worker)
    assert (worker.labels[:8] == 1).all()
    assert not session.stale
    assert "DINOv2 could not be loaded" in advice(session)
    assert dinov2.downloads == 1
    dinov2.online = True
    dinov2.arrived.set()
    worker.retrain()
    worker.wait(lambda: worker.project.models.has_dinov2)
    assert not session.message_is_problem


def test_weights_at_hand_are_used_unasked_but_in_no_stored_project(
    new_worker, scene, dinov2, monkeypatch, tmp_path
):
    monkeypatch.setattr("jsl_napari.project.session.dinov2_choice._has_weights", lambda: True)
    dinov2.arrived.set()
    worker = new_worker()
    worker.show(scene(0)[0])
    assert not offered(worker)
    assert worker.project.settings.features == "dinov2"
    worker.reopen(shutil.copytree(Path(__file__).parents[1] / "data" / "project", tmp_path / "p"))
    assert worker.project.settings.features == "builtin"


@pytest.mark.parametrize("text", ["", "[1]", "{}", '{"dinov2": "no"}'])
def test_damaged_preferences_hold_no_answer(text):
    user_folder().mkdir()
    (user_folder() / "preferences.json").write_text(text)
    assert read_preferences().dinov2 is None


def test_dinov2_follows_the_built_in_labels_chunk_by_chunk(worker, scene, dinov2, monkeypatch):
    worker.project.configure(replace(worker.project.settings, layout="field"), ())
    dinov2.arrived.set()
    worker.session.dinov2.answer(True)
    paint_two_classes(worker)
    worker.wait(lambda: worker.project.models.has_dinov2)
    worker.wait()

    labels, pixels = worker.session.labels, np.tile(scene(1)[0], (2, 10, 1))
    monkeypatch.setattr(chunks, "plan", partial(chunks.plan, side=240))
    dinov2.seeing.clear()
    turn_to_new(worker, pixels)
    worker.session.look(View(Box.whole(pixels.shape)))
    worker.wait(lambda: labels.coverage and not labels.unfinished)
    assert [task.model.extractor.dinov2 for task in labels.coverage.done.values()] == [False] * 3
    dinov2.seeing.set()
    worker.wait()
    assert [task.model.extractor.dinov2 for task in labels.coverage.done.values()] == [True] * 3
