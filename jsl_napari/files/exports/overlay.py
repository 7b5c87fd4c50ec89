"""A picture of the labels, in their colours, over the image."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.pixels import Pixels
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.rasters import is_tiff_name, write_png
from jsl_napari.files.exports.tiff import write_tiff
from jsl_napari.files.labels import looked_up
from jsl_napari.files.lazy import Mapped
from jsl_napari.files.note import Note
from jsl_napari.files.stack import Stack

_SAMPLE = 250_000


def write_overlay(path: Path, planes: Iterable[Pixels], like: Stack, legend: Legend) -> None:
    """Blend each class's colour, half and half, into the image: as a TIFF if `path` says so."""
    pages = (
        Mapped(partial(_blended, legend, _range(like, index)), like.plane(index), labels)
        for index, labels in zip(like.indices(), planes, strict=True)
    )
    note = Note("overlay", scale=like.scale)
    if is_tiff_name(path):
        write_tiff(path, pages, like, np.uint8, note, colour=True)
    else:
        write_png(path, next(pages), like, note)


def _range(image: Stack, index: tuple[int, ...]) -> tuple[NDArray, NDArray] | None:
    """The values of each channel to show as black and as white; None for a photograph."""
    if image.dtype == np.uint8 and image.channels == 3:
        return None
    small = image.levels[-1] if image.levels[-1].planes == image.planes else image
    step = math.isqrt(math.prod(small.shape) // _SAMPLE) + 1
    sample = small.plane(index)[::step, ::step].reshape(-1, image.channels).astype(float)
    finite = (values[np.isfinite(values)] for values in sample.T)
    low, high = np.array([np.percentile(v, (0.1, 99.9)) if v.size else (0, 1) for v in finite]).T
    return low, np.where(high > low, high, low + 1)


def _blended(
    legend: Legend, limits: tuple[NDArray, NDArray] | None, image: NDArray, labels: NDArray
) -> NDArray:
    """(h, w, 3) colours. An image of other than three channels is shown as their mean, in grey."""
    if limits is not None:
        low, span = limits[0].astype(np.float32), (limits[1] - limits[0]).astype(np.float32)
        shares = np.nan_to_num((np.atleast_3d(image).astype(np.float32) - low) / span).clip(0, 1)
        shares = shares if len(low) == 3 else shares.mean(2, keepdims=True)
        image = np.broadcast_to((255 * shares).astype(np.uint8), (*labels.shape, 3))
    index = looked_up(labels, {id_: place for place, id_ in enumerate(legend.names)})
    colours = np.array([*map(legend.rgb, legend.names)], np.uint8) // 2
    blend = image // 2 + colours.take(index, 0)
    blend[index < 0] = image[index < 0]
    return blend
