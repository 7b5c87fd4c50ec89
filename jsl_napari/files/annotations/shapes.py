"""The shapes of a napari Shapes layer, given as plain arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from jsl_napari.backend.errors import JslError
from jsl_napari.files.annotations.annotation import OBJECT, Annotation
from jsl_napari.files.annotations.drawing import Mark, drawn
from jsl_napari.files.annotations.figures import Area, Sketch, area
from jsl_napari.files.stack import Stack


def from_shapes(
    data: Sequence[ArrayLike],
    shape_types: Sequence[str],
    names: Sequence[str],
    image: Stack,
    widths: Sequence[float] | None = None,
) -> Annotation:
    """Draw shapes in order, each as the class of its name. Each area is an object.

    A shape is (n, 2) rows and columns, where whole numbers are the centres of pixels. Further
    columns in front give its plane; without them it lies on every plane.
    """
    marks = []
    every = zip(
        data, shape_types, names, [1] * len(data) if widths is None else widths, strict=True
    )
    for id_, (vertices, kind, name, width) in enumerate(every, 1):
        array = np.asarray(vertices, float)
        plane, points = np.round(array[:, :-2]).astype(int), array[:, :-3:-1] + 0.5
        if (plane != plane[0]).any():
            raise JslError(f"Shape {id_} runs through several planes. Draw it in one.")
        name, figure = str(name).strip() or OBJECT, area([points])
        title = f"shape {id_} ({name})"
        if kind in ("line", "path"):
            figure, id_ = Sketch("line", points, width), 0
        elif kind == "ellipse" and isinstance(figure, Area):  # Its vertices are those of its box.
            figure = Area.ellipse(points.mean(0), *(np.diff(points[:3], axis=0) / 2))
        marks.append(Mark(figure, name, id_, tuple(plane[0].tolist()) or None, title))
    return drawn(marks, image)
