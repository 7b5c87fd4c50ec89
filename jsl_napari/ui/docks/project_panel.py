"""The project's name and menu, and the questions that keep its work from being lost."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QFileDialog, QMainWindow, QMenu, QWidget
from superqt import QElidingLabel

from jsl_napari.backend.core.errors import JslError, counted
from jsl_napari.project.document.project import ProjectDocument, Unread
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
from jsl_napari.ui.panel import Panel

_PROBLEMS_LISTED = 5
"""The most unreadable files that a tooltip or a question names, so that it fits the screen."""
_SYNCING_NOTE = "Files that are still syncing are used when they come."
_DO_WITHOUT_NOTE = "If you do without, the project no longer looks for them. No file is deleted."


class ProjectPanel(Panel):
    """Says where the work is kept, offers to recover unnamed work, and lists unreadable files."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.menu = menu_button("Project", "Start, open or name a project", self._fill)
        self.menu.setMinimumWidth(self.menu.sizeHint().width() + 10)
        self.name = QElidingLabel()
        self.name.setTextFormat(Qt.TextFormat.PlainText)
        self.name.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.add_row(self.menu, self.name, stretch=1)
        self.offer = paragraph()
        self.recover = button(
            "Recover", "Go on with that work", lambda: self._recover(self._unnamed[0])
        )
        self._later = button("Not now", "It stays under Project > Recover", self._offer)
        self.column.addWidget(self.offer)
        self.add_row(self.recover, self._later)
        self.loss = paragraph()
        self.do_without = button("Do without…", "Stop waiting for these files", self._do_without)
        self.column.addWidget(self.loss)
        self.add_row(self.do_without)
        self._unnamed: list[Unnamed] = []
        self._unread: list[Unread] | None = None
        self._offer()
        self._look_for_work()
        self._show_loss()
        self.listen(controller.ticked, self._show_state)
        self.listen(self.session.changed, self._show_loss)
        self.listen(self.session.library.rescued, self._look_for_work)

    def showEvent(self, event: QEvent) -> None:
        window = self.window()
        window = window.parent() or window  # A dock that floats is a window of its own.
        if isinstance(window, QMainWindow) and window.findChild(CloseGuard) is None:
            CloseGuard(window, self.session.library)

    def _look_for_work(self) -> None:
        self.fetch(left_behind, self._offer)

    def _show_loss(self) -> None:
        """Unlike a message, this stays for as long as a part of the project cannot be read."""
        if (unread := self.session.project.unread) == self._unread:
            return
        self._unread = unread
        if unread:
            more = f" and {counted(len(unread) - 1, 'more file')}" * (len(unread) > 1)
            text = f"{unread[0].title}{more} cannot be read. {_SYNCING_NOTE}"
            self.loss.setText(wrappable(text))
            self.loss.setToolTip(
                "".join(tooltip(part.problem) for part in unread[:_PROBLEMS_LISTED])
            )
        for widget in (self.loss, self.do_without):
            widget.setVisible(bool(unread))

    def _do_without(self) -> None:
        project = self.session.project
        unread = project.unread
        question = "\n\n".join(
            [*(part.problem for part in unread[:_PROBLEMS_LISTED]), _DO_WITHOUT_NOTE]
        )
        if ask(self, "Files that cannot be read", question, "Wait", "Do without") != "Wait":
            self.session.say("")
            project.do_without(unread)

    def _offer(self, unnamed: list[Unnamed] | None = None) -> None:
        """Offer to recover the first of the `unnamed` projects. Without any, hide the offer."""
        self._unnamed = unnamed or []
        if unnamed:
            self.offer.setText(wrappable(f"You left work without a name: {unnamed[0].title}"))
        for widget in (self.offer, self.recover, self._later):
            widget.setVisible(bool(unnamed))

    def _show_state(self) -> None:
        project = self.session.project
        if (autosave := self.session.library.autosaves.get(project)) is None:
            return
        path, begun = autosave.path, len(project.history) > 0
        state = "NOT saved" if autosave.problem else "saved" if autosave.kept else ""
        text = ", ".join(filter(None, [path.name if path else "No name yet", state]))
        if text != self.name.text():
            self.name.setText(text)
            where = f"in {path}" if path else "even before the project has a name"
            self.name.setToolTip(tooltip(f"Each change is saved at once, {where}."))
        if self._unnamed and begun:
            self._offer()

    def _fill(self, menu: QMenu) -> None:
        add_action(menu, "New", self.controller.opener.new_project)
        add_action(menu, "Open…", self._open)
        add_action(menu, "Save as…", self._save_as, tip="Name the project, or copy it")
        if unnamed := left_behind():
            menu.addSeparator()
            for title, action in (("Recover", self._recover), ("Discard", self._discard)):
                submenu = menu.addMenu(f"{title} unnamed work")
                for work in unnamed:
                    add_action(submenu, work.title, partial(action, work))

    def _open(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Open a project's folder"):
            self.controller.opener.open_project(Path(path))

    def _save_as(self) -> None:
        if path := choose_project_folder(self, self.session.project):
            self.controller.opener.save_as(path)

    def _recover(self, work: Unnamed) -> None:
        self._offer()
        self.controller.opener.open_project(work.folder)

    def _discard(self, work: Unnamed) -> None:
        question = f"Delete the strokes on {work.title}? This cannot be undone."
        if ask(self, "Discard unnamed work", question, "Keep", "Delete") == "Delete":
            self._offer()
            self.session.with_file("Deleting", lambda: Folder(work.folder).delete(), bool)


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
