"""The features of a volume, put together from those of its planes.

Every plane gives its flat filter bank, whose scale space leads on to the `volume_filters`. Both
banks are kept, so that they can compete: where planes lie far apart, the flat one may know more.
Region features are measured on a few planes of each cell, and pooled along Z.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from jsl_napari.backend.core.arrays import Array, Floats
from jsl_napari.backend.core.geometry import resized_along_z, smoothed_along_z
from jsl_napari.backend.core.grid import STRIDE, Grid
from jsl_napari.backend.core.pixels import Pixels, extent, read
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.features.filters import SCALES, smoothed_columns
from jsl_napari.backend.features.normalisation import Preprocessor
from jsl_napari.backend.features.planes import Zoom, check_size, zoomed
from jsl_napari.backend.features.tables import ON_GRID, Features
from jsl_napari.backend.features.volume_filters import POWERS, volume_bank

OfPlane: TypeAlias = Callable[[int, Array, bool], Features]
"""Measures a plane, given its number and its pixels, with its region features or without."""

_POOLED, _POOLED_WITH_TOKENS, _POOL = 2, 1, 0.6
"""The most planes of a cell on which region features are measured, without DINOv2 and with it; and
the sigma in cells by which they are then smoothed along Z. Stored models depend on them."""


def volume_features(
    image: Pixels,
    zoom: Zoom,
    preprocessor: Preprocessor,
    of_plane: OfPlane,
    tokens: bool,
) -> Features:
    """The features of a volume, or of a picture as if it went on unchanged along Z.

    `tokens` says whether the region features include DINOv2's.
    """
    shape, aspect = zoomed(extent(image), zoom), preprocessor.scaling.step
    check_size(shape)
    planes = resized_along_z(read(image), shape[0]) if len(shape) == 3 else read(image)[None]
    grid = Grid((len(planes), *shape[-2:]), aspect)
    flat = _stacked(planes, grid, of_plane, _POOLED_WITH_TOKENS if tokens else _POOLED)
    maps = [response for group in flat.responses for response in group]
    values = smoothed_columns(len(preprocessor.profiles), preprocessor.channels == 3)
    bank = [group for own in values for group in volume_bank([maps[i] for i in own], grid)]
    scales = [scale for own, _ in bank for scale in own]
    # The filters in 3D come first, so that each kind of learner reads one run of columns.
    columns = {
        kind: (start, stop if kind in ON_GRID else stop + len(scales))
        for kind, (start, stop) in flat.columns.items()
    }
    columns["voxels"], columns["pixels"] = columns["pixels"], (len(scales), columns["pixels"][1])
    nodes = smoothed_along_z(flat.nodes, _POOL * STRIDE / (grid.strides[0] * aspect))
    appearance = smoothed_along_z(flat.appearance, SCALES[0] / aspect)
    if len(shape) == 2:
        nodes, appearance = nodes[0], appearance[0]
    responses = (*(group for _, group in bank), *flat.responses)
    # Smoothed values go by the contrast, and all other filters by its root.
    powers = [power for _, group in bank for power in POWERS[-len(group) :]]
    powers += np.where(np.isin(range(len(maps)), values), 1, 0.5).tolist()
    return Features(
        nodes, responses, appearance, columns, (*scales, *flat.scales), aspect, (*powers,)
    )


def _stacked(planes: Array, grid: Grid, of_plane: OfPlane, most: int) -> Features:
    """The flat features of all the planes. A cell's nodes are the mean of at `most` so many."""
    pooled = []
    for start in range(0, len(planes), grid.strides[0]):
        depth = min(grid.strides[0], len(planes) - start)
        count = min(depth, most)
        pooled.append([start + (2 * i + 1) * depth // (2 * count) for i in range(count)])
    described, first = (
        {z for cell in pooled for z in cell},
        of_plane(pooled[0][0], planes[pooled[0][0]], True),
    )
    appearance = np.empty((len(planes), *first.appearance.shape), np.float32)
    groups = [np.empty((len(g), len(planes), *g.shape[2:]), np.float32) for g in first.responses]

    def measure(z: int) -> Floats:
        own = first if z == pooled[0][0] else of_plane(z, planes[z], z in described)
        appearance[z] = own.appearance
        for stack, group in zip(groups, own.responses, strict=True):
            stack[:, z] = group[:, 0]
        return own.nodes

    nodes = [*in_threads(measure, range(len(planes)))]
    layers = np.array([np.mean([nodes[z] for z in cell], 0) for cell in pooled])
    return replace(first, nodes=layers, responses=tuple(groups), appearance=appearance)
