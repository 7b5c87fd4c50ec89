"""The entries of File > Open Sample. Each sample has a project of its own."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import napari
from numpy.typing import NDArray

from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.images import read_image
from jsl_napari.project.sample import SAMPLE
from jsl_napari.ui.main_dock import open_dock

LayerData = tuple[NDArray, dict[str, Any], str]


def outdoor() -> list[LayerData]:
    """A photograph, labelled by the bundled outdoor model."""
    return [_image(read_image(_path("outdoor.jpg")), "Outdoor photograph", {"model": "outdoor"})]


def micrograph() -> list[LayerData]:
    """A stained tissue section, with strokes to train on."""
    sample = {
        "classes": read_class_list(_path("micrograph_classes.txt")),
        "strokes": read_image(_path("micrograph_strokes.png")),
    }
    return [_image(read_image(_path("micrograph.png")), "Micrograph", sample)]


def desk() -> list[LayerData]:
    """A synthetic desk scene, labelled by the bundled desk model."""
    from jsl_napari.synthetic import desk_scene

    return [_image(desk_scene(2_000_004)[0], "Desk scene (synthetic)", {"model": "desk"})]


def _path(name: str) -> Path:
    return Path(str(files("jsl_napari_data") / "sample_data" / name))


def _image(pixels: NDArray, name: str, sample: dict[str, Any]) -> LayerData:
    """Describe the sample's layer, and open the dock that is going to label it."""
    if (viewer := napari.current_viewer()) is not None:
        open_dock(viewer)
    return pixels, {"name": name, "rgb": True, "metadata": {SAMPLE: sample}}, "image"
