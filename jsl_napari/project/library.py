"""The projects that one window has open: the user's own, and one for each sample."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path

from jsl_napari.files.project_file import project_folder
from jsl_napari.project.picture import Entry
from jsl_napari.project.project import Project
from jsl_napari.project.status import Status
from jsl_napari.project.storage.autosave import Autosave


class Library:
    """Each project is saved as it changes, until it is closed."""

    def __init__(self) -> None:
        self.own = Project()
        """The project that new images join."""
        self.autosaves = {self.own: Autosave(self.own)}
        self._closing: list[Future[None]] = []

    @property
    def entries(self) -> dict[Entry, Project]:
        """Every image, with its project."""
        return {entry: project for project in self.autosaves for entry in project.entries}

    @property
    def files(self) -> list[Path]:
        """The files that images were read from, which no output may replace."""
        return [path for project in self.autosaves for path in project.files]

    @property
    def busy(self) -> bool:
        """Whether anything is still being written."""
        self._closing = [closing for closing in self._closing if not closing.done()]
        return bool(self._closing) or any(own.busy for own in self.autosaves.values())

    @property
    def problem(self) -> str | None:
        """Why work is not being saved, if it is not."""
        return next((own.problem for own in self.autosaves.values() if own.problem), None)

    def opening(self, path: Path) -> Callable[[], Autosave] | None:
        """A slow call that opens the project at `path`; or None, if that is open here already."""
        folder, closing = project_folder(path), list(self._closing)
        if folder and any(folder.resolve() == own.path for own in self.autosaves.values()):
            return None

        def open_() -> Autosave:
            wait(closing)  # It may be among them.
            return Autosave.open(path)

        return open_

    def add(self, autosave: Autosave) -> None:
        """Have one more project open."""
        self.autosaves[autosave.project] = autosave

    def close(self) -> None:
        """Finish saving every project, and let other windows have them."""
        self._closing += [autosave.close() for autosave in self.autosaves.values()]
        self.autosaves = {}

    def start_over(self, autosave: Autosave) -> None:
        """Close every project, and go on with another."""
        self.close()
        self.add(autosave)
        self.own = autosave.project

    def poll(self, status: Status) -> None:
        """Pass on what saving has to tell."""
        for autosave in self.autosaves.values():
            autosave.poll()
            if autosave.notices:
                status.complain(autosave.notices.popleft())
