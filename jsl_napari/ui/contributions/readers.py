"""The entries of napari's File menu that open something: our readers, and the samples.

The readers take models, projects, our COCO and GeoJSON, and the images that napari itself cannot
read, or reads without their axes. Each sample opens in a project of its own.
"""

from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any
from uuid import uuid4

import napari
import numpy as np
from numpy.typing import NDArray

from jsl_napari.files.annotations.ilastik import is_ilastik
from jsl_napari.files.annotations.pairing import JSON, read_export
from jsl_napari.files.axes import AmbiguousAxes
from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.folders import is_folder
from jsl_napari.files.images.opening import images_in, open_image, open_stored, read_image
from jsl_napari.files.project_file import project_folder
from jsl_napari.files.stack import Stack
from jsl_napari.project.session.opener import SAMPLE
from jsl_napari.ui.canvas.image_layers import display_of
from jsl_napari.ui.canvas.layer_images import READING
from jsl_napari.ui.contributions.launch import open_in
from jsl_napari.ui.docks.main_dock import open_dock

LayerData = tuple[Any, ...]
"""napari's form of a layer: (data, properties, type)."""


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """Our reader for one file, Zarr or project; None for several paths, which napari stacks."""
    if not isinstance(path, str) or not Path(path).exists():
        return None
    return None if is_folder(Path(path)) and not project_folder(Path(path)) else _read


def _read(name: str) -> list[LayerData]:
    path = Path(name)
    if path.suffix == ".jsl" or project_folder(path) or is_ilastik(path):
        return _open_in_dock(path)
    if path.suffix.lower() in JSON:
        found = read_export(path)
        objects = (
            [_labels_layer(found.objects, f"{path.name}: objects", {})] if found.objects else []
        )
        return [_labels_layer(found.labels, path.name, found.names), *objects]
    if images_in(path) != [path]:  # As layers they would lie over each other.
        return _open_in_dock(path)
    try:
        stack = open_image(path)
    except AmbiguousAxes:  # The dock shows its guess, and offers the others.
        return _open_in_dock(path)
    if (note := open_stored(path).note).content in ("labels", "instances"):
        channels = (stack.with_channels(channel) for channel in range(stack.channels))
        return [_labels_layer(own, path.name, note.names) for own in channels]
    display = display_of(stack, path.name)
    if display.overview:  # Only the dock draws that in as it is made.
        return _open_in_dock(path)
    reading = {READING: uuid4().hex}
    return [(data, own | {"metadata": dict(reading)}, "image") for data, own in display.layers]


def _open_in_dock(path: Path) -> list[LayerData]:
    """Hand the path to the dock, and tell napari that there is no layer to add."""
    open_in(napari.current_viewer(), [path])
    return [(None,)]


def _labels_layer(stack: Stack, name: str, names: Mapping[int, str]) -> LayerData:
    ((data, shown),) = display_of(stack, name).layers
    properties = {key: shown[key] for key in ("name", "scale", "units", "translate", "axis_labels")}
    if names:
        properties["features"] = {"index": list(names), "class": list(names.values())}
    return data[0] if shown["multiscale"] else data, properties, "labels"


def outdoor() -> list[LayerData]:
    """A photograph, labelled by the bundled outdoor model."""
    return [
        _sample_layer(
            read_image(_sample_path("outdoor.jpg")), "Outdoor photograph", {"model": "outdoor"}
        )
    ]


def cells() -> list[LayerData]:
    """Nuclei, some of them dividing, with strokes to train on. `jsl` opens on this."""
    return [_painted_sample("cells", {"contrast_limits": (0, 160)})]


def micrograph() -> list[LayerData]:
    """A stained tissue section, with strokes to train on."""
    return [_painted_sample("micrograph")]


def nuclei() -> list[LayerData]:
    """A Z stack with its voxel size, and two classes to paint."""
    stack = open_image(_sample_path("nuclei.ome.tif"))
    ((pixels, shown),) = display_of(stack, "Nuclei").layers
    sample = {"classes": {1: "background", 2: "nucleus"}}
    return [_sample_layer(np.asarray(pixels), "Nuclei", sample, shown)]


def desk() -> list[LayerData]:
    """A synthetic desk scene, labelled by the bundled desk model."""
    from jsl_napari.synthetic import desk_scene

    return [_sample_layer(desk_scene(2_000_004)[0], "Desk scene (synthetic)", {"model": "desk"})]


def _painted_sample(name: str, shown: dict[str, Any] | None = None) -> LayerData:
    sample = {
        "classes": read_class_list(_sample_path(f"{name}_classes.txt")),
        "strokes": read_image(_sample_path(f"{name}_strokes.png")),
    }
    return _sample_layer(read_image(_sample_path(f"{name}.png")), name.title(), sample, shown)


def _sample_path(name: str) -> Path:
    return Path(str(files("jsl_napari_data") / "sample_data" / name))


def _sample_layer(
    pixels: NDArray, name: str, sample: dict[str, Any], shown: dict[str, Any] | None = None
) -> LayerData:
    """Describe the sample's layer, and open the dock that is going to label it."""
    if (viewer := napari.current_viewer()) is not None:
        open_dock(viewer)
    return pixels, (shown or {"rgb": True}) | {"name": name, "metadata": {SAMPLE: sample}}, "image"
