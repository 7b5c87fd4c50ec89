"""From the numbers that files store to grey or RGB.

Pictures that are stored on their side, or mirrored.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.files.lazy import Lazy


def is_neutral(colours: NDArray) -> bool:
    """Whether every one of the (..., C) colours is a grey."""
    return bool((colours == colours[..., :1]).all())


def lookup_table(palette: NDArray, used: NDArray) -> NDArray:
    """The 256 colours of an (N, 3) palette; or its greys, if all the `used` indices are grey."""
    table = np.pad(palette[:256], ((0, max(256 - len(palette), 0)), (0, 0)))
    return table[:, 0].copy() if is_neutral(table[used]) else table


def is_ramp(palette: NDArray, used: NDArray) -> bool:
    """Whether a palette is a display table, which is smooth, and not the picture's own colours."""
    bends = np.abs(np.diff(palette[: max(int(used.max()) + 1, 4)].astype(int), n=2, axis=0))
    return len(palette) == 256 and bool(np.median(bends.max(axis=1)) <= 2)


def as_rgb(mode: str, samples: NDArray) -> NDArray:
    """Convert (..., C) samples of 8 or 16 bits from Pillow's colour space `mode` to 8-bit RGB."""
    samples = samples[..., : Image.getmodebands(mode)]
    flat = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8).reshape(-1, samples.shape[-1])
    picture = Image.frombytes(mode, (len(flat), 1), flat.tobytes())
    return np.array(picture.convert("RGB")).reshape(*samples.shape[:-1], 3)


class Upright(Lazy):
    """`stored` pixels as people see them, given an EXIF or TIFF orientation from 1 to 8."""

    def __init__(self, stored: Pixels, orientation: int) -> None:
        self._stored, self._swapped = stored, orientation in (5, 6, 7, 8)
        self._flipped = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
        size = stored.shape[1::-1] if self._swapped else stored.shape[:2]
        self.shape, self.dtype = (*size, *stored.shape[2:]), stored.dtype

    def read(self, box: Box) -> NDArray:
        sides = tuple(
            slice(size - side.stop, size - side.start) if flipped else side
            for side, size, flipped in zip(box, self.shape, self._flipped, strict=False)
        )
        pixels = self._stored[sides[::-1]].swapaxes(0, 1) if self._swapped else self._stored[sides]
        return np.flip(pixels, tuple(axis for axis in (0, 1) if self._flipped[axis]))
