"""Whatever layers the user brings, and whatever happens to them."""

import gc
import sys

import dask.array as da
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtCore import Qt
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QDialog

import jsl_napari as jsl
from jsl_napari.ui.canvas.overlays import LABELS, MARKER, PINS, STROKES
from jsl_napari.ui.canvas.stage_roles import EDGES, GRAPH
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.docks.channels_dialog import ChannelsDialog
from jsl_napari.ui.docks.main_dock import MainDock, open_dock

TOP, BOTTOM = [(3, x) for x in range(5, 60)], [(44, x) for x in range(5, 60)]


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
    before = user.layer(LABELS).data.copy()

    user.paint("Class 2", (8, 2))
    assert user.layer(LABELS).data[8, 2] == 2
    user.layer(STROKES).undo()
    user.wait()
    assert_array_equal(user.layer(LABELS).data, before)
    user.layer(STROKES).data = strokes[::-1]
    user.wait()
    assert user.layer(LABELS).data[3, 9] == 2
    user.press("Ctrl+Z")

    user.controller.editor.click((8, 30), 1)
    user.controller.ring((8, 30))
    user.wait()
    viewer.screenshot(flash=False)
    for layer in viewer.layers:
        layer.name += " renamed"
    for role in (MARKER, PINS, STROKES, LABELS):
        viewer.layers.remove(user.layer(role))
    user.wait()
    viewer.screenshot(flash=False)
    viewer.layers.remove(first)
    second = viewer.add_image(scene(1, (30, 40))[0], name="second", rgb=True)
    user.wait()
    assert user.layer(LABELS).data.shape == (30, 40)
    assert not user.layer(STROKES).data.any()

    user.paint("Class 1", (2, 2))
    second.data = second.data[::-1]
    user.wait()
    assert user.layer(LABELS).data[[2, 15, 28], [2, 38, 20]][[0, 2]].tolist() == [1, 1]
    second.data = second.data[:20]
    user.wait()
    assert user.layer(LABELS).data.shape == (20, 40)
    user.choose_image("second before")
    assert user.layer(STROKES).data[2, 2] == 1

    user.train()
    job = user.session.job
    viewer.window.remove_dock_widget(user.dock)
    assert job.cancelled
    assert not viewer.window.dock_widgets
    user.open_dock()
    user.wait()
    user.choose_image("first renamed")
    assert first in viewer.layers
    assert_array_equal(user.layer(STROKES).data, strokes)
    assert user.layer(PINS).data[8, 30] == 1

    user.train()
    job = user.session.job
    viewer.layers.clear()
    user.wait()
    assert job.cancelled
    assert len(viewer.layers) == 0
    assert user.images == {"first renamed": "painted", "second before": "painted"}


def test_any_image_layer_can_be_input(user, scene, model_file, write_png, tmp_path, monkeypatch):
    viewer, image = user.viewer, scene(9)[0]
    expected = jsl.load(model_file).predict(image).labels
    layer = viewer.add_image(image, scale=(2, 3), translate=(7, -3), rotate=30)
    user.controller.opener.load_model(model_file)
    user.wait()
    for role in (LABELS, STROKES):
        assert_allclose(user.layer(role).data_to_world((5, 9)), layer.data_to_world((5, 9)))

    rgba = np.dstack([image, image[..., 0]])
    for add in (
        lambda: viewer.add_image([rgba, rgba[::2, ::2]], rgb=True, multiscale=True),
        lambda: viewer.add_image(image, channel_axis=2),
        lambda: viewer.add_image(np.moveaxis(image, 2, 0)[None]),
    ):
        add()
        user.wait()
        assert_array_equal(user.layer(LABELS).data, expected)
    assert len(user.images) == 4

    viewer.layers.clear()
    viewer.add_image(np.zeros((2, 48, 64), np.uint8))
    user.wait()
    assert "channel" in user.status
    assert (user.layer(LABELS).data == -1).all()
    monkeypatch.setattr(QDialog, "exec", lambda d: not d.meanings[0].setCurrentText("depths"))
    user.pick(user.dock.images.more.menu(), "Channels")
    assert (user.layer(LABELS).data > 0).all()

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
    user.press("Ctrl+Z")
    user.press("Ctrl+Shift+Z")
    assert viewer.dims.current_step[0] == 4
    assert user.layer(LABELS).data[5, 5] == 300
    assert planes_read <= {0, 4, 5}

    viewer.layers.clear()
    pixels = np.zeros((2, 4, 48, 64), np.uint8)
    pixels[1, [0, 1, 3]] = np.moveaxis(image, 2, 0)
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 2}
    tifffile.imwrite(tmp_path / "z.tif", pixels, imagej=True, resolution=(4, 4), metadata=metadata)
    user.controller.opener.add_images([write_png("plain.png", image)])
    user.wait()
    warned = []
    monkeypatch.setattr("napari._vispy.canvas.show_warning", warned.append)
    user.controller.opener.add_images([tmp_path / "z.tif"])
    user.wait()
    assert not warned
    assert [layer.scale.tolist() for layer in viewer.layers[:4]] == [[2, 0.25, 0.25]] * 4
    viewer.dims.set_current_step(0, 1)
    unchecked = Qt.CheckState.Unchecked
    monkeypatch.setattr(QDialog, "exec", lambda d: not d.list.item(2).setCheckState(unchecked))
    user.pick(user.dock.images.more.menu(), "Channels")
    assert_array_equal(user.layer(LABELS).data, expected)
    user.layer(LABELS).save(str(tmp_path / "labels.ome.tif"))
    assert_array_equal(tifffile.imread(tmp_path / "labels.ome.tif")[1], expected)
    user.session.project.configure(user.session.project.settings, ("3", "1", "0"))
    monkeypatch.setattr(QDialog, "exec", lambda _: True)
    user.pick(user.dock.images.more.menu(), "Channels")
    assert user.session.project.channels == ("3", "1", "0")
    dialog = ChannelsDialog(user.session.entry.stack.with_channels([0]), user.dock)
    dialog.list.item(0).setCheckState(unchecked)
    assert not dialog.buttons.ok.isEnabled()


def test_opening_in_a_viewer_that_is_in_use(user, scene, model_file, write_png):
    viewer, window, interval = user.viewer, user.viewer.window, sys.getswitchinterval()
    window.remove_dock_widget(user.dock)
    assert sys.getswitchinterval() == interval
    assert not gc.get_freeze_count()
    stack = viewer.add_image(np.stack([scene(9)[0]] * 7), name="stack")
    own = viewer.add_labels(np.ones((7, 48, 64), np.uint8))
    viewer.add_image(scene(1, (30, 40))[0], rgb=True)
    viewer.layers.selection.active = stack
    window.add_dock_widget(MainDock(viewer), name="As the menu names it")
    user.open_dock()
    assert [*window.dock_widgets.values()] == [open_dock(viewer)] == [user.dock]
    user.controller.opener.load_model(model_file)
    user.wait()
    assert len(user.images) == 2
    assert user.session.entry.name == "stack"
    assert viewer.layers.index(stack) < viewer.layers.index(own)

    viewer.dims.roll()
    user.press("P")
    assert not user.layer(STROKES).visible
    assert "2D view" in user.status
    viewer.dims.order = 0, 2, 1
    user.wait()
    assert user.layer(STROKES).mode == "paint"
    viewer.scene.camera.zoom = 100
    user.controller.camera.centre_on((5, 55))
    assert viewer.scene.camera.center[-2:] == pytest.approx((55, 5))
    assert user.controller.camera.view[1].start > 48
    viewer.dims.order = 0, 1, 2

    user.controller.tools.use(Tool.ACCEPT)
    user.hover((45, 60))
    user.layer(STROKES).brush_size = 9
    user.controller.opener.add_images([write_png(f"{n}.png", scene(1, (30, 40))[0]) for n in "abc"])
    user.wait()
    assert user.layer(STROKES).brush_size == 9
    assert user.controller.preview.segment is None
    assert user.controller.images.current.layer.units == own.units[-2:]
    user.press("PgDown", "PgDown")
    assert user.session.entry.name == "c"


def test_odd_shapes_unnamed_axes_and_class_0(user, scene, tmp_path, quick):
    image, truth = scene(0, ids=(0, 1, 300))
    jsl.train([image[..., 0]], [truth], unlabelled=None, **quick).save(tmp_path / "m.jsl")
    user.controller.opener.load_model(tmp_path / "m.jsl")
    for shape in ((3, 3), (1, 200), (1, 1, 64, 64)):
        user.viewer.add_image(np.full(shape, 7.0))
        user.wait()
        assert user.layer(LABELS).data.shape == shape[-2:]
    user.paint("Class 0", (30, 30))
    assert user.layer(LABELS).data[30, 30] == 0
    user.controller.editor.set_role(user.controller.tools.chosen, "object")  # Or it has no tint.
    user.wait()
    for role in (LABELS, STROKES):
        colour = user.layer(role).colormap.map(user.layer(role).data)[30, 30]
        assert_allclose(colour * 255, [0x56, 0xB4, 0xE9, 255], atol=0.5)

    tifffile.imwrite(
        tmp_path / "what.tif", np.zeros((2, 64, 64), np.uint8), photometric="minisblack"
    )
    user.controller.opener.add_images([tmp_path / "what.tif"])
    user.wait()
    assert user.session.entry.stack.channels == 2


def test_a_huge_image_is_read_and_painted_only_where_it_is_looked_at(user, scene, quick, tmp_path):
    viewer, blocks_read = user.viewer, set()
    chunk, truth = (
        np.tile(a, (8, 8)) for a in (scene(0, (64, 64))[0][..., 2], scene(0, (64, 64))[1])
    )

    def block(block_id):
        blocks_read.add(block_id)
        return chunk

    full = da.map_blocks(block, chunks=((512,) * 32,) * 2, dtype="u1", meta=chunk[:0, :0])
    viewer.add_image([full, *(da.zeros((n, n), dtype="u1") for n in (4096, 1024))], name="huge")
    user.wait()
    user.choose_class("Class 1")
    user.drag((4000, 4000), (4000, 6000))
    strokes = user.session.project.state.marks_of(user.session.picture).strokes
    assert strokes[3990:4010, 5000:5001].any()
    assert len(strokes.blocks) < 40
    user.press("Ctrl+Z")

    viewer.scene.camera.zoom = 3
    for title, row in (("Class 1", 9218), ("Class 2", 9277)):
        user.choose_class(title)
        user.layer(STROKES).brush_size = 3
        user.drag((row, 9230), (row, 9330))
    assert user.layer(STROKES).data.size <= 2**20
    user.session.project.configure(jsl.Settings(**quick, layout="field"), ())
    user.session.learner.retrain()
    user.wait()
    labels = user.layer(LABELS)
    for pixel in ((9216 + 68, 9216 + 5), (9216 + 124, 9216 + 5)):
        drawn = labels.data[tuple(np.round(labels.world_to_data(pixel)).astype(int))]
        assert drawn == truth[pixel[0] - 9216, 5]
    assert len(blocks_read) < 32**2 / 8
    for role in (LABELS, STROKES):
        with pytest.raises(ValueError, match="only a part"):
            user.layer(role).save(str(tmp_path / "part.tif"))


def test_a_large_file_without_a_pyramid_gets_an_overview(user, tmp_path, monkeypatch):
    monkeypatch.setattr("jsl_napari.ui.canvas.image_layers._IN_MEMORY", 0)
    ramp = np.broadcast_to(np.arange(2100, dtype=np.uint16), (2100, 2100))
    tifffile.imwrite(tmp_path / "ramp.tif", ramp, tile=(256, 256))
    user.controller.opener.add_images([tmp_path / "ramp.tif"])
    user.wait()
    layer = user.controller.images.current.layer
    assert_array_equal(layer.data[-1], ramp[::4, ::4])
    assert layer.thumbnail[16, -2, 0] > 200


def test_canvas_is_current_while_a_layer_is_removed(user):
    viewer, contexts = user.viewer, []
    points = viewer.add_points([(1, 1)])
    viewer.screenshot(flash=False)
    user.canvas.doneCurrent()
    viewer.layers.events.removing.connect(
        lambda _: contexts.append(QOpenGLContext.currentContext()), position="last"
    )
    viewer.layers.remove(points)
    assert contexts == [user.canvas.context()]


def test_a_hidden_graph_can_be_redrawn_with_fewer_parts(user, scene):
    user.viewer.add_image(scene(0)[0])
    user.wait()
    overlays = user.controller.overlays
    for role, colour, shape in ((GRAPH, "face_color", (2,)), (EDGES, "edge_color", (2, 2))):
        layer = overlays.draw(role, np.ones((5, *shape)))
        user.wait()
        layer.visible = False
        assert len(overlays.draw(role, np.ones((1, *shape)), **{colour: "red"}).data) == 1
