"""Small synthetic scenes and fields of cells, and models trained on them once."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.draw import disk

import jsl_napari as jsl
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.train import training

SHARED = Path(os.environ.get("JSL_SHARED", Path(__file__).parents[2] / "shared")) / "data"


def make_scene(seed, shape=(48, 64), ids=(1, 2, 300)):
    """A blue band over a green one, with a red disc: (image, labels)."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(shape)
    index = (rows > shape[0] * random.uniform(0.4, 0.6)).astype(int)
    centre = np.array(shape) * random.uniform(0.3, 0.7, 2)
    index[np.hypot(rows - centre[0], columns - centre[1]) < min(shape) / 5] = 2
    colours = np.array([(90, 140, 220), (60, 160, 70), (210, 60, 50)])
    image = colours[index] + random.normal(0, 8, (*shape, 3))
    return image.clip(0, 255).astype(np.uint8), np.array(ids, np.uint16)[index]


@pytest.fixture(scope="session")
def scene():
    return make_scene


@pytest.fixture(scope="session")
def quick():
    """Settings under which training is quick."""
    return {"rounds": 3, "local_rounds": 2, "segments": 30}


@pytest.fixture(scope="session")
def small_model(quick):
    images, labels = zip(*map(make_scene, range(4)), strict=True)
    classes = {1: "sky", 2: "grass", 300: "ball"}
    return jsl.train(images, labels, classes=classes, layout="scene", **quick)


@pytest.fixture(scope="session")
def model_file(small_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "small.jsl"
    small_model.save(path)
    return path


@pytest.fixture
def write_png(tmp_path):
    """Save an array under a name in the test's folder, and return the path."""

    def write(name, array):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(path)
        return path

    return write


@pytest.fixture
def formats():
    """Files as real tools wrote them."""
    if not SHARED.is_dir():
        pytest.skip("needs ../shared/data")
    return SHARED / "formats"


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
