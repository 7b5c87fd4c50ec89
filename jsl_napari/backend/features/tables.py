"""The features of one picture or volume, as the tables that weak learners read.

Region features have a row for each node of the grid. The filter bank has one for each pixel, and is
kept as small maps that are interpolated on demand.
"""

import math
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal, TypeAlias

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.geometry import volume_shape
from jsl_napari.backend.core.grid import STRIDE, Grid
from jsl_napari.backend.core.resampling import Zooms, resample, sample
from jsl_napari.backend.core.threads import cached_property

Reads: TypeAlias = Literal["regions", "tokens", "pixels", "voxels", "levels", "patches"]
"""The group of features that a weak learner reads.

"regions" are the built-in region features, "tokens" DINOv2's, "pixels" the flat filter bank,
"voxels" that with the filters in 3D, "levels" the filters with raw brightness added, and "patches"
the brightness plane itself.
"""
ON_GRID = ("regions", "tokens")
"""The groups that exist at the nodes only."""


@dataclass(frozen=True)
class Features:
    """The features of one image, at the working scale. A volume's have a Z axis before the rows."""

    nodes: Floats
    """(rows, columns, D) region features."""
    responses: tuple[Floats, ...]
    """The filter bank, in (C, d, h, w) groups of one resolution each. A picture has d = 1."""
    appearance: Floats
    """(H, W, C) lightly smoothed planes, brightness first, for segments and patches."""
    columns: dict[Reads, tuple[int, int]]
    """The start and stop of each group's columns: in `nodes` if it is ON_GRID, and else in `at`."""
    scales: tuple[float, ...]
    """The scale of the filter in each column of `at`, in pixels."""
    aspect: float = 1.0
    """The step between planes, in pixels."""
    powers: tuple[float, ...] = ()
    """With a model of volumes, the power of the contrast that each column of `at` goes by."""

    @property
    def shape(self) -> tuple[int, ...]:
        """(H, W), or (Z, H, W)."""
        return self.appearance.shape[:-1]

    @property
    def grid(self) -> Grid:
        """The grid of the `nodes`."""
        return Grid(self.shape, self.aspect)

    @property
    def regions(self) -> Floats:
        """(N, D) the `nodes`, as a table."""
        return self.nodes.reshape(-1, self.nodes.shape[-1])

    @property
    def nbytes(self) -> int:
        """The memory that they take."""
        return sum(array.nbytes for array in (self.nodes, self.appearance, *self.responses))

    def within(self, box: Box) -> "Features":
        """The features of a box whose corner lies on the grid."""
        cells = self.grid.cells_of(box)
        planes = (slice(0, 1), *box)[-3]
        padded = Box((planes, *Box(cells[-2:]).enlarged(STRIDE)))
        groups = tuple(
            np.ascontiguousarray(group[:, *padded.shrunk([round(1 / own) for own in zoom])])
            for group, zoom, _ in self._groups
        )
        nodes, appearance = map(np.ascontiguousarray, (self.nodes[cells], self.appearance[box]))
        return replace(self, nodes=nodes, responses=groups, appearance=appearance)

    def at(self, pixels: Ints) -> Floats:
        """The filter bank at some flat pixel indices: (len(pixels), d)."""
        places = np.zeros((3, len(pixels)), np.int32)
        places[-len(self.shape) :] = self.grid.positions(pixels.astype(np.int32, copy=False))
        out = np.empty((len(pixels), len(self.scales)), np.float32)
        for group, zoom, first in self._groups:
            sample(group, zoom, places, out, first)
        return out

    def rows(self, z: int, top: int, bottom: int, wanted: range) -> Floats:
        """The filter bank at every pixel of some rows of a plane: (d, pixels).

        Only the columns in `wanted` are sure to be filled in.
        """
        out = np.empty((len(self.scales), bottom - top, self.shape[-1]), np.float32)
        for group, zoom, first in self._groups:
            if first < wanted.stop and wanted.start < first + len(group):
                resample(group, zoom, z, top, out[first : first + len(group)])
        return out.reshape(len(out), -1)

    @cached_property
    def _groups(self) -> list[tuple[Floats, Zooms, int]]:
        """Each group of responses, with its size over the image's and its first column.

        Along Z, a group has one plane for each 1, 2, 4 or 8 of the image, and one for any rest.
        """
        firsts, groups = accumulate(map(len, self.responses), initial=0), []
        for group, first in zip(self.responses, firsts, strict=False):
            deep = 0.5 ** math.ceil(math.log2(volume_shape(self.shape)[0] / group.shape[1]))
            flat = group.shape[2] / (self.nodes.shape[-3] * STRIDE)
            groups.append((group, (deep, flat, flat), first))
        return groups
