"""GeoJSON as QuPath writes it, from version 0.2 on: features in pixels of the full image."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from jsl_napari.backend.core.errors import JslError, first_few
from jsl_napari.files.annotations.annotation import OBJECT, Annotation, zero_among
from jsl_napari.files.annotations.shapes import (
    NO_POINTS,
    Area,
    Degenerate,
    LabelledShape,
    PillowShape,
    Shape,
    area,
    as_id,
    check_inside,
    large_first,
    rasterise,
)
from jsl_napari.files.class_list import tidy_name
from jsl_napari.files.label_files import check_fit
from jsl_napari.files.metadata import KEY
from jsl_napari.files.stack import Stack

JSON = (".json", ".geojson")
_DETECTIONS = ("detection", "cell", "PathDetectionObject", "PathCellObject")
"""QuPath's types of object that are detections, in its newer and older spellings."""
_CONTAINERS = ("root", "tmaCore", "tma_core", "PathRootObject", "TMACoreObject")
"""QuPath's types of object that only hold others, and label nothing."""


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
        return tidy_name(_class_name(self.properties.get("classification") or ""))


def _class_name(given: Any) -> str:
    """A classification in full, such as "Tumor: Positive".

    Newer versions of QuPath list the parts of a derived class, and older ones nest its parent.
    """
    if not isinstance(given, dict):
        return ": ".join(given) if isinstance(given, list) else given
    name = _class_name(given.get("name") or given.get("names") or "")
    parent = _class_name(given.get("parentClass") or "")
    return name if not parent or name.startswith(f"{parent}: ") else f"{parent}: {name}"


def read_geojson(document: Any, image: Stack) -> Annotation:
    """Read the features as an annotation of `image`.

    Classes are QuPath's classifications or, in a file that has none, the features' names. The
    objects are the detections or, in a file that has none, all the areas.
    """
    features = [replace(own, number=number) for number, own in enumerate(_features(document), 1)]
    if isinstance(document, dict) and KEY in document:
        return _read_ours(document[KEY], features, image)
    first: dict[str, _Feature] = {}
    repeats = [f.title for f in features if f.id and first.setdefault(f.id, f) is not f]
    notices = [f"An earlier feature has the same id as {first_few(repeats)}. All are read."] * bool(
        repeats
    )
    # QuPath's "Region*" marks where to look, as does a shape without a class among those with one.
    features = [feature for feature in features if feature.classification != "Region*"]
    outlined = [feature for feature in features if feature.geometry]
    if any(feature.classification for feature in outlined):
        named = [(f, f.classification) for f in features if f.classification]
    else:
        kept = [feature for feature in features if feature.detection] or features
        named = [(f, tidy_name(f.properties.get("name") or "") or OBJECT) for f in kept]
    detected = any(feature.detection for feature, _ in named)
    labelled = [
        LabelledShape(
            shape,
            name,
            id_ * (isinstance(shape, Area) and f.detection == detected),
            _plane(f, image),
            f.title,
        )
        for id_, (f, name) in enumerate(named, 1)
        for shape in _shapes(f.geometry)
    ]
    check_inside(labelled, image)
    return rasterise(large_first(labelled), image, notices=notices)


def _read_ours(about: dict[str, Any], features: list[_Feature], image: Stack) -> Annotation:
    """Read our own export, which also holds the ids of classes and objects."""
    check_fit(tuple(about["shape"]), (*image.planes, *image.shape))
    names = {as_id(id_): str(name) for id_, name in about["classes"].items()}
    labelled = []
    for feature in features:
        measured, plane = feature.properties["measurements"], _plane(feature, image)
        class_id, id_ = (as_id(measured[f"{kind} id"]) for kind in ("Class", "Object"))
        if class_id and names and class_id not in names:
            raise JslError(f"The file does not list class {class_id}, which {feature.title} has.")
        labelled += [
            LabelledShape(shape, class_id, id_, plane, feature.title)
            for shape in _shapes(feature.geometry)
        ]
    return rasterise(labelled, image, names, zero_among(names))


def _features(node: Any) -> Iterator[_Feature]:
    """Every feature that should have a shape, children included."""
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for child in node if isinstance(node, list) else node["features"]:
            yield from _features(child)
        return
    properties = node.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or node.get("id")
    if kind not in _CONTAINERS:
        id_ = str(node.get("id") or "")  # Older versions of QuPath give the kind in its place.
        id_ = "" if id_.startswith("Path") else id_
        yield _Feature(node["geometry"] or {}, properties, kind in _DETECTIONS, id_)
    yield from _features(properties.get("childObjects") or properties.get("children") or [])


def _plane(feature: _Feature, image: Stack) -> tuple[int, ...]:
    """The index of the plane that a feature lies on."""
    at = {axis.upper(): int(i) for axis, i in (feature.geometry.get("plane") or {}).items()}
    if any(at.get(axis) for axis in "ZT" if axis not in image.plane_axes):
        raise JslError(
            f"A shape lies at z = {at.get('Z', 0)}, t = {at.get('T', 0)}, outside the image."
        )
    return tuple(at.get(axis, 0) for axis in image.plane_axes)


def _shapes(geometry: dict[str, Any]) -> list[Shape]:
    if not geometry:
        return [Degenerate(NO_POINTS)]
    kind = geometry["type"]
    if kind == "GeometryCollection":
        return [shape for part in geometry["geometries"] for shape in _shapes(part)]
    parts = geometry["coordinates"] if kind.startswith("Multi") else [geometry["coordinates"]]
    if not (parts := [part for part in parts if len(part)]):
        return [Degenerate(NO_POINTS)]
    match kind.removeprefix("Multi"):
        case "Polygon":
            return [area(rings) for rings in parts]
        case "LineString":
            return [PillowShape("line", points) for points in parts]
        case "Point":
            return [PillowShape("point", [point]) for point in parts]
    raise JslError(f"GeoJSON has no geometry of the type {kind!r}.")
