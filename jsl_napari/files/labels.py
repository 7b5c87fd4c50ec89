"""Label images: one whole number a pixel, which is a class id or an object's."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from jsl_napari.backend.errors import JslError
from jsl_napari.files import tiff
from jsl_napari.files.access import reading
from jsl_napari.files.images import decode, open_picture, upright
from jsl_napari.files.pixels import grey_if_neutral

_VOID, _VOID_COLOUR = 255, [224, 224, 192]  # The border that VOC and labelme leave unlabelled.


def read_labels(path: Path, shape: tuple[int, ...] | None = None) -> NDArray:
    """Read an (H, W) array of ids, for an image of `shape`. A palette's ids are its indices."""
    with reading(path, "a PNG or TIFF label image") as stream:
        if tiff.is_tiff(stream):
            values = tiff.read_values(stream)
        else:
            picture = open_picture(stream)
            if picture.format in ("JPEG", "MPO"):
                raise JslError("JPEG blurs ids. Export the labels again, as PNG or TIFF.")
            indexed = picture.mode in ("1", "P")
            values = upright(_indices(picture) if indexed else decode(picture, stream), picture)
        if values.ndim == 3 and (values := grey_if_neutral(values)).ndim == 3:
            raise JslError("These labels are colours. Save them with one id a pixel, as grey.")
        return as_labels(values, shape)


def as_labels(array: ArrayLike, shape: tuple[int, ...] | None = None) -> NDArray:
    """Return `array` as (H, W) integers, after checking that it fits an image of `shape`."""
    values = np.asarray(array)
    while values.ndim > 2 and 1 in (values.shape[0], values.shape[-1]):
        values = values[0] if values.shape[0] == 1 else values[..., 0]
    if shape is not None and values.shape != shape[:2]:
        raise JslError(
            f"The labels are {' x '.join(map(str, values.shape))}, "
            f"but their image is {shape[0]} x {shape[1]}."
        )
    if values.dtype.kind in "iu":
        return values
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if (
        values.dtype.kind != "f"
        or not ((np.abs(values) < 2**31) & (values == values.round())).all()
    ):
        raise JslError("Labels must be whole numbers.")
    return values.astype(np.int32)


def _indices(picture: Image.Image) -> NDArray:
    indices = np.array(picture).astype(np.uint8)
    if (picture.getpalette() or [])[3 * _VOID :] == _VOID_COLOUR:
        return np.where(indices == _VOID, np.int16(-1), indices)
    return indices
