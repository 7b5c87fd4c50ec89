"""How training went. Every figure is measured on labels that the judged part had not seen."""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints


@dataclass(frozen=True)
class Report:
    """Curves and held-out scores. Classes are in the model's order."""

    loss: tuple[float, ...]
    """The logistic loss after each round, summed over the classes."""
    auc: Floats
    """(rounds, K) area under each class's ROC curve; NaN where it has no labels to judge by."""
    confusion: Floats
    """(K, K) shares of the labelled pixels, by true and then predicted class. They sum to 1."""
    log_z: tuple[float, ...] = ()
    """The mean log partition function after each saddle-point iteration, with the truth at 0."""
    new: tuple[int, ...] = ()
    """The configurations that each iteration added."""
    share: float = 1.0
    """How much of what was labelled was learned from: less than 1 past the memory budget."""

    @property
    def accuracy(self) -> float:
        """The share of the labelled pixels that were right, from 0 to 1."""
        return float(np.trace(self.confusion))


def confusion(truth: Ints, predicted: Ints, weight: Floats, classes: int) -> Floats:
    """(K, K) weighted shares of N pairs of class indices."""
    sums = np.bincount(truth.astype(int) * classes + predicted, weight, classes * classes)
    return (sums / max(sums.sum(), 1e-12)).reshape(classes, classes)


def areas_under_roc(odds: Floats, y: Floats, weight: Floats) -> Floats:
    """For each class of (N, K) scores, the chance that a positive outscores a negative."""
    areas = np.full(y.shape[1], np.nan)
    for k in range(y.shape[1]):
        level = np.unique(odds[:, k], return_inverse=True)[1]
        positive, negative = (np.bincount(level, weight * side) for side in (y[:, k], 1 - y[:, k]))
        if pairs := positive.sum() * negative.sum():
            areas[k] = positive @ (negative.cumsum() - negative / 2) / pairs
    return areas
