"""Label images in grey, with a palette or in colour, and the lists that name their classes.

The lists are those of PASCAL VOC, labelme, CVAT and CamVid. A colour is an integer, 0xRRGGBB.
"""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from jsl_napari.backend.core.errors import JslError, first_few
from jsl_napari.backend.core.labels import MAX_CLASSES, UNKNOWN
from jsl_napari.files.access import read_lines, reading
from jsl_napari.files.annotations.annotation import (
    Annotation,
    ids_in,
    translated,
    zero_among,
)
from jsl_napari.files.annotations.blends import blended_colours, blended_greys
from jsl_napari.files.annotations.instance_images import CELLPOSE, as_objects, one_blob_each
from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.folders import VOC_CLASSES, VOC_NAMES, VOC_OBJECTS, is_image, stem
from jsl_napari.files.label_files import (
    VOID,
    VOID_COLOUR,
    in_any_case,
    open_label_image,
    open_labels,
    packed,
    voc_palette,
)
from jsl_napari.files.stack import Stack

_BLACK = 0
_COLOUR_LISTS = {
    "labelmap.txt": r"(?P<name>[^:]+):\s*(?P<r>\d+)\s*,\s*(?P<g>\d+)\s*,\s*(?P<b>\d+).*",
    "label_colors.txt": r"(?P<r>\d+)\s+(?P<g>\d+)\s+(?P<b>\d+)\s+(?P<name>.+)",
}
"""The name of CVAT's and of CamVid's list of colours, and the pattern of a line in each."""
K = TypeVar("K")

_PASCAL_NAMES = ("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car",
                 "cat", "chair", "cow", "diningtable", "dog", "horse", "motorbike", "person",
                 "pottedplant", "sheep", "sofa", "train", "tvmonitor")  # fmt: skip
"""The classes of the PASCAL VOC challenge, by index."""


@dataclass(frozen=True)
class ColourList:
    """The id of each colour, and the name of each id."""

    ids: Mapping[int, int]
    names: Mapping[int, str]
    sources: tuple[Path, ...] = ()

    @classmethod
    def unnamed(cls, colours: Set[int]) -> "ColourList":
        """Black is 0, and each other colour is a class that goes by its code."""
        ids = {colour: id_ for id_, colour in enumerate(sorted({_BLACK, *colours}))}
        return cls(ids, {id_: f"#{colour:06x}" for colour, id_ in ids.items() if id_})

    @classmethod
    def of(cls, listed: Mapping[int, str], source: Path) -> "ColourList":
        """Number named colours from 1, or from 0 if the first is the background."""
        ids, names = {_BLACK: 0, int(packed(VOID_COLOUR)): UNKNOWN}, {}
        first = 0 if next(iter(listed.values())).casefold() == "background" else 1
        for id_, (colour, name) in enumerate(listed.items(), first):
            if name.casefold() == "void":
                ids[colour] = UNKNOWN
            else:
                ids[colour], names[id_] = id_, name
        return cls(ids, names, (source,))


def read_label_image(path: Path, image: Stack, coloured: bool = False) -> Annotation:
    """Read a label image as an annotation of `image`.

    With `coloured`, even greys are colours. In a VOC folder, the objects are read too.
    """
    opened, folder = open_label_image(path, image, coloured), path.absolute().parent
    labels, ids, objects = opened.ids, ids_in(opened.ids), None
    in_voc = folder.name == VOC_CLASSES
    listed = _colour_list_near(folder) if opened.coloured or in_voc else None
    names = opened.note.names or (listed.names if listed else {})
    parts = (*opened.files[1:], *(listed.sources if listed else ()))
    if in_voc:
        twin = folder.with_name(VOC_OBJECTS) / path.name
        beside = in_any_case(folder.with_name(VOC_NAMES))
        names, parts = names or _voc_names(path, beside), (*parts, twin, beside)
        objects = open_labels(twin, image) if twin.is_file() else None
    if in_voc and not listed and opened.coloured:
        colours = enumerate(packed(voc_palette()).tolist())
        listed = ColourList({colour: UNKNOWN if i == VOID else i for i, colour in colours}, names)
    if opened.coloured:
        blends = blended_colours(labels, ids, listed.ids.keys() if listed else set())
    else:
        blends = set() if names or opened.indexed else blended_greys(labels, ids)
    ids, notices = ids - blends, (_blends_notice(blends, opened.coloured),) * bool(blends)
    if blends:
        labels = translated(labels, {id_: id_ for id_ in ids})
    own = Annotation(
        labels, ids, names, objects, zero=zero_among(names), parts=parts, notices=notices
    )
    too_many = len(ids) > MAX_CLASSES + 1
    certain = too_many or stem(path).endswith(CELLPOSE)
    if not (names or listed or in_voc):
        own = replace(own, blobs=one_blob_each(labels, thin=certain))
    if opened.coloured and not (too_many and own.blobs):
        own = _by_colour(path, own, listed)
    return as_objects(own) if certain and own.blobs else own


def recoloured(
    found: Mapping[K, Annotation], files: Mapping[K, Path], images: Mapping[K, Stack]
) -> dict[K, Annotation]:
    """Read the grey label images again as colours, if any of the others is in colour.

    A colour mask that happens to hold only greys then gets the same classes as the rest. Returns
    only the annotations that were read again.
    """
    if not any(own.coloured for own in found.values()):
        return {}
    grey = [
        key
        for key, file in files.items()
        if is_image(file) and not (found[key].coloured or found[key].as_classes)
    ]
    return {
        key: read_label_image(files[key], images[key], coloured=True).from_file(files[key])
        for key in grey
    }


def _by_colour(path: Path, own: Annotation, listed: ColourList | None) -> Annotation:
    """An annotation whose values are colours, with class ids in their place."""
    labels, ids = own.labels, own.ids
    if len(ids) > MAX_CLASSES + 1:
        raise JslError(
            f"{path}: The labels hold {len(ids)} colours, and the limit is {MAX_CLASSES} classes. "
            "Save them without smoothing or, if each colour is an object, pass them as --instances."
        )
    key = listed or ColourList.unnamed(ids)
    if unknown := ids - key.ids.keys():
        raise JslError(f"{path}: The colour #{min(unknown):06x} stands for no class.")
    return replace(
        own,
        labels=translated(labels, key.ids),
        ids=frozenset(key.ids[colour] for colour in ids) - {UNKNOWN},
        names=key.names,
        numbered=bool(listed),
        zero=zero_among(key.names) if listed else None,
        coloured=True,
    )


def _blends_notice(blends: Set[int], coloured: bool) -> str:
    names = first_few([f"#{blend:06x}" if coloured else str(blend) for blend in sorted(blends)])
    kind = "colours" if coloured else "greys"
    return f"Leaving unlabelled the edge pixels whose {kind} are blends of classes: {names}."


def _voc_names(path: Path, listed: Path) -> Mapping[int, str]:
    """labelme's list beside the folder; or VOC's own classes, for a file named as VOC's are."""
    if listed.is_file():
        return read_class_list(listed)
    return dict(enumerate(_PASCAL_NAMES)) if re.fullmatch(r"20\d\d_\d{6}", path.stem) else {}


def _colour_list_near(folder: Path) -> ColourList | None:
    """The list in a folder of labels, or beside it."""
    for name, pattern in _COLOUR_LISTS.items():
        for path in filter(Path.is_file, map(in_any_case, (folder / name, folder.parent / name))):
            with reading(path, "a list of colours and class names") as stream:
                return ColourList.of(_parse_colours(read_lines(stream), pattern), path)
    return None


def _parse_colours(lines: list[str], pattern: str) -> dict[int, str]:
    listed: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        if line and not line.startswith("#"):
            if not (found := re.fullmatch(pattern, line)):
                raise JslError(f"Line {number} does not give a colour and a name.")
            if (colour := int(packed([int(part) for part in found.group(*"rgb")]))) in listed:
                raise JslError(f"Line {number} repeats a colour.")
            listed[colour] = found["name"].strip()
    return listed
