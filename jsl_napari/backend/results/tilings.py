"""Labelled tilings of the whole image, best first (equation 6).

The best joins each zone's best, and every other differs from it in one zone. An empty bag has one
tiling, which is empty and leaves every pixel to the beliefs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.canvas import Canvas, nearest
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.jsl.graph import PAIR_TERMS
from jsl_napari.backend.jsl.joint import Interpretation
from jsl_napari.backend.jsl.marginals import draw
from jsl_napari.backend.jsl.potentials import LABEL_TERMS, TILING_TERMS


@dataclass(frozen=True)
class Backdrop:
    """What every tiling of one image is drawn on, at the working scale."""

    seen: Interpretation
    superpixels: Ints
    believed: Ints
    """The beliefs' class index at each pixel, for residual regions."""
    place: Ints
    """The bag index of each of the interpretation's segments."""
    canvas: Canvas


@dataclass(frozen=True)
class Tiling:
    """Segments that do not overlap, each with a class."""

    backdrop: Backdrop
    rows: Ints
    indices: Ints
    score: float
    """F of equation 3."""
    bound: float
    """No labeling of these segments scores more. The gap to `score` is what TRW-S left open."""
    probability: float
    cliques: tuple[int, ...]
    """Which of each zone's sampled tilings this one joins."""

    @property
    def segments(self) -> Ints:
        """Bag indices."""
        return self.backdrop.place[self.rows]

    @property
    def classes(self) -> Ints:
        """Each segment's class id."""
        return self.backdrop.canvas.named(self.indices)

    @property
    def terms(self) -> dict[str, dict[str, float]]:
        """Each weight times its feature, in the four groups of equations 4 and 5.

        They add up to `score`.
        """
        seen, start = self.backdrop.seen, 0
        features = np.zeros(len(seen.weights.vector))
        for solution, t in zip(seen.solutions, self.cliques, strict=True):
            span = solution.tiled.cliques.span(t)
            labels = self.indices[start : start + span.stop - span.start]
            features, start = features + solution.tiled.features(t, labels), start + len(labels)
        alpha, cooccurrence, beta = np.split(
            features * seen.weights.vector, [seen.weights.alpha.size, -len(seen.weights.beta)]
        )
        groups = {
            "labels": (LABEL_TERMS, alpha.reshape(-1, len(LABEL_TERMS)).sum(0)),
            "label pairs": (("co-occurrence",), cooccurrence.sum(keepdims=True)),
            "segments": (TILING_TERMS, beta[: len(TILING_TERMS)]),
            "neighbours": (PAIR_TERMS, beta[len(TILING_TERMS) :]),
        }
        return {
            group: dict(zip(names, values.tolist(), strict=True))
            for group, (names, values) in groups.items()
        }

    def by_superpixel(self, values: Ints) -> Ints:
        """Give each superpixel its segment's value, and 0 in residual regions."""
        members = self.backdrop.seen.pool.segments.members[self.rows]
        return (values.astype(float) @ members).astype(np.int32)

    @cached_property
    def segment_map(self) -> Ints:
        """(H, W) bag index plus one, and 0 in residual regions."""
        backdrop = self.backdrop
        return backdrop.canvas.ids(self.by_superpixel(self.segments + 1)[backdrop.superpixels])

    @cached_property
    def labels(self) -> Ints:
        """(H, W) class ids, with the beliefs' in residual regions."""
        backdrop, canvas = self.backdrop, self.backdrop.canvas
        own = self.by_superpixel(self.indices + 1)[backdrop.superpixels] - 1
        return canvas.named(canvas.corrected(canvas.ids(np.where(own < 0, backdrop.believed, own))))


class Tilings(Sequence[Tiling]):
    """The sampled tilings, each with its best labeling."""

    def __init__(self, backdrop: Backdrop | None, temperature: float) -> None:
        self._backdrop = backdrop
        self._solutions = backdrop.seen.solutions if backdrop else []
        self._spans = backdrop.seen.pool.segments.spans() if backdrop else []
        self._best = [int(solution.scores.argmax()) for solution in self._solutions]
        options = [
            (solution.scores[best] - score, zone, t)
            for zone, (solution, best) in enumerate(zip(self._solutions, self._best, strict=True))
            for t, score in enumerate(solution.scores)
            if t != best
        ]
        self._options = [(0.0, 0, next(iter(self._best), 0)), *sorted(options)] if backdrop else []
        deficits = np.array([deficit for deficit, _, _ in self._options])
        self.probabilities = softmax(-deficits / temperature) if len(deficits) else deficits
        """Each tiling's, without making it."""
        self._temperature = temperature

    def __len__(self) -> int:
        return len(self._options)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        _, changed, other = self._options[index]
        picks = []
        for zone, solution in enumerate(self._solutions):
            t = other if zone == changed else self._best[zone]
            picks.append((t, solution.labels[solution.tiled.cliques.span(t)], solution.scores[t]))
        return self._joined(picks, float(self.probabilities[index]))

    def covering(self, pixel: tuple[int, int]) -> tuple[Ints, Ints]:
        """For each tiling, the bag index and the class index of its segment at a (row, column).

        Both are -1 where the pixel is in a residual region.
        """
        if self._backdrop is None:
            return np.empty(0, int), np.empty(0, int)
        return self._choices(self._holding(pixel).toarray()[:, 0] > 0)

    def holding(self, segment: int) -> Ints:
        """The ranks of the tilings that hold a segment of the bag."""
        assert self._backdrop is not None
        return np.flatnonzero(self._choices(self._backdrop.place == segment)[0] >= 0)

    def marginal(self, pixel: tuple[int, int]) -> Floats | None:
        """(K,) the chance that a pixel lies in a segment of each class; None at the BRF stage."""
        if self._backdrop is None:
            return None
        return (self._holding(pixel).T @ self._backdrop.seen.marginals(self._temperature))[0]

    def sample(self, seed: int | None = None) -> Tiling:
        """Draw a tiling and a labeling from the joint distribution. Its probability is NaN."""
        if self._backdrop is None:
            raise IndexError("There are no tilings to sample from.")
        rng, weights = np.random.default_rng(seed), self._backdrop.seen.weights
        return self._joined(
            [draw(s.tiled, weights, s.q, rng, len(self._solutions)) for s in self._solutions],
            np.nan,
        )

    def _holding(self, pixel: tuple[int, int]) -> sparse.csr_array:
        """(S, 1): which of the interpretation's segments hold a pixel."""
        assert self._backdrop is not None
        ids, members = self._backdrop.superpixels, self._backdrop.seen.pool.segments.members
        return members[:, [ids[nearest(self._backdrop.canvas, ids.shape, *pixel)]]]

    def _choices(self, rivals: Bools) -> tuple[Ints, Ints]:
        """Which of some segments, that all overlap, each tiling holds, and with which class."""
        assert self._backdrop is not None
        if not rivals.any():
            return np.full(len(self), -1), np.full(len(self), -1)
        zone = next(z for z, span in enumerate(self._spans) if rivals[span].any())
        solution, span = self._solutions[zone], self._spans[zone]
        cliques = solution.tiled.cliques
        held, chosen = rivals[span][cliques.members], np.full((2, len(cliques)), -1)
        segments = self._backdrop.place[span][cliques.members[held]]
        chosen[:, cliques.owner[held]] = segments, solution.labels[held]
        own = [t if changed == zone else self._best[zone] for _, changed, t in self._options]
        return chosen[0, own], chosen[1, own]

    def _joined(self, picks: list[tuple[int, Ints, float]], probability: float) -> Tiling:
        assert self._backdrop is not None
        rows, bound = [np.empty(0, int)], 0.0
        for solution, span, (t, _, _) in zip(self._solutions, self._spans, picks, strict=True):
            rows.append(solution.tiled.cliques.members[solution.tiled.cliques.span(t)] + span.start)
            bound += float(solution.bounds[t])
        labels = np.concatenate([rows[0], *(own for _, own, _ in picks)])
        score, cliques = float(sum(own for _, _, own in picks)), tuple(t for t, _, _ in picks)
        return Tiling(
            self._backdrop, np.concatenate(rows), labels, score, bound, probability, cliques
        )
