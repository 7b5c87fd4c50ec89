"""Drawing, redrawing and deleting objects in a real window."""

import numpy as np
from napari.layers.labels._labels_key_bindings import complete_polygon
from numpy.testing import assert_array_equal
from qtpy.QtCore import Qt

import jsl_napari as jsl
from jsl_napari.ui.canvas.overlays import OBJECTS, STROKES
from jsl_napari.ui.docks.rules_dialog import RulesDialog


def test_draw_redraw_delete_and_count(user, cells, cell_model, tmp_path, monkeypatch):
    jsl.Model(cell_model).save(tmp_path / "cells.jsl")
    user.viewer.add_image(cells(9)[0])
    user.wait()
    user.controller.opener.load_model(tmp_path / "cells.jsl")
    user.controller.drawing.show(OBJECTS)
    user.wait()
    expected = user.layer(OBJECTS).data.copy()
    new = expected.max() + 1

    def polygon(top, left, bottom, right):
        for corner in (top, left), (top, right), (bottom, right), (bottom, left):
            user.click_image(corner)
        complete_polygon(user.layer(STROKES))
        user.wait()

    def check():
        assert_array_equal(user.layer(OBJECTS).data, expected)

    user.press("Shift+P")
    user.choose_class("cell")
    polygon(1, 100, 8, 120)
    expected[1:9, 100:121] = new
    check()
    user.press("Shift+D")
    polygon(0, 105, 7, 124)
    expected[expected == new], expected[0:8, 105:125] = 0, new
    check()

    ring = [(y, x) for y in range(1, 8) for x in range(2, 13) if y in (1, 7) or x in (2, 12)]
    user.layer(STROKES).brush_size = 1
    user.paint("cell", *ring)
    user.layer(STROKES).mode = "fill"
    user.drag((4, 6), (4, 8))
    expected[1:8, 2:13] = user.layer(OBJECTS).data[4, 6] or -1
    check()
    assert not user.layer(STROKES).data.any()

    spot = tuple(np.argwhere(expected == 3).mean(0).round().astype(int))
    user.press("Shift+C")
    user.click_image(spot)
    pin = user.session.project.state.marks_of(user.session.picture).pin_at(spot)
    assert_array_equal(pin.region.full(expected.shape), expected == 3)
    user.press("Shift+X")
    user.click_image(spot)
    assert_array_equal(user.layer(OBJECTS).data, expected * (expected != 3))
    user.click_image(spot, Qt.MouseButton.RightButton)
    check()

    def drop_the_border(dialog):
        dialog.border.setCurrentText("Leave them out")
        return True

    monkeypatch.setattr(RulesDialog, "exec", drop_the_border)
    user.pick(user.dock.tools.more.menu(), "Rules for objects")
    expected[expected == new] = 0
    check()
    user.pick(user.dock.classes.edit.menu(), "Background")
    assert not user.layer(OBJECTS).data.any()
