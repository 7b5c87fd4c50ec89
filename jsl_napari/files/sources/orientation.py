"""Pictures that are stored on their side, or mirrored."""

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.pixels import Box, Pixels
from jsl_napari.files.lazy import Lazy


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
