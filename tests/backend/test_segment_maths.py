"""Superpixels, hierarchies and cuts against PyMaxflow, scikit-image and plain loops."""

from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import disk
from skimage.measure import label, regionprops

from jsl_napari.backend.jsl.graph import consistency_graph
from jsl_napari.backend.numerics.ridge import fit_regressor
from jsl_napari.backend.segments.bag_learning import dense_truth
from jsl_napari.backend.segments.connected import components, pieces
from jsl_napari.backend.segments.cuts import parametric_cuts
from jsl_napari.backend.segments.hierarchy import merge_order
from jsl_napari.backend.segments.ranking import BagBuilder
from jsl_napari.backend.segments.slic import slic
from jsl_napari.backend.segments.superpixels import UNTRAINED


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def random_links(rng, count, density):
    weights = np.triu(rng.random((count, count)) * (rng.random((count, count)) < density), 1)
    return weights + weights.T


def test_parametric_cuts_are_pymaxflows(rng):
    maxflow = pytest.importorskip("maxflow")
    weights, gains, area = random_links(rng, 40, 0.12), rng.normal(-1, 2, (3, 40)), rng.random(40)
    biases = np.sort(rng.uniform(-2, 6, (3, 21)))
    figures = parametric_cuts(weights, gains, area, biases)
    assert len(np.unique(figures.sum(2))) > 10
    for row, k in np.ndindex(biases.shape):
        graph, gain = maxflow.Graph[float](), gains[row] + biases[row, k] * area
        nodes = graph.add_nodes(40)
        graph.add_grid_tedges(nodes, np.maximum(gain, 0), np.maximum(-gain, 0))
        for i, j in zip(*np.nonzero(np.triu(weights)), strict=True):
            graph.add_edge(i, j, weights[i, j], weights[i, j])
        graph.maxflow()
        np.testing.assert_array_equal(figures[row, k], ~graph.get_grid_segments(nodes))


def test_the_hierarchy_merges_the_weakest_mean_boundary(rng):
    length = random_links(rng, 14, 0.5)
    a, b = np.nonzero(np.triu(length))
    strength = np.zeros((14, 14))
    strength[a, b] = strength[b, a] = rng.random(len(a))
    regions = {i: [i] for i in range(14)}

    def mean(pair):
        between = np.ix_(*(regions[r] for r in pair))
        total = length[between].sum()
        return (length * strength)[between].sum() / total if total else np.inf

    merges = merge_order(a.copy(), b.copy(), length[a, b], strength[a, b], np.full(14, 1e9))
    assert len(merges) == 13
    for new, pair in enumerate(merges, 14):
        assert mean(pair) <= 1.05 * min(map(mean, combinations(regions, 2)))
        regions[new] = regions.pop(pair[0]) + regions.pop(pair[1])


def test_pieces_are_connected_components(rng):
    soft, hard = rng.integers(2, size=(2, 30, 40))
    expected = label(2 * soft + hard + 1, connectivity=1)
    np.testing.assert_array_equal(pieces(soft, hard, 0), expected - 1)
    merged = pieces(soft, hard, 5)
    assert merged.max() < expected.max()
    assert all(np.ptp(hard[merged == i]) == 0 for i in range(merged.max() + 1))


def test_touching_discs_part_at_their_neck_and_an_ellipse_does_not():
    labels = np.zeros((60, 120), np.int8)
    labels[disk((30, 20), 12)] = labels[disk((30, 39), 12)] = 1
    rows, columns = np.ogrid[:60, :120]
    labels[((rows - 30) / 10) ** 2 + ((columns - 90) / 22) ** 2 < 1] = 1
    found = components(np.float32([1 - labels, labels]), np.array([0, 0.82]), np.zeros(2))
    assert (found.whole.max() + 1, found.parts.max() + 1) == (3, 4)
    assert found.parts[30, 20] != found.parts[30, 39]


@pytest.fixture
def bag(rng):
    image = ndimage.gaussian_filter(rng.normal(size=(70, 90, 3)), (4, 4, 0)).astype("f4") * 3
    beliefs = np.exp(20 * image.transpose(2, 0, 1))
    beliefs = np.ascontiguousarray(beliefs / beliefs.sum(0))
    bag_builder = BagBuilder(
        True, 999, np.ones(3, bool), 40, ("beliefs", "hierarchy", "cuts"), UNTRAINED
    )
    ids, graph = bag_builder.partition(slic(image), image, beliefs, np.zeros((70, 90), int))
    pool = bag_builder.select(bag_builder.candidates(graph))
    masks = (pool.segments.members.toarray() > 0)[:, ids]
    return ids, beliefs, pool, masks


def test_tables_say_what_the_pixels_say(bag):
    _, beliefs, pool, masks = bag
    assert len(masks) == 40
    for i, mask in enumerate(masks):
        (region,) = regionprops(mask.astype(int))
        assert pool.shapes.area[i] == region.area
        np.testing.assert_allclose(pool.shapes.centre[i], region.centroid, atol=1e-3)
        np.testing.assert_allclose(pool.shapes.belief[i], beliefs[:, mask].mean(1), atol=1e-4)
    assert max((a & b).sum() / (a | b).sum() for a, b in combinations(masks, 2)) < 0.95


def test_the_graph_joins_disjoint_segments_and_measures_their_borders(bag):
    _, _, pool, masks = bag
    span, graph = slice(0, len(masks)), pool.graph
    cues, table = np.tile(graph.length[:, None], 3), pool.segments.table(span, graph)
    links = consistency_graph(table, pool.shapes, span, graph, 0, cues, True)
    borders = links.weights(np.eye(7)[0]) * np.sqrt(masks[0].size)
    for s, t in combinations(range(len(masks)), 2):
        a, b = masks[s], masks[t]
        assert links.compatible[s, t] == (not (a & b).any())
        cracks = sum((p[1:] & q[:-1]).sum() for p, q in ((a, b), (b, a), (a.T, b.T), (b.T, a.T)))
        assert borders[s, t] == pytest.approx(cracks * links.compatible[s, t], abs=1e-2)


def test_overlap_targets_are_intersection_over_union(bag):
    ids, _, pool, masks = bag
    labels = (np.indices(ids.shape).sum(0) // 25 % 3).astype(np.int8)
    objects = label(labels + 1, connectivity=1)
    expected = np.zeros((len(masks), 3))
    for number in range(1, objects.max() + 1):
        thing = objects == number
        overlap = (masks & thing).sum((1, 2)) / (masks | thing).sum((1, 2))
        expected[:, labels[thing][0]] = np.maximum(expected[:, labels[thing][0]], overlap)
    found = dense_truth(ids, pool.graph, labels, None).class_overlaps(pool.segments)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_fourier_features_fit_a_curve_and_hold_out_honestly(rng):
    x, fold = rng.normal(size=(900, 2)), np.arange(900) % 3
    curve, noise = np.sin(1.5 * x[:, :1]) * x[:, 1:], rng.normal(size=(900, 1))
    regressor, _ = fit_regressor(x, curve, np.ones(900), fold, np.ones(2), 200, 0)
    assert np.std(regressor(x) - curve) < 0.1 * curve.std()
    _, held_out = fit_regressor(x, noise, np.ones(900), fold, np.ones(2), 200, 0)
    assert np.std(held_out - noise) > 0.98 * noise.std()


@pytest.mark.parametrize("seed", range(4))
def test_small_pieces_join_a_neighbour_but_never_across_a_hard_border(seed):
    rng = np.random.default_rng(seed)
    soft, hard = rng.integers(3, size=(25, 31)), rng.integers(2, size=(5, 31)).repeat(5, 0)
    ids = pieces(soft, hard, 4)
    assert label(ids + 1, connectivity=1).max() == ids.max() + 1
    for finer, coarser in ((ids, hard), (label(2 * soft + hard + 1, connectivity=1), ids)):
        assert len(np.unique(finer * 1000 + coarser)) == len(np.unique(finer))
    assert ids.max() < pieces(soft, hard, 0).max()
