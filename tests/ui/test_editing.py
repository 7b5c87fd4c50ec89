"""Segment edits and the queue, in a real window."""

import numpy as np
from numpy.testing import assert_array_equal

from jsl_napari.ui.overlays import BAG, DOUBT, LABELING, LABELS, MARKER, OBJECTS, PINS, STROKES


def test_segment_edits_are_obeyed_undone_and_learned(user, scene, model_file):
    image, truth = scene(9)
    user.viewer.add_image(image)
    user.session.load_model(model_file)
    user.wait()
    tabs, first = user.dock.results, user.session.result
    row, column = np.argwhere(truth == 300).mean(0).round().astype(int)
    left, right = (row, column - 4), (row, column + 4)

    def press(button):
        user.click(button)
        user.wait()

    press(tabs.labels.split)
    assert user.layer(OBJECTS).visible
    user.click_image((row - 12, column))
    user.click_image((row + 12, column))
    assert user.session.result.evidence is first.evidence
    objects = user.layer(OBJECTS).data
    assert 0 != objects[left] != objects[right] != 0
    press(tabs.labels.merge)
    user.click_image(left)
    user.click_image(right)
    assert user.layer(OBJECTS).data[left] == user.layer(OBJECTS).data[right]
    user.click_image(left)
    user.click_image(right)
    assert "two different objects" in user.status
    while user.dock.classes.undo.isEnabled():
        press(user.dock.classes.undo)
    assert_array_equal(user.layer(OBJECTS).data, first.instances)
    assert not user.layer(PINS).data.any()

    tabs.tabs.setCurrentWidget(tabs.bag)
    banned = user.layer(BAG).data > 0
    press(tabs.bag.ban)
    bag = user.session.result.bag
    assert not any(np.array_equal(bag.mask(i), banned) for i in range(len(bag)))
    press(user.dock.classes.undo)

    user.paint("ball", (row, column))
    tabs.tabs.setCurrentWidget(tabs.bag)
    user.click_image((row, column))
    mask = user.layer(BAG).data > 0
    user.pick(tabs.bag.pin.menu(), "grass")
    assert (user.layer(LABELS).data[mask] == 2).all()
    assert not user.layer(STROKES).data[mask].any()
    user.train()
    user.wait()
    assert (user.layer(LABELS).data[mask] == 2).all()
    assert (user.session.project.model.predict(image).labels[mask] == 2).mean() > 0.5
    press(user.dock.classes.undo)
    assert user.layer(LABELS).data[row, column] == 300

    mask, labels = user.layer(BAG).data > 0, user.layer(LABELS).data
    press(tabs.bag.accept)
    assert (user.layer(LABELS).data[mask] == np.bincount(labels[mask]).argmax()).all()
    press(user.dock.classes.undo)
    tabs.tabs.setCurrentWidget(tabs.tilings)
    press(tabs.tilings.stepper.forward)
    accepted = user.layer(LABELING).data
    press(tabs.tilings.accept)
    assert_array_equal(user.layer(LABELS).data, accepted)
    tabs.show_labels()
    press(tabs.labels.accept)
    assert_array_equal(user.layer(LABELS).data, accepted)


def test_next_goes_to_the_doubtful_image(user, scene, model_file):
    murky = scene(3, (96, 128))[0] // 4 + 96
    doubtful = user.viewer.add_image(murky, scale=(3, 3), translate=(7, -3))
    user.viewer.add_image(scene(0)[0])
    user.session.load_model(model_file)
    user.wait()
    user.click(user.dock.results.labels.accept)
    user.wait()
    seen = []
    for _ in range(2):
        user.click(user.dock.classes.next)
        user.wait()
        assert user.bench.source.layer is doubtful
        (spot,) = user.layer(MARKER).data
        camera = user.viewer.scene.camera
        off_centre = np.subtract(camera.center[-2:], doubtful.data_to_world(spot)) * camera.zoom
        assert (np.abs(off_centre) < np.divide(user.viewer.canvas.size, 2)).all()
        seen.append(tuple(spot))
    assert seen[0] != seen[1]

    user.dock.results.labels.doubt.setChecked(True)
    user.wait()
    assert user.layer(DOUBT).visible
    assert_array_equal(user.layer(DOUBT).data, user.session.result.uncertainty)

    user.choose(user.dock.inputs.models, "New, from my strokes")
    user.dock.training.pretrained.click()
    assert user.session.project.settings.features == "dinov2"
