"""Small synthetic scenes and fields of cells, and models trained on them once."""

import json
import os
import pickle
from dataclasses import replace
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.draw import disk

import jsl_napari as jsl
from jsl_napari.backend.core.progress import Snapshot, finish
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training import train
from jsl_napari.backend.training.thorough import STAGE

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


def _offline():
    yield Snapshot("Loading DINOv2", 0, 0)
    raise jsl.JslError("DINOv2 could not be downloaded.")


@pytest.fixture(autouse=True)
def _fresh_machine(monkeypatch, tmp_path_factory):
    """A window finds no preferences, no weights and no network, and no pause is long enough."""
    data, project = tmp_path_factory.getbasetemp() / str(uuid4()), "jsl_napari.project"
    monkeypatch.setattr(f"{project}.storage.recovery.user_data_path", lambda *_, **__: data)
    monkeypatch.setattr(f"{project}.session.dinov2_choice._has_weights", lambda: False)
    monkeypatch.setattr(f"{project}.session.dinov2_choice._loading", _offline)
    monkeypatch.setattr(f"{project}.session.sam_choice._has_weights", lambda: False)
    monkeypatch.setattr(f"{project}.session.pauses.THOROUGH_PAUSE", np.inf)


@pytest.fixture
def thorough(monkeypatch):
    """Every pause starts a thorough training. It lasts until `may_end`, and adds no network."""
    state, full = SimpleNamespace(may_end=Event(), started=0, problem=None), train._full_training

    def stand_in(training_set, cache, start, settings):
        if settings.effort == "thorough":
            state.started += 1
            while not state.may_end.wait(0.005):
                yield Snapshot(STAGE, 1, 2)
            if state.problem:
                raise jsl.JslError(state.problem)
        model = yield from full(training_set, cache, start, replace(settings, effort="quick"))
        return model if start else replace(model, settings=settings)

    monkeypatch.setattr(train, "_full_training", stand_in)
    monkeypatch.setattr("jsl_napari.project.session.learner.PAUSE", 0)
    monkeypatch.setattr("jsl_napari.project.session.pauses.THOROUGH_PAUSE", 0)
    yield state
    state.may_end.set()


@pytest.fixture
def dinov2(monkeypatch):
    """A stand-in for DINOv2. Its download lasts until `arrived`. It works only while `seeing`."""
    from jsl_napari.backend.features import dinov2 as real

    state = SimpleNamespace(arrived=Event(), seeing=Event(), online=True, downloads=0)
    projection = np.random.default_rng(0).normal(size=(3, real.WIDTH))

    def encoder(rgb):
        state.seeing.wait()
        return np.tanh(
            rgb[real.PATCH // 2 :: real.PATCH, real.PATCH // 2 :: real.PATCH] @ projection
        )

    def loading():
        yield from ()
        return encoder

    def download():
        state.downloads += 1
        while state.online and not state.arrived.wait(0.005):
            yield Snapshot("Downloading DINOv2 (MB)", 30, 88)
        return (yield from loading() if state.online else _offline())

    monkeypatch.setattr(real, "loading", loading)
    monkeypatch.setattr("jsl_napari.project.session.dinov2_choice._loading", download)
    state.seeing.set()
    yield state
    state.arrived.set()
    state.seeing.set()
    real.image_tokens.cache_clear()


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
def write_ilastik(tmp_path):
    """Save a project of ilastik's pixel classification, from {file: (strokes, their axes)}.

    `axes` are those of each image, and `blocks` those in which that `version` stores strokes.
    """
    import h5py

    def tags(axes):
        return json.dumps({"axes": [{"key": axis, "resolution": 0} for axis in axes]})

    def laid_out(strokes, own, axes):
        strokes = strokes.transpose([own.index(axis) for axis in axes if axis in own])
        return np.expand_dims(strokes, [i for i, axis in enumerate(axes) if axis not in own])

    def write(lanes, axes=None, blocks=None, version="1.4.0", inside=None):
        with h5py.File(tmp_path / "p.ilp", "w") as file:
            file["ilastikVersion"], file["workflowName"] = version, b"Pixel Classification"
            group = file.create_group("PixelClassification")
            group["LabelNames"] = [b"ground", "Zellkörper".encode()]
            group["LabelColors"] = [(255, 225, 25), (0, 130, 200)]
            group["ClassifierFactory"] = np.void(pickle.dumps(Path(), 0))
            for number, (name, (strokes, own)) in enumerate(lanes.items()):
                file.create_group(f"Input Data/infos/lane{number:04}/Prediction Mask")
                info = file.create_group(f"Input Data/infos/lane{number:04}/Raw Data")
                info["filePath"], info["datasetId"] = name, f"id{number}"
                info["nickname"], info["axistags"] = Path(name).stem, tags(axes or own)
                info["location"] = "ProjectInternal" if name in (inside or ()) else "FileSystem"
                if name in (inside or ()):
                    file[f"Input Data/local_data/id{number}"] = inside[name]
                if version >= "1.3":
                    info["shape"] = laid_out(strokes, own, axes or own).shape
                order = blocks or f"{own}c"
                stored = laid_out(strokes, own, order)
                painted = group.create_group(f"LabelSets/labels{number:03}")
                for half in (slice(0, 4), slice(4, stored.shape[order.index("x")])):
                    box = [slice(0, n) for n in stored.shape]
                    box[order.index("x")] = half
                    if stored[*box].any():
                        block = painted.create_dataset(f"block{len(painted):04}", data=stored[*box])
                        ends = ",".join(f"{side.start}:{side.stop}" for side in box)
                        block.attrs["blockSlice"] = f"[{ends}]".encode()
                        if version == "1.4.0":
                            block.attrs["axistags"] = tags(order)
        return tmp_path / "p.ilp"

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


def _nucleated(seed, shape=(84, 126)):
    """Cells with a nucleus each, in the channels actin, DNA and GFP: (H, W, 3), labels, cell ids.

    The labels are 1 for the ground, 2 for cytoplasm and 3 for nuclei. Only GFP tells odd cells
    from even ones.
    """
    rng, labels, ids = np.random.default_rng(seed), np.ones(shape, np.uint8), np.zeros(shape, int)
    for y in range(21, shape[0], 42):
        for x in range(21, shape[1], 42):
            cell = disk((y, x), rng.uniform(15, 18), shape=shape)
            labels[cell], ids[cell] = 2, ids.max() + 1
            labels[disk(np.array([y, x]) + rng.integers(-3, 4, 2), rng.uniform(5, 9))] = 3
    clean = np.dstack([90.0 * (labels == 2), 150.0 * (labels == 3), 100.0 * (ids % 2)])
    image = 25 + ndimage.gaussian_filter(clean, (0.7, 0.7, 0)) + rng.normal(0, 4, clean.shape)
    return image.clip(0, 255).astype(np.uint8), labels, ids


@pytest.fixture(scope="session")
def nucleated():
    return _nucleated


@pytest.fixture(scope="session")
def write_cells():
    """Save such an image as an OME-TIFF that names its channels, with pixels of 0.5 µm."""

    def write(path, image):
        sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
        about = {"axes": "CYX", "Channel": {"Name": ["actin", "DNA", "GFP"]}, **sizes}
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        planes = np.moveaxis(image, 2, 0)
        tifffile.imwrite(path, planes, ome=True, photometric="minisblack", metadata=about)
        return Path(path)

    return write


@pytest.fixture(scope="session")
def fit():
    def run(images, labels, *, settings=None, **options):
        return finish(
            train.training(images, labels, settings=Settings(**settings or {}), **options)
        )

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


@pytest.fixture(scope="session")
def sam_network():
    """SAM with its published weights. Tests that use it skip where they cannot be had."""
    from jsl_napari.backend.features import sam

    try:
        return finish(sam.loading())
    except jsl.JslError as error:
        pytest.skip(str(error))
