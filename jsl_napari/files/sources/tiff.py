"""TIFF files: what their axes are, which samples are alpha, and what a colour table means."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.pixels import SIDE
from jsl_napari.files.limits import check_size
from jsl_napari.files.sources.colours import as_rgb, is_ramp, lookup_table
from jsl_napari.files.sources.orientation import Upright
from jsl_napari.files.sources.origin import Opened, Origin
from jsl_napari.files.sources.tiff_array import TiffArray, open_file, own_series
from jsl_napari.files.sources.tiff_metadata import described
from jsl_napari.files.stack import Stack

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_SPACES = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.CIELAB: "LAB", PHOTOMETRIC.YCBCR: "YCbCr"}
_ORDERS: dict[str, Any] = {"<": "little", ">": "big"}
_Conversion = Callable[[NDArray], NDArray]


def is_tiff(stream: BinaryIO) -> bool:
    """Whether the file starts as a TIFF or BigTIFF does."""
    start = stream.read(4)
    stream.seek(0)
    return start in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_tiff(origin: Origin, stream: BinaryIO, indices: bool) -> Opened:
    """Open the file's one image. With `indices`, as the numbers that it stores, less alpha."""
    with open_file(stream) as file:
        series = _only_series(file)
        page, axes = series.keyframe, series.axes
        full, *coarser = (
            TiffArray(origin, number, level)
            for number, level in enumerate(series.levels)
            if level.axes == axes
        )
        scale, names, note = described(file, page)
        stack = Stack(full, axes, scale, names, tuple(coarser), path=origin.name)
        palette = _palette(page)
        if convert := _conversion(series, stack, palette, indices):
            arrays = [_Converted(array, axes, convert) for array in (full, *coarser)]
            stack = replace(stack, array=arrays[0], axes=arrays[0].axes, coarser=tuple(arrays[1:]))
        # Cameras mean their orientation tag. Microscopy tools ignore it, and so do their labels.
        turn = page.tags.valueof("Orientation", 1)
        if turn != 1 and page.photometric > PHOTOMETRIC.MINISBLACK and stack.axes in ("YXS", "SYX"):
            stack = Stack(Upright(stack.plane(), turn), "YXS", path=origin.name)
        return Opened(stack, note, page.compression in _JPEG, palette)


def _only_series(file: TiffFile) -> Any:
    """The first image, if it is whole and we can decode it. Smaller ones are thumbnails."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    following = int.from_bytes(file.filehandle.read(file.tiff.offsetsize), _ORDERS[file.byteorder])
    if following >= file.filehandle.size:  # tifffile would carry on with the pages before the cut.
        raise JslError("The file is cut short.")
    first, *others = own_series(file)
    page = first.keyframe
    check_size(page.imagelength, page.imagewidth, planes=first.size // page.size)
    if any(other.size >= first.size for other in others):
        raise JslError(f"The file holds {1 + len(others)} images. Save each on its own.")
    if file.is_ome and first.kind == "ome" and any(one is None for one in first):
        raise JslError("Some of its planes are missing, or lie in a file that is not beside it.")
    if (file.imagej_metadata or {}).get(
        "images", 1
    ) > first.size // page.size * page.samplesperpixel:
        raise JslError("The file is cut short.")
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise JslError(f"The compression {name} is not supported. Save the file with another.")
    return first


def _palette(page: Any) -> NDArray | None:
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    return (page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T).astype(np.uint8)


def _conversion(
    series: Any, stack: Stack, palette: NDArray | None, indices: bool
) -> _Conversion | None:
    """What turns stored (..., S) samples into those that the file means, if they differ."""
    page = series.keyframe
    planes = indices and series.axes[-1] != "S"  # What passes for alpha may be a plane of labels.
    if page.photometric not in _SPACES and not planes and _ends_in_alpha(series, stack):
        return _without_last
    if indices:
        return None
    if page.photometric in _SPACES and (
        page.photometric != PHOTOMETRIC.YCBCR or page.compression not in _JPEG
    ):
        return partial(as_rgb, _SPACES[page.photometric])
    # ImageJ marks an inverted display table this way, and keeps the measured values.
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE and not page.is_imagej
    if stack.dtype == bool:
        return partial(np.take, np.array([255, 0] if inverted else [0, 255], np.uint8))
    if inverted and stack.dtype.kind == "u":
        return partial(np.subtract, stack.dtype.type(2**page.bitspersample - 1))
    if palette is not None and stack.dtype == np.uint8 and stack.channels == 1:
        used = np.unique(_corner(stack))
        if not is_ramp(palette, used):
            every = used if max(stack.shape) <= SIDE and not stack.planes else np.arange(256)
            return partial(_looked_up, lookup_table(palette, every).reshape(256, -1))
    return None


def _corner(stack: Stack) -> NDArray:
    return stack.plane([0] * len(stack.planes))[:SIDE, :SIDE]


def _ends_in_alpha(series: Any, stack: Stack) -> bool:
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


def _looked_up(table: NDArray, samples: NDArray) -> NDArray:
    return table[samples[..., 0]]


class _Converted:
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
