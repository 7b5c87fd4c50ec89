"""The beliefs' own segmentation: connected components of one class, and their parts at necks."""

from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.compute import kernel
from jsl_napari.backend.segments.slic import pieces

_SPECK = 6
_NECK = 0.85
"""Two lobes are separate parts where their neck is under this share of either's width."""


@dataclass(frozen=True)
class Components:
    """(H, W) maps numbered from 0. Every part lies within one component."""

    whole: Ints
    parts: Ints


@kernel
def root(parent: Ints, node: int) -> int:
    """The representative of `node` in a union-find forest."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _lobes(depth: Floats, whole: Ints, order: Ints) -> Ints:
    """Flood from the deepest pixels outwards; two floods merge unless they meet at a neck."""
    height, width = whole.shape
    parent = np.full(height * width, -1, np.int32)
    flat = depth.ravel()
    for pixel in order:
        row, column = divmod(pixel, width)
        parent[pixel], highest = pixel, -1.0
        for join in range(2):
            for dy, dx in ((0, 1), (1, 0), (0, -1), (-1, 0)):
                y, x = row + dy, column + dx
                if not (0 <= y < height and 0 <= x < width) or whole[y, x] != whole[row, column]:
                    continue
                if parent[y * width + x] < 0:
                    continue
                mine, other = root(parent, pixel), root(parent, y * width + x)
                if not join:
                    if depth[y, x] > highest:
                        parent[pixel], highest = other, depth[y, x]
                    continue
                low, high = (mine, other) if flat[mine] < flat[other] else (other, mine)
                if flat[pixel] > min(_NECK * flat[low], flat[low] - 0.4) or flat[low] < 2.5:
                    parent[low] = high
    for pixel in order:
        parent[pixel] = root(parent, pixel)
    return parent.reshape(height, width)


def components(labels: Ints, splittable: Bools) -> Components:
    """The components of a map of class indices; those of `splittable` classes are cut at necks."""
    whole = pieces(labels, np.zeros_like(labels), _SPECK)
    if not splittable.any():
        return Components(whole, whole)
    inside = splittable[labels]
    core = inside.copy()
    core[1:] &= ~inside[:-1] | (whole[1:] == whole[:-1])
    core[:, 1:] &= ~inside[:, :-1] | (whole[:, 1:] == whole[:, :-1])
    depth = cv2.distanceTransform(core.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    depth = cv2.GaussianBlur(np.minimum(depth, 1000), (0, 0), 1.0)
    pixels = np.flatnonzero(inside)
    heights = (depth.ravel()[pixels] * 32).astype(np.int16)
    order = pixels[np.argsort(-heights, kind="stable")]
    return Components(whole, pieces(_lobes(depth, whole, order), whole, _SPECK))
