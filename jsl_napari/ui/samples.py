"""The entries of File > Open Sample. Each sample has a project of its own."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import napari
from numpy.typing import NDArray

from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.images import read_image
from jsl_napari.project.classes import ClassList
from jsl_napari.project.opener import Opener
from jsl_napari.project.picture import Entry, Picture
from jsl_napari.project.project import Project
from jsl_napari.project.session import Session
from jsl_napari.project.sparse import Patch
from jsl_napari.project.state import State
from jsl_napari.project.storage.autosave import Autosave

LayerData = tuple[NDArray, dict[str, Any], str]

SAMPLE = "jsl_sample"
"""An image layer's metadata under this key: a "model" to load, or "classes" and "strokes"."""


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


def open_sample(session: Session, entry: Entry, sample: dict[str, Any]) -> None:
    """Give the image of a sample its project."""
    state = State()
    if "strokes" in sample:
        strokes, state = sample["strokes"], State(ClassList().adopting(sample["classes"], ()))
        marks = state.marks_of(Picture(entry)).painted(Patch(0, 0, strokes, strokes > 0))
        state = state.with_marks(Picture(entry), marks)
    project = Project(state)
    project.add([entry])
    session.library.add(Autosave(project))
    if "model" in sample:
        Opener(session).load_model(sample["model"], project)


def _path(name: str) -> Path:
    return Path(str(files("jsl_napari_data") / "sample_data" / name))


def _image(pixels: NDArray, name: str, sample: dict[str, Any]) -> LayerData:
    """Describe the sample's layer, and open the dock that is going to label it."""
    if (viewer := napari.current_viewer()) is not None:
        viewer.window.add_plugin_dock_widget("jsl-napari")
    return pixels, {"name": name, "rgb": True, "metadata": {SAMPLE: sample}}, "image"
