"""What a newcomer meets: the window that `jsl` opens, and a dock that keeps still."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from napari.utils.notifications import notification_manager
from numpy.testing import assert_array_equal
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QAbstractButton

from jsl_napari.ui.canvas.overlays import LABELS, OBJECTS, PINS, STROKES
from jsl_napari.ui.docks.notices import Notices

OPENING = """
import json, os
import numpy as np
from napari.utils.notifications import notification_manager
from qtpy.QtTest import QTest
from jsl_napari.project.storage.preferences import Preferences, write_preferences
from jsl_napari.ui.contributions.launch import new_window, open_in

write_preferences(Preferences(dinov2=False))
dock = open_in(viewer := new_window(), [])
untrained = dock.session.project.model is None
while dock.session.result is None:
    QTest.qWait(20)
result, window = dock.session.result, dock.window()
seen = {
    "untrained": untrained,
    "filled": window.size() == window.screen().availableGeometry().size(),
    "canvas": np.prod(viewer.canvas.size) / (window.width() * window.height()),
    "objects": [len(set(result.instances[result.labels == id_]) - {0}) for id_ in (1, 2, 3)],
}
for name, units in (("hidden", ("um", "um")), ("shown", None)):
    viewer.add_image(np.eye(9), name=name, units=units, visible=False)
    while dock.session.entry is None or dock.session.entry.name != name:
        QTest.qWait(20)
    QTest.qWait(200)
print(json.dumps(seen | {"notices": [*map(str, notification_manager.records)]}), flush=True)
os._exit(0)
"""


def test_jsl_fills_the_screen_and_learns_its_sample(tmp_path):
    """It has a process of its own, since it tunes the interpreter."""
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    screen = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"] * (sys.platform == "linux")
    command = [*screen, sys.executable, "-c", OPENING]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    seen = json.loads(done.stdout.splitlines()[-1])
    assert (seen["untrained"], seen["filled"], seen["notices"]) == (True, True, [])
    assert seen["canvas"] > 0.5
    background, nuclei, dividing = seen["objects"]
    assert background == 0
    assert 90 <= nuclei + dividing <= 135  # The data set outlines 125.
    assert 6 <= dividing <= 14


def test_an_image_with_a_pixel_size_follows_one_without_and_napari_does_not_warn(
    user,
):
    viewer, before = user.viewer, len(notification_manager.records)
    for name in ("micrograph", "nuclei", "micrograph", None):
        if name:
            viewer.open_sample("jsl-napari", name)
        else:
            viewer.open(
                Path(__file__).parents[2] / "sample_data/nuclei.ome.tif", plugin="jsl-napari"
            )
        assert viewer.layers.extent.units is not None
        user.wait()
        assert user.session.entry.name.lower().startswith(name or "nuclei.ome")
        assert user.session.plane.index == (() if name == "micrograph" else (15,))
        assert user.layer(STROKES).visible
    assert notification_manager.records[before:] == []


def places(dock):
    """Where each button above the notices is."""
    foot = dock.findChild(Notices)
    buttons = (b for b in dock.findChildren(QAbstractButton) if not foot.isAncestorOf(b))
    return [(b.mapTo(dock, QPoint()), b.size()) for b in buttons if b.isVisible()]


def shown(layer):
    """The colours that napari has made of the layer for the canvas."""
    return layer.colormap.map(layer._slice.image.view.view(layer.data.dtype))


def test_a_first_session(user, cells, write_png, tmp_path, monkeypatch):
    dock, session, (image, truth, objects) = user.dock, user.session, cells(9)
    user.qtbot.waitUntil(lambda: dock.width() >= dock.minimumSizeHint().width())
    user.qtbot.wait(100)  # Qt lays a new dock out over several turns of its event loop.
    still = places(dock)
    user.controller.opener.add_images([write_png(f"z{z}.png", image) for z in (15, 3, 100)])
    user.qtbot.waitUntil(dock.offer.isVisible)
    user.wait()
    assert [*user.images] == ["z3", "z15", "z100"]
    session.complain("A long complaint. " * 40)
    user.wait()
    assert places(dock) == still
    user.press("S")
    assert (dock.outline.isVisible(), dock.offer.isVisible()) == (True, False)
    assert places(dock) == still

    # Shapes take the chosen class, though it has no name, and leave the other as it is.
    classes = session.project.classes
    monkeypatch.setattr("jsl_napari.ui.docks.images_panel.ask", lambda *_: "Unlabelled")
    user.choose_class("Class 2")
    corner = np.argwhere(objects == 1).mean(0).round() - 2
    user.viewer.add_shapes([[corner, corner + 4]], shape_type="rectangle")
    user.pick(dock.images.more.menu(), "this image", "layer Shapes")
    assert set(user.layer(PINS).data.ravel()) == {0, 2}
    assert session.project.classes == classes
    user.viewer.layers.remove("Shapes")
    user.press("Ctrl+Z")

    strokes = np.zeros_like(truth)
    strokes[4::12] = truth[4::12]
    user.layer(STROKES).data = strokes
    user.train()
    user.wait()
    assert places(dock) == still
    layer, labels = user.layer(LABELS), session.result.labels
    assert_array_equal(shown(layer)[..., 3], labels == 2)  # The background has no tint.
    over_labels = user.layer(STROKES).opacity
    user.press("O")
    assert user.layer(STROKES).opacity < over_labels / 2 < user.layer(OBJECTS).opacity
    user.press("O", "O", "Shift+O")
    drawn = shown(layer)[..., 3] > 0
    assert 0 < drawn.sum() < (labels == 2).sum() / 2

    # A click redraws a box, to the same picture as redrawing all would give.
    boxes = []
    layer.events.labels_update.connect(lambda event: boxes.append(event.data.size))
    user.controller.editor.click(tuple((corner + 2).astype(int).tolist()), 1)
    user.wait()
    assert (session.result.labels != labels).any()
    assert 0 < max(boxes) < labels.size / 4
    assert_array_equal(layer.data, session.result.labels)
    in_parts = shown(layer).copy()
    layer.refresh()
    assert_array_equal(in_parts, shown(layer))

    user.choose_image("z100")
    user.press("O")
    user.controller.camera.close_in_on((30, 90))
    user.controller.opener.save_as(tmp_path / "project")
    user.wait()
    left = session.view.box
    user.controller.opener.new_project()
    user.wait()
    user.controller.drawing.show(LABELS)
    user.controller.drawing.show_outlines(False)
    user.choose_class("Class 1")
    user.controller.opener.open_project(tmp_path / "project")
    user.wait()
    user.wait()
    assert (session.entry.name, user.controller.tools.chosen.id) == ("z100", 2)
    assert (user.controller.drawing.view, dock.results.outlines.isChecked()) == (OBJECTS, True)
    assert left.size < labels.size / 2
    box = session.view.box
    assert np.abs(np.subtract((box.start, box.stop), (left.start, left.stop))).max() <= 1
