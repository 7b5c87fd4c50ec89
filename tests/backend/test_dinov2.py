"""DINOv2 on onnxruntime. Tests that need its weights skip where they cannot be had."""

import numpy as np
import pytest

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.features import dinov2
from jsl_napari.backend.features import dinov2 as hub


@pytest.fixture(scope="module")
def encoder():
    try:
        return finish(dinov2.loading())
    except JslError as error:
        pytest.skip(str(error))


def test_tokens_are_those_of_transformers(encoder):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    rgb = np.random.default_rng(0).random((70, 98, 3), "f4")
    pixels = ((rgb - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    network = transformers.AutoModel.from_pretrained(hub.REPOSITORY)
    with torch.no_grad():
        expected = network(torch.tensor(pixels[None]).float()).last_hidden_state[0, 1:]
    np.testing.assert_allclose(encoder(rgb).reshape(35, -1), expected, atol=5e-3)


@pytest.mark.usefixtures("encoder")
def test_a_model_trains_on_tokens_as_well(fit, cells, strokes):
    image, labels, _ = cells(0)
    model = fit([image], [strokes(labels)], settings={"features": "dinov2"})
    result = model.predict(cells(1)[0])
    assert "tokens" in result.evidence.features.columns
    assert (result.labels == cells(1)[1]).mean() > 0.97


def test_a_folder_without_weights_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv(hub.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(JslError, match=r"does not hold DINOv2.*Download model\.safetensors"):
        finish(dinov2.loading())


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*args, **options):
        raise OSError

    monkeypatch.delenv(hub.FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr(hub, "hf_hub_download", offline)
    with pytest.raises(JslError, match=hub.FOLDER_VARIABLE):
        finish(dinov2.loading())
