"""Starting napari with the dock open."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jsl_napari.backend.errors import JslError
from jsl_napari.files.axes import AmbiguousAxes
from jsl_napari.files.folders import list_images
from jsl_napari.files.images import open_image
from jsl_napari.files.models import locate_model
from jsl_napari.files.project_file import project_folder

if TYPE_CHECKING:
    import napari

    from jsl_napari.ui.main_dock import MainDock


def launch(
    paths: Sequence[Path],
    model: str | None,
    axes: str | None,
    channels: Sequence[str] | None = None,
) -> None:
    """Open the window on a project or images, or on a sample, and run until it is closed."""
    _, files, _ = _sorted(paths)
    if model:
        locate_model(model)
    images = [image for path in files for image in list_images(path)]
    with suppress(AmbiguousAxes):  # The window shows its guess.
        for image in images[:1]:  # A mistyped name is better told here than in a window.
            open_image(image, axes, channels)
    _check_window()

    import napari

    viewer = napari.Viewer(title="jsl-napari")
    open_in(viewer, paths, model, axes, channels)
    napari.run()


def open_in(
    viewer: "napari.Viewer",
    paths: Sequence[Path],
    model: str | None = None,
    axes: str | None = None,
    channels: Sequence[str] | None = None,
) -> "MainDock":
    """Add the dock to `viewer`, and open a project, images and a model; or else a sample."""
    from jsl_napari.ui.main_dock import open_dock  # Only now is Qt known to be there.

    project, images, model_file = _sorted(paths)
    dock = open_dock(viewer)
    opener = dock.bench.opener
    if project:
        opener.open_project(project)
    if images:
        opener.add_images(images, axes, channels or ())
    if not paths:
        viewer.open_sample("jsl-napari", "outdoor")
        dock.bench.tick()
    if model or model_file:
        opener.load_model(model or model_file)
    return dock


def _sorted(paths: Sequence[Path]) -> tuple[Path | None, list[Path], Path | None]:
    """The project among `paths`, the images and their folders, and the model."""
    projects = [folder for path in paths if (folder := project_folder(path))]
    models = [path for path in paths if path.suffix == ".jsl" and path.is_file()]
    if len(projects) > 1 or len(models) > 1:
        raise JslError("A window opens one project and one model at a time.")
    images = [path for path in paths if not project_folder(path) and path not in models]
    return next(iter(projects), None), images, next(iter(models), None)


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
