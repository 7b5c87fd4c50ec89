"""Journeys through a volume: from its three sides, in the 3D view, and plane by plane."""

import numpy as np
import tifffile
from numpy.testing import assert_array_equal

from jsl_napari.synthetic import nuclei_volume
from jsl_napari.ui.canvas.overlays import DOUBT, LABELS, MARKER, OBJECTS, PINS, STROKES

IMAGE, TRUTH, NUCLEI = nuclei_volume(0, (12, 48, 80))


def strokes(user):
    return user.session.project.state.marks_of(user.session.picture).strokes[:, :, :]


def test_a_volume_is_painted_labelled_and_edited_from_every_side(user, tmp_path):
    viewer, session, volume = user.viewer, user.session, user.dock.volume
    image = viewer.add_image(IMAGE, name="stack")
    user.wait()
    assert volume.z_step.isVisible()
    volume.z_step.text.setText("thick")
    user.click(volume.z_step.set)
    user.wait()
    assert "no Z step" in user.status
    volume.z_step.text.setText("2")
    user.click(volume.z_step.set)
    user.wait()
    assert not volume.z_step.isVisible()
    assert [*image.scale] == [*user.layer(STROKES).scale] == [2, 1, 1]

    user.layer(STROKES).brush_size, history = 1, session.project.history
    for turn, start, end in (
        (lambda: None, (3, 5, 5), (3, 5, 9)),
        (lambda: user.press("V"), (2, 20, 7), (6, 20, 7)),
        (viewer.dims.transpose, (8, 21, 3), (8, 21, 9)),
        (lambda: user.choose(volume.side, "From the side"), (1, 30, 40), (5, 30, 40)),
    ):
        turn()
        user.wait()
        user.drag(start, end)
        wanted = np.zeros(TRUTH.shape, int)
        wanted[*map(slice, start, np.add(end, 1))] = 1
        assert_array_equal(strokes(user), wanted)
        assert len(history) == 1
        user.press("Ctrl+Z")
        assert not user.layer(STROKES).data.any()
    user.click(volume.ball)
    user.layer(STROKES).brush_size = 9
    user.drag((6, 24, 24))
    assert (np.ptp(np.argwhere(strokes(user)), axis=0).tolist(), len(history)) == ([4, 8, 8], 1)
    user.press("Ctrl+Z")

    painted = np.zeros_like(TRUTH)
    painted[6, :, :44], painted[:, 24, :44] = TRUTH[6, :, :44], TRUTH[:, 24, :44]
    user.layer(STROKES).data = painted
    user.train()
    user.wait()
    assert (user.layer(LABELS).data == TRUTH).mean() > 0.9
    nucleus = np.bincount(NUCLEI.ravel())[1:].argmax() + 1 == NUCLEI
    z, y, x = np.argwhere(nucleus).mean(0).round().astype(int).tolist()
    user.choose_class("Class 2")
    user.press("S")
    user.click_image((z, y, x))
    user.press("Return")
    (pinned,) = session.project.state.marks_of(session.picture).edits
    assert min(pinned.region.mask.shape) > 2
    whole = pinned.region.full(TRUTH.shape)
    assert 0 < np.count_nonzero(user.layer(PINS).data[..., x]) < whole[..., x].sum()
    user.press("K")
    user.click_image((0, y, x))
    user.click_image((11, y, x))
    assert len(np.unique(user.layer(OBJECTS).data[whole])) == 2
    user.press("J")
    for half in session.project.state.marks_of(session.picture).edits[1:3]:
        user.click_image(np.argwhere(half.region.full(TRUTH.shape)).mean(0).round())
    assert len(np.unique(user.layer(OBJECTS).data[whole])) == 1
    user.press("C")
    user.click_image((10, 3, 50))
    assert user.layer(LABELS).data[10, 3, 50] == 2

    user.choose(user.dock.results.view, "Show labels")
    user.choose(volume.side, "3D view")
    assert user.layer(LABELS).visible
    assert [user.layer(LABELS).colormap.map(id_)[3] for id_ in (1, 2)] == [0, 1]
    viewer.mouse_over_canvas = True
    user.choose(user.dock.results.view, "Show doubt")
    assert_array_equal(user.layer(DOUBT).extent.world, image.extent.world)
    user.press("N")
    assert viewer.dims.ndisplay == 2
    assert user.layer(MARKER).data[0, 0] == session.plane.z
    user.layer(LABELS).save(str(tmp_path / "labels.ome.tif"))
    assert_array_equal(tifffile.imread(tmp_path / "labels.ome.tif"), session.result.labels)

    user.press("V", "P")
    user.click(volume.in_3d)
    user.wait()
    assert_array_equal(user.layer(STROKES).data, painted[session.plane.z])
    assert user.layer(LABELS).data.shape == TRUTH.shape[1:]
    assert user.layer(STROKES).visible
    assert viewer.layers.selection.active is user.layer(STROKES)
    assert user.layer(STROKES).mode == "paint"


def test_a_layer_s_scale_is_a_z_step_and_a_flat_model_gives_way_when_asked(
    user, model_file, monkeypatch
):
    session, volume = user.session, user.dock.volume
    image = user.viewer.add_image(np.stack([IMAGE] * 3, -1), scale=(2, 0.5, 0.5))
    user.wait()
    assert (session.picture.aspect, volume.z_step.isVisible()) == (4, False)
    image.scale = 3, 1, 1
    user.wait()
    assert session.picture.aspect == 3
    user.pick(user.dock.images.more.menu(), "Z step")
    assert (volume.z_step.text.text(), volume.z_step.isVisible()) == ("3", True)

    user.paint("Class 1", (session.plane.z, 5, 5))
    painted = strokes(user) > 0
    user.controller.opener.load_model(model_file)
    user.wait()
    assert (volume.in_3d.isChecked(), user.layer(LABELS).ndim) == (False, 2)
    monkeypatch.setattr("jsl_napari.ui.docks.volume_panel.ask", lambda *texts: texts[-1])
    user.click(volume.in_3d)
    user.wait()
    assert session.project.model is None
    assert_array_equal(user.layer(STROKES).data > 0, painted)


def test_channels_between_z_and_y_and_times_before_them(user):
    viewer, session = user.viewer, user.session
    pixels = np.stack([np.stack([IMAGE, 255 - IMAGE], 1)] * 2)
    units = "pixel", "um", "pixel", "um", "um"
    viewer.add_image(pixels, axis_labels=tuple("tzcyx"), scale=(1, 2, 1, 1, 1), units=units)
    user.wait()
    assert not user.dock.volume.z_step.isVisible()
    assert session.picture.aspect == 2
    user.layer(STROKES).brush_size = 1
    user.press("V")
    for time, channel in ((0, 0), (1, 1)):
        viewer.dims.set_current_step((0, 2), (time, channel))
        user.wait()
        assert not user.layer(STROKES).data.any()
        user.drag((2, 20, 7), (4, 20, 7))
    assert sorted(session.project.marks_on(session.entry)) == [
        (time, z) for time in (0, 1) for z in (2, 3, 4)
    ]
    user.controller.ring((3, 20, 7))
    user.wait()
    assert user.layer(MARKER).get_value(np.array([1, 6, 1, 20, 7]), world=True) == 0
    user.press("V", "V")
    assert viewer.dims.displayed == (1, 3, 4)
    viewer.add_image(IMAGE[0], name="picture")
    user.wait()
    user.paint("Class 1", (5, 5))
    assert session.project.marks_on(session.entry)[()].strokes[:, :][5, 5] == 1
