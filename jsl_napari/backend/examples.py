"""Training images with their labels, checked, numbered by class and brought to working scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Array, Ints
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.features.planes import with_channels
from jsl_napari.backend.maps import UNKNOWN, id_map, resize_ids, resize_strokes


@dataclass(frozen=True)
class Example:
    """An (H, W, C) image, its class indices (UNKNOWN where unlabelled), and its objects if given."""

    image: Array
    labels: Ints
    objects: Ints | None = None

    def mirrored(self) -> "Example":
        """The example seen left to right."""
        objects = None if self.objects is None else self.objects[:, ::-1]
        return Example(self.image[:, ::-1], self.labels[:, ::-1], objects)

    def labelled_at(self, shape: tuple[int, int]) -> "Example":
        """The same image, with its labels and objects resized to `shape`."""
        objects = None if self.objects is None else resize_ids(self.objects, shape)
        return Example(self.image, resize_strokes(self.labels, shape), objects)


def checked(
    images: Sequence[Array], labels: Sequence[Array], instances: Sequence[Array] | None
) -> list[Example]:
    """Pair the arrays up, with labels still as the user's ids."""
    for what, given in (
        ("label", labels),
        ("instance", images if instances is None else instances),
    ):
        if len(given) != len(images):
            raise JslError(
                f"There are {len(images)} images but {len(given)} {what} arrays. "
                "Pass a list of each, in the same order."
            )
    examples = []
    for i in range(len(images)):
        image, which = with_channels(images[i]), f"of image {i + 1}"
        ids = id_map(labels[i], image.shape, f"labels {which}")
        objects = None if instances is None else id_map(instances[i], ids.shape, f"objects {which}")
        examples.append(Example(image, ids, objects))
    return examples


def are_strokes(examples: Sequence[Example]) -> bool:
    """Whether so little is labelled that the labels say nothing of extent or class frequency."""
    return bool(np.mean([(e.labels != UNKNOWN).mean() for e in examples]) < 0.5)
