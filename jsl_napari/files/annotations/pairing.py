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

from jsl_napari.backend.core.errors import JslError, Notify, first_few
from jsl_napari.files.access import read_bytes, read_json, reading
from jsl_napari.files.annotations import ilastik, labkit, stanford
from jsl_napari.files.annotations.annotation import Annotation
from jsl_napari.files.annotations.archives import read_gzipped_json, read_zip
from jsl_napari.files.annotations.coco import Coco, is_coco
from jsl_napari.files.annotations.geojson import JSON as JSON
from jsl_napari.files.annotations.geojson import is_geojson, read_geojson
from jsl_napari.files.annotations.imagej import read_rois
from jsl_napari.files.annotations.instance_images import CELLPOSE, cellpose_stem, read_masks
from jsl_napari.files.annotations.label_images import read_label_image
from jsl_napari.files.annotations.labelme import read_labelme
from jsl_napari.files.folders import (
    METHOD_FILE,
    VOC_CLASSES,
    entries,
    is_folder,
    is_image,
    once_each,
    stem,
)
from jsl_napari.files.images.opening import images_in
from jsl_napari.files.label_files import PLANE_SUFFIX
from jsl_napari.files.metadata import KEY, blank_image
from jsl_napari.files.scenes import file_of, flattened, holder_and_scene
from jsl_napari.files.stack import Stack

_JSON_KIND = "labelme, COCO, GeoJSON or Labkit"
_ROI_SET = re.compile(r"[-_.]?roiset$|[-_.]rois?$", re.IGNORECASE)
_NONE, _LABEL_IMAGE, _OUTLINES, _MASK_FOLDER, _STANFORD = -1, 0, 1, 2, 3
_CELLPOSE, _PLANE_FILES, _JPEG = 6, 8, 9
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
        document = (read_gzipped_json if path.suffix.lower() == ".gz" else read_json)(stream)
        return _from_json(document, image, name or flattened(image.path or Path()).name)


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
    if labkit.is_labkit(document):
        return labkit.read_labkit(document, image)
    raise JslError(f"This JSON is not {_JSON_KIND}.")


def _json_stem(path: Path, stems: Set[str]) -> tuple[str, int]:
    """`a.json`, `a.tif.json` and `a.tif.geojson.gz` all label `a.tif`."""
    name = Path(path.name[: -len(_suffix(path))] + ".json")
    return stem(name) if stem(name) in stems else stem(Path(name.stem)), _OUTLINES


def _read_roi(path: Path, image: Stack, _: str) -> Annotation:
    with reading(path, "an ImageJ ROI") as stream:
        return read_rois([("", read_bytes(stream))], image, ())


def _read_zip(path: Path, image: Stack, _: str) -> Annotation:
    with reading(path, "a zip of ImageJ's ROIs or of GeoJSON") as stream:
        return read_zip(stream, image)


def _roi_stem(path: Path, stems: Set[str]) -> tuple[str, int]:
    """`a.zip`, `a.tif.zip`, `a_RoiSet.zip` and `a_rois.zip` all label `a.tif`."""
    names = _json_stem(path, stems)[0], _ROI_SET.sub("", path.stem)
    return next((name for name in names if name in stems), names[1]), _OUTLINES


def _read_stanford(path: Path, image: Stack, _: str) -> Annotation:
    with reading(path, stanford.KIND):
        return stanford.read_stanford(path, image)


def _stanford_stem(path: Path, _: Set[str]) -> tuple[str, int]:
    """`a.regions.txt` labels `a.jpg`. Other text files label nothing."""
    if (content := Path(path.stem).suffix.lower()) not in stanford.CLASSES:
        return path.name, _NONE
    return Path(path.stem).stem, _STANFORD + list(stanford.CLASSES).index(content)


_GZIPPED, _ZIPPED = (tuple(suffix + end for suffix in JSON) for end in (".gz", ".zip"))
FORMATS = {
    **dict.fromkeys((*JSON, *_GZIPPED, labkit.SUFFIX), Format(_read_json, _json_stem)),
    **dict.fromkeys((*_ZIPPED, ".zip"), Format(_read_zip, _roi_stem)),
    ".roi": Format(_read_roi, _roi_stem),
    ".txt": Format(_read_stanford, _stanford_stem),
    ilastik.SUFFIX: Format(ilastik.read_ilastik, lambda path, _: (path.name, _NONE)),
}
"""By suffix. Any other file is a label image, and a folder holds one mask for each object.

A COCO file and an ilastik project label several images, whatever their own names.
"""
SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".nii", ".nii.gz", ".mrc", ".h5", *FORMATS)
"""What a file dialog offers as annotations."""


def _suffix(path: Path) -> str:
    """The key of `FORMATS` that a file's name ends in, or else ""."""
    return next((suffix for suffix in FORMATS if path.name.lower().endswith(suffix)), "")


def read_annotation(path: Path, image: Stack, name: str = "") -> Annotation:
    """Read a file of any format, or a folder of masks. `name` picks the image among several."""
    if is_folder(path):
        found = read_masks(path, image)
    elif known := FORMATS.get(_suffix(path)):
        found = known.read(path, image, name)
    elif labkit.label_sets_of(path).is_file():
        found = labkit.read_labkit_image(path, image)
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
    lane: ilastik.Lane | None = None

    def axes_of(self, image: Path) -> str | None:
        """The axes of the image's file, where the annotation knows them."""
        return self.lane.axes_of(image) if self.lane else None

    def read(self, image: Stack, name: str) -> Annotation:
        if self.lane is not None:
            return self.lane.annotation(image).from_file(self.path)
        if self.coco is None:
            return read_annotation(self.path, image, name)
        with _reading_json(self.path):
            return self.coco.annotation(name, image).from_file(self.path)


def pair(images: Sequence[Path], others: Path, notify: Notify) -> dict[Path, AnnotationFile]:
    """Find the annotation of each image that has one, by stem.

    `others` is a folder of annotations, or one file. `notify` is told what is left out.
    """
    if not file_of(others).exists():
        raise JslError(f"{others}: No such file or folder.")
    if is_folder(others / VOC_CLASSES):
        others /= VOC_CLASSES
    named = {stem(image) for image in images}
    masks = {i for i in images if stem(i).endswith(CELLPOSE) and cellpose_stem(stem(i)) in named}
    images = [image for image in images if image not in masks]  # Cellpose keeps both in one folder.
    stems = {stem(image): image for image in images}
    own = {image.resolve() for image in images}
    listed = entries(others) if is_folder(others) else [others]
    if any(flattened(image) != image for image in images):  # Their labels may be scenes too.
        listed = [own for e in listed for own in (images_in(e) if is_image(e) else [e])]
    if not (listed := [entry for entry in listed if entry.resolve() not in own]):
        raise JslError(
            f"{others}: There are no labels here. Images and label images lie in different folders."
        )
    found: defaultdict[str, list[tuple[int, AnnotationFile]]] = defaultdict(list)
    ranked = {entry: _stem_and_rank(entry, stems.keys()) for entry in listed}
    if not is_folder(others):
        ranked |= _by_scene(listed, images)
    lacking = stems.keys() - {name for name, rank in ranked.values() if _NONE < rank < _CELLPOSE}
    for entry, (name, rank) in ranked.items():
        if lacking and name not in stems and (coco := _coco(entry)):
            for name in coco.images:
                found[name].append((rank, AnnotationFile(entry, coco)))
        elif lacking and ilastik.is_ilastik(entry):
            for name, lane in _painted_lanes(entry, images, None if entry == others else notify):
                found[name].append((_OUTLINES, AnnotationFile(entry, lane=lane)))
        elif rank != _NONE:
            found[name].append((rank, AnnotationFile(entry)))
    pairs = {image: _best(found[name]) for name, image in stems.items() if name in found}
    if not pairs and len(images) == 1 and _stands_for(others, images[0]):
        return {images[0]: AnnotationFile(others)}
    if not pairs and ilastik.is_ilastik(others):
        raise JslError(
            f"{others}: Its strokes lie on {first_few([*found])}, and on no other image."
        )
    if not pairs:
        raise JslError(
            f"Nothing in {others} has the stem of an image. "
            f"The labels of {flattened(images[0]).name} would be {stem(images[0])}.png."
        )
    each = once_each([*pairs, *images]) if len(pairs) < len(images) else []
    if alone := [flattened(image).name for image in each if image not in pairs]:
        notify(f"Leaving out what has no labels: {first_few(alone)}.")
    strays = {name: sources[0][1] for name, sources in found.items() if name not in stems}
    if alone := [name if own.coco or own.lane else own.path.name for name, own in strays.items()]:
        notify(f"Leaving out the labels that have no image: {first_few(alone)}.")
    return pairs


def images_of_ilastik(project: Path, notify: Notify) -> dict[Path, AnnotationFile]:
    """The images of an ilastik project that have strokes, as `pair` gives them."""
    lanes = ilastik.read_lanes(project)
    if alone := [lane.name for lane in lanes if not lane.painted]:
        notify(f"Leaving out what has no labels: {first_few(alone)}.")
    found = defaultdict(list)
    for lane in lanes:
        if lane.painted:
            found[lane.locate()].append(AnnotationFile(project, lane=lane))
    if twice := [image.name for image, own in found.items() if own[1:]]:
        raise JslError(
            f"{project}: It has {first_few(twice)} twice. Remove one of them in ilastik."
        )
    return {image: own[0] for image, own in found.items()}


def _painted_lanes(
    project: Path, images: Sequence[Path], notify: Notify | None
) -> list[tuple[str, ilastik.Lane]]:
    """The lanes with strokes, each with the stem of its image, or else with its own name.

    With `notify`, a project that cannot be read is only left out.
    """
    try:
        lanes = ilastik.read_lanes(project)
    except JslError as error:
        if notify is None:
            raise
        notify(f"Leaving out {error}")
        return []
    stems = {lane: stem(image) for image in images if (lane := ilastik.lane_of(lanes, image))}
    strays = {lane: f"{lane.name} (lane {lane.number + 1})" for lane in lanes}
    return [(name, lane) for lane, name in (strays | stems).items() if lane.painted]


def _stem_and_rank(entry: Path, stems: Set[str]) -> tuple[str, int]:
    """The stem of the image that a folder's entry labels, and its rank."""
    suffix = entry.suffix.lower()
    if is_folder(entry):
        return entry.name, _MASK_FOLDER if entry.name in stems else _NONE
    if is_image(entry) and stem(entry) not in stems and cellpose_stem(stem(entry)) in stems:
        return cellpose_stem(stem(entry)), _CELLPOSE + stem(entry).endswith(CELLPOSE[0])
    if is_image(entry) and stem(entry) not in stems and (name := _stack_of(stem(entry), stems)):
        # The first plane's file stands for them all.
        first = not re.search("[1-9]", stem(entry).removeprefix(name))
        return name, _PLANE_FILES if first else _NONE
    if is_image(entry):  # A JPEG beside an annotation is a copy of its image.
        return stem(entry), _JPEG if suffix in (".jpg", ".jpeg") else _LABEL_IMAGE
    if entry.name == METHOD_FILE and entry.stem not in stems:
        return entry.name, _NONE
    known = FORMATS.get(_suffix(entry))
    return known.stem_and_rank(entry, stems) if known else (entry.name, _NONE)


def _by_scene(labels: Sequence[Path], images: Sequence[Path]) -> dict[Path, tuple[str, int]]:
    """If the images are the scenes of one file, the stem and rank of labels by their scenes."""
    scenes = {holder_and_scene(image)[1]: stem(image) for image in images}
    if len({holder_and_scene(image)[0] for image in images}) > 1:
        return {}
    named = ((entry, holder_and_scene(entry)[1]) for entry in labels)
    return {entry: (scenes[own], _LABEL_IMAGE) for entry, own in named if own and own in scenes}


def _stack_of(name: str, stems: Set[str]) -> str:
    """The stem of the image that a plane's file such as `a_t0_z07` is named after, or else ""."""
    while name not in stems and PLANE_SUFFIX.search(name):
        name = name.rpartition("_")[0]
    return name if name in stems else ""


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
