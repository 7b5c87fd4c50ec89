"""Learning from strokes: what each gesture counts, how learners are stacked, and what edits do."""

import numpy as np
import pytest
from scipy import ndimage, optimize, spatial, special
from skimage.draw import disk

import jsl_napari as jsl
from jsl_napari.backend.brf import stacking
from jsl_napari.backend.brf.samples import gather
from jsl_napari.backend.brf.stroke_weights import distance_from_other_classes, likeness
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.examples import Example, assign_folds
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.results.queue import Candidates, in_order
from jsl_napari.backend.training.annotated_images import annotated
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.training_set import reading_labels

FAST = {"rounds": 3, "local_rounds": 3, "segments": 30}


def discs(seed):
    """Sixteen noisy discs, the first three far brighter: (image, kinds from 0 to 2, centres)."""
    rng, kinds = np.random.default_rng(seed), np.zeros((168, 168), np.uint8)
    centres = 21 + 42 * np.array(np.divmod(rng.permutation(16), 4)).T + rng.integers(-3, 4, (16, 2))
    for n, centre in enumerate(centres):
        kinds[disk(centre, rng.integers(10, 15))] = 2 if n < 3 else 1
    image = ndimage.gaussian_filter(np.array([40.0, 120, 190])[kinds], 1)
    return (image + rng.normal(0, 8, image.shape)).clip(0, 255).astype(np.uint8), kinds, centres


def across(kinds, centres):
    """Strokes through the middle of some discs and out on both sides, clear of their borders."""
    strokes, band = np.zeros_like(kinds), np.zeros(kinds.shape, bool)
    for row, column in centres:
        band[row - 1 : row + 2, max(column - 20, 0) : column + 20] = True
    for kind in (0, 1):
        strokes[band & ndimage.binary_erosion(kinds == kind)] = kind + 1
    return strokes


def example(labels, pins=None):
    return Example(0, None, Box.whole(labels.shape), labels.astype(np.int8), None, pins)


def test_a_gesture_is_a_stroke_or_all_the_pins_of_a_class():
    labels, pins = np.full((40, 60), -1), np.zeros((40, 60), int)
    labels[2, :10], labels[3, :20], labels[6, :5] = 0, 1, 0
    labels[10:20, :30], pins[10:20, :30] = 1, 1
    labels[30:, :10], pins[30:, :10] = 1, 2
    own = example(labels, pins)
    assert sorted(np.bincount(own.gestures[1])) == [5, 10, 20, 400]
    assert sorted(np.bincount(own.gestures[1], own.gesture_weights(15))) == pytest.approx(
        [5, 10, 15, 15]
    )


def test_strokes_are_held_out_by_image_unless_one_image_has_most_of_them():
    few, many = np.full((2, 96, 96), -1)
    few[8, :8], few[40, :8] = 0, 1
    many[8::32, :40], many[24::32, :40] = 0, 1
    even = assign_folds([example(many)] * 3, 2, True, seed=0)
    assert [np.unique(folds).tolist() for folds in even] == [[0], [1], [2]]
    uneven = [example(many), example(few), example(few)]
    first, again = (assign_folds(uneven, 2, True, seed) for seed in (0, 1))
    assert len(np.unique(first[0])) == 3
    np.testing.assert_array_equal(first, again)


@pytest.mark.parametrize("seed", range(3))
def test_stacking_weights_minimise_the_penalised_loss(seed):
    rng = np.random.default_rng(seed)
    truth, weight, usual = rng.integers(3, size=400), rng.random(400), np.array([0.4, 0.2])
    y = np.eye(3)[truth]
    outputs = np.array([2 * y, 0 * y]) + rng.normal(0, [[[1]], [[4]]], (2, 400, 3))

    def objective(flat):
        factors = flat.reshape(2, 3)
        scores = (outputs * factors[:, None]).sum(0) + np.log(np.bincount(truth, weight))
        losses = special.logsumexp(scores, 1) - scores[np.arange(400), truth]
        pull = stacking._PULL * ((factors.mean(1) - usual) ** 2).sum()
        return np.average(losses, weights=weight) + pull + stacking._TIE * factors.var(1).sum()

    found = stacking.stacking_weights(outputs, y, weight, usual)
    best = optimize.minimize(objective, np.ones(6), method="SLSQP", bounds=[(0, None)] * 6)
    assert objective(found) == pytest.approx(best.fun, abs=1e-3)
    assert found[1].max() < 0.05 * found[0].min()


def test_likeness_and_distance_against_loops():
    rng = np.random.default_rng(0)
    x, unlabelled, gesture = rng.normal(size=(60, 4)), rng.normal(size=(90, 4)), np.arange(60) // 10
    weight, truth = rng.random(60), gesture % 2
    owners = [gesture[np.linalg.norm(x - point, axis=1).argmin()] for point in unlabelled]
    wanted = [owners.count(g) / 90 / (weight[gesture == g].sum() / weight.sum()) for g in gesture]
    np.testing.assert_allclose(likeness(x, gesture, weight, unlabelled), wanted)

    def nearest(groups):
        return np.array(
            [
                np.linalg.norm(x[groups != g] - p, axis=1).min()
                for p, g in zip(x, groups, strict=True)
            ]
        )

    wanted = nearest(truth).reshape(6, 10).mean(1) / np.median(nearest(gesture))
    np.testing.assert_allclose(distance_from_other_classes(x, gesture, truth), wanted, rtol=0.02)


@pytest.fixture(scope="module")
def painted():
    """Three images with strokes on ordinary discs, and a fourth to judge by."""
    every = [discs(seed) for seed in range(4)]
    return every, [across(kinds, centres[3:8]) for _, kinds, centres in every[:3]]


def labelled(painted, strokes, **options):
    every = painted[0]
    model = jsl.train([image for image, *_ in every[:3]], strokes, **FAST, **options)
    return model.predict(every[3][0]).labels, every[3][1]


def test_one_stroke_on_debris_teaches_it_and_spares_the_cells(painted):
    before, kinds = labelled(painted, painted[1])
    strokes, (row, column) = [own.copy() for own in painted[1]], painted[0][0][2][0]
    strokes[0][row - 1 : row + 2, column - 8 : column + 8] = 1
    after, _ = labelled(painted, strokes)
    assert (before[kinds == 2] == 1).mean() < 0.1
    assert (after[kinds == 2] == 1).mean() > 0.5
    assert (after[kinds == 1] == 2).mean() > 0.95


def test_strokes_two_pixels_past_two_discs_move_other_borders_by_under_a_pixel(painted):
    before, _ = labelled(painted, painted[1])
    strokes, (_, own, centres) = [own.copy() for own in painted[1]], painted[0][0]
    ids = ndimage.label(own)[0]
    two = np.isin(ids, [ids[tuple(centre)] for centre in centres[10:12]])
    strokes[0][ndimage.binary_dilation(two, iterations=2) & ~two] = 2
    after, _ = labelled(painted, strokes)
    assert (after == 2).sum() < (13 / 12) ** 2 * (before == 2).sum()


def test_an_accepted_image_counts_as_a_few_strokes(painted):
    (first, *_), (second, kinds, _) = painted[0][:2]
    pins = [jsl.pin(kinds == 0, 1), jsl.pin(kinds > 0, 2)]
    given = annotated([first, second], [painted[1][0], 0 * kinds], None, 0, [[], pins])
    found = finish(reading_labels(given, {}, None, jsl.Settings()))
    folds, cache = (
        assign_folds(found.examples, 2, True, 0),
        FeatureCache.for_training(found, None, jsl.Settings()),
    )
    samples = finish(gather(found.examples, folds, cache, 2, found.strokes, False, 0))
    assert found.strokes
    assert 0.05 < samples.weight[samples.images[1].samples].sum() / samples.weight.sum() < 0.35


def test_the_queue_goes_to_common_doubt_before_oddities_and_does_not_repeat_itself():
    rng, sizes = np.random.default_rng(0), [200, 60, 40, 2]
    kind = np.repeat(range(4), sizes)
    x = 10 * np.eye(4)[kind] + rng.normal(0, 0.3, (len(kind), 4))
    chance = np.array([0.99, 0.6, 0.6, 0.5])[kind]
    parts = x, x, np.c_[chance, 1 - chance]
    points = np.c_[kind, np.arange(len(kind))] * 100
    known = tuple(part[:10] + 0.01 for part in parts)
    own = Candidates("a model", (7, 9), points, np.full(2, 24), np.ones(len(kind)), parts, known)
    places = in_order([None, own])
    assert [place.row // 100 for place in places[:2]] == [1, 2]
    assert {(place.image, place.class_id) for place in places} == {(1, 7)}


def test_the_queue_keeps_away_from_strokes_and_from_its_own_places(painted):
    model = jsl.train([image for image, *_ in painted[0][:3]], painted[1], **FAST)
    places = jsl.queue([model.predict(painted[0][0][0], painted[1][0])])
    points, worths = np.array([(p.row, p.column) for p in places]), [p.worth for p in places]
    assert worths == sorted(worths, reverse=True)
    assert (worths[0], worths[-1] > 0, len(worths) > 5) == (1, True, True)
    assert not ndimage.maximum_filter(painted[1][0], 24)[tuple(points.T)].any()
    assert spatial.distance.pdist(points, "chebyshev").min() >= 24


@pytest.mark.parametrize(("width", "least", "most"), [(3, 0, 0.15), (48, 0.7, 1)])
def test_learners_on_the_grid_have_little_say_on_thin_classes(monkeypatch, width, least, most):
    monkeypatch.setattr(stacking, "stacking_weights", lambda *_: np.array([[1.0, 1], [0.1, 0.1]]))
    monkeypatch.setattr("jsl_napari.backend.brf.boosting.find_scale_limits", lambda _: [])
    rng, (y, x), found = np.random.default_rng(0), np.indices((192, 192)), []
    off_middle = np.abs(x % 96 - 48 - 6 * np.sin(y / 15))
    images = 120 - 40 * (off_middle < width / 2) + rng.normal(0, 8, (3, 192, 192))
    strokes = np.where(off_middle < 1, 2, off_middle > 46) * (y % 64 < 40)
    weightiest = stacking._weightiest
    monkeypatch.setattr(stacking, "_weightiest", lambda *a: found.append(a[0]) or weightiest(*a))
    jsl.train(list(images), [strokes] * 3, **FAST)
    steps = {own.reads: row for own, row in zip(found[0].candidates, found[0].steps, strict=True)}
    assert least <= steps["regions"].min() <= steps["regions"].max() <= most
