"""Sequential tree-reweighted message passing (TRW-S: Kolmogorov, 2006), for a tiling's labels.

It maximises equation 4, sum_i unary[i, l_i] + sum_{i < j} cooccurrence[l_i, l_j]. On a complete
graph the relaxation can be loose, so the answer is improved one label at a time, and comes with an
upper bound on the best score.
"""

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints, Scalar
from jsl_napari.backend.core.threads import kernel

_TOLERANCE = 1e-4
"""Sweeps end once the bound is this near the score, or falls by less than this."""


def label_tilings(
    unary: Floats, cooccurrence: Floats, bounds: Ints, members: Ints, sweeps: int = 2
) -> tuple[Ints, Floats, Floats]:
    """Label every tiling of a `Cliques`, given (S, K) and symmetric (K, K) potentials.

    Segments whose unary margin exceeds all that co-occurrence could add are fixed first. Returns a
    label for each member, each tiling's score, and an upper bound on that score.
    """
    unary, cooccurrence = (np.ascontiguousarray(a, np.float32) for a in (unary, cooccurrence))
    best = unary.argmax(1)
    margin = unary.max(1, keepdims=True) - unary
    most_added = (cooccurrence[None] - cooccurrence[:, None]).max(2)[best]
    partners = np.divide(margin, most_added, out=np.full_like(margin, np.inf), where=most_added > 0)
    return _label_all(unary, cooccurrence, bounds, members, best, partners.min(1), sweeps)


@kernel
def _label_all(
    unary: Floats,
    cooccurrence: Floats,
    bounds: Ints,
    members: Ints,
    best: Ints,
    partners: Floats,
    sweeps: int,
) -> tuple[Ints, Floats, Floats]:
    """Fix the labels that cannot change, and run TRW-S on the rest, tiling by tiling.

    Segment s keeps its label `best[s]` in any tiling with at most `partners[s]` other segments.
    """
    count, classes = len(bounds) - 1, unary.shape[1]
    labels, scores, limits = np.zeros(len(members), np.int64), np.zeros(count), np.zeros(count)
    open_, found = np.empty(len(unary), np.int64), np.empty(len(unary), np.int64)
    for t in range(count):
        support, settled, size = np.zeros(classes), 0.0, 0
        for i in range(bounds[t], bounds[t + 1]):
            if partners[members[i]] < bounds[t + 1] - bounds[t] - 1:
                open_[size], size = i, size + 1
                continue
            label = labels[i] = best[members[i]]
            settled += unary[members[i], label] + support[label]
            for k in range(classes):
                support[k] += cooccurrence[label, k]
        rest = np.empty((size, classes), np.float32)
        for j in range(size):
            for k in range(classes):
                rest[j, k] = unary[members[open_[j]], k] + support[k]
        score, limit = _label(rest, cooccurrence, sweeps, found)
        scores[t], limits[t] = settled + score, settled + limit
        for j in range(size):
            labels[open_[j]] = found[j]
    return labels, scores, limits


@kernel
def _label(unary: Floats, cooccurrence: Floats, sweeps: int, labels: Ints) -> tuple[float, float]:
    """Run TRW-S on one tiling. Write the best `labels` found, and return their score and bound."""
    size, classes = unary.shape
    inbox, trial = np.zeros((size, classes, size), np.float32), np.zeros(size, np.int64)
    best, limit = -np.inf, np.inf
    for sweep in range(sweeps):
        previous = limit
        for direction in range(sweep == 0, 2):
            limit = _sweep(unary, cooccurrence, inbox, direction == 0)
        _decode(unary, cooccurrence, inbox, trial)
        score = _polish(unary, cooccurrence, trial)
        if score > best:
            best = score
            for i in range(size):
                labels[i] = trial[i]
        if min(limit - best, previous - limit) < _TOLERANCE:
            break
    return best, limit


@kernel
def _sweep(unary: Floats, cooccurrence: Floats, inbox: Floats, forward: bool) -> float:
    """Send each node's messages onward, in order, and return the bound that results.

    `inbox[j, :, i]` is the message from i to j.
    """
    size, classes = unary.shape
    belief, bound = np.empty(classes, np.float32), 0.0
    base, sent = np.empty((classes, size), np.float32), np.empty((classes, size), np.float32)
    top = np.empty(size, np.float32)
    for turn in range(size):
        i = turn if forward else size - 1 - turn
        peak: Scalar = np.float32(-np.inf)
        for k in range(classes):
            total = unary[i, k]
            for j in range(size):
                total += inbox[i, k, j]
            belief[k], peak = total, max(peak, total)
        bound += peak
        gamma = np.float32(1 / max(i, size - 1 - i, 1))
        first, count = (i + 1 if forward else 0), size - 1 - turn
        for k in range(classes):
            for j in range(count):
                base[k, j] = gamma * (belief[k] - peak) - inbox[i, k, first + j]
        top[:] = -np.inf
        for to in range(classes):
            sent[to] = -np.inf
            for k in range(classes):
                for j in range(count):
                    sent[to, j] = max(sent[to, j], base[k, j] + cooccurrence[k, to])
            for j in range(count):
                top[j] = max(top[j], sent[to, j])
        for j in range(count):
            bound += top[j]
            for to in range(classes):
                inbox[first + j, to, i] = sent[to, j] - top[j]
    return bound


@kernel
def _decode(unary: Floats, cooccurrence: Floats, inbox: Floats, labels: Ints) -> None:
    """Choose `labels` in order, each given the earlier labels and the later nodes' messages."""
    support = np.zeros(unary.shape[1], np.float32)
    for i in range(len(unary)):
        most = -np.inf
        for k in range(unary.shape[1]):
            value = unary[i, k] + support[k]
            for j in range(i + 1, len(unary)):
                value += inbox[i, k, j]
            if value > most:
                labels[i], most = k, value
        for k in range(unary.shape[1]):
            support[k] += cooccurrence[labels[i], k]


@kernel
def _polish(unary: Floats, cooccurrence: Floats, labels: Ints) -> float:
    """Iterated conditional modes: change one label at a time while that helps. Return the score."""
    size, classes = unary.shape
    support = np.zeros(classes)
    for i in range(size):
        for k in range(classes):
            support[k] += cooccurrence[labels[i], k]
    changed, score = True, 0.0
    while changed:
        changed, score = False, 0.0
        for i in range(size):
            old = best = labels[i]
            most = unary[i, old] + support[old] - cooccurrence[old, old]
            for k in range(classes):
                value = unary[i, k] + support[k] - cooccurrence[old, k]
                if value > most + 1e-9:
                    best, most = k, value
            if best != old:
                labels[i], changed = best, True
                for k in range(classes):
                    support[k] += cooccurrence[best, k] - cooccurrence[old, k]
            score += (unary[i, best] + most) / 2
    return score
