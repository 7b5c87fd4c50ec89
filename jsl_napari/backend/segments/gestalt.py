"""Class-independent features of segments, from which the ranker predicts their quality.

As in CPMC, they describe the cut around a segment, its region, and Gestalt properties such as
homogeneity. The choice of features is our own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.geometry import Voxel
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.numerics.simd import LANES, load, multiply_add, splat, store
from jsl_napari.backend.segments.proposers import Segments
from jsl_napari.backend.segments.superpixels import Superpixels

_PRODUCTS = {2: [[2, 4], [4, 3]], 3: [[3, 7, 8], [7, 4, 6], [8, 6, 5]]}
"""Where `Superpixels.moments` has the product of each two axes."""
_ROUND = {2: 4 * np.pi, 3: 4 / 3 * np.pi * 5**1.5}
"""The size of a disc, and of a ball, whose variance along each axis is 1."""


@dataclass(frozen=True)
class Shapes:
    """What is measured of each of S segments."""

    area: Floats
    centre: Floats
    """(S, axes) mean position."""
    belief: Floats
    """(S, K) mean beliefs."""
    around: sparse.csr_array
    """(S, n): the share of each segment's outline that it has with each superpixel outside."""
    features: Floats
    """(S, D) the ranker's inputs. First come the mean boundary strengths around and within."""

    def __getitem__(self, rows: Ints) -> "Shapes":
        return Shapes(*(getattr(self, name)[rows] for name in self.__dataclass_fields__))


def measure(segments: Segments, graph: Superpixels, strength: Floats, scene: bool) -> Shapes:
    """Describe every segment. Only in a `scene` do position and direction count."""
    members, same = segments.members, graph.whole[graph.tails] == graph.whole[graph.heads]
    neck = same & (graph.part[graph.tails] != graph.part[graph.heads])
    cues = (np.ones_like(strength), strength, strength**2, graph.contrast, same, neck)
    arcs = np.zeros((len(strength), LANES), np.float32)
    arcs[:, : len(cues)] = np.stack(cues, 1) * graph.length[:, None]
    sums, box, ends, outside, lengths = _border_sums(
        members.indptr, members.indices, graph.starts, graph.heads, arcs, graph.box
    )
    outline = np.maximum(sums[:, 0, 0], 1)
    across, within = (sums[:, side, 1:6] / np.maximum(sums[:, side, :1], 1) for side in (0, 1))
    shares = lengths / np.repeat(outline, np.diff(ends))
    around = sparse.csr_array((shares, outside, ends), members.shape)
    area, frame = members @ graph.area, members @ graph.frame

    def mean(values: Floats) -> Floats:
        return members @ (values * graph.area[:, None]) / area[:, None]

    def spread(values: Floats, middle: Floats) -> Floats:
        squares = mean((values**2).sum(1, keepdims=True))[:, 0]
        return np.sqrt(np.maximum(squares - (middle**2).sum(1), 0))

    centre, inertia, solidity, elongation = form(area, mean(graph.moments), graph.grid.voxel)
    axes = len(inertia.T)
    colour, belief = mean(graph.colour), mean(graph.belief)
    nearby, extent = around @ graph.belief, box[:, axes:] - box[:, :axes]
    features = [
        across[:, 0],
        within[:, 0],
        *across[:, 1:].T,
        *within[:, 1:].T,
        np.log(graph.grid.section(area)),
        np.log((outline + frame) / graph.breadth(area)),
        frame / (outline + frame),
        solidity,
        elongation,
        area / extent.prod(1),
        spread(graph.colour, colour),
        np.linalg.norm(colour - around @ graph.colour, axis=1),
        spread(graph.belief, belief),
        belief.max(1),
        (belief * nearby).sum(1),
        *np.minimum(mean(1 / graph.group_areas) * area[:, None], 3).T,
        segments.believed,
    ]
    if scene:
        (height, width), (y, x), yy, xx = (
            graph.grid.shape,
            centre.T,
            inertia[:, 0, 0],
            inertia[:, 1, 1],
        )
        features += [y / height, np.abs(x / width - 0.5), box[:, 0] / height, box[:, 2] / height]
        features += [extent[:, 1] / width, np.log(yy / xx), area / (height * width)]
    return Shapes(area, centre, belief, around, np.stack(features, 1, dtype="f4"))


def form(area: Floats, moments: Floats, voxel: Voxel) -> tuple[Floats, Floats, Floats, Floats]:
    """The (S, axes) centres of regions, their covariances in pixel widths, and two (S,) shapes.

    Solidity is 1 for an ellipse, and less for all else. Elongation is 0 for a disc or a ball.
    """
    axes = len(voxel)
    centre, squares = moments[:, :axes], moments[:, _PRODUCTS[axes]]
    inertia = squares - centre[:, None] * centre[..., None] + np.eye(axes) / 12
    inertia = inertia * np.outer(voxel, voxel)
    # The geometric mean of the variances along the principal axes.
    ellipse = np.maximum(np.linalg.det(inertia), 1e-3) ** (1 / axes)
    solidity = area * voxel[0] / (_ROUND[axes] * ellipse ** (axes / 2))
    return centre, inertia, solidity, np.log(np.trace(inertia, 0, 1, 2) / (axes * ellipse))


@kernel
def _border_sums(
    bounds: Ints, members: Ints, starts: Ints, heads: Ints, cues: Floats, box: Ints
) -> tuple[Floats, Ints, Ints, Ints, Floats]:
    """Sum the (arcs, LANES) `cues` over the arcs that leave each segment, and those within it.

    Segment s holds the superpixels `members[bounds[s]:bounds[s + 1]]`. Returns the (S, 2, LANES)
    sums, the boxes, and in CSR form the head and length of each arc that leaves.
    """
    count, axes = len(bounds) - 1, box.shape[1] // 2
    sums = np.zeros((count, 2, cues.shape[1]), np.float32)
    boxes = np.empty((count, 2 * axes), np.int32)
    inside = np.full(len(starts) - 1, -1)
    ends, most = np.zeros(count + 1, np.int32), 1
    for i in members:
        most += starts[i + 1] - starts[i]
    outside, lengths, size = np.empty(most, np.int32), np.empty(most, np.float32), 0
    for s in range(count):
        own = members[bounds[s] : bounds[s + 1]]
        for i in own:
            inside[i] = s
        for side in range(2 * axes):
            boxes[s, side] = box[own[0], side]
        across, within = splat(0), splat(0)
        for i in own:
            for side in range(axes):
                boxes[s, side] = min(boxes[s, side], box[i, side])
                boxes[s, side + axes] = max(boxes[s, side + axes], box[i, side + axes])
            for arc in range(starts[i], starts[i + 1]):
                leaves, values = inside[heads[arc]] != s, load(cues, arc, 0)
                across = multiply_add(splat(leaves), values, across)
                within = multiply_add(splat(not leaves), values, within)
                outside[size], lengths[size] = heads[arc], cues[arc, 0]
                size += leaves
        store(sums[s], 0, 0, across)
        store(sums[s], 1, 0, within)
        ends[s + 1] = size
    return sums, boxes, ends, outside[:size].copy(), lengths[:size]
