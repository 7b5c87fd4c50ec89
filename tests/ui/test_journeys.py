"""Whole journeys in a real window. Each costs seconds, so they are few and long."""

import dask.array as da
import numpy as np
import pytest
from napari.layers import Image
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtCore import Qt
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QFileDialog, QMessageBox
from scipy.special import expit

import jsl_napari as jsl
from jsl_napari.ui.overlays import (
    BAG,
    BELIEFS,
    EDGES,
    LABELING,
    LABELS,
    NODES,
    OBJECTS,
    STROKES,
    TILING,
)
from jsl_napari.ui.settings_dialog import SettingsDialog

TOP, BOTTOM = [(3, x) for x in range(5, 60)], [(44, x) for x in range(5, 60)]


def test_inspect_correct_and_retrain_a_sample(user, tmp_path, monkeypatch):
    user.viewer.open_sample("jsl-napari", "outdoor")
    user.wait()
    result, rounds, tabs = user.session.result, user.dock.rounds, user.dock.results
    assert_array_equal(user.layer(LABELS).data, result.labels)
    window = user.dock.window()
    assert window.minimumSizeHint().height() <= 768
    assert user.viewer.canvas.size[1] > window.width() / 2

    user.choose(rounds.classes, "tree")
    user.click(rounds.play)
    assert rounds.stepper.index == 0
    user.qtbot.waitUntil(lambda: rounds.stepper.index > 0, timeout=60_000)
    user.click(rounds.play)
    user.click(rounds.stepper.forward)
    user.choose(rounds.overlay, "Overlay F")
    b, local, context = (rounds.maps[name].values for name in "bFG")
    assert rounds.stepper.index >= 2
    assert_allclose(b, expit(local + context), atol=1e-3)
    assert_allclose(user.layer(BELIEFS).data, result.beliefs[rounds.stepper.index].F[1])
    user.choose(rounds.overlay, "No overlay")

    tabs.tabs.setCurrentWidget(tabs.graph)
    user.click(tabs.graph.stepper.forward)
    user.wait()
    assert_array_equal(user.layer(BAG).data, result.bag.mask(1))
    assert len(user.layer(NODES).data) == len(result.bag)
    assert len(user.layer(EDGES).data) == result.graph[1].sum()

    tabs.tabs.setCurrentWidget(tabs.tilings)
    first = user.layer(TILING).data
    user.click(tabs.tilings.stepper.forward)
    user.wait()
    assert not np.array_equal(user.layer(TILING).data, first)
    assert_array_equal(user.layer(LABELING).data, result.tilings[1].labels)
    assert user.layer(TILING).visible
    assert not user.layer(LABELS).visible

    # The far shore becomes a class of its own.
    user.click(user.dock.classes.add)
    user.dock.classes.list.currentItem().setText("shore")
    user.qtbot.keyClick(user.dock.classes.list.focusWidget(), Qt.Key.Key_Escape)
    user.paint("shore", *[(213, x) for x in range(340, 540)])
    painted = user.layer(STROKES).data == 9
    assert not (user.layer(LABELS).data == 9).any()
    user.train()
    user.wait()
    labels = user.layer(LABELS).data
    assert user.layer(LABELS).visible
    assert (labels[painted] == 9).all()
    assert (labels[~painted] == 9).any()
    assert (labels[:100, 350:] == 1).mean() > 0.9

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "m.jsl"), ""))
    user.click(user.dock.inputs.save)
    user.wait()
    model = jsl.load(tmp_path / "m.jsl")
    assert model.class_names[-1] == "shore"
    assert (model.predict(user.bench.source.data).labels[painted] == 9).mean() > 0.5


def test_strokes_survive_whatever_happens_to_layers(user, scene):
    viewer = user.viewer
    first = viewer.add_image(scene(0)[0], name="first")
    user.wait()
    user.train()
    user.wait()
    assert "two classes" in user.status
    user.paint("Class 1", *TOP)
    user.paint("Class 2", *BOTTOM)
    strokes = user.layer(STROKES).data.copy()
    user.train()
    user.wait()
    before = user.layer(LABELS).data
    assert before[[8, 40], 2].tolist() == [1, 2]

    user.paint("Class 2", (8, 2))
    assert user.layer(LABELS).data[8, 2] == 2
    user.layer(STROKES).undo()
    user.wait()
    assert_array_equal(user.layer(LABELS).data, before)

    user.dock.results.tabs.setCurrentWidget(user.dock.results.graph)
    viewer.screenshot(flash=False)
    for layer in viewer.layers:
        layer.name += " renamed"
    for role in (NODES, STROKES, LABELS):
        viewer.layers.remove(user.layer(role))
    user.wait()
    viewer.screenshot(flash=False)
    viewer.layers.remove(first)
    viewer.add_image(scene(1, (30, 40))[0], name="second", rgb=True)
    user.wait()
    assert user.layer(LABELS).data.shape == (30, 40)
    user.layer(STROKES).undo()
    assert not user.layer(STROKES).data.any()

    user.train()
    job = user.session.job
    viewer.window.remove_dock_widget(user.dock)
    assert job.cancelled
    assert not viewer.window.dock_widgets
    user.open_dock()
    user.choose(user.dock.inputs.images, "first renamed (closed)")
    assert first in viewer.layers
    assert_array_equal(user.layer(STROKES).data, strokes)
    assert_array_equal(user.layer(LABELS).data, before)

    user.train()
    job = user.session.job
    viewer.layers.clear()
    user.wait()
    assert job.cancelled
    assert len(viewer.layers) == 0
    assert "Open an image" in user.status


def test_any_image_layer_can_be_the_input(user, scene, model_file, write_png, monkeypatch):
    viewer, image = user.viewer, scene(9)[0]
    layer = viewer.add_image(image, scale=(20_000, 20_000), translate=(7, -3))
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(model_file), ""))
    user.wait()
    user.dock.inputs.models.activated.emit(user.dock.inputs.models.count() - 1)
    user.wait()
    expected = jsl.load(model_file).predict(image).labels
    assert_array_equal(user.layer(LABELS).data, expected)
    for role in (LABELS, STROKES, NODES):
        assert_allclose(user.layer(role).data_to_world((5, 9)), layer.data_to_world((5, 9)))

    clicks = []
    user.bench.clicked.connect(clicks.append)
    user.dock.results.tabs.setCurrentWidget(user.dock.results.bag)
    user.click_image((40, 10))
    assert clicks == [(40, 10)]
    assert user.layer(BAG).data[40, 10]

    user.paint("ball")
    user.click_image((40, 10))
    assert user.layer(LABELS).data[40, 10] == 300
    assert not user.layer(STROKES).data[:35].any()

    rgba = np.dstack([image, image[..., 0]])
    viewer.add_image([rgba, rgba[::2, ::2]], rgb=True, multiscale=True)
    user.wait()
    assert_array_equal(user.layer(LABELS).data, expected)

    viewer.add_image(np.moveaxis(image, 2, 0))
    user.wait()
    assert_array_equal(user.layer(LABELS).data, expected)

    viewer.add_image(np.zeros((2, 48, 64), np.uint8))
    user.wait()
    assert "channel" in user.status
    assert not user.layer(LABELS).data.any()

    viewer.layers.clear()
    planes_read = set()

    def plane(block_id):
        planes_read.add(block_id[0])
        return image[None, ..., 0]

    stack = da.map_blocks(plane, chunks=((1,) * 9, 48, 64), dtype="u1", meta=np.uint8([[[]]]))
    viewer.add_image(stack, contrast_limits=(0, 255))
    viewer.dims.set_current_step(0, 4)
    user.wait()
    user.paint("ball", (5, 5))
    viewer.dims.set_current_step(0, 5)
    user.wait()
    assert not user.layer(STROKES).data.any()
    viewer.dims.set_current_step(0, 4)
    user.wait()
    assert user.layer(LABELS).data[5, 5] == 300
    assert planes_read <= {0, 4, 5}

    good = write_png("good.png", image)
    user.bench.open_files([good.with_name("gone.png"), good])
    user.wait()
    assert "gone.png" in user.status
    assert_array_equal(user.layer(LABELS).data, expected)

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(good), ""))
    user.dock.results.labels.export.menu().actions()[0].trigger()
    user.wait()
    assert "would replace an input" in user.status


def test_menus_and_scripts_edit_the_same_work(user, scene, model_file, tmp_path, monkeypatch):
    viewer, image, menu = user.viewer, scene(9)[0], user.dock.classes.menu
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    layer = viewer.add_image(image, name="scene")
    user.session.load_model(model_file)
    drawn = np.zeros(image.shape[:2], np.uint8)
    drawn[2, 2], drawn[9, 9] = 2, 7
    viewer.add_labels(drawn, name="drawn")
    user.wait()
    user.pick(menu, "the layer drawn")
    assert user.layer(LABELS).data[2, 2] == 2

    user.paint("Class 7", (20, 20))
    user.pick(menu, "Remove it")
    user.layer(STROKES).undo()
    user.wait()
    assert np.unique(user.layer(STROKES).data).tolist() == [0, 2]
    user.paint("sky")
    user.pick(menu, "Remove it")
    assert "keeps its classes" in user.status

    user.dock.results.labels.objects.setChecked(True)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "o.png"), ""))
    user.pick(user.dock.results.labels.export.menu(), "Instances")
    assert_array_equal(jsl.read_image(tmp_path / "o.png"), user.layer(OBJECTS).data)

    user.layer(STROKES).data = np.where(drawn == 7, 300, 0)
    layer.data = image[::-1]
    user.wait()
    assert user.layer(LABELS).data[[-1, 9], [0, 9]].tolist() == [1, 300]

    layer.data = image[:40]
    user.wait()
    assert user.layer(LABELS).data.shape == (40, 64)
    user.choose(user.dock.inputs.images, "scene before (closed)")
    assert user.layer(STROKES).data[9, 9] == 300
    user.pick(menu, "Clear")
    assert user.layer(LABELS).data[9, 9] != 300

    viewer.add_image(np.zeros((2, 48, 64), np.uint8))
    user.wait()
    user.choose(user.dock.inputs.channels, "One: label each plane")
    assert user.layer(LABELS).data.all()


def test_each_sample_brings_its_own_classes(user):
    user.viewer.open_sample("jsl-napari", "micrograph")
    user.viewer.open_sample("jsl-napari", "desk")
    user.wait()
    assert user.dock.inputs.models.currentText() == "desk (synthetic)"
    assert len(np.unique(user.layer(LABELS).data)) > 1

    user.choose(user.dock.inputs.images, "Micrograph")
    assert [c.name for c in user.session.project.classes] == ["stroma", "lumen", "gland"]
    assert [
        layer.name for layer in user.viewer.layers if isinstance(layer, Image) and layer.visible
    ] == ["Micrograph"]
    user.train()
    user.wait()
    assert (user.layer(LABELS).data[40:100, 20:100] == 3).mean() > 0.8


def test_canvas_is_current_while_a_layer_is_removed(user):
    viewer, contexts = user.viewer, []
    points = viewer.add_points([(1, 1)])
    viewer.screenshot(flash=False)
    canvas = viewer.window._qt_viewer.canvas.native
    canvas.doneCurrent()
    viewer.layers.events.removing.connect(
        lambda _: contexts.append(QOpenGLContext.currentContext()), position="last"
    )
    viewer.layers.remove(points)
    assert contexts == [canvas.context()]


@pytest.mark.usefixtures("qapp")
def test_settings_form_returns_what_was_typed():
    dialog = SettingsDialog(jsl.Settings(seed=123_456), None)
    dialog.editors["rounds"].value = 7
    assert dialog.settings() == jsl.Settings(seed=123_456, rounds=7)
