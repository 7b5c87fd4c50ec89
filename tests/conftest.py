"""Small scenes, and a small model trained on them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import jsl_napari as jsl

SHARED = Path(__file__).parents[2] / "shared" / "data"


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
    return jsl.train(images, labels, classes={1: "sky", 2: "grass", 300: "ball"}, **quick)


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
