"""Folds of the training data, so that later stages see beliefs that look like test-time ones."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.measure import label

from jsl_napari.backend.arrays import Ints
from jsl_napari.backend.examples import Example
from jsl_napari.backend.grid import grid_shape, node_of
from jsl_napari.backend.maps import UNKNOWN

FOLDS = 3
_ENOUGH_IMAGES = 9
_BLOCK = 12


def _units(labels: Ints, strokes: bool) -> Ints:
    """Number the grid's nodes from 0, by their nearest stroke or else by their block."""
    grid = grid_shape(labels.shape)
    if not strokes:
        rows, columns = np.indices(grid) // _BLOCK
        return rows * (columns.max() + 1) + columns
    pixels = np.flatnonzero(labels != UNKNOWN)
    units = np.zeros(grid, int)
    units.flat[node_of(pixels, labels.shape)] = label(labels + 1).flat[pixels]
    nearest = ndimage.distance_transform_edt(units == 0, return_indices=True)[1]
    return units[tuple(nearest)] - 1


def assign_folds(examples: Sequence[Example], classes: int, strokes: bool, seed: int) -> list[Ints]:
    """A fold for every node of every image: by image where there are enough, else by part.

    Each unit goes to the fold that has least of its rarest class.
    """
    maps: list[Ints] = []
    tables: list[Ints] = []
    for example in examples:
        labels = example.labels
        whole = len(examples) >= _ENOUGH_IMAGES
        units = np.zeros(grid_shape(labels.shape), int) if whole else _units(labels, strokes)
        pixels = np.flatnonzero(labels != UNKNOWN)
        owner = 0 if whole else units.flat[node_of(pixels, labels.shape)]
        pairs = owner * classes + labels.ravel()[pixels]
        maps.append(units + sum(len(table) for table in tables))
        tables.append(
            np.bincount(pairs, minlength=(units.max() + 1) * classes).reshape(-1, classes)
        )
    counts = np.concatenate(tables)
    shares = counts / np.maximum(counts.sum(0), 1)
    rarest = np.where(counts > 0, counts.sum(0), np.inf).argmin(1)
    held, folds = np.zeros((FOLDS, classes)), np.zeros(len(counts), np.int8)
    for unit in np.random.default_rng(seed).permutation(len(counts)):
        folds[unit] = (held[:, rarest[unit]] + 0.1 * held.mean(1)).argmin()
        held[folds[unit]] += shares[unit]
    return [folds[units] for units in maps]
