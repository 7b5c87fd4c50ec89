"""Scores of predicted objects against true ones: F1 at two overlaps, and the error in the count."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jsl_napari.backend.core.labels import overlaps
from jsl_napari.backend.core.object_rules import Border, ObjectRules
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.backend.results.counting import Counting, allowed, cuts_of, measures
from jsl_napari.files.lazy import chunk_boxes

_OVERLAPS = {"f1": 0.5, "f1_75": 0.75}
"""The intersections over union that a match must pass. From 0.5 up, an object has one at most."""
_SPECK = {2: 10, 3: 100}
"""A true object of fewer pixels, or voxels, is neither found nor missed."""


@dataclass
class ObjectScores:
    """Counts of objects, pooled over pictures or volumes. Their classes are not compared."""

    matched: Counter[str] = field(default_factory=Counter)
    missed_or_false: Counter[str] = field(default_factory=Counter)
    counts: list[tuple[int, int]] = field(default_factory=list)
    """The true and the predicted number of objects in each frame."""

    def add(
        self,
        predicted: Pixels,
        truth: Pixels,
        labels: Pixels,
        unlabelled: int | None,
        border: Border,
    ) -> None:
        """Compare two maps of object ids, where the true `labels` have a class.

        The rule for the `border` applies to the true objects too. A predicted speck counts only if
        it matches.
        """
        own, true, shared = Counter[int](), Counter[int](), Counter[tuple[int, int]]()
        shape, rules, dropped = tuple(truth.shape), ObjectRules(border=border), set[int]()
        for box in chunk_boxes(shape, len(shape)):
            classes, ids = read(labels, box), read(truth, box)
            known = (classes >= 0) & (classes != unlabelled)
            if rules.filters:
                values, places = np.unique(ids, return_inverse=True)
                rows = measures(places.reshape(ids.shape), None, Counting(cuts=cuts_of(box, shape)))
                dropped |= {*values[~allowed(rules, rows)].tolist()}
            maps = read(predicted, box)[known], ids[known]
            for sizes, values in zip((own, true), maps, strict=True):
                (found, _), areas = overlaps(values, values)
                sizes.update(dict(zip(found.tolist(), areas.tolist(), strict=True)))
            pairs, areas = overlaps(*maps)
            shared.update(dict(zip(map(tuple, pairs.T.tolist()), areas.tolist(), strict=True)))
        given, wanted = (
            {id_ for id_, size in sizes.items() if size >= _SPECK[len(shape)]}
            for sizes in (own, true)
        )
        wanted -= dropped
        for name, least in _OVERLAPS.items():
            match = {a: b for (a, b), n in shared.items() if n > least * (own[a] + true[b] - n)}
            hits = len(wanted.intersection(match.values()))
            self.matched[name] += hits
            self.missed_or_false[name] += len(wanted) - hits + len(given - match.keys())
        self.counts.append((len(wanted), len(given)))

    def report(self) -> dict[str, Any] | None:
        """F1 in percent, the totals, and the mean error of a frame's count; None without truth."""
        true, given = np.reshape(self.counts, (-1, 2)).T
        if not true.any():
            return None
        hits, wrong, errors = self.matched, self.missed_or_false, np.abs(given - true)
        return {
            **{n: round(200 * hits[n] / (2 * hits[n] + wrong[n]), 2) for n in _OVERLAPS},
            "true": int(true.sum()),
            "predicted": int(given.sum()),
            "count_error": round(float(errors.mean()), 2),
            "count_error_percent": round(float(100 * errors.sum() / true.sum()), 2),
        }
