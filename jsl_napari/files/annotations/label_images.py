"""Label images in grey, with a palette or in colour, and the names that are kept beside them."""

import re
from collections.abc import Mapping, Set
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from jsl_napari.backend.classes import MAX_CLASSES
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.files import voc
from jsl_napari.files.annotations.annotation import Annotation, ids_in, some, translated, zero_among
from jsl_napari.files.annotations.blends import blended_colours, blended_greys
from jsl_napari.files.annotations.colour_lists import ColourList, colour_list_near
from jsl_napari.files.annotations.instance_images import CELLPOSE, as_objects, one_blob_each
from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.folders import is_image, stem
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
