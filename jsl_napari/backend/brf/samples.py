"""What boosting learns from: features at all nodes, and at a sample of the labelled pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Array, Bools, Floats, Ints
from jsl_napari.backend.core.examples import FOLDS, Example
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import cached_property, in_threads
from jsl_napari.backend.features.extractor import Features, Reads

_MAX_SAMPLES = 500_000


@dataclass(frozen=True)
class SampledImage:
    """One training image's place among the nodes and samples."""

    labels: Ints
    pixels: Ints
    nodes: slice
    samples: slice
    brightness: Floats | None

    def on_grid(self, values: Array) -> Array:
        """This image's rows of an (N, ...) array, as (rows, columns, ...)."""
        return values[self.nodes].reshape(*Grid(self.labels.shape).nodes, *values.shape[1:])


@dataclass(frozen=True)
class Samples:
    """N nodes and S labelled pixels of all training images."""

    images: list[SampledImage]
    regions: Floats
    node_details: Floats
    node_fold: Ints
    details: Floats
    node: Ints
    spread: sparse.csr_array
    """(S, N) interpolation from nodes to samples."""
    y: Floats
    weight: Floats
    """How much of the images each sample stands for; the mean is 1."""
    columns: dict[Reads, tuple[int, int]]
    scales: tuple[float, ...]
    """Of each column of `details`, in pixels."""

    @cached_property
    def places(self) -> Ints:
        """The nodes that have samples."""
        return np.unique(self.node)

    @cached_property
    def near(self) -> tuple[Floats, sparse.csr_array]:
        """`regions` and `spread`, cut down to the nodes beside samples if those are few."""
        used = np.flatnonzero(np.bincount(self.spread.indices))
        if 2 * len(used) > len(self.regions):
            return self.regions, self.spread
        return self.regions[used], self.spread[:, used]

    @cached_property
    def fold(self) -> Ints:
        """Each sample's fold."""
        return self.node_fold[self.node]

    @cached_property
    def checked(self) -> Bools:
        """The classes that can be held out. The others lie almost wholly in one fold."""
        return np.count_nonzero(self._confined, 0) == 0

    @cached_property
    def training_masks(self) -> list[Bools]:
        """For each fold, the samples that may be learned from when it is held out."""
        classes = self.y.argmax(1)
        return [(self.fold != f) | self._confined[f, classes] for f in range(FOLDS)]

    @cached_property
    def _confined(self) -> Bools:
        inside = np.array([self.y[self.fold == f].sum(0) for f in range(FOLDS)])
        return inside > 0.8 * inside.sum(0)


def _chances(counts: Floats) -> Floats:
    """Each class's chance of being sampled: rare classes get more than their share."""
    wanted = np.sqrt(counts) / np.sqrt(counts).sum() * min(_MAX_SAMPLES, 100 * counts.sum() ** 0.5)
    return np.minimum(wanted / np.maximum(counts, 1), 1)


def gather(
    examples: Sequence[Example],
    folds: Sequence[Ints],
    measurer: Callable[[Example], Features],
    classes: int,
    keep_brightness: bool,
    seed: int,
) -> Work[Samples]:
    """Measure every example, whose labels are at the working scale, and sample its labels."""
    counts = sum(np.bincount(e.labels.ravel() + 1, minlength=classes + 1) for e in examples)
    chances = _chances(np.asarray(counts, float)[1:])
    starts = np.cumsum([0, *(fold.size for fold in folds)])

    def measure(i: int) -> tuple[Features, Ints, Floats, Floats]:
        features, labels = measurer(examples[i]), examples[i].labels.ravel()
        known = np.flatnonzero(labels != UNKNOWN)
        drawn = np.random.default_rng([seed, i]).random(len(known), np.float32)
        pixels = known[drawn < chances[labels[known]]]
        return features, pixels, features.at(pixels), features.at(Grid(features.shape).middles())

    views: list[SampledImage] = []
    details = []
    for i, (features, pixels, here, at_nodes) in enumerate(in_threads(measure, range(len(folds)))):
        if not i:
            regions = np.empty((starts[-1], features.nodes.shape[2]), np.float32)
            node_details = np.empty((starts[-1], here.shape[1]), np.float32)
        nodes, first = slice(starts[i], starts[i + 1]), views[-1].samples.stop if views else 0
        regions[nodes], node_details[nodes] = features.nodes.reshape(len(at_nodes), -1), at_nodes
        details.append(here)
        brightness = features.appearance[..., 0].copy() if keep_brightness else None
        rows = slice(first, first + len(pixels))
        views.append(SampledImage(examples[i].labels, pixels, nodes, rows, brightness))
        yield Snapshot("Measuring images", i + 1, len(examples))
    truth = np.concatenate([view.labels.ravel()[view.pixels] for view in views])
    weight = (1 / chances[truth]).astype(np.float32)
    return Samples(
        views,
        regions,
        node_details,
        np.concatenate([fold.ravel() for fold in folds]),
        np.concatenate(details),
        np.concatenate([Grid(v.labels.shape).node_of(v.pixels) + v.nodes.start for v in views]),
        sparse.block_diag([Grid(v.labels.shape).interpolation(v.pixels) for v in views], "csr"),
        np.eye(classes, dtype=np.float32)[truth],
        weight / weight.mean(),
        features.columns,
        features.scales,
    )
