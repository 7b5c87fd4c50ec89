"""The viewer's camera, in the pixels of one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from napari.components import ViewerModel
from numpy.typing import NDArray

from jsl_napari.backend.pixels import Box
from jsl_napari.ui.source import Source

_FILLED = 0.95
_CLOSE_UP = 400  # The most pixels across the canvas, when it is sent to a place.


@dataclass(frozen=True)
class Camera:
    """Reads and moves the camera of `viewer` over `source`, also if the view is transposed."""

    viewer: ViewerModel
    source: Source

    @property
    def facing(self) -> bool:
        """Whether the viewer shows one plane: not the stack from its side, or in 3D."""
        dims = self.viewer.dims
        return sorted(dims.displayed) == [dims.ndim - 2, dims.ndim - 1] and dims.ndisplay == 2

    @property
    def pixels_per_dot(self) -> float:
        """How many of the image's pixels one of the screen's spans."""
        size = np.abs(self.source.layer.scale[-2:]).min()
        return float(1 / (self.viewer.scene.camera.zoom * size))

    @property
    def view(self) -> Box:
        """The pixels that the canvas shows, or else the nearest one."""
        camera, front = self.viewer.scene.camera, self.viewer.dims.point[:-2]
        middle = self._turned(camera.center[-2:])
        reach = self._turned(self.viewer.canvas.size) / (2 * camera.zoom)
        corners = product(*zip(middle - reach, middle + reach, strict=True))
        pixels = np.array([self.source.layer.world_to_data((*front, *at))[-2:] for at in corners])
        low, high = np.clip([pixels.min(0), pixels.max(0)], 0, self._shape - 1).astype(int).tolist()
        return np.s_[low[0] : high[0] + 1, low[1] : high[1] + 1]

    def centre_on(self, pixel: Sequence[float]) -> None:
        """Bring a (row, column) to the middle of the canvas."""
        self.viewer.scene.camera.center = tuple(self._turned(self.source.world_of(pixel)))

    def fit(self) -> None:
        """Show the whole image. napari's own fit fails on a layer with fewer axes than another."""
        corners = [self.source.world_of(at) for at in product(*((0, n) for n in self._shape))]
        room = self._turned(self.viewer.canvas.size) / np.ptp(corners, axis=0)
        self.viewer.scene.camera.zoom = _FILLED * room.min()
        self.centre_on((self._shape - 1) / 2)

    def close_in_on(self, pixel: Sequence[float]) -> None:
        """Zoom in on a pixel, or as near it as fills the canvas with the image."""
        shape = self._shape
        span = min(shape.max() / 2, _CLOSE_UP)
        margin = np.minimum(0.4 * span, shape / 2)
        self.viewer.scene.camera.zoom *= self.zoom_for(span)
        self.centre_on(np.clip(pixel, margin, shape - margin).tolist())

    def zoom_for(self, span: float) -> float:
        """The factor to zoom by, for the shorter side of the canvas to show `span` pixels."""
        return float(min(self.viewer.canvas.size) * self.pixels_per_dot / span)

    @property
    def _shape(self) -> NDArray:
        return np.array(self.source.entry.stack.shape)

    def _turned(self, pair: Sequence[float]) -> NDArray:
        """From the world's last two axes to the screen's (down, across), or back."""
        down, across = self.viewer.dims.order[-2:]
        return np.array(pair if down < across else pair[::-1], float)
