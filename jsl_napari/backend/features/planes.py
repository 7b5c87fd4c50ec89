"""From an image as the user has it to float planes at the model's working scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.arrays import Array, Floats
from jsl_napari.backend.errors import JslError

MAX_CHANNELS = 64
MAX_PIXELS = 40_000_000
_OPPONENTS = np.array([[0.3, 0.59, 0.11], [0.5, -0.5, 0], [0.25, 0.25, -0.5]], np.float32)
_CONTRAST = 0.2


def with_channels(image: Array) -> Array:
    """The image as (H, W, C), or an error that says why it is none."""
    image = np.asarray(image)
    if image.ndim not in (2, 3) or not image.size or image.dtype.kind not in "buif":
        raise JslError(
            "An image must be an array of numbers of shape (H, W) or (H, W, C), "
            f"not {image.dtype} of shape {image.shape}."
        )
    if image.ndim == 3 and image.shape[2] > MAX_CHANNELS:
        raise JslError(
            f"An image of shape {image.shape} would have {image.shape[2]} channels, and the limit "
            f"is {MAX_CHANNELS}. If its channels come first, name its axes."
        )
    return image if image.ndim == 3 else image[..., None]


def _fixed_white(image: Array) -> float | None:
    """The value of white, where the pixel type settles it."""
    if image.dtype.kind == "b":
        return 1.0
    return float(256**image.itemsize - 1) if image.dtype.char in "BH" else None


def _likely_white(images: Sequence[Array]) -> float:
    """The value of white that pixels of an open-ended type suggest."""
    top = max(float(np.abs(i).max(where=np.isfinite(i), initial=0)) for i in images)
    if 0 < top < 1e-2 or top > 1e5:
        return top
    return 1.0 if top <= 2 else 255.0 if top <= 300 else 65535.0


def _repaired(values: Floats) -> Floats:
    """Replace NaN and infinity by the mean of the finite pixels nearby."""
    finite = np.isfinite(values)
    if finite.all():
        return values
    known = np.where(finite, values, np.float32(0))
    total, count = (
        cv2.blur(a, (3, 3)).reshape(values.shape) for a in (known, finite.astype(np.float32))
    )
    overall = known.sum((0, 1)) / np.maximum(finite.sum((0, 1)), 1)
    nearby = np.where(count > 0.05, total / np.maximum(count, 0.05), overall)
    return np.where(finite, values, nearby).astype(np.float32)


def _level(plane: Floats) -> tuple[float, float]:
    """A plane's median and standard deviation."""
    return float(np.median(plane[::3, ::3])), float(plane.std())


@dataclass(frozen=True)
class Intake:
    """What a model expects of an image, and how it brings one to that."""

    channels: int
    white: float | None
    """White in training images of an open-ended type, such as float; None if there were none."""
    area: int | None
    """The pixels that a scene is resized to; None for a field, which keeps its pixel size."""
    floors: tuple[float, ...] = ()
    """For a field, the least divisor of each plane, so that mere noise is never stretched."""
    levels: tuple[tuple[float, float], ...] = ()
    """For a field, each plane's range of medians in training, which raw brightness is held to."""

    @classmethod
    def learn(cls, images: Sequence[Array], area: int | None) -> "Intake":
        """The intake for (H, W, C) training images."""
        counts = {image.shape[2] for image in images}
        if len(counts) > 1 and not counts <= {1, 3, 4}:
            raise JslError(
                f"The images have different numbers of channels ({sorted(counts)}). "
                "Train on images of one kind."
            )
        channels = counts.pop() if len(counts) == 1 else 3
        open_ended = [image for image in images if _fixed_white(image) is None]
        intake = cls(channels, _likely_white(open_ended) if open_ended else None, area)
        if area is not None:
            return intake
        some = [intake.planes(image)[0] for image in images[:: len(images) // 50 + 1]]
        medians, spreads = np.array([[_level(p) for p in planes] for planes in some]).T
        floors = np.maximum(0.4 * np.median(spreads, 1), 1e-6).tolist()
        levels = zip(medians.min(1).tolist(), medians.max(1).tolist(), strict=True)
        return cls(channels, intake.white, area, tuple(floors), tuple(levels))

    def working_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """The size at which an image of `shape` is analysed."""
        ratio = 1 if self.area is None else self.area / (shape[0] * shape[1])
        zoom = 1 if 0.7 < ratio < 1.45 else min(ratio**0.5, 4)
        return max(round(shape[0] * zoom), 1), max(round(shape[1] * zoom), 1)

    def planes(self, image: Array) -> tuple[list[Floats], list[Floats], list[Floats]]:
        """Structure planes, whose texture counts; colour planes; and a field's raw brightness."""
        image = self._matched(with_channels(image))
        white = _fixed_white(image) or self.white or _likely_white([image])
        height, width = self.working_shape(image.shape)
        if height * width > MAX_PIXELS:
            raise JslError(
                f"The image has {height} x {width} pixels, and the limit is "
                f"{MAX_PIXELS // 10**6} megapixels. Crop it, or label it in parts."
            )
        values = _repaired(image.astype(np.float32) / np.float32(white))
        if values.shape[:2] != (height, width):
            method = cv2.INTER_AREA if height < len(values) else cv2.INTER_CUBIC
            values = cv2.resize(values, (width, height), interpolation=method)
        if self.channels == 3:
            brightness, *colour = cv2.split(cv2.transform(values, _OPPONENTS))
            structure = [brightness]
        else:
            structure, colour = list(cv2.split(values)), []
        if not self.floors:
            return structure, colour, []
        standard, raw = [], []
        for plane, floor, seen in zip(structure, self.floors, self.levels, strict=True):
            median, spread = _level(plane)
            standard.append((plane - median) * (_CONTRAST / max(spread, floor)))
            raw.append((plane + float(np.clip(median, *seen) - median)) * (0.4 * _CONTRAST / floor))
        return standard, colour, raw

    def as_rgb(self, planes: list[Floats]) -> Floats:
        """An (H, W, 3) picture between 0 and 1, from structure and then colour planes."""
        if self.channels == 3:
            rgb = cv2.transform(cv2.merge(planes), np.linalg.inv(_OPPONENTS))
        else:
            rgb = np.dstack([np.mean(planes[i::3] or planes, 0) for i in range(3)])
        return np.clip(rgb + np.float32(0.45 if self.floors else 0), 0, 1)

    def _matched(self, image: Array) -> Array:
        count = image.shape[2]
        if self.channels == 3 and count == 1:
            return np.repeat(image, 3, axis=2)
        if self.channels == 3 and count == 4 and (image[..., 3] == image[0, 0, 3]).all():
            return image[..., :3]
        if count != self.channels:
            raise JslError(
                f"The model was trained on images with {self.channels} channel(s), and this one "
                f"has {count}. Use an image of the same kind, or train a model on this one."
            )
        return image
