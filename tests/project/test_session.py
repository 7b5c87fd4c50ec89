"""Training and labelling, by hand and live."""

import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend import chunks
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.progress import Snapshot, map_snapshots
from jsl_napari.project.document.sparse import SparsePatch
from jsl_napari.project.session.messages import advice
from jsl_napari.project.session.viewport import View

TOP, BOTTOM, SPOT = np.s_[2:5, 5:60], np.s_[43:46, 5:60], np.s_[6:9, 0:4]


@pytest.fixture
def live(worker, monkeypatch):
    monkeypatch.setattr("jsl_napari.project.session.learner.PAUSE", 0)
    worker.session.learner.live = True
    return worker


def test_too_few_classes_give_a_hint(worker):
    for _ in range(2):
        worker.retrain()
        assert worker.session.message_is_problem
        assert "two classes" in worker.session.message
        worker.paint(TOP, 1)
    assert "Class 2" in advice(worker.session)


def test_only_painted_classes_are_saved_under_their_ids(worker, tmp_path):
    worker.editor.add_class()
    worker.paint(TOP, 2)
    worker.paint(BOTTOM, 3)
    worker.retrain()
    worker.editor.edit_class(worker.project.classes.by_id(3), "<b>grass</b>", "#00ff00")
    worker.exporter.model(tmp_path / "m.jsl")
    worker.wait()
    assert not worker.session.stale
    model = jsl.load(tmp_path / "m.jsl")
    assert (model.class_ids, model.class_names) == ((2, 3), ("", "<b>grass</b>"))


def test_strokes_on_every_image_with_these_channels_count(worker, scene):
    worker.paint(TOP, 1)
    worker.show(np.zeros((20, 20, 5)))
    worker.paint(SPOT, 1)
    worker.show(scene(1, (40, 50))[0])
    worker.paint(np.s_[36:39, 0:50], 2)
    worker.retrain()
    assert "left out 1 painted image" in worker.session.message
    assert (worker.labels[:8] == 1).all()


def test_chosen_channels_are_all_that_the_model_sees(worker, scene):
    pixels = np.random.default_rng(0).normal(100, 5, (5, 48, 64))
    pixels[4, 24:] += 60
    worker.show(pixels, "CYX")
    worker.project.configure(worker.project.settings, ("0", "4"))
    worker.paint(TOP, 1)
    worker.paint(BOTTOM, 2)
    worker.retrain()
    assert (worker.labels == 1 + (np.arange(48) >= 24)[:, None]).mean() > 0.85
    assert worker.session.labels.focused.image().shape == (48, 64, 2)


def test_a_saved_model_brings_its_channels_to_another_project(worker, scene, tmp_path):
    worker.project.configure(worker.project.settings, ("2", "0"))
    worker.paint(TOP, 1)
    worker.paint(BOTTOM, 2)
    worker.retrain()
    worker.exporter.model(tmp_path / "m.jsl")
    worker.wait()
    assert jsl.load(tmp_path / "m.jsl").parameters.choice.indices == (2, 0)
    worker.close()
    worker.show(image := scene(1)[0])
    worker.opener.load_model(tmp_path / "m.jsl")
    worker.wait()
    assert_array_equal(worker.labels, jsl.load(tmp_path / "m.jsl").predict(image).labels)
    worker.paint(SPOT, 2)
    worker.retrain()
    assert worker.project.model.choice.indices == (2, 0)


def test_stroke_is_obeyed_at_once_and_erasing_undoes_it(loaded):
    before = loaded.session.result
    loaded.paint(SPOT, 300)
    assert (loaded.labels[SPOT] == 300).all()
    assert loaded.session.result.evidence is before.evidence
    assert "not learned" in advice(loaded.session)
    loaded.paint(SPOT, None)
    assert_array_equal(loaded.labels, before.labels)
    assert not loaded.session.stale


def test_loaded_model_learns_a_new_class_and_keeps_renamed_ones(loaded):
    loaded.editor.edit_class(loaded.project.classes.by_id(1), "air", "#ffffff")
    loaded.editor.add_class()
    loaded.paint(TOP, 1)
    loaded.paint(SPOT, 301)
    loaded.retrain()
    assert loaded.project.model.class_ids == (1, 2, 300, 301)
    assert loaded.project.model.class_names == ("air", "grass", "ball", "")
    assert (loaded.labels[SPOT] == 301).all()

    loaded.session.learner.live = True
    loaded.editor.clear()
    loaded.wait()
    assert loaded.project.model is loaded.project.state.base


def test_model_that_does_not_fit_says_why_and_a_bad_one_changes_nothing(loaded, tmp_path):
    model = loaded.project.model
    loaded.show(np.zeros((20, 20, 5)))
    assert loaded.session.result is None
    assert "channel" in loaded.session.message
    loaded.show(np.zeros((20, 20)))
    assert not loaded.session.message
    (tmp_path / "m.jsl").write_text("no model")
    loaded.opener.load_model(tmp_path / "m.jsl")
    loaded.wait()
    assert "damaged" in loaded.session.message
    assert loaded.project.model is model


def test_live_the_newest_edit_wins_and_stale_labels_are_marked(live):
    session = live.session
    live.paint(TOP, 1)
    live.paint(BOTTOM, 2, wait=False)
    live.wait(lambda: session.is_training)
    overtaken = session.learner.jobs.job
    live.paint(TOP, 2, wait=False)
    live.paint(BOTTOM, 1)
    assert overtaken.cancelled
    assert not session.stale
    assert live.project.model.predict(session.labels.focused.image()).labels[
        [8, 40], 2
    ].tolist() == [2, 1]

    live.paint(BOTTOM, None)
    assert session.stale
    assert "two classes" in advice(session)
    assert not session.message_is_problem


def test_a_model_that_is_saved_while_live_has_learned_the_last_stroke(live, tmp_path):
    live.paint(TOP, 1)
    live.paint(BOTTOM, 2)
    live.editor.add_class()
    live.paint(SPOT, 3, wait=False)
    live.exporter.model(tmp_path / "m.jsl")
    live.wait()
    assert jsl.load(tmp_path / "m.jsl").class_ids == (1, 2, 3)


@pytest.mark.parametrize("cut", ["stop", "leave"])
def test_nothing_is_written_after_a_training_that_was_cut_short(live, tmp_path, cut):
    session = live.session
    live.paint(TOP, 1)
    live.paint(BOTTOM, 2)
    live.paint(SPOT, 2, wait=False)
    session.learner.retrain()
    live.exporter.label(live.project.entries, tmp_path / "out", ["labels"])
    session.stop() if cut == "stop" else session.show(live.project, None)
    live.wait()
    assert "Nothing was written" in session.message
    assert not (tmp_path / "out").exists()


def test_a_failure_while_live_is_one_message(live, monkeypatch, tmp_path):
    calls = []

    def failing(*_, **__):
        calls.append(1)
        yield Snapshot("Failing", 0, 0)
        raise MemoryError

    monkeypatch.setattr(live.project.models.trainer, "training", failing)
    live.paint(TOP, 1)
    live.paint(BOTTOM, 2, wait=False)
    live.exporter.model(tmp_path / "m.jsl")
    live.wait()
    assert len(calls) == 1
    assert "memory" in live.session.message


def test_stop_keeps_the_rounds_that_were_learned(live, monkeypatch):
    session, project, stopped = live.session, live.project, threading.Event()
    project.configure(replace(project.settings, rounds=9), ())
    train = project.models.trainer.training

    def held(snapshot):
        if session.checkpoint is not None:
            stopped.wait()
        return snapshot

    monkeypatch.setattr(
        project.models.trainer, "training", lambda *a, **k: map_snapshots(train(*a, **k), held)
    )
    live.paint(TOP, 1)
    live.paint(BOTTOM, 2, wait=False)
    live.wait(lambda: session.checkpoint is not None)
    rounds = len(session.checkpoint.report.loss)
    assert session.training_index == 0
    session.stop()
    stopped.set()
    live.wait()
    assert len(project.model.field.rounds) == rounds < 9
    assert live.labels[[8, 40], 2].tolist() == [1, 2]


def test_next_hands_out_new_places_in_any_image(loaded, scene):
    murky, seen = loaded.show(scene(3, (96, 128))[0] // 4 + 96), []
    loaded.show(scene(0)[0])
    loaded.session.edit(lambda result: result.accept_all())
    loaded.wait()
    loaded.session.sent_to.connect(lambda picture, pixel: seen.append((picture.entry, pixel)))
    for _ in range(4):
        loaded.session.next_place()
        loaded.wait()
    assert len(set(seen)) == 4
    assert murky in dict(seen)


def test_a_large_image_is_labelled_where_it_is_looked_at(worker, monkeypatch):
    random = np.random.default_rng(0)
    truth = np.kron(random.random((10, 40)) < 0.25, np.ones((24, 24), bool))
    pixels = (60 + 100 * truth + random.normal(0, 5, truth.shape)).astype(np.uint8)
    worker.show(pixels[:, :96])
    worker.project.configure(replace(worker.project.settings, layout="field"), ())
    worker.editor.paint(SparsePatch((0, 0), 1 + truth[:, :96], np.ones((240, 96), bool)))
    worker.retrain()

    labels = worker.session.labels
    monkeypatch.setattr(chunks, "plan", partial(chunks.plan, side=240))
    worker.session.picture_changed.connect(lambda: labels.look(View(Box(np.s_[0:100, 800:900]))))
    worker.show(pixels)
    drawn = labels.coverage.ids(Box.whole(truth.shape))
    assert (drawn[:, 720:] > 0).all()
    assert (drawn[:, :720] == -1).all()

    assert not labels.unfinished
    labels.look(View(Box(np.s_[0:240, 700:960])))
    worker.session.stop()
    assert labels.unfinished
    worker.session.relabel()
    labels.look(View(Box(np.s_[0:240, 0:960])))
    worker.wait()
    assert (labels.coverage.ids(Box.whole(truth.shape)) == 1 + truth).mean() > 0.95
    before, corner = labels.coverage.done, [side.start for side in labels.focused.chunk.window]
    mask = np.pad(np.ones((9, 9), bool), ((100, 0), (200, 0)))
    worker.session.edit(lambda _: [jsl.pin(mask, 2)])
    worker.wait()
    assert worker.marked()[corner[0] + 104, corner[1] + 204] == 2
    assert [labels.coverage.done[i] is before[i] for i in range(4)] == [True, True, False, True]
