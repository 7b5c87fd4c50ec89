"""Keeping a project and its folder in step.

Each change is saved on a thread that finishes even if the program is ending. In the other
direction, files that arrive late and versions saved elsewhere are taken in, as happens in a folder
that is being synced.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from jsl_napari.backend.core.errors import JslError, explain
from jsl_napari.files.project_file import DOCUMENT, project_folder
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.jobs import EventQueue
from jsl_napari.project.status import Status
from jsl_napari.project.storage.arrivals import Arrivals, FileWatcher, become
from jsl_napari.project.storage.folder import Contents, Folder, NotOurs
from jsl_napari.project.storage.last_view import LastView, read_last_view, write_last_view
from jsl_napari.project.storage.reading import Stored, read_document, read_project
from jsl_napari.project.storage.recovery import new_folder, recovery_folder

_RETRY = 2.0
"""Seconds between two tries of a save that fails: a compromise with the load on its disk."""
_LOOK = 1.0
"""Seconds between two looks for files that have arrived. Each costs a few file accesses."""
_STILL = 2.0
"""Seconds for which the view must stay the same before it is written."""
_COPY = "Your work goes on in an unnamed copy. Use Project > Save as to keep it."

_Newer = tuple[Stored, bytes | None]
"""A version of the project that was saved elsewhere, and the bytes of its document."""


class _Window(NamedTuple):
    """Where an open project's timers run, where its messages go, and whom to tell of new files."""

    events: EventQueue
    status: Status
    arrived: Callable[[], object]


class Autosave:
    """Keeps `project` in a folder. Without one, it goes to the recovery folder at the first mark.

    So does work that its own folder cannot take, for as long as that lasts. The folders are touched
    only on the saving thread, and the project only on the thread that calls the methods.
    """

    def __init__(self, project: ProjectDocument, folder: Folder | None = None) -> None:
        self.project = project
        self.notices: deque[str] = deque()
        """What the user is to be told."""
        self.problem: str | None = None
        """Why the last save failed."""
        self.at_risk = False
        """Whether some of the user's work could be written nowhere."""
        self.rescued = False
        """Whether closing left work in the recovery folder that its own folder could not take."""
        self.last_view: LastView | None = None
        """Where the user is, or left off."""
        self._view_written: tuple[LastView, Folder] | None = None
        self._folder, self._recovery = folder, recovery_folder()
        self._spare: Folder | None = None  # In the recovery folder, while `_folder` fails.
        self._spared: Contents | None = None
        self._thread = ThreadPoolExecutor(1, "jsl-autosave")
        self._last: Future[None] = self._thread.submit(lambda: None)
        self._latest = Contents.of(project)
        self._written: Contents | None = self._latest  # None once the folder has been lost.
        self._window: _Window | None = None
        # A share that does not answer must not hold up saving, so looking has its own thread.
        self._watch, self._watcher = FileWatcher(), ThreadPoolExecutor(1, "jsl-arrivals")
        self._arrivals: Future[Arrivals] | None = None
        self._newer: Future[_Newer | None] | None = None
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
            folder.follow(stored)
        autosave = cls(stored.project, folder)
        autosave.notices += [*stored.notices, *notices]
        autosave.last_view = read_last_view(stored.folder)
        return autosave

    @property
    def path(self) -> Path | None:
        """The project's folder, if the user has named one."""
        folder = self._folder
        return None if folder is None or folder.path.parent == self._recovery else folder.path

    @property
    def kept(self) -> bool:
        """Whether the project is on the disk."""
        return self._folder is not None

    @property
    def busy(self) -> bool:
        """Whether a change is still to be written."""
        return not self._last.done()

    def attach(self, events: EventQueue, status: Status, arrived: Callable[[], object]) -> None:
        """Until `close`: retry failed saves, look for files, and tell `status` what happens.

        `arrived` is called whenever the project has taken in files.
        """
        self._window = _Window(events, status, arrived)
        events.post(self._report)
        events.call_later(_LOOK, self._look)

    def note_view(self, view: LastView) -> None:
        """Note where the user is. That is written once they stay there, and on closing."""
        if view != self.last_view and self._window is not None:
            self.last_view = view
            self._window.events.call_later(_STILL, self._keep_view)

    def flush(self) -> Future[None]:
        """Write what has not been written. Afterwards, `at_risk` is up to date."""
        self._last = self._reported(self._thread.submit(self._save))
        return self._last

    def save_as(self, path: Path) -> Future[None]:
        """Save into a new folder from now on. An unnamed project moves; a named one is copied."""
        self._latest = Contents.of(self.project)
        return self._thread.submit(self._move, path, self._latest)

    def close(self, discard: bool = False) -> Future[bool]:
        """Write what is left, and let go of the folder.

        If the work can be written nowhere, and is not to be discarded, the future gives False.
        Then `resume` goes on trying.
        """
        self.project.changed.disconnect(self._ask)
        if self._window is not None:
            for timer in (self._look, self._retry, self._keep_view):
                self._window.events.cancel(timer)
            self._window = None
        return self._thread.submit(self._close, discard)

    def resume(self) -> None:
        """Follow the project again, after `close` has failed."""
        self.project.changed.connect(self._ask)

    def _ask(self) -> None:
        self._latest = Contents.of(self.project)
        self.flush()

    def _keep_view(self) -> None:
        self._thread.submit(self._write_view)

    def _is_edited(self, contents: Contents) -> bool:
        """Whether `contents` has work of the user's that is not in the project's folder."""
        written = self._written
        return written is None or contents.work != written.work

    def _reported(self, future: Future[Any]) -> Future[Any]:
        """Have `_report` called once `future` has ended."""
        if self._window is not None:
            self._window.events.when_done(future, self._report)
        return future

    def _report(self) -> None:
        """Act on what the threads have done: plan a retry, take in files, and tell the user."""
        if self._window is None:
            return
        (events, status, arrived), news = self._window, None
        if self.problem is not None and not events.is_pending(self._retry):
            events.call_later(_RETRY, self._retry)
        with status.reporting():
            news = None if self.busy else self._adopt() or self._deliver()
        if news:
            status.say(news)
        while self.notices:
            status.complain(self.notices.popleft())
        if news:
            arrived()

    def _retry(self) -> None:
        if self.problem is not None and not self.busy:
            self.flush()

    def _look(self) -> None:
        """Start looking for a newer version and for missing files, unless that is under way."""
        if self._window is not None:
            self._window.events.call_later(_LOOK, self._look)
        if self._newer is None and self.path is not None:
            self._newer = self._reported(self._thread.submit(self._read_newer))
        unread, missing = self.project.unread, [e for e in self.project.entries if e.missing]
        if self._arrivals is None and (unread or missing):
            self._arrivals = self._reported(self._watcher.submit(self._watch.look, unread, missing))

    def _deliver(self) -> str | None:
        """Take in the parts and images that have been found, if any, and say so."""
        if (looking := self._arrivals) is None or not looking.done():
            return None
        self._arrivals = None
        if not ((arrivals := looking.result()).parts or arrivals.images):
            return None
        if (folder := self._folder) is not None:
            here = (u for u in arrivals.parts if u.path.parents[1].resolve() == folder.path)
            self._thread.submit(folder.note, {u.name: arrivals.parts[u] for u in here})
        with self._from_the_disk():
            return next(iter(arrivals.deliver(self.project)), None)

    def _adopt(self) -> str | None:
        """Go on from the newer version that has been read, if there is one, and say so."""
        if (reading := self._newer) is None or not reading.done():
            return None
        self._newer, folder = None, self._folder
        if (newer := reading.result()) is None or self._is_edited(self._latest):
            return None
        stored, document = newer
        if folder is None or folder.path != stored.folder:
            return None
        self.notices += stored.notices
        self._thread.submit(folder.follow, stored, document)
        with self._from_the_disk():
            become(self.project, stored.project)
        return "The project has been changed elsewhere. This is its latest version."

    @contextmanager
    def _from_the_disk(self) -> Iterator[None]:
        """What the project takes in here is no work of the user's, and need not be written back."""
        saved = self._latest is self._written
        self.project.changed.disconnect(self._ask)
        try:
            yield
        finally:
            self.project.changed.connect(self._ask)
            if saved:
                self._latest = self._written = Contents.of(self.project)
            else:
                self._ask()

    # The rest runs on the saving thread.

    def _save(self) -> None:
        contents, written = self._latest, self._written
        same_marks = written is not None and contents.state.marks == written.state.marks
        if contents is not written and not (self._folder is None and same_marks):
            try:
                self._write(contents)
            except Exception as error:
                return self._rescue(contents, explain(error))
        self._note_saved(contents)

    def _write(self, contents: Contents) -> None:
        edited = self._is_edited(contents)
        if self._folder is not None:
            try:
                return self._folder.write(contents if self.path else contents.essentials(), edited)
            except NotOurs as error:
                if not edited:  # Nothing is lost, and what has come may be a newer version.
                    return None
                self._leave(str(error))
        self._folder = new_folder()
        self._folder.write(contents.essentials())

    def _write_view(self) -> None:
        view, folder = self.last_view, self._folder
        if view and folder and (view, folder) != self._view_written and not folder.changed:
            write_last_view(view, folder.path)
            self._view_written = view, folder

    def _leave(self, reason: str) -> None:
        """Leave the folder as it is. The next save makes a copy of what this window has."""
        if self._folder is not None:
            self._folder.give_up()
        self.notices.append(f"{reason} {_COPY}")
        self._folder = self._written = None

    def _rescue(self, contents: Contents, cause: str) -> None:
        """Put the work that a named folder has refused in the recovery folder."""
        unsaved = self._is_edited(contents)
        if unsaved and self.path is not None and contents is not self._spared:
            with suppress(Exception):
                self._spare = self._spare or new_folder()
                self._spare.write(contents.essentials())
                self._spared = contents
        spared = contents is self._spared
        self.at_risk = unsaved and not spared and contents.has_marks
        where = " in its project, only in the recovery folder" * spared
        self.problem = f"Your work is NOT being saved{where}. {cause}"

    def _note_saved(self, contents: Contents) -> None:
        self._written, self.problem, self.at_risk = contents, None, False
        self._write_view()
        if self._spare is not None:
            self._spare.delete()
            self._spare = self._spared = None

    def _read_newer(self) -> _Newer | None:
        """The project as another machine has saved it, if that holds all the work that we have."""
        if (folder := self._folder) is None or not folder.changed:
            return None
        with suppress(JslError, OSError):  # It may be half way here.
            document, stored = folder.document(), read_project(folder.path)
            if folder.is_within(stored.record):
                return stored, document
            self._leave(f"{folder.path.name} has been changed elsewhere, without the work here.")
            self._save()
        return None

    def _move(self, path: Path, contents: Contents) -> None:
        if path.resolve() == self.path and self.problem is None:
            return
        if path.is_file() or (path / DOCUMENT).exists():
            raise JslError(f"{path} is there already. Choose another name, or open it.")
        folder = Folder(path)
        try:
            folder.write(contents)
        except JslError:
            folder.close()
            raise
        self._release(keep=self.path is not None or bool(contents.unread))
        self._folder = folder
        self._note_saved(contents)

    def _close(self, discard: bool) -> bool:
        named = self.path is not None
        if (folder := self._folder) is not None and folder.edited and self._is_overwritten(folder):
            self._leave(f"{folder.path.name} has been moved, or changed by another program.")
        self._save()
        if self.at_risk and not discard:
            return False
        has_marks, moved = self._latest.has_marks, named and self.path is None
        self.rescued = has_marks and (self._spared is not None or (moved and not self.at_risk))
        if self._spare is not None:
            (self._spare.close if self.rescued else self._spare.delete)()
        self._release(keep=self.path is not None or has_marks)
        self._thread.shutdown(wait=False)
        self._watcher.shutdown(wait=False)
        return True

    @staticmethod
    def _is_overwritten(folder: Folder) -> bool:
        """Whether the work that was saved in `folder` is no longer there."""
        with suppress(JslError):
            return folder.changed and not folder.is_within(read_document(folder.path))
        return True

    def _release(self, keep: bool) -> None:
        if self._folder is not None:
            (self._folder.close if keep else self._folder.delete)()
