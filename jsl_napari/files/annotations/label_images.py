"""Label images in grey, with a palette or in colour, and the names that are kept beside them.

Which colour stands for which class, as CVAT and CamVid list it. A colour is 0xRRGGBB.

The Stanford Background Dataset's text files: a line of numbers for each row of pixels.
"""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import MAX_CLASSES, UNKNOWN
from jsl_napari.files import class_list as voc
from jsl_napari.files.access import about, read_lines, reading
from jsl_napari.files.annotations.annotation import Annotation, ids_in, some, translated, zero_among
from jsl_napari.files.annotations.blends import blended_colours, blended_greys
from jsl_napari.files.annotations.instance_images import CELLPOSE, as_objects, one_blob_each
from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.folders import is_image, stem
from jsl_napari.files.images.origin import Decoded, Origin
from jsl_napari.files.label_files import (
    VOID,
    VOID_COLOUR,
    check_fit,
    open_label_image,
    open_labels,
    packed,
    stacked,
)
from jsl_napari.files.stack import Stack

_BLACK = 0
_LINES = {
    "labelmap.txt": r"(?P<name>[^:]+):\s*(?P<r>\d+)\s*,\s*(?P<g>\d+)\s*,\s*(?P<b>\d+).*",
    "label_colors.txt": r"(?P<r>\d+)\s+(?P<g>\d+)\s+(?P<b>\d+)\s+(?P<name>.+)",
}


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


def colour_list_near(folder: Path) -> ColourList | None:
    """The list in a folder of labels, or beside it."""
    for name, pattern in _LINES.items():
        for path in filter(Path.is_file, (folder / name, folder.parent / name)):
            with reading(path, "a list of colours and class names") as stream:
                return ColourList.of(_parsed(read_lines(stream), pattern), path)
    return None


def _parsed(lines: list[str], pattern: str) -> dict[int, str]:
    listed: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        if line and not line.startswith("#"):
            if not (found := re.fullmatch(pattern, line)):
                raise JslError(f"Line {number} does not give a colour and a name.")
            if (colour := int(packed([int(part) for part in found.group(*"rgb")]))) in listed:
                raise JslError(f"Line {number} repeats a colour.")
            listed[colour] = found["name"].strip()
    return listed


K = TypeVar("K")


def read_label_image(path: Path, image: Stack, coloured: bool = False) -> Annotation:
    """With `coloured`, even greys are colours. In a VOC folder, the objects come along."""
    opened, folder = open_label_image(path, image, coloured), path.absolute().parent
    labels, ids, objects = opened.ids, ids_in(opened.ids), None
    in_voc = folder.name == voc.CLASSES
    listed = colour_list_near(folder) if opened.coloured or in_voc else None
    names = opened.note.names or (listed.names if listed else {})
    parts = listed.sources if listed else ()
    if in_voc:
        twin, beside = folder.with_name(voc.OBJECTS) / path.name, folder.with_name(voc.NAMES)
        names, parts = names or _voc_names(path, beside), (*parts, twin, beside)
        objects = open_labels(twin, image) if twin.is_file() else None
    if in_voc and not listed and opened.coloured:
        colours = enumerate(packed(voc.voc_palette()).tolist())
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
    crowded = len(ids) > MAX_CLASSES + 1
    certain = crowded or stem(path).endswith(CELLPOSE)
    if not (names or listed or in_voc):
        own = replace(own, blobs=one_blob_each(labels, thin=certain))
    if opened.coloured and not (crowded and own.blobs):
        own = _by_colour(path, own, listed)
    return as_objects(own) if certain and own.blobs else own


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
    names = some([f"#{blend:06x}" if coloured else str(blend) for blend in sorted(blends)])
    kind = "colours" if coloured else "greys"
    return f"Leaving unlabelled the edge pixels whose {kind} are blends of classes: {names}."


def recoloured(
    found: Mapping[K, Annotation], files: Mapping[K, Path], images: Mapping[K, Stack]
) -> dict[K, Annotation]:
    """Beside labels in colour, those of the `files` that hold only greys, read as colours too."""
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


def _voc_names(path: Path, listed: Path) -> Mapping[int, str]:
    """labelme's list beside the folder; or VOC's own classes, for a file named as VOC's are."""
    if listed.is_file():
        return read_class_list(listed)
    return dict(enumerate(voc.PASCAL)) if re.fullmatch(r"20\d\d_\d{6}", path.stem) else {}


KIND = "a table of whole numbers"
CLASSES = {
    ".regions": ("sky", "tree", "road", "grass", "water", "building", "mountain", "foreground"),
    ".surfaces": ("sky", "horizontal", "vertical"),
    ".layers": (),
}
"""What comes before `.txt`, and the classes that such a file counts from 0."""


def read_stanford(path: Path, image: Stack) -> Annotation:
    """Ids are one more than in the file. The objects are those of a `.layers.txt` beside it."""
    content = Path(path.stem).suffix
    labels, layers = _opened(path, image), path.with_name(f"{Path(path.stem).stem}.layers.txt")
    objects = _opened(layers, image) if layers.is_file() else None
    names = dict(enumerate(CLASSES.get(content, ()), 1))
    return Annotation(labels, ids_in(labels), names, objects, zero="unlabelled", parts=(layers,))


def _opened(path: Path, image: Stack) -> Stack:
    origin = Origin.of(path, KIND)
    with about(path):
        check_fit(origin.piece(_decode, _decode).shape, (*image.planes, *image.shape))
    return stacked([Decoded(origin, _decode, image.shape, np.int32)], image)


def _decode(stream: BinaryIO) -> NDArray:
    """Negative numbers, which stand for unknown, become 0."""
    if not (lines := read_lines(stream)):
        raise ValueError("no rows")
    return np.loadtxt(lines, np.int32, comments=None, ndmin=2).clip(-1) + 1
