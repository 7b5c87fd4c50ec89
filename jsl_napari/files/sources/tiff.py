"""TIFF files: which image they hold, and whether all of it is there."""

from dataclasses import replace
from typing import Any, BinaryIO

from tifffile import PHOTOMETRIC, TIFF, TiffFile

from jsl_napari.backend.errors import JslError
from jsl_napari.files.limits import check_size
from jsl_napari.files.sources.orientation import Upright
from jsl_napari.files.sources.origin import Opened, Origin
from jsl_napari.files.sources.tiff_array import TiffArray, members_of, open_file, own_series
from jsl_napari.files.sources.tiff_metadata import described
from jsl_napari.files.sources.tiff_samples import JPEG, Converted, conversion, palette_of
from jsl_napari.files.stack import Stack

_ORDERS: dict[str, Any] = {"<": "little", ">": "big"}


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
        scale, names, note = described(file, page)
        files = tuple(member.path for member in members)
        stack = Stack(full, axes, scale, names, tuple(coarser), path=origin.name, members=files)
        palette = palette_of(page)
        if convert := conversion(series, stack, palette, indices):
            arrays = [Converted(array, axes, convert) for array in (full, *coarser)]
            stack = replace(stack, array=arrays[0], axes=arrays[0].axes, coarser=tuple(arrays[1:]))
        # Cameras mean their orientation tag. Microscopy tools ignore it, and so do their labels.
        turn = page.tags.valueof("Orientation", 1)
        photograph = page.photometric > PHOTOMETRIC.MINISBLACK and palette is None
        if turn != 1 and photograph and stack.axes in ("YXS", "SYX"):
            stack = Stack(Upright(stack.plane(), turn), "YXS", path=origin.name)
        return Opened(stack, note, page.compression in JPEG, palette)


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
    promised = (file.imagej_metadata or {}).get("images", 1)
    if promised > first.size // page.size * page.samplesperpixel:
        raise JslError("The file is cut short.")
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise JslError(f"The compression {name} is not supported. Save the file with another.")
    return first
