"""The tools, undo and redo, and Next."""

from functools import partial

from qtpy.QtWidgets import QGridLayout, QMenu

from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.controls import add_action, menu_button, tooltip
from jsl_napari.ui.docks.rules_dialog import RULES_TITLE, edit_rules
from jsl_napari.ui.panel import Panel

_EVERYDAY = (Tool.BRUSH, Tool.POINT, Tool.SEGMENT, Tool.ERASER, Tool.LOOK)
_ACCEPT_ALL = "Shift+A"


class ToolPanel(Panel):
    """The everyday tools have buttons, and the others a menu. Each has a key."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        editor, use = controller.editor, controller.tools.use
        self.buttons = {t: self.keyed(t.title, t.key, t.tip, partial(use, t)) for t in _EVERYDAY}
        self.more = menu_button("More", "Tools for whole objects", self._fill)
        self.undo = self.keyed("Undo", "Ctrl+Z", "", editor.undo)
        self.redo = self.keyed("Redo", "Ctrl+Shift+Z", "", editor.redo)
        self.next = self.keyed(
            "Next", "N", "Go to the place most worth labelling", self.session.next_place
        )
        grid = QGridLayout()
        grid.setSpacing(4)
        for i, widget in enumerate(
            [*self.buttons.values(), self.more, self.undo, self.redo, self.next]
        ):
            grid.addWidget(widget, *divmod(i, 3))
            grid.setColumnStretch(i % 3, 1)
        self.column.addLayout(grid)
        for widget in (*self.buttons.values(), self.more):
            widget.setCheckable(True)
        for tool in set(Tool) - set(_EVERYDAY):
            self.shortcut(tool.key, partial(use, tool))
        self.shortcut(_ACCEPT_ALL, self._accept_all)
        self.shortcut(".", lambda: controller.turn(1))
        self.shortcut(",", lambda: controller.turn(-1))
        self.listen(controller.tools.changed, self._show_tool)
        self.listen(self.session.changed, self._show_state)
        self._show_tool()
        self._show_state()

    def _show_tool(self) -> None:
        current = self.controller.tools.current
        for tool, widget in self.buttons.items():
            widget.setChecked(tool is current)
        self.more.setChecked(current not in self.buttons)
        self.more.setText("More" if current in self.buttons else current.title)

    def _show_state(self) -> None:
        project, picture = self.session.project, self.session.picture
        present = picture is not None and not picture.entry.missing
        for widget in (*self.buttons.values(), self.more):
            widget.setEnabled(present)
        self.next.setEnabled(present and project.model is not None)
        history = project.history
        steps = (
            (self.undo, history.undoable, "Ctrl+Z"),
            (self.redo, history.redoable, "Ctrl+Shift+Z"),
        )
        for widget, title, key in steps:
            widget.setEnabled(title is not None)
            widget.setToolTip(tooltip(f"{widget.text()}: {title or 'nothing'} ({key})"))

    def _fill(self, menu: QMenu) -> None:
        tools, trained = self.controller.tools, self.session.project.model is not None
        for tool in Tool:
            if tool not in _EVERYDAY:
                text, chosen = f"{tool.title}\t{tool.key}", tool is tools.current
                entry = add_action(menu, text, partial(tools.use, tool), chosen, tool.tip)
                entry.setEnabled(trained or tool in (Tool.POLYGON, Tool.DELETE))
        menu.addSeparator()
        tip = "Pin every label and object as it stands, as training data."
        add_action(menu, f"Accept all\t{_ACCEPT_ALL}", self._accept_all, tip=tip).setEnabled(
            trained
        )
        add_action(menu, RULES_TITLE, lambda: edit_rules(self.session, self))

    def _accept_all(self) -> None:
        self.session.edit(lambda result: result.accept_all(), "accepting all", learn=True)
