import numpy as np
import pytest

import jsl_napari as jsl
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.train import Trainer


@pytest.fixture(scope="module")
def bands():
    """Three bands of 32 rows."""
    levels = np.repeat([60, 120, 180], 32)[:, None]
    return np.random.default_rng(0).normal(levels, 6, (96, 160)).astype(np.uint8)


def painted(*counts):
    """So many separate strokes in each band."""
    labels = np.zeros((96, 160), np.uint8)
    for k, count in enumerate(counts):
        for i in range(count):
            labels[32 * k + 14 : 32 * k + 17, 50 * i + 5 : 50 * i + 35] = k + 1
    return labels


def test_one_stroke_a_class_checks_nothing(fit, bands, quick, tmp_path):
    jsl.Model(fit([bands], [painted(1, 1, 1)], settings=quick)).save(tmp_path / "m")
    report = jsl.load(tmp_path / "m").report
    assert (report.checked, report.strokes) == ((False, False, False), True)
    assert np.isnan(report.accuracy)
    assert np.isnan(report.auc).all()
    assert not report.confusion.any()
    assert np.isfinite(report.loss).all()


def test_class_with_one_stroke_is_left_out_of_the_scores(fit, bands, quick):
    report = fit([bands], [painted(3, 1, 3)], settings=quick).report
    assert report.checked == (True, False, True)
    assert report.confusion.sum(1) == pytest.approx([0.5, 0, 0.5], abs=0.05)
    assert np.isnan(report.auc[-1]).tolist() == [False, True, False]
    assert report.accuracy > 0.9


def test_pieces_of_one_stroke_do_not_check_each_other(fit, bands, quick):
    labels = np.zeros((96, 160), np.uint8)
    labels[20:22, 4:150], labels[22:32, 148:150] = 1, 1
    labels[32:44, 4:6], labels[22:24, 4:70] = 2, 2
    labels[22:34, 4:6] = 2
    assert fit([bands], [labels], settings=quick).report.checked == (False, False)


def test_dense_class_in_one_place_is_not_checked(fit, cells, quick):
    images, labels = ([cells(seed)[part] for seed in range(3)] for part in (0, 1))
    images[0][:10, :10], labels[0][:10, :10] = 250, 3
    report = fit(images, labels, settings=quick).report
    assert (report.checked, report.strokes) == ((True, True, False), False)
    assert not report.confusion[2].any()


def test_quick_update_marks_the_report_as_earlier(bands, quick):
    trainer, options = Trainer(), {"keys": [0], "settings": Settings(**quick)}
    steps = [(painted(2, 2, 2), False), (painted(3, 2, 2), True), (painted(3, 2, 2), False)]
    models = [finish(trainer.training([bands], [own], quick=q, **options)) for own, q in steps]
    assert [model.report.earlier for model in models] == [False, True, False]


def test_adapted_model_has_no_report(fit, cell_model, cells):
    assert fit([cells(5)[0]], [cells(5)[1]], start=cell_model).report is None
