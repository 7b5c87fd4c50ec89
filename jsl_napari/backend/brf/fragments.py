"""The dictionary of graph fragments W, cut from label images (section 3.1)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.brf.cells import cell_boxes, cell_means
from jsl_napari.backend.caching import cached_property

_COUNT = 256
_SOURCES = 48
THRESHOLDS = np.array([0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.9], np.float32)
"""Where a stump may cut a fragment's response, which lies between 0 and 1."""


@dataclass(frozen=True)
class Fragments:
    """Binary kernels: `masks[m, cell, c]` says whether fragment m listens to class c there."""

    masks: Bools

    @property
    def rings(self) -> int:
        """How many rings of cells the fragments span."""
        return self.masks.shape[1] // 8

    @cached_property
    def kernels(self) -> Floats:
        """(cells x K, M) weights that turn cell means into each fragment's mean response."""
        flat = self.masks.reshape(len(self.masks), -1).astype(np.float32)
        return np.ascontiguousarray(flat.T / self.masks.any(2).sum(1), np.float32)


def cut_fragments(labelings: Sequence[Floats], upright: bool, seed: int) -> Fragments:
    """Cut windows of many sizes from (rows, columns, K) one-hot labels, around nodes of each class.

    Whole rings of a single class are always present. Unless images are `upright`, no direction is
    special, and they are the only fragments.
    """
    rng = np.random.default_rng(seed)
    rings, classes = 5 if upright else 3, labelings[0].shape[2]
    boxes = cell_boxes(rings)
    ring = (np.arange(len(boxes)) + 7) // 8
    one_class = np.eye(classes, dtype=bool)
    masks = [np.outer(ring == r, c) for r in range(rings + 1) for c in one_class]
    if upright:
        side = np.sign(boxes[:, :2] + boxes[:, 2:] - 1)
        usual = np.mean([labels.mean((0, 1)) for labels in labelings], 0)
        for index in rng.integers(len(labelings), size=_SOURCES):
            labels = labelings[index].reshape(-1, classes)
            present = np.flatnonzero(labels.any(0))
            around = cell_means(labelings[index], rings).reshape(len(labels), -1, classes)
            for centre in rng.choice(present, _COUNT // _SOURCES + 1) if len(present) else ():
                found = around[rng.choice(np.flatnonzero(labels[:, centre]))]
                window = _window(ring, side, rng)[:, None] & (found > np.minimum(3 * usual, 0.5))
                if window.any():
                    masks.append(window & one_class[rng.choice(np.flatnonzero(window.any(0)))])
                    masks += [window] * (rng.random() < 0.25)
    return Fragments(np.unique(masks, axis=0))


def _window(ring: Ints, side: Ints, rng: np.random.Generator) -> Bools:
    """The cells of one or two neighbouring rings that lie in some direction."""
    first = rng.integers(1, ring.max() + 1)
    inside = (ring >= first) & (ring <= first + rng.integers(2))
    choices = ((-1,), (0,), (1,), (-1, 0, 1))
    rows, columns = choices[rng.integers(4)], (*choices, (-1, 1))[rng.integers(5)]
    return inside & np.isin(side[:, 0], rows) & np.isin(side[:, 1], columns)
