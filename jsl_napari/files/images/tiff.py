"""Opening a TIFF: checking that it is whole, reading its metadata, and converting its samples.

The metadata may be in the dialect of OME, ImageJ or Aperio. `tiff_array` reads the pixels.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TIFF, TiffFile

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import CHUNK_SIDE
from jsl_napari.files.access import check_size
from jsl_napari.files.images.colours import as_rgb, is_ramp, lookup_table
from jsl_napari.files.images.origin import Opened, Origin
from jsl_napari.files.images.tiff_array import TiffArray, members_of, open_file, own_series
from jsl_napari.files.lazy import Upright
from jsl_napari.files.metadata import Note
from jsl_napari.files.scale import PRINT_DPI, Scale
from jsl_napari.files.stack import Stack

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_PILLOW_MODES = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.YCBCR: "YCbCr",
}
"""Pillow's name for each colour space that is converted to RGB."""
_Conversion = Callable[[NDArray], NDArray]
_BYTE_ORDERS: dict[str, Any] = {"<": "little", ">": "big"}


def is_tiff(stream: BinaryIO) -> bool:
    """Whether the file starts as a TIFF or BigTIFF does."""
    start = stream.read(4)
    stream.seek(0)
    return start in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_tiff(origin: Origin, stream: BinaryIO, indices: bool) -> Opened:
    """Open the file's one image. With `indices`, as the numbers that it stores, less alpha."""
    with open_file(stream) as file:
        series = _only_series(file)
        page, axes, members = series.keyframe, series.axes, members_of(series, origin)
        full, *coarser = (
            TiffArray(origin, members, number, level)
            for number, level in enumerate(series.levels)
            if level.axes == axes
        )
        scale, names, note = _metadata(file, page)
        files = tuple(member.path for member in members)
        stack = Stack(full, axes, scale, names, tuple(coarser), path=origin.name, members=files)
        palette = _palette(page)
        if convert := _conversion(series, stack, palette, indices):
            arrays = [_Converted(array, axes, convert) for array in (full, *coarser)]
            stack = replace(stack, array=arrays[0], axes=arrays[0].axes, coarser=tuple(arrays[1:]))
        # Cameras mean their orientation tag. Microscopy tools ignore it, and so do their labels.
        turn = page.tags.valueof("Orientation", 1)
        photograph = page.photometric > PHOTOMETRIC.MINISBLACK and palette is None
        if turn != 1 and photograph and stack.axes in ("YXS", "SYX"):
            stack = Stack(Upright(stack.plane(), turn), "YXS", path=origin.name)
        return Opened(stack, note, page.compression in _JPEG, palette)


def _only_series(file: TiffFile) -> Any:
    """The file's first image, if it is whole and can be decoded. Smaller ones are thumbnails."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    following = int.from_bytes(
        file.filehandle.read(file.tiff.offsetsize), _BYTE_ORDERS[file.byteorder]
    )
    if following >= file.filehandle.size:  # tifffile would carry on with the pages before the cut.
        raise JslError("The file is cut short.")
    first, *others = own_series(file)
    page = first.keyframe
    check_size(page.imagelength, page.imagewidth, planes=first.size // page.size)
    if any(other.size >= first.size for other in others):
        raise JslError(f"The file holds {1 + len(others)} images. Save each on its own.")
    if file.is_ome and first.kind == "ome" and any(one is None for one in first):
        raise JslError("Some of its planes are missing, or lie in a file that is not beside it.")
    promised = (file.imagej_metadata or {}).get("images", 1)
    if promised > first.size // page.size * page.samplesperpixel:
        raise JslError("The file is cut short.")
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise JslError(f"The compression {name} is not supported. Save the file with another.")
    return first


def _metadata(file: TiffFile, page: Any) -> tuple[Scale, tuple[str, ...], Note]:
    """The scale, the names of the channels, and our own note, which may be empty."""
    if (
        file.ome_metadata
        and (image := ElementTree.fromstring(file.ome_metadata).find("{*}Image")) is not None
    ):
        return _ome_metadata(image)
    if (note := Note.parse((file.shaped_metadata or [{}])[0].get("Description"))).content:
        return note.scale, (), note
    across, down = (1 / count if count else None for count in page.resolution)
    if (imagej := file.imagej_metadata or {}).get("unit"):
        steps = {"X": (across, "unit"), "Y": (down, "yunit"), "Z": (imagej.get("spacing"), "zunit")}
        scale = Scale.of(
            {a: (size, imagej.get(u, imagej["unit"])) for a, (size, u) in steps.items()}
        )
    elif found := re.search(r"\|MPP = (\d*\.?\d+)", page.description):
        scale = Scale.of(dict.fromkeys("YX", (found[1], "µm")))
    else:
        scale = _scale_from_resolution(page)
    labels = imagej.get("Labels", [])
    names = labels[: imagej.get("channels", 0)] if isinstance(labels, list) else []
    named = names and labels == names * (len(labels) // len(names))  # There is one for each page.
    return scale, tuple(names) if named else (), Note.parse(imagej.get("Info"))


def _ome_metadata(image: ElementTree.Element) -> tuple[Scale, tuple[str, ...], Note]:
    pixels = image.findall("{*}Pixels")[0]
    steps = {
        axis: (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    }
    scale = Scale.of(steps)
    if set(scale.sizes.values()) == {1} and "PhysicalSizeXUnit" not in pixels.attrib:
        scale = Scale()  # Writers that know no size put a bare 1.0 there.
    channels = pixels.findall("{*}Channel")
    named = len(channels) == int(pixels.get("SizeC", 0))
    names = tuple(channel.get("Name", "") for channel in channels) if named else ()
    return scale, names, Note.parse(image.findtext("{*}Description"))


def _scale_from_resolution(page: Any) -> Scale:
    """The scale by the resolution tags alone, in micrometres."""
    per_inch = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}.get(page.resolutionunit, 0)
    across, down = (count * per_inch for count in page.resolution)
    if min(across, down) <= PRINT_DPI + 1:
        return Scale()
    return Scale.of({"Y": (25400 / down, "µm"), "X": (25400 / across, "µm")})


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
