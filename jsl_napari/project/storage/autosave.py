"""Saving a project after each change, on a thread that finishes even if the program is ending."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from jsl_napari.backend.errors import JslError
from jsl_napari.files.project_file import DOCUMENT, project_folder
from jsl_napari.project.jobs import explain
from jsl_napari.project.project import Project
from jsl_napari.project.storage.folder import Contents, Folder, NotOurs
from jsl_napari.project.storage.reading import read_project
from jsl_napari.project.storage.shelf import new_folder, shelf

_RETRY = 2.0
_COPY = "Your work goes on in an unnamed copy. Use Project > Save as to keep it."


class Autosave:
    """Keeps `project` in a folder. Without one, it takes a place on the shelf at the first mark."""

    def __init__(self, project: Project, folder: Folder | None = None) -> None:
        self.project = project
        self.notices: deque[str] = deque()
        """What the user is to be told."""
        self.problem: str | None = None
        """Why the last save failed."""
        self._folder, self._shelf = folder, shelf()
        self._thread = ThreadPoolExecutor(1, "jsl-autosave")
        self._last: Future[None] = self._thread.submit(lambda: None)
        self._latest = self._written = Contents.of(project)
        self._first_marks: object = project.state.marks
        self._asked_at = 0.0
        project.changed.connect(self._ask)

    @classmethod
    def open(cls, path: Path) -> "Autosave":
        """Read a project, and hold its folder. If that cannot be had, work goes on in a copy."""
        folder, notices = None, []
        try:
            folder = Folder(found) if (found := project_folder(path)) else None
        except NotOurs as error:
            notices.append(f"{error} {_COPY}")
        try:
            stored = read_project(path)
        except JslError:
            if folder is not None:
                folder.close()
            raise
        if folder is not None:
            folder.note(stored.parts)
        autosave = cls(stored.project, folder)
        autosave.notices += [*stored.problems, *notices]
        return autosave

    @property
    def path(self) -> Path | None:
        """The project's folder, if the user has named one."""
        folder = self._folder
        return None if folder is None or folder.path.parent == self._shelf else folder.path

    @property
    def kept(self) -> bool:
        """Whether the project is on the disk."""
        return self._folder is not None

    @property
    def busy(self) -> bool:
        """Whether a change is still to be written."""
        return not self._last.done()

    def poll(self) -> None:
        """Try again, now and then, after a save that failed."""
        if self.problem is not None and time.monotonic() - self._asked_at > _RETRY:
            self._ask()

    def save_as(self, path: Path) -> Future[None]:
        """Save into a new folder from now on. An unnamed project moves; a named one is copied."""
        return self._thread.submit(self._move, path, Contents.of(self.project))

    def close(self) -> Future[None]:
        """Write what is left, and let go of the folder."""
        self.project.changed.disconnect(self._ask)
        closed = self._thread.submit(self._close)
        self._thread.shutdown(wait=False)
        return closed

    def _ask(self) -> None:
        self._latest, self._asked_at = Contents.of(self.project), time.monotonic()
        self._last = self._thread.submit(self._save)

    def _save(self) -> None:
        contents = self._latest
        untouched = self._folder is None and contents.state.marks == self._first_marks
        if contents is self._written or untouched:
            return
        try:
            self._write(contents)
            self._written, self.problem = contents, None
        except Exception as error:
            self.problem = f"Your work is NOT being saved. {explain(error)}"

    def _write(self, contents: Contents) -> None:
        if self._folder is not None:
            try:
                return self._folder.write(contents if self.path else contents.essentials())
            except NotOurs as error:
                self.notices.append(f"{error} {_COPY}")
                self._folder.close()
                self._folder, self._first_marks = None, None
        self._folder = new_folder()
        self._folder.write(contents.essentials())

    def _move(self, path: Path, contents: Contents) -> None:
        if path.resolve() == self.path:
            return
        if path.is_file() or (path / DOCUMENT).exists():
            raise JslError(f"{path} is there already. Choose another name, or open it.")
        folder = Folder(path)
        try:
            folder.write(contents)
        except JslError:
            folder.close()
            raise
        self._release(keep=self.path is not None)
        self._folder, self._written, self.problem = folder, contents, None

    def _close(self) -> None:
        self._save()
        self._release(keep=self.path is not None or bool(self._latest.state.marks))

    def _release(self, keep: bool) -> None:
        if self._folder is not None:
            (self._folder.close if keep else self._folder.delete)()
