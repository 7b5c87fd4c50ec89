"""Labelled tilings of the whole image, best first (equation 6 of the JSL paper).

The best joins each zone's best, and every other differs from it in one zone. An empty bag has one
tiling, which is empty and leaves every pixel to the beliefs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.canvas import Canvas, nearest
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.jsl.fgtiling import Cliques
from jsl_napari.backend.jsl.graph import PAIR_TERMS
from jsl_napari.backend.jsl.joint import Interpretation
from jsl_napari.backend.jsl.marginals import draw
from jsl_napari.backend.jsl.potentials import LABEL_TERMS, TILING_TERMS, Tiled


@dataclass(frozen=True)
class TiledImage:
    """What all the tilings of one image share. Maps are (h, w), at the working scale."""

    interpretation: Interpretation
    superpixels: Ints
    believed: Ints
    """The beliefs' class index at each pixel, for residual regions."""
    place: Ints
    """The bag index of each of the interpretation's segments."""
    canvas: Canvas


@dataclass(frozen=True)
class Tiling:
    """Segments that do not overlap, each with a class: one of `Result.tilings`.

    Pixels that none of them holds are residual regions.

    Attributes
    ----------
    segments : int array
        Their places in the bag.
    classes : int array
        Each segment's class id.
    score : float
        F of equation 3.
    bound : float
        No labeling of these segments scores more. The gap to `score` is what TRW-S left open.
    probability : float
        Its probability among the sampled tilings.
    terms : dict
        The terms of `score`, by group and then by name.
    labels : (H, W) array
        Class ids, with the beliefs' in residual regions.
    segment_map : (H, W) array
        Each pixel's place in the bag plus one, and 0 in residual regions.
    """

    image: TiledImage
    rows: Ints
    """The segments' rows in the interpretation."""
    indices: Ints
    """Their class indices."""
    score: float
    bound: float
    probability: float

    @property
    def segments(self) -> Ints:
        """Bag indices."""
        return self.image.place[self.rows]

    @property
    def classes(self) -> Ints:
        """Each segment's class id."""
        return self.image.canvas.named(self.indices)

    @property
    def terms(self) -> dict[str, dict[str, float]]:
        """Each weight times its feature, in the four groups of equations 4 and 5.

        They add up to `score`.
        """
        interpretation = self.image.interpretation
        weights, spans = interpretation.weights, interpretation.pool.segments.spans()
        features = np.zeros(len(weights.vector))
        for solution, span in zip(interpretation.solutions, spans, strict=True):
            own = (span.start <= self.rows) & (self.rows < span.stop)
            clique = Cliques(np.array([0, own.sum()]), self.rows[own] - span.start)
            features += Tiled(solution.tiled.problem, clique).features(0, self.indices[own])
        alpha, cooccurrence, beta = np.split(
            features * weights.vector, [weights.alpha.size, -len(weights.beta)]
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
        members = self.image.interpretation.pool.segments.members[self.rows]
        return (values.astype(float) @ members).astype(np.int32)

    @cached_property
    def segment_map(self) -> Ints:
        """(H, W) bag index plus one, and 0 in residual regions."""
        image = self.image
        return image.canvas.ids(self.by_superpixel(self.segments + 1)[image.superpixels])

    @cached_property
    def labels(self) -> Ints:
        """(H, W) class ids, with the beliefs' in residual regions."""
        image, canvas = self.image, self.image.canvas
        own = self.by_superpixel(self.indices + 1)[image.superpixels] - 1
        return canvas.named(canvas.corrected(canvas.ids(np.where(own < 0, image.believed, own))))


class _Pick(NamedTuple):
    """One zone's part of a tiling: its segments' rows in the zone, with their class indices."""

    members: Ints
    labels: Ints
    score: float
    bound: float


class Tilings(Sequence[Tiling]):
    """A sequence of the sampled tilings, best first, each a `Tiling` with its best labeling.

    At the BRF stage it is empty.

    Attributes
    ----------
    probabilities : array
        Each tiling's probability. They sum to 1.

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> from jsl_napari.synthetic import desk_scene
    >>> result = jsl.load("desk").predict(desk_scene(0)[0])
    >>> best = result.tilings[0]
    >>> best.score >= result.tilings[-1].score
    True
    >>> int(result.tilings.holding(best.segments[0])[0])
    0
    """

    def __init__(self, image: TiledImage | None, temperature: float) -> None:
        self._image = image
        self._solutions = image.interpretation.solutions if image else []
        self._spans = image.interpretation.pool.segments.spans() if image else []
        self._best = [int(solution.scores.argmax()) for solution in self._solutions]
        options = [
            (solution.scores[best] - score, zone, t)
            for zone, (solution, best) in enumerate(zip(self._solutions, self._best, strict=True))
            for t, score in enumerate(solution.scores)
            if t != best
        ]
        self._options = [(0.0, 0, next(iter(self._best), 0)), *sorted(options)] if image else []
        deficits = np.array([deficit for deficit, _, _ in self._options])
        self.probabilities = softmax(-deficits / temperature) if len(deficits) else deficits
        self._temperature = temperature

    def __len__(self) -> int:
        return len(self._options)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        _, changed, other = self._options[index]
        picks = [self._pick(z, other if z == changed else t) for z, t in enumerate(self._best)]
        return self._joined(picks, float(self.probabilities[index]))

    @property
    def scores(self) -> Floats:
        """Each tiling's score."""
        deficits = np.array([deficit for deficit, _, _ in self._options])
        return sum(float(solution.scores.max()) for solution in self._solutions) - deficits

    def changed(self, zone: int, members: Ints, labels: Ints, score: float, bound: float) -> Tiling:
        """The best tiling, with other labelled `members` in one zone. Its probability is NaN."""
        picks = [self._pick(z, t) for z, t in enumerate(self._best)]
        picks[zone] = _Pick(members, labels, score, bound)
        return self._joined(picks, np.nan)

    def covering(self, pixel: tuple[int, ...]) -> tuple[Ints, Ints]:
        """For each tiling, the bag index and the class index of its segment at a (row, column).

        Both are -1 where the pixel is in a residual region.
        """
        if self._image is None:
            return np.empty(0, int), np.empty(0, int)
        return self._choices(self._holding(pixel).toarray()[:, 0] > 0)

    def holding(self, segment: int) -> Ints:
        """The tilings that hold a segment.

        Parameters
        ----------
        segment : int
            Its place in the bag.

        Returns
        -------
        int array
            Their ranks, best first.
        """
        assert self._image is not None
        return np.flatnonzero(self._choices(self._image.place == segment)[0] >= 0)

    def marginal(self, pixel: tuple[int, ...]) -> Floats | None:
        """(K,) the chance that a pixel lies in a segment of each class; None at the BRF stage."""
        if self._image is None:
            return None
        return (self._holding(pixel).T @ self._image.interpretation.marginals(self._temperature))[0]

    def sample(self, seed: int | None = None) -> Tiling:
        """Draw a tiling and a labeling from the joint distribution of equation 2.

        Parameters
        ----------
        seed : int, optional
            The same seed gives the same draw.

        Returns
        -------
        Tiling
            Its `probability` is NaN.
        """
        if self._image is None:
            raise IndexError("There are no tilings to sample from.")
        rng, weights = np.random.default_rng(seed), self._image.interpretation.weights
        picks = []
        for zone, own in enumerate(self._solutions):
            t, labels, score = draw(own.tiled, weights, own.q, rng, len(self._solutions))
            picks.append(self._pick(zone, t)._replace(labels=labels, score=score))
        return self._joined(picks, np.nan)

    def _holding(self, pixel: tuple[int, ...]) -> sparse.csr_array:
        """(S, 1): which of the interpretation's segments hold a pixel."""
        assert self._image is not None
        ids, members = self._image.superpixels, self._image.interpretation.pool.segments.members
        return members[:, [ids[nearest(self._image.canvas, ids.shape, *pixel)]]]

    def _choices(self, rivals: Bools) -> tuple[Ints, Ints]:
        """Which of some segments, that all overlap, each tiling holds, and with which class."""
        assert self._image is not None
        if not rivals.any():
            return np.full(len(self), -1), np.full(len(self), -1)
        zone = next(z for z, span in enumerate(self._spans) if rivals[span].any())
        solution, span = self._solutions[zone], self._spans[zone]
        cliques = solution.tiled.cliques
        held, chosen = rivals[span][cliques.members], np.full((2, len(cliques)), -1)
        segments = self._image.place[span][cliques.members[held]]
        chosen[:, cliques.owner[held]] = segments, solution.labels[held]
        own = [t if changed == zone else self._best[zone] for _, changed, t in self._options]
        return chosen[0, own], chosen[1, own]

    def _pick(self, zone: int, t: int) -> _Pick:
        """A zone's sampled tiling t, with its best labeling."""
        own = self._solutions[zone]
        span = own.tiled.cliques.span(t)
        members = own.tiled.cliques.members[span]
        return _Pick(members, own.labels[span], float(own.scores[t]), float(own.bounds[t]))

    def _joined(self, picks: list[_Pick], probability: float) -> Tiling:
        """The whole image's tiling, from each zone's part."""
        assert self._image is not None
        none = np.empty(0, int)
        rows = [own.members + span.start for own, span in zip(picks, self._spans, strict=True)]
        labels = np.concatenate([none, *(own.labels for own in picks)])
        score, bound = sum(own.score for own in picks), sum(own.bound for own in picks)
        return Tiling(self._image, np.concatenate([none, *rows]), labels, score, bound, probability)
