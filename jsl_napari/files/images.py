"""Image files as arrays: upright, channels last, without alpha, at their own bit depth."""

import warnings
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from jsl_napari.backend.errors import JslError
from jsl_napari.files import tiff
from jsl_napari.files.access import reading
from jsl_napari.files.axes import MAX_PIXELS, check_size
from jsl_napari.files.pixels import grey_if_neutral, reorient

FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF", "PPM")
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".pgm", ".ppm")


def read_image(path: Path | str, axes: str | None = None) -> NDArray:
    """Read an image as (H, W) or (H, W, C). `axes` overrides those of a TIFF with many planes."""
    with reading(Path(path), "a PNG, JPEG, TIFF or WebP image") as stream:
        if tiff.is_tiff(stream) and (pixels := tiff.read_pixels(stream, axes)) is not None:
            return pixels
        picture = open_picture(stream)
        return upright(decode(picture, stream), picture)


def open_picture(stream: BinaryIO) -> Image.Image:
    """Open a file with Pillow, if it holds one picture within the limits."""
    stream.seek(0)
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            picture = Image.open(stream, formats=FORMATS)
        except Image.DecompressionBombError:
            raise JslError(f"The image is past the limit of {MAX_PIXELS:,} pixels.") from None
    check_size(picture.height, picture.width)
    # The further frames of a camera's JPEG are previews and depth maps.
    if picture.format != "MPO" and (frames := getattr(picture, "n_frames", 1)) > 1:
        raise JslError(f"The file is an animation of {frames} frames. Save each on its own.")
    return picture


def upright(pixels: NDArray, picture: Image.Image) -> NDArray:
    """Turn the pixels of `picture` as its EXIF tag says, which is how people see them."""
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return reorient(pixels, orientation)


def decode(picture: Image.Image, stream: BinaryIO) -> NDArray:
    """Return the grey or RGB pixels of `picture`, which was opened from `stream`."""
    if picture.format == "PNG" and picture.mode in ("RGB", "RGBA"):
        # Pillow would cut 16-bit colour to 8 bits, and calls 16-bit grey with alpha RGBA.
        stream.seek(0)
        pixels = imagecodecs.png_decode(stream.read())
        return pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
    if picture.mode in ("1", "L", "LA"):
        return np.array(picture.convert("L"))
    if picture.mode[0] in "IF":
        return np.array(picture)
    if picture.mode in ("P", "PA"):
        return grey_if_neutral(np.array(picture.convert("RGBA"))[..., :3])
    return np.array(picture.convert("RGB"))
