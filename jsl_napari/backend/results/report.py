"""How training went, measured on labels that were held out from the networks that judged them."""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Report:
    """A model's training curves, and the scores of its beliefs. Classes are in the model's order.

    Attributes
    ----------
    accuracy : float
        The share of the held-out pixels that were right, from 0 to 1; NaN if there were none.
    confusion : (K, K) array
        Shares of the held-out pixels, by true and then predicted class. The row of a class that
        could not be held out is 0. If any could, they sum to 1.
    checked : tuple of bool
        For each class, whether some of its labels are known to have been held out.
    strokes : bool
        Whether the labels were strokes, so that the scores speak of painted pixels alone.
    loss : tuple of float
        The logistic loss after each round, summed over the classes. It is that of the held-out
        labels or, if no class is checked, that of the training labels.
    auc : (rounds, K) array
        The area under each class's ROC curve; NaN where it has no labels to judge by.
    log_z : tuple of float
        The mean log partition function after each saddle-point iteration, with the truth at 0.
    new : tuple of int
        The configurations that each iteration added.
    share : float
        How much of what was labelled was learned from: less than 1 past the memory budget.
    earlier : bool
        Whether this is the report of the model before a quick update, which has none of its own.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> labels = 1 + np.indices((48, 48))[1] // 24
    >>> image = labels + np.random.default_rng(0).normal(0, 0.1, labels.shape)
    >>> report = jsl.train([image], [labels], rounds=2).report
    >>> report.confusion.shape, report.strokes
    ((2, 2), False)
    """

    loss: tuple[float, ...]
    auc: Floats
    confusion: Floats
    checked: tuple[bool, ...]
    strokes: bool
    log_z: tuple[float, ...] = ()
    new: tuple[int, ...] = ()
    share: float = 1.0
    earlier: bool = False

    @property
    def accuracy(self) -> float:
        """The share of the held-out pixels that were right, from 0 to 1; NaN if there were none."""
        return float(np.trace(self.confusion)) if self.confusion.any() else np.nan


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
