"""Finding the annotation file of each image, and reading it with the reader for its format.

`FORMATS` holds both for each format: how its files are named after their images, and its reader.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import read_json, reading
from jsl_napari.files.annotations import stanford
from jsl_napari.files.annotations.annotation import Annotation, first_few
from jsl_napari.files.annotations.coco import Coco, is_coco
from jsl_napari.files.annotations.geojson import is_geojson, read_geojson
from jsl_napari.files.annotations.imagej import read_rois
from jsl_napari.files.annotations.instance_images import CELLPOSE, cellpose_stem, read_masks
from jsl_napari.files.annotations.label_images import read_label_image
from jsl_napari.files.annotations.labelme import read_labelme
from jsl_napari.files.folders import VOC_CLASSES, entries, is_folder, is_image, stem
from jsl_napari.files.metadata import KEY, blank_image
from jsl_napari.files.stack import Stack

_JSON_KIND = "labelme, COCO or GeoJSON"
_ROI_SET = re.compile(r"[-_.]?roiset$|[-_.]rois?$", re.IGNORECASE)
JSON = (".json", ".geojson")
_NONE, _LABEL_IMAGE, _OUTLINES, _MASK_FOLDER, _STANFORD, _CELLPOSE, _JPEG = -1, 0, 1, 2, 3, 6, 9
"""Ranks. Where an image has several annotations, the lowest wins, and `_NONE` is no annotation.

Stanford's three kinds of file and Cellpose's two take the ranks that follow their first.
"""


@dataclass(frozen=True)
class Format:
    """A format of annotation that is known by its suffix."""

    read: Callable[[Path, Stack, str], Annotation]
    """From the file, its image and that image's file name, which may be empty."""
    stem_and_rank: Callable[[Path, Set[str]], tuple[str, int]]
    """From the file and the stems of all the images, the stem that it labels and its rank."""


def _read_json(path: Path, image: Stack, name: str) -> Annotation:
    with _reading_json(path) as stream:
        return _from_json(read_json(stream), image, name or (image.path or Path()).name)


@contextmanager
def _reading_json(path: Path) -> Iterator[BinaryIO]:
    """Open a JSON annotation. A `KeyError` raised inside is reported as a missing key."""
    with reading(path, _JSON_KIND) as stream:
        try:
            yield stream
        except KeyError as error:
            raise JslError(f"The file is damaged: an entry lacks {error}.") from error


def _from_json(document: Any, image: Stack, name: str) -> Annotation:
    """Read a JSON document with the reader for its dialect."""
    if is_coco(document):
        return Coco(document).annotation(name, image)
    if is_geojson(document):
        return read_geojson(document, image)
    if isinstance(document, dict) and "shapes" in document:
        return read_labelme(document, image, name)
    raise JslError(f"This JSON is not {_JSON_KIND}.")


def _json_stem(path: Path, stems: Set[str]) -> tuple[str, int]:
    """`a.json` and `a.tif.json` both label `a.tif`."""
    return stem(path) if stem(path) in stems else stem(Path(path.stem)), _OUTLINES


def _read_rois(path: Path, image: Stack, _: str) -> Annotation:
    with reading(path, "an ImageJ ROI or a zip of them") as stream:
        return read_rois(path, stream, image)


def _roi_stem(path: Path, stems: Set[str]) -> tuple[str, int]:
    """`a.zip`, `a_RoiSet.zip` and `a_rois.zip` all label `a.tif`."""
    return stem(path) if stem(path) in stems else _ROI_SET.sub("", path.stem), _OUTLINES


def _read_stanford(path: Path, image: Stack, _: str) -> Annotation:
    with reading(path, stanford.KIND):
        return stanford.read_stanford(path, image)


def _stanford_stem(path: Path, _: Set[str]) -> tuple[str, int]:
    """`a.regions.txt` labels `a.jpg`. Other text files label nothing."""
    if (inner := Path(path.stem)).suffix not in stanford.CLASSES:
        return path.name, _NONE
    return inner.stem, _STANFORD + list(stanford.CLASSES).index(inner.suffix)


FORMATS = {
    **dict.fromkeys(JSON, Format(_read_json, _json_stem)),
    **dict.fromkeys((".roi", ".zip"), Format(_read_rois, _roi_stem)),
    ".txt": Format(_read_stanford, _stanford_stem),
}
"""By suffix. Any other file is a label image, and a folder holds one mask for each object."""
SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", *FORMATS)
"""What a file dialog offers as annotations."""


def read_annotation(path: Path, image: Stack, name: str = "") -> Annotation:
    """Read a file of any format, or a folder of masks. `name` picks the image in a COCO file."""
    if is_folder(path):
        found = read_masks(path, image)
    elif known := FORMATS.get(path.suffix.lower()):
        found = known.read(path, image, name)
    else:
        found = read_label_image(path, image)
    return found.from_file(path)


def read_export(path: Path) -> Annotation:
    """Read our COCO or GeoJSON without its image, whose size and scale it states."""
    with _reading_json(path) as stream:
        document = read_json(stream)
        if is_coco(document) and len(Coco(document).images) > 1:
            raise JslError(
                "The file labels several images. Open one, and import it in the JSL dock."
            )
        owner = document["images"][0] if is_coco(document) else document
        if KEY not in owner:
            raise JslError("The file needs its image. Open that, and import it in the JSL dock.")
        return _from_json(document, blank_image(owner[KEY]), "")


@dataclass(frozen=True)
class AnnotationFile:
    """Where an image's annotation lies. A COCO file is parsed once for all its images."""

    path: Path
    coco: Coco | None = None

    def read(self, image: Stack, name: str) -> Annotation:
        if self.coco is None:
            return read_annotation(self.path, image, name)
        with _reading_json(self.path):
            return self.coco.annotation(name, image).from_file(self.path)


def pair(
    images: Sequence[Path], others: Path, notify: Callable[[str], object]
) -> dict[Path, AnnotationFile]:
    """Find the annotation of each image that has one, by stem.

    `others` is a folder of annotations, or one file. `notify` is told what is left out.
    """
    if not others.exists():
        raise JslError(f"{others}: No such file or folder.")
    if is_folder(others / VOC_CLASSES):
        others /= VOC_CLASSES
    named = {stem(image) for image in images}
    masks = {i for i in images if stem(i).endswith(CELLPOSE) and cellpose_stem(stem(i)) in named}
    images = [image for image in images if image not in masks]  # Cellpose keeps both in one folder.
    stems = {stem(image): image for image in images}
    own = {image.resolve() for image in images}
    listed = entries(others) if is_folder(others) else [others]
    if not (listed := [entry for entry in listed if entry.resolve() not in own]):
        raise JslError(
            f"{others}: There are no labels here. Images and label images lie in different folders."
        )
    found: defaultdict[str, list[tuple[int, AnnotationFile]]] = defaultdict(list)
    ranked = {entry: _stem_and_rank(entry, stems.keys()) for entry in listed}
    lacking = stems.keys() - {name for name, rank in ranked.values() if _NONE < rank < _CELLPOSE}
    for entry, (name, rank) in ranked.items():
        if lacking and name not in stems and (coco := _coco(entry)):
            for name in coco.images:
                found[name].append((rank, AnnotationFile(entry, coco)))
        elif rank != _NONE:
            found[name].append((rank, AnnotationFile(entry)))
    pairs = {image: _best(found[name]) for name, image in stems.items() if name in found}
    if not pairs and len(images) == 1 and _stands_for(others, images[0]):
        return {images[0]: AnnotationFile(others)}
    if not pairs:
        raise JslError(
            f"Nothing in {others} has the stem of an image. "
            f"The labels of {images[0].name} would be {stem(images[0])}.png."
        )
    if alone := [image.name for image in images if image not in pairs]:
        notify(f"Leaving out what has no labels: {first_few(alone)}.")
    strays = {name: sources[0][1] for name, sources in found.items() if name not in stems}
    if alone := [name if source.coco else source.path.name for name, source in strays.items()]:
        notify(f"Leaving out the labels that have no image: {first_few(alone)}.")
    return pairs


def _stem_and_rank(entry: Path, stems: Set[str]) -> tuple[str, int]:
    """The stem of the image that a folder's entry labels, and its rank."""
    suffix = entry.suffix.lower()
    if is_folder(entry):
        return entry.name, _MASK_FOLDER if entry.name in stems else _NONE
    if is_image(entry) and stem(entry) not in stems and cellpose_stem(stem(entry)) in stems:
        return cellpose_stem(stem(entry)), _CELLPOSE + stem(entry).endswith(CELLPOSE[0])
    if is_image(entry):  # A JPEG beside an annotation is a copy of its image.
        return stem(entry), _JPEG if suffix in (".jpg", ".jpeg") else _LABEL_IMAGE
    return FORMATS[suffix].stem_and_rank(entry, stems) if suffix in FORMATS else (entry.name, _NONE)


def _best(ranked: list[tuple[int, AnnotationFile]]) -> AnnotationFile:
    """The annotation of the lowest rank. A tie is an error."""
    best = min(rank for rank, _ in ranked)
    first, *rivals = (source for rank, source in ranked if rank == best)
    if rivals:
        raise JslError(f"{first.path} and {rivals[0].path} label the same image. Keep one of them.")
    return first


def _coco(entry: Path) -> Coco | None:
    """The entry as a COCO file; None if it is anything else."""
    if entry.suffix.lower() != ".json" or entry.is_dir():
        return None
    with _reading_json(entry) as stream:
        return Coco(document) if is_coco(document := read_json(stream)) else None


def _stands_for(others: Path, image: Path) -> bool:
    """Whether this is one file, whatever its name, or the folder of masks of that image."""
    folder = others.absolute()
    named = folder.parent.name if folder.name == "masks" else folder.name
    return not is_folder(others) or named == stem(image)
