"""Novelty detection: whether an image is unlike the training, as another specimen or stain is.

The nodes of the training images are summarised by k-means. Each node of a new image is compared
with its nearest centre, so it does not matter how much of the image each class covers. In an image
of the same kind the differences point every way, and cancel. In another kind they do not, and the
Mahalanobis length of their mean is the image's distance. Nodes that show mere noise are left out.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.features.regions import LEAST_SLOPE, ORIENTATIONS
from jsl_napari.backend.numerics.pca import principal_components

_NODES = 1500
"""How many nodes are sampled, in training and in an image, which bounds the time."""
_CENTRES, _STEPS, _RANK = 24, 5, 24
"""The centres and steps of k-means, and the rank of the covariance around the centres.
From 6 centres and from rank 8 upwards, specimens are told apart about as well.
"""
_FLOOR = 0.018
"""The least spread of a feature: a seventh of that over many kinds of image."""
_MICROGRAPH_LIMIT, _SCENE_LIMIT = (11.0, 6.0), (7.5, 10.0)
"""The greatest familiar distance is a + b / images. Set between the distances of held-out images
and those of other specimens, on the training images of ten tasks."""
_NOISE = 0.15
"""A node has weight 0 while its slopes at the third scale are below this share of those of single
pixels, and weight 1 at twice as much. White noise gives 0.06, whatever the gain.
"""
_FLAT = 2e-4
"""A slope so small that it is mere rounding."""
_SPARSE = 0.05
"""An image with structure in less than this share of its nodes counts for that much less."""
_GREY = 0.002
"""Colour planes stay below this in an image without colour: half a step of eight bits."""


@dataclass(frozen=True)
class Novelty:
    """How unlike the training some nodes are. The novelties of chunks or planes add up."""

    total: float = 0.0
    """The distance, with 1 for the limit, times `structured`."""
    structured: float = 0.0
    """How many of the nodes show more than noise."""
    nodes: int = 0

    def __add__(self, other: "Novelty") -> "Novelty":
        return Novelty(
            self.total + other.total, self.structured + other.structured, self.nodes + other.nodes
        )

    @property
    def score(self) -> float:
        """About 0.3 in an image like the training, and above 1 in an unfamiliar one."""
        return self.total / max(self.structured, _SPARSE * self.nodes, 1)

    @property
    def unfamiliar(self) -> bool:
        """Whether the nodes are unlike those of the training."""
        return self.score > 1


class _Columns:
    """Where `region_features` puts what is compared, for an image with so many channels."""

    def __init__(self, channels: int) -> None:
        windows, histogram = 3, 1 + ORIENTATIONS
        oriented, patterns = 3 * windows * histogram, 80
        means = np.arange(channels * windows) * 2
        planes = 1 if channels == 3 else channels
        starts = 2 * len(means) + np.arange(planes) * (oriented + patterns)
        self.compared: Ints = np.r_[means, (starts[:, None] + oriented + range(patterns)).ravel()]
        """Mean values and local patterns. Orientations and textons told specimens no better."""
        self.colour: Ints = means[planes * windows :]
        self.fine: Ints = starts + histogram
        self.coarse: Ints = self.fine + 2 * windows * histogram

    def structure(self, nodes: Floats) -> Floats:
        """From 0 to 1, how clearly each of (N, D) nodes shows more than noise in some plane."""
        fine, coarse = (np.exp(nodes[:, own]) - LEAST_SLOPE for own in (self.fine, self.coarse))
        return np.clip((coarse / (_NOISE * fine + _FLAT)).max(1) - 1, 0, 1)

    def grey_share(self, nodes: Floats) -> float:
        """The share of the structure in (N, D) nodes that has no colour."""
        weight, grey = self.structure(nodes), (np.abs(nodes[:, self.colour]) < _GREY).all(1)
        return float(weight @ grey / weight.sum()) if weight.any() else 1.0


def _subsample(nodes: Floats) -> Floats:
    """At most `_NODES` random rows. Even steps would meet the same few columns of each image."""
    if len(nodes) <= _NODES:
        return nodes
    return nodes[np.random.default_rng(0).choice(len(nodes), _NODES, replace=False)]


def _nearest(points: Floats, centres: Floats) -> Ints:
    """For each of (N, D) points, the index of the nearest of (K, D) centres."""
    return ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)


def _k_means(nodes: Floats, columns: Ints) -> tuple[Floats, Floats]:
    """Cluster (N, D) nodes by some columns: the centres, and each node less its centre."""
    centres = nodes[:: -(-len(nodes) // _CENTRES)]
    for _ in range(_STEPS):
        nearest = _nearest(nodes[:, columns], centres[:, columns])
        members = (nearest == np.unique(nearest)[:, None]).astype(np.float32)
        centres = members @ nodes / members.sum(1, keepdims=True)
    return centres, nodes - members.T @ centres


@dataclass(frozen=True)
class NoveltyDetector:
    """What the training images looked like, in region features."""

    channels: int
    centres: Floats
    """(K, D) typical nodes."""
    factors: Floats
    """(rank, D): the main directions of the spread around the centres, times its size."""
    limit: float
    """The greatest distance of a familiar image."""

    @classmethod
    def learn(cls, nodes: Floats, channels: int, scene: bool, images: int) -> Self:
        """Summarise the (N, D) nodes of so many images, whether they are labelled or not."""
        columns = _Columns(channels).compared
        centres, spread = _k_means(_subsample(nodes), columns)
        variances, axes = principal_components(spread[:, columns], _RANK)
        factors = np.zeros((_RANK, nodes.shape[1]), np.float32)
        factors[:, columns] = (axes * np.sqrt(variances)).T
        least, more = _SCENE_LIMIT if scene else _MICROGRAPH_LIMIT
        return cls(channels, centres, factors, least + more / images)

    def extended(self, nodes: Floats) -> Self:
        """The detector to which these (N, D) nodes are familiar too."""
        more = _k_means(_subsample(nodes), self._columns.compared)[0]
        return replace(self, centres=np.vstack([self.centres, more]))

    def __call__(self, grid: Floats) -> Novelty:
        """The novelty of an image's (rows, columns, D) region features."""
        count, columns = grid[..., 0].size, self._columns
        nodes = _subsample(grid.reshape(count, -1))
        weight = columns.structure(nodes)
        if not weight.any():
            return Novelty(nodes=count)
        points, centres = self._whitened(nodes), self._whitened(self.centres)
        offset = np.average(points - centres[_nearest(points, centres)], 0, weight)
        distance = float(np.linalg.norm(offset)) / self.limit
        # Each part of a grey photograph may be found in a coloured one, but not all at once.
        if columns.grey_share(nodes) > 0.95 and columns.grey_share(self.centres) < 0.1:
            distance = max(distance, 2.0)
        structured = float(weight.mean()) * count
        return Novelty(distance * structured, structured, count)

    @cached_property
    def _columns(self) -> _Columns:
        return _Columns(self.channels)

    @cached_property
    def _axes(self) -> tuple[Floats, Floats]:
        """Orthogonal directions of spread, and the share of each that whitening takes away."""
        scaled = self.factors[:, self._columns.compared] / _FLOOR
        _, spreads, axes = np.linalg.svd(scaled, full_matrices=False)
        return axes, 1 - 1 / np.hypot(1, spreads)

    def _whitened(self, nodes: Floats) -> Floats:
        """The compared columns, in units of their spread: `factors`, plus `_FLOOR` every way."""
        (axes, shares), points = self._axes, nodes[:, self._columns.compared] / _FLOOR
        return points - (points @ axes.T * shares) @ axes
