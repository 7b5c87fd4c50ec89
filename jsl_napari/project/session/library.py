"""The projects that one window has open: the user's own, and one for each sample."""

from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from pathlib import Path

from psygnal import Signal

from jsl_napari.files.project_file import project_folder
from jsl_napari.project.document.entries import Entry
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.jobs import EventQueue
from jsl_napari.project.status import Status
from jsl_napari.project.storage.autosave import Autosave


class Library:
    """Each project is saved as it changes, until it is closed."""

    rescued = Signal()  # A project that was closed has left work in the recovery folder.
    arrived = Signal()  # An open project has taken in files that came late.

    def __init__(self, events: EventQueue, status: Status) -> None:
        self._events, self._status = events, status
        self.own = ProjectDocument()
        """The project that new images join."""
        self.autosaves: dict[ProjectDocument, Autosave] = {}
        self._closing: dict[Autosave, Future[bool]] = {}
        self.may_close: Callable[[], bool] = lambda: not self.at_risk
        """Whether every project may be closed, even those at risk. A window asks the user."""
        self.add(Autosave(self.own))

    @property
    def entries(self) -> dict[Entry, ProjectDocument]:
        """Every image, with its project."""
        return {entry: project for project in self.autosaves for entry in project.entries}

    @property
    def files(self) -> list[Path]:
        """The files that images were read from, which no output may replace."""
        return [path for project in self.autosaves for path in project.files]

    @property
    def busy(self) -> bool:
        """Whether anything is still being written."""
        return bool(self._closing) or any(own.busy for own in self.autosaves.values())

    @property
    def problem(self) -> str | None:
        """Why work is not being saved, if it is not."""
        return next((own.problem for own in self.autosaves.values() if own.problem), None)

    @property
    def at_risk(self) -> list[Autosave]:
        """The open projects with work that could be written nowhere."""
        return [own for own in self.autosaves.values() if own.at_risk]

    def opening(self, path: Path) -> Callable[[], Autosave] | None:
        """A slow call that opens the project at `path`; or None, if that is open here already."""
        folder, closing = project_folder(path), list(self._closing.values())
        if folder and any(folder.resolve() == own.path for own in self.autosaves.values()):
            return None

        def open_() -> Autosave:
            wait(closing)  # It may be among them.
            return Autosave.open(path)

        return open_

    def add(self, autosave: Autosave) -> None:
        """Have one more project open."""
        self.autosaves[autosave.project] = autosave
        autosave.attach(self._events, self._status, self.arrived.emit)

    def flush(self) -> None:
        """Wait until everything has been written, or has failed to be."""
        wait(self._closing.values())
        self._finish_closing()
        wait([autosave.flush() for autosave in self.autosaves.values()])

    def close(self, discard: Collection[Autosave] = ()) -> None:
        """Finish saving every project, and let other windows have them.

        One whose last save fails everywhere is opened again, unless it is in `discard`.
        """
        for autosave in self.autosaves.values():
            closed = self._closing[autosave] = autosave.close(autosave in discard)
            self._events.when_done(closed, self._on_closed)
        self.autosaves = {}

    def start_over(self, autosave: Autosave) -> bool:
        """Close every project and go on with another, unless that would lose work unasked."""
        if not self.may_close():
            autosave.close()
            return False
        self.close(discard=self.at_risk)
        self.add(autosave)
        self.own = autosave.project
        return True

    def _on_closed(self) -> None:
        if self._finish_closing():
            self._status.complain(
                "The last project's folder could not take your latest work. "
                "It is kept under Project > Recover unnamed work."
            )
            self.rescued.emit()

    def _finish_closing(self) -> bool:
        """Take back the projects that could be saved nowhere, and say whether any was rescued."""
        ended = [own for own, closed in self._closing.items() if closed.done()]
        for autosave in ended:
            if not self._closing.pop(autosave).result():
                autosave.resume()
                self.add(autosave)
        return any(autosave.rescued for autosave in ended)
