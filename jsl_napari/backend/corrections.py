"""A correction as evidence: certain at its own pixels, and spread to the region that it means."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from jsl_napari.backend.arrays import Array, Floats, Ints
from jsl_napari.backend.brf.learners import TUNE
from jsl_napari.backend.brf.loss import class_shares
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.maps import UNKNOWN, class_indices, id_map, values_in
from jsl_napari.backend.segments.bagger import Pool
from jsl_napari.backend.segments.boundaries import UNTRAINED, boundary_cues, boundary_strength
from jsl_napari.backend.segments.superpixels import Superpixels

CERTAIN = 12.0
"""The log-odds of a corrected pixel."""


def read_corrections(
    corrections: Array | None, shape: tuple[int, ...], class_ids: tuple[int, ...]
) -> Ints | None:
    """Corrections as class indices, or None if there are none. -1 is free, and 0 unless a class."""
    if corrections is None:
        return None
    ids = id_map(corrections, shape, "corrections")
    if strangers := values_in(ids) - {*class_ids, -1, 0}:
        raise JslError(
            f"The corrections use class {min(strangers)}, which the model does not know. "
            "Retrain with those strokes first."
        )
    marks = class_indices(ids, {class_id: index for index, class_id in enumerate(class_ids)})
    return marks if (marks != UNKNOWN).any() else None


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


def correction_odds(odds: Floats, ids: Ints, graph: Superpixels, marks: Ints) -> Floats:
    """What to add to (K, H, W) log-odds so that they obey `marks`, an (H, W) map of class indices."""
    y, x = np.nonzero(marks != UNKNOWN)
    counts = np.zeros(graph.belief.shape)
    np.add.at(counts, (ids[y, x], marks[y, x]), 1)
    change = (TUNE.get("gain", 1.5) * _diffuse(graph, counts)).T.astype(np.float32)
    before = class_shares(odds, 0)
    after = before + change[:, ids]
    before, after = (np.clip(p, 1e-4, 1 - 1e-4) for p in (before, after))
    added = np.log(after / before * (1 - before) / (1 - after))
    added[:, y, x] = np.where(np.arange(len(odds))[:, None] == marks[y, x], CERTAIN, -CERTAIN)
    added[:, y, x] -= odds[:, y, x]
    return added


def constrain(pool: Pool, ids: Ints, marks: Ints) -> tuple[Pool, Ints]:
    """Drop the segments that hold corrections of two classes, and give each other one's class."""
    marked = np.zeros(pool.graph.belief.shape, np.float32)
    marked[ids[marks != UNKNOWN], marks[marks != UNKNOWN]] = 1
    held = pool.segments.members @ marked > 0
    kept = np.flatnonzero(held.sum(1) <= 1)
    return pool[kept], np.where(held.any(1), held.argmax(1), -1)[kept]
