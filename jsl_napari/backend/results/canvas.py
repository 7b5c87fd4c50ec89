"""From the working scale and class indices back to the user's pixels and class ids."""

from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.arrays import Array, Floats, Ints
from jsl_napari.backend.maps import UNKNOWN, resize_ids


@dataclass(frozen=True)
class Canvas:
    """The image's shape, the model's class ids, and the imposed classes and pins at full size."""

    shape: tuple[int, int]
    class_ids: tuple[int, ...]
    marks: Ints | None = None
    pins: Ints | None = None

    def plane(self, plane: Floats) -> Floats:
        """Resize an (h, w) map of values."""
        if plane.shape == self.shape:
            return plane
        method = cv2.INTER_LINEAR if len(plane) < self.shape[0] else cv2.INTER_AREA
        return cv2.resize(plane, self.shape[::-1], interpolation=method)

    def planes(self, planes: Floats) -> Floats:
        """Resize (K, h, w) maps of values."""
        if planes.shape[1:] == self.shape:
            return planes
        resized = np.empty((len(planes), *self.shape), np.float32)
        for k, plane in enumerate(planes):
            resized[k] = self.plane(plane)
        return resized

    def ids(self, ids: Array) -> Array:
        """Resize an (h, w) map of ids, or a mask."""
        return resize_ids(ids, self.shape)

    def corrected(self, indices: Ints) -> Ints:
        """Full-size class indices, with every correction in force."""
        return (
            indices if self.marks is None else np.where(self.marks == UNKNOWN, indices, self.marks)
        )

    def named(self, indices: Ints) -> Ints:
        """Class indices as the user's ids."""
        wide = max(self.class_ids) > np.iinfo(np.int32).max
        ids: Ints = np.array(self.class_ids, "i8" if wide else "i4")
        return ids[indices]
