"""From any layout of axes to the backend's: (H, W) or (H, W, C)."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.features.planes import MAX_CHANNELS

MAX_PIXELS = 100_000_000


def check_size(height: int, width: int, channels: int = 1) -> None:
    """Refuse an image past the limits. Call this before its pixels are read."""
    if height * width > MAX_PIXELS:
        raise JslError(
            f"The image has {height} x {width} pixels, and the limit is {MAX_PIXELS:,}. Crop it."
        )
    if channels > MAX_CHANNELS:
        raise JslError(
            f"The image has {channels} channels, and the limit is {MAX_CHANNELS}. "
            "If its channels come first, give its axes as CYX."
        )


def check_layout(shape: tuple[int, ...], axes: str) -> None:
    """Refuse a `shape` that `axes` do not describe as one plane, or that is too large."""
    if len(axes) != len(shape) or axes.count("Y") != 1 or axes.count("X") != 1:
        raise JslError(
            f"The axes {axes} do not fit an image of shape {shape}. "
            "Give one letter for each axis, with Y and X once each, as in CYX."
        )
    sizes = list(zip(axes, shape, strict=True))
    planes = math.prod(size for axis, size in sizes if axis not in "YXCS")
    if planes > 1:
        raise JslError(
            f"The image is a stack of {planes} planes (axes {axes}, shape {shape}). Give one "
            "plane at a time or, if these are channels, say so with --axes (axes= in Python), "
            "as in CYX."
        )
    channels = math.prod(size for axis, size in sizes if axis in "CS")
    check_size(shape[axes.index("Y")], shape[axes.index("X")], channels)


def channels_last(image: ArrayLike, axes: str | None = None) -> NDArray:
    """Return `image` as (H, W) or (H, W, C).

    `axes` has a letter for each axis: Y and X, C (or S) for channels, and any other for an axis
    of length 1. Without it the image is YX or YXC, after any leading axes of length 1.
    """
    pixels = np.asarray(image)
    if axes is None:
        while pixels.ndim > 2 and pixels.shape[0] == 1 and not _is_colour_row(pixels):
            pixels = pixels[0]
        if pixels.ndim not in (2, 3):
            raise JslError(
                f"An image must have shape (H, W) or (H, W, C), not {pixels.shape}. "
                "Name any other layout with axes=."
            )
        axes = "YXC"[: pixels.ndim]
    axes = axes.upper()
    check_layout(pixels.shape, axes)
    if pixels.size == 0:
        raise JslError(f"The image has no pixels: its shape is {pixels.shape}.")
    pixels = np.moveaxis(pixels, (axes.index("Y"), axes.index("X")), (0, 1))
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    return np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _is_colour_row(pixels: NDArray) -> bool:
    """Whether shape (1, a, b) is one row of pixels with b channels, and not one plane."""
    return pixels.ndim == 3 and pixels.shape[2] <= 4
