"""The window that `jsl` opens on a screen of 1366 x 768, for the scripts that photograph it."""

import math
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from PIL import Image
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QComboBox
from skimage.draw import line_nd

from jsl_napari.project.session import pauses
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.storage.preferences import Preferences, write_preferences
from jsl_napari.ui.canvas.overlays import STROKES
from jsl_napari.ui.contributions.launch import new_window
from jsl_napari.ui.docks.main_dock import open_dock

ROOT = Path(__file__).parents[1]
FOLDER = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs" / "images"


class Tour:
    """A context in which the window is open, and leaves no unnamed work behind."""

    def __enter__(self) -> Self:
        self._scratch = TemporaryDirectory()
        self.scratch = Path(self._scratch.name)
        os.environ["XDG_DATA_HOME"] = self._scratch.name
        write_preferences(Preferences(dinov2=False, sam=True))
        pauses.THOROUGH_PAUSE = math.inf  # Or the model would change between two pictures.
        self.viewer = new_window()
        self.dock = open_dock(self.viewer)
        self.controller = self.dock.controller
        self.settle()
        return self

    def __exit__(self, *_: object) -> None:
        self.settle()
        self.viewer.close()
        self._scratch.cleanup()

    def settle(self) -> None:
        for _ in range(2):
            QTest.qWait(200)
            while not self.dock.idle:
                QTest.qWait(100)

    def open_sample(self, name: str) -> None:
        self.viewer.open_sample("jsl-napari", name)
        self.settle()

    def paint(self, name: str, *strokes: tuple[Pixel, Pixel]) -> None:
        """Draw straight strokes of a class, each from one pixel to another."""
        self.controller.tools.choose(self.dock.session.project.classes.by_name(name))
        layer = self.controller.overlays.get(STROKES)
        for start, end in strokes:
            with layer.block_history():
                for point in zip(*line_nd(start, end, endpoint=True), strict=True):
                    layer.paint(point, layer.selected_label, refresh=False)
        layer.refresh()
        self.settle()

    def click(self, pixel: Pixel) -> None:
        self.settle()
        self.controller.clicked.emit(pixel)
        self.settle()

    def choose(self, box: QComboBox, text: str) -> None:
        self.settle()
        box.setCurrentText(text)
        box.activated.emit(box.currentIndex())

    def picture(self) -> Image.Image:
        """The whole window, as it is now."""
        return Image.fromarray(self.viewer.screenshot(canvas_only=False, flash=False))

    def photograph(self, name: str) -> None:
        """Save the image and the docks."""
        self.settle()
        self.picture().crop((272, 22, 1366, 745)).save(FOLDER / f"{name}.webp", quality=88)
