"""The Segment tool, before any class is trained."""

import numpy as np
from qtpy.QtCore import Qt

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import Snapshot
from jsl_napari.project.storage.preferences import read_preferences
from jsl_napari.ui.canvas.outline_layer import OUTSIDE
from jsl_napari.ui.canvas.overlays import OUTLINE

ROWS, COLUMNS = np.mgrid[:64, :96]
LEFT, RIGHT = (np.hypot(ROWS - 32, COLUMNS - x) < 13 for x in (24, 70))


def take_segment(user):
    noise = np.random.default_rng(0).normal(0, 4, LEFT.shape)
    user.viewer.add_image(150 * (LEFT | RIGHT) + noise)
    user.wait()
    user.press("S")
    return user.dock.outline


def pins(user):
    marks = user.session.project.state.marks_of(user.session.picture)
    return [edit.region.full(LEFT.shape) for edit in marks.edits]


def test_clicks_and_a_box_outline_objects_without_sam(user, monkeypatch):
    def offline():
        yield Snapshot("Loading SAM", 0, 0)
        raise JslError("SAM could not be downloaded.")

    monkeypatch.setattr("jsl_napari.project.session.sam_choice._loading", offline)
    panel = take_segment(user)
    assert not user.dock.offer.isVisible()
    user.click(panel.download)
    user.wait()
    assert "SAM could not be downloaded" in user.status
    assert read_preferences().sam

    user.click_image((32, 24))
    user.click_image((32, 33), Qt.MouseButton.RightButton)
    assert user.layer(OUTLINE).data[32, 33] == OUTSIDE
    assert not user.controller.outlining.outline.region.full(LEFT.shape)[32, 33]
    user.press("Esc")
    assert not user.layer(OUTLINE).data.any()
    assert not pins(user)

    user.click_image((32, 24))
    user.press("Return")
    user.drag((18, 56), (30, 70), (46, 84))
    assert user.controller.outlining.outline.prompt.box.shape[0] in range(27, 32)
    user.click(panel.accept)
    user.wait()
    for pinned, disc in zip(pins(user), (LEFT, RIGHT), strict=True):
        assert (pinned != disc).sum() < 0.15 * disc.sum()
    assert user.viewer.scene.camera.mouse_pan
    user.press("Ctrl+Z")
    assert len(pins(user)) == 1


def test_an_outline_that_is_accepted_early_is_pinned_once_sam_has_answered(user, sam_network):
    user.click(take_segment(user).download)
    outlining = user.controller.outlining
    user.wait()
    assert outlining.sam.ready
    for pixel in ((32, 24), (32, 70)):
        outlining.click(pixel, inside=True)
        outlining.accept(1)
    user.wait()
    for pinned, disc in zip(pins(user), (LEFT, RIGHT), strict=True):
        assert (pinned != disc).sum() < 0.15 * disc.sum()
