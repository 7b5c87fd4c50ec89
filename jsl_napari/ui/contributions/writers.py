"""What napari saves through us: a layer as OME-TIFF with its scale, and labels as outlines."""

from pathlib import Path
from typing import Any

import napari
from napari.layers import Image

from jsl_napari.files.access import check_outputs
from jsl_napari.files.annotations.annotation import ids_in
from jsl_napari.files.exports.coco_writer import write_coco
from jsl_napari.files.exports.geojson_writer import write_geojson
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import find_regions
from jsl_napari.files.exports.rasters import write_labels, write_tiff
from jsl_napari.files.metadata import Note
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack
from jsl_napari.ui.canvas.layer_images import letter_of


def save_image(name: str, data: Any, properties: dict[str, Any]) -> list[str]:
    """Save an Image layer plane by plane, without any alpha."""
    stack, rgb = _stack(data, properties, "TZC"), properties["rgb"]
    channels = [stack.with_channels([c]) for c in range(stack.channels)]
    parts = [stack.with_channels(range(3))] if rgb else channels
    pages = (part.plane(index) for index in stack.indices() for part in parts)
    names = [""] * len(parts) if parts[1:] else []
    write_tiff(
        _target(name), pages, stack, stack.dtype, Note("image", scale=stack.scale), names, rgb
    )
    return [name]


def save_labels(name: str, data: Any, properties: dict[str, Any]) -> list[str]:
    """Each value is a class, named by the feature `class`. 0 is one only if it is listed."""
    path, stack, features = _target(name), _stack(data, properties, "TZ"), properties["features"]
    listed = zip(features.get("index", ()), features.get("class", ()), strict=False)
    names = {int(id_): own if isinstance(own, str) else "" for id_, own in listed}
    legend = Legend(
        dict.fromkeys(sorted(ids_in(stack) - {0}), "") | names, gaps=stack.dtype.kind == "i"
    )
    regions = (
        region
        for index in stack.indices()
        for region in find_regions(stack.plane(index), plane=index)
        if region.class_id in legend.names
    )
    match path.suffix.lower():
        case ".geojson":
            write_geojson(path, regions, stack, legend)
        case ".json":
            write_coco(path, regions, stack, legend, path.stem)
        case _:
            write_labels(path, map(stack.plane, stack.indices()), stack, legend if names else None)
    return [name]


def _stack(data: Any, properties: dict[str, Any], known: str) -> Stack:
    """A layer's array. Axes keep their labels if those are all `known`, and are else Z, T and P."""
    labels = [*map(letter_of, properties["axis_labels"][:-2])]
    named = set(labels) <= set(known)
    axes = ("".join(labels) if named else "TZ".rjust(len(labels), "P")[-len(labels) :]) + "YX"
    steps = zip(map(abs, properties["scale"]), map(str, properties["units"]), strict=True)
    array = data[0] if properties["multiscale"] else data
    scale = Scale.of(dict(zip(axes, steps, strict=True)))
    return Stack(array, axes + "S" * properties.get("rgb", False), scale)


def _target(name: str) -> Path:
    """The path, unless one of the open images was read from it."""
    layers = viewer.layers if (viewer := napari.current_viewer()) else ()
    sources = (layer.source.path for layer in layers if isinstance(layer, Image))
    check_outputs([Path(name)], map(Path, filter(None, sources)))
    return Path(name)
