"""The other ways to cut a place: they are real tilings, and taking one changes nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from jsl_napari.backend.results.alternatives import Alternatives
from jsl_napari.backend.results.necks import neck_cuts


@pytest.fixture(scope="module")
def result(cell_model, cells):
    return cell_model.predict(cells(5)[0])


def pixels_of(result, table):
    return table[result.bag.superpixels(*np.indices(result.labels.shape))]


def middles(result):
    objects = result.objects
    return [tuple(np.argwhere(objects == i).mean(0).astype(int)) for i in np.unique(objects)[1:]]


def test_each_way_is_a_clique_with_the_score_of_equation_3(result):
    alternatives, others = Alternatives(result), 0
    for pixel in middles(result):
        now, *ways = alternatives.at(pixel)
        chances = [way.probability for way in ways]
        assert chances == sorted(chances, reverse=True)
        assert 0.5 < now.probability + sum(chances) <= 1 + 1e-6
        assert now.tiling.score == pytest.approx(result.tilings[0].score, abs=1e-3)
        for way in ways:
            own, terms = way.tiling.segments, way.tiling.terms
            assert (result.graph[np.ix_(own, own)] | np.eye(len(own), dtype=bool)).all()
            total = sum(sum(group.values()) for group in terms.values())
            assert way.tiling.score == pytest.approx(total, abs=1e-2)
        others += len(ways)
    assert others > 2 * len(middles(result)) // 3


def test_the_ways_of_a_class_share_the_results_probability_of_it(result):
    alternatives = Alternatives(result)
    for pixel in middles(result):
        superpixel, ways = result.bag.superpixels(*pixel), alternatives.at(pixel)
        gone = sum(way.probability for way in ways if way.kinds[superpixel] == 0)
        assert gone <= result.probabilities[0][pixel] + 1e-4
    edge = np.unravel_index(np.abs(result.probabilities[0] - 0.3).argmin(), result.labels.shape)
    assert sum(way.probability for way in alternatives.at(edge)) == pytest.approx(1, abs=0.2)


def test_taking_a_way_changes_that_place_alone(result, cell_model):
    alternatives = Alternatives(result)
    ways = alternatives.anywhere(6)
    assert ways
    ways += [way for pixel in middles(result)[:4] for way in alternatives.at(pixel)[1:]]
    assert {bool(way.objects.any()) for way in ways} == {False, True}
    for way in ways:
        after = cell_model.predict(result, edits=alternatives.edits(way))
        place, objects = pixels_of(result, way.place), pixels_of(result, way.objects)
        assert_array_equal(after.labels[~place], result.labels[~place])
        untouched = ~np.isin(result.objects, result.objects[place]) & (result.objects > 0)
        assert_array_equal(after.objects[untouched], result.objects[untouched])
        for number in np.unique(objects)[1:]:
            assert_array_equal(
                after.objects == after.objects[objects == number][0], objects == number
            )
        sizes = [np.sort(np.bincount(own.objects[place])[1:])[::-1] for own in (result, after)]
        assert not np.array_equal(*(own[own > 0] for own in sizes))


def test_no_way_makes_an_object_of_anothers_rim(result):
    alternatives = Alternatives(result)
    for way in (way for pixel in middles(result) for way in alternatives.at(pixel)[1:]):
        objects, kinds = pixels_of(result, way.objects), pixels_of(result, way.kinds)
        for number in np.unique(objects)[1:]:
            hole = ndimage.binary_fill_holes(own := objects == number) & ~own
            assert not (hole & (objects > 0) & (kinds == kinds[own][0])).any()


@pytest.mark.parametrize(("voxel", "radius"), [((1, 1), 9), ((1, 1), 200), ((3, 1, 1), 14)])
def test_balls_in_a_row_are_cut_at_their_necks(voxel, radius):
    sides = np.multiply([1] * (len(voxel) - 1) + [2.8], 2 * radius + 2) / voxel
    at = np.moveaxis(np.indices(sides.astype(int)), 0, -1) * voxel - radius
    along = np.eye(len(voxel))[-1] * radius
    apart = np.array([np.linalg.norm(at - x * along, axis=-1) for x in (0, 1.9, 3.3)])
    mask = apart.min(0) < radius
    assert not neck_cuts(apart[0] < radius, voxel)
    pieces = neck_cuts(mask, voxel)[-1]
    assert_array_equal(pieces > 0, mask)
    assert np.mean(pieces[mask] == apart.argmin(0)[mask] + 1) > 0.95
