"""What napari saves through us: a layer as OME-TIFF, and labels also as NIfTI or as outlines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_outputs
from jsl_napari.files.annotations.annotation import ids_in
from jsl_napari.files.exports.coco_writer import write_coco
from jsl_napari.files.exports.geojson_writer import write_geojson
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.nifti_writer import is_nifti_name
from jsl_napari.files.exports.objects import find_regions
from jsl_napari.files.exports.rasters import is_tiff_name, write_labels, write_tiff
from jsl_napari.files.images.nifti import header_of
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.metadata import Note
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack
from jsl_napari.ui.canvas.layer_images import FILE, letter_of, origin_of


def save_image(name: str, data: Any, properties: dict[str, Any]) -> list[str]:
    """Save an Image layer plane by plane, without any alpha."""
    stack = _stack(data, properties)
    _write_channels(_target(name), stack, Note("image", scale=stack.scale))
    return [name]


def save_labels(name: str, data: Any, properties: dict[str, Any]) -> list[str]:
    """Each value is a class, named by the feature `class`. 0 is one only if it is listed."""
    path, stack, features = _target(name), _stack(data, properties), properties["features"]
    listed = zip(features.get("index", ()), features.get("class", ()), strict=False)
    names = {int(id_): own if isinstance(own, str) else "" for id_, own in listed}
    if stack.channels > 1:
        if not is_tiff_name(path):
            raise JslError(
                f"{path}: Labels with an axis of channels can only be saved as OME-TIFF."
            )
        _write_channels(path, stack, Note("labels", names, stack.scale))
        return [name]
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
            like = _nifti_under(stack) if is_nifti_name(path) else stack
            write_labels(path, map(stack.plane, stack.indices()), like, legend if names else None)
    return [name]


def _write_channels(path: Path, stack: Stack, note: Note) -> None:
    """Write an OME-TIFF, with a page for each channel of each plane, or with colours."""
    rgb = "S" in stack.axes
    channels = [stack.with_channels([c]) for c in range(stack.channels)]
    parts = [stack.with_channels(range(3))] if rgb else channels
    pages = (part.plane(index) for index in stack.indices() for part in parts)
    write_tiff(path, pages, stack, stack.dtype, note, [""] * len(parts) if parts[1:] else [], rgb)


def _stack(data: Any, properties: dict[str, Any]) -> Stack:
    """A layer's array, with its axes, its scale and its translation."""
    rgb = properties.get("rgb", False)
    axes = _axes(properties["axis_labels"], "TZ" if rgb else "TZC")
    steps, starts = (map(float, properties[key]) for key in ("scale", "translate"))
    placement = dict(zip(axes, zip(steps, starts, strict=True), strict=True))
    units = dict(zip(axes, map(str, properties["units"]), strict=True))
    scale = Scale.of({axis: (abs(step), units[axis]) for axis, (step, _) in placement.items()})
    moved = {axis: own for axis, own in placement.items() if own != (1, 0)}
    array = data[0] if properties["multiscale"] else data
    return Stack(array, axes + "S" * rgb, scale, placement=moved)


def _axes(labels: Sequence[str], known: str) -> str:
    """The letter of each label that names a `known` axis. From the last, others are Z, T and P."""
    letters = [
        label.upper() if label.upper() in ("Y", "X") else letter_of(label) for label in labels
    ]
    if not letters.count("Y") == letters.count("X") == 1:
        letters = [*map(letter_of, labels[:-2]), "Y", "X"]
    letters = [own if own in known + "YX" and letters.count(own) == 1 else "" for own in letters]
    spare = (letter for letter in "ZT" if letter not in letters)
    return "".join([own or next(spare, "P") for own in letters[::-1]][::-1])


def _nifti_under(stack: Stack) -> Stack:
    """The NIfTI image in view that has the size of these labels, or else the labels themselves."""
    files = [open_image(path) for path, shown in _open_files() if shown and is_nifti_name(path)]
    fitting = [own for own in files if (own.planes, own.shape) == (stack.planes, stack.shape)]
    if len({header_of(own.files[0]).get_best_affine().tobytes() for own in fitting}) > 1:
        raise JslError("Several NIfTI images are in view. Hide all but the one that is labelled.")
    return next(iter(fitting), stack)


def _open_files() -> set[tuple[Path, bool]]:
    """The file of each image layer that has one, and whether the layer is visible."""
    layers = viewer.layers if (viewer := napari.current_viewer()) else ()
    images = [layer for layer in layers if isinstance(layer, Image)]
    files = ((origin_of(own) or own.metadata.get(FILE), own.visible) for own in images)
    return {(Path(file), visible) for file, visible in files if file}


def _target(name: str) -> Path:
    """The path, unless one of the open images was read from it."""
    check_outputs([Path(name)], (file for file, _ in _open_files()))
    return Path(name)
