"""The entries of File > Open Sample. Each sample has a project of its own."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import napari
from numpy.typing import NDArray

from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.images import read_image
from jsl_napari.files.labels import read_labels

LayerData = tuple[NDArray, dict[str, Any], str]

SAMPLE = "jsl_sample"
"""An image layer's metadata under this key: a "model" to load, or the "classes" of strokes."""
STARTER = "jsl_starter_strokes"
"""A Labels layer's metadata under this key is the very `SAMPLE` entry of its image."""


def outdoor() -> list[LayerData]:
    """A photograph, labelled by the bundled outdoor model."""
    return [_image(read_image(_path("outdoor.jpg")), "Outdoor photograph", {"model": "outdoor"})]


def micrograph() -> list[LayerData]:
    """A stained tissue section, with strokes to train on."""
    sample = {"classes": read_class_list(_path("micrograph_classes.txt"))}
    strokes = read_labels(_path("micrograph_strokes.png"))
    return [
        _image(read_image(_path("micrograph.png")), "Micrograph", sample),
        (strokes, {"name": "Starter strokes", "metadata": {STARTER: sample}}, "labels"),
    ]


def desk() -> list[LayerData]:
    """A synthetic desk scene, labelled by the bundled desk model."""
    from jsl_napari.synthetic import desk_scene

    return [_image(desk_scene(2_000_001)[0], "Desk scene (synthetic)", {"model": "desk"})]


def _path(name: str) -> Path:
    return Path(str(files("jsl_napari_data") / "sample_data" / name))


def _image(pixels: NDArray, name: str, sample: dict[str, Any]) -> LayerData:
    """Describe the sample's layer, and open the dock that is going to label it."""
    if (viewer := napari.current_viewer()) is not None:
        viewer.window.add_plugin_dock_widget("jsl-napari")
    return pixels, {"name": name, "rgb": True, "metadata": {SAMPLE: sample}}, "image"
