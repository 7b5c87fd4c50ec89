"""Instance masks: images that give objects, and not classes.

Cellpose and StarDist give each object a value of its own in one label image. Nothing in such a file
says so, and `with_objects` judges it by whether each value is one blob, that is, one connected
piece. Other data sets have a folder with one mask for each object (`read_masks`).
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import label

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import values_in
from jsl_napari.backend.core.pixels import read
from jsl_napari.files.annotations.annotation import OBJECT, Annotation, Zero
from jsl_napari.files.annotations.shapes import LabelledShape, large_first, rasterise
from jsl_napari.files.folders import entries, is_folder, is_image
from jsl_napari.files.label_files import open_labels
from jsl_napari.files.lazy import chunk_boxes
from jsl_napari.files.map_stacks import chunks_of, mapped
from jsl_napari.files.runs import Runs
from jsl_napari.files.stack import Stack

K = TypeVar("K")

CELLPOSE = ("_cp_masks", "_masks")
"""What Cellpose adds to an image's stem, for the masks that it finds and that it trains on."""
_SEVERAL, _MANY = 5, 20
"""With 5 values of one blob each, an image may hold objects; and with 20, it does.

Few tasks have that many classes, each in one piece.
"""
_PIECES = 1.25
"""The most pieces that a value has on average: now and then another object cuts one in two."""
_SPECK = 4
"""A piece of fewer pixels is a speck, which is not counted."""
_STROKE = 7.0
"""A piece is a stroke if its box's diagonal, squared, is so many times its area. A disc has 2.5."""
_CHUNKS_TESTED = 4
"""How many chunks that hold labels are tested. This bounds the time for a large image."""


def cellpose_stem(stem: str) -> str:
    """The stem of the image that a mask is named after; or `stem`, if it is not named so."""
    return next((stem.removesuffix(end) for end in CELLPOSE if stem.endswith(end)), stem)


def one_blob_each(labels: Stack, thin: bool = False) -> bool:
    """Whether each value above 0 is one connected piece. Unless `thin`, strokes do not count."""
    for ids in islice((chunk for chunk in chunks_of(labels) if chunk.max() > 0), _CHUNKS_TESTED):
        pieces = label(np.maximum(ids, 0))
        areas = np.bincount(pieces.ravel())[1:]
        values = np.zeros(len(areas) + 1, ids.dtype)
        values[pieces] = ids
        kept = areas >= _SPECK
        if not 0 < kept.sum() <= _PIECES * len(np.unique(values[1:][kept])):
            return False
        if not thin:
            sides = np.array([Box(box).shape for box in ndimage.find_objects(pieces)])
            if np.median(((sides**2).sum(1) / areas)[kept]) > _STROKE:
                return False
    return True


def as_objects(annotation: Annotation, name: str = OBJECT) -> Annotation:
    """The values of a label image as objects of one class, on a background."""
    annotation = annotation.as_classes or annotation
    found = frozenset(min(id_, 1) for id_ in annotation.ids)
    return replace(
        annotation,
        labels=mapped(_one_class, annotation.labels),
        ids=found,
        names={1: name},
        objects=mapped(_object_ids, annotation.labels),
        numbered=False,
        zero="background",
        coloured=False,
        as_classes=annotation,
    )


def may_be_objects(found: Iterable[Annotation]) -> bool:
    """Whether these label images look like objects on a background, but could be classes."""
    found = [*found]
    return (
        _mostly_blobs(found) and _usual_count(found) >= _SEVERAL and any(0 in a.ids for a in found)
    )


def with_objects(
    found: Mapping[K, Annotation], zero: Zero | None, classes: Sequence[str] = ()
) -> dict[K, Annotation]:
    """The annotations, with the values of all their label images as objects, or of none.

    They are judged together, since an image of three cells alone would pass for three classes.
    Those that only look like objects must hold many, or have a background for `zero`. If the user
    lists `classes` beside the background, one names the objects, and several are the values.
    """
    images = {
        key: own.as_classes or own
        for key, own in found.items()
        if own.as_classes or own.blobs or not (own.names or own.objects)
    }
    values = [*images.values()]
    known = any(own.as_classes for own in found.values()) and _mostly_blobs(values)
    likely = zero == "background" or (zero is None and _usual_count(values) >= _MANY)
    if len(classes) < 2 and (known or (likely and may_be_objects(values))):
        images = {key: as_objects(own, *classes) for key, own in images.items()}
    return {key: replace(images.get(key, own), notices=own.notices) for key, own in found.items()}


def _mostly_blobs(found: Sequence[Annotation]) -> bool:
    """Whether at least two thirds of the annotations have one blob for each value."""
    return 3 * sum(own.blobs for own in found) >= 2 * len(found) > 0


def _usual_count(found: Sequence[Annotation]) -> float:
    """The median number of values above 0 in an annotation."""
    return float(np.median([len(own.ids - {0}) for own in found] or 0))


def _one_class(ids: NDArray) -> NDArray:
    return np.sign(ids).astype(np.int8)


def _object_ids(ids: NDArray) -> NDArray:
    return np.maximum(ids, 0)


def _mask_files(folder: Path) -> dict[Path, str]:
    """Each mask with its class, which is the name of its subfolder, other than `masks`."""
    files = {file: OBJECT for file in entries(folder) if is_image(file)}
    for subfolder in filter(is_folder, entries(folder)):
        if subfolder.name != "images":
            name = OBJECT if subfolder.name == "masks" else subfolder.name
            files |= {file: name for file in entries(subfolder) if is_image(file)}
    return files


def read_masks(folder: Path, image: Stack) -> Annotation:
    """Whatever is above 0 in a mask belongs to its object. Masks are numbered by name."""
    if not (files := _mask_files(folder)):
        raise JslError(f"{folder}: The folder holds no mask.")
    labelled = []
    for id_, (file, name) in enumerate(files.items(), 1):
        mask, values, own = open_labels(file, image), set(), []
        for index in image.indices():
            tables = []
            for box in chunk_boxes(image.shape):
                values |= values_in(chunk := read(mask.plane(index), box))
                tables.append(Runs.from_mask(chunk > 0, box.start).table)
            own.append(
                LabelledShape(Runs.joined(tables), name, id_, index, f"the mask {file.name}")
            )
        # An object need not reach every plane, but an empty mask is worth a notice.
        labelled += [item for item in own if all(item.shape.box.shape)] or own[:1]
        if len(values - {0}) > 1:
            raise JslError(
                f"{file}: A mask holds 0 and one other value, but this has {len(values)}."
            )
    return replace(rasterise(large_first(labelled), image), parts=tuple(files))
