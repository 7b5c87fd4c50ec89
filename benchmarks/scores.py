"""How results are scored. Counts are pooled over images."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage
from scipy.stats import rankdata

from jsl_napari.backend.brf.detections import Detection
from jsl_napari.backend.core.arrays import Array

_IDS = 32


def confusion(predicted: Array, truth: Array) -> Array:
    """Counts by true and predicted id, where the truth is not 0."""
    pairs = truth[truth > 0].astype(int) * _IDS + predicted[truth > 0]
    return np.bincount(pairs, minlength=_IDS**2).reshape(_IDS, _IDS)


def accuracy(counts: Array) -> float:
    """Pixel accuracy in percent."""
    return round(float(100 * counts.trace() / counts.sum()), 2)


def miou(counts: Array) -> float:
    """Mean IoU in percent, over the classes in the truth."""
    hits, present = counts.diagonal(), counts.sum(1) > 0
    unions = counts.sum(0) + counts.sum(1) - hits
    return round(float(100 * (hits[present] / unions[present]).mean()), 2)


def auc(scores: Array, positive: Array) -> float:
    """The area under the ROC curve."""
    count = positive.sum()
    above = rankdata(scores)[positive].sum() - count * (count + 1) / 2
    return float(above / count / (len(scores) - count))


def object_f1(pairs: Iterable[tuple[Array, Array]]) -> float:
    """F1 of (predicted, true) instance maps, where objects match above an IoU of 0.5."""
    hits = total = 0
    for predicted, truth in pairs:
        shared = np.zeros((predicted.max() + 1, int(truth.max()) + 1))
        np.add.at(shared, (predicted, truth), 1)
        mine, theirs = shared.sum(1, keepdims=True), shared.sum(0, keepdims=True)
        hits += (shared > 0.5 * (mine + theirs - shared))[1:, 1:].sum()
        total += (mine[1:] > 0).sum() + (theirs[:, 1:] > 0).sum()
    return round(float(2 * hits / total), 3)


def box_hits(found: Sequence[Detection], truth: Array, class_id: int) -> list[tuple[float, bool]]:
    """Each detection's score, and whether it is the first to match the class's one object."""
    rows, columns = ndimage.find_objects((truth == class_id).astype(int))[0]
    true = np.array([rows.start, columns.start, rows.stop, columns.stop])
    hits: list[tuple[float, bool]] = []
    for detection in (d for d in found if d.class_id == class_id):
        box = np.array(detection.box)
        shared = np.maximum(np.minimum(box, true)[2:] - np.maximum(box, true)[:2], 0).prod()
        union = (box[2:] - box[:2]).prod() + (true[2:] - true[:2]).prod() - shared
        hits.append((detection.score, shared > 0.5 * union and not any(h for _, h in hits)))
    return hits


def average_precision(hits: Sequence[tuple[float, bool]], objects: int) -> float:
    """The mean, over all objects, of the precision at which each is found."""
    right = np.array([hit for _, hit in sorted(hits, key=lambda pair: -pair[0])], bool)
    return round(float((right.cumsum() / np.arange(1, len(right) + 1))[right].sum() / objects), 3)


def calibration_error(confidence: Array, right: Array, bins: int = 15) -> float:
    """The expected gap between confidence and accuracy."""
    bin_of = np.minimum(confidence * bins, bins - 1).astype(int)
    return round(float(np.abs(np.bincount(bin_of, confidence - right)).sum() / len(right)), 4)
