"""Results as images: labels, probabilities, maps, overlays and animations.

One plane goes into a PNG, and anything else into a TIFF that states its axes and its scale. Each
writer takes `planes` in the order of the planes of `like`, the image that they belong to.
"""

import itertools
import math
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import DTypeLike, NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.files.access import replacing
from jsl_napari.files.axes import ome_axes
from jsl_napari.files.exports.grey_profile import grey_profile
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.nifti_writer import is_nifti_name, write_nifti
from jsl_napari.files.frames import Frames, Index
from jsl_napari.files.lazy import Mapped, chunk_boxes
from jsl_napari.files.map_stacks import looked_up
from jsl_napari.files.metadata import KEY, Note
from jsl_napari.files.stack import Stack

MAX_STRIPED_PIXELS = 4096 * 4096
"""ImageJ opens no tiled TIFF by itself, so only larger planes are tiled."""
_TILE_SIDE = 512
"""Of a tiled TIFF. The format asks for a multiple of 16, and 512 is usual for slides."""
_HYPERSTACKS = ("CYX", "ZCYX", "TCYX", "TZCYX")
"""The orders of axes that an ImageJ hyperstack with channels can have."""
MAX_PNG_PIXELS = 100_000_000
"""A PNG is written from one array in memory, so larger planes go into a TIFF."""
_CONTRAST_PIXELS = 250_000
"""About how many pixels an overlay's contrast is estimated from: 250 lie beyond each limit."""
ANIMATION_FORMATS = {".gif": "GIF", ".png": "PNG", ".webp": "WEBP"}
"""Pillow's format for each suffix."""


def raster_suffix(like: Stack, highest: int = 0) -> str:
    """ ".png" if a PNG can hold an image of this size with ids up to `highest`, and else ".tif"."""
    fits = not like.planes and math.prod(like.shape) <= MAX_PNG_PIXELS and highest < 2**16
    return ".png" if fits else ".tif"


def is_tiff_name(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


def note_of(like: Stack, legend: Legend | None) -> Note:
    """The note for an image of class ids or, without a legend, of object ids."""
    return Note("labels", legend.names, like.scale) if legend else Note("instances", {}, like.scale)


def write_labels(
    path: Path, planes: Iterable[Pixels], like: Stack, legend: Legend | None = None
) -> None:
    """Write class ids or, without a legend, object ids: as TIFF or NIfTI if `path` says so."""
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
    elif is_nifti_name(path):
        write_nifti(path, [*pages], like, dtype, note)
    elif dtype in (np.uint8, np.uint16):
        shown = legend.ids if legend else range(1, high + 1)
        profile = grey_profile(shown) if dtype == np.uint8 else None
        write_png(path, next(pages), like, note, profile=profile)
    else:
        raise JslError(f"{path}: A PNG cannot hold ids from {low} to {high}. Use a .tif name.")


def write_probabilities(
    path: Path, planes: Iterable[Sequence[Pixels] | NDArray], like: Stack, legend: Legend
) -> None:
    """Write K (H, W) maps a plane as a float TIFF, whose last axes are CYX."""
    note = Note("probabilities", legend.names, like.scale)
    titles = [*map(legend.title, legend.names)]
    write_tiff(path, itertools.chain.from_iterable(planes), like, np.float32, note, titles)


def write_map(path: Path, planes: Iterable[Pixels], like: Stack) -> None:
    """Write (H, W) values as a float TIFF."""
    write_tiff(path, planes, like, np.float32, Note("map", scale=like.scale))


def write_overlay(
    path: Path, planes: Iterable[Pixels], like: Stack, legend: Legend, in_3d: bool = False
) -> None:
    """Blend each class's colour, half and half, into the image: as a TIFF if `path` says so.

    `in_3d`, the planes of a volume share one contrast.
    """
    limits = cache(partial(_contrast_limits, Frames(like, in_3d)))

    def page(index: Index, labels: Pixels) -> Pixels:
        own = limits(like.volume_index(index)[0] if in_3d else index)
        return Mapped(partial(_blended, legend, own), like.plane(index), labels)

    pages = itertools.starmap(page, zip(like.indices(), planes, strict=True))
    note = Note("overlay", scale=like.scale)
    if is_tiff_name(path):
        write_tiff(path, pages, like, np.uint8, note, colour=True)
    else:
        write_png(path, next(pages), like, note)


def _contrast_limits(frames: Frames, index: Index) -> tuple[NDArray, NDArray] | None:
    """The values of each channel to show as black and as white; None for a photograph."""
    image = frames.stack
    if image.dtype == np.uint8 and image.channels == 3:
        return None
    if image.levels[-1].planes == image.planes:
        frames = replace(frames, stack=image.levels[-1])
    step = int((math.prod(frames.shape) // _CONTRAST_PIXELS) ** (1 / len(frames.shape))) + 1
    sample = frames.image(index)[(slice(None, None, step),) * len(frames.shape)]
    sample = sample.reshape(-1, image.channels).astype(float)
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


def write_animation(path: Path, frames: Iterable[NDArray], milliseconds: int) -> None:
    """Write (h, w, 3) frames that loop for ever, in the format of the path's suffix."""
    if path.suffix.lower() not in ANIMATION_FORMATS:
        raise JslError(f"{path}: An animation's name must end in {', '.join(ANIMATION_FORMATS)}.")
    first, *rest = map(Image.fromarray, frames)
    options = {"append_images": rest, "duration": milliseconds, "loop": 0, "lossless": True}
    with replacing(path) as stream:
        first.save(stream, ANIMATION_FORMATS[path.suffix.lower()], save_all=True, **options)


def write_png(
    path: Path,
    pixels: Pixels,
    like: Stack,
    note: Note,
    palette: NDArray | None = None,
    profile: bytes | None = None,
) -> None:
    """Write one plane of grey values, colours, or indices into an (N, 3) `palette`.

    An ICC `profile` tells a viewer how to show the values.
    """
    if raster_suffix(like) != ".png":
        raise JslError(f"{path}: A PNG holds one plane of up to 100 megapixels. Use a .tif name.")
    values = np.empty(pixels.shape, pixels.dtype)
    for box in chunk_boxes(pixels.shape):
        values[box] = pixels[box]
    picture, text = Image.fromarray(values), PngInfo()
    if palette is not None:
        picture.putpalette(palette.tobytes())
    text.add_text(KEY, _placed(note, like).text())
    with replacing(path) as stream:
        level = 1 if values.ndim == 3 else 4
        picture.save(stream, "PNG", pnginfo=text, compress_level=level, icc_profile=profile)


def write_tiff(
    path: Path,
    pages: Iterable[Pixels],
    like: Stack,
    dtype: DTypeLike,
    note: Note,
    channels: Sequence[str] = (),
    colour: bool = False,
) -> None:
    """Write an OME-TIFF, from a page for each plane and each of any named `channels`.

    Probabilities are a hyperstack where ImageJ can hold them, since it names their slices. Axes or
    types that OME lacks are described in tifffile's own way.
    """
    dtype, tiled = np.dtype(dtype), math.prod(like.shape) > MAX_STRIPED_PIXELS
    note = _placed(note, like)
    shape = (*like.planes, *[len(channels)] * bool(channels), *like.shape, *[3] * colour)
    axes = ome_axes(like.plane_axes) + "C" * bool(channels) + "YX" + "S" * colour
    big = math.prod(shape) * dtype.itemsize > 2**31
    imagej = (
        note.content == "probabilities" and not (big or tiled) and _fits_imagej(path, axes, like)
    )
    compressed = tiled or dtype.kind != "f"
    dialect = (
        _imagej_options(like, note, channels)
        if imagej
        else _ome_options(path, like, note, channels)
    )
    dialect["metadata"]["axes"] = axes
    parts = (part for page in pages for part in (_tiles(page) if tiled else [read(page)]))
    arrays = (np.ascontiguousarray(part, dtype) for part in parts)
    with replacing(path) as stream:
        tifffile.imwrite(
            stream,
            # NumPy would write an array itself, and not say that the disk is full.
            arrays if compressed else (array.tobytes() for array in arrays),
            shape=shape,
            dtype=dtype,
            imagej=imagej,
            ome=not imagej and _fits_ome(axes, dtype),
            bigtiff=big,
            photometric="rgb" if colour else "minisblack",
            tile=(_TILE_SIDE, _TILE_SIDE) if tiled else None,
            compression="zlib" if compressed else None,
            compressionargs={"level": 1},
            buffersize=2**25,
            **dialect,
        )


def _ome_options(path: Path, like: Stack, note: Note, channels: Sequence[str]) -> dict[str, Any]:
    """tifffile's options for an OME-TIFF.

    Its UUID follows from the file's name, so that the same result gives the same bytes.
    """
    metadata: dict[str, Any] = {"UUID": uuid.uuid5(uuid.NAMESPACE_URL, path.name).urn}
    metadata["Description"] = note.text()
    if channels:
        metadata["Channel"] = {"Name": [_printable(name) for name in channels]}
    if not (resolution := like.scale.per_centimetre):
        for axis in note.placement.keys() & {*"ZYX"}:  # A step without a unit.
            if (step := abs(note.placement[axis][0])) not in (0, 1):
                metadata |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": "pixel"}
        return {"metadata": metadata}
    for axis, size in like.scale.sizes.items():
        metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": like.scale.unit}
    return {"metadata": metadata, "resolution": resolution, "resolutionunit": "centimeter"}


def _imagej_options(like: Stack, note: Note, channels: Sequence[str]) -> dict[str, Any]:
    """tifffile's options for a hyperstack, which labels each page and has an ASCII unit."""
    metadata: dict[str, Any] = {"Info": note.text(), "Labels": [*channels] * math.prod(like.planes)}
    if not like.scale.per_centimetre:
        return {"metadata": metadata}
    (height, width), unit = like.scale.pixel, like.scale.unit
    metadata["unit"] = {"µm": "um", "Å": "angstrom", "in": "inch"}.get(unit, unit)
    if "Z" in like.scale.sizes:
        metadata["spacing"] = like.scale.sizes["Z"]
    return {"metadata": metadata, "resolution": (1 / width, 1 / height)}


def _placed(note: Note, like: Stack) -> Note:
    """The note, with the image's placement along the axes that the file is going to have."""
    letters = zip(like.plane_axes + "YX", ome_axes(like.plane_axes) + "YX", strict=True)
    placement = {new: like.placement[old] for old, new in letters if old in like.placement}
    return replace(note, placement=placement)


def _fits_imagej(path: Path, axes: str, like: Stack) -> bool:
    """Whether an ImageJ hyperstack can hold the image, and its name does not ask for OME.

    ImageJ's resolution is a ratio of 32-bit numbers, and tifffile would take an image of one column
    for samples.
    """
    stated = like.shape[1] > 1 and all(1e-9 <= size <= 1e9 for size in like.scale.pixel)
    return stated and axes in _HYPERSTACKS and Path(path.stem).suffix.lower() != ".ome"


def _fits_ome(axes: str, dtype: np.dtype) -> bool:
    named = set(axes) <= set("TZCYXS") and len(set(axes)) == len(axes)
    return named and dtype.name not in ("int64", "uint64", "float16")


def _printable(text: str) -> str:
    """Text for an XML attribute, in which tifffile does not escape every mark."""
    return "".join(c if c.isprintable() and c not in '"<>&' else " " for c in text)


def _tiles(page: Pixels) -> Iterator[NDArray]:
    """A page's TIFF tiles, row by row. They are read 16 at a time, to spare calls."""
    for box in Box.whole(page.shape).split((_TILE_SIDE, 16 * _TILE_SIDE)):
        band = read(page, box)
        yield from (band[tile] for tile in Box.whole(band.shape).split((_TILE_SIDE, _TILE_SIDE)))
