"""TIFF files: what their axes are, which samples are alpha, and what a colour table means."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from jsl_napari.backend.errors import JslError
from jsl_napari.files.axes import channels_last, check_layout
from jsl_napari.files.pixels import grey_if_neutral, reorient


def is_tiff(stream: BinaryIO) -> bool:
    """Whether the file starts as a TIFF or BigTIFF does."""
    start = stream.read(4)
    stream.seek(0)
    return start in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_values(stream: BinaryIO) -> NDArray:
    """Return the numbers that the file stores, whatever colours it shows them in."""
    with _series(stream) as series:
        return _plane(series, series.axes)


def read_pixels(stream: BinaryIO, axes: str | None) -> NDArray | None:
    """Return the image, or None if it is in a colour space that needs converting, like CMYK."""
    with _series(stream) as series:
        page = series.keyframe
        if page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB) or (
            page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG
        ):
            return None
        pixels = _plane(series, axes if axes and series.ndim > 2 else series.axes)
        if pixels.dtype == bool:
            pixels = pixels.astype(np.uint8) * np.uint8(255)
        if _ends_in_alpha(series, pixels):
            pixels = channels_last(pixels[..., :-1], "YXC")
        if page.photometric == PHOTOMETRIC.PALETTE and pixels.ndim == 2:
            return _through_palette(pixels, page.colormap)
        # ImageJ marks an inverted display table this way, and keeps the measured values.
        if page.photometric == PHOTOMETRIC.MINISWHITE and not page.is_imagej:
            return np.invert(pixels) if pixels.dtype.kind == "u" else pixels
        # Cameras mean their orientation tag. Microscopy tools ignore it, and so do their labels.
        if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
            return reorient(pixels, page.tags.valueof("Orientation", 1))
        return pixels


@contextmanager
def _series(stream: BinaryIO) -> Iterator[Any]:
    """The file's one image. Smaller ones beside it are thumbnails."""
    with TiffFile(stream) as file:
        first, *others = file.series
        if any(other.shape == first.shape for other in others):
            raise JslError(f"The file holds {len(file.series)} images. Save each on its own.")
        ends = np.add(first.keyframe.dataoffsets, first.keyframe.databytecounts)
        if ends.max() > file.filehandle.size:
            raise JslError("The file is cut short.")
        yield first


def _plane(series: Any, axes: str) -> NDArray:
    check_layout(series.shape, axes.upper())
    return channels_last(series.asarray(), axes)


def _ends_in_alpha(series: Any, pixels: NDArray) -> bool:
    page = series.keyframe
    declared = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples[-1:])
    if not declared or pixels.ndim != 3 or pixels.shape[2] != page.samplesperpixel:
        return False
    # tifffile declares the last of any four channels to be alpha, unless it is told otherwise.
    doubtful = series.kind == "shaped" or series.axes[-1] != "S"
    return not doubtful or bool((pixels[..., -1] == pixels[0, 0, -1]).all())


def _through_palette(indices: NDArray, colormap: NDArray) -> NDArray:
    """Look colours up in a palette, but not in a display table, which is a smooth ramp."""
    colours = (colormap.T >> 8 if colormap.max() > 255 else colormap.T).astype(np.uint8)
    used = colours[: max(int(indices.max()) + 1, 4)].astype(int)
    bends = np.abs(np.diff(used, n=2, axis=0)).max(axis=1)
    if indices.dtype != np.uint8 or (len(colours) == 256 and np.median(bends) <= 2):
        return indices
    return grey_if_neutral(colours[indices])
