"""Label images as lazy stacks of ids, checked against the image that they label."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import UNKNOWN, whole_numbers
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.files.access import about
from jsl_napari.files.images.colours import is_neutral
from jsl_napari.files.images.nifti import header_of
from jsl_napari.files.images.opening import open_stored
from jsl_napari.files.lazy import Mapped, chunk_boxes
from jsl_napari.files.map_stacks import stacked
from jsl_napari.files.metadata import Note
from jsl_napari.files.stack import Stack, first_channel

VOID, VOID_COLOUR = 255, (224, 224, 192)
"""The index and the colour of the border that VOC and labelme leave unlabelled."""
PLANE_SUFFIX = re.compile(r"_[a-z]\d+$")
"""What ends the stem of one plane's file, where each plane of a stack has a file of its own."""


@dataclass(frozen=True)
class LabelImage:
    """Ids for each plane of an image. Where they are `coloured`, an id is 0xRRGGBB."""

    ids: Stack
    coloured: bool
    note: Note
    indexed: bool
    """Whether the ids are a palette's indices."""
    files: tuple[Path, ...]


def open_label_image(path: Path, image: Stack, coloured: bool = False) -> LabelImage:
    """Open the labels of `image`. A palette gives its indices, and grey its value.

    With `coloured`, a colour file gives colours even if all of them are greys. One plane's file,
    such as `a_z07.png`, stands for those of all the planes.
    """
    opened = open_stored(path, indices=True)
    flat = not opened.stack.planes and "C" not in opened.stack.axes[:-1]
    if image.planes and flat and PLANE_SUFFIX.search(path.stem):
        return _open_plane_files(path, image, coloured)
    with about(path):
        if opened.lossy:
            raise JslError("JPEG blurs ids. Export the labels again, as PNG or TIFF.")
        _check_orientation(opened.stack, image)
        planes = _matching_planes(opened.stack, image)
        if planes[0].shape[2:]:
            every = (plane[box] for plane in planes for box in chunk_boxes(plane.shape))
            coloured = coloured or not all(map(is_neutral, every))
            if coloured and (planes[0].shape[2] != 3 or planes[0].dtype != np.uint8):
                raise JslError("Labels have one value a pixel, or are 8-bit colours.")
            planes = [Mapped(packed if coloured else first_channel, plane) for plane in planes]
        else:
            coloured = False
        void = opened.palette is not None and opened.palette[VOID:].tolist() == [[*VOID_COLOUR]]
        convert = _without_void if void else partial(_whole_in, path)
        return LabelImage(
            stacked([Mapped(convert, p) for p in planes], image),
            coloured,
            opened.note,
            opened.palette is not None,
            (path,),
        )


def plane_suffixes(like: Stack) -> list[str]:
    """What each plane adds to the stem of its files, such as "_t0_z07". One plane adds nothing."""
    axes = [*zip(like.plane_axes.lower(), (len(str(n - 1)) for n in like.planes), strict=True)]
    return [
        "".join(f"_{axis}{i:0{digits}}" for (axis, digits), i in zip(axes, index, strict=True))
        for index in like.indices()
    ]


def _open_plane_files(path: Path, image: Stack, coloured: bool) -> LabelImage:
    """Open the labels of a stack from a file for each plane, of which `path` is one."""
    name = re.sub(rf"(_[a-z]\d+){{1,{len(image.planes)}}}$", "", path.stem)
    files = [path.with_stem(name + suffix) for suffix in plane_suffixes(image)]
    if missing := next((file for file in files if not file.is_file()), None):
        raise JslError(
            f"{path}: It holds one plane of a stack of {len(files)}. Each plane needs a file, and "
            f"they count from 0, but there is no {missing.name}."
        )
    like = image.plane([0] * len(image.planes)).as_stack()
    planes = [open_label_image(file, like, coloured) for file in files]
    if not coloured and any(own.coloured for own in planes):
        return _open_plane_files(path, image, coloured=True)
    ids = [Mapped(partial(np.asarray, dtype=np.int32), own.ids.plane()) for own in planes]
    return replace(planes[0], ids=stacked(ids, image), files=tuple(files))


def in_any_case(path: Path) -> Path:
    """`path`; or, if it is missing, a file whose name differs only in the case of its letters."""
    with suppress(OSError):
        if not path.exists():
            names = _names_in(path.parent.absolute(), path.parent.stat().st_mtime_ns)
            return path.with_name(names.get(path.name.lower(), path.name))
    return path


@lru_cache(8)
def _names_in(folder: Path, modified: int) -> dict[str, str]:
    """A folder's names, by their lower case. It is listed once for all of its label images."""
    return {entry.name.lower(): entry.name for entry in folder.iterdir()}


def open_labels(path: Path, image: Stack) -> Stack:
    """Open an image of ids that goes with `image`."""
    return open_label_image(path, image).ids


def check_fit(labels: tuple[int, ...], image: tuple[int, ...]) -> None:
    """Refuse labels of another shape than their image."""
    if labels != image:
        first, second = (" x ".join(map(str, shape)) or "no array" for shape in (labels, image))
        raise JslError(f"The labels are {first}, but the image is {second}.")


def file_axes(sizes: Mapping[str, int], image: Stack) -> str:
    """The letters that a file has for the axes of the image's planes, and then for Y and X.

    `sizes` has the length of each of its axes. One axis of planes matches whatever it is called.
    """
    planes = "".join(axis for axis in "TZ" if sizes.get(axis, 1) > 1)
    axes = (image.plane_axes if sorted(planes) == sorted(image.plane_axes) else planes) + "YX"
    check_fit(tuple(sizes[axis] for axis in axes), (*image.planes, *image.shape))
    return axes


def _check_orientation(labels: Stack, image: Stack) -> None:
    """Refuse NIfTI labels whose axes run otherwise than those of their NIfTI image."""
    headers: list[Any] = [header_of(own.files[0]) if own.files else None for own in (labels, image)]
    if not all(own is not None and (own["sform_code"] or own["qform_code"]) for own in headers):
        return
    from nibabel import aff2axcodes

    own, wanted = (header.get_best_affine() for header in headers)
    # Programs that save a bare array give it a unit affine, which says nothing.
    if not np.array_equal(np.abs(own), np.eye(4)) and aff2axcodes(own) != aff2axcodes(wanted):
        first, second = ("".join(map(str, aff2axcodes(affine))) for affine in (own, wanted))
        raise JslError(
            f"The labels are stored as {first}, and their image as {second}, so they would be "
            "mirrored or turned. Reorient them to the image."
        )


def _matching_planes(labels: Stack, image: Stack) -> list[Pixels]:
    """The plane of `labels` for each plane of the image, in the image's order.

    Label files often misname their axes. If the planes do not match, channels count as planes.
    """
    if labels.planes != image.planes and sorted(labels.plane_axes) != sorted(image.plane_axes):
        labels = replace(
            labels, axes=labels.axes[:-1].replace("C", "Q").replace("S", "Q") + labels.axes[-1]
        )
    order = list(range(len(labels.planes)))
    if sorted(labels.plane_axes) == sorted(set(image.plane_axes)):
        order = [image.plane_axes.index(axis) for axis in labels.plane_axes]
    counts = tuple(labels.planes[order.index(i)] for i in range(len(order)))
    check_fit((*counts, *labels.shape), (*image.planes, *image.shape))
    return [labels.plane([index[i] for i in order]) for index in image.indices()]


def packed(colours: ArrayLike) -> NDArray:
    """(..., 3) colours as 0xRRGGBB."""
    red, green, blue = np.moveaxis(np.asarray(colours, np.int32), -1, 0)
    return red << 16 | green << 8 | blue


def _without_void(indices: NDArray) -> NDArray:
    return np.where(indices == VOID, np.int16(UNKNOWN), indices)


def _whole_in(path: Path, values: NDArray) -> NDArray:
    """`values` as whole numbers. The error for any other names the file."""
    with about(path):
        return whole_numbers(values, "labels")


def voc_palette() -> NDArray:
    """PASCAL VOC's (256, 3) colours.

    An index's bits, lowest first, go to red, green and blue in turn, and fill each from the top.
    """
    index = np.arange(256)[:, None]
    bits = [(index >> (3 * turn + np.arange(3)) & 1) << (7 - turn) for turn in range(3)]
    return np.sum(bits, 0).astype(np.uint8)
