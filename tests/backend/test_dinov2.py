"""DINOv2 on onnxruntime. Tests that need its published weights skip where they cannot be had."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.features import dinov2, pretrained
from scripts.dinov2_reference import REFERENCE, random_image, random_weights


@pytest.fixture(scope="module")
def encoder():
    try:
        return finish(dinov2.loading())
    except JslError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def reference():
    with np.load(REFERENCE) as stored:
        return dict(stored)


def test_tokens_are_those_of_transformers_with_random_weights(reference, tmp_path):
    file = tmp_path / "model.safetensors"
    save_file(random_weights(json.loads(reference["shapes"].item())), file)
    tokens = dinov2.Encoder(str(file), False)(random_image())
    np.testing.assert_allclose(tokens, reference["random"], rtol=0, atol=3e-5)


@pytest.mark.usefixtures("encoder")
def test_tokens_are_those_of_transformers_with_the_published_weights(reference):
    exact, quantised = (
        dinov2.Encoder(dinov2.WEIGHTS.at_hand(), own)(random_image()) for own in (False, True)
    )
    np.testing.assert_allclose(exact, reference["published"], atol=5e-3)
    lengths = np.linalg.norm(exact, axis=2) * np.linalg.norm(quantised, axis=2)
    assert 0.98 < ((exact * quantised).sum(2) / lengths).mean() < 1


@pytest.mark.usefixtures("encoder")
def test_a_model_trains_on_tokens_as_well(fit, cells, strokes):
    image, labels, _ = cells(0)
    model = fit([image], [strokes(labels)], settings={"features": "dinov2"})
    result = model.predict(cells(1)[0])
    assert "tokens" in result.evidence.features.columns
    assert (result.labels == cells(1)[1]).mean() > 0.97


def test_a_folder_without_weights_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv(dinov2.WEIGHTS.variable, str(tmp_path))
    with pytest.raises(JslError, match=r"does not hold DINOv2.*Download model\.safetensors"):
        finish(dinov2.loading())


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*args, **options):
        raise OSError

    monkeypatch.delenv(dinov2.WEIGHTS.variable, raising=False)
    monkeypatch.setattr(pretrained, "try_to_load_from_cache", lambda *args, **options: None)
    monkeypatch.setattr(pretrained, "hf_hub_download", offline)
    with pytest.raises(JslError, match=dinov2.WEIGHTS.variable):
        finish(dinov2.loading())
