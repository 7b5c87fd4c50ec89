"""From scored candidates to a bag: drop near-duplicates, and prefer what is not yet covered."""

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.compute import in_threads, kernel
from jsl_napari.backend.segments.proposals import Segments
from jsl_napari.backend.segments.superpixels import Superpixels

_DUPLICATE = 0.95
_RELEVANCE = 0.75


@kernel
def _marginal_relevance(shared: Floats, scores: Floats, size: int) -> Ints:
    nearest = np.zeros(len(scores))
    taken, count = np.empty(size, np.int64), 0
    while count < size:
        best, most = -1, -np.inf
        for i in range(len(scores)):
            value = _RELEVANCE * scores[i] - (1 - _RELEVANCE) * nearest[i]
            if value > most and nearest[i] < (1 if scores[i] > 2 else _DUPLICATE):
                best, most = i, value
        if best < 0:
            break
        taken[count], count = best, count + 1
        for i in range(len(scores)):
            union = shared[i, i] + shared[best, best] - shared[best, i]
            nearest[i] = max(nearest[i], shared[best, i] / union)
        nearest[best] = 1
    return taken[:count]


def diversify(segments: Segments, graph: Superpixels, scores: Floats, sizes: Ints) -> Ints:
    """The rows of each zone's bag, by maximal marginal relevance. Supplied masks come first."""
    scores = np.where(segments.source == 0, 9, np.clip(scores, 0, 1)).astype(np.float32)

    def in_zone(span: slice) -> Ints:
        zone = segments.zone[span.start]
        table = segments.table(span, graph) * np.sqrt(graph.area[slice(*graph.zones[zone:][:2])])
        size = max(sizes[zone], (scores[span] > 2).sum())
        return _marginal_relevance(table @ table.T, scores[span], size) + span.start

    return np.concatenate([np.empty(0, int), *in_threads(in_zone, segments.spans())])
