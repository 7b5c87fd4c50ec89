"""The cascade (section 3.3): cells whose class is settled take no part in later rounds.

After round t, the nodes that are still open for class c are

    R_t = R_{t-1} and (b_t > theta_t)

and a second threshold likewise closes those where the class is surely present. A `Gate` holds both,
as log-odds. `Inference` keeps the masks, and computes f and g only at open nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Bools, Floats, Ints

MISSES = 0.01
"""The share of each class's detections that all rounds together may lose: the paper's 1%."""


def extremes(odds: Floats) -> tuple[Floats, Floats]:
    """The maximum and minimum of (rows, columns, K) log-odds over each node's 3 x 3 neighbours.

    A node stands for its whole cell, so it is settled only if its neighbours agree.
    """
    size = (*(3,) * (odds.ndim - 1), 1)
    return ndimage.maximum_filter(odds, size), ndimage.minimum_filter(odds, size)


@dataclass(frozen=True)
class Gate:
    """(K,) log-odds: below `reject` a class is absent, and above `detect` present."""

    reject: Floats
    detect: Floats

    def masks(self, odds: Floats) -> tuple[Bools, Bools]:
        """The nodes that this gate rejects, and those that it detects."""
        most, least = extremes(odds)
        return most < self.reject, least > self.detect


def fit_gates(rounds: Sequence[tuple[Floats, Floats]], found: Bools, weight: Floats) -> list[Gate]:
    """Gates that spend `MISSES` evenly over the rounds.

    `rounds` holds the `extremes` at S held-out samples after each round, and `found` (S, K) says
    where the last round detects each class. Rejections may lose that share of the detections,
    and early detections may add as many.
    """
    classes = found.shape[1]
    budget = MISSES * (weight @ found) / max(len(rounds), 1)
    open_ = np.ones_like(found)
    gates = []
    for most, least in rounds:
        reject, detect = np.zeros((2, classes), np.float32)
        for c in range(classes):
            lost, added = (np.flatnonzero(open_[:, c] & (found[:, c] == f)) for f in (True, False))
            reject[c] = min(_cut(most[:, c], lost, weight, budget[c]), -1)
            detect[c] = max(-_cut(-least[:, c], added, weight, budget[c]), 1)
        open_ &= (most >= reject) & (least <= detect)
        gates.append(Gate(reject, detect))
    return gates


def _cut(values: Floats, rows: Ints, weight: Floats, budget: float) -> float:
    """The greatest value with at most `budget` of the rows' weight below it."""
    if not len(rows):
        return -np.inf
    order = rows[np.argsort(values[rows])]
    spent = np.searchsorted(weight[order].cumsum(), budget, side="right")
    return float(values[order[min(int(spent), len(order) - 1)]])
