"""napari's own ways to change and save our layers, and the import of the user's."""

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers.labels._labels_key_bindings import complete_polygon
from numpy.testing import assert_array_equal
from qtpy.QtCore import QEvent, Qt

import jsl_napari as jsl
from jsl_napari.project.document.entries import Entry
from jsl_napari.ui.canvas.annotation_layers import annotation_of
from jsl_napari.ui.canvas.layer_images import LayerImage, axes_of, stack_of
from jsl_napari.ui.canvas.overlays import LABELS, OBJECTS, PINS, STROKES

IDS = np.arange(1, 13).reshape(3, 4)


def imported(viewer, image, layer):
    source = LayerImage(Entry("image", stack_of([image])), [image], axes_of([image]))
    labels = annotation_of(layer, source, viewer.dims)().labels
    return np.squeeze([np.asarray(labels.plane(index)) for index in labels.indices()])


@pytest.mark.parametrize(
    "image_place",
    [{}, {"scale": (0.5, 2), "translate": (-3.1, -7.2)}, {"rotate": 17, "shear": [0.2]}],
)
@pytest.mark.parametrize(
    "place",
    [
        {"translate": (5, 9)},
        {"scale": (3.1, 2.3), "translate": (-2, 4.1)},
        {"scale": (-3.1, 3.1), "rotate": 30, "translate": (12, 14)},
        {"affine": [[0, 2.1, 3], [3.1, 0, 8], [0, 0, 1]]},
    ],
)
def test_labels_land_where_they_are_shown(image_place, place):
    viewer = ViewerModel()
    image = viewer.add_image(np.zeros((24, 30)), **image_place)
    layer = viewer.add_labels(IDS, **place)
    shown = [layer.get_value(image.data_to_world(at), world=True) for at in np.ndindex(24, 30)]
    expected = np.reshape([value or -1 for value in shown], (24, 30))
    assert (expected > 0).sum() >= 9
    assert_array_equal(imported(viewer, image, layer), expected)


def test_labels_and_shapes_land_on_the_planes_that_show_them():
    viewer = ViewerModel()
    image = viewer.add_image(np.zeros((8, 12, 16)), scale=(2, 0.5, 0.5), units=("um",) * 3)
    place = {"scale": (2000, 1000, 1000), "translate": (6000, 1250, 2250), "units": ("nm",) * 3}
    expected = np.full((8, 12, 16), -1)
    expected[3:5, 2:8, 4:12] = np.kron([IDS, IDS + 1], np.ones((2, 2)))
    layer = viewer.add_labels(np.stack([IDS, IDS + 1]), **place)
    assert_array_equal(imported(viewer, image, layer), expected)

    box = [(1, -0.5, -0.5), (1, -0.5, 3.5), (1, 2.5, 3.5), (1, 2.5, -0.5)]
    shapes = viewer.add_shapes([box], shape_type="polygon", **place)
    expected[3] = -1
    assert_array_equal(imported(viewer, image, shapes) > 0, expected > 0)

    viewer.dims.set_point(0, 4 * 2000)
    flat = {name: values[1:] for name, values in place.items()}
    assert_array_equal(imported(viewer, image, viewer.add_labels(IDS + 1, **flat)), expected)
    shapes = viewer.add_shapes([np.array(box)[:, 1:]], shape_type="polygon", **flat)
    assert_array_equal(imported(viewer, image, shapes) > 0, expected > 0)
    layer.translate = 0, 1e6, 0
    with pytest.raises(jsl.JslError, match="does not lie over"):
        imported(viewer, image, layer)

    viewer = ViewerModel()
    image = viewer.add_image(np.zeros((6, 2, 3, 4)), axis_labels=tuple("zcyx"))
    planes = IDS + np.arange(6)[:, None, None]
    assert_array_equal(imported(viewer, image, viewer.add_labels(planes)), planes)


def test_each_gesture_is_one_step_and_saving_gives_every_plane(
    user, scene, model_file, tmp_path, monkeypatch
):
    viewer, project = user.viewer, user.session.project
    viewer.add_image(scene(0)[0], name="other")
    user.wait()
    user.paint("Class 1", (5, 5))
    planes = np.stack([scene(seed)[0] for seed in range(2)])
    image = viewer.add_image(planes, name="stack", scale=(2, 1, 1), translate=(0, 3, 4), rotate=0)
    user.wait()
    user.click(user.dock.volume.in_3d)
    user.wait()
    user.paint("Class 2", (40, 9))
    layer, corners = user.layer(STROKES), [(10, 10), (10, 50), (30, 50), (30, 10)]

    def polygon(end):
        layer.mode = "polygon"
        for corner in corners:
            user.click_image(corner)
        end()
        user.wait()

    def double_click():
        place, left = user.canvas.rect().center(), Qt.MouseButton.LeftButton
        user._mouse(QEvent.Type.MouseButtonDblClick, place, left, left)
        user._mouse(QEvent.Type.MouseButtonRelease, place, left, Qt.MouseButton.NoButton)

    def fill():
        layer.mode = "fill"
        user.click_image((20, 20))

    def encircle():
        user.click_image(corners[0], Qt.MouseButton.RightButton)
        for corner in (*corners[1:], corners[0]):
            user.hover(corner)

    def in_depth():
        layer.n_edit_dimensions = 3
        user.drag((20, 18), (20, 22))
        layer.n_edit_dimensions = 2

    for gesture in (
        lambda: polygon(lambda: complete_polygon(layer)),
        lambda: polygon(double_click),
        fill,
        encircle,
        in_depth,
        lambda: layer.fill((20, 20), 2),
        lambda: layer.data_setitem((np.array([20]), np.array([20])), 2),
        lambda: (layer.paint((20, 20), 2, refresh=False), user.wait()),
    ):
        layer.mode, before, steps = "paint", project.state, len(project.history)
        gesture()
        marks = project.state.marks_of(user.session.picture)
        assert marks.flattened(project.classes.id_table())[20:21, 20:21] == 2
        assert len(project.history) == steps + 1
        user.press("Ctrl+Z")
        assert project.state is before
        assert not layer.data[20, 20]
    layer.data[20, 20] = 2  # Nothing tells of this.
    user.press("Ctrl+Z")
    assert project.state is before
    assert not layer.data[20, 20]

    expected = np.zeros((2, 48, 64), np.uint16)
    expected[user.session.picture.index] = layer.data
    viewer.dims.set_current_step(0, 1)
    user.wait()
    user.paint("Class 1", (4, 30))
    user.controller.editor.click((30, 30), 1)
    expected[1] = layer.data
    assert expected.any(axis=(1, 2)).sum() == 2
    for name in ("strokes.tif", "strokes.ome.tif"):
        layer.save(str(tmp_path / name))
        assert_array_equal(tifffile.imread(tmp_path / name), expected)
    copy = type(layer).create(*layer.as_layer_data_tuple())
    assert copy.data_to_world((2, 5, 9)) == image.data_to_world((2, 5, 9))
    user.wait()
    assert user.layer(PINS).as_layer_data_tuple()[0][:, 30, 30].tolist() == [0, 1]
    with pytest.raises(jsl.JslError, match="not been labelled"):
        user.layer(LABELS).save(str(tmp_path / "labels.tif"))

    user.controller.opener.load_model(model_file)
    user.controller.drawing.show(OBJECTS)
    user.wait()
    for role in (OBJECTS, LABELS):
        user.layer(role).save(str(tmp_path / "saved.ome.tif"))
        saved = tifffile.imread(tmp_path / "saved.ome.tif")
        assert_array_equal(saved[1], user.layer(role).data)
    assert_array_equal(saved[0], jsl.load(model_file).predict(planes[0]).labels)
    monkeypatch.setattr("jsl_napari.ui.canvas.saving.MAX_UNCHUNKED", 48 * 64)
    with pytest.raises(jsl.JslError, match="only the plane in view"):
        user.layer(LABELS).save(str(tmp_path / "labels.tif"))
