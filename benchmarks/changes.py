"""What a lab's images differ in without showing anything else: type, gain, borders and light."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Array


@dataclass(frozen=True)
class Changed:
    """An image to label, with keywords for `predict`. Its `truth` is 0 on all that was added."""

    image: Array
    truth: Array
    options: dict[str, Any] = field(default_factory=dict)


Change = Callable[[Array, Array], Changed]


def _values(change: Callable[[Array], Array]) -> Change:
    return lambda image, truth: Changed(change(image), truth)


def _hot_pixels(image: Array) -> Array:
    hot, rng = image.astype(np.uint16), np.random.default_rng(image.size)
    hot[rng.integers(image.shape[0], size=5), rng.integers(image.shape[1], size=5)] = 65535
    return hot


def _padded(widths: tuple[tuple[int, int], tuple[int, int]], value: int) -> Change:
    def change(image: Array, truth: Array) -> Changed:
        more = [*widths, (0, 0)][: image.ndim]
        return Changed(np.pad(image, more, constant_values=value), np.pad(truth, widths))

    return change


def _data_bar(image: Array, truth: Array) -> Changed:
    """36 black rows below the image, with white text and a scale bar."""
    bar = np.zeros((36, *image.shape[1:]), np.uint8)
    white = (255, 255, 255)
    cv2.putText(bar, "15.0 kV  x5,000  WD 8.1 mm", (6, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.45, white)
    cv2.rectangle(bar, (bar.shape[1] - 70, 8), (bar.shape[1] - 10, 11), white, cv2.FILLED)
    return Changed(np.vstack([image, bar]), np.pad(truth, ((0, 36), (0, 0))))


def _lit(light: Callable[[Array, Array], Array]) -> Change:
    def change(image: Array, truth: Array) -> Changed:
        y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in truth.shape), indexing="ij")
        lit = np.atleast_3d(image) * light(y, x)[..., None]
        return Changed(lit.round().astype(np.uint8).reshape(image.shape), truth)

    return change


def _finer(image: Array, truth: Array) -> Changed:
    """Twice the resolution, with a pixel size that says so."""
    finer = cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    return Changed(finer, truth.repeat(2, 0).repeat(2, 1), {"spacing": (SPACING / 2, SPACING / 2)})


SPACING = 0.5
"""The pixel size, in µm, that the training images are said to have."""
CHANGES: dict[str, Change] = {
    "same numbers as uint16": _values(lambda image: image.astype(np.uint16)),
    "12 bits": _values(lambda image: image.astype(np.uint16) * 16),
    "16 bits": _values(lambda image: image.astype(np.uint16) * 257),
    "floats": _values(lambda image: image.astype(np.float32) / 255),
    "gain 8": _values(lambda image: image.astype(np.uint16) * 8),
    "gain 1.3": _values(lambda image: image.astype(np.float32) * 1.3),
    "gain 0.8": _values(lambda image: image.astype(np.float32) * 0.8),
    "gain 0.4": _values(lambda image: image.astype(np.float32) * 0.4),
    "hot pixels": _values(_hot_pixels),
    "black columns": _padded(((0, 0), (25, 0)), 0),
    "white frame": _padded(((40, 40), (40, 40)), 255),
    "data bar": _data_bar,
    "light falls across": _lit(lambda y, x: 1 - 0.25 * (x + 1) / 2),
    "vignetting": _lit(lambda y, x: 1 - 0.25 * (x**2 + y**2) / 2),
    "twice the resolution": _finer,
}


def montages(
    images: Sequence[Array], truths: Sequence[Array]
) -> list[tuple[Changed, list[Changed]]]:
    """Each four images in a grid of 2 x 2, cut to one size, and the same four one by one."""
    found, count = [], len(images)
    for first in range(0, count, 4):
        chosen = [i % count for i in range(first, first + 4)]
        height, width = np.min([truths[i].shape for i in chosen], 0)
        cells = [Changed(images[i][:height, :width], truths[i][:height, :width]) for i in chosen]
        image, truth = (
            np.vstack([np.hstack(parts[:2]), np.hstack(parts[2:])])
            for parts in ([own.image for own in cells], [own.truth for own in cells])
        )
        found.append((Changed(image, truth), cells))
    return found
