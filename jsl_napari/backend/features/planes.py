"""From an image as the user has it to float planes at the model's working scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import cv2
import numpy as np

from jsl_napari.backend.arrays import Array, Floats
from jsl_napari.backend.compute import in_threads
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.features.exposure import Exposure, Profile, Tones
from jsl_napari.backend.pixels import Pixels, boxes, glimpse, read

MAX_CHANNELS = 64
MAX_PIXELS = 40_000_000
_OPPONENTS = np.array([[0.3, 0.59, 0.11], [0.5, -0.5, 0], [0.25, 0.25, -0.5]], np.float32)
_CONTRAST = 0.2
_LOOKED_AT = 50


def channels_of(image: Pixels) -> int:
    """How many channels an image has, or an error that says why it is no image."""
    shape = tuple(image.shape)
    if len(shape) not in (2, 3) or 0 in shape or np.dtype(image.dtype).kind not in "buif":
        raise JslError(
            "An image must be an array of numbers of shape (H, W) or (H, W, C), "
            f"not {image.dtype} of shape {shape}."
        )
    if len(shape) == 3 and shape[2] > MAX_CHANNELS:
        raise JslError(
            f"An image of shape {shape} would have {shape[2]} channels, and the limit "
            f"is {MAX_CHANNELS}. If its channels come first, name its axes."
        )
    return shape[2] if len(shape) == 3 else 1


def working_shape(shape: tuple[int, ...], area: int | None) -> tuple[int, int]:
    """The size at which an image of `shape` is analysed. `area` is that of `Intake`."""
    ratio = 1 if area is None else area / (shape[0] * shape[1])
    zoom = 1 if 0.7 < ratio < 1.45 else min(ratio**0.5, 4)
    return max(round(shape[0] * zoom), 1), max(round(shape[1] * zoom), 1)


def _fixed_white(image: Pixels) -> float | None:
    """The value of white, where the pixel type settles it."""
    kind = np.dtype(image.dtype)
    if kind.kind == "b":
        return 1.0
    return float(256**kind.itemsize - 1) if kind.char in "BH" else None


def _likely_white(images: Sequence[Pixels]) -> float:
    """The value of white that pixels of an open-ended type suggest."""
    top = max(float(np.abs(i).max(where=np.isfinite(i), initial=0)) for i in map(glimpse, images))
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
    """For a field, each plane's range of centres in training, which raw brightness is held to."""
    profiles: tuple[Profile, ...] = ()
    """For a field, how each plane's values were spread in training. Format 1 has none."""

    def __post_init__(self) -> None:
        if not 0 < self.channels <= MAX_CHANNELS or (self.area is not None and self.area < 1):
            raise ValueError("no image fits this intake")

    @classmethod
    def learn(cls, images: Sequence[Pixels], area: int | None) -> "Intake":
        """The intake for these training images."""
        counts = set(map(channels_of, images))
        if len(counts) > 1 and not counts <= {1, 3, 4}:
            raise JslError(
                f"The images have different numbers of channels ({sorted(counts)}). "
                "Train on images of one kind."
            )
        channels = counts.pop() if len(counts) == 1 else 3
        open_ended = [image for image in images if _fixed_white(image) is None]
        open_ended = open_ended[:: len(open_ended) // _LOOKED_AT + 1]
        intake = cls(channels, _likely_white(open_ended) if open_ended else None, area)
        if area is not None:
            return intake
        some = images[:: len(images) // _LOOKED_AT + 1]
        seen = in_threads(
            lambda i: [*map(Tones.of, intake._split(glimpse(i), intake._white(i))[0])], some
        )
        floors, levels, profiles = [], [], []
        for tones in zip(*seen, strict=True):
            floors.append(max(0.4 * float(np.median([own.deviation for own in tones])), 1e-6))
            profiles.append(Profile.learn(tones, floors[-1]))
            centres = [profiles[-1].level(own, floors[-1])[0] for own in tones]
            levels.append((min(centres), max(centres)))
        return cls(channels, intake.white, area, tuple(floors), tuple(levels), tuple(profiles))

    def exposure(self, image: Array) -> Exposure:
        """The exposure of a field, from all of it or a glimpse."""
        white = self._white(image)
        return Exposure(white, self._levels(self._split(image, white)[0]))

    def _levels(self, structure: list[Floats]) -> tuple[tuple[float, float], ...]:
        return tuple(
            profile.level(own, floor) if profile else (own.median, max(own.deviation, floor))
            for own, floor, profile in zip_longest(
                map(Tones.of, structure), self.floors, self.profiles
            )
        )

    def planes(
        self, image: Pixels, exposure: Exposure | None = None
    ) -> tuple[list[Floats], list[Floats], list[Floats]]:
        """Structure planes, whose texture counts; colour planes; and a field's raw brightness.

        If the image is part of a larger one, `exposure` is that one's.
        """
        structure, colour = self._split(image, exposure.white if exposure else self._white(image))
        if not self.floors:
            return structure, colour, []
        standard, raw, levels = [], [], exposure.levels if exposure else self._levels(structure)
        for plane, (centre, spread), floor, seen in zip(
            structure, levels, self.floors, self.levels, strict=True
        ):
            standard.append((plane - centre) * (_CONTRAST / spread))
            raw.append((plane + float(np.clip(centre, *seen) - centre)) * (0.4 * _CONTRAST / floor))
        return standard, colour, raw

    def _white(self, image: Pixels) -> float:
        return _fixed_white(image) or self.white or _likely_white([image])

    def _split(self, image: Pixels, white: float) -> tuple[list[Floats], list[Floats]]:
        height, width = working_shape(image.shape, self.area)
        if height * width > MAX_PIXELS:
            raise JslError(
                f"The image has {height} x {width} pixels, and at most {MAX_PIXELS // 10**6} "
                "megapixels are analysed in one piece. Look at it part by part."
            )
        values = self._values(image, white, max(min(image.shape[0] // height, 64) // 2, 1))
        if values.shape[:2] != (height, width):
            method = cv2.INTER_AREA if height < len(values) else cv2.INTER_CUBIC
            values = cv2.resize(values, (width, height), interpolation=method)
        if self.channels != 3:
            return list(cv2.split(values)), []
        brightness, *colour = cv2.split(cv2.transform(values, _OPPONENTS))
        return [brightness], colour

    def _values(self, image: Pixels, white: float, factor: int) -> Floats:
        """The image between 0 and 1, shrunk by about `factor` band by band to spare memory."""
        bands, (height, width) = [], image.shape[:2]
        for box in boxes(image.shape, height if factor == 1 else 16 * factor, width):
            band = self._matched(np.atleast_3d(read(image, box)))
            values = np.divide(band, np.float32(white), dtype=np.float32)
            values = _repaired(values) if band.dtype.kind == "f" else values
            if factor > 1:
                size = -(-width // factor), max(round(len(band) / factor), 1)
                values = cv2.resize(values, size, interpolation=cv2.INTER_AREA)
            bands.append(values)
        return bands[0] if len(bands) == 1 else np.vstack(bands)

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
                f"has {count}. Use an image of the same kind, choose its channels or name its axes "
                "(--channels, --axes), or train a model on this one."
            )
        return image
