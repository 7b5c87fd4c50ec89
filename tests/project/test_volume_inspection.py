"""The inspector's views of a volume: each is cut at the plane in view, from any side."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jsl_napari.backend.brf.fragments import cut_fragments
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.checkpoints import checkpoint_of
from jsl_napari.backend.training.train import training
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.inspection.figures import SHARES, YELLOW, rgb
from jsl_napari.project.inspection.graph_view import graph_view
from jsl_napari.project.inspection.round_views import (
    PAGES,
    SIDE,
    _rings,
    course,
    plane_map,
    whole_map,
)
from jsl_napari.project.inspection.segment_views import RIM, highlighted, segment_card, segment_view
from jsl_napari.project.inspection.subject import Selection, Subject, shown_legend
from jsl_napari.project.inspection.tiling_views import tiling_card
from jsl_napari.project.inspection.training_view import checkpoint_page
from jsl_napari.project.inspection.why_view import why_view
from jsl_napari.synthetic import nuclei_volume


class Volume(np.ndarray):
    aspect = 2.0


@pytest.fixture(scope="module")
def trained(quick):
    image, labels, _ = nuclei_volume(0, (20, 48, 56), radius=7)
    image = image[..., None].view(Volume)
    work, checkpoint = training([image], [labels], settings=Settings(**quick, cascade=True)), None
    while True:
        try:
            checkpoint = checkpoint_of(next(work)) or checkpoint
        except StopIteration as end:
            model = end.value
            break
    legend = shown_legend(ClassList(), model.class_ids)
    return Subject(model.predict(image), model, legend, image, 2.0, (100, 200, 300)), checkpoint


@pytest.fixture(params=range(3))
def seen(trained, request):
    """The subject, and its middle plane from each side in turn."""
    subject, selection = trained[0], Selection(axis=request.param)
    selection.turn_to(subject)
    selection.plane = subject.centre[selection.axis]
    return subject, selection.section


def test_maps_are_the_beliefs_in_that_plane_and_to_scale(seen, trained):
    subject, section = seen
    last, height, width = len(subject.result.beliefs) - 1, *np.delete((40, 48, 56), section.axis)
    real = subject.result.beliefs[last].b[1]
    page = PAGES["Maps"](subject, last, [1], section, max(height, width))
    plane = real.take(section.plane, section.axis).repeat(2 if section.axis else 1, 0)
    assert_allclose(page.figures[0].picture, SHARES(plane), atol=3)
    assert page.caption.startswith(("Z = 110", "Y = 224", "X = 328")[section.axis])
    assert_allclose(plane_map(subject, last, "b", 1, section), real[section.box], atol=1e-4)
    assert_allclose(whole_map(subject, last, "b", 1, 1), real, atol=1e-4)
    assert course(subject, (3, 9, 20))["b"][last, 1] == pytest.approx(real[3, 9, 20], abs=1e-4)
    pages = [PAGES[name](subject, 1, [1], section, max(height, width)) for name in PAGES]
    assert {p.figures[-1].picture.shape for p in (pages[1], pages[4])} == {(height, width, 3)}
    live = checkpoint_page(trained[1], 0, subject.legend, 1, section).figures[0].picture
    assert live.shape[0] / live.shape[1] == pytest.approx(height / width, abs=0.01)
    assert np.corrcoef(live[..., 1].ravel(), real[section.lattice(SIDE)].ravel())[0, 1] > 0.25


def test_a_segment_that_the_plane_misses_is_shown_at_its_own(seen):
    subject, section = seen
    bag, tiling = subject.result.bag, subject.tilings[0]
    meets = np.array([bag.mask(i)[section.box].any() for i in range(len(bag))])
    assert 0 < meets.sum() < len(bag)
    assert_array_equal(subject.segments_in(section), np.flatnonzero(meets))
    for index, met in enumerate(meets):
        card = segment_card(subject, index, section)
        if bag.class_scores[index, 1] > 0.5:  # Background may fill a card, and have no outline.
            assert (card.picture == rgb(YELLOW)).all(2).any()
        assert bool(card.note) != met
        text = segment_view(subject, index, tiling, section).text
        assert "voxels" in text
        assert ("Not in this plane" in text) != met
    missed = int(meets.argmin())
    drawing = graph_view(subject, missed, tiling, "Fits with", section).drawing
    assert set(drawing.segments) - set(np.flatnonzero(meets)) == {missed}
    assert (drawing.nodes[:, section.axis] == section.plane).all()
    spatial = graph_view(subject, missed, tiling, "Fits with", None).drawing
    assert_array_equal(spatial.nodes, bag.centroids[spatial.segments])
    assert_array_equal(highlighted(subject, missed, True, section) != 1, bag.mask(missed))
    assert (highlighted(subject, missed, False, section) == RIM).any()
    cards = (tiling_card(subject, 0, None, replace(section, plane=p)) for p in (2, 12))
    assert not np.array_equal(*(card.picture for card in cards))


def test_why_explains_the_clicked_voxel(seen):
    subject, section = seen
    voxel = tuple(np.argwhere(subject.result.labels == 2)[300].tolist())
    view = why_view(subject, voxel, None, section)
    assert view.text.startswith(f"This voxel at {section.through(voxel).name} is")
    assert view.account.total.values[-1] == subject.result.explain(*voxel[1:], plane=voxel[0]).lead
    assert view.readings[0].segment in subject.result.bag.at(voxel)


def test_a_kernel_in_3d_shows_every_cell():
    fragments = cut_fragments([np.ones((2, 2, 2, 2), np.float32)], False, 0)
    colours = np.arange(1, len(fragments.boxes) + 1, dtype=np.uint8)[:, None].repeat(3, 1)
    above, front = np.array_split(_rings(colours, fragments)[..., 0], 2, 1)
    top, bottom = (fragments.boxes[:, axis] for axis in (3, 0))
    off_plane = set(colours[(top <= 0) | (bottom > 0), 0])
    assert set(colours[:, 0]) - set(above.ravel()) == off_plane <= set(front.ravel())
    assert front[3, 40] == colours[fragments.boxes[:, 3].argmin(), 0]
