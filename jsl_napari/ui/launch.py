"""Starting napari with the docks open."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jsl_napari.backend.errors import JslError
from jsl_napari.files.folders import distinct, list_images
from jsl_napari.files.images import read_image
from jsl_napari.files.models import locate_model

if TYPE_CHECKING:
    import napari

    from jsl_napari.ui.main_dock import MainDock


def launch(paths: Sequence[Path], model: str | None, axes: str | None) -> None:
    """Open the window on the images at `paths`, or on a sample, and run until it is closed."""
    files = distinct(file for path in paths for file in list_images(path))
    if model:
        locate_model(model)
    if files:
        read_image(files[0], axes)  # A mistyped name is better told here than in a window.
    _check_window()

    import napari

    viewer = napari.Viewer(title="jsl-napari")
    open_docks(viewer, files, model, axes)
    napari.run()


def open_docks(
    viewer: "napari.Viewer", files: Sequence[Path], model: str | None, axes: str | None = None
) -> "MainDock":
    """Add the docks to `viewer`, then open `files` or the outdoor sample."""
    _, dock = viewer.window.add_plugin_dock_widget("jsl-napari")
    if files:
        dock.bench.open_files(files, axes)
    else:
        viewer.open_sample("jsl-napari", "outdoor")
        dock.bench.tick()
    if model:
        dock.session.load_model(model)
    return dock


def _check_window() -> None:
    """Say what is missing, where Qt would abort."""
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise JslError(
            "The window needs a Qt binding. Install one with: pip install PyQt6"
        ) from error
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, displays)):
        raise JslError(
            "There is no display to open a window on. jsl train, predict and evaluate need none."
        )
