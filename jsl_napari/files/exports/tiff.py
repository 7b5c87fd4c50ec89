"""Writing a TIFF page by page, with its axes and its scale, as OME or ImageJ describe them."""

import math
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import DTypeLike, NDArray

from jsl_napari.backend.pixels import Pixels, boxes, read
from jsl_napari.files.access import replacing
from jsl_napari.files.note import Note
from jsl_napari.files.stack import Stack

MAX_STRIPED_PIXELS = 4096 * 4096
"""ImageJ opens no tiled TIFF by itself, so only larger planes are tiled."""
_TILE = 512
_HYPERSTACKS = ("CYX", "ZCYX", "TCYX", "TZCYX")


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
    shape = (*like.planes, *[len(channels)] * bool(channels), *like.shape, *[3] * colour)
    axes = _ome_axes(like.plane_axes) + "C" * bool(channels) + "YX" + "S" * colour
    big = math.prod(shape) * dtype.itemsize > 2**31
    imagej = (
        note.content == "probabilities" and not (big or tiled) and _fits_imagej(path, axes, like)
    )
    compressed = tiled or dtype.kind != "f"
    dialect = _imagej(like, note, channels) if imagej else _ome(path, like, note, channels)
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
            tile=(_TILE, _TILE) if tiled else None,
            compression="zlib" if compressed else None,
            compressionargs={"level": 1},
            buffersize=2**25,
            **dialect,
        )


def _ome(path: Path, like: Stack, note: Note, channels: Sequence[str]) -> dict[str, Any]:
    """Its id follows from the name, so that the same result gives the same bytes."""
    metadata: dict[str, Any] = {"UUID": uuid.uuid5(uuid.NAMESPACE_URL, path.name).urn}
    metadata["Description"] = note.text()
    if channels:
        metadata["Channel"] = {"Name": [_printable(name) for name in channels]}
    if not (resolution := like.scale.per_centimetre):
        return {"metadata": metadata}
    for axis, size in like.scale.sizes.items():
        metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": like.scale.unit}
    return {"metadata": metadata, "resolution": resolution, "resolutionunit": "centimeter"}


def _imagej(like: Stack, note: Note, channels: Sequence[str]) -> dict[str, Any]:
    """ImageJ has a label for each page, and spells its unit in ASCII."""
    metadata: dict[str, Any] = {"Info": note.text(), "Labels": [*channels] * math.prod(like.planes)}
    if not like.scale.per_centimetre:
        return {"metadata": metadata}
    (height, width), unit = like.scale.pixel, like.scale.unit
    metadata["unit"] = {"µm": "um", "Å": "angstrom", "in": "inch"}.get(unit, unit)
    if "Z" in like.scale.sizes:
        metadata["spacing"] = like.scale.sizes["Z"]
    return {"metadata": metadata, "resolution": (1 / width, 1 / height)}


def _ome_axes(plane_axes: str) -> str:
    """OME knows depth and time, so another axis takes whichever of them is free."""
    spare = (letter for letter in "ZT" if letter not in plane_axes)
    return "".join(axis if axis in "ZT" else next(spare, axis) for axis in plane_axes)


def _fits_imagej(path: Path, axes: str, like: Stack) -> bool:
    """Its resolution is a ratio of 32-bit numbers, and tifffile takes one column for a sample."""
    stated = like.shape[1] > 1 and all(1e-9 <= size <= 1e9 for size in like.scale.pixel)
    return stated and axes in _HYPERSTACKS and Path(path.stem).suffix.lower() != ".ome"


def _fits_ome(axes: str, dtype: np.dtype) -> bool:
    named = set(axes) <= set("TZCYXS") and len(set(axes)) == len(axes)
    return named and dtype.name not in ("int64", "uint64", "float16")


def _printable(text: str) -> str:
    """Text for an XML attribute, in which tifffile does not escape every mark."""
    return "".join(c if c.isprintable() and c not in '"<>&' else " " for c in text)


def _tiles(page: Pixels) -> Iterator[NDArray]:
    for box in boxes(page.shape, _TILE, 16 * _TILE):
        band = read(page, box)
        yield from (band[tile] for tile in boxes(band.shape, _TILE, _TILE))
