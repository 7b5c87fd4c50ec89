"""Finding the annotation of each image, in a folder or in one file.

One reader for every format of annotation.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files import class_list as voc
from jsl_napari.files.access import read_json, reading
from jsl_napari.files.annotations import label_images as stanford
from jsl_napari.files.annotations.annotation import Annotation, some
from jsl_napari.files.annotations.coco import Coco, is_coco
from jsl_napari.files.annotations.geojson import is_geojson, read_geojson
from jsl_napari.files.annotations.imagej import read_rois
from jsl_napari.files.annotations.instance_images import CELLPOSE, cellpose_stem, read_masks
from jsl_napari.files.annotations.label_images import read_label_image
from jsl_napari.files.annotations.labelme import read_labelme
from jsl_napari.files.exports.legend import blank
from jsl_napari.files.folders import entries, is_folder, is_image, stem
from jsl_napari.files.scale import KEY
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


_MASKS, _COPY = 6, 9
"""The ranks of a mask that is named as Cellpose does, and of a JPEG."""
_ROI_SET = re.compile(r"[-_.]?roiset$|[-_.]rois?$", re.IGNORECASE)


@dataclass(frozen=True)
class AnnotationFile:
    """Where an image's annotation lies. A COCO file is parsed once for all its images."""

    path: Path
    coco: Coco | None = None

    def read(self, image: Stack, name: str) -> Annotation:
        if self.coco is None:
            return read_annotation(self.path, image, name)
        with reading_json(self.path):
            return self.coco.annotation(name, image).from_file(self.path)


def pair(
    images: Sequence[Path], others: Path, notify: Callable[[str], object]
) -> dict[Path, AnnotationFile]:
    """The annotation among `others` of each image that has one, by stem."""
    if not others.exists():
        raise JslError(f"{others}: No such file or folder.")
    if is_folder(others / voc.CLASSES):
        others /= voc.CLASSES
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
    lacking = stems.keys() - {name for name, rank in ranked.values() if 0 <= rank < _MASKS}
    for entry, (name, rank) in ranked.items():
        if lacking and name not in stems and (coco := _coco(entry)):
            for name in coco.images:
                found[name].append((rank, AnnotationFile(entry, coco)))
        elif rank >= 0:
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
        notify(f"Leaving out what has no labels: {some(alone)}.")
    strays = {name: sources[0][1] for name, sources in found.items() if name not in stems}
    if alone := [name if source.coco else source.path.name for name, source in strays.items()]:
        notify(f"Leaving out the labels that have no image: {some(alone)}.")
    return pairs


def _stem_and_rank(entry: Path, stems: Set[str]) -> tuple[str, int]:
    """The stem that an entry pairs by, and its rank among its like: 0 is best, and -1 is none."""
    suffix, inner = entry.suffix.lower(), Path(entry.stem)
    if is_folder(entry):
        return entry.name, 2 if entry.name in stems else -1
    if is_image(entry) and stem(entry) not in stems and cellpose_stem(stem(entry)) in stems:
        return cellpose_stem(stem(entry)), _MASKS + stem(entry).endswith(CELLPOSE[0])
    if is_image(entry):  # A JPEG beside an annotation is a copy of its image.
        return stem(entry), _COPY if suffix in (".jpg", ".jpeg") else 0
    if suffix in JSON:
        return stem(entry) if stem(entry) in stems else stem(inner), 1
    if suffix in ROIS:
        return stem(entry) if stem(entry) in stems else _ROI_SET.sub("", entry.stem), 1
    if suffix == ".txt" and inner.suffix in stanford.CLASSES:
        return inner.stem, 3 + list(stanford.CLASSES).index(inner.suffix)
    return entry.name, -1


def _best(ranked: list[tuple[int, AnnotationFile]]) -> AnnotationFile:
    best = min(rank for rank, _ in ranked)
    first, *rivals = (source for rank, source in ranked if rank == best)
    if rivals:
        raise JslError(f"{first.path} and {rivals[0].path} label the same image. Keep one of them.")
    return first


def _coco(entry: Path) -> Coco | None:
    if entry.suffix.lower() != ".json" or entry.is_dir():
        return None
    with reading_json(entry) as stream:
        return Coco(document) if is_coco(document := read_json(stream)) else None


def _stands_for(others: Path, image: Path) -> bool:
    """Whether this is one file, whatever its name, or the folder of masks of that image."""
    folder = others.absolute()
    named = folder.parent.name if folder.name == "masks" else folder.name
    return not is_folder(others) or named == stem(image)
