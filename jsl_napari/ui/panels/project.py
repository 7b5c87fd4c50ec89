"""The project's name and menu, and the offer to recover work that has none."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMenu
from superqt import QElidingLabel

from jsl_napari.project.storage.folder import Folder
from jsl_napari.project.storage.shelf import Unnamed, left_behind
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
from jsl_napari.ui.workbench import Workbench


class ProjectPanel(Panel):
    """Says where the work is kept."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.menu = menu_button("Project", "Start, open or name a project", self._fill)
        self.menu.setMinimumWidth(self.menu.sizeHint().width() + 10)
        self.name = QElidingLabel()
        self.name.setTextFormat(Qt.TextFormat.PlainText)
        self.name.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.add_row(self.menu, self.name, stretch=1)
        self.offer = paragraph()
        self.recover = button(
            "Recover", "Go on with that work", lambda: self._recover(self._left[0])
        )
        self._later = button("Not now", "It stays under Project > Recover", self._offer)
        self.column.addWidget(self.offer)
        self.add_row(self.recover, self._later)
        self._left: list[Unnamed] = []
        self._offer()
        self.fetch(left_behind, self._offer)
        self.listen(bench.ticked, self._show_state)

    def _offer(self, left: list[Unnamed] | None = None) -> None:
        self._left = left or []
        if left:
            self.offer.setText(wrappable(f"You left work without a name: {left[0].title}"))
        for widget in (self.offer, self.recover, self._later):
            widget.setVisible(bool(left))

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
        if self._left and begun:
            self._offer()

    def _fill(self, menu: QMenu) -> None:
        add_action(menu, "New", self.bench.opener.new_project)
        add_action(menu, "Open…", self._open)
        add_action(menu, "Save as…", self._save_as, tip="Name the project, or copy it")
        if left := left_behind():
            menu.addSeparator()
            for title, action in (("Recover", self._recover), ("Discard", self._discard)):
                submenu = menu.addMenu(f"{title} unnamed work")
                for work in left:
                    add_action(submenu, work.title, partial(action, work))

    def _open(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Open a project's folder"):
            self.bench.opener.open_project(Path(path))

    def _save_as(self) -> None:
        start = self.session.project.home / "labelling project"
        path, _ = QFileDialog.getSaveFileName(self, "Name the project's folder", str(start))
        if path:
            self.bench.opener.save_as(Path(path))

    def _recover(self, work: Unnamed) -> None:
        self._offer()
        self.bench.opener.open_project(work.folder)

    def _discard(self, work: Unnamed) -> None:
        question = f"Delete the strokes on {work.title}? This cannot be undone."
        if ask(self, "Discard unnamed work", question, "Keep", "Delete") == "Delete":
            self._offer()
            self.session.with_file("Deleting", lambda: Folder(work.folder).delete(), bool)
