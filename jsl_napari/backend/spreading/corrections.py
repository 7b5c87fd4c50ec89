"""A correction as evidence: certain at its own pixels, and spread to the region that it means."""

import numpy as np
from scipy.spatial import KDTree

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.brf.loss import class_shares, log_odds
from jsl_napari.backend.compute import in_threads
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
_REACH = 192
_SLIGHT = 0.003
"""A superpixel whose beliefs would change by less is left as it is."""
_CHUNK = 16_384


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


def _gains(joint: Joint, evidence: Evidence, marks: Ints, y: Ints, x: Ints) -> Floats:
    """(n, K) factors by which the marks at (y, x) change each superpixel's beliefs.

    In a field they fade to exactly 1 within _REACH, so that the rest need not be solved again.
    """
    ids, graph = evidence.partition
    counts = np.zeros_like(graph.belief)
    np.add.at(counts, (ids[y, x], marks[y, x]), 1)
    strength = np.ones(len(graph))
    if not joint.bagger.scene:
        counts = _whole_objects(graph, counts, ids[y, x], np.c_[y, x])
        centres = graph.moments[:, :2]
        gaps = KDTree(centres[counts.any(1)]).query(centres, distance_upper_bound=_REACH)[0]
        strength = np.clip(2 - 2 * gaps / _REACH, 0, 1)
    near = np.flatnonzero(strength)
    part, counts = graph.among(near), counts[near]
    spreader = Spreader(part, lambda: looks_of(part, evidence.features.nodes, joint.scorer.axes))
    beliefs = spreader(counts / np.maximum(counts.sum(1, keepdims=True), 1), joint.spreading)
    logs = np.log((beliefs + 1e-9) / (part.belief + _FLOOR)) * strength[near, None]
    logs -= np.take_along_axis(logs, beliefs.argmax(1)[:, None], 1)
    logs[(np.abs(beliefs - part.belief).max(1) < _SLIGHT) & ~counts.any(1)] = 0
    gains = np.ones_like(graph.belief)
    gains[near] = np.exp(np.round(logs.clip(-30, 30) * 16) / 16)
    return gains


def _change(odds: Floats, gain: Floats) -> Floats:
    """What multiplying the class shares by `gain` adds to (K, ...) log-odds."""
    before = class_shares(odds, 0) + _FLOOR
    after = before * gain
    added = log_odds(after / after.sum(0), 1e-6) - log_odds(before / before.sum(0), 1e-6)
    # Odds beyond the floor were not seen above, and would outlast any change.
    limit = -np.log(np.float32(_FLOOR))
    return added + (odds.clip(-limit, limit) - odds) * (-added * np.sign(odds) / limit).clip(0, 1)


def correction_odds(joint: Joint, evidence: Evidence, marks: Ints, pins: Ints) -> Floats:
    """What to add to the log-odds so that they obey `marks`, an (h, w) map of class indices.

    Marks do not spread from `pins`: a pinned segment has said how far it goes.
    """
    odds, added = evidence.odds, np.zeros(evidence.odds.shape, np.float32)
    y, x = np.divmod(np.flatnonzero(marks != UNKNOWN), marks.shape[1])
    if (free := pins[y, x] == 0).any():
        ids, gains = evidence.partition[0], _gains(joint, evidence, marks, y[free], x[free])
        pixels = np.flatnonzero((gains != 1).any(1).take(ids))
        flat, out, gains = odds.reshape(len(odds), -1), added.reshape(len(odds), -1), gains.T.copy()

        def fill(some: Ints) -> None:
            out[:, some] = _change(flat.take(some, 1), gains.take(ids.take(some), 1))

        list(in_threads(fill, np.array_split(pixels, len(pixels) // _CHUNK + 1)))
    wanted = np.where(np.arange(len(odds))[:, None] == marks[y, x], CERTAIN, -CERTAIN)
    added[:, y, x] = wanted - odds[:, y, x]
    return added
