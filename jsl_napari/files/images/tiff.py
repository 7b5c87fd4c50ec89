"""Opening a TIFF: finding its images, checking that they are whole, and converting their samples.

`tiff_metadata` reads what the file says of them, and `tiff_array` reads their pixels.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import CHUNK_SIDE
from jsl_napari.files.access import check_size, read_bytes, reading
from jsl_napari.files.images.arrays import Converted, Position, as_line_scan
from jsl_napari.files.images.colours import as_rgb, is_ramp, lookup_table
from jsl_napari.files.images.origin import OPEN_FILES, Opened, Origin, Scenes
from jsl_napari.files.images.tiff_array import TiffArray, TiffSource, members_of, own_series
from jsl_napari.files.images.tiff_metadata import (
    Metadata,
    calibration,
    companion_of,
    is_overview,
    metadata_of,
    own_ome,
)
from jsl_napari.files.lazy import Upright
from jsl_napari.files.scenes import scene_names, suffix_of
from jsl_napari.files.stack import Stack

SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".svs", ".ndpi", ".qptiff", ".lsm", ".stk")
STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
"""How a TIFF or a BigTIFF begins."""
COMPANION = ".ome"
"""The suffix of a file that holds the OME-XML for a set of TIFFs."""
_POSITIONS = {"lsm": "MP", "mmstack": "R", "ndtiff": "R"}
"""For each kind of series, tifffile's letters for the axes along which the stage was moved."""
_THUMBNAIL = 4
"""Outside OME-TIFF, a series with so many times fewer pixels than another is its thumbnail."""
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_PILLOW_MODES = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.YCBCR: "YCbCr",
}
"""Pillow's name for each colour space that is converted to RGB."""
_Conversion = Callable[[NDArray], NDArray]
_BYTE_ORDERS: dict[str, Any] = {"<": "little", ">": "big"}


def scenes(origin: Origin, indices: bool) -> Scenes:
    """The file's images. With `indices`, as the numbers that it stores, less alpha."""
    source, found = _scenes(origin, indices)
    others = (*source.members, *filter(None, [source.companion]))
    if not all(own.path.exists() and own == Origin.of(own.name, own.kind) for own in others):
        _scenes.cache_clear()
        return _scenes(origin, indices)[1]
    return found


def is_one_image(path: Path) -> bool:
    """Whether this is a TIFF whose first page shows that it holds one image. This is quick."""
    if suffix_of(path) not in SUFFIXES:
        return False
    with reading(path, "a TIFF") as stream, TiffFile(stream) as file:
        if file.is_ome:
            return len(_own_images(file, path)) == 1
        return bool(file.is_imagej and not file.is_mmstack) or not file.pages.is_multipage


def spans_files(path: Path) -> bool:
    """Whether this is named as an OME-TIFF, and its images lie in several files. This is quick."""
    if suffix_of(path) not in SUFFIXES or ".ome." not in path.name.lower():
        return False
    with reading(path, "a TIFF") as stream, TiffFile(stream) as file:
        images = _own_images(file, path) if file.is_ome else []
    links = (link for image in images for link in image.iterfind(".//{*}UUID[@FileName]"))
    return len({link.attrib["FileName"] for link in links}) > 1


def _own_images(file: TiffFile, path: Path) -> list[ElementTree.Element]:
    companion = Origin.of(beside, "a TIFF") if (beside := companion_of(file, path)) else None
    return own_ome(file, path, companion).findall("{*}Image")


def files_named_in(companion: Path) -> list[Path]:
    """The first TIFF of each image that a companion file describes."""
    with reading(companion, "an OME companion file") as stream:
        images = ElementTree.fromstring(read_bytes(stream)).findall("{*}Image")
        firsts = (image.find(".//{*}UUID[@FileName]") for image in images)
        names = dict.fromkeys(own.attrib["FileName"] for own in firsts if own is not None)
        if not names or any(suffix_of(Path(name)) == COMPANION for name in names):
            raise JslError("The file names no TIFFs. Convert it to OME-TIFF with Bio-Formats.")
        return [companion.parent / name for name in names]


def open_first(origin: Origin) -> Stack:
    """The file's first series, as `opening.open_first` describes."""
    with TiffSource(origin).open() as file:
        series = own_series(file)[0]
        _check(file, series)
        source = TiffSource(origin, members=members_of(series, origin))
        return _opened(source, (0,), 0, series, metadata_of(file, [series])[0], False).stack


@lru_cache(OPEN_FILES)
def _scenes(origin: Origin, indices: bool) -> tuple[TiffSource, Scenes]:
    with origin.open() as stream, TiffFile(stream) as file:
        beside = companion_of(file, origin.path)
    source = TiffSource(origin, Origin.of(beside, origin.kind) if beside else None)
    with source.open() as file:
        every = own_series(file)
        described, numbers = metadata_of(file, every), _images_among(every)
        for number in numbers:
            _check(file, every[number])
        members = (own for number in numbers for own in members_of(every[number], origin))
        source = replace(source, members=tuple(dict.fromkeys(members)))
        found: list[tuple[str, Opened]] = []
        for n in numbers:
            opened = _opened(source, numbers, n, every[n], described[n], indices)
            if convert := calibration(file, opened.stack.dtype, indices):
                stack = replace(opened.stack, array=Converted(opened.stack.array, convert))
                opened = replace(opened, stack=replace(stack, coarser=()))
            found += _positions(opened, every[n])
    names = scene_names(name for name, _ in found)
    return source, {
        name: partial(replace, own) for name, (_, own) in zip(names, found, strict=True)
    }


def _images_among(every: list[Any]) -> tuple[int, ...]:
    """The numbers of the series that are images, and no thumbnails, overviews or slide labels."""
    if every[0].kind in ("svs", "qpi", "ndpi", "lsm", "philips", "bif"):
        return (0,)
    largest = max(series.size for series in every)
    return tuple(
        number
        for number, series in enumerate(every)
        if series.size == largest
        or not (
            series.keyframe.is_reduced
            or is_overview(series.name)
            or (series.kind != "ome" and series.size * _THUMBNAIL <= largest)
        )
    )


def _check(file: TiffFile, series: Any) -> None:
    """Refuse an image that is not whole, or cannot be decoded."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    following = int.from_bytes(
        file.filehandle.read(file.tiff.offsetsize), _BYTE_ORDERS[file.byteorder]
    )
    if following >= file.filehandle.size:  # tifffile would carry on with the pages before the cut.
        raise JslError("The file is cut short.")
    page = series.keyframe
    check_size(page.imagelength, page.imagewidth, planes=series.size // page.size)
    if file.is_ome and series.kind == "ome" and any(one is None for one in series):
        raise JslError("Some of its planes are missing, or lie in a file that is not beside it.")
    promised = (file.imagej_metadata or {}).get("images", 1) if len(file.series) == 1 else 1
    if promised > series.size // page.size * page.samplesperpixel:
        raise JslError("The file is cut short.")
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise JslError(f"The compression {name} is not supported. Save the file with another.")


def _opened(
    source: TiffSource,
    numbers: tuple[int, ...],
    number: int,
    series: Any,
    stated: Metadata,
    indices: bool,
) -> Opened:
    page, axes = series.keyframe, series.axes
    full, *coarser = (
        TiffArray(source, numbers, number, depth, level)
        for depth, level in enumerate(series.levels)
        if level.axes == axes
    )
    path, files = source.origin.name, tuple(own.path for own in members_of(series, source.origin))
    stack = Stack(full, axes, stated.scale, stated.names, tuple(coarser), path=path, members=files)
    palette = _palette(page)
    if convert := _conversion(series, stack, palette, indices):
        arrays = [_Coloured(array, axes, convert) for array in (full, *coarser)]
        stack = replace(stack, array=arrays[0], axes=arrays[0].axes, coarser=tuple(arrays[1:]))
    # Cameras mean their orientation tag. Microscopy tools ignore it, and so do their labels.
    turn = page.tags.valueof("Orientation", 1)
    photograph = page.photometric > PHOTOMETRIC.MINISBLACK and palette is None
    if turn != 1 and photograph and stack.axes in ("YXS", "SYX"):
        stack = Stack(Upright(stack.plane(), turn), "YXS", path=path)
    return Opened(stack, stated.note, page.compression in _JPEG, palette)


def _positions(opened: Opened, series: Any) -> Iterator[tuple[str, Opened]]:
    """The series with its name or, if it was taken at several positions, each of them."""
    stack = as_line_scan(opened.stack) if series.kind == "lsm" else opened.stack
    dims = [i for i, axis in enumerate(stack.axes) if axis in _POSITIONS.get(series.kind, "")]
    if not dims:
        yield series.name, replace(opened, stack=stack)
        return
    for number, at in enumerate(np.ndindex(*(stack.sizes[dim] for dim in dims)), 1):
        array = Position(stack.array, dict(zip(dims, at, strict=True)))
        yield f"Position {number}", replace(opened, stack=replace(stack, array=array, coarser=()))


def _palette(page: Any) -> NDArray | None:
    """The (N, 3) colours of 8 bits, if the page has a colour table."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    return (page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T).astype(np.uint8)


def _conversion(
    series: Any, stack: Stack, palette: NDArray | None, indices: bool
) -> _Conversion | None:
    """A function from the stored (..., S) samples to grey or RGB; None if they need none.

    It drops alpha, and applies any colour space, inversion or palette. With `indices`, it only
    drops alpha.
    """
    page = series.keyframe
    planes = indices and series.axes[-1] != "S"  # What passes for alpha may be a plane of labels.
    alpha = not planes and _ends_in_alpha(series, stack)
    if indices:
        return _without_last if alpha else None
    if page.photometric in _PILLOW_MODES and (
        page.photometric != PHOTOMETRIC.YCBCR or page.compression not in _JPEG
    ):
        return partial(as_rgb, _PILLOW_MODES[page.photometric])
    # ImageJ marks an inverted display table this way, and keeps the measured values.
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE and not page.is_imagej
    if stack.dtype == bool:
        return partial(np.take, np.array([255, 0] if inverted else [0, 255], np.uint8))
    if inverted and stack.dtype.kind == "u":
        return partial(_inverted, 2**page.bitspersample - 1, page.samplesperpixel - alpha)
    if palette is not None and stack.dtype == np.uint8 and stack.channels == 1 + alpha:
        used = np.unique(np.atleast_3d(_corner(stack))[..., 0])
        if not is_ramp(palette, used):
            every = used if max(stack.shape) <= CHUNK_SIDE and not stack.planes else np.arange(256)
            return partial(_looked_up, lookup_table(palette, every).reshape(256, -1))
    return _without_last if alpha else None


def _corner(stack: Stack) -> NDArray:
    """The first chunk of the first plane, as a sample of the image's values."""
    return stack.plane([0] * len(stack.planes))[:CHUNK_SIDE, :CHUNK_SIDE]


def _ends_in_alpha(series: Any, stack: Stack) -> bool:
    """Whether the last sample is alpha, and not a channel that was declared so by mistake."""
    page = series.keyframe
    declared = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples[-1:])
    if not declared or "S" not in stack.axes or stack.channels != page.samplesperpixel:
        return False
    # tifffile declares the last of any four channels to be alpha, unless it is told otherwise.
    if series.kind == "shaped" or series.axes[-1] != "S":
        last = _corner(stack)[..., -1]
        return bool((last == last[0, 0]).all()) and (last[0, 0] != 0 or series.axes[-1] == "S")
    return True


def _without_last(samples: NDArray) -> NDArray:
    return samples[..., :-1]


def _inverted(white: int, count: int, samples: NDArray) -> NDArray:
    return white - samples[..., :count]


def _looked_up(table: NDArray, samples: NDArray) -> NDArray:
    return table[samples[..., 0]]


class _Coloured:
    """An array whose samples pass through `convert`. It has an S axis, last if `array` has none."""

    def __init__(self, array: TiffArray, axes: str, convert: _Conversion) -> None:
        self._array, self._convert = array, convert
        self.axes = axes if "S" in axes else f"{axes}S"
        self._at = self.axes.index("S")
        shape = [*array.shape, 1][: len(self.axes)]
        self._all = slice(0, shape[self._at])
        probe = convert(np.zeros((1, shape[self._at]), array.dtype))
        shape[self._at] = probe.shape[1]
        self.shape, self.dtype = tuple(shape), probe.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        whole = (*key[: self._at], self._all, *key[self._at + 1 :])
        stored = self._array[whole[: len(self._array.shape)]]
        stored = stored if stored.ndim == len(whole) else stored[..., None]
        samples = self._convert(np.moveaxis(stored, self._at, -1))
        return np.moveaxis(samples[..., key[self._at]], -1, self._at)
