"""A correction as evidence: certain at its own pixels, and spread to the region that it means."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.brf.learners import TUNE
from jsl_napari.backend.brf.loss import class_shares
from jsl_napari.backend.evidence import Evidence
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.backend.segments.boundaries import UNTRAINED, boundary_cues, boundary_strength
from jsl_napari.backend.segments.superpixels import Superpixels

CERTAIN = 12.0
"""The log-odds of a corrected pixel."""


def _diffuse(graph: Superpixels, marks: Floats) -> Floats:
    """(n, K) changes to the beliefs, given the (n, K) count of corrected pixels.

    A marked superpixel changes to its mark. The change passes to neighbours that look alike and
    are believed alike, and fades fastest where the beliefs are sure.
    """
    marked = marks.any(1)
    wanted = marks / np.maximum(marks.sum(1, keepdims=True), 1) - graph.belief
    apart = boundary_strength(boundary_cues(graph), UNTRAINED)
    links = graph.matrix(graph.length * np.exp(-TUNE.get("sh", 8) * apart) + 1e-6)
    leak = TUNE.get("leak", 2e-4) * graph.area * graph.belief.max(1) ** 2
    system = sparse.diags_array(links.sum(1) + leak + 1e5 * marked) - links
    return splu(system.tocsc().astype(float)).solve(1e5 * marked[:, None] * wanted.astype(float))


def correction_odds(evidence: Evidence, marks: Ints, spreading: Bools) -> Floats:
    """What to add to the log-odds so that they obey `marks`, an (h, w) map of class indices.

    Marks spread only where `spreading` is set: a pinned segment has said how far it goes.
    """
    odds, added = evidence.odds, np.zeros_like(evidence.odds)
    y, x = np.nonzero((marks != UNKNOWN) & spreading)
    if len(y):
        ids, graph = evidence.partition
        counts = np.zeros(graph.belief.shape)
        np.add.at(counts, (ids[y, x], marks[y, x]), 1)
        change = (TUNE.get("gain", 1.5) * _diffuse(graph, counts)).T.astype(np.float32)
        before = class_shares(odds, 0)
        before, after = (np.clip(p, 1e-4, 1 - 1e-4) for p in (before, before + change.take(ids, 1)))
        added = np.log(after / before * (1 - before) / (1 - after))
    y, x = np.nonzero(marks != UNKNOWN)
    wanted = np.where(np.arange(len(odds))[:, None] == marks[y, x], CERTAIN, -CERTAIN)
    added[:, y, x] = wanted - odds[:, y, x]
    return added
