"""The working scale: scenes are resized to one area, and micrographs to one pixel size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.pixels import Pixels

Zoom: TypeAlias = tuple[float, float]
"""Working pixels for each of the image's, down and across."""

_SAME = 1.1
"""Pixel sizes within this factor count as the same: resampling would blur more than it mends."""
_MOST_ZOOM, _LEAST_ZOOM = 8, 1 / 32


def zoomed(shape: tuple[int, ...], zoom: Zoom) -> tuple[int, int]:
    """The size at which an image or window of `shape` is analysed."""
    return max(round(shape[0] * zoom[0]), 1), max(round(shape[1] * zoom[1]), 1)


def _spacing_of(image: Pixels) -> tuple[float, float] | None:
    return getattr(image, "spacing", None)


@dataclass(frozen=True)
class Scaling:
    """The scale at which a model sees its images."""

    area: int | None = None
    """The pixels that a scene is resized to; None for micrographs."""
    spacing: tuple[float, float] | None = None
    """The height and width in µm of a micrograph's working pixels, if the training stated any."""

    def __post_init__(self) -> None:
        if (self.area is not None and self.area < 1) or min(self.spacing or [1]) <= 0:
            raise ValueError("no image fits this scale")

    @classmethod
    def learn(cls, images: Sequence[Pixels], area: int | None) -> "Scaling":
        """For scenes of this `area`, or else for micrographs at their median pixel size."""
        stated = sorted(filter(None, map(_spacing_of, images)))
        return cls(area, stated[len(stated) // 2] if stated and area is None else None)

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
        """The zoom for a whole image. A micrograph that states no pixel size keeps its pixels."""
        if self.scene:
            return self.scene_zoom(image.shape)
        if self.spacing is None or (own := _spacing_of(image)) is None:
            return 1, 1
        down, across = zoom = own[0] / self.spacing[0], own[1] / self.spacing[1]
        if max(zoom) > _MOST_ZOOM or min(zoom) < _LEAST_ZOOM:
            raise JslError(
                f"The image's pixels are {own[1]:.4g} µm wide, and the model learned from pixels "
                f"of {self.spacing[1]:.4g} µm. That is too far apart to label it. If a size is "
                "wrong, correct it; if not, train a model at this magnification."
            )
        return (1, 1) if max(*zoom, 1 / down, 1 / across) < _SAME else zoom
