"""Image files as stacks: upright, without alpha, at their own bit depth, and read lazily."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jsl_napari.files.access import about, reading
from jsl_napari.files.images import ome_zarr, pictures, tiff
from jsl_napari.files.images.origin import Opened, Origin
from jsl_napari.files.scale import Spacing
from jsl_napari.files.stack import Channels, Stack, fitted_axes

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".btf", ".svs", ".webp", ".bmp", ".gif",
            ".pgm", ".ppm", ".zarr")  # fmt: skip


def open_image(
    path: Path | str,
    axes: str | None = None,
    channels: Channels | None = None,
    spacing: Spacing | None = None,
) -> Stack:
    """Open an image without reading its pixels. `axes` overrides those of a TIFF or a Zarr.

    `spacing` is the size of a pixel in µm, for a file that states none.
    """
    stack = open_stored(Path(path)).stack
    with about(path):
        if axes or stack.planes:
            stack = replace(stack, axes=fitted_axes(stack.sizes, stack.axes, axes))
        return stack.with_channels(channels).with_default_spacing(spacing)


def read_image(
    path: Path | str, axes: str | None = None, channels: Channels | None = None
) -> NDArray:
    """Read an image of one plane as (H, W) or (H, W, C)."""
    stack = open_image(path, axes, channels)
    with about(path):
        return np.asarray(stack.plane())


def open_stored(path: Path, *, indices: bool = False) -> Opened:
    """Open a file of any format, with its own axes. With `indices`, no colour is looked up."""
    kind = "a PNG or TIFF label image" if indices else "a PNG, JPEG, TIFF, WebP or OME-Zarr image"
    if ome_zarr.is_zarr(path):
        return ome_zarr.open_zarr(path)
    with reading(path, kind) as stream:
        origin = Origin.of(path, kind)
        if tiff.is_tiff(stream):
            return tiff.open_tiff(origin, stream, indices)
        return pictures.open_picture(origin, stream, indices)
