"""NIfTI 1 and 2, whose header nibabel reads.

The voxels stay as they are stored, as in ImageJ and SimpleITK: i is X, j is Y and k is Z. So labels
that are written with the same header lie on their image.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jsl_napari.files.access import reading
from jsl_napari.files.images.arrays import Converted, rescaled
from jsl_napari.files.images.origin import Opened, Origin, Scenes
from jsl_napari.files.images.raw import Raw, read_at
from jsl_napari.files.metadata import Note
from jsl_napari.files.scale import Scale
from jsl_napari.files.scenes import suffix_of
from jsl_napari.files.stack import Stack

SUFFIXES = (".nii", ".nii.gz")
_AXES = "XYZTCQQ"
"""Our letters for NIfTI's dimensions, of which the first runs fastest."""
_UNITS = {1: "m", 2: "mm", 3: "µm"}
_EXTENDER = 4
"""The bytes after the header, which say whether extensions follow."""
_LONGEST_NOTE = 2**20


def scenes(origin: Origin) -> Scenes:
    """The file's one image."""
    return {"": partial(_opened, origin)}


def header_of(path: Path) -> Any:
    """nibabel's header of the file, with its affines and units; None if it is no NIfTI file."""
    if suffix_of(path) not in SUFFIXES:
        return None
    with reading(path, "a NIfTI file"):
        return _header(Origin.of(path, "a NIfTI file"))


def _header(origin: Origin) -> Any:
    from nibabel import Nifti1Header, Nifti2Header

    start = bytes(read_at(origin, 0, Nifti1Header.sizeof_hdr))
    kind: Any = Nifti1Header if Nifti1Header.may_contain_header(start) else Nifti2Header
    if not kind.may_contain_header(block := bytes(read_at(origin, 0, kind.sizeof_hdr))):
        raise ValueError("no NIfTI header")
    return kind(block, check=False)


def _opened(origin: Origin) -> Opened:
    header = _header(origin)
    shape, dtype = tuple(map(int, (*header.get_data_shape(), 1))), header.get_data_dtype()
    shape = shape[: max(len(shape) - 1, 2)][::-1]
    axes = _AXES[: len(shape)][::-1]
    start = max(int(header.get_data_offset()), header.sizeof_hdr + _EXTENDER)
    if dtype.names:  # RGB or RGBA, with a byte for each sample.
        strides = np.cumprod([dtype.itemsize, *shape[:0:-1]])[::-1].tolist()
        array: Any = Raw(origin, start, (*shape, 3), np.uint8, (*strides, 1))
        axes += "S"
    else:
        array, (slope, offset) = Raw(origin, start, shape, dtype), header.get_slope_inter()
        if (slope, offset) not in ((None, None), (1, 0)) and dtype.kind != "c":
            array = Converted(array, partial(rescaled, np.float32, slope, offset))
    # As text, the steps lose the noise that single precision gave them.
    steps = dict(zip("XYZ", map(str, np.abs(header.get_zooms())), strict=False))
    unit = _UNITS.get(int(header["xyzt_units"]) % 8)
    if unit is None and {*map(float, steps.values())} != {1}:
        unit = "mm"  # As medical software takes it.
    scale = Scale.of({a: (step, unit) for a, step in steps.items()})
    return Opened(Stack(array, axes, scale), _note(origin, header.sizeof_hdr + _EXTENDER, start))


def _note(origin: Origin, extensions: int, voxels: int) -> Note:
    """Our note, which is the first extension. Each begins with its size and its kind."""
    size = min(voxels - extensions, _LONGEST_NOTE)
    text = bytes(read_at(origin, extensions, size))[8:].partition(b"\0")[0] if size else b""
    return Note.parse(text.decode(errors="replace"))
