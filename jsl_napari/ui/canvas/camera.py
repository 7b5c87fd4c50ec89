"""Reading and moving napari's camera and sliders over a picture, or a volume from any side."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from napari.components import ViewerModel
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.ui.canvas.layer_images import LayerImage

_FILLED = 0.95
"""The share of the canvas that a fitted image fills, as in napari's own fit."""
_CLOSE_UP = 400
"""The most pixels across the canvas when it is sent to a place. More context, less detail."""
_OBLIQUE = (-0.8, 0.45, -0.35), (0.0, -1.0, 0.0)
"""Where the 3D view first looks, and which way is up: nearly as from above, but at three faces."""


@dataclass(frozen=True)
class Camera:
    """The camera of `viewer` over `source`, whose pixels have two `axes` or, in a volume, three.

    All but `facing`, `in_3d`, `turn` and `fit` are for a camera that is `facing`.
    """

    viewer: ViewerModel
    source: LayerImage
    axes: int = 2

    @property
    def facing(self) -> bool:
        """Whether the viewer shows one plane: of a volume, across any of its axes."""
        dims = self.viewer.dims
        return dims.ndisplay == 2 and set(dims.displayed) <= set(self._dims)

    @property
    def in_3d(self) -> bool:
        """Whether the viewer shows the volume in 3D."""
        return self.axes == 3 and set(self.viewer.dims.displayed) == set(self._dims)

    @property
    def axis(self) -> int:
        """The axis of a volume that it looks along. It is 0 for a picture."""
        return next((axis for axis in range(self.axes) if axis not in self._shown), 0)

    @property
    def pixels_per_dot(self) -> float:
        """How many of the image's pixels one of the screen's spans."""
        size = np.abs(self.source.layer.scale[-2:]).min()
        return float(1 / (self.viewer.scene.camera.zoom * size))

    @property
    def view(self) -> Box:
        """The pixels that the canvas shows, or else the nearest one."""
        camera, dims = self.viewer.scene.camera, self.viewer.dims
        middle = np.array(camera.center[-2:])
        reach = np.array(self.viewer.canvas.size) / (2 * camera.zoom)
        corners = np.tile(np.array(dims.point, float), (4, 1))
        corners[:, dims.displayed] = [*product(*zip(middle - reach, middle + reach, strict=True))]
        pixels = np.array([self.source.position_at(corner, self.axes) for corner in corners])
        if self.axes == 3:
            pixels[:, self.axis] = round(self.source.position_at(dims.point, 3)[self.axis])
        low, high = np.clip([pixels.min(0), pixels.max(0)], 0, self._shape - 1).astype(int).tolist()
        return Box.between(low, [end + 1 for end in high])

    def pixel_at(self, world: Sequence[float]) -> Pixel | None:
        """The pixel at a position in the world, if that is inside the image."""
        pixel = self.source.position_at(world, self.axes).round().astype(int)
        return tuple(pixel.tolist()) if ((pixel >= 0) & (pixel < self._shape)).all() else None

    def pixel_near(self, world: Sequence[float]) -> Pixel:
        """The pixel that is nearest to a position in the world."""
        pixel = self.source.position_at(world, self.axes).round().clip(0, self._shape - 1)
        return tuple(pixel.astype(int).tolist())

    def centre_on(self, pixel: Sequence[float]) -> None:
        """Bring a pixel to the middle of the canvas, and in a volume the slider to its plane."""
        if self.axes == 3:
            self.viewer.dims.set_point(self._dims[self.axis], self._world(pixel)[self.axis])
        self._pan_to(pixel)

    def turn(self, axis: int | None) -> None:
        """Look along an axis of the volume, with Z pointing down from the side; or else in 3D."""
        dims, own, was_3d = self.viewer.dims, self._dims, self.in_3d
        order = [dim for dim in dims.order if dim not in own]
        if axis is not None and self.axes == 3:
            own.insert(0, own.pop(axis))
        dims.order = (*order, *own)
        dims.ndisplay = 3 if axis is None else 2
        if axis is None and not was_3d:
            self.viewer.scene.camera.set_view_direction(*_OBLIQUE)
        self.fit()

    def fit(self) -> None:
        """Show the whole image. napari's own fit fails on a layer with fewer axes than another."""
        if self.in_3d:
            self.viewer.fit_to_view()
        if self.facing:
            corners = [self._world(at) for at in product(*((0, n) for n in self._shape))]
            room = self.viewer.canvas.size / np.ptp(corners, axis=0)[self._shown]
            self.viewer.scene.camera.zoom = _FILLED * room.min()
            self._pan_to((self._shape - 1) / 2)

    def show(self, box: Box) -> None:
        """Fill the canvas with a box, which in a volume is one plane across the `axis`."""
        corners = self._world(box.start), self._world(box.stop)
        room = self.viewer.canvas.size / np.ptp(corners, axis=0)[self._shown]
        self.viewer.scene.camera.zoom = room.min()
        self.centre_on((np.add(box.start, box.stop) - 1) / 2)
        if (np.array(box.shape) == self._shape)[self._shown].all():
            self.fit()

    def close_in_on(self, pixel: Sequence[float]) -> None:
        """Zoom in on a pixel, or as near it as fills the canvas with the image."""
        shape = self._shape
        voxel = np.array([self.source.entry.stack.scale.aspect or 1, 1, 1][-self.axes :])
        span = min((shape * voxel)[self._shown].max() / 2, _CLOSE_UP)
        margin = np.minimum(0.4 * span / voxel, shape / 2)
        self.viewer.scene.camera.zoom *= self.zoom_for(span)
        self.centre_on(pixel)
        self._pan_to(np.clip(pixel, margin, shape - margin).tolist())

    def zoom_for(self, span: float) -> float:
        """The factor to zoom by, for the shorter side of the canvas to show `span` pixels."""
        return float(min(self.viewer.canvas.size) * self.pixels_per_dot / span)

    @property
    def _shape(self) -> NDArray:
        return np.array(self.source.entry.stack.volume_shape[-self.axes :])

    @property
    def _dims(self) -> list[int]:
        """The viewer's axis for each of the image's."""
        return [self.viewer.dims.ndim + axis for axis in self.source.spatial(self.axes)]

    @property
    def _shown(self) -> list[int]:
        """The axes of the image that run down the screen and across it."""
        return [*map(self._dims.index, self.viewer.dims.displayed)]

    def _world(self, pixel: Sequence[float]) -> NDArray:
        return np.array(self.source.world_of(pixel))

    def _pan_to(self, pixel: Sequence[float]) -> None:
        self.viewer.scene.camera.center = tuple(self._world(pixel)[self._shown])
