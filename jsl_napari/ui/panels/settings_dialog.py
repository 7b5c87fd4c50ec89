"""A form with one row for each field of `Settings`."""

from dataclasses import fields
from typing import get_args

from magicgui.widgets import create_widget
from qtpy.QtWidgets import QDialog, QGridLayout, QLabel, QWidget

from jsl_napari.backend.settings import Settings
from jsl_napari.ui.controls import DialogButtons


class SettingsDialog(QDialog):
    """Edits a copy of `settings`, with each one's help beside it."""

    def __init__(self, settings: Settings, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Training settings")
        self.setMinimumWidth(780)
        form = QGridLayout(self)
        form.setHorizontalSpacing(12)
        form.setColumnStretch(2, 1)
        self.editors = {}
        for row, setting in enumerate(fields(Settings)):
            options: dict[str, object] = {}
            if choices := get_args(setting.type):
                options = {"choices": choices}
            elif setting.type in (int, float):
                options = {"min": setting.metadata["least"] or 0, "max": 2**31 - 1}
            editor = create_widget(getattr(settings, setting.name), options=options)
            self.editors[setting.name] = editor
            editor.native.setFixedWidth(110)
            text = QLabel(setting.metadata["help"])
            text.setWordWrap(True)
            title = QLabel(setting.name.replace("_", " ").capitalize())
            for column, widget in enumerate((title, editor.native, text)):
                form.addWidget(widget, row, column)
        form.addWidget(DialogButtons(self), form.rowCount(), 0, 1, 3)

    def settings(self) -> Settings:
        """What the form says now."""
        return Settings(**{name: editor.value for name, editor in self.editors.items()})
