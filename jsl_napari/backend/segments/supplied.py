"""Masks that the user supplies, as cuts through the superpixels and then as segments."""

from collections.abc import Sequence

import numpy as np

from jsl_napari.backend.arrays import Bools, Ints
from jsl_napari.backend.maps import id_map, resize_ids


class Supplied:
    """Masks of the image's `shape`, which may overlap, at the `working` scale."""

    def __init__(
        self, masks: Sequence[Bools], shape: tuple[int, ...], working: tuple[int, int]
    ) -> None:
        self.keys = np.zeros(working, np.int32)
        """Two pixels have the same key if they lie in the same masks."""
        self._pixels, used = [], 1
        for mask in masks:
            pixels = np.flatnonzero(resize_ids(id_map(mask, shape, "masks") != 0, working))
            old, new = np.unique(self.keys.flat[pixels], return_inverse=True)
            self.keys.flat[pixels], used = new + used, used + len(old)
            self._pixels.append(pixels)

    def rows(self, superpixels: Ints) -> Bools:
        """Each mask as a row over superpixels that were split along the keys."""
        rows = np.zeros((len(self._pixels), superpixels.max() + 1), bool)
        for row, pixels in zip(rows, self._pixels, strict=True):
            row[superpixels.flat[pixels]] = True
        return rows
