"""Asking the user before work is closed that could be written nowhere."""

from pathlib import Path

from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QFileDialog, QMainWindow, QWidget

from jsl_napari.backend.errors import JslError
from jsl_napari.project.library import Library
from jsl_napari.project.project import Project
from jsl_napari.ui.controls import ask


class CloseGuard(QObject):
    """It belongs to napari's window, so it goes on asking after the dock has been closed."""

    def __init__(self, window: QMainWindow, library: Library) -> None:
        super().__init__(window)
        self._library = library
        library.may_close = self._may_close
        window.installEventFilter(self)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close:
            return False
        self._library.flush()
        if self._may_close():
            return False
        event.ignore()
        return True

    def _may_close(self) -> bool:
        window = self.parent()
        for autosave in self._library.at_risk:
            autosave.flush().result()  # There may be room by now.
            problem = autosave.problem
            while autosave.at_risk:
                question = f"{problem}\n\nYour latest strokes are lost unless they go elsewhere."
                answer = ask(window, "Unsaved work", question, "Cancel", "Save as…", "Lose them")
                if answer == "Cancel":
                    return False
                if answer == "Lose them":
                    break
                if path := choose_project_folder(window, autosave.project):
                    try:
                        autosave.save_as(path).result()
                    except JslError as error:
                        problem = str(error)
        return True


def choose_project_folder(parent: QWidget, project: Project) -> Path | None:
    """Ask for the name of a new folder to save `project` in."""
    start = project.home / "labelling project"
    path, _ = QFileDialog.getSaveFileName(parent, "Name the project's folder", str(start))
    return Path(path) if path else None
