"""Tilings, labelings and learning against networkx, brute force and finite differences."""

from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import logsumexp, softmax

from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.jsl.fgtiling import sample_tilings
from jsl_napari.backend.jsl.graph import PAIR_TERMS, Graph
from jsl_napari.backend.jsl.ground_truth import GroundTruth
from jsl_napari.backend.jsl.map_inference import find_tilings, solve
from jsl_napari.backend.jsl.marginals import draw, log_partitions
from jsl_napari.backend.jsl.mixing import fit_mixing
from jsl_napari.backend.jsl.potentials import LABEL_TERMS, TILING_TERMS, Problem, Weights
from jsl_napari.backend.jsl.saddle_point import MAX_ITERATIONS, learn_weights, objective
from jsl_napari.backend.jsl.trws import label_tilings

K = 3


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


def symmetric(values):
    return np.triu(values, 1) + np.triu(values, 1).T


def random_problem(rng, size=8):
    compatible = symmetric(rng.random((size, size)) < 0.55)
    pairs = np.argwhere(np.triu(compatible) & (rng.random((size, size)) < 0.6))
    graph = Graph(compatible, pairs, rng.normal(size=(len(pairs), len(PAIR_TERMS))))
    labelled = rng.normal(0, 0.5, (size, K, len(LABEL_TERMS)))
    unlabelled = rng.normal(size=(size, len(TILING_TERMS)))
    return Problem(labelled, unlabelled, np.ones(size), graph, np.full(size, -1))


def random_weights(rng, coupling=0.15):
    start = Weights.start(K)
    alpha = start.alpha + rng.normal(0, 0.2, start.alpha.shape)
    cooccurrence = symmetric(rng.normal(0, coupling, (K, K)))
    return Weights(alpha, cooccurrence, rng.normal(0, 0.1, start.beta.shape))


def joint_score(problem, weights, segments, labels):
    """Equations 3 to 5, term by term."""
    unary, pairwise = np.split(weights.beta, [len(TILING_TERMS)])
    score = sum(weights.cooccurrence[a, b] for a, b in combinations(labels, 2))
    for s, label in zip(segments, labels, strict=True):
        score += problem.labelled[s, label] @ weights.alpha[label] + problem.unlabelled[s] @ unary
    for pair, features in zip(problem.graph.pairs, problem.graph.features, strict=True):
        score += features @ pairwise * set(pair).issubset(segments)
    return score


def all_scores(tiled, weights):
    """For each tiling, the score of every labeling."""
    tilings = [tiled.cliques.members[tiled.cliques.span(t)] for t in range(len(tiled.cliques))]
    return [
        {
            labels: joint_score(tiled.problem, weights, segments, labels)
            for labels in product(range(K), repeat=len(segments))
        }
        for segments in tilings
    ]


def test_tilings_are_distinct_maximal_cliques_that_cover_the_bag(rng):
    networkx = pytest.importorskip("networkx")
    compatible, unary = symmetric(rng.random((25, 25)) < 0.6), rng.random(25)
    pairwise = symmetric(rng.normal(0, 0.05, (25, 25))) * compatible
    cliques = sample_tilings(compatible, unary, pairwise, np.ones(25))
    found = [frozenset(cliques.members[cliques.span(t)]) for t in range(len(cliques))]
    every = set(map(frozenset, networkx.find_cliques(networkx.from_numpy_array(compatible))))
    assert len(set(found)) == len(found) <= 25
    assert set(found) <= every
    assert frozenset().union(*found) == set(range(25))

    def score(clique):
        return unary[[*clique]].sum() + pairwise[np.ix_([*clique], [*clique])].sum() / 2

    assert max(map(score, found)) == pytest.approx(max(map(score, every)))


def exact_by_counts(unary, cooccurrence):
    """The best score, by dynamic programming over how often each label is used."""
    best = {(0,) * len(cooccurrence): 0.0}
    for row in unary:
        grown = {}
        for (counts, score), k in product(best.items(), range(len(cooccurrence))):
            key = tuple(n + (c == k) for c, n in enumerate(counts))
            grown[key] = max(grown.get(key, -np.inf), score + row[k])
        best = grown
    return max(score + np.array(n) @ cooccurrence @ np.array(n) / 2 for n, score in best.items())


@pytest.mark.parametrize(("coupling", "least_exact"), [(0.03, 18), (1.0, 5)])
def test_trws_brackets_the_exact_map(coupling, least_exact):
    rng, exact = np.random.default_rng(0), 0
    for _ in range(20):
        unary, cooccurrence = rng.normal(size=(12, 4)), symmetric(rng.normal(0, coupling, (4, 4)))
        best, bounds = exact_by_counts(unary, cooccurrence), []
        for sweeps in (1, 2, 4, 30):
            labels, (score,), (bound,) = label_tilings(
                unary, cooccurrence, np.array([0, 12]), np.arange(12), sweeps
            )
            pairs = sum(cooccurrence[a, b] for a, b in combinations(labels, 2))
            assert score == pytest.approx(unary[np.arange(12), labels].sum() + pairs, abs=1e-3)
            assert score - 1e-3 <= best <= bound + 1e-3
            bounds.append(bound)
        assert (np.diff(bounds) < 1e-3).all()
        exact += best - score < 1e-3
    assert exact >= least_exact


def test_map_log_z_and_marginals_match_brute_force(rng):
    weights = random_weights(rng)
    tiled = find_tilings(random_problem(rng), weights.beta)
    solution, tables = solve(tiled, weights), all_scores(tiled, weights)
    np.testing.assert_allclose(solution.scores, [max(t.values()) for t in tables], atol=1e-4)
    q = solution.q
    gaps = [logsumexp([*t.values()]) for t in tables] - log_partitions(tiled, weights, q)
    assert gaps.min() > -1e-6
    assert gaps.max() < 0.05
    for t, table in enumerate(tables):
        exact = np.tensordot(softmax([*table.values()]), np.eye(K)[np.array([*table])], 1)
        np.testing.assert_allclose(q[tiled.cliques.span(t)], exact, atol=0.03)
        for labels, score in [*table.items()][::7]:
            assert tiled.features(t, np.array(labels)) @ weights.vector == pytest.approx(score)


def test_samples_follow_the_joint_distribution():
    rng = np.random.default_rng(1)
    weights = random_weights(rng, coupling=0.8)
    tiled = find_tilings(random_problem(rng, 4), weights.beta)
    scores = {(t, k): s for t, row in enumerate(all_scores(tiled, weights)) for k, s in row.items()}
    solution = solve(tiled, weights)
    samples = (draw(tiled, weights, solution.q, rng) for _ in range(400))
    drawn = Counter((t, (*k,)) for t, k, _ in samples)
    shares = np.array([drawn[key] for key in scores]) / 400
    assert np.abs(shares - softmax([*scores.values()])).max() < 0.06


def test_a_forced_segment_takes_its_class_in_every_tiling(rng):
    problem, weights = random_problem(rng), random_weights(rng, coupling=2)
    problem.forced[3] = 2
    solution = solve(find_tilings(problem, weights.beta), weights)
    assert set(solution.labels[solution.tiled.cliques.members == 3]) == {2}


def test_the_likelihoods_gradient_matches_finite_differences(rng):
    rows, firsts, theta = rng.normal(size=(30, 6)), np.array([0, 4, 19]), rng.normal(size=6)
    value, slope = objective(theta, rows, firsts)
    assert value == pytest.approx(sum(map(logsumexp, np.split(rows @ theta, firsts[1:]))))
    numeric = approx_fprime(theta, lambda t: objective(t, rows, firsts)[0], 1e-7)
    np.testing.assert_allclose(slope, numeric, atol=1e-4)


def test_saddle_point_learning_finds_planted_weights_and_stops_by_its_rule():
    rng, start = np.random.default_rng(0), Weights.start(K)
    planted = Weights(start.alpha, start.cooccurrence, rng.normal(0, 0.5, start.beta.shape))

    def true_tiling():
        solution = solve(find_tilings(random_problem(rng, 10), start.beta), planted)
        best = int(solution.scores.argmax())
        return GroundTruth(solution.tiled, best, solution.labels[solution.tiled.cliques.span(best)])

    truths, fresh, seen = [true_tiling() for _ in range(80)], [true_tiling() for _ in range(60)], []
    learned = finish(learn_weights(truths, start), seen.append)
    assert 1 < len(seen) < MAX_ITERATIONS
    assert seen[-1].figures["new"] == 0
    before, after = (
        np.mean([solve(x.tiled, w).scores.argmax() == x.tiling for x in fresh])
        for w in (start, learned)
    )
    assert after > before + 0.15


def test_the_mix_trusts_whichever_source_knows(rng):
    truth = rng.integers(K, size=4000)
    knowing = softmax(rng.normal(size=(K, 4000)) + 1.2 * np.eye(K)[truth].T, 0)
    guessing = softmax(rng.normal(size=(K, 4000)), 0)
    tilings = fit_mixing({1.0: guessing, 3.0: knowing}, guessing[::-1], truth, np.ones(4000))
    beliefs = fit_mixing({1.0: guessing}, knowing, truth, np.ones(4000))
    assert tilings.temperature == 3
    assert tilings.tiling_weight > 5 * tilings.belief_weight
    assert beliefs.belief_weight > 5 * beliefs.tiling_weight
