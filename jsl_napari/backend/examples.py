"""A training image, or a window of one, with its labels at the working scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.arrays import Ints
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.backend.pixels import Box, Pixels


@dataclass(frozen=True)
class Example:
    """The `window` of the `image` given at place `index`, its class indices, and any objects."""

    index: int
    image: Pixels
    window: Box
    labels: Ints
    """Negative where unlabelled."""
    objects: Ints | None = None
    pins: Ints | None = None
    """Objects that the user pinned. Unlike `objects`, they say nothing where they are 0."""
    mirror: bool = False

    @property
    def outlines(self) -> Ints | None:
        """All the objects whose outlines are known."""
        if self.objects is None or self.pins is None:
            return self.pins if self.objects is None else self.objects
        return np.where(self.pins, self.pins + int(self.objects.max()), self.objects)

    def mirrored(self) -> "Example":
        """The image and its labels, seen from right to left."""
        return replace(self, labels=self.labels[:, ::-1], objects=None, pins=None, mirror=True)


def are_strokes(examples: Sequence[Example]) -> bool:
    """Whether so little is labelled that the labels say nothing of extent or class frequency."""
    shares = [np.count_nonzero(e.labels != UNKNOWN) / e.labels.size for e in examples]
    return bool(np.mean(shares) < 0.5)
