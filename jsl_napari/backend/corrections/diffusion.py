"""How clicks spread in a scene: new beliefs for every superpixel, given some that are marked.

A marked superpixel gets what its class needs to lead by a margin, in log-beliefs. That diffuses to
neighbours with like colours and beliefs, and fades, so sure beliefs are not overturned. A network,
shared by all classes, then adds what else a click implies. It is trained by simulating a user who
corrects held-out beliefs, and so needs densely labelled images.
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
"""The weight that ties a marked superpixel to its value: far above any other in the system."""
_GAIN, _MARGIN = 1.3, 2.1
"""A mark adds `_GAIN` times what its class needs to lead by `_MARGIN`. More reaches further."""
_FLOOR = 1e-4
"""Added to a belief before its logarithm, so that a click can overturn any."""
_COMPARED = 40
"""The most marks of one class that every superpixel is compared with, which bounds the time."""
LEAST_IMAGES = 30
"""With fewer, the network would learn its images rather than clicks."""
_MOST_IMAGES, _ROWS = 300, 400
"""The most images to simulate on, and the examples taken at a time. They bound the time."""
_CLICKS = (1, 2, 4, 7, 10)
"""The numbers of simulated clicks after which examples are taken."""


@dataclass(frozen=True)
class Resistance:
    """The weights of a border's contrast and differences in colour and beliefs, and the leak.

    A border conducts w = length x exp(-weights . cues). Each pixel leaks `leak` x its belief.
    """

    contrast: float
    colour: float
    belief: float
    leak: float


_RESISTANCES = (
    Resistance(2.8, 8.0, 5.7, 5e-5),
    Resistance(3.0, 10.0, 0.0, 1e-4),
    Resistance(1.0, 2.0, 10.0, 1e-5),
)
"""The first moves the beliefs. The network also sees diffusion by the image alone, and mostly by
the beliefs. Stored networks depend on all three."""


@dataclass(frozen=True)
class Diffusion:
    """Minimises sum_ij w_ij |u_i - u_j|^2 + sum_i leak_i |u_i|^2, with u fixed where marked."""

    graph: Superpixels
    resistance: Resistance

    @cached_property
    def _system(self) -> sparse.csc_array:
        graph, own = self.graph, self.resistance
        exponent = boundary_cues(graph)[:, 1:4] @ (own.contrast, own.colour, own.belief)
        links = graph.matrix(graph.length * np.exp(-exponent))
        leak = own.leak * graph.area * graph.belief.max(1)
        return (sparse.diags_array(links.sum(1) + leak) - links).tocsc()

    def __call__(self, marked: Bools, values: Floats) -> Floats:
        """Extend (n, M) values from the marked superpixels to all."""
        system = self._system + sparse.diags_array(_HELD * marked, format="csc")
        factors = splu(system, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        return factors.solve(_HELD * marked[:, None] * values.astype(float)).astype(np.float32)


class Spreader:
    """Spreads marks over one image. Marks are (n, K) shares, and zero where there are none."""

    def __init__(self, graph: Superpixels, descriptors: Floats) -> None:
        self._graph = graph
        self._descriptors = descriptors
        self._logs = np.log(graph.belief + _FLOOR)
        self._diffusions = [Diffusion(graph, own) for own in _RESISTANCES]

    @cached_property
    def _spaces(self) -> tuple[Floats, ...]:
        """Each superpixel's texture, colour, beliefs and position, to compare with marks in."""
        graph, descriptors = self._graph, self._descriptors
        texture = (
            descriptors / np.sqrt(descriptors.var(0).sum() + 1e-6)
            if descriptors.size
            else graph.colour
        )
        return texture, 5 * graph.colour, np.sqrt(graph.belief), graph.centre / 100

    def __call__(self, marks: Floats, network: Network) -> Floats:
        """(n, K) beliefs after diffusion and the network."""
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
        """(n, K, D) the network's inputs for each superpixel and class.

        They are its beliefs before and after diffusion, how much of the class's marks diffuses to
        it, and how like the nearest such mark it is. The last two come with the best of the other
        classes.
        """
        belief, marked = self._graph.belief, marks.sum(1) > 0
        cues = [self._logs, belief, np.log(diffused + _FLOOR), diffused]
        cues += [np.broadcast_to(a.max(1, keepdims=True), a.shape) for a in (belief, diffused)]
        sources = np.hstack([marks, belief * (1 - marks)])
        for spread in in_threads(lambda diffusion: diffusion(marked, sources), self._diffusions):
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
    image: TrainingGraph, rng: np.random.Generator
) -> list[tuple[Floats, Floats, Floats]]:
    """Cues, log-odds and true shares of some (superpixel, class) pairs, after a few clicks."""
    graph, counts = image.graph, image.truth.classes
    spreader, truth, labelled = Spreader(graph, image.descriptors), counts.argmax(1), counts.sum(1)
    marks, beliefs, examples = np.zeros_like(counts), graph.belief, []
    for clicks in range(1, _CLICKS[-1] + 1):
        wrong = (beliefs.argmax(1) != truth) & (labelled > 0)
        if not wrong.any():
            break
        click = _next_click(graph, wrong, truth)
        marks[click, truth[click]] = 1
        beliefs = spreader.diffuse(marks)
        if clicks in _CLICKS:
            chance = np.repeat(labelled.astype(float), counts.shape[1]) * (beliefs > 1e-3).ravel()
            rows, k = np.divmod(
                rng.choice(len(chance), _ROWS, p=chance / chance.sum()), counts.shape[1]
            )
            shares = counts[rows, k] / labelled[rows]
            examples.append(
                (spreader.cues(marks, beliefs)[rows, k], log_odds(beliefs[rows, k]), shares)
            )
    return examples


def learn_spreading(images: Sequence[TrainingGraph], seed: int) -> Work[Network | None]:
    """The network that `Spreader` adds to diffusion, if these densely labelled images suffice."""
    if len(images) < LEAST_IMAGES:
        return None
    chosen = range(0, len(images), (len(images) - 1) // _MOST_IMAGES + 1)
    simulated = yield from map_with_progress(
        "Learning from simulated clicks",
        lambda i: _simulate(images[i], np.random.default_rng([seed, i])),
        chosen,
    )
    examples = [example for found in simulated for example in found]
    if len(examples) < LEAST_IMAGES:
        return None
    x, odds, y = map(np.concatenate, zip(*examples, strict=True))
    recipe = Recipe(64, int(8 * len(x) ** 0.5), 0.1, batch=512, rate=0.01)
    return fit_network(
        x, np.arange(len(x)), odds[:, None], y[:, None], np.ones_like(y), recipe, seed
    )
