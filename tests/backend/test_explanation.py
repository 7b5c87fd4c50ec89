"""What the inspector shows of a result is what produced it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.results.beliefs import (
    chosen_fragments,
    kernels_into,
    strongest_feature,
)
from jsl_napari.backend.results.explanation import context_by_sender
from jsl_napari.synthetic import desk_scene


@pytest.fixture(scope="module")
def results(cells, cell_model):
    """The desk model has patches and a cascade, and the cell model tiles zone by zone."""
    model, image = jsl.load("desk"), desk_scene(7)[0]
    strokes = np.zeros(image.shape[:2], int)
    strokes[100:103, 20:60] = 3
    plain = model.predict(image)
    novel = strokes.copy()
    novel[200:204, 100:160] = 9
    return {
        "with a new class": jsl.train([image], [novel], start=model).predict(image),
        "plain": plain,
        "corrected": model.predict(plain, strokes),
        "beliefs alone": model.predict(plain, stage="brf"),
        "enlarged": model.predict(cv2.resize(image, (707, 530))),
        "shrunk": model.predict(cv2.resize(image, (200, 150))),
        "zones": cell_model.predict(cells(5, (150, 900))[0]),
    }


def some_pixels(result, count=12):
    """Two corners, the most doubtful pixel, and random ones."""
    shape = result.labels.shape
    flat = [0, result.labels.size - 1, result.uncertainty.argmax()]
    flat += list(np.random.default_rng(0).integers(result.labels.size, size=count))
    return [divmod(int(index), shape[1]) for index in flat]


def test_a_correction_on_the_pixel_decides_and_bad_input_is_named(results):
    why = results["corrected"].explain(101, 30)
    assert why.imposed
    assert why.label == 3
    assert next(part.value for part in why.parts if part.name == "corrections") > 0
    assert results["beliefs alone"].explain(0, 0).winner is None
    with pytest.raises(jsl.JslError, match="outside"):
        results["plain"].explain(240, 0)
    with pytest.raises(jsl.JslError, match="no class 9"):
        results["plain"].explain(0, 0, 9)


@pytest.mark.parametrize(
    "case",
    ["plain", "with a new class", "corrected", "beliefs alone", "enlarged", "shrunk", "zones"],
)
def test_parts_add_up_to_the_real_score(results, case):
    result = results[case]
    ids, last = result.beliefs.canvas.class_ids, result.beliefs[-1]
    for pixel in some_pixels(result):
        real = result.probabilities[:, *pixel]
        for rival in (None, ids[-1]):
            why = result.explain(*pixel, rival)
            pair = [ids.index(why.label), ids.index(why.rival)]
            assert why.label == result.labels[pixel] != why.rival
            assert_allclose(why.probabilities, real, atol=1e-3)
            total = sum(part.value for part in why.parts)
            assert total == pytest.approx(why.lead, abs=2e-3)
            assert total == pytest.approx(np.log(real[pair[0]] / real[pair[1]]), abs=1e-2)
            if case in ("enlarged", "shrunk"):
                continue
            odds = np.array([part.odds for part in why.parts if part.odds])
            context = np.array([part.name == "context" for part in why.parts if part.odds])
            assert_allclose(odds[context].sum(0), last.G[pair, *pixel], atol=2e-3)
            assert_allclose(odds[~context].sum(0), last.F[pair, *pixel], atol=2e-3)


def test_context_is_credited_to_the_class_that_sent_it(results):
    inference = results["plain"].beliefs.inference
    field = inference.field
    others = field.fragments.masks[..., [0, 1, 3]].any((1, 2))

    def keyboards_only(step):
        if step.message is None:
            return step
        alpha, heights = step.message.alpha.copy(), step.message.heights.copy()
        alpha[others] = heights[others] = 0
        return replace(step, message=replace(step.message, alpha=alpha, heights=heights))

    deaf = replace(field, rounds=tuple(map(keyboards_only, field.rounds)))
    mouse = results["plain"].beliefs.working(*np.argwhere(desk_scene(7)[1] == 4)[0])
    sent = context_by_sender(Inference(deaf, inference.features), mouse)
    assert sent[2, 3] != 0
    assert not sent[[0, 1, 3]].any()


@pytest.mark.parametrize("case", ["enlarged", "zones"])
def test_segments_and_tilings_at_a_pixel_are_the_real_ones(results, case):
    result = results[case]
    bag, tilings = result.bag, result.tilings
    masks = np.stack([bag.mask(i) for i in range(len(bag))])
    for pixel in some_pixels(result, 3):
        assert_array_equal(bag.at(pixel), np.flatnonzero(masks[:, *pixel]))
        why = result.explain(*pixel)
        assert why.winner.tiling == 0
        for reading in filter(None, (why.winner, why.runner_up)):
            tiling = tilings[reading.tiling]
            assert reading.probability == tiling.probability
            assert tiling.segment_map[pixel] - 1 == (
                -1 if reading.segment is None else reading.segment
            )
            assert reading.class_id in (None, tiling.labels[pixel])
    segment = len(bag) // 2
    holding = [t for t, tiling in enumerate(tilings) if segment in tiling.segments]
    assert tilings.holding(segment).tolist() == holding
    assert masks[segment][bag.box(bag.members(segment))].sum() == masks[segment].sum()
    zone, compatible, touching = bag.zone(segment)
    assert (len(zone) < len(bag)) == (case == "zones")
    assert_array_equal(compatible, result.graph[np.ix_(zone, zone)])
    assert_array_equal(bag.compatible(segment), result.graph[segment])
    assert touching.any()
    assert not (touching & ~compatible).any()


@pytest.mark.parametrize("case", ["corrected", "zones"])
def test_a_tilings_terms_add_up_to_its_score(results, case):
    tilings = results[case].tilings
    for tiling in (tilings[0], tilings[-1], tilings.sample(1)):
        total = sum(sum(group.values()) for group in tiling.terms.values())
        assert total == pytest.approx(tiling.score, rel=1e-4, abs=1e-3)


def test_rounds_at_some_pixels_match_the_whole_maps(results):
    beliefs = results["corrected"].beliefs
    rows, columns = np.arange(0, 240, 7)[:, None], np.arange(0, 320, 9)
    rounds = [0, 6, len(beliefs) - 2, len(beliefs) - 1]
    F, G = beliefs.at(beliefs.working(rows, columns), rounds)
    for t, local, context in zip(rounds, F, G, strict=True):
        assert_allclose(local.T, beliefs[t].F[:, rows, columns].reshape(4, -1), atol=2e-3)
        assert_allclose(context.T, beliefs[t].G[:, rows, columns].reshape(4, -1), atol=2e-3)
        assert_allclose(beliefs[t].plane("b", 2), beliefs[t].b[2], atol=1e-6)


def test_a_rounds_learners_are_the_random_fields_own(results):
    inference = results["plain"].beliefs.inference
    field = inference.field
    t = next(t for t, step in enumerate(field.rounds) if step.message is not None)
    k = int(np.abs(field.rounds[t].message.alpha).sum(0).argmax())
    assert kernels_into(field, t - 1, k) is None
    assert chosen_fragments(field, t - 1, k) == []
    weights = np.abs([fragment.weight for fragment in chosen_fragments(field, t, k)])
    assert weights.all()
    assert (np.diff(weights) <= 0).all()
    message = field.rounds[t].message
    linear = replace(field.rounds[t], message=replace(message, heights=0 * message.heights))
    linear = replace(field, rounds=(linear,))
    assert_allclose(kernels_into(linear, 0, k).ravel(), linear.kernels[0].weights[:, k], atol=1e-5)
    stamped = sum(f.weight * f.mask / f.mask.any(1).sum() for f in chosen_fragments(field, t, k))
    assert_allclose(kernels_into(field, t, k), stamped, atol=1e-5)
    spoken = int(field.rounds[0].updates(4).argmax())
    preprocessor = results["plain"].evidence.measured.extractor.preprocessor
    feature = strongest_feature(inference, preprocessor, 0, spoken, np.arange(0, 76_800, 97))
    assert feature.values.std() > 0
    assert strongest_feature(inference, preprocessor, 0, (spoken + 1) % 4, np.arange(9)) is None
