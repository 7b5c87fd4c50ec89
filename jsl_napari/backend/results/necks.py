"""Cuts of one object where its outline narrows, for when the bag holds no segments that part it.

Two objects that touch mostly have two peaks of depth, which is the distance to the outline. A peak
counts for as much as it stands above the neck that leads to a higher one. The watershed of the
depth from the peaks that count most gives the pieces.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from jsl_napari.backend.core.arrays import Bools, Ints

_HEIGHTS = 0.4, 0.25, 0.15, 0.08, 0.04, 0.02, 0.005
"""How far a peak must stand above its neck, as a share of the highest. Each is tried in turn."""
_CUTS, _PIECES = 2, 6
"""The most cuts that are given, and the most pieces of one."""
_LEAST = 0.25
"""A piece is at least this share of the mean piece."""
_CELLS = 2**17
"""A larger box is cut on every n-th pixel, which bounds the time."""


def neck_cuts(mask: Bools, voxel: Sequence[float]) -> list[Ints]:
    """Maps that number the pieces of a mask from 1, the cut at the narrowest necks first.

    `voxel` is a pixel's length along each axis. A mask without a neck has no cut.

    >>> y, x = np.indices((21, 37))
    >>> pair = (np.hypot(y - 10, x - 10) < 10) | (np.hypot(y - 10, x - 26) < 10)
    >>> [int(pieces.max()) for pieces in neck_cuts(pair, (1, 1))]
    [2]
    """
    side = (mask.size * math.prod(voxel) / _CELLS) ** (1 / mask.ndim)
    steps = [max(round(side / length), 1) for length in voxel]
    coarse = np.pad(mask[*(slice(None, None, step) for step in steps)], 1)
    spacing = np.multiply(voxel, steps)
    depth = ndimage.distance_transform_edt(coarse, spacing)
    depth = ndimage.gaussian_filter(depth, spacing.min() / spacing) * coarse
    cuts, found = list[Ints](), 1
    for height in _HEIGHTS if depth.any() else ():
        peaks, count = ndimage.label(
            h_maxima(depth, height * depth.max()), np.ones([3] * mask.ndim)
        )
        if not found < count <= _PIECES:
            continue
        found, pieces = count, watershed(-depth, peaks, mask=coarse)
        sizes = np.bincount(pieces.ravel())[1:]
        if sizes.min() >= _LEAST * sizes.mean():
            nearest = ndimage.distance_transform_edt(pieces == 0, spacing, False, True)
            at = (np.arange(size) // step + 1 for size, step in zip(mask.shape, steps, strict=True))
            cuts.append(pieces[*nearest][np.ix_(*at)] * mask)
        if len(cuts) == _CUTS:
            break
    return cuts
