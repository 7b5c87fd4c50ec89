"""Regions as GeoJSON in QuPath's dialect: in pixels, from the top left corner of the image."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.files.access import write_json
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import MeasuredRegion
from jsl_napari.files.metadata import KEY, describe_image
from jsl_napari.files.stack import Stack

_MAX_SIDE = 2048
"""A region with a longer box is written as several features, which carry the same id.

This bounds the memory for tracing an outline.
"""


def write_geojson(
    path: Path, regions: Iterable[MeasuredRegion], like: Stack, legend: Legend
) -> None:
    """Write each object as a detection, and what a class has outside objects as an annotation."""
    about = {
        "classes": {int(id_): name for id_, name in legend.names.items()},
        **describe_image(like),
    }
    head = {"type": "FeatureCollection", KEY: about}
    features = (feature for region in regions for feature in _features(region, like, legend))
    write_json(path, head, "features", features)


def _features(region: MeasuredRegion, like: Stack, legend: Legend) -> Iterator[dict[str, Any]]:
    id_ = region.class_id
    measurements: dict[str, float] = {"Object id": region.id, "Class id": id_}
    if region.confidence is not None:
        measurements["Confidence"] = round(region.confidence, 4)
    measurements[f"Area {like.scale.unit}^2"] = region.area * math.prod(like.scale.pixel)
    properties = {
        "objectType": "detection" if region.id else "annotation",
        "classification": {"name": legend.title(id_), "color": legend.rgb(id_)},
        "measurements": measurements,
    }
    at = dict(zip(like.plane_axes.lower(), region.plane, strict=True))
    plane = {"plane": {"c": -1, "z": 0, "t": 0, **at}} if at else {}
    for box in region.box.split((_MAX_SIDE, _MAX_SIDE)):
        if polygons := _polygons(region.runs.mask(box), box):
            kind, shape = ("MultiPolygon", polygons) if polygons[1:] else ("Polygon", polygons[0])
            geometry = {"type": kind, "coordinates": shape, **plane}
            yield {"type": "Feature", "geometry": geometry, "properties": properties}


def _polygons(mask: NDArray, box: Box) -> list[list[list[list[float]]]]:
    """The outline and then the holes of each part of `mask`, as closed rings of (x, y).

    They pass through the middle of each pixel's outer edges, so no two of them ever touch.
    """
    from contourpy import FillType, LineType, SerialContourGenerator, ZInterp

    x, y, z = np.zeros((3, mask.shape[0] + 2, mask.shape[1] + 2))
    x[:], z[1:-1, 1:-1] = np.arange(box[1].start - 0.5, box[1].stop + 1), mask
    y.T[:] = np.arange(box[0].start - 0.5, box[0].stop + 1)
    # `contour_generator` spends longer on its checks than this does on a small object.
    tracer: Any = SerialContourGenerator(
        x,
        y,
        z,
        None,  # type: ignore[arg-type]
        corner_mask=False,
        line_type=LineType.Separate,
        fill_type=FillType.OuterOffset,
        quad_as_tri=False,
        z_interp=ZInterp.Linear,
    )
    return [
        [_corners(points[a:b]) for a, b in itertools.pairwise(offsets.tolist())]
        for points, offsets in zip(*tracer.filled(0.5, 2), strict=True)
    ]


def _corners(ring: NDArray) -> list[list[float]]:
    """A closed ring without the points at which it runs straight on."""
    steps, kept = ring[1:] - ring[:-1], np.ones(len(ring), bool)
    kept[1:-1] = (steps[1:] != steps[:-1]).any(1)
    return ring[kept].tolist()
