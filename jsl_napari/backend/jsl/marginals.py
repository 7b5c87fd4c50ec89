"""The joint distribution over tilings and labelings (equation 2): marginals, log Z and samples.

    p(l, t) = exp F(l, t) / Z,    Z = sum_t sum_l exp F(l, t)                        (2)

As in the paper, t runs over the sampled tilings. Within a tiling, the sum over labelings is
approximated by mean field: the labels are independent, with

    q_i(k) proportional to exp(Phi^l(s_i, k) + sum_{j != i} sum_c q_j(c) Psi^l(k, c))
"""

import numpy as np
from scipy.special import softmax, xlogy

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.jsl.fgtiling import Cliques
from jsl_napari.backend.jsl.potentials import Tiled, Weights

_PASSES = 2
"""Updates of each q_i. Few are needed, since q starts at the best labeling and Psi^l is weak."""
_PROPOSALS, _FEWEST = 200, 20
"""The draws from q behind one sample: for all zones together, and at least for each. More bring it
closer to equation 2, and take longer."""


def mean_field(unary: Floats, cooccurrence: Floats, cliques: Cliques, labels: Ints) -> Floats:
    """(members, K) q for each segment of each tiling, starting from its best `labels`."""
    q = np.eye(unary.shape[1]).take(labels, 0)
    _mean_field(unary, cooccurrence, cliques.bounds, cliques.members, q)
    return q


def over_tilings(q: Floats, cliques: Cliques, chances: Floats, segments: int) -> Floats:
    """(S, K) sum_t p(t) q: the chance that a segment is in the tiling and has each label."""
    marginals = np.zeros((segments, q.shape[1]))
    _add_by_chance(cliques.bounds, cliques.members, chances, q, marginals)
    return marginals


def log_partitions(tiled: Tiled, weights: Weights, q: Floats) -> Floats:
    """For each tiling, the mean-field lower bound on log sum_l exp F(l, t): E_q[F] + H(q)."""
    cliques, unary, pairwise = tiled.cliques, tiled.problem.unary(weights), weights.cooccurrence
    own = (q * (unary[cliques.members] - q @ pairwise / 2) - xlogy(q, q)).sum(1)
    counts = np.add.reduceat(q, cliques.bounds[:-1])
    pairs = (counts @ pairwise * counts).sum(1) / 2
    return np.add.reduceat(own, cliques.bounds[:-1]) + pairs + tiled.tiling_terms @ weights.beta


def draw(
    tiled: Tiled, weights: Weights, q: Floats, rng: np.random.Generator, zones: int = 1
) -> tuple[int, Ints, float]:
    """A tiling, its labels and their score, sampled from equation 2 over the sampled tilings.

    Mean field proposes many configurations, and one is kept by its importance weight. It proposes
    fewer for each where an image has many `zones`.
    """
    chances = softmax(log_partitions(tiled, weights, q))
    drawn, importance, theta = [], [], weights.vector
    for t in rng.choice(len(chances), max(_PROPOSALS // zones, _FEWEST), p=chances):
        own = q[tiled.cliques.span(t)]
        labels = (own.cumsum(1) > rng.random((len(own), 1))).argmax(1)
        drawn.append((int(t), labels, float(tiled.features(t, labels) @ theta)))
        proposed = np.log(chances[t]) + np.log(own[np.arange(len(own)), labels]).sum()
        importance.append(drawn[-1][2] - proposed)
    return drawn[rng.choice(len(drawn), p=softmax(importance))]


@kernel
def _mean_field(
    unary: Floats, cooccurrence: Floats, bounds: Ints, members: Ints, q: Floats
) -> None:
    classes = unary.shape[1]
    counts, logits = np.empty(classes), np.empty(classes)
    for t in range(len(bounds) - 1):
        counts[:] = 0
        for i in range(bounds[t], bounds[t + 1]):
            for k in range(classes):
                counts[k] += q[i, k]
        for _ in range(_PASSES):
            for i in range(bounds[t], bounds[t + 1]):
                for k in range(classes):
                    counts[k] -= q[i, k]
                peak, total = -np.inf, 0.0
                for k in range(classes):
                    logits[k] = unary[members[i], k]
                    for other in range(classes):
                        logits[k] += cooccurrence[k, other] * counts[other]
                    peak = max(peak, logits[k])
                for k in range(classes):
                    logits[k] = np.exp(logits[k] - peak)
                    total += logits[k]
                for k in range(classes):
                    q[i, k] = logits[k] / total
                    counts[k] += q[i, k]


@kernel
def _add_by_chance(bounds: Ints, members: Ints, chances: Floats, q: Floats, out: Floats) -> None:
    for t, chance in enumerate(chances):
        for i in range(bounds[t], bounds[t + 1]):
            for k in range(q.shape[1]):
                out[members[i], k] += chance * q[i, k]
