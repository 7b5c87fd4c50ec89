"""The inspector's views, without a window."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter

import jsl_napari as jsl
from jsl_napari.backend.brf.rounds import Round
from jsl_napari.backend.results.beliefs import _name_of
from jsl_napari.files.exports.rasters import ANIMATION_FORMATS, write_animation
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.inspection import layer_data
from jsl_napari.project.inspection.figures import YELLOW, grey, percent, rgb
from jsl_napari.project.inspection.graph_view import RELATIONS, graph_view
from jsl_napari.project.inspection.round_views import PAGES, whole_map
from jsl_napari.project.inspection.segment_views import (
    ORDERS,
    ordered,
    segment_card,
    segment_view,
    source_of,
)
from jsl_napari.project.inspection.stroke_views import pixel_card
from jsl_napari.project.inspection.subject import Selection, Subject, shown_legend
from jsl_napari.project.inspection.tiling_views import MAPS, tiling_card, tiling_view
from jsl_napari.project.inspection.way_views import object_view, way_card
from jsl_napari.project.inspection.why_view import why_view
from jsl_napari.synthetic import desk_scene


def subject_of(model, image, **options):
    legend = shown_legend(ClassList(), model.class_ids)
    return Subject(
        model.predict(image, **options), getattr(model, "parameters", model), legend, image
    )


@pytest.fixture(scope="module")
def desk():
    return subject_of(jsl.load("desk"), desk_scene(7)[0])


def test_every_round_has_its_pages(desk):
    field = desk.result.beliefs.inference.field
    for t, step in enumerate(field.rounds):
        pages = {name: page(desk, t, [3], desk.middle, 40) for name, page in PAGES.items()}
        assert len(pages["Maps"].figures) == 3
        assert len(pages["Cascade"].figures) == 4
        assert bool(pages["Learner"].figures) <= bool(step.network or step.patches)
        assert bool(pages["Fragments"].figures) == ("context" in step.description)
        assert len(pages["Kernels"].figures) == 4 * desk.result.beliefs[t].plane("G", 3).any()
        for patch in step.patches:
            template, mask, _ = pages["Learner"].figures
            assert_array_equal(template.picture, grey(patch.template))
            assert_array_equal(mask.picture[..., 0] > 0, patch.mask)


def without_messages(model, *more):
    rounds = tuple(replace(step, message=None, fine=None) for step in model.field.rounds)
    return replace(model, field=replace(model.field, rounds=(*rounds, *more)))


def test_where_context_is_off_the_views_say_why(desk, small_model, scene):
    assert (
        PAGES["Maps"](desk, 0, [3], desk.middle, 20)
        .figures[2]
        .words.startswith("Context begins in round")
    )
    assert not any(
        figure.words
        for figure in PAGES["Maps"](
            desk, len(desk.result.beliefs) - 1, [3], desk.middle, 20
        ).figures
    )
    model = without_messages(small_model.parameters)
    checked, unchecked = (replace(model.report, checked=(done,) * 3) for done in (True, False))
    for reason, changes in {
        "did as well": {"report": checked},
        "two places": {"report": unchecked},
        "local rounds": {"settings": replace(model.settings, local_rounds=9)},
        "adapting": {"report": None},
    }.items():
        subject = subject_of(replace(model, **changes), scene(9)[0])
        b, F, G = PAGES["Maps"](subject, 2, [1], subject.middle, 20).figures
        assert (b.words, F.words) == ("", "")
        assert reason in G.words
        assert reason in PAGES["Kernels"](subject, 2, [1], subject.middle).caption
        view = why_view(subject, (5, 5), None, subject.middle)
        assert reason in view.note
        assert view.account.rows[-1].values == (0, 0, 0)


class Ramp:
    """A message between pixels, to the first class alone."""

    description = "a ramp"

    def __call__(self, features, odds, folds):
        return np.indices(odds.shape[1:], np.float32)[1:] / odds.shape[2]


def test_a_message_between_pixels_is_context_and_adds_up(cell_model, cells):
    model = without_messages(cell_model, *[Round("pixels", fine=Ramp())] * 2)
    subject, last = subject_of(model, cells(5)[0]), len(model.field.rounds) - 1
    assert [bool(subject.without_context(k)) for k in (0, 1)] == [False, True]
    assert subject.without_context(0, 0) == f"Context begins in round {last}."
    assert_allclose(subject.result.beliefs[-1].G[:, 3, 96], [1.5, 0])
    sent, silent = PAGES["Learner"](subject, last, [0, 1], subject.middle, 20).figures
    assert (sent.words, bool(silent.words)) == ("", True)
    assert len(np.unique(sent.picture[0], axis=0)) > 10

    why = subject.result.explain(3, 96)
    (part,) = (part for part in why.parts if part.message)
    assert (part.name, part.message, why.label) == ("context", "a ramp", 1)
    assert_allclose(part.odds, [1.5, 0])
    assert sum(part.value for part in why.parts) == pytest.approx(why.lead, abs=2e-3)
    context = why_view(subject, (3, 96), None, subject.middle).account.rows[-1]
    assert [(row.title, row.values) for row in context.parts] == [("a ramp", context.values)]


def test_a_coarse_overlay_holds_real_values(desk):
    whole = whole_map(desk, 9, "b", 1, 1)
    assert_allclose(whole_map(desk, 9, "b", 1, 4), whole[2::4, 2::4], atol=1e-4)


def test_the_matrix_leads_with_the_tilings_clique(desk):
    tiling = desk.tilings[2]
    view, size = graph_view(desk, 5, tiling, "Overlaps", None), len(tiling.segments)
    assert set(view.segments[:size]) == set(tiling.segments)
    yellow = (view.matrix == rgb(YELLOW)).all(2)
    assert yellow.sum() == yellow[:size, :size].sum() == size * (size - 1)
    assert set(view.related) == set(np.flatnonzero(~desk.result.graph[5])) - {5}
    assert view.node_near(tuple(desk.result.bag.centroids[5]), 1) == 5


@pytest.mark.parametrize("shape", [(3, 3), (1, 200), (150, 900)])
def test_any_shape_can_be_inspected(small_model, scene, shape):
    image = scene(1, shape)[0].astype(np.float32)
    image[0, 0, 0] = np.nan
    subject, selection = subject_of(small_model, image), Selection()
    selection.turn_to(subject)
    selection.pick((shape[0] - 1, shape[1] - 1))
    segment, last, bag = selection.segment, len(subject.tilings) - 1, subject.result.bag
    tiling, section = subject.tiling(last), selection.section
    assert bag.mask(segment)[-1, -1]
    cards = [
        segment_card(subject, segment, section),
        tiling_card(subject, last, segment, section),
    ]
    cards += object_view(subject, selection.pixel, section).cards
    cards += [way_card(subject, way, section) for way in subject.ways]
    cards += [pixel_card(subject, selection.pixel, section)]
    cards += why_view(subject, selection.pixel, None, subject.middle).cards
    cards += [
        f
        for page in PAGES.values()
        for f in page(subject, selection.round, [0], subject.middle).figures
    ]
    assert all(card.picture.dtype == np.uint8 and card.picture.shape[2] == 3 for card in cards)
    assert len(segment_view(subject, segment, tiling, section).scores.rows) == 3
    for order in (*ORDERS, 2):
        assert sorted(ordered(bag, order)) == list(range(len(bag)))
    for relation in RELATIONS:
        assert segment in graph_view(subject, segment, tiling, relation, section).segments
    for name in MAPS:
        values = tiling_view(subject, last, 0, name).values
        assert values.shape == shape if name in ("Residual", "Difference") else values is None


@pytest.mark.parametrize("shape", [(48, 64), (150, 900)])
def test_the_stacks_hold_each_segment_and_tiling(small_model, scene, shape):
    corrections = np.zeros(shape, int)
    corrections[5:7, 10:30] = 300
    subject = subject_of(small_model, scene(2, shape)[0], corrections=corrections)
    subject.samples.append(subject.tilings.sample(0))
    bag, keys = subject.result.bag, subject.tiling_keys()
    masks = np.array([bag.mask(i) * (i + 1) for i in range(len(bag))])
    assert_array_equal(layer_data.bag_stack(subject), masks)
    assert_array_equal(layer_data.bag_stack(subject)[3:9, 4, ::2], masks[3:9, 4, ::2])
    packed = np.asarray(layer_data.packed_bag(subject))
    assert len(packed) < len(bag)
    assert all(np.array_equal((packed == i + 1).any(0), masks[i] > 0) for i in range(len(bag)))
    segments, labels = (
        f(subject, keys) for f in (layer_data.tiling_stack, layer_data.labeling_stack)
    )
    assert len(set(keys)) == len(subject.tilings) + len(subject.ways) + 1
    for place in (0, 1, len(keys) - 2, len(keys) - 1):
        assert_array_equal(segments[place], subject.tiling(keys[place]).segment_map)
        assert_array_equal(labels[place], subject.tiling(keys[place]).labels)
    for index, listed in enumerate(layer_data.overlapped(subject)):
        assert {index, *map(int, listed.split())} == set(
            np.flatnonzero(~subject.result.graph[index])
        )


def test_an_outline_is_as_strong_as_the_segments_that_share_it(cell_model, cells):
    subject = subject_of(cell_model, cells(5)[0])
    bag, expected = subject.result.bag, np.zeros((2, 96, 128))
    for index, score in enumerate(bag.scores + 0.01):
        expected[0, 1:] += score * np.diff(bag.mask(index), axis=0)
        expected[1, :, 1:] += score * np.diff(bag.mask(index), axis=1)
    strengths = layer_data.outline_strengths(subject, (0, 1))
    assert_allclose(strengths, expected.max(0) / expected.max(), atol=1e-5)


def test_weak_outlines_last_where_the_model_works_at_another_scale(small_model, scene):
    subject = subject_of(small_model, scene(9, (150, 900))[0])
    assert subject.tilings[0].image.superpixels.shape != (150, 900)
    assert len(np.unique(layer_data.outline_strengths(subject, (0, 1)))) > 5


def test_captions_are_words(desk, cell_model, cells):
    subject = subject_of(cell_model, cells(5)[0])
    features, smooth = subject.result.evidence.features, gaussian_filter(1.0 * cells(5)[0], 1.5)
    names = [_name_of(features, cell_model.extractor.preprocessor, "pixels", c) for c in range(8)]
    oracles = {"Brightness, 1.5 px": smooth, "Edges, 1.5 px": np.hypot(*np.gradient(smooth)) ** 0.5}
    for name, oracle in oracles.items():
        column = features.at(np.arange(smooth.size))[:, names.index(name)]
        assert np.corrcoef(column, oracle.ravel())[0, 1] > 0.98
    assert source_of(SimpleNamespace(sources=["new_kind"]), 0) == "proposed by new kind"
    mouse = tuple(np.argwhere(desk.result.labels == 4).mean(0).astype(int).tolist())
    text = why_view(desk, mouse, None, desk.middle).text
    assert "mainly because of" in text
    assert "around it" in text or "surroundings" in text
    cell = tuple(np.argwhere(subject.result.instances == 1).mean(0).astype(int).tolist())
    assert why_view(subject, cell, None, subject.middle).text.endswith("it looks like Class 2.")
    assert "is one object" in object_view(subject, cell, subject.middle).text
    assert "no object here" in object_view(subject, (2, 2), subject.middle).text


def test_the_selection_outlives_a_result_but_not_its_image(small_model, scene):
    image, selection = scene(9)[0], Selection()
    first = subject_of(small_model, image)
    selection.turn_to(first)
    selection.segment, selection.tiling, selection.round, selection.pixel = 4, 2, 0, (5, 5)
    selection.toggle_class(300)
    selection.toggle_class(1)
    selection.toggle_class(300)
    second = subject_of(small_model, image, edits=[jsl.ban(first.result.bag.mask(0))])
    selection.turn_to(second)
    assert_array_equal(second.result.bag.mask(selection.segment), first.result.bag.mask(4))
    assert (selection.tiling, selection.round, selection.classes) == (0, 0, (300,))
    selection.turn_to(subject_of(small_model, image, stage="brf"))
    selection.pick((6, 6))
    assert (selection.segment, selection.pixel) == (None, (6, 6))
    selection.turn_to(None)
    assert selection.pixel is None


@pytest.mark.parametrize("suffix", ANIMATION_FORMATS)
def test_an_animation_keeps_its_frames(tmp_path, suffix):
    frames = [np.full((4, 6, 3), level, np.uint8) for level in (0, 90, 200)]
    write_animation(tmp_path / f"a{suffix}", frames, 100)
    with Image.open(tmp_path / f"a{suffix}") as animation:
        animation.seek(2)
        assert_array_equal(animation.convert("RGB"), frames[2])


def test_rounding_never_makes_a_share_none_or_all():
    shares = 0, 1e-6, 2e-4, 0.5, 0.99999, 1
    assert [*map(percent, shares)] == ["0.0%", "<0.001%", "0.02%", "50.0%", ">99.9%", "100.0%"]
