"""Formats that hold one picture, read with Pillow: PNG, JPEG, WebP, BMP, GIF, PGM and PPM."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import (
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    WebPImagePlugin,
)

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_piece, check_size
from jsl_napari.files.images import png
from jsl_napari.files.images.colours import lookup_table
from jsl_napari.files.images.origin import Decoded, Opened, Origin
from jsl_napari.files.lazy import Lazy, Mapped, Upright
from jsl_napari.files.metadata import KEY, Note
from jsl_napari.files.stack import Stack

LARGE_JPEG = 64_000_000
"""Pixels past which a JPEG is decoded by imagecodecs, to spare the memory of Pillow's own copy."""
_BAND_PIXELS = 2**22
"""Pixels that are copied out of Pillow at a time, so that no further whole copy is made."""
# `Image.open` would refuse 179 megapixels, by a limit that is the whole process's to set.
_FORMATS = (
    PngImagePlugin.PngImageFile,
    JpegImagePlugin.JpegImageFile,
    BmpImagePlugin.BmpImageFile,
    GifImagePlugin.GifImageFile,
    WebPImagePlugin.WebPImageFile,
    PpmImagePlugin.PpmImageFile,
)


def open_picture(origin: Origin, stream: BinaryIO, indices: bool) -> Opened:
    """Open a picture as grey or RGB; or, with `indices`, a palette picture as its indices."""
    picture = _identify(stream)
    check_size(picture.height, picture.width)
    if (frames := getattr(picture, "n_frames", 1)) > 1:
        raise JslError(f"The file is an animation of {frames} frames. Save each on its own.")
    pixels, palette = _stored(origin, picture, stream, indices), None
    if picture.mode == "P":
        palette = np.frombuffer(picture.palette.getdata()[1], np.uint8)
        palette = palette.reshape(-1, len(picture.palette.rawmode or "RGB"))
        palette = palette[:, 2::-1] if picture.format == "BMP" else palette[:, :3]
        if not indices:
            few = picture.height * picture.width <= png.BANDED_PIXELS
            used = np.flatnonzero(np.bincount(pixels[:].ravel())) if few else np.arange(256)
            pixels = Mapped(partial(np.take, lookup_table(palette, used), axis=0), pixels)
    elif picture.mode == "1" and indices:
        pixels = Mapped(np.sign, pixels)
    if picture.format == "PNG" and (exif := png.exif(stream)):
        picture.info["exif"] = exif
    pixels = Upright(pixels, Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1))
    note = Note.parse(picture.info.get(KEY))
    stack = Stack(pixels, "YXS"[: pixels.ndim], note.scale, path=origin.name)
    return Opened(stack, note, picture.format == "JPEG", palette)


def _identify(stream: BinaryIO) -> Any:
    """A Pillow image of which only the header has been read."""
    for kind in _FORMATS:
        stream.seek(0)
        accepts = Image.OPEN[str(kind.format)][1]
        if accepts and accepts(stream.read(16)):
            stream.seek(0)
            return kind(stream)
    raise ValueError("no known format")


def _stored(origin: Origin, picture: Any, stream: BinaryIO, indices: bool) -> Lazy:
    """The grey values, colours or palette indices of a picture, as it is stored."""
    shape: tuple[int, ...] = picture.height, picture.width
    dtype: Any = {"I": np.int32, "I;16": np.uint16, "F": np.float32}.get(picture.mode, np.uint8)
    colour = Image.getmodebase(picture.mode) == "RGB"
    decode: Callable[[BinaryIO], NDArray] = _decode
    if indices and picture.mode in ("RGBA", "LA"):
        decode = _decode_painted
    if picture.format == "JPEG" and picture.mode == "RGB" and math.prod(shape) > LARGE_JPEG:
        decode = _decode_large
    if picture.format == "PNG":
        header = png.Header.read(stream)
        if header.worth_banding:
            return png.Bands(origin, header)
        if header.depth == 16:  # Pillow would cut colour to 8 bits, and call grey with alpha RGBA.
            colour, dtype, decode = header.samples > 2, np.uint16, _decode_16_bit
    shape = (*shape, 3) if colour else shape
    check_piece(shape, np.dtype(dtype).itemsize)
    return Decoded(origin, decode, shape, dtype)


def _decode(stream: BinaryIO, painted: bool = False) -> NDArray:
    """The pixels without alpha. If `painted`, fully transparent ones are 0."""
    picture = _identify(stream)
    mode = picture.mode if picture.mode[0] in "IFP" else Image.getmodebase(picture.mode)
    picture.info.pop("transparency", None)
    pixels, step = None, _BAND_PIXELS // picture.width + 1
    for rows, _ in Box.whole((picture.height, 1)).split((step, 1)):
        band = picture.crop((0, rows.start, picture.width, rows.stop))
        values = np.asarray(band if band.mode == mode else band.convert(mode))
        if pixels is None:
            pixels = np.empty((picture.height, *values.shape[1:]), values.dtype)
        pixels[rows] = values
        if painted:
            pixels[rows][np.asarray(band.getchannel("A")) == 0] = 0
    return np.asarray(pixels)


def _decode_painted(stream: BinaryIO) -> NDArray:
    """Decode labels that were painted on a transparent layer."""
    return _decode(stream, painted=True)


def _decode_large(stream: BinaryIO) -> NDArray:
    """Decode a JPEG with libjpeg, which holds one copy of it where Pillow holds two.

    libjpeg would pad a file that is cut short, so Pillow first checks it at its smallest scale.
    """
    picture = _identify(stream)
    picture.draft("L", (1, 1))
    picture.load()
    stream.seek(0)
    return imagecodecs.jpeg8_decode(stream.read())


def _decode_16_bit(stream: BinaryIO) -> NDArray:
    return png.without_alpha(imagecodecs.png_decode(stream.read()))
