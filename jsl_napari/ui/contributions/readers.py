"""What napari opens through us: models, projects, our COCO and GeoJSON, and OME images."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from uuid import uuid4

import napari

from jsl_napari.files.annotations.pairing import JSON, read_export
from jsl_napari.files.folders import is_folder
from jsl_napari.files.images.opening import open_image, open_stored
from jsl_napari.files.project_file import project_folder
from jsl_napari.files.stack import AmbiguousAxes, Stack
from jsl_napari.ui.canvas.image_layers import display_of
from jsl_napari.ui.canvas.layer_images import READING
from jsl_napari.ui.contributions.launch import open_in

LayerData = tuple[Any, ...]


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """We take one file, Zarr or project at a time. napari's own reader stacks several."""
    if not isinstance(path, str) or not Path(path).exists():
        return None
    return None if is_folder(Path(path)) and not project_folder(Path(path)) else _read


def _read(name: str) -> list[LayerData]:
    path = Path(name)
    if path.suffix == ".jsl" or project_folder(path):
        return _in_dock(path)
    if path.suffix.lower() in JSON:
        found = read_export(path)
        objects = [_labels(found.objects, f"{path.name}: objects", {})] if found.objects else []
        return [_labels(found.labels, path.name, found.names), *objects]
    try:
        stack = open_image(path)
    except AmbiguousAxes:  # The dock shows its guess, and offers the others.
        return _in_dock(path)
    if (note := open_stored(path).note).content in ("labels", "instances"):
        return [_labels(stack, path.name, note.names)]
    display = display_of(stack, path.name)
    if display.overview:  # Only the dock draws that in as it is made.
        return _in_dock(path)
    reading = {READING: uuid4().hex}
    return [(data, own | {"metadata": dict(reading)}, "image") for data, own in display.layers]


def _in_dock(path: Path) -> list[LayerData]:
    open_in(napari.current_viewer(), [path])
    return [(None,)]


def _labels(stack: Stack, name: str, names: Mapping[int, str]) -> LayerData:
    ((data, shown),) = display_of(stack, name).layers
    properties = {key: shown[key] for key in ("name", "scale", "units", "axis_labels")}
    if names:
        properties["features"] = {"index": list(names), "class": list(names.values())}
    return data[0] if shown["multiscale"] else data, properties, "labels"
