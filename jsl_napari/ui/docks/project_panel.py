"""The project's name and menu, and the questions that keep its work from being lost."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QFileDialog, QMainWindow, QMenu, QWidget
from superqt import QElidingLabel

from jsl_napari.backend.core.errors import JslError, counted
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.unread import Unread
from jsl_napari.project.session.library import Library
from jsl_napari.project.storage.folder import Folder
from jsl_napari.project.storage.recovery import Unnamed, left_behind
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.controls import (
    add_action,
    ask,
    button,
    menu_button,
    paragraph,
    tooltip,
    wrappable,
)
from jsl_napari.ui.docks.notices import Question
from jsl_napari.ui.panel import Panel

_PROBLEMS_LISTED = 5
"""The most unreadable files that a tooltip or a question names, so that it fits the screen."""
_SYNCING_NOTE = "Files that are still syncing are used when they come."
_DO_WITHOUT_NOTE = "If you do without, the project no longer looks for them. No file is deleted."


class ProjectPanel(Panel):
    """Says where the work is kept. The dock shows its `recovery` and `loss` among the notices."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.menu = menu_button("Project", "Start, open or name a project", self._fill)
        self.menu.setMinimumWidth(self.menu.sizeHint().width() + 10)
        self.name = QElidingLabel()
        self.name.setTextFormat(Qt.TextFormat.PlainText)
        self.name.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.add_row(self.menu, self.name, stretch=1)
        self.recovery, self.loss = RecoveryOffer(controller), LossNotice(controller)
        self.listen(controller.ticked, self._show_state)

    def showEvent(self, event: QEvent) -> None:
        window = self.window()
        window = window.parent() or window  # A dock that floats is a window of its own.
        if isinstance(window, QMainWindow) and window.findChild(CloseGuard) is None:
            CloseGuard(window, self.session.library)

    def _show_state(self) -> None:
        project = self.session.project
        if (autosave := self.session.library.autosaves.get(project)) is None:
            return
        path = autosave.path
        state = "NOT saved" if autosave.problem else "saved" if autosave.kept else ""
        text = ", ".join(filter(None, [path.name if path else "No name yet", state]))
        if text != self.name.text():
            self.name.setText(text)
            where = f"in {path}" if path else "even before the project has a name"
            self.name.setToolTip(tooltip(f"Each change is saved at once, {where}."))

    def _fill(self, menu: QMenu) -> None:
        add_action(menu, "New", self.controller.opener.new_project)
        add_action(menu, "Open…", self._open)
        add_action(menu, "Save as…", self._save_as, tip="Name the project, or copy it")
        if unnamed := left_behind():
            menu.addSeparator()
            for title, action in (("Recover", self.recovery.recover), ("Discard", self._discard)):
                submenu = menu.addMenu(f"{title} unnamed work")
                for work in unnamed:
                    add_action(submenu, work.title, partial(action, work))

    def _open(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Open a project's folder"):
            self.controller.opener.open_project(Path(path))

    def _save_as(self) -> None:
        if path := choose_project_folder(self, self.session.project):
            self.controller.opener.save_as(path)

    def _discard(self, work: Unnamed) -> None:
        question = f"Delete the strokes on {work.title}? This cannot be undone."
        if ask(self, "Discard unnamed work", question, "Keep", "Delete") == "Delete":
            self.recovery.want(False)
            self.session.with_file("Deleting", lambda: Folder(work.folder).delete(), bool)


class RecoveryOffer(Question):
    """Offers the latest work that was left without a name, until the user begins other work."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.text = paragraph()
        self.accept = button("Recover", "Go on with that work", lambda: self.recover(self._left[0]))
        later = button("Not now", "It stays under Project > Recover", lambda: self.want(False))
        self.column.addWidget(self.text)
        self.add_row(self.accept, later, equal=True)
        self._left: list[Unnamed] = []
        self._look()
        self.listen(self.session.library.rescued, self._look)
        self.listen(self.session.changed, self._give_way)

    def recover(self, work: Unnamed) -> None:
        """Open some of that work."""
        self.want(False)
        self.controller.opener.open_project(work.folder)

    def _look(self) -> None:
        self.fetch(left_behind, self._offer)

    def _offer(self, left: list[Unnamed]) -> None:
        self._left = left
        if left:
            self.text.setText(wrappable(f"You left work without a name: {left[0].title}"))
        self.want(bool(left))
        self._give_way()

    def _give_way(self) -> None:
        if len(self.session.project.history):
            self.want(False)


class LossNotice(Question):
    """Unlike a message, this stays for as long as a part of the project cannot be read."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.text = paragraph()
        self.do_without = button("Do without…", "Stop waiting for these files", self._do_without)
        self.column.addWidget(self.text)
        self.add_row(self.do_without)
        self._unread: list[Unread] | None = None
        self._show_state()
        self.listen(self.session.changed, self._show_state)

    def _show_state(self) -> None:
        if (unread := self.session.project.unread) == self._unread:
            return
        self._unread = unread
        if unread:
            more = f" and {counted(len(unread) - 1, 'more file')}" * (len(unread) > 1)
            self.text.setText(wrappable(f"{unread[0].title}{more} cannot be read. {_SYNCING_NOTE}"))
            problems = (tooltip(part.problem) for part in unread[:_PROBLEMS_LISTED])
            self.text.setToolTip("".join(problems))
        self.want(bool(unread))

    def _do_without(self) -> None:
        project = self.session.project
        unread = project.unread
        question = "\n\n".join(
            [*(part.problem for part in unread[:_PROBLEMS_LISTED]), _DO_WITHOUT_NOTE]
        )
        if ask(self, "Files that cannot be read", question, "Wait", "Do without") != "Wait":
            self.session.say("")
            project.do_without(unread)


class CloseGuard(QObject):
    """Asks before napari's window closes on work that could not be saved.

    It is a child of that window, so it goes on asking after the dock has been closed.
    """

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


def choose_project_folder(parent: QWidget, project: ProjectDocument) -> Path | None:
    """Ask for the name of a new folder to save `project` in."""
    start = project.home / "labelling project"
    path, _ = QFileDialog.getSaveFileName(parent, "Name the project's folder", str(start))
    return Path(path) if path else None
