"""New beliefs for every superpixel of a scene, given some that are marked.

A marked superpixel gets what its class needs to lead by a margin, in log-beliefs. That diffuses
and fades, so sure beliefs are not overturned. A network, shared by all classes, adds what else a
click implies. It learns that from simulated clicks, and so needs densely labelled images.

Carrying values from marked superpixels to neighbours that look alike and are believed alike.

Learning how clicks spread, by simulating a user who corrects held-out beliefs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu
from scipy.spatial.distance import cdist
from scipy.special import softmax

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import cached_property, in_threads, map_with_progress
from jsl_napari.backend.numerics.loss import class_shares, log_odds
from jsl_napari.backend.numerics.mlp import Network, Recipe, fit_network
from jsl_napari.backend.segments.bag_learning import TrainingGraph
from jsl_napari.backend.segments.superpixels import Superpixels, boundary_cues

_HELD = 1e6


@dataclass(frozen=True)
class Medium:
    """How much contrast, colour and belief differences hold a value back, and how fast it fades."""

    contrast: float
    colour: float
    belief: float
    leak: float


@dataclass(frozen=True)
class Diffusion:
    """Minimises sum_ij w_ij |u_i - u_j|^2 + sum_i leak_i |u_i|^2, with u fixed where marked."""

    graph: Superpixels
    medium: Medium

    @cached_property
    def _system(self) -> sparse.csc_array:
        graph, medium = self.graph, self.medium
        resistance = boundary_cues(graph)[:, 1:4] @ (medium.contrast, medium.colour, medium.belief)
        links = graph.matrix(graph.length * np.exp(-resistance))
        leak = medium.leak * graph.area * graph.belief.max(1)
        return (sparse.diags_array(links.sum(1) + leak) - links).tocsc()

    def __call__(self, marked: Bools, values: Floats) -> Floats:
        """Extend (n, M) values from the marked superpixels to all."""
        system = self._system + sparse.diags_array(_HELD * marked, format="csc")
        factors = splu(system, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        return factors.solve(_HELD * marked[:, None] * values.astype(float)).astype(np.float32)


_MEDIA = Medium(2.8, 8.0, 5.7, 5e-5), Medium(3.0, 10.0, 0.0, 1e-4), Medium(1.0, 2.0, 10.0, 1e-5)
_GAIN, _MARGIN = 1.3, 2.1
_FLOOR = 1e-4
_COMPARED = 40
"""The most marks of one class that every superpixel is compared with."""


class Spreader:
    """Spreads marks over one image. Marks are (n, K) shares, and zero where there are none."""

    def __init__(self, graph: Superpixels, looks: Floats) -> None:
        self._graph, self._looks, self._logs = graph, looks, np.log(graph.belief + _FLOOR)
        self._diffusions = [Diffusion(graph, medium) for medium in _MEDIA]

    @cached_property
    def _spaces(self) -> tuple[Floats, ...]:
        graph, looks = self._graph, self._looks
        texture = looks / np.sqrt(looks.var(0).sum() + 1e-6) if looks.size else graph.colour
        return texture, 5 * graph.colour, np.sqrt(graph.belief), graph.moments[:, :2] / 100

    def __call__(self, marks: Floats, network: Network) -> Floats:
        """(n, K) beliefs."""
        diffused = self.diffuse(marks)
        cues = self.cues(marks, diffused)
        change = network(cues.reshape(diffused.size, -1)).reshape(diffused.shape)
        return np.where(
            marks.any(1, keepdims=True), diffused, class_shares(log_odds(diffused) + change, 1)
        )

    def diffuse(self, marks: Floats) -> Floats:
        """(n, K) beliefs by diffusion alone."""
        needed = _GAIN * (self._logs.max(1, keepdims=True) - self._logs + _MARGIN)
        return softmax(self._logs + self._diffusions[0](marks.sum(1) > 0, needed * marks), 1)

    def cues(self, marks: Floats, diffused: Floats) -> Floats:
        """(n, K, D): what the network knows of each superpixel and class."""
        belief, marked = self._graph.belief, marks.sum(1) > 0
        cues = [self._logs, belief, np.log(diffused + _FLOOR), diffused]
        cues += [np.broadcast_to(a.max(1, keepdims=True), a.shape) for a in (belief, diffused)]
        told = np.hstack([marks, belief * (1 - marks)])
        for spread in in_threads(lambda diffusion: diffusion(marked, told), self._diffusions):
            for reached in np.split(np.sqrt(np.abs(spread)), 2, axis=1):
                cues += [reached, _best_other(reached)]
        near = np.zeros((len(self._spaces) + 1, *belief.shape), np.float32)
        for k in np.flatnonzero(marks.any(0)):
            own = np.flatnonzero(marks[:, k])
            own = own[:: len(own) // _COMPARED + 1]
            gaps = np.stack([cdist(space, space[own]) for space in self._spaces])
            near[:, :, k] = np.exp(-np.concatenate([gaps, gaps.mean(0, keepdims=True)]).min(2))
        for closeness in near:
            cues += [closeness, _best_other(closeness)]
        return np.stack(cues, 2, dtype=np.float32)


def _best_other(values: Floats) -> Floats:
    """For each class, the greatest of the other classes' (n, K) values."""
    second, first = np.sort(values, 1)[:, -2:].T[..., None]
    return np.where(values == first, second, first)


LEAST_IMAGES = 30
"""With fewer, the network would learn its images rather than clicks."""
_MOST_IMAGES = 300
_LESSONS = (1, 2, 4, 7, 10)
_ROWS = 400


def _next_click(graph: Superpixels, wrong: Bools, truth: Ints) -> int:
    """The innermost superpixel of the largest wrong region."""
    alike = wrong[graph.tails] & wrong[graph.heads] & (truth[graph.tails] == truth[graph.heads])
    links = graph.matrix(graph.length * alike).copy()
    links.eliminate_zeros()
    region = connected_components(links, False)[1]
    depth = inside = region == np.bincount(region, graph.area * wrong).argmax()
    outline = np.bincount(graph.tails, graph.length, len(graph)) + graph.frame
    for _ in range(6):
        depth = (depth + links @ depth / outline) / 2
    return int((depth * inside * graph.area**0.3).argmax())


def _simulate(
    study: TrainingGraph, rng: np.random.Generator
) -> list[tuple[Floats, Floats, Floats]]:
    """Cues, log-odds and true shares of some (superpixel, class) pairs, after a few clicks."""
    graph, counts = study.graph, study.truth.classes
    spreader, truth, labelled = Spreader(graph, study.descriptors), counts.argmax(1), counts.sum(1)
    marks, beliefs, lessons = np.zeros_like(counts), graph.belief, []
    for clicks in range(1, _LESSONS[-1] + 1):
        wrong = (beliefs.argmax(1) != truth) & (labelled > 0)
        if not wrong.any():
            break
        click = _next_click(graph, wrong, truth)
        marks[click, truth[click]] = 1
        beliefs = spreader.diffuse(marks)
        if clicks in _LESSONS:
            chance = np.repeat(labelled.astype(float), counts.shape[1]) * (beliefs > 1e-3).ravel()
            rows, k = np.divmod(
                rng.choice(len(chance), _ROWS, p=chance / chance.sum()), counts.shape[1]
            )
            shares = counts[rows, k] / labelled[rows]
            lessons.append(
                (spreader.cues(marks, beliefs)[rows, k], log_odds(beliefs[rows, k]), shares)
            )
    return lessons


def learn_spreading(studies: Sequence[TrainingGraph], seed: int) -> Work[Network | None]:
    """The network that `Spreader` adds to diffusion, if these densely labelled images suffice."""
    if len(studies) < LEAST_IMAGES:
        return None
    chosen = range(0, len(studies), (len(studies) - 1) // _MOST_IMAGES + 1)
    simulated = yield from map_with_progress(
        "Learning from simulated clicks",
        lambda i: _simulate(studies[i], np.random.default_rng([seed, i])),
        chosen,
    )
    lessons = [lesson for found in simulated for lesson in found]
    if len(lessons) < LEAST_IMAGES:
        return None
    x, odds, y = map(np.concatenate, zip(*lessons, strict=True))
    recipe = Recipe(64, int(8 * len(x) ** 0.5), 0.1, batch=512, rate=0.01)
    return fit_network(
        x, np.arange(len(x)), odds[:, None], y[:, None], np.ones_like(y), recipe, seed
    )
