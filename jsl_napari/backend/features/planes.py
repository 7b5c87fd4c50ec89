"""From an image as the user has it to float planes at the model's working scale.

NaN and hot pixels are replaced on the way. Scenes are resized to one area, and micrographs
to one pixel size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Array, Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import Pixels, extent, read

MAX_CHANNELS = 64
MAX_PIXELS = 40_000_000
"""The most pixels that are analysed in one piece, which takes several gigabytes."""
OPPONENTS = np.array([[0.3, 0.59, 0.11], [0.5, -0.5, 0], [0.25, 0.25, -0.5]], np.float32)
"""From R, G and B to brightness and two colour planes."""
_AROUND = np.mgrid[:5, :5].reshape(2, -1)
"""The rows and columns of the square that a hot pixel is compared with."""

Limits: TypeAlias = tuple[tuple[float, ...], tuple[float, ...]]
"""For each channel, the values below and above which a lone pixel is a fault of the sensor."""
Zoom: TypeAlias = tuple[float, ...]
"""Working pixels for each of the image's, down and across; in a volume, along Z first."""

T = TypeVar("T", float, tuple[float, float])

_SAME = 1.1
"""Pixel sizes within this factor count as the same: resampling would blur more than it mends."""
_THICK = 6
"""Planes that lie so many pixels apart are too unlike to be blended, and are kept as they are."""
_MOST_ZOOM, _MOST_DEEP_ZOOM, _LEAST_ZOOM = 8, 32, 1 / 32
"""Past these, a pixel size is likelier to be in the wrong unit than to be of the same specimen."""
_WAYS_TO_SET = (
    "--force-pixel-size, with_spacing in Python, or Manage > Channels and pixel size in the window"
)


def channels_of(image: Pixels) -> int:
    """How many channels an image has, or an error that says why it is no image."""
    shape = tuple(image.shape)
    if len(shape) not in (2, 3, 4) or 0 in shape or np.dtype(image.dtype).kind not in "buif":
        raise JslError(
            "An image must be an array of numbers of shape (H, W) or (H, W, C), "
            f"not {image.dtype} of shape {shape}."
        )
    if len(shape) > 2 and shape[-1] > MAX_CHANNELS:
        raise JslError(
            f"An image of shape {shape} would have {shape[-1]} channels, and the limit "
            f"is {MAX_CHANNELS}. If its channels come first, name its axes."
        )
    return shape[-1] if len(shape) > 2 else 1


def with_channels(image: Array, channels: int) -> Array:
    """An image as (H, W, `channels`). Grey serves as colour, and an even alpha is dropped."""
    image = np.atleast_3d(image)
    count = image.shape[2]
    if channels == 3 and count == 1:
        return np.repeat(image, 3, axis=2)
    if channels == 3 and count == 4 and (image[..., 3] == image[0, 0, 3]).all():
        return image[..., :3]
    if count != channels:
        raise JslError(
            f"The model was trained on images with {channels} channel(s), and this one "
            f"has {count}. Use an image of the same kind, choose its channels or name its axes "
            "(--channels, --axes), or train a model on this one."
        )
    return image


def limits_of(image: Array) -> Limits:
    """The limits for an (H, W, C) image: as far beyond its usual values as those are apart."""
    step = int((image.shape[0] * image.shape[1] / 4096) ** 0.5) or 1
    some = np.sort(_floats(image[::step, ::step]).reshape(-1, image.shape[2]), 0).astype(float)
    low, high = some[[len(some) // 100, -1 - len(some) // 100]]
    return tuple((2 * low - high).tolist()), tuple((2 * high - low).tolist())


def _floats(image: Array) -> Floats:
    """A copy of an (H, W, C) image, with NaN and infinity replaced by the mean nearby."""
    values = image.astype(np.float32)
    if image.dtype.kind != "f" or (finite := np.isfinite(values)).all():
        return values
    known = np.where(finite, values, np.float32(0))
    total, count = (
        cv2.blur(a, (3, 3)).reshape(values.shape) for a in (known, finite.astype(np.float32))
    )
    overall = known.sum((0, 1)) / np.maximum(finite.sum((0, 1)), 1)
    nearby = np.where(count > 0.05, total / np.maximum(count, 0.05), overall)
    return np.where(finite, values, nearby).astype(np.float32)


def _without_hot_pixels(values: Floats, limits: Limits) -> Floats:
    """Give each lone pixel or pair beyond the limits the median around it, in place.

    Light from a real point spreads over its neighbours, so that small spots and thin lines stay.
    """
    for channel, (low, high) in enumerate(zip(*limits, strict=True)):
        plane = values[..., channel]
        if plane.min() < low or plane.max() > high:
            beyond = ((plane < low) | (plane > high)).view(np.uint8)
            crowd = cv2.boxFilter(beyond, -1, (5, 5), normalize=False)
            y, x = np.divmod(np.flatnonzero(beyond & (crowd < 6)), plane.shape[1])
            if not len(y):
                continue
            around = np.pad(plane, 2, "reflect")[y[:, None] + _AROUND[0], x[:, None] + _AROUND[1]]
            median = np.median(around, 1)
            excess = (plane[y, x] - median)[:, None]
            lone = ((around - median[:, None]) * np.sign(excess) > np.abs(excess) / 4).sum(1) <= 2
            plane[y[lone], x[lone]] = median[lone]
    return values


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse a picture or a volume that is too large to be analysed in one piece."""
    if math.prod(shape) > MAX_PIXELS:
        raise JslError(
            f"The image has {' x '.join(map(str, shape))} pixels, and at most "
            f"{MAX_PIXELS // 10**6} megapixels are analysed in one piece. Look at it part by part."
        )


def working_planes(
    image: Pixels, channels: int, limits: Limits, shape: tuple[int, ...]
) -> tuple[list[Floats], list[Floats]]:
    """An image resized to `shape`: structure planes, whose texture counts, and colour planes.

    Values stay in the image's own units. Three channels become brightness and two colour planes.
    """
    height, width = shape
    check_size(shape)
    # A far larger image is shrunk band by band first, to spare memory.
    bands, factor = [], max(min(image.shape[0] // height, image.shape[1] // width, 64) // 2, 1)
    rows = image.shape[0] if factor == 1 else 16 * factor
    for box in Box.whole(image.shape).split((rows, image.shape[1])):
        band = _without_hot_pixels(_floats(with_channels(read(image, box), channels)), limits)
        if factor > 1:
            size = -(-image.shape[1] // factor), max(round(len(band) / factor), 1)
            band = cv2.resize(band, size, interpolation=cv2.INTER_AREA)
        bands.append(band)
    values = bands[0] if len(bands) == 1 else np.vstack(bands)
    if values.shape[:2] != shape:
        method = cv2.INTER_AREA if height < len(values) else cv2.INTER_CUBIC
        values = cv2.resize(values, (width, height), interpolation=method)
    if channels != 3:
        return list(cv2.split(values)), []
    brightness, *colour = cv2.split(cv2.transform(values, OPPONENTS))
    return [brightness], colour


def zoomed(shape: tuple[int, ...], zoom: Zoom) -> tuple[int, ...]:
    """The size at which an image or window of `shape` is analysed."""
    return tuple(max(round(size * factor), 1) for size, factor in zip(shape, zoom, strict=False))


def _spacing_of(image: Pixels) -> tuple[float, float] | None:
    return getattr(image, "spacing", None)


def _aspect_of(image: Pixels) -> float | None:
    return getattr(image, "aspect", None) if len(extent(image)) == 3 else None


def _median(values: Sequence[T]) -> T | None:
    return sorted(values)[len(values) // 2] if values else None


@dataclass(frozen=True)
class Scaling:
    """The scale at which a model sees its images."""

    area: int | None = None
    """The pixels that a scene is resized to; None for micrographs."""
    spacing: tuple[float, float] | None = None
    """The height and width in µm of a micrograph's working pixels, if the training stated any."""
    volumetric: bool = False
    """Whether the model learned from volumes, and so has features and context in 3D."""
    aspect: float | None = None
    """The working step between planes, in working pixels, if the training volumes stated any."""

    def __post_init__(self) -> None:
        if (self.area is not None and self.area < 1) or min(*(self.spacing or [1]), self.step) <= 0:
            raise ValueError("no image fits this scale")

    @classmethod
    def learn(cls, images: Sequence[Pixels], area: int | None) -> "Scaling":
        """For scenes of this `area`, or else for micrographs at their median pixel size."""
        spacing = _median([*filter(None, map(_spacing_of, images))]) if area is None else None
        if all(len(extent(image)) == 2 for image in images):
            return cls(area, spacing)
        if spacing and max(spacing) > _SAME * min(spacing):
            spacing = (side := (spacing[0] * spacing[1]) ** 0.5), side
        flat = cls(area, spacing, True)
        aspects = [own * flat.zoom(image)[-1] for image in images if (own := _aspect_of(image))]
        return replace(flat, aspect=_median(aspects))

    @property
    def step(self) -> float:
        """`aspect`, or else 1: voxels of unknown proportions are taken for cubes."""
        return 1.0 if self.aspect is None else self.aspect

    @property
    def scene(self) -> bool:
        """Whether images are photographs: upright, and resized to one area."""
        return self.area is not None

    def scene_zoom(self, shape: tuple[int, ...]) -> Zoom:
        """The zoom for a scene of `shape`. One that is about the right size keeps its pixels."""
        ratio = (self.area or 0) / (shape[0] * shape[1])
        zoom = 1 if 0.7 < ratio < 1.45 else min(ratio**0.5, 4)
        return zoom, zoom

    def zoom(self, image: Pixels) -> Zoom:
        """The zoom for a whole image. A micrograph that states no pixel size keeps its pixels.

        A volume that states no step between its planes is taken to have the model's proportions.
        """
        if len(extent(image)) == 2:
            return self._plane_zoom(image)
        if not self.volumetric:
            raise JslError("This model labels planes, not volumes. Give it one plane at a time.")
        flat, own = self._plane_zoom(image), _aspect_of(image)
        deep = flat[1] * (own / self.aspect if own and self.aspect else 1)
        if not _LEAST_ZOOM <= deep <= _MOST_DEEP_ZOOM:
            raise JslError(
                f"The volume's planes are {deep:.4g} times as far apart as those that the model "
                "learned from. That is too different to label it. If its Z step is wrong, set the "
                f"sizes along Z, Y and X ({_WAYS_TO_SET}). If not, label it plane by plane "
                "(--planes), or train a model on it."
            )
        thick = min(self.step, self.step * deep) >= _THICK
        return 1 if thick or max(deep, 1 / deep) < _SAME else deep, *flat

    def _plane_zoom(self, image: Pixels) -> Zoom:
        if self.scene:
            return self.scene_zoom(image.shape)
        if self.spacing is None or (own := _spacing_of(image)) is None:
            return 1, 1
        down, across = zoom = own[0] / self.spacing[0], own[1] / self.spacing[1]
        if max(zoom) > _MOST_ZOOM or min(zoom) < _LEAST_ZOOM:
            raise JslError(
                f"The image's pixels are {own[1]:.4g} µm wide, and the model learned from pixels "
                f"of {self.spacing[1]:.4g} µm. That is too far apart to label it. If the image's "
                f"size is wrong, set it ({_WAYS_TO_SET}). If not, train a model on such images."
            )
        return (1, 1) if max(*zoom, 1 / down, 1 / across) < _SAME else zoom
