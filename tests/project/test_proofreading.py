"""Roles, rules, outlines and lasting ids in a project, and its export of confirmed objects."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.corrections.edits import Region
from jsl_napari.cli import main
from jsl_napari.project.session.polygons import filled_mask, polygon_mask


def test_rules_hold_at_once_are_undone_and_are_stored(counting, tmp_path):
    session, model = counting.session, counting.project.model
    every = session.result.instances
    sizes = np.bincount(every.ravel())
    rules = ObjectRules(np.median(sizes[1:]))
    counting.editor.set_rules(rules)
    counting.wait()
    assert counting.project.model is model
    assert_array_equal(session.result.instances, every * (sizes >= rules.min_size)[every])
    counting.editor.set_role(counting.project.classes.by_name("cell"), "wall")
    counting.wait()
    assert not session.result.instances.any()
    counting.save_as(tmp_path / "project")
    stored = jsl.open_project(tmp_path / "project").model
    assert (stored.rules, stored.roles) == (rules, {1: "background", 2: "wall"})
    counting.editor.undo()
    counting.editor.undo()
    counting.wait()
    assert_array_equal(session.result.instances > 0, every > 0)


def test_in_live_mode_an_edit_of_one_object_changes_no_other(counting, tmp_path):
    session, model = counting.session, counting.project.model
    session.learner.live = True
    expected = session.result.instances.copy()
    for id_ in np.unique(expected)[1:3]:
        pixel = tuple(np.argwhere(expected == id_)[0].tolist())
        session.edit(lambda result, pixel=pixel: [result.delete(pixel)])
        counting.rest()
        expected[expected == id_] = 0
        assert_array_equal(session.result.instances, expected)
    counting.editor.undo()
    counting.editor.redo()
    counting.exporter.label([session.entry], tmp_path / "out", ["instances"])
    counting.rest()
    assert counting.project.model is model
    assert not session.stale
    assert_array_equal(jsl.read_image(tmp_path / "out/instances/image.png"), expected)

    counting.save_as(tmp_path / "project")
    counting.reopen(tmp_path / "project")
    counting.rest()
    assert_array_equal(session.result.instances > 0, expected > 0)
    assert session.learner.behind
    counting.paint(np.s_[0:2, 0:9], 1)
    assert not session.learner.behind


def test_nor_does_drawing_an_object_or_removing_its_pin(counting):
    session, model = counting.session, counting.project.model
    session.learner.live = True
    before, drawn = session.result.instances.copy(), np.zeros(counting.labels.shape, bool)
    drawn[:4, :6] = True
    counting.editor.draw(Region.of(drawn), 2)
    counting.rest()
    assert counting.project.model is model
    assert_array_equal(session.result.instances, np.where(drawn, before.max() + 1, before))

    counting.paint(np.s_[0:2, 20:29], 1)
    counting.rest()
    learned = counting.project.model
    counting.editor.unpin((1, 1))
    counting.rest()
    assert model is not counting.project.model is learned


def test_a_role_is_learned(worker):
    worker.paint(np.s_[2:6, 2:60], 1)
    worker.paint(np.s_[42:46, 2:60], 2)
    worker.retrain()
    worker.editor.set_role(worker.project.classes.by_id(1), "wall")
    assert worker.session.learner.behind
    worker.retrain()
    assert worker.project.model.roles[1] == "wall"


def test_ids_last_and_are_those_that_are_exported(counting, tmp_path):
    session, masks = counting.session, np.zeros((2, 96, 128), bool)
    masks[0, 1:8, 2:9] = masks[1, 1:8, 110:120] = True
    for mask in masks:
        counting.editor.outline(Region.of(mask), counting.project.classes.by_id(2).paint)
        counting.wait()
        before = session.result.instances
        assert_array_equal(before == before[mask][0], mask)
    counting.editor.unpin((3, 3))
    counting.retrain()
    after = session.result.instances
    assert not after[3, 3]
    assert after[3, 115] == before[3, 115]
    both = (after > 0) & (before > 0)
    assert (after == before)[both].mean() > 0.9
    counting.exporter.label([session.entry], tmp_path / "all", ["instances"])
    counting.wait()
    assert_array_equal(jsl.read_image(tmp_path / "all/instances/image.png"), after)

    counting.save_as(tmp_path / "project")
    with pytest.raises(SystemExit, match="0"):
        main(["predict", f"{tmp_path}/project", "-o", f"{tmp_path}/all", "--confirmed"])
    assert_array_equal(jsl.read_image(tmp_path / "all/instances/image.png") > 0, masks[1])


def test_outlines_lie_in_the_plane_in_view():
    corners = np.array([(1, 4, 2), (1, 4, 6), (3, 4, 6), (3, 4, 2)])
    box = np.zeros((9, 8, 12), bool)
    box[1:4, 4, 2:7] = True
    assert_array_equal(polygon_mask(corners, box.shape, 1), box)
    strokes = 2 * box
    strokes[2, 4, 3:6], strokes[2, 4, 7:] = 0, 2  # A hollow outline, with a stroke that leads away.
    box[2, 4, 7] = True
    assert_array_equal(filled_mask(strokes, np.array([2, 4, 4]), 2, 1, 1), box)
    assert filled_mask(strokes, np.array([2, 4, 4]), 1, 1, 1) is None
    assert filled_mask(strokes, np.array([7, 4, 4]), 2, 1, 1) is None
