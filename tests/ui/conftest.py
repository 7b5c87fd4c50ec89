"""A real window with the dock open, and a user to drive it."""

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QKeySequence, QMouseEvent
from qtpy.QtWidgets import QApplication, QShortcut

import jsl_napari as jsl
from jsl_napari.ui.canvas.overlays import STROKES

LEFT, NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton


class User:
    """Works the dock's own controls and the canvas, and waits until the window has caught up."""

    def __init__(self, viewer, qtbot, settings):
        self.viewer, self.qtbot, self._settings = viewer, qtbot, settings
        self.canvas = viewer.window._qt_viewer.canvas.native
        self.open_dock()

    def open_dock(self):
        """As a script does, which gives the dock another name than the Plugins menu does."""
        _, self.dock = self.viewer.window.add_plugin_dock_widget("jsl-napari")
        self.controller, self.session = self.dock.controller, self.dock.session

    def layer(self, role):
        return self.controller.overlays.get(role)

    def wait(self):
        self.controller.tick()
        self.qtbot.waitUntil(lambda: self.dock.idle, timeout=600_000)
        self.controller.tick()

    def click(self, button):
        self.qtbot.mouseClick(button, LEFT, pos=QPoint(8, button.height() // 2))

    def press(self, *keys):
        """Fire the one shortcut for each key. Without a window manager no window gets real keys."""
        self.controller.tick()
        shortcuts = self.dock.window().findChildren(QShortcut)
        for key in keys:
            (shortcut,) = (s for s in shortcuts if s.key() == QKeySequence(key) and s.isEnabled())
            shortcut.activated.emit()
        self.wait()

    def hover(self, pixel):
        """Bring a pixel to the middle of the canvas, and the cursor there."""
        self._mouse(QEvent.Type.MouseMove, self._centre_on(pixel), NONE, NONE)
        self.wait()

    def click_image(self, pixel, button=LEFT):
        self.drag(pixel, button=button)

    def drag(self, start, *pixels, button=LEFT):
        """Press on one pixel, move through the others, and let go."""
        place = self._centre_on(start)
        self._mouse(QEvent.Type.MouseButtonPress, place, button, button)
        camera, middle = self.viewer.scene.camera, self.viewer.scene.camera.center
        for pixel in pixels:
            self.controller.camera.centre_on(pixel)
            down, right = np.subtract(camera.center, middle)[-2:] * camera.zoom
            camera.center = middle
            place = self.canvas.rect().center() + QPoint(round(right), round(down))
            self._mouse(QEvent.Type.MouseMove, place, NONE, button)
        self._mouse(QEvent.Type.MouseButtonRelease, place, button, NONE)
        self.wait()

    def pick(self, menu, *texts):
        """Open a menu, and go through its submenus to an entry."""
        menu.aboutToShow.emit()
        for text in texts:
            action = next(action for action in menu.actions() if text in action.text())
            menu = action.menu()
        assert action.isEnabled()
        action.trigger()
        self.wait()

    def choose(self, box, text):
        box.setCurrentIndex(box.findText(text))
        assert box.currentText() == text
        box.activated.emit(box.currentIndex())
        self.wait()

    def choose_class(self, title):
        classes = self.dock.classes.list
        (item,) = classes.findItems(title, Qt.MatchFlag.MatchExactly)
        self._click_item(classes, item)

    def choose_image(self, name):
        images = self.dock.images.list
        (item,) = images.findItems(name, Qt.MatchFlag.MatchExactly)
        self._click_item(images, item)
        self.wait()

    def paint(self, title, *points):
        """Take the brush and a class, and draw one stroke that covers `points`."""
        self.press("P")
        self.choose_class(title)
        layer = self.viewer.layers.selection.active
        assert layer is self.layer(STROKES)
        assert layer.mode == "paint"
        with layer.block_history():
            for point in points:
                layer.paint(point, layer.selected_label)
        self.wait()

    def hurry(self):
        """Make the project's trainings quick."""
        self.session.project.configure(self._settings, self.session.project.channels)

    def train(self):
        self.hurry()
        self.click(self.dock.training.train)

    @property
    def status(self):
        return self.dock.training.status.text().replace("\u200b", "")

    @property
    def images(self):
        """The state that the list shows beside each image's name."""
        rows = self.dock.images.list
        items = map(rows.topLevelItem, range(rows.topLevelItemCount()))
        return {item.text(0): item.text(1) for item in items}

    def _click_item(self, view, item):
        view.scrollToItem(item)
        self.qtbot.mouseClick(view.viewport(), LEFT, pos=view.visualItemRect(item).center())

    def _centre_on(self, pixel):
        self.controller.camera.centre_on(pixel)
        self.wait()
        return self.canvas.rect().center()

    def _mouse(self, kind, place, button, held):
        spot, plain = QPointF(place), Qt.KeyboardModifier.NoModifier
        QApplication.sendEvent(self.canvas, QMouseEvent(kind, spot, spot, button, held, plain))
        self.qtbot.wait(25)  # vispy and napari both thin out moves.


@pytest.fixture
def user(make_napari_viewer, qtbot, quick, tmp_path, monkeypatch):
    """Live mode is off, and unnamed work goes to the test's folder."""
    monkeypatch.setattr(
        "jsl_napari.project.storage.recovery.user_data_path", lambda *_, **__: tmp_path
    )
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 768)
    user = User(viewer, qtbot, jsl.Settings(**quick))
    user.dock.training.live.setChecked(False)
    yield user
    viewer.window.remove_dock_widget(user.dock)
    user.controller.close()
