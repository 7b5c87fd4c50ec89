"""The kinds of output. Flags, menus and the names of files all derive from this table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """`layers` of the result are needed to write it. Without a `suffix`, it is a PNG or a TIFF."""

    title: str
    help: str
    layers: tuple[str, ...]
    suffix: str = ""


_OBJECTS = "labels", "instances", "confidence"

KINDS = {
    "labels": Kind("Labels", "The class id of each pixel", ("labels",)),
    "instances": Kind("Objects", "The object id of each pixel", ("instances",)),
    "probabilities": Kind("Probabilities", "Each class's probability", ("probabilities",), ".tif"),
    "uncertainty": Kind("Uncertainty", "The model's doubt, from 0 to 1", ("uncertainty",), ".tif"),
    "overlays": Kind("Overlays", "The image with its labels in colour", ("labels",)),
    "table": Kind("Table of objects", "A row of measures for each object", _OBJECTS, ".csv"),
    "coco": Kind("COCO", "Objects and regions as COCO annotations", _OBJECTS, ".json"),
    "geojson": Kind("GeoJSON", "Outlines that QuPath opens", _OBJECTS, ".geojson"),
    "voc": Kind("PASCAL VOC", "Class and object images as in VOC", ("labels", "instances")),
    "detections": Kind("Detections", "Scored boxes from the beliefs", ("detections",), ".json"),
}
