"""Starting napari with the dock open, as `jsl view` does.

Qt and napari are imported late, so that a wrong path or a missing Qt binding gets a message.
"""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.ilastik import is_ilastik
from jsl_napari.files.axes import AmbiguousAxes
from jsl_napari.files.folders import list_images
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.model_file import locate_model
from jsl_napari.files.project_file import project_folder
from jsl_napari.project.jobs import Job

if TYPE_CHECKING:
    import napari

    from jsl_napari.ui.docks.main_dock import MainDock

_NICENESS = 5
"""Where cores are few, the window then gets three times the share of any thread at work."""
_SETTLED = 1.0
"""Seconds after which the window has been drawn, and has begun any work of its own."""
_WIDE = 1600
"""On a narrower screen, napari's layer controls stay away until a layer is clicked."""
_ELBOW_ROOM = 16
"""Screen pixels that the dock gets beyond the least that it needs."""


def launch(
    paths: Sequence[Path],
    model: str | None,
    axes: str | None,
    channels: Sequence[str] | None = None,
) -> None:
    """Open the window on a project or images, or on a sample, and run until it is closed."""
    _, files, _ = _sort_paths(paths)
    if model:
        locate_model(model)
    images = [image for path in files if not is_ilastik(path) for image in list_images(path)]
    with suppress(AmbiguousAxes):  # The window shows its guess.
        for image in images[:1]:  # A mistyped name is better told here than in a window.
            open_image(image, axes, channels)
    _check_window()

    import napari

    session = open_in(new_window(), paths, model, axes, channels).session
    session.events.call_later(_SETTLED, session.compile_ahead)
    napari.run()


def new_window() -> "napari.Viewer":
    """A viewer with the dock, which fills the screen and gives most of it to the image.

    This changes the whole process, so it is never for a plugin's.
    """
    import napari
    import onnx  # noqa: F401 (it holds the GIL for 0.4 s, which would later stall the window)
    from qtpy.QtCore import Qt
    from qtpy.QtWidgets import QAbstractItemView

    from jsl_napari.ui.docks.main_dock import open_dock
    from jsl_napari.ui.napari_compat import hide_notice_of_hidden_units, hide_qt5_notice, side_docks

    hide_qt5_notice()
    viewer = napari.Viewer(title="jsl-napari")
    hide_notice_of_hidden_units(viewer)
    dock = open_dock(viewer).parent()
    _tune_interpreter()
    window, (controls, layers) = dock.window(), side_docks(viewer)
    window.setGeometry(window.screen().availableGeometry())  # In case nothing maximises it.
    window.showMaximized()
    if window.width() < _WIDE:  # They come back below the list, so that it stays under the mouse.
        window.splitDockWidget(layers, controls, Qt.Orientation.Vertical)
        controls.hide()
        layers.findChild(QAbstractItemView).clicked.connect(controls.show)
    widths = [dock.minimumSizeHint().width() + _ELBOW_ROOM, 1]
    window.resizeDocks([dock, layers], widths, Qt.Orientation.Horizontal)
    return viewer


def open_in(
    viewer: "napari.Viewer",
    paths: Sequence[Path],
    model: str | None = None,
    axes: str | None = None,
    channels: Sequence[str] | None = None,
) -> "MainDock":
    """Add the dock to `viewer`, and open a project, images and a model; or else a sample."""
    from jsl_napari.ui.docks.main_dock import open_dock

    project, images, model_file = _sort_paths(paths)
    dock = open_dock(viewer)
    opener = dock.controller.opener
    if project:
        opener.open_project(project)
    if images:
        opener.add_images(images, axes, channels or ())
    if not paths:
        viewer.open_sample("jsl-napari", "cells")
        dock.controller.tick()
    if model or model_file:
        opener.load_model(model or model_file)
    return dock


def _sort_paths(paths: Sequence[Path]) -> tuple[Path | None, list[Path], Path | None]:
    """The project among `paths`, the images and their folders, and the model."""
    projects = [folder for path in paths if (folder := project_folder(path))]
    models = [path for path in paths if path.suffix == ".jsl" and path.is_file()]
    if len(projects) > 1 or len(models) > 1:
        raise JslError("A window opens one project and one model at a time.")
    images = [path for path in paths if not project_folder(path) and path not in models]
    return next(iter(projects), None), images, next(iter(models), None)


def _tune_interpreter() -> None:
    """Spare the window stalls. This is only for a process that is ours, never for a plugin's."""
    # Each OpenGL call of a frame waits this many seconds for the GIL while a job is busy.
    sys.setswitchinterval(0.0005)
    Job.niceness = _NICENESS
    # napari collects all garbage whenever a layer is removed. What exists by now is here to stay.
    gc.freeze()


def _check_window() -> None:
    """Refuse to start without a Qt binding or a display, where Qt would abort the process."""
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
