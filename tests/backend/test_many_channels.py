"""Many channels cost no more than their number, and those that hold only noise do no harm."""

import numpy as np
import pytest
from scipy import ndimage

import jsl_napari as jsl
from jsl_napari.backend.numerics.pca import principal_components


def markers(channels, seed):
    """Two classes show faintly, each in one channel. The others hold blobs that mean nothing."""
    rng = np.random.default_rng(seed)
    tissue = ndimage.gaussian_filter(rng.normal(size=(96, 96)), 6)
    index = np.digitize(tissue, np.quantile(tissue, [0.4, 0.7]))
    image = rng.normal(size=(96, 96, channels))
    image[..., :2] += index[..., None] == (1, 2)
    image[..., 2:] += ndimage.gaussian_filter(rng.normal(0, 15, image[..., 2:].shape), (5, 5, 0))
    return (1000 + 100 * image).astype(np.uint16), index + 1


def trained(channels, **options):
    image, labels = markers(channels, 0)
    return jsl.train([image], [labels * (np.arange(96) % 16 < 2)[:, None]], **options)


def accuracy(model, channels):
    image, labels = markers(channels, 1)
    return (model.predict(image).labels == labels).mean()


def test_channels_of_noise_cost_little_accuracy():
    assert accuracy(trained(32), 32) > accuracy(trained(2), 2) - 0.03


def test_no_matrix_grows_with_the_square_of_the_channels(monkeypatch, quick, tmp_path):
    sides, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda a: sides.append(len(a)) or eigh(a))
    trained(64, **quick).save(tmp_path / "m.jsl")
    assert max(sides) < 500
    assert accuracy(jsl.load(tmp_path / "m.jsl"), 64) > 0.8


@pytest.mark.parametrize("count", [5, 200])
def test_wide_tables_give_the_components_of_the_singular_value_decomposition(count):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(count, 4)) * (8, 4, 2, 1) @ rng.normal(size=(4, 2000))
    rows = (rows + rng.normal(0, 0.1, rows.shape)).astype(np.float32)
    variances, axes = principal_components(rows, 24)
    _, values, truth = np.linalg.svd(rows, full_matrices=False)
    assert axes.shape == (2000, 24)
    np.testing.assert_allclose(variances[:-5:-1], values[:4] ** 2 / count, rtol=1e-3)
    np.testing.assert_allclose(np.abs(truth[:4] @ axes[:, :-5:-1]), np.eye(4), atol=1e-2)
