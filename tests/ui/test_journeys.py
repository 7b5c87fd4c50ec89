"""Whole journeys in a real window. Each costs seconds, so they are few and long."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QDialog, QFileDialog, QMessageBox

import jsl_napari as jsl
from jsl_napari.ui.canvas.overlays import (
    DOUBT,
    LABELS,
    MARKER,
    OBJECTS,
    OUTLINE,
    PINS,
    STROKES,
)
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.docks.training_panel import SettingsDialog


@pytest.fixture
def answer(monkeypatch):
    """Have the next file dialogs return a path."""

    def use(path):
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))
        for name in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (path, ""))

    return use


def test_from_two_strokes_to_a_folder_of_results(
    user, scene, write_png, tmp_path, answer, monkeypatch, model_file
):
    dock, files = user.dock, [write_png(f"in/{name}.png", scene(0)[0]) for name in "ab"]
    monkeypatch.setattr("jsl_napari.project.session.learner.PAUSE", 0)
    user.click(dock.training.live)
    answer([*map(str, files), str(tmp_path / "gone.png")])
    user.click(dock.images.add)
    user.wait()
    assert "gone.png" in user.status
    user.hurry()
    user.choose_class("Class 1")
    user.drag((3, 5), (3, 30), (3, 58))
    assert "Class 2" in user.status
    user.press("Q")
    user.drag((44, 5), (44, 58))
    assert user.layer(LABELS).data[[8, 40], 2].tolist() == [1, 2]
    assert len(user.session.project.history) == 2
    assert user.images == {"a": "painted", "b": "new"}

    user.pick(dock.project.menu.menu(), "New")
    assert not user.viewer.layers
    user.pick(dock.project.menu.menu(), "Recover", "a, ")
    answer(tmp_path / "study")
    user.pick(dock.project.menu.menu(), "Save as")
    assert dock.project.name.text() == "study, saved"
    layers = list(user.viewer.layers)
    user.choose_image("b")
    assert list(user.viewer.layers) == layers
    assert not user.layer(STROKES).data.any()

    def fill(dialog):
        dialog.boxes["table"].setChecked(True)
        return True

    monkeypatch.setattr(QDialog, "exec", fill)
    user.click(dock.results.label_all)
    user.wait()
    assert user.images == {"a": "labelled", "b": "labelled"}
    results = tmp_path / "study" / "results"
    assert_array_equal(jsl.read_image(results / "b.png"), user.layer(LABELS).data)
    assert (results / "table" / "a.csv").is_file()

    user.pick(dock.project.menu.menu(), "New")
    (tmp_path / "in").rename(tmp_path / "moved")
    user.pick(dock.project.menu.menu(), "Open")
    assert user.images == {"a": "missing", "b": "missing"}
    answer(tmp_path / "moved" / "a.png")
    user.click(dock.images.find)
    user.wait()
    assert user.layer(STROKES).data[[3, 44], 30].tolist() == [1, 2]
    assert user.layer(LABELS).data[[8, 40], 2].tolist() == [1, 2]
    assert "missing" not in user.images.values()

    user.pick(dock.project.menu.menu(), "New")
    user.controller.opener.add_images([tmp_path / "moved"])
    user.controller.opener.load_model(model_file)
    user.wait()
    user.click(dock.results.label_all)
    user.wait()
    assert (tmp_path / "moved" / "results" / "a.png").is_file()


def test_every_tool_is_obeyed_and_undone(user, scene, model_file):
    image, truth = scene(9)
    user.viewer.add_image(image, scale=(20_000, 20_000), translate=(7, -3))
    user.controller.opener.load_model(model_file)
    user.wait()
    first = user.session.result
    row, column = np.argwhere(truth == 300).mean(0).round().astype(int).tolist()
    left, right = (row, column - 4), (row, column + 4)

    user.press("C")
    user.choose_class("ball")
    for pixel in ((40, 10), (5, 5)):
        user.click_image(pixel)
    assert user.layer(PINS).data[[40, 5], [10, 5]].tolist() == [300, 300]
    assert user.layer(LABELS).data[40, 10] == 300
    user.click_image((40, 10), Qt.MouseButton.RightButton)
    user.press("E")
    user.click_image((5, 5))
    assert_array_equal(user.layer(LABELS).data, first.labels)

    user.press("K")
    assert user.layer(OBJECTS).visible
    user.click_image((row - 12, column))
    user.click_image((row + 12, column))
    objects = user.layer(OBJECTS).data
    assert 0 != objects[left] != objects[right] != 0
    user.pick(user.dock.tools.more.menu(), "Merge")
    for pixel in (left, right) * 2:
        user.click_image(pixel)
    assert user.layer(OBJECTS).data[left] == user.layer(OBJECTS).data[right]
    assert "two different objects" in user.status
    user.press("Ctrl+Z")
    user.press("Ctrl+Z")
    assert not user.layer(PINS).data.any()

    user.choose(user.dock.results.view, "Show labels")
    user.paint("ball", (row, column))
    user.press("S")
    user.choose_class("grass")
    user.click_image((row, column))
    best = user.layer(OUTLINE).data > 0
    user.press(".")
    assert not np.array_equal(user.layer(OUTLINE).data > 0, best)
    mask = user.controller.outlining.outline.region.full(best.shape)
    assert mask[row, column]
    user.press("Return")
    assert (user.layer(LABELS).data[mask] == 2).all()
    assert not user.layer(STROKES).data[mask].any()
    assert set(np.unique(user.layer(PINS).data[mask])) == {0, 2}
    user.press("D")
    user.click_image((row, column))
    assert not user.layer(PINS).data.any()
    user.press("A")
    user.click_image((2, 60))
    assert user.layer(PINS).data.max() == 1
    labels = user.layer(LABELS).data.copy()
    user.press("Shift+A")
    assert_array_equal(user.layer(LABELS).data, labels)

    while user.dock.tools.undo.toolTip().count("model") == 0:
        user.press("Ctrl+Z")
    assert_array_equal(user.layer(LABELS).data, first.labels)
    assert not user.layer(STROKES).data.any()
    user.press("Ctrl+Shift+Z")
    assert user.layer(LABELS).data[40, 10] == 300

    user.layer(STROKES).mode = "erase"
    user.wait()
    assert user.controller.tools.current is Tool.ERASER
    user.press("N")
    (spot,), camera = user.layer(MARKER).data, user.viewer.scene.camera
    away = (
        np.subtract(camera.center[-2:], user.controller.images.current.world_of(spot)) * camera.zoom
    )
    assert (np.abs(away) < np.divide(user.viewer.canvas.size, 2)).all()
    user.controller.editor.click(tuple(spot.astype(int).tolist()), 1)
    assert not len(user.layer(MARKER).data)
    user.layer(STROKES).mode = "transform"
    user.choose(user.dock.results.view, "Show doubt")
    assert user.layer(STROKES).mode == "pan_zoom"
    assert_array_equal(user.layer(DOUBT).data, user.session.result.uncertainty)
    user.press("H")
    assert not user.layer(DOUBT).visible
    assert not user.layer(STROKES).visible
    user.press("H")
    assert user.layer(DOUBT).visible


def test_samples_classes_and_imports(user, tmp_path, answer, monkeypatch):
    viewer, dock = user.viewer, user.dock
    viewer.open_sample("jsl-napari", "micrograph")
    viewer.open_sample("jsl-napari", "outdoor")
    user.wait()
    assert user.layer(LABELS).data[20, 500] == 1
    assert not dock.tools.undo.isEnabled()
    window = dock.window()
    assert window.minimumSizeHint().height() <= 768
    assert viewer.canvas.size[1] > window.width() / 2
    for button in dock.findChildren(QAbstractButton):
        needed = button.fontMetrics().horizontalAdvance(button.text())
        assert button.toolTip() or not button.text()
        assert button.isHidden() or needed < button.width()

    user.choose_image("Micrograph")
    assert [c.name for c in user.session.project.classes] == ["stroma", "lumen", "gland"]
    user.click(dock.classes.add)
    dock.classes.list.currentItem().setText("<b>R&D</b>")
    user.qtbot.keyClick(dock.classes.list.focusWidget(), Qt.Key.Key_Escape)
    user.paint("<b>R&D</b>", (500, 500))
    user.pick(dock.classes.edit.menu(), "Merge", "lumen")
    assert user.layer(STROKES).data[500, 500] == 2
    user.choose_class("gland")
    user.pick(dock.classes.edit.menu(), "Delete")
    assert user.layer(STROKES).data.max() == user.layer(STROKES).selected_label + 1 == 2

    monkeypatch.setattr(QMessageBox, "exec", lambda box: box.defaultButton().click())
    drawn = np.zeros((512, 512), np.uint8)
    drawn[1, 1] = 7
    viewer.add_labels(drawn, name="drawn")
    square = [[5, 5], [5, 10], [10, 10], [10, 5]]
    viewer.add_shapes([square], shape_type="polygon", name="lumen", scale=(2, 2))
    for name in ("drawn", "lumen"):
        user.pick(dock.images.more.menu(), "this image", f"layer {name}")
    assert user.layer(STROKES).data[1, 1] == 7
    assert user.layer(PINS).data[11:20, 15].max() == 2
    answer(tmp_path / "strokes.png")
    user.pick(dock.results.export.menu(), "Strokes")
    user.pick(dock.images.more.menu(), "Clear")
    assert not user.layer(STROKES).data.any()
    user.pick(dock.images.more.menu(), "of this image", "From a file")
    assert user.layer(STROKES).data[[1, 15], [1, 15]].tolist() == [7, 2]

    user.pick(dock.training.model.menu(), "DINOv2")
    assert user.session.project.settings.features == "dinov2"
    user.pick(dock.training.model.menu(), "Start from", "desk")
    answer(tmp_path / "m.jsl")
    user.pick(dock.training.model.menu(), "Save model")
    assert jsl.load(tmp_path / "m.jsl").class_ids == user.session.result_ids


def test_from_the_offer_of_dinov2_to_a_thorough_model(user, scene, thorough, dinov2, monkeypatch):
    dock, session, until = user.dock, user.session, user.qtbot.waitUntil
    user.viewer.add_image(scene(0)[0])
    user.wait()
    user.hurry()
    until(dock.offer.isVisible)
    assert dock.window().height() == 768
    user.click(dock.training.live)
    user.click(dock.offer.accept)
    user.paint("Class 1", (3, 10), (3, 50))
    user.paint("Class 2", (44, 10), (44, 50))
    assert not dock.offer.isVisible()
    assert user.layer(LABELS).data[[8, 40], 2].tolist() == [1, 2]
    assert "downloading: 30 of 88 MB" in user.status

    dinov2.arrived.set()
    until(lambda: "goes on learning" in user.status and dock.idle, timeout=600_000)
    assert session.project.models.has_dinov2
    user.pick(dock.training.model.menu(), "pauses")
    assert session.pauses.step is None

    def choose_thorough(dialog):
        assert dialog.settings().effort == "quick"
        dialog.editors["effort"].value = "thorough"
        return True

    monkeypatch.setattr(QDialog, "exec", choose_thorough)
    thorough.may_end.set()
    user.pick(dock.training.model.menu(), "Settings")
    until(lambda: "Trained thoroughly" in user.status and dock.idle, timeout=600_000)
    assert session.project.models.has_dinov2
    assert_array_equal(user.layer(LABELS).data, session.result.labels)
    assert session.labels.focused.task.model is session.project.model


@pytest.mark.usefixtures("qapp")
def test_settings_form_returns_what_was_typed():
    dialog = SettingsDialog(jsl.Settings(seed=123_456), None)
    dialog.editors["rounds"].value = 7
    assert dialog.settings() == jsl.Settings(seed=123_456, rounds=7)
