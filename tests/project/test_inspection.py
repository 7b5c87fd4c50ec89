"""The inspector's views, without a window."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import jsl_napari as jsl
from jsl_napari.backend.brf.rounds import Round
from jsl_napari.files.exports.rasters import ANIMATION_FORMATS, write_animation
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.inspection.figures import YELLOW, grey, percent, rgb
from jsl_napari.project.inspection.round_views import PAGES, whole_map
from jsl_napari.project.inspection.segment_views import (
    MAPS,
    ORDERS,
    RELATIONS,
    graph_view,
    ordered,
    segment_card,
    segment_view,
    tiling_card,
    tiling_view,
)
from jsl_napari.project.inspection.subject import Selection, Subject, shown_legend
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
    tiling, section = selection.tiling_of(last), selection.section
    assert bag.mask(segment)[-1, -1]
    cards = [
        segment_card(subject, segment, section),
        tiling_card(subject, last, tiling, segment, section),
    ]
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
        assert tiling_view(last, tiling, 0, subject.tilings[0], name).values.shape == shape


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
