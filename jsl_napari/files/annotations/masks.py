"""A folder that holds one mask for each object of an image."""

from dataclasses import replace
from pathlib import Path

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.maps import values_in
from jsl_napari.backend.pixels import read, size_of
from jsl_napari.files.annotations.annotation import OBJECT, Annotation
from jsl_napari.files.annotations.drawing import Mark, drawn, large_first
from jsl_napari.files.folders import entries, is_folder, is_image
from jsl_napari.files.labels import open_labels
from jsl_napari.files.lazy import blocks
from jsl_napari.files.runs import Runs
from jsl_napari.files.stack import Stack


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
            for box in blocks(image.shape):
                values |= values_in(block := read(mask.plane(index), box))
                tables.append(Runs.from_mask(block > 0, box[0].start, box[1].start).table)
            own.append(Mark(Runs.joined(tables), name, id_, index, f"the mask {file.name}"))
        # An object need not reach every plane, but an empty mask is worth a notice.
        marks += [mark for mark in own if all(size_of(mark.figure.box))] or own[:1]
        if len(values - {0}) > 1:
            raise JslError(
                f"{file}: A mask holds 0 and one other value, but this has {len(values)}."
            )
    return replace(drawn(large_first(marks), image), parts=tuple(files))
