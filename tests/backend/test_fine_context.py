"""Thorough training, and the message between pixels that it learns."""

import numpy as np
import pytest

import jsl_napari as jsl
from jsl_napari.backend.training import thorough


def test_saved_model_gives_the_same_beliefs(cells, strokes, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(thorough, "STEPS", 60)
    image, labels, _ = cells(0)
    model = jsl.train([image], [strokes(labels)], effort="thorough", **quick)
    assert model.parameters.field.rounds[-1].fine is not None
    model.save(tmp_path / "m")
    results = [own.predict(cells(1)[0]) for own in (model, jsl.load(tmp_path / "m"))]
    assert np.array_equal(*(own.probabilities for own in results))
    assert (results[0].labels == cells(1)[1]).mean() == pytest.approx(1, abs=0.05)
