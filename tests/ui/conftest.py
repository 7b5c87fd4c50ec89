"""A real window with the docks open, and a user to drive it."""

import pytest
from qtpy.QtCore import Qt

import jsl_napari as jsl
from jsl_napari.ui.overlays import STROKES


class User:
    """Clicks the docks' own controls, and waits until the window has caught up."""

    def __init__(self, viewer, qtbot, settings):
        self.viewer, self.qtbot, self._settings = viewer, qtbot, settings
        self.open_dock()

    def open_dock(self):
        _, self.dock = self.viewer.window.add_plugin_dock_widget("jsl-napari")
        self.bench, self.session = self.dock.bench, self.dock.session

    def layer(self, role):
        return self.bench.overlays.get(role)

    def wait(self):
        self.bench.tick()
        self.qtbot.waitUntil(lambda: self.dock.idle, timeout=600_000)
        self.bench.tick()

    def click(self, button):
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    def click_image(self, pixel):
        """Bring a pixel to the middle of the canvas, and click there."""
        self.viewer.scene.camera.center = self.bench.source.layer.data_to_world(pixel)
        self.click(self.viewer.window._qt_viewer.canvas.native)
        self.wait()

    def pick(self, menu, text):
        menu.aboutToShow.emit()
        next(action for action in menu.actions() if text in action.text()).trigger()
        self.wait()

    def choose(self, box, text):
        box.setCurrentIndex(box.findText(text))
        assert box.currentText() == text
        box.activated.emit(box.currentIndex())
        self.wait()

    def paint(self, title, *points):
        """Click a class in the list, and draw one stroke through `points`."""
        classes = self.dock.classes.list
        (item,) = classes.findItems(title, Qt.MatchFlag.MatchExactly)
        classes.scrollToItem(item)
        place = classes.visualItemRect(item).center()
        self.qtbot.mouseClick(classes.viewport(), Qt.MouseButton.LeftButton, pos=place)
        layer = self.viewer.layers.selection.active
        assert layer is self.layer(STROKES)
        assert layer.mode == "paint"
        with layer.block_history():
            for point in points:
                layer.paint(point, layer.selected_label)
        self.wait()

    def train(self):
        self.session.project.settings = self._settings
        self.click(self.dock.training.train)

    @property
    def status(self):
        return self.dock.training.status.text()


@pytest.fixture
def user(make_napari_viewer, qtbot, quick):
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 768)
    user = User(viewer, qtbot, jsl.Settings(**quick))
    yield user
    viewer.window.remove_dock_widget(user.dock)
