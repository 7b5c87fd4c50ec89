"""What a user chooses for a batch: how images are labelled, and which kinds of output are written.

Each is declared here once. Flags, keywords, menus and the names of files derive from it.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from jsl_napari.backend.core.errors import JslError

Stage = Literal["brf", "jsl"]
STAGE = "brf: the beliefs alone. jsl: the whole model."
_LEAST_TILE = 64
"""The smallest side of a chunk. One of this size already spends most of its work on its margin."""


def option(default: Any, text: str, metavar: str | None = None) -> Any:
    """A field of a dataclass, from which the command line makes a flag with that help."""
    return field(default=default, metadata={"help": text, "metavar": metavar})


@dataclass(frozen=True)
class Options:
    """How a batch labels. `stage`, `tile` and `planes` bear on the labels, and no other does."""

    stage: Stage = field(default="jsl", metadata={"help": STAGE})
    scheduler: str | None = option(None, "Label on this Dask scheduler's workers.", "ADDRESS")
    memory: float = option(
        2.0, "Memory for the chunks in progress. More keeps more cores busy.", "GB"
    )
    tile: int | None = option(None, "The side of the chunks of a large image or volume.", "PIXELS")
    planes: bool = option(False, "Label a Z stack plane by plane, even with a 3D model.")

    def __post_init__(self) -> None:
        if self.stage not in get_args(Stage):
            raise JslError(f"The stage must be brf or jsl, not {self.stage!r}.")
        if self.scheduler is not None and not (isinstance(self.scheduler, str) and self.scheduler):
            raise JslError("The scheduler must be an address, such as tcp://127.0.0.1:8786.")
        if not self.memory > 0:
            raise JslError(f"memory must be more than 0 GB, not {self.memory}.")
        if self.tile is not None and self.tile < _LEAST_TILE:
            raise JslError(f"tile must be at least {_LEAST_TILE} pixels, not {self.tile}.")


@dataclass(frozen=True)
class Kind:
    """A kind of output, with its `title` in menus and the `help` of its flag.

    These `layers` of the result are needed to write it. Without a `suffix`, it is a PNG or a TIFF.
    """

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
    "summary": Kind(
        "Summary",
        "The count, area and fraction of each class, in each image",
        ("labels", "instances"),
        ".csv",
    ),
    "coco": Kind("COCO", "Objects and regions as COCO annotations", _OBJECTS, ".json"),
    "coco_polygons": Kind(
        "COCO polygons", "The same, with a polygon for each object", _OBJECTS, ".json"
    ),
    "geojson": Kind("GeoJSON", "Outlines that QuPath opens", _OBJECTS, ".geojson"),
    "voc": Kind("PASCAL VOC", "Class and object images as in VOC", ("labels", "instances")),
    "zarr": Kind(
        "OME-Zarr",
        "A multiscale OME-Zarr of the image, with its labels and objects",
        ("labels", "instances"),
        ".ome.zarr",
    ),
    "nifti": Kind("NIfTI", "The labels as NIfTI, with the image's affine", ("labels",), ".nii.gz"),
    "detections": Kind("Detections", "Scored boxes from the beliefs", ("detections",), ".json"),
}
