"""Learning how clicks spread, by simulating a user who corrects held-out beliefs."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.brf.fitting import Recipe, fit_network
from jsl_napari.backend.brf.loss import log_odds
from jsl_napari.backend.brf.network import Network
from jsl_napari.backend.compute import each
from jsl_napari.backend.progress import Work
from jsl_napari.backend.segments.learning import Study
from jsl_napari.backend.segments.superpixels import Superpixels
from jsl_napari.backend.spreading.spreader import Spreader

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


def _simulate(study: Study, rng: np.random.Generator) -> list[tuple[Floats, Floats, Floats]]:
    """Cues, log-odds and true shares of some (superpixel, class) pairs, after a few clicks."""
    graph, counts = study.graph, study.truth.classes
    spreader, truth, labelled = Spreader(graph, study.looks), counts.argmax(1), counts.sum(1)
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


def learn_spreading(studies: Sequence[Study], seed: int) -> Work[Network | None]:
    """The network that `Spreader` adds to diffusion, if these densely labelled images suffice."""
    if len(studies) < LEAST_IMAGES:
        return None
    chosen = range(0, len(studies), (len(studies) - 1) // _MOST_IMAGES + 1)
    simulated = yield from each(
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
