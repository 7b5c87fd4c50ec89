"""Which strokes look like a pixel, and which strokes look like another class than their own.

Likeness is distance in the model's own features, each weighted by how far it sets the painted
classes apart. A model may well have fitted a wrong stroke, so its beliefs alone would not find
that. Each stroke is therefore held out, and the other strokes vote on it by their likeness. The
model's beliefs have a smaller say, which grows where no other stroke is near. Some classes are
hard to tell from others, so a stroke is doubted less where the rest of its class is doubted too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.numerics.distances import squared_distances
from jsl_napari.backend.results.result import Result

_REGIONS = 0.7
"""What the region features count for, beside the filters' 1."""
_LEAST_WEIGHT = 0.02
"""Added to each feature's variance between the classes, so that none is left out."""
_WIDTH = 0.5
"""A vote falls to 1 / e where the squared distance is this share above the nearest stroke's."""
_VOTE, _FAR = 0.85, 8
"""The vote's share of the verdict. It halves at this many times the usual squared distance."""
_VOTERS, _BLOCK = 4000, 1000
"""The most pixels that vote, and how many are judged at a time. These bound time and memory."""


class Described(NamedTuple):
    """Some pixels, a row for each: their filter responses, region features and probabilities."""

    filters: Floats
    regions: Floats
    probabilities: Floats

    @classmethod
    def at(cls, result: Result, pixels: Ints) -> "Described":
        """The (N, axes) `pixels` of a result."""
        features, flat = result.evidence.features, result.beliefs.working(*pixels.T)
        probabilities = result.working.reshape(len(result.working), -1)[:, flat].T
        return cls(features.at(flat), features.regions[features.grid.node_of(flat)], probabilities)

    @classmethod
    def joined(cls, parts: Sequence["Described"]) -> "Described":
        """The rows of all the parts, in order."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Likeness:
    """Compares pixels with G strokes, of which `counts` pixels each are `described` in turn.

    `kinds` holds the strokes' class indices.
    """

    def __init__(self, described: Described, counts: Ints, kinds: Ints) -> None:
        self._probabilities, self._kinds = described.probabilities, kinds
        self._owner = np.repeat(np.arange(len(counts)), counts)
        self.starts: Ints = np.cumsum(counts) - counts
        """Each stroke's first row."""
        self._scales = []
        for x, weight in zip(described[:2], (1, _REGIONS), strict=True):
            centre, spread = x.mean(0), x.std(0) + 1e-4
            means = [x[kinds[self._owner] == k].mean(0) for k in np.unique(kinds)]
            apart = np.sqrt((((means - centre) / spread) ** 2).mean(0) + _LEAST_WEIGHT)
            self._scales.append((centre, weight * apart / np.linalg.norm(apart) / spread))
        self._x = self._placed(described)

    def distances(self, pixel: Described) -> Floats:
        """The squared distance from one pixel to each of the strokes' pixels."""
        return np.square(self._x - self._placed(pixel)).sum(1)

    def verdicts(self) -> Floats:
        """(N, K) the probabilities at each of the strokes' pixels, with its own stroke held out."""
        x, owner, classes = self._x, self._owner, self._probabilities.shape[1]
        some = slice(None, None, len(x) // _VOTERS + 1)
        voters, firsts = np.unique(owner[some], return_index=True)
        if len(voters) < 2:
            return self._probabilities
        votes, nearest = np.empty((len(x), classes)), np.empty((len(x), 1))
        for block in (slice(start, start + _BLOCK) for start in range(0, len(x), _BLOCK)):
            squares = np.minimum.reduceat(squared_distances(x[block], x[some]), firsts, 1).clip(0)
            squares[owner[block, None] == voters] = np.inf
            nearest[block] = least = squares.min(1, keepdims=True)
            weights = np.exp((least - squares) / (_WIDTH * least + 1e-3))
            votes[block] = weights @ np.eye(classes)[self._kinds[voters]] / weights.sum(1)[:, None]
        # With few strokes the median is no usual distance. Two random pixels lie about 3 apart.
        share = _VOTE / (1 + (nearest / (_FAR * min(np.median(nearest), 0.25) + 1e-3)) ** 2)
        return share * votes + (1 - share) * self._probabilities

    def doubts(self, verdicts: Floats) -> Floats:
        """(G,) from 0 to 1: the share of other classes in each stroke's `verdicts`, discounted."""
        kinds, own = self._kinds, verdicts[np.arange(len(verdicts)), self._kinds[self._owner]]
        against = 1 - np.bincount(self._owner, own) / np.bincount(self._owner)
        usual = (np.bincount(kinds, against)[kinds] - against) / np.bincount(kinds)[kinds]
        return np.clip(against * (1 - usual), 0, 1)

    def _placed(self, described: Described) -> Floats:
        parts = zip(described[:2], self._scales, strict=True)
        return np.hstack([(x - centre) * scale for x, (centre, scale) in parts], dtype=np.float32)
