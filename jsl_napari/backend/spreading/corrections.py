"""A correction as evidence: certain at its own pixels, and spread to the region that it means."""

import numpy as np

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.brf.loss import class_shares, log_odds
from jsl_napari.backend.evidence import Evidence
from jsl_napari.backend.jsl.descriptors import looks_of
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.backend.segments.superpixels import Superpixels
from jsl_napari.backend.spreading.spreader import Spreader

CERTAIN = 12.0
"""The log-odds of a corrected pixel."""
_FLOOR = 1e-4
_LARGEST_OBJECT = 64**2


def _whole_objects(graph: Superpixels, counts: Floats, owners: Ints, spots: Ints) -> Floats:
    """Extend (n, K) marks to all of a small object that they hit in the middle, with one class.

    A mark near an object's edge only moves the edge.
    """
    part = graph.part
    area = np.bincount(part, graph.area)
    centre = np.stack([np.bincount(part, graph.area * m) / area for m in graph.moments.T[:2]], 1)
    hit, totals = part[owners], np.zeros((len(area), counts.shape[1]), np.float32)
    np.add.at(totals, part, counts)
    central = np.linalg.norm(spots - centre[hit], axis=1) <= 0.5 * np.sqrt(area[hit] / np.pi)
    meant = np.isin(np.arange(len(area)), hit[central]) & (area <= _LARGEST_OBJECT)
    meant &= (totals > 0).sum(1) == 1
    return np.where(meant[part, None], totals[part], counts)


def correction_odds(joint: Joint, evidence: Evidence, marks: Ints, spreading: Bools) -> Floats:
    """What to add to the log-odds so that they obey `marks`, an (h, w) map of class indices.

    Marks spread only where `spreading` is set: a pinned segment has said how far it goes.
    """
    odds, added = evidence.odds, np.zeros_like(evidence.odds)
    y, x = np.nonzero((marks != UNKNOWN) & spreading)
    if len(y):
        ids, graph = evidence.partition
        counts = np.zeros_like(graph.belief)
        np.add.at(counts, (ids[y, x], marks[y, x]), 1)
        if not joint.bagger.scene:
            counts = _whole_objects(graph, counts, ids[y, x], np.c_[y, x])
        spreader = Spreader(graph, looks_of(graph, evidence.features.nodes, joint.scorer.axes))
        beliefs = spreader(counts / np.maximum(counts.sum(1, keepdims=True), 1), joint.spreading)
        gain = np.ascontiguousarray((beliefs / (graph.belief + _FLOOR)).T)
        before = class_shares(odds, 0) + _FLOOR
        after = before * gain.take(ids, 1)
        added = log_odds(after / after.sum(0), 1e-6) - log_odds(before / before.sum(0), 1e-6)
        # Odds beyond the floor were not seen above, and would outlast any change.
        limit = -np.log(np.float32(_FLOOR))
        added += (odds.clip(-limit, limit) - odds) * (-added * np.sign(odds) / limit).clip(0, 1)
    y, x = np.nonzero(marks != UNKNOWN)
    wanted = np.where(np.arange(len(odds))[:, None] == marks[y, x], CERTAIN, -CERTAIN)
    added[:, y, x] = wanted - odds[:, y, x]
    return added
