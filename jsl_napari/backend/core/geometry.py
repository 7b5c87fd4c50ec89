"""What pictures and volumes share: smoothing and distances in the voxel's true proportions.

A map is (H, W) in a picture and (Z, H, W) in a volume. Lengths are in pixel widths, and `voxel` is
a voxel's size along each of those axes: (1, 1), or (aspect, 1, 1). Planes are worked on as in a
picture, and then one pass runs along Z.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Array, Bools, Floats
from jsl_napari.backend.core.threads import in_threads, kernel

Voxel: TypeAlias = tuple[float, ...]

_LEAST_SIGMA = 0.25
"""A narrower Gaussian, in planes, gives its neighbours under 0.1% and is left out."""
_AT_ONCE = 2**18
"""About how many voxels a thread takes at a time. Fewer would not be worth handing over."""
_DEEPEST = 1000
"""The greatest depth that is told, in pixels."""


def volume_shape(shape: Sequence[int]) -> tuple[int, int, int]:
    """The (Z, H, W) of a map's shape, where a picture has one plane."""
    depth, height, width = (1, *shape)[-3:]
    return depth, height, width


def as_volume(values: Array) -> Array:
    """An (H, W) or (Z, H, W) map as (Z, H, W), which is how kernels take it."""
    return values.reshape(volume_shape(values.shape))


def _each_plane(call: Callable[[int], object], planes: Array) -> None:
    """Call a function with the number of each plane, on all cores."""
    count, each = len(planes), _AT_ONCE // max(planes[0].size, 1) + 1
    parts = [range(start, min(start + each, count)) for start in range(0, count, each)]
    list(in_threads(lambda part: [*map(call, part)], parts))


def smoothed_along_z(planes: Floats, sigma: float) -> Floats:
    """Gaussian smoothing along the first axis alone, by `sigma` planes, with mirrored ends."""
    if len(planes) == 1 or sigma < _LEAST_SIGMA:
        return planes
    weights = cv2.getGaussianKernel(2 * int(3 * sigma + 0.5) + 1, sigma, cv2.CV_32F).ravel()
    reach, rows = len(weights) // 2, np.ascontiguousarray(planes).reshape(len(planes), -1)
    sources, out = np.pad(np.arange(len(rows)), reach, "symmetric"), np.empty_like(rows)

    def fill(z: int) -> None:
        _weighted_sum(rows, sources[z : z + len(weights)], weights, out[z])

    _each_plane(fill, out)
    return out.reshape(planes.shape)


@kernel
def _weighted_sum(rows: Floats, sources: Array, weights: Floats, out: Floats) -> None:
    for start in range(0, len(out), 2048):  # A part stays in the cache while it is summed.
        part = out[start : start + 2048]
        part[:] = 0
        for n in range(len(sources)):
            row, weight = rows[sources[n], start:], weights[n]
            for i in range(len(part)):
                part[i] += weight * row[i]


def smoothed(values: Floats, sigma: float, voxel: Voxel) -> Floats:
    """Gaussian smoothing of a map by `sigma` pixels. Any further, last axis holds channels."""
    planes = values if len(voxel) == 3 else values[None]
    out = np.empty(planes.shape, np.float32)
    _each_plane(lambda z: cv2.GaussianBlur(planes[z], (0, 0), sigma, out[z]), out)
    return smoothed_along_z(out, sigma / voxel[0]).reshape(values.shape)


def depths(mask: Bools, voxel: Voxel) -> Floats:
    """Each voxel's distance in pixels from the nearest that is not in the mask, within 2%."""
    planes = as_volume(np.ascontiguousarray(mask)).view(np.uint8)
    flat = np.empty(planes.shape, np.float32)

    def fill(z: int) -> None:
        np.minimum(cv2.distanceTransform(planes[z], cv2.DIST_L2, 5), _DEEPEST, out=flat[z])

    _each_plane(fill, flat)
    if len(flat) == 1:
        return flat.reshape(mask.shape)
    out = np.empty_like(flat)
    _each_plane(lambda z: _nearest_along_z(flat, z, float(voxel[0]), out[z]), out)
    return out


@kernel
def _nearest_along_z(flat: Floats, z: int, step: float, out: Floats) -> None:
    """The least of hypot(distance within a plane, distance to that plane), for plane `z`."""
    for y in range(len(out)):
        best, own = out[y], flat[z, y]
        for x in range(len(best)):
            best[x] = own[x] * own[x]
        for apart in range(1, len(flat)):
            gap, further = np.float32((apart * step) ** 2), 0
            for x in range(len(best)):
                further += best[x] > gap
            if not further:
                break
            for other in (z - apart, z + apart):
                if 0 <= other < len(flat):
                    row = flat[other, y]
                    for x in range(len(best)):
                        best[x] = min(best[x], row[x] * row[x] + gap)
        for x in range(len(best)):
            best[x] = np.sqrt(best[x])


def resized_along_z(planes: Array, depth: int) -> Array:
    """So many planes in place of these: their means if they are fewer, and else interpolated."""
    if depth == len(planes):
        return planes
    rows = planes.reshape(len(planes), -1).astype(np.float32, copy=False)
    method = cv2.INTER_AREA if depth < len(planes) else cv2.INTER_LINEAR
    resized = cv2.resize(rows, (rows.shape[1], depth), interpolation=method)
    return resized.reshape(depth, *planes.shape[1:])
