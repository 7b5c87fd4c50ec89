"""The inspector in a real window: each view shows the result, and all share one selection."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtGui import QTextDocument
from qtpy.QtWidgets import QAbstractButton, QApplication, QComboBox, QFileDialog, QLabel

from jsl_napari.project.inspection.figures import SHARES
from jsl_napari.project.inspection.round_views import SIDE
from jsl_napari.project.inspection.segment_views import OUTSIDE
from jsl_napari.project.inspection.tiling_views import RELABELLED
from jsl_napari.synthetic import nuclei_volume
from jsl_napari.ui.canvas.overlays import LABELS, STROKES
from jsl_napari.ui.canvas.stage_roles import EDGES, GRAPH, LABELINGS, MAPS
from jsl_napari.ui.inspector.tab import CHANGES, ROLES, SEGMENT

MARKUP = "<b>R&D</b>"


def click_card(user, gallery, row):
    index = gallery.list.model().index(row)
    gallery.list.scrollTo(index)
    place = gallery.list.visualRect(index).center()
    user.qtbot.mouseClick(gallery.list.viewport(), Qt.MouseButton.LeftButton, pos=place)
    user.wait()


def in_view(user, role):
    """The slice of a layer that napari has been given to draw."""
    return user.layer(role)._slice.image.raw


def press(user, button):
    button.click()
    user.wait()


def assert_fits(user):
    window, inspector = user.dock.window(), user.dock.inspector
    for _ in range(5):  # A text that has just grown gets its room one parent at a time.
        QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
    assert window.minimumSizeHint().width() <= 1366
    assert window.minimumSizeHint().height() <= 768
    assert user.viewer.canvas.size[1] > 1366 / 2
    for widget in inspector.findChildren((QAbstractButton, QComboBox, QLabel)):
        if widget.isVisible():
            text = widget.currentText() if isinstance(widget, QComboBox) else widget.text()
            if isinstance(widget, QLabel) and widget.wordWrap():
                assert widget.heightForWidth(widget.width()) <= widget.height(), text
            else:
                assert widget.fontMetrics().horizontalAdvance(text) <= widget.width(), text


@pytest.fixture
def ball(user, scene, model_file):
    """A labelled scene under the open inspector, and a pixel of its ball."""
    image, truth = scene(9)
    user.wait()
    user.viewer.add_image(image)
    user.wait()
    user.controller.opener.load_model(model_file)
    user.wait()
    assert user.dock.inspector is None
    user.press("I")
    return tuple(np.argwhere(truth == 300).mean(0).round().astype(int).tolist())


def test_one_selection_links_why_bag_graph_and_tilings(user, ball):
    inspector, result = user.dock.inspector, user.session.result
    selection, bag, tilings = inspector.selection, result.bag, result.tilings
    renamed = user.session.project.classes.by_id(300)
    user.controller.editor.edit_class(renamed, MARKUP, renamed.colour)
    user.click_image(ball)
    assert "no strokes of" in inspector.why.hint.text()
    assert_fits(user)
    press(user, inspector.why.questions["In numbers"])
    why, parts = result.explain(*ball), inspector.why.parts.breakdown
    assert f"is {MARKUP} (" in inspector.why.text.text()
    assert inspector.why.text.textFormat() == Qt.TextFormat.PlainText
    tip = QTextDocument()
    tip.setHtml(inspector.why.parts.headerItem().toolTip(1))
    assert tip.toPlainText() == MARKUP
    assert sum(row.values[-1] for row in parts.rows) == pytest.approx(why.lead, abs=1e-2)
    assert selection.segment == why.winner.segment
    assert selection.classes == (300,)
    user.choose(inspector.why.rival, "Why not grass?")
    assert inspector.why.parts.breakdown.headings[2] == "grass"
    click_card(user, inspector.why.cards, 1)
    assert (selection.tiling, selection.segment) == (why.runner_up.tiling, why.runner_up.segment)
    assert_fits(user)

    user.press("U")
    tab = inspector.bag
    user.hover(ball)
    assert tab.gallery.keys == bag.at(ball).tolist()
    user.press(".")
    assert f"Segment {bag.at(ball)[1]}," in tab.text.text()
    user.click_image(ball)
    assert selection.segment == bag.at(ball)[1]
    assert_fits(user)
    user.hover((-20, -20))
    user.choose(tab.order, "By area")
    assert (np.diff(bag.areas[tab.gallery.keys]) <= 0).all()
    user.choose(tab.order, f"By score of {MARKUP}")
    click_card(user, tab.gallery, 0)
    segment = selection.segment
    assert segment == bag.class_scores[:, 2].argmax()
    assert_array_equal(user.layer(SEGMENT).data != OUTSIDE, bag.mask(segment))
    user.choose(tab.among, "In the current tiling")
    assert set(tab.gallery.keys) == set(tilings[selection.tiling].segments)

    user.press("G")
    tab = inspector.graph
    press(user, tab.relations["Fits with"])
    assert tab.gallery.keys == np.flatnonzero(result.graph[segment]).tolist()
    assert len(user.layer(GRAPH).data) == len(bag)
    assert len(user.layer(EDGES).data) == result.graph[segment].sum()
    press(user, tab.relations["Tiling"])
    members = len(tilings[selection.tiling].segments)
    assert len(user.layer(EDGES).data) == members * (members - 1) // 2
    user.qtbot.mouseClick(tab.matrix, Qt.MouseButton.LeftButton, pos=QPoint(1, 1))
    assert selection.segment == tilings[selection.tiling].segments.min()
    user.wait()
    assert_fits(user)

    user.press("Y")
    tab = inspector.tilings
    user.choose(tab.among, "All, by score")
    click_card(user, tab.strip, 1)
    assert_array_equal(in_view(user, LABELINGS), tilings[1].labels)
    assert user.layer(LABELINGS).visible
    assert not user.layer(LABELS).visible
    press(user, tab.compare)
    click_card(user, tab.strip, len(tilings) - 1)
    changed = tilings[1].segment_map != tilings[-1].segment_map
    assert_array_equal(user.layer(CHANGES).data > 0, changed)
    score = tilings[-1].score
    assert tab.terms.breakdown.total.values == pytest.approx((score, score - tilings[1].score))
    assert_fits(user)
    user.choose(tab.shown, "Residual")
    assert_array_equal(user.layer(CHANGES).data == RELABELLED, tilings[-1].segment_map == 0)
    user.choose(tab.among, "With this segment")
    assert set(tab.strip.keys) == {*tilings.holding(selection.segment), selection.tiling}
    press(user, tab.sample)
    assert tab.strip.keys[0] == selection.tiling < 0
    user.choose(tab.shown, "Classes")
    assert_array_equal(in_view(user, LABELINGS), selection.subject.samples[0].labels)
    user.choose(tab.among, "Ways that differ")
    click_card(user, tab.strip, tab.strip.keys.index(-1))
    way = selection.subject.ways[0]
    place = way.place[bag.superpixels(*np.indices(result.labels.shape))]
    assert_fits(user)
    press(user, tab.take)
    assert_array_equal(user.session.result.labels[~place], result.labels[~place])
    assert user.session.result.labels[way.pixel] == way.tiling.labels[way.pixel]
    assert not selection.subject.samples
    del way
    press(user, user.dock.tools.undo)

    user.press("U")
    mask = user.layer(SEGMENT).data != OUTSIDE
    user.pick(inspector.bag.pin.menu(), "grass")
    assert (user.session.result.labels[mask] == 2).all()
    assert_array_equal(user.layer(SEGMENT).data != OUTSIDE, mask)
    press(user, user.dock.tools.undo)
    mask = user.layer(SEGMENT).data != OUTSIDE
    press(user, inspector.bag.ban)
    bag = user.session.result.bag
    assert not any(np.array_equal(bag.mask(i), mask) for i in range(len(bag)))

    old = weakref.ref(user.session.result)
    for key in "GYRU":
        user.press(key)
    press(user, user.dock.tools.undo)
    gc.collect()
    assert old() is None

    user.press("Y")
    selection.turn_to(None)  # As when another image has just been chosen.
    steps = len(user.session.project.history)
    tab.take.click()
    user.wait()
    assert len(user.session.project.history) == steps

    user.press("I")
    assert not any(map(user.layer, ROLES))
    assert user.layer(LABELS).visible


def test_rounds_play_and_export_and_follow_the_image(user, ball, tmp_path, monkeypatch):
    inspector, beliefs = user.dock.inspector, user.session.result.beliefs
    tab, selection = inspector.rounds, inspector.selection
    user.viewer.theme = "light"
    user.press("R")
    user.choose(tab.classes, "ball")
    user.pick(tab.more.menu(), "sky")
    assert [figure.title for figure in tab.figures.page.figures][::3] == ["b: ball", "b: sky"]
    press(user, tab.stepper.back)
    assert selection.round == len(beliefs) - 2
    real = beliefs[-2].b[2][selection.section.lattice(SIDE)]
    assert_allclose(tab.figures.page.figures[0].picture, SHARES(real), atol=3)
    monkeypatch.setattr("jsl_napari.ui.canvas.stage_layers._PREVIEW_SIDE", 40)
    user.choose(tab.overlay, "Overlay F")
    user.qtbot.waitUntil(lambda: user.layer(MAPS["F"]).data.shape == (48, 64), timeout=60_000)
    assert_allclose(user.layer(MAPS["F"]).data, beliefs[-2].F[2])
    assert user.layer(MAPS["F"]).contrast_limits == [-9, 9]
    press(user, tab.enlarge)
    press(user, tab.large.stepper.back)
    photo, b, _, _ = tab.large.figures.page.figures
    assert photo.picture.shape == b.picture.shape == (420, 560, 3)
    assert_allclose(b.picture, SHARES(beliefs[-3].b[2][selection.section.lattice(560)]), atol=3)
    tab.large.close()
    user.hover(ball)
    curve = tab.plots.beliefs.curves[0].values
    assert_allclose(curve, [maps.b[2, *selection.cursor] for maps in beliefs], atol=1e-4)
    user.press("Shift+R")
    user.qtbot.waitUntil(lambda: not tab.play.isChecked(), timeout=60_000)
    assert selection.round == len(beliefs) - 1
    for page in ("Cascade", "Learner", "Fragments", "Kernels"):
        user.choose(tab.pages, page)
        assert_fits(user)
    with_kernels = beliefs.inference.states[-1].G[..., [2, 0]].any((0, 1)).sum()
    assert len(tab.figures.page.figures) == 3 * with_kernels
    assert with_kernels or "ontext" in tab.figures.page.caption

    user.choose(tab.pages, "Maps")
    for name in ("rounds.txt", "rounds.gif"):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, n=name: (tmp_path / n, ""))
        press(user, tab.export)
        assert ("must end in" if name == "rounds.txt" else "Saved") in user.status
    with Image.open(tmp_path / "rounds.gif") as animation:
        assert animation.n_frames == len(beliefs)

    user.paint("grass", ball)
    assert selection.round == len(beliefs)
    assert "your corrections" in tab.caption.toolTip()
    user.press("W")
    user.click_image(ball)
    assert inspector.why.text.text().startswith("You made this pixel grass")
    user.viewer.add_image(np.zeros((3, 3, 3), np.uint8), rgb=True)
    user.wait()
    assert selection.pixel is None
    for key in "RUGYW":
        user.press(key)
        user.click_image((1, 1))
    assert not user.session.message_is_problem


def test_training_is_watched_stopped_and_reported(user, scene, monkeypatch):
    user.viewer.add_image(scene(3)[0])
    user.wait()
    user.paint("Class 1", *[(3, x) for x in range(5, 60)])
    user.paint("Class 2", *[(44, x) for x in range(5, 60)])
    user.press("I")
    user.press("Shift+W")
    tab, project = user.dock.inspector.training, user.session.project
    assert "Press Train" in tab.lacking()
    project.configure(replace(project.settings, rounds=10_000), project.channels)
    user.dock.training.train.click()
    user.qtbot.waitUntil(lambda: len(tab.maps.page.figures) == 3, timeout=600_000)
    assert len(tab.auc.curves) == 2
    assert_fits(user)
    seen = len(tab.loss.curves[0].values)
    press(user, tab.stop)
    assert seen <= len(project.model.field.rounds) < 10_000
    assert user.session.result is not None

    user.train()
    user.wait()
    assert tab.text.text().startswith("Not checked yet")
    assert "%" not in tab.text.text()
    assert not tab.confusion.isVisible()
    user.layer(STROKES).brush_size = 2
    user.paint("Class 1", *[(14, x) for x in range(2, 14)])
    user.train()
    user.wait()
    cells = tab.confusion.model()
    assert "Not checked yet: Class 2." in tab.text.text()
    assert cells.data(cells.index(1, 0), Qt.ItemDataRole.DisplayRole) == "Not checked yet"
    report = project.model.report
    assert f"{report.accuracy:.1%}" in tab.text.text()
    assert "painted pixels" in tab.text.text()
    assert "painted pixels" in cells.data(cells.index(0, 0), Qt.ItemDataRole.ToolTipRole)
    share = report.confusion[0, 0] / report.confusion[0].sum()
    assert cells.data(cells.index(0, 0), Qt.ItemDataRole.DisplayRole) == f"{100 * share:.0f}"
    assert tab.cooccurrence.isVisible()
    press(user, tab.show_curves)
    assert_allclose(tab.log_z.curves[0].values, report.log_z)
    assert_fits(user)

    monkeypatch.setattr("jsl_napari.project.session.learner.PAUSE", np.inf)
    user.paint("Class 2", (40, 5))
    user.dock.training.live.setChecked(True)
    user.qtbot.waitUntil(lambda: "earlier model" in tab.text.text(), timeout=600_000)
    monkeypatch.setattr("jsl_napari.project.session.learner.PAUSE", 0)
    user.session.learner.live = True  # This has it read the pause again.
    user.wait()
    assert "earlier model" not in tab.text.text()


def test_in_a_volume_every_tab_follows_the_plane_in_view(user):
    image, labels, objects = nuclei_volume(0, (20, 48, 56), radius=7)
    user.viewer.add_image(image, scale=(1, 0.5, 0.5), units="um", axis_labels=("Z", "Y", "X"))
    user.wait()
    for value, name in enumerate(("Class 1", "Class 2"), 1):
        user.paint(
            name, *np.argwhere((labels == value) & (np.indices(labels.shape)[1] % 24 == 12))[::9]
        )
    user.train()
    user.wait()
    user.press("I")
    user.choose(user.dock.volume.side, "From the front")
    inspector, result = user.dock.inspector, user.session.result
    selection, bag, values = inspector.selection, result.bag, user.controller.overlays.values
    voxel = tuple(np.argwhere(objects == 1).mean(0).round().astype(int).tolist())
    user.hover(voxel)
    user.click_image(voxel)
    assert inspector.why.text.text().startswith(f"This voxel at Y = {voxel[1]} is Class 2")
    assert bag.mask(selection.segment)[values(SEGMENT) > 0].mean() == 1

    user.press("R")
    user.choose(inspector.rounds.overlay, "Overlay b")
    user.controller.camera.centre_on((10, 5, 28))
    user.wait()
    real = result.beliefs[-1].b[1]
    assert (selection.axis, selection.plane) == (1, 5)
    shown = inspector.rounds.figures.page.figures[0].picture
    assert_allclose(shown, SHARES(real[selection.section.lattice(SIDE)]), atol=3)
    user.qtbot.waitUntil(lambda: values(MAPS["b"]).shape == real.shape, timeout=60_000)
    assert_allclose(values(MAPS["b"]), real, atol=1e-4)

    user.press("U")
    gallery, meeting = (
        inspector.bag.gallery,
        [i for i in range(len(bag)) if bag.mask(i)[:, 5].any()],
    )
    assert gallery.keys == meeting
    user.choose(inspector.bag.among, "All segments")
    missed = min(set(range(len(bag))) - set(meeting))
    click_card(user, gallery, missed)
    assert bag.mask(missed)[:, selection.plane].any()
    assert_array_equal(values(SEGMENT) != OUTSIDE, bag.mask(missed))
    assert_fits(user)

    user.press("G")
    assert len(user.layer(GRAPH)._view_data) >= len(inspector.graph.view.drawing.nodes) > 1
    assert_fits(user)
    user.press("Y")
    assert_array_equal(in_view(user, LABELINGS), result.tilings[0].labels[:, selection.plane])
    user.press("G")
    user.choose(user.dock.volume.side, "3D view")
    assert_allclose(user.layer(GRAPH).data, bag.centroids)
    assert_array_equal(values(SEGMENT) > 0, bag.mask(missed))
