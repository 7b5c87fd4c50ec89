"""Results with a value a pixel: a PNG for one plane, or a TIFF that names its axes and its scale.

Each writer takes `planes` in the order of the planes of `like`, the image that they belong to.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.pixels import Pixels, read
from jsl_napari.files.access import replacing
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.tiff import write_tiff
from jsl_napari.files.lazy import Mapped, blocks
from jsl_napari.files.note import KEY, Note
from jsl_napari.files.stack import Stack

MAX_PNG_PIXELS = 100_000_000


def raster_suffix(like: Stack, highest: int = 0) -> str:
    """The suffix for ids up to `highest`."""
    fits = not like.planes and math.prod(like.shape) <= MAX_PNG_PIXELS and highest < 2**16
    return ".png" if fits else ".tif"


def is_tiff_name(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


def note_of(like: Stack, legend: Legend | None) -> Note:
    """What to leave in an image of class ids or, without a legend, of object ids."""
    return Note("labels", legend.names, like.scale) if legend else Note("instances", {}, like.scale)


def write_labels(
    path: Path, planes: Iterable[Pixels], like: Stack, legend: Legend | None = None
) -> None:
    """Write class ids or, without a legend, object ids: as a TIFF if `path` says so."""
    note, first = note_of(like, legend), next(rest := iter(planes))
    if raster_suffix(like) == ".png":
        first = read(first)
        low, high = int(first.min()), int(first.max())
    elif legend:
        low, high = 0, max(legend.names, default=0)
    else:
        low, high = -(np.dtype(first.dtype).kind == "i"), 2**32 - 1
    if legend and legend.gaps:
        low = -1
    dtype = np.dtype(np.int32 if low < 0 else np.min_scalar_type(high))

    def narrowed(ids: NDArray) -> NDArray:
        if not np.array_equal(narrow := ids.astype(dtype), ids):
            raise JslError(f"{path}: The labels hold an id that belongs to no class.")
        return narrow

    pages = (Mapped(narrowed, plane) for plane in itertools.chain([first], rest))
    if is_tiff_name(path):
        write_tiff(path, pages, like, dtype, note)
    elif dtype in (np.uint8, np.uint16):
        write_png(path, next(pages), like, note)
    else:
        raise JslError(f"{path}: A PNG cannot hold ids from {low} to {high}. Use a .tif name.")


def write_map(path: Path, planes: Iterable[Pixels], like: Stack) -> None:
    """Write (H, W) values as a float TIFF."""
    write_tiff(path, planes, like, np.float32, Note("map", scale=like.scale))


def write_probabilities(
    path: Path, planes: Iterable[Sequence[Pixels] | NDArray], like: Stack, legend: Legend
) -> None:
    """Write K (H, W) maps a plane as a float TIFF, whose last axes are CYX."""
    note = Note("probabilities", legend.names, like.scale)
    titles = [*map(legend.title, legend.names)]
    write_tiff(path, itertools.chain.from_iterable(planes), like, np.float32, note, titles)


def write_png(
    path: Path, pixels: Pixels, like: Stack, note: Note, palette: NDArray | None = None
) -> None:
    """Write one plane of grey values, colours, or indices into an (N, 3) `palette`."""
    if raster_suffix(like) != ".png":
        raise JslError(f"{path}: A PNG holds one plane of up to 100 megapixels. Use a .tif name.")
    values = np.empty(pixels.shape, pixels.dtype)
    for box in blocks(pixels.shape):
        values[box] = pixels[box]
    picture, text = Image.fromarray(values), PngInfo()
    if palette is not None:
        picture.putpalette(palette.tobytes())
    text.add_text(KEY, note.text())
    with replacing(path) as stream:
        picture.save(stream, "PNG", pnginfo=text, compress_level=1 if values.ndim == 3 else 4)
