"""Putting widgets beside and above each other."""

from qtpy.QtWidgets import QBoxLayout, QWidget


def beside(*items: QWidget | tuple[QWidget, int]) -> QWidget:
    """A row. A number beside a widget is its share of the spare room."""
    return _box(QBoxLayout.Direction.LeftToRight, items)


def above(*items: QWidget | tuple[QWidget, int]) -> QWidget:
    """A column, with shares as in `beside`."""
    return _box(QBoxLayout.Direction.TopToBottom, items)


def _box(way: QBoxLayout.Direction, items: tuple[QWidget | tuple[QWidget, int], ...]) -> QWidget:
    holder = QWidget()
    layout = QBoxLayout(way, holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for item in items:
        layout.addWidget(*(item if isinstance(item, tuple) else (item,)))
    return holder
