"""Training images with their labels, checked, numbered by class and brought to working scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Array, Ints
from jsl_napari.backend.edits import Edit, pinned
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.features.planes import with_channels
from jsl_napari.backend.maps import UNKNOWN, id_map, resize_ids, resize_strokes


@dataclass(frozen=True)
class Example:
    """An (H, W, C) image, its class indices (negative where unlabelled), and any objects."""

    image: Array
    labels: Ints
    objects: Ints | None = None
    pins: Ints | None = None
    """Objects that the user pinned. Unlike `objects`, they say nothing where they are 0."""

    @property
    def outlines(self) -> Ints | None:
        """All the objects whose outlines are known."""
        if self.objects is None or self.pins is None:
            return self.pins if self.objects is None else self.objects
        return np.where(self.pins, self.pins + int(self.objects.max()), self.objects)

    def mirrored(self) -> "Example":
        """The image and its labels, seen from right to left."""
        return Example(self.image[:, ::-1], self.labels[:, ::-1])

    def labelled_at(self, shape: tuple[int, int]) -> "Example":
        """The same image, with its labels and objects resized to `shape`."""
        maps = (None if m is None else resize_ids(m, shape) for m in (self.objects, self.pins))
        return Example(self.image, resize_strokes(self.labels, shape), *maps)


def checked(
    images: Sequence[Array],
    labels: Sequence[Array],
    instances: Sequence[Array] | None = None,
    unlabelled: int | None = 0,
    edits: Sequence[Sequence[Edit]] | None = None,
) -> list[Example]:
    """Pair the arrays up. Labels are still the user's ids, but negative where unlabelled."""
    for what, given in (("labels", labels), ("instances", instances), ("edits", edits)):
        if given is not None and len(given) != len(images):
            raise JslError(
                f"There are {len(images)} images, but {what} for {len(given)}. "
                "Pass a list of each, in the same order."
            )
    examples = []
    for i in range(len(images)):
        image, which = with_channels(images[i]), f"of image {i + 1}"
        ids, pins = id_map(labels[i], image.shape, f"labels {which}"), None
        if unlabelled is not None:
            ids = np.where(ids == unlabelled, np.int8(UNKNOWN), ids)
        if edits is not None and edits[i]:
            ids, pins = pinned(edits[i], ids)
        objects = None if instances is None else id_map(instances[i], ids.shape, f"objects {which}")
        examples.append(Example(image, ids, objects, pins))
    return examples


def are_strokes(examples: Sequence[Example]) -> bool:
    """Whether so little is labelled that the labels say nothing of extent or class frequency."""
    return bool(np.mean([(e.labels != UNKNOWN).mean() for e in examples]) < 0.5)
