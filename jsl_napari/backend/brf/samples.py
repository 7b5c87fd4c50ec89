"""What boosting learns from: features at all nodes, and at a sample of the labelled pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Array, Bools, Floats, Ints
from jsl_napari.backend.core.examples import FOLDS, Example
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import cached_property, in_threads
from jsl_napari.backend.features.tables import Features, Reads

_MAX_SAMPLES = 500_000
"""The most labelled pixels that are sampled, which bounds the memory of their features."""
_GESTURE_CAP = 3
"""No gesture counts as more than so many median ones, so that a large pin cannot drown strokes."""
_ANYWHERE = 4000
"""The nodes that stand for all the pixels of the images, labelled or not."""


@dataclass(frozen=True)
class SampledImage:
    """One training image's part of `Samples`."""

    labels: Ints
    """(h, w) class indices."""
    pixels: Ints
    """The flat indices of its sampled pixels."""
    nodes: slice
    """Its rows in the tables of nodes."""
    samples: slice
    """Its rows in the tables of samples."""
    brightness: Floats | None
    """The plane that patches are matched in, if they are used. A volume's lie one below another."""
    grid: Grid

    def on_grid(self, values: Array) -> Array:
        """This image's rows of an (N, ...) array, as (rows, columns, ...)."""
        return values[self.nodes].reshape(*self.grid.nodes, *values.shape[1:])


@dataclass(frozen=True)
class Samples:
    """N nodes and S labelled pixels of all training images."""

    images: list[SampledImage]
    regions: Floats
    """(N, D) region features."""
    node_details: Floats
    """(N, d) the filter bank at the middle of each node's cell."""
    node_fold: Ints
    """(N,) each node's fold."""
    details: Floats
    """(S, d) the filter bank at each sample."""
    node: Ints
    """(S,) the node whose cell holds each sample."""
    spread: sparse.csr_array
    """(S, N) interpolation from nodes to samples."""
    y: Floats
    """(S, K) one-hot labels."""
    weight: Floats
    """(S,) how much of the images each sample stands for; the mean is 1."""
    columns: dict[Reads, tuple[int, int]]
    """As in `Features`, and so is `scales`."""
    scales: tuple[float, ...]
    gesture: Ints | None = None
    """(S,) a number for each sample's stroke or pin. None for dense labels."""
    never_held_out: Bools | np.bool_ = np.False_
    """(S,) the samples that every fold learns from."""
    powers: tuple[float, ...] = ()
    """As in `Features`."""

    def with_shares(self, shares: Floats) -> "Samples":
        """The samples, weighted so that each class has its (K,) share of the total."""
        weight = self.weight * (self.y @ (shares / np.maximum(self.weight @ self.y, 1e-9)))
        return replace(self, weight=(weight / weight.mean()).astype(np.float32))

    @cached_property
    def anywhere(self) -> Ints:
        """Some nodes, drawn evenly from all the images."""
        return np.sort(np.random.default_rng(0).permutation(len(self.regions))[:_ANYWHERE])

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
        """For each fold, the (S,) samples that may be learned from when it is held out.

        A class that lies almost wholly in that fold stays in, since it could not be learned
        otherwise.
        """
        classes = self.y.argmax(1)
        kept = [self._confined[f, classes] | self.never_held_out for f in range(FOLDS)]
        return [(self.fold != f) | kept[f] for f in range(FOLDS)]

    @cached_property
    def _confined(self) -> Bools:
        """(folds, K): whether a fold has over 80% of a class's samples."""
        inside = np.array([self.y[self.fold == f].sum(0) for f in range(FOLDS)])
        return inside > 0.8 * inside.sum(0)


def _chances(counts: Floats) -> Floats:
    """The chance that a labelled pixel is sampled, for each class, from their (K,) counts.

    About 100 sqrt(total) pixels are drawn, shared out by sqrt(count), which favours rare classes.
    """
    wanted = np.sqrt(counts) / np.sqrt(counts).sum() * min(_MAX_SAMPLES, 100 * counts.sum() ** 0.5)
    return np.minimum(wanted / np.maximum(counts, 1), 1)


def gather(
    examples: Sequence[Example],
    folds: Sequence[Ints],
    features_of: Callable[[Example], Features],
    classes: int,
    strokes: bool,
    keep_brightness: bool,
    seed: int,
) -> Work[Samples]:
    """Compute the features of every example, and sample its labelled pixels.

    `folds` has each example's (rows, columns) folds. Patches need `keep_brightness`.
    """
    if strokes:
        sizes = [np.bincount(own) for _, own in in_threads(lambda e: e.gestures, examples)]
        most = _GESTURE_CAP * float(np.median(np.concatenate(sizes)))

    def labelled(example: Example) -> tuple[Ints, Floats]:
        """The labelled pixels, and how much each counts."""
        if strokes:
            return example.gestures[0], example.gesture_weights(most)
        known = np.flatnonzero(example.labels != UNKNOWN)
        return known, np.ones(len(known))

    def counts(example: Example) -> Floats:
        known, worth = labelled(example)
        return np.bincount(example.labels.take(known), worth, classes).astype(float)

    chances = _chances(np.sum([*in_threads(counts, examples)], 0))
    starts = np.cumsum([0, *(fold.size for fold in folds)])

    def measure(i: int) -> tuple[Features, Ints, Floats, Floats]:
        features, (known, worth) = features_of(examples[i]), labelled(examples[i])
        drawn = np.random.default_rng([seed, i]).random(len(known), np.float32)
        pixels = known[drawn < worth * chances[examples[i].labels.take(known)]]
        return features, pixels, features.at(pixels), features.at(features.grid.middles())

    images: list[SampledImage] = []
    # A volume's planes keep all threads busy, and several volumes at once would fill the memory.
    details, each = [], map if any(e.labels.ndim == 3 for e in examples) else in_threads
    for i, (features, pixels, here, at_nodes) in enumerate(each(measure, range(len(folds)))):
        if not i:
            regions = np.empty((starts[-1], features.nodes.shape[-1]), np.float32)
            node_details = np.empty((starts[-1], here.shape[1]), np.float32)
        nodes, first = slice(starts[i], starts[i + 1]), images[-1].samples.stop if images else 0
        regions[nodes], node_details[nodes] = features.regions, at_nodes
        details.append(here)
        planes = features.appearance[..., 0]
        brightness = planes.reshape(-1, planes.shape[-1]).copy() if keep_brightness else None
        rows = slice(first, first + len(pixels))
        images.append(
            SampledImage(examples[i].labels, pixels, nodes, rows, brightness, features.grid)
        )
        yield Snapshot("Measuring images", i + 1, len(examples))
    truth = np.concatenate([image.labels.ravel()[image.pixels] for image in images])
    weight = (1 / chances[truth]).astype(np.float32)
    return Samples(
        images,
        regions,
        node_details,
        np.concatenate([fold.ravel() for fold in folds]),
        np.concatenate(details),
        np.concatenate([own.grid.node_of(own.pixels) + own.nodes.start for own in images]),
        sparse.block_diag([own.grid.interpolation(own.pixels) for own in images], "csr"),
        np.eye(classes, dtype=np.float32)[truth],
        weight / weight.mean(),
        features.columns,
        features.scales,
        _gestures_of(examples, images) if strokes else None,
        powers=features.powers,
    )


def _gestures_of(examples: Sequence[Example], images: Sequence[SampledImage]) -> Ints:
    """For each sample, a number that it shares with the rest of its gesture."""
    numbers, first = [], 0
    for example, image in zip(examples, images, strict=True):
        pixels, gesture = example.gestures
        numbers.append(gesture[np.searchsorted(pixels, image.pixels)] + first)
        first += gesture.max(initial=-1) + 1
    return np.concatenate(numbers)
