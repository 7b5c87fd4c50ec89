"""labelme's JSON: one file for each image, drawn as labelme's own export draws it."""

import base64
import io
import math
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.files.annotations.annotation import BACKGROUND, OBJECT, Annotation
from jsl_napari.files.annotations.shapes import (
    NO_EXTENT,
    NO_POINTS,
    Degenerate,
    LabelledShape,
    PillowShape,
    Shape,
    as_points,
    check_inside,
    rasterise,
    ring_flaw,
)
from jsl_napari.files.class_list import tidy_name
from jsl_napari.files.folders import stem
from jsl_napari.files.label_files import check_fit
from jsl_napari.files.runs import Runs
from jsl_napari.files.stack import Stack

_LINE_WIDTH, _POINT_RADIUS = 10, 5
"""In pixels, as labelme's own export draws them."""
_STROKES = ("line", "linestrip", "point")
"""The types of shape that label pixels, but outline no object."""


def read_labelme(document: dict[str, Any], image: Stack, file_name: str) -> Annotation:
    """Later shapes cover earlier ones. Shapes of one label and one group are one object.

    `file_name` is the image's, or empty if it has none.
    """
    stated = int(document.get("imageHeight") or 0), int(document.get("imageWidth") or 0)
    check_fit(stated if all(stated) else image.shape, (*image.planes, *image.shape))
    labelled, objects = [], dict[object, int]()
    for number, entry in enumerate(document["shapes"], 1):
        name, kind = tidy_name(entry["label"]) or OBJECT, entry.get("shape_type") or "polygon"
        shape, group = _shape(kind, entry), entry.get("group_id")
        title = f"shape {number} ({name})"
        if name == "__ignore__":
            labelled.append(LabelledShape(shape, UNKNOWN, title=title))
        elif name == BACKGROUND or kind in _STROKES:
            labelled.append(LabelledShape(shape, name, title=title))
        else:
            key = number if group is None else (name, group)
            labelled.append(
                LabelledShape(shape, name, objects.setdefault(key, len(objects) + 1), None, title)
            )
    if not all(stated):
        check_inside(labelled, image)
    source, notices = PureWindowsPath(str(document.get("imagePath") or "")).name, []
    if source and file_name and stem(Path(source)) != stem(Path(file_name)):
        notices.append(f"It was drawn on {source}, and is read for {file_name}.")
    return rasterise(labelled, image, notices=notices)


def _shape(kind: str, entry: dict[str, Any]) -> Shape:
    points = as_points(entry["points"])
    if not len(points):
        return Degenerate(NO_POINTS)
    if kind in ("circle", "rectangle"):
        sides = np.ptp(points, axis=0)
        if not (sides.any() if kind == "circle" else sides.all()):
            return Degenerate(NO_EXTENT)
    if kind in ("circle", "point"):
        radius = math.dist(*points) if kind == "circle" else _POINT_RADIUS
        return PillowShape("ellipse", [points[0] - radius, points[0] + radius])
    if kind in ("line", "linestrip"):
        return PillowShape("line", points, _LINE_WIDTH)
    if kind == "rectangle":
        return PillowShape("rectangle", points)
    if kind in ("polygon", "oriented_rectangle"):
        return Degenerate(flaw) if (flaw := ring_flaw(points)) else PillowShape("polygon", points)
    if kind == "mask":
        picture = Image.open(io.BytesIO(base64.b64decode(entry["mask"])), formats=["PNG"])
        x, y = map(int, points[0])
        return Runs.from_mask(np.asarray(picture.convert("L")) > 0, (y, x))
    raise JslError(f"labelme has no shape of the type {kind!r}.")
