"""Label images in grey, with a palette or in colour, and the names that are kept beside them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from jsl_napari.backend.classes import MAX_CLASSES
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.files import voc
from jsl_napari.files.annotations.annotation import Annotation, ids_in, translated, zero_among
from jsl_napari.files.annotations.colour_lists import ColourList, colour_list_near
from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.folders import is_image
from jsl_napari.files.labels import VOID, open_label_image, open_labels, packed
from jsl_napari.files.stack import Stack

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
    if not opened.coloured:
        return Annotation(labels, ids, names, objects, zero=zero_among(names), parts=parts)
    if len(ids) > MAX_CLASSES + 1:
        raise JslError(
            f"{path}: The labels hold {len(ids)} colours, and the limit is {MAX_CLASSES} classes. "
            "Save them without smoothing or, if each colour is an object, pass them as --instances."
        )
    if in_voc and not listed:
        colours = enumerate(packed(voc.voc_palette()).tolist())
        listed = ColourList({colour: UNKNOWN if i == VOID else i for i, colour in colours}, names)
    key = listed or ColourList.unnamed(ids)
    if unknown := ids - key.ids.keys():
        raise JslError(f"{path}: The colour #{min(unknown):06x} stands for no class.")
    found = frozenset(key.ids[colour] for colour in ids) - {UNKNOWN}
    zero = zero_among(key.names) if listed else None
    return Annotation(
        translated(labels, key.ids), found, key.names, objects, bool(listed), zero, True, parts
    )


def recoloured(
    found: Mapping[K, Annotation], files: Mapping[K, Path], images: Mapping[K, Stack]
) -> dict[K, Annotation]:
    """Beside labels in colour, those of the `files` that hold only greys, read as colours too."""
    if not any(own.coloured for own in found.values()):
        return {}
    grey = [key for key, file in files.items() if is_image(file) and not found[key].coloured]
    return {key: read_label_image(files[key], images[key], coloured=True) for key in grey}


def _voc_names(path: Path, listed: Path) -> Mapping[int, str]:
    """labelme's list beside the folder; or VOC's own classes, for a file named as VOC's are."""
    if listed.is_file():
        return read_class_list(listed)
    return dict(enumerate(voc.PASCAL)) if re.fullmatch(r"20\d\d_\d{6}", path.stem) else {}
