"""Label images whose values are objects and not classes, as Cellpose and StarDist write them.

A folder that holds one mask for each object of an image.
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

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import values_in
from jsl_napari.backend.core.pixels import read
from jsl_napari.files.annotations.annotation import OBJECT, Annotation, Zero
from jsl_napari.files.annotations.shapes import Mark, drawn, large_first
from jsl_napari.files.folders import entries, is_folder, is_image
from jsl_napari.files.label_files import open_labels, stacked
from jsl_napari.files.lazy import Mapped, chunk_boxes
from jsl_napari.files.runs import Runs
from jsl_napari.files.stack import Stack

K = TypeVar("K")

CELLPOSE = ("_cp_masks", "_masks")
"""What Cellpose adds to an image's stem, for the masks that it finds and that it trains on."""
_SEVERAL, _MANY = 5, 20
"""With so many values of one blob each, an image may hold objects; and with so many, it does."""
_PIECES = 1.25
"""The most pieces that a value has on average: now and then another object cuts one in two."""
_SPECK = 4
_STROKE = 7.0
"""A piece is a stroke if its box's diagonal, squared, is so many times its area. A disc has 2.5."""
_LOOKED_AT = 4
"""How many blocks that hold labels are enough to tell."""


def cellpose_stem(stem: str) -> str:
    """The stem of the image that a mask is named after; or `stem`, if it is not named so."""
    return next((stem.removesuffix(end) for end in CELLPOSE if stem.endswith(end)), stem)


def one_blob_each(labels: Stack, thin: bool = False) -> bool:
    """Whether each value above 0 is one connected piece. Unless `thin`, strokes do not count."""
    every = (
        read(p, box) for p in map(labels.plane, labels.indices()) for box in chunk_boxes(p.shape)
    )
    for ids in islice((block for block in every if block.max() > 0), _LOOKED_AT):
        pieces = label(np.maximum(ids, 0))
        areas = np.bincount(pieces.ravel())[1:]
        values = np.zeros(len(areas) + 1, ids.dtype)
        values[pieces] = ids
        kept = areas >= _SPECK
        if not 0 < kept.sum() <= _PIECES * len(np.unique(values[1:][kept])):
            return False
        if not thin:
            sides = np.array([[s.stop - s.start for s in b] for b in ndimage.find_objects(pieces)])
            if np.median(((sides**2).sum(1) / areas)[kept]) > _STROKE:
                return False
    return True


def as_objects(annotation: Annotation, name: str = OBJECT) -> Annotation:
    """The values of a label image as objects of one class, on a background."""
    annotation = annotation.as_classes or annotation
    ids = annotation.labels
    labels, objects = (
        stacked([Mapped(convert, ids.plane(index)) for index in ids.indices()], ids)
        for convert in (_one_class, _object_ids)
    )
    found = frozenset(min(id_, 1) for id_ in annotation.ids)
    return replace(
        annotation,
        labels=labels,
        ids=found,
        names={1: name},
        objects=objects,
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
    return 3 * sum(own.blobs for own in found) >= 2 * len(found) > 0


def _usual_count(found: Sequence[Annotation]) -> float:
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
    marks = []
    for id_, (file, name) in enumerate(files.items(), 1):
        mask, values, own = open_labels(file, image), set(), []
        for index in image.indices():
            tables = []
            for box in chunk_boxes(image.shape):
                values |= values_in(block := read(mask.plane(index), box))
                tables.append(Runs.from_mask(block > 0, box[0].start, box[1].start).table)
            own.append(Mark(Runs.joined(tables), name, id_, index, f"the mask {file.name}"))
        # An object need not reach every plane, but an empty mask is worth a notice.
        marks += [mark for mark in own if all(mark.figure.box.shape)] or own[:1]
        if len(values - {0}) > 1:
            raise JslError(
                f"{file}: A mask holds 0 and one other value, but this has {len(values)}."
            )
    return replace(drawn(large_first(marks), image), parts=tuple(files))
