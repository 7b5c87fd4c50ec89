"""GeoJSON as QuPath writes it, from version 0.2 on: features in pixels of the full image."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.annotation import OBJECT, Annotation, some, zero_among
from jsl_napari.files.annotations.shapes import (
    NO_POINTS,
    Area,
    Degenerate,
    Mark,
    Shape,
    Sketch,
    area,
    as_id,
    check_inside,
    drawn,
    large_first,
)
from jsl_napari.files.class_list import tidy_name
from jsl_napari.files.label_files import check_fit
from jsl_napari.files.scale import KEY
from jsl_napari.files.stack import Stack

_DETECTIONS = ("detection", "cell", "PathDetectionObject", "PathCellObject")
_FRAMES = ("root", "tmaCore", "tma_core", "PathRootObject", "TMACoreObject")


def is_geojson(document: Any) -> bool:
    """Whether this is a collection, a feature, or the bare list of features of older versions."""
    firsts = document[:1] if isinstance(document, list) else [document]
    return all(
        isinstance(d, dict) and d.get("type") in ("Feature", "FeatureCollection") for d in firsts
    )


@dataclass(frozen=True)
class _Feature:
    geometry: dict[str, Any]
    properties: dict[str, Any]
    detection: bool
    id: str
    number: int = 0
    """Its place in the file, from 1."""

    @property
    def title(self) -> str:
        name = self.classification or tidy_name(self.properties.get("name") or "")
        return f"feature {self.number}{f' ({name})' if name else ''}"

    @property
    def classification(self) -> str:
        given = self.properties.get("classification") or ""
        if isinstance(given, dict):
            given = given.get("name") or given.get("names") or ""
        return tidy_name(": ".join(given) if isinstance(given, list) else given)


def read_geojson(document: Any, image: Stack) -> Annotation:
    """Classes are QuPath's classifications or, in a file that has none, the features' names.

    The objects are the detections or, in a file that has none, all the areas.
    """
    features = [replace(own, number=number) for number, own in enumerate(_features(document), 1)]
    if isinstance(document, dict) and KEY in document:
        return _read_ours(document[KEY], features, image)
    first: dict[str, _Feature] = {}
    repeats = [f.title for f in features if f.id and first.setdefault(f.id, f) is not f]
    notices = [f"An earlier feature has the same id as {some(repeats)}. All are read."] * bool(
        repeats
    )
    # QuPath's "Region*" marks where to look, as does a shape without a class among those with one.
    features = [feature for feature in features if feature.classification != "Region*"]
    shaped = [feature for feature in features if feature.geometry]
    if any(feature.classification for feature in shaped):
        named = [(f, f.classification) for f in features if f.classification]
    else:
        kept = [feature for feature in features if feature.detection] or features
        named = [(f, tidy_name(f.properties.get("name") or "") or OBJECT) for f in kept]
    detected = any(feature.detection for feature, _ in named)
    marks = [
        Mark(
            figure,
            name,
            id_ * (isinstance(figure, Area) and f.detection == detected),
            _plane(f, image),
            f.title,
        )
        for id_, (f, name) in enumerate(named, 1)
        for figure in _figures(f.geometry)
    ]
    check_inside(marks, image)
    return drawn(large_first(marks), image, notices=notices)


def _read_ours(about: dict[str, Any], features: list[_Feature], image: Stack) -> Annotation:
    """Our own export also holds the ids."""
    check_fit(tuple(about["shape"]), (*image.planes, *image.shape))
    names = {as_id(id_): str(name) for id_, name in about["classes"].items()}
    marks = []
    for feature in features:
        measured, plane = feature.properties["measurements"], _plane(feature, image)
        class_id, id_ = (as_id(measured[f"{kind} id"]) for kind in ("Class", "Object"))
        if class_id and names and class_id not in names:
            raise JslError(f"The file does not list class {class_id}, which {feature.title} has.")
        marks += [
            Mark(figure, class_id, id_, plane, feature.title)
            for figure in _figures(feature.geometry)
        ]
    return drawn(marks, image, names, zero_among(names))


def _features(node: Any) -> Iterator[_Feature]:
    """Every feature that should have a shape, children included."""
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for child in node if isinstance(node, list) else node["features"]:
            yield from _features(child)
        return
    properties = node.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or node.get("id")
    if kind not in _FRAMES:
        id_ = str(node.get("id") or "")  # Older versions of QuPath give the kind in its place.
        id_ = "" if id_.startswith("Path") else id_
        yield _Feature(node["geometry"] or {}, properties, kind in _DETECTIONS, id_)
    yield from _features(properties.get("childObjects") or properties.get("children") or [])


def _plane(feature: _Feature, image: Stack) -> tuple[int, ...]:
    at = {axis.upper(): int(i) for axis, i in (feature.geometry.get("plane") or {}).items()}
    if any(at.get(axis) for axis in "ZT" if axis not in image.plane_axes):
        raise JslError(
            f"A shape lies at z = {at.get('Z', 0)}, t = {at.get('T', 0)}, outside the image."
        )
    return tuple(at.get(axis, 0) for axis in image.plane_axes)


def _figures(geometry: dict[str, Any]) -> list[Shape]:
    if not geometry:
        return [Degenerate(NO_POINTS)]
    kind = geometry["type"]
    if kind == "GeometryCollection":
        return [figure for part in geometry["geometries"] for figure in _figures(part)]
    parts = geometry["coordinates"] if kind.startswith("Multi") else [geometry["coordinates"]]
    if not (parts := [part for part in parts if len(part)]):
        return [Degenerate(NO_POINTS)]
    match kind.removeprefix("Multi"):
        case "Polygon":
            return [area(rings) for rings in parts]
        case "LineString":
            return [Sketch("line", points) for points in parts]
        case "Point":
            return [Sketch("point", [point]) for point in parts]
    raise JslError(f"GeoJSON has no geometry of the type {kind!r}.")
