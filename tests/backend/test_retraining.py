"""Checkpoints, reports, quick updates and the memory budget of training."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from scipy.stats import mannwhitneyu

import jsl_napari as jsl
from jsl_napari.backend.brf.rounds import Round
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.results.report import areas_under_roc
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training import training_set
from jsl_napari.backend.training.checkpoints import checkpoint_of
from jsl_napari.backend.training.train import Trainer, training

SETTINGS = Settings(rounds=3, local_rounds=2)


def test_the_area_under_the_curve_is_the_rank_sum():
    rng = np.random.default_rng(0)
    y = (rng.random((200, 2)) < [0.3, 0]).astype(float)
    odds = (rng.normal(size=y.shape) + y).round()
    areas, inside = areas_under_roc(odds, y, np.ones(200)), y[:, 0] > 0
    pairs = mannwhitneyu(odds[inside, 0], odds[~inside, 0]).statistic
    assert areas[0] == pytest.approx(pairs / inside.sum() / (~inside).sum())
    assert np.isnan(areas[1])


def test_a_checkpoint_shows_each_round_and_makes_a_model(cells, strokes):
    (image, labels, _), blank, snapshots = cells(0), cells(1)[0], []
    work = training([blank, image], [0 * labels, strokes(labels)], settings=SETTINGS)
    model = finish(work, snapshots.append)
    checkpoints = [*filter(None, map(checkpoint_of, snapshots))]
    assert {len(checkpoint.report.loss) for checkpoint in checkpoints} == {1, 2, 3}
    assert checkpoints[0].maps(0) is None
    assert checkpoints[0].maps(1)[0].shape == (2, 12, 16)
    stopped = checkpoints[0].model()
    assert len(stopped.field.rounds) == 1
    result = stopped.predict(image)
    assert (result.labels == labels).mean() > 0.9
    assert len(result.tilings)
    assert model.report.auc.shape == (3, 2)
    assert len(model.report.log_z) == len(model.report.new) > 0
    assert model.report.confusion.sum() == pytest.approx(1)
    assert model.report.accuracy > 0.9


def test_a_quick_update_learns_a_stroke_and_leaves_no_trace(cells, strokes):
    (image, labels, objects), trainer = cells(0), Trainer()

    def train(marks, quick):
        return finish(
            trainer.training([image], [marks], keys=["a"], quick=quick, settings=SETTINGS)
        )

    first, stroke = strokes(labels), (objects == 0) & (np.arange(96) == 5)[:, None]
    stroke[:, 40:] = False
    before, more = train(first, True).predict(image), np.where(stroke, 2, first)
    assert trainer.settled
    updated = train(more, True).predict(before)
    assert not trainer.settled
    assert updated.evidence.features is before.evidence.features
    assert (updated.labels[stroke] == 2).mean() > 0.8 > (before.labels[stroke] == 2).mean()
    assert (updated.labels == before.labels)[20:].mean() > 0.95
    np.testing.assert_array_equal(train(first, True).predict(image).labels, before.labels)

    fewer = np.where(np.arange(128) < 100, more, 0)
    afresh = finish(training([image], [fewer], settings=SETTINGS)).predict(image)
    np.testing.assert_array_equal(
        train(fewer, True).predict(image).probabilities, afresh.probabilities
    )
    assert trainer.settled


def test_an_accepted_labeling_changes_nothing_and_drowns_no_stroke(monkeypatch, cells, strokes):
    monkeypatch.setattr("jsl_napari.backend.training.thorough.STEPS", 40)
    (image, labels, _), other, trainer = cells(0), cells(1)[0], Trainer()

    def train(marks, edits=(), effort="quick"):
        options = {"quick": effort == "quick", "settings": replace(SETTINGS, effort=effort)}
        images, marks = [image, other], [marks, 0 * labels]
        return finish(trainer.training(images, marks, keys="ab", edits=[[], edits], **options))

    model = train(first := strokes(labels), effort="thorough")
    before = model.predict(other, stage="brf")
    accepted = [jsl.pin(before.labels == id_, id_) for id_ in (1, 2)]
    after = train(first, accepted).predict(before, stage="brf")
    np.testing.assert_allclose(after.probabilities, before.probabilities, atol=1e-3)

    first[stroke := np.s_[5, :40]] = 2
    updated = train(first, accepted)
    assert updated.field.rounds[-3] is model.field.rounds[-1]
    result = updated.predict(image)
    assert (result.labels[stroke] == 2).mean() > 0.8
    assert (result.labels == labels)[20:].mean() > 0.93
    why = result.explain(30, 30)
    assert sum(part.value for part in why.parts) == pytest.approx(why.lead, abs=2e-3)
    first[60:65] = labels[60:65]
    assert train(first, accepted).settings.effort == "quick"


def test_past_the_budget_every_class_is_still_learned(monkeypatch, cells, strokes):
    images, labels, _ = map(list, zip(*map(cells, range(12)), strict=True))
    labels = [strokes(own) for own in labels]
    labels[7][:3, :20] = 9
    monkeypatch.setattr(training_set, "TABLE_BYTES", 4 * 25 * images[0].size)
    model = finish(training(images, labels, settings=SETTINGS))
    assert 0.2 < model.report.share < 0.4
    assert (model.predict(images[7]).labels == 9).any()


class _Blur:
    """A message between pixels that counts how often it is sent."""

    description, calls = "a blur", 0

    def __call__(self, features, odds, folds):
        self.calls += 1
        return 0.1 * uniform_filter(odds, (0, 5, 5))


def test_shared_rounds_are_not_run_again_and_give_the_same_beliefs(cell_model, cells):
    image, blur, field = cells(5)[0], _Blur(), cell_model.field
    base = (*field.rounds, Round("pixels", fine=blur))
    learners = [step for step in field.rounds if step.network and not step.message]
    result = image
    for more in ([learners[0]], learners[-2:], [], [learners[-1]]):
        model = replace(cell_model, field=replace(field, rounds=(*base, *more)))
        result, sent = model.predict(result, stage="brf"), blur.calls
        afresh, blur.calls = model.predict(image, stage="brf"), sent
        np.testing.assert_allclose(result.evidence.odds, afresh.evidence.odds, atol=1e-4)
        np.testing.assert_allclose(result.beliefs[-1].G, afresh.beliefs[-1].G, atol=1e-4)
    assert blur.calls == 1
