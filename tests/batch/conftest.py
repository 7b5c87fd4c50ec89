from pathlib import Path

import pytest
import tifffile

import jsl_napari as jsl
from jsl_napari.backend.chunks import ChunkTask


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def micrograph_model(cell_model):
    return jsl.Model(cell_model)


@pytest.fixture
def photos(write_png, scene):
    for seed in range(3):
        write_png(f"photos/{seed}.png", scene(seed)[0])


@pytest.fixture
def wide(cells):
    """The true objects of wide.tif, which chunks of 96 pixels cut in eight, through some cells."""
    image, _, objects = cells(7, (170, 380))
    scale = {"resolution": (2, 2), "metadata": {"unit": "um"}}
    tifffile.imwrite("wide.tif", image, imagej=True, **scale)
    return objects


@pytest.fixture
def labelled_cores(monkeypatch):
    """The core of each chunk that is labelled in this process."""
    cores, labelling = [], ChunkTask.labelling

    def noting(task, model):
        cores.append(task.chunk.core)
        return labelling(task, model)

    monkeypatch.setattr(ChunkTask, "labelling", noting)
    return cores


@pytest.fixture(scope="session")
def contents():
    """The bytes of every file in a folder, apart from the batch's own records."""

    def read(folder):
        files = (path for path in Path(folder).rglob("*") if ".jsl" not in path.parts)
        return {f.relative_to(folder).as_posix(): f.read_bytes() for f in files if f.is_file()}

    return read
