"""MRC, the format of electron tomograms and density maps, whose header mrcfile describes.

Sections, rows and columns are Z, Y and X, as they are stored.
"""

from functools import partial
from typing import Any

import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.images.origin import Opened, Origin, Scenes
from jsl_napari.files.images.raw import Raw, read_at
from jsl_napari.files.scale import Scale
from jsl_napari.files.scenes import suffix_of
from jsl_napari.files.stack import Stack

_SERIES = (".mrcs", ".st", ".ali")
"""Particles, frames or tilts: sections that make no volume."""
SUFFIXES = (".mrc", ".rec", ".map", *_SERIES, ".mrc.gz", ".map.gz")
_BYTES, _RGB = 0, 16
_REFUSED = {3: "complex numbers", 4: "complex numbers", 101: "values of 4 bits"}
"""The header's modes, which say what the values are."""
_IMOD = 1146047817
_IMOD_WORDS = slice(38, 40)
"""The stamp that IMOD leaves in a header, and where it lies, before a word of flags."""


def scenes(origin: Origin) -> Scenes:
    """The file's one image."""
    return {"": partial(_opened, origin)}


def _opened(origin: Origin) -> Opened:
    from mrcfile import utils
    from mrcfile.dtypes import HEADER_DTYPE

    # Older instruments leave out the stamp that states the byte order, or get it wrong.
    content = bytes(read_at(origin, 0, HEADER_DTYPE.itemsize))
    order = min("<>", key=lambda own: int(np.frombuffer(content, f"{own}u4", 4).max()))
    header: Any = np.frombuffer(content, HEADER_DTYPE.newbyteorder(order)).reshape(())
    header, mode = header.view(np.recarray), int(header["mode"])
    if mode in _REFUSED:
        raise JslError(f"It holds {_REFUSED[mode]}, which are not read. Convert it with IMOD.")
    shape = utils.data_shape_from_header(header)
    series = suffix_of(origin.path) in _SERIES or (header.ispg == 0 and header.mz <= 1)
    axes = "TYX" if series and len(shape) == 3 else "TZYX"[-len(shape) :]
    stamp, flags = np.frombuffer(content, f"{order}i4")[_IMOD_WORDS]
    # Bytes have been signed since 2014. IMOD says whether its own are.
    unsigned = not flags & 1 if stamp == _IMOD else header.dmax > np.iinfo(np.int8).max
    if mode == _RGB:
        shape, axes = (*shape, 3), f"{axes}S"
    plain = mode == _RGB or (mode == _BYTES and unsigned)
    dtype = np.uint8 if plain else utils.data_dtype_from_header(header)
    array = Raw(origin, len(content) + int(header.nsymbt), shape, dtype)
    return Opened(Stack(array, axes, _scale(header, axes)))


def _scale(header: Any, axes: str) -> Scale:
    """The cell's size over its sampling. Writers that know no size make that 1 Å."""
    cell = zip(header.cella.item(), (header.mx, header.my, header.mz), strict=True)
    steps = [float(f"{length / max(int(count), 1):.7g}") for length, count in cell]
    stored = [int(header.mapc), int(header.mapr), int(header.maps)]
    if sorted(stored) == [1, 2, 3]:  # Which of the cell's axes the columns, rows and sections are.
        steps = [steps[axis - 1] for axis in stored]
    if steps[:2] == [1, 1]:
        return Scale()
    return Scale.of({a: (step, "Å") for a, step in zip("XYZ", steps, strict=True) if a in axes})
