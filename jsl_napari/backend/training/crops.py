"""What the U-Nets of a thorough training learn from: random crops, turned and distorted."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import kernel

CROPS, SIDE = 4, 64
"""The crops of a batch, and their side in pixels."""
_ZOOM, _TILT = 0.2, 0.15
"""The most that the log of the scale changes, and that a scene is turned, in radians."""
_GAIN, _PLANE_GAIN, _OFFSET, _NOISE = 0.25, 0.1, 0.25, 0.15
"""The most that the log of the gain changes, for all planes and for each, and the greatest offset
and noise, in spreads of a plane."""
_NOISE_SIDE = 256
"""The side of the maps of noise, from which each crop takes a random part."""


@dataclass(frozen=True)
class Pool:
    """Some parts of the training images, with their N pixels listed one after another."""

    shapes: Sequence[tuple[int, ...]]
    starts: Ints
    """The first pixel of each part, and then N."""
    planes: Floats
    """(N, P) standardised image planes."""
    beliefs: Floats
    """(N, K) the held-out `belief_planes`, in half precision."""
    labels: Ints
    """(N,) class indices, and UNKNOWN where unlabelled."""
    folds: Ints
    """(N,) each pixel's fold."""

    def input_of(self, part: int) -> Floats:
        """The (P + K, H, W) input of the networks for one part, as it is."""
        rows = slice(*self.starts[part : part + 2])
        return np.vstack([self.planes[rows].T, self.beliefs[rows].T]).reshape(
            -1, *self.shapes[part]
        )


@kernel
def _warp(image: Floats, matrix: Floats, out: Floats, nearest: Ints) -> None:
    """Interpolate an (H, W, P) image at `matrix` times (y, x, 1), with y and x from `out`'s middle.

    The image is mirrored past its edges. `nearest` gets the flat index of each nearest pixel.
    """
    height, width, planes = image.shape
    for y in range(SIDE):
        for x in range(SIDE):
            down, across = y - (SIDE - 1) / 2, x - (SIDE - 1) / 2
            v = abs(matrix[0, 0] * down + matrix[0, 1] * across + matrix[0, 2])
            u = abs(matrix[1, 0] * down + matrix[1, 1] * across + matrix[1, 2])
            v, u = max(min(v, 2 * height - 2 - v), 0.0), max(min(u, 2 * width - 2 - u), 0.0)
            top, left = int(v), int(u)
            bottom, right = min(top + 1, height - 1), min(left + 1, width - 1)
            a, b = np.float32(v - top), np.float32(u - left)
            for p in range(planes):
                upper = image[top, left, p] + b * (image[top, right, p] - image[top, left, p])
                lower = image[bottom, left, p] + b * (
                    image[bottom, right, p] - image[bottom, left, p]
                )
                out[p, y, x] = upper + a * (lower - upper)
            nearest[y, x] = int(v + 0.5) * width + int(u + 0.5)


class Cropper:
    """Cuts crops from a pool. Those of `upright` images are flipped, and turned only a little."""

    def __init__(self, pool: Pool, upright: bool, rng: np.random.Generator) -> None:
        self._pool, self._turn, self._rng = pool, _TILT if upright else np.pi, rng
        grain = rng.standard_normal((pool.planes.shape[1], _NOISE_SIDE, _NOISE_SIDE), np.float32)
        self._grain = np.stack([cv2.GaussianBlur(own, (0, 0), 0.7) for own in grain])
        self._grain /= self._grain.std()
        coarse = rng.standard_normal((pool.beliefs.shape[1], 20, 20), np.float32)
        size = _NOISE_SIDE, _NOISE_SIDE
        self._blots = np.stack(
            [cv2.resize(own, size, None, 0, 0, cv2.INTER_CUBIC) for own in coarse]
        )
        self._blots -= self._blots.mean(0)

    def cut(self, near: int, doubt: float | None, out: Floats) -> Ints:
        """Fill `out`, (P + K, SIDE, SIDE), with a crop that holds the pixel `near`.

        Its beliefs get blots of noise of about the strength `doubt`, or are left out if that is
        None. Returns the (SIDE, SIDE) pixels of the pool that the crop shows.
        """
        pool, rng = self._pool, self._rng
        part = int(pool.starts.searchsorted(near, "right")) - 1
        (start, stop), shape = pool.starts[part : part + 2], pool.shapes[part]
        planes, beliefs = out[: pool.planes.shape[1]], out[pool.planes.shape[1] :]
        turn, zoom, flip, down, across, gain, shading, noise, blots = rng.uniform(-1, 1, 9).tolist()
        cos, sin = np.exp(_ZOOM * zoom) * np.array(
            [np.cos(self._turn * turn), np.sin(self._turn * turn)]
        )
        row, column = divmod(near - start, shape[1])
        matrix = np.array(
            [
                [cos, sin * np.sign(flip), row + 0.35 * SIDE * down],
                [-sin, cos * np.sign(flip), column + 0.35 * SIDE * across],
            ]
        )
        pixels = np.empty((SIDE, SIDE), np.intp)
        _warp(pool.planes[start:stop].reshape(*shape, -1), matrix, planes, pixels)
        pixels += start

        gains, offsets = rng.uniform(-1, 1, (2, len(planes), 1, 1)).astype(np.float32)
        planes *= np.exp(_GAIN * gain + _PLANE_GAIN * gains)
        planes += _OFFSET * (offsets + shading * np.linspace(-0.5, 0.5, SIDE, dtype=np.float32))
        planes += _NOISE * max(noise, 0) * self._part_of(self._grain)
        if doubt is None:
            beliefs[:] = 0
        else:
            beliefs[:] = pool.beliefs.take(pixels, 0).transpose(2, 0, 1)
            beliefs += doubt * (1 + blots) * self._part_of(self._blots)
        return pixels

    def _part_of(self, noise: Floats) -> Floats:
        top, left = self._rng.integers(_NOISE_SIDE - SIDE, size=2)
        return noise[:, top : top + SIDE, left : left + SIDE]
