"""One reader for every format of annotation."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from jsl_napari.backend.errors import JslError
from jsl_napari.files.access import reading
from jsl_napari.files.annotations import stanford
from jsl_napari.files.annotations.annotation import Annotation
from jsl_napari.files.annotations.coco import Coco, is_coco
from jsl_napari.files.annotations.geojson import is_geojson, read_geojson
from jsl_napari.files.annotations.imagej import read_rois
from jsl_napari.files.annotations.label_images import read_label_image
from jsl_napari.files.annotations.labelme import read_labelme
from jsl_napari.files.annotations.masks import read_masks
from jsl_napari.files.documents import read_json
from jsl_napari.files.exports.frame import blank
from jsl_napari.files.folders import is_folder
from jsl_napari.files.note import KEY
from jsl_napari.files.stack import Stack

JSON, ROIS = (".json", ".geojson"), (".roi", ".zip")
SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", *JSON, *ROIS, ".txt")
_JSON_KIND = "labelme, COCO or GeoJSON"


def read_annotation(path: Path, image: Stack, name: str = "") -> Annotation:
    """Read a file of any format, or a folder of masks. `name` picks the image in a COCO file."""
    return _read(path, image, name).from_file(path)


def _read(path: Path, image: Stack, name: str) -> Annotation:
    suffix = path.suffix.lower()
    if is_folder(path):
        return read_masks(path, image)
    if suffix in JSON:
        with reading_json(path) as stream:
            return _from_json(read_json(stream), image, name or (image.path or Path()).name)
    if suffix in ROIS:
        with reading(path, "an ImageJ ROI or a zip of them") as stream:
            return read_rois(path, stream, image)
    if suffix == ".txt":
        with reading(path, stanford.KIND):
            return stanford.read_stanford(path, image)
    return read_label_image(path, image)


def read_export(path: Path) -> Annotation:
    """Read our COCO or GeoJSON without its image, whose size and scale it states."""
    with reading_json(path) as stream:
        document = read_json(stream)
        if is_coco(document) and len(Coco(document).images) > 1:
            raise JslError(
                "The file labels several images. Open one, and import it in the JSL dock."
            )
        owner = document["images"][0] if is_coco(document) else document
        if KEY not in owner:
            raise JslError("The file needs its image. Open that, and import it in the JSL dock.")
        return _from_json(document, blank(owner[KEY]), "")


@contextmanager
def reading_json(path: Path) -> Iterator[BinaryIO]:
    """Open a JSON annotation. A key that is missed inside is named."""
    with reading(path, _JSON_KIND) as stream:
        try:
            yield stream
        except KeyError as error:
            raise JslError(f"The file is damaged: an entry lacks {error}.") from error


def _from_json(document: Any, image: Stack, name: str) -> Annotation:
    if is_coco(document):
        return Coco(document).annotation(name, image)
    if is_geojson(document):
        return read_geojson(document, image)
    if isinstance(document, dict) and "shapes" in document:
        return read_labelme(document, image, name)
    raise JslError(f"This JSON is not {_JSON_KIND}.")
