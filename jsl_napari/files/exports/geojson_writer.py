"""Regions as GeoJSON in QuPath's dialect: in pixels, from the top left corner of the image."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jsl_napari.files.access import write_json
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import MeasuredRegion, polygons_of
from jsl_napari.files.metadata import KEY, describe_image
from jsl_napari.files.stack import Stack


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
    for polygons in polygons_of(region):
        kind, shape = ("MultiPolygon", polygons) if polygons[1:] else ("Polygon", polygons[0])
        geometry = {"type": kind, "coordinates": shape, **plane}
        yield {"type": "Feature", "geometry": geometry, "properties": properties}
