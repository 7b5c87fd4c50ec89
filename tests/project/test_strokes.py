"""Finding the user's strokes, judging them, and mending one, without a window."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import measure

from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.corrections.edits import Edit, Region
from jsl_napari.backend.results.likeness import Described, Likeness
from jsl_napari.project.document.marks import Click, Marks
from jsl_napari.project.document.sparse import SparseMap, SparsePatch
from jsl_napari.project.inspection.strokes import DOUBTED, StrokeJudge, strokes_of


@pytest.mark.parametrize("shape", [(600, 900), (4, 300, 600)])
def test_strokes_are_the_connected_pieces_of_each_paint(shape):
    rng, paints = np.random.default_rng(0), np.zeros(shape, np.uint16)
    for _ in range(14):
        start, size = rng.integers(shape), rng.permutation([2, 3, 90][-len(shape) :])
        paints[*map(slice, start, start + size)] = rng.integers(1, 4)
    marks = Marks(SparseMap(shape).patched(SparsePatch((0,) * len(shape), paints, paints > 0)))
    strokes, pieces = strokes_of(None, marks), measure.label(paints)
    assert len(strokes) == pieces.max()
    for stroke in strokes[::3]:
        mask, whole = stroke.region.full(shape), tuple(map(slice, shape))
        assert_array_equal(mask, pieces == pieces[mask][0])
        assert_array_equal(stroke.repainted(7).strokes[whole], np.where(mask, 7, paints))
        assert_array_equal(stroke.repainted(0).strokes[whole], paints * ~mask)


def test_clicks_and_pins_are_mended_too():
    pin = Edit(Region((2, 2), np.ones((3, 3), bool)), 1)
    marks = Marks(SparseMap((9, 9)), (Click((7, 7), 2),), (pin, Edit(pin.region, None)))
    click, outline = strokes_of(None, marks)
    assert (click.noun, outline.noun) == ("click", "outline")
    assert (click.repainted(0).clicks, click.repainted(1).clicks) == ((), (Click((7, 7), 1),))
    assert [edit.class_id for edit in outline.repainted(2).edits] == [None, 2]
    assert [edit.class_id for edit in outline.repainted(0).edits] == [None]


def test_a_stroke_that_the_model_has_fitted_is_doubted_and_a_novel_one_is_not():
    rng, kinds = np.random.default_rng(0), np.array([0, 0, 0, 1, 1, 1, 1, 2])
    looks = np.eye(3)[[0, 0, 0, 1, 1, 1, 0, 2]].repeat(10, 0).repeat(4, 1)
    x, fitted = (looks + rng.normal(0, 0.1, looks.shape)).astype("f4"), np.eye(3)[kinds.repeat(10)]
    likeness = Likeness(Described(x, x, fitted), np.full(8, 10), kinds)
    doubts = likeness.doubts(likeness.verdicts())
    assert np.flatnonzero(doubts > DOUBTED).tolist() == [6]


def test_judging_covers_every_image_and_looks_again_only_at_changes(new_worker, cells):
    worker, judge = new_worker(), StrokeJudge()
    for seed in range(2):
        image, _, objects = cells(seed)
        worker.show(image, name=f"field {seed}")
        worker.paint(np.s_[3:5, 10:60], 1)
        for number in (1, 3, 5):
            y, x = np.argwhere(objects == number).mean(0).astype(int).tolist()
            worker.paint(np.s_[y - 1 : y + 1, x - 3 : x + 3], 1 if (seed, number) == (0, 3) else 2)
    worker.retrain()
    project, model = worker.project, worker.project.model
    every = finish(judge.judging(project, model))
    wrong, *others = every.by_doubt()
    assert (wrong.stroke.picture.title, wrong.class_id, wrong.rival) == ("field 0", 1, 2)
    assert wrong.doubt > DOUBTED > others[0].doubt
    assert len(others) == 7
    assert every.like(worker.session.result, (90, 5))[0].class_id == 1
    assert finish(judge.judging(project, model)) is every
    worker.paint(np.s_[90:92, 10:60], 1)
    later = finish(judge.judging(project, model)).judged
    assert (len(later), sum(own.stroke is wrong.stroke for own in later)) == (9, 1)
