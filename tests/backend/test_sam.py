"""SAM on onnxruntime. Tests that need its published weights skip where they cannot be had."""

import numpy as np
import pytest

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.features import pretrained, sam
from scripts.sam_reference import BOX, POINTS, REFERENCE, discs, earlier

CLICKS = np.array([sam.INSIDE, sam.OUTSIDE])


@pytest.fixture(scope="module")
def embedding(sam_network):
    return sam_network.encode(discs())


@pytest.mark.parametrize(
    ("name", "points", "kinds"),
    [
        ("points", POINTS, CLICKS),
        ("mask", POINTS, CLICKS),
        ("box", BOX[None], np.array([sam.FIRST_CORNER, sam.LAST_CORNER])),
    ],
)
def test_masks_are_those_of_transformers(sam_network, embedding, name, points, kinds):
    if name == "mask":
        embedding = sam_network.with_mask(embedding, earlier())
    logits, ious = sam_network.decode(embedding, points + 0.5, kinds)
    with np.load(REFERENCE) as reference:
        np.testing.assert_allclose(
            logits[:, 1:, ::16, ::16], reference[f"{name}_logits"], atol=5e-3
        )
        np.testing.assert_allclose(ious[:, 1:], reference[f"{name}_ious"], atol=1e-3)


def test_each_prompt_of_a_batch_sees_its_own_window(sam_network):
    image = discs(256)[:, :224]
    embedding, points = sam_network.encode(image), POINTS[:, :1] / 4
    windows = [Box.at((0, 1), (10, 11)), Box.at((6, 3), (10, 11))]
    together, _ = sam_network.decode(embedding, points, CLICKS[:1], windows)
    for i, window in enumerate(windows):
        alone, ious = sam_network.decode(embedding, points[i : i + 1], CLICKS[:1], [window])
        np.testing.assert_allclose(together[i], alone[0], atol=1e-3)
        disc = image[2::4, 2::4, i][window.enlarged(4)] > 0.5
        assert ((alone[0, ious.argmax()] > 0) == disc).mean() > 0.97


def test_a_folder_without_weights_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("JSL_SAM", str(tmp_path))
    with pytest.raises(JslError, match=r"does not hold SAM.*Download model\.safetensors"):
        finish(sam.loading())


def test_a_damaged_download_is_not_kept(tmp_path, monkeypatch):
    (file := tmp_path / "model.safetensors").write_bytes(b"damaged")
    monkeypatch.delenv("JSL_SAM", raising=False)
    monkeypatch.setattr(pretrained, "try_to_load_from_cache", lambda *args, **options: None)
    monkeypatch.setattr(pretrained, "hf_hub_download", lambda *args, **options: str(file))
    with pytest.raises(JslError, match="SAM could not be downloaded"):
        finish(sam.loading())
    assert not file.exists()
