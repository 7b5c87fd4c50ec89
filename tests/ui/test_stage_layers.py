"""The four layers: napari's sliders go through them, and they save, stay, and disturb nothing."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from jsl_napari.backend.core.box import Box
from jsl_napari.synthetic import nuclei_volume
from jsl_napari.ui.canvas.overlays import STROKES

FOUR = "Segment bag", "Consistency graph", "Tilings", "Labelings"


def add_four(user):
    user.press("I")
    for name in FOUR:
        user.pick(user.dock.inspector.layers.menu(), name)


def drawn(user, name):
    """The slice of a layer that napari has been given to draw."""
    return user.viewer.layers[name]._slice.image.raw


def slide(user, label, step):
    dims = user.viewer.dims
    dims.set_current_step(dims.axis_labels.index(label), step)
    user.wait()


def test_the_layers_slide_save_stay_and_follow(user, scene, model_file, tmp_path, monkeypatch):
    viewer, layers, selection = user.viewer, user.viewer.layers, user.controller.stages.selection
    viewer.add_image(scene(9)[0])
    user.wait()
    user.controller.opener.load_model(model_file)
    user.wait()
    add_four(user)
    bag, subject = user.session.result.bag, selection.subject
    assert not any(isinstance(layers[name].data, np.ndarray) for name in FOUR if name != FOUR[1])
    assert_allclose(layers["Segment bag"].features["score"], bag.scores)
    assert_allclose(layers["Consistency graph"].features["score"], bag.scores)
    slide(user, "segment", 7)
    slide(user, "tiling", 1)
    way = subject.ways[0]
    assert (selection.segment, selection.tiling) == (7, -1)
    assert_array_equal(drawn(user, "Segment bag"), 8 * bag.mask(7))
    assert_array_equal(drawn(user, "Tilings"), way.tiling.segment_map)
    assert_array_equal(drawn(user, "Labelings"), way.tiling.labels)
    assert set(layers["Labelings"].features["tiling probability"]) == {way.probability}
    assert set(layers["Tilings"].features["segment"]) == set(way.tiling.segments)

    user.press("I")
    assert all(layers[name].visible for name in FOUR)
    layers["Consistency graph"].selected_data = {3}
    user.wait()
    assert viewer.dims.current_step[:2] == (1, 3)
    layers["Consistency graph"].visible = False
    user.click_image((40, 3))
    assert (drawn(user, "Segment bag") > 0)[40, 3]

    for name, file in zip(FOUR, ("bag.tif", "graph.csv", "tilings.ome.tif", "l.tif"), strict=True):
        assert layers[name].save(str(tmp_path / file), "jsl-napari" if "ome" in file else "napari")
    assert_array_equal(tifffile.imread(tmp_path / "bag.tif")[5], 6 * bag.mask(5))
    assert_array_equal(tifffile.imread(tmp_path / "tilings.ome.tif")[1], way.tiling.segment_map)
    assert_array_equal(tifffile.imread(tmp_path / "l.tif")[0], subject.tilings[0].labels)
    graph = pd.read_csv(tmp_path / "graph.csv")
    assert_allclose(graph["score"], bag.scores, atol=1e-6)
    assert len(graph["overlaps"][0].split()) == (~user.session.result.graph[0]).sum() - 1
    monkeypatch.setattr("jsl_napari.project.inspection.layer_data.MOST_SAVED", 3 * 48 * 64)
    assert len(layers["Segment bag"].as_layer_data_tuple()[0]) < len(bag)
    assert len(layers["Tilings"].as_layer_data_tuple()[0]) == 3
    assert "the first 3 are saved" in user.session.message

    viewer.dims.ndisplay = 3  # The segments are no depth.
    assert not layers["Segment bag"].visible
    viewer.dims.ndisplay = 2
    user.wait()
    assert layers["Segment bag"].visible
    user.press("P")
    user.choose_class("ball")
    user.drag((5, 5), (5, 20))
    assert user.layer(STROKES).data[5, 5:20].all()
    assert not layers["Segment bag"].visible
    assert (layers["Labelings"].data[0, 0, 5, 5:20] == 300).all()
    layers.remove("Tilings")
    viewer.add_image(scene(3, (40, 50))[0])
    user.wait()
    assert "Tilings" not in layers
    assert_array_equal(layers["Labelings"].data[0, 0], user.session.result.tilings[0].labels)

    frames = np.array([[scene(3 * t + z)[0] for z in range(3)] for t in range(2)])
    viewer.add_image(frames, rgb=True, axis_labels=tuple("TZYX"), scale=(5, 2, 1, 1))
    user.wait()
    layers["Segment bag"].visible = True
    for label, step in (("T", 1), ("Z", 2), ("segment", 4)):
        slide(user, label, step)
    assert user.session.picture.index == (1, 2)
    assert_array_equal(drawn(user, "Segment bag"), 5 * user.session.result.bag.mask(4))
    assert viewer.dims.nsteps[2:] == (2, 3, 48, 64)
    assert viewer.dims.rollable == (False, False, True, True, True, True)
    assert not user.session.message_is_problem


@pytest.mark.filterwarnings("error:Inconsistent units")
def test_a_volume_of_several_blocks_is_inspected_block_by_block(user, monkeypatch, tmp_path):
    monkeypatch.setattr("jsl_napari.backend.chunks._most_voxels", lambda model: 12 * 40 * 110)
    image, labels, objects = nuclei_volume(0, (12, 40, 190), radius=7)
    user.viewer.add_image(image, scale=(1, 0.5, 0.5), units="um", axis_labels=("Z", "Y", "X"))
    user.wait()
    for value, name in enumerate(("Class 1", "Class 2"), 1):
        row = (labels == value) & (np.indices(labels.shape)[1] == 20)
        user.paint(name, *np.argwhere(row)[::29])
    user.train()
    user.wait()
    add_four(user)
    inspector, layers = user.dock.inspector, user.viewer.layers
    assert len(user.session.labels.coverage.plan.chunks) > 1
    far = np.argwhere(objects == objects[6, :, 165:].max())
    voxel = tuple(far.mean(0).round().astype(int).tolist())
    user.click_image(voxel)
    window, result = user.session.labels.focused.chunk.window, user.session.result
    assert window.start[2] > 0
    assert inspector.selection.pixel == tuple(np.subtract(voxel, window.start))
    assert inspector.why.text.text().startswith(f"This voxel at Z = {voxel[0]} is Class 2")
    assert [own.class_id for own in inspector.why.strokes[:1]] == [2]
    for key in "RGUY":
        user.press(key)
    user.press("U")
    bag = layers["Segment bag"]
    assert bag.get_value(user.viewer.dims.point[:2] + tuple(voxel * bag.scale[1:]), world=True)
    assert_array_equal(
        drawn(user, "Segment bag") > 0, result.bag.mask(inspector.selection.segment)[voxel[0]]
    )
    assert user.viewer.dims.last_used == 2
    layers["Labelings"].save(str(tmp_path / "labelings.ome.tif"), "jsl-napari")
    assert_array_equal(tifffile.imread(tmp_path / "labelings.ome.tif")[0], result.tilings[0].labels)
    assert "part of the image" in user.session.message

    user.press("W")
    inspector.why.questions["Why one object?"].click()
    user.wait()
    inspector.why.ways.clicked.emit(1)
    user.wait()
    pins = user.session.project.state.marks_of(user.session.picture).edits
    assert any(pin.region.box.meets(Box.at(voxel, (1, 1, 1))) for pin in pins)
    assert inspector.why.text.text().startswith("You pinned this")
    user.choose(user.dock.volume.side, "3D view")
    user.press("Y")
    assert drawn(user, "Labelings").ndim == 3
    assert not user.session.message_is_problem
