"""Small synthetic fields of cells, and models trained on them once."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import disk

from jsl_napari.backend.progress import finish
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training import training


def _cells(seed, shape=(96, 128), gain=1.0):
    """Bright discs on a dark ground, some in touching pairs: image, labels 1 and 2, objects."""
    rng, objects = np.random.default_rng(seed), np.zeros(shape, int)
    for y in range(20, shape[0] - 10, 30):
        for x in range(20, shape[1] - 25, 42):
            centre = np.array([y, x]) + rng.integers(-3, 4, 2)
            for offset in (0, 14)[: rng.integers(1, 3)]:
                objects[disk(centre + np.array([0, offset]), 8.5, shape=shape)] = objects.max() + 1
    image = 20 + ndimage.gaussian_filter(120.0 * gain * (objects > 0), 1) + rng.normal(0, 4, shape)
    return image.clip(0, 255).astype(np.uint8), (objects > 0) + 1, objects


@pytest.fixture(scope="session")
def cells():
    return _cells


@pytest.fixture(scope="session")
def fit():
    def run(images, labels, *, settings=None, **options):
        return finish(training(images, labels, settings=Settings(**settings or {}), **options))

    return run


@pytest.fixture(scope="session")
def strokes():
    def keep_some_rows(labels):
        kept = np.zeros_like(labels)
        kept[19::30] = labels[19::30]
        return kept

    return keep_some_rows


@pytest.fixture(scope="session")
def cell_model(fit):
    images, labels, objects = zip(*map(_cells, range(3)), strict=True)
    return fit(images, labels, instances=objects, classes={1: "ground", 2: "cell"})
