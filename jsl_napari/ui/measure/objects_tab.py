"""The table of objects, linked to the image both ways, and the histogram that makes rules."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray
from qtpy.QtWidgets import QLabel, QLineEdit

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.object_columns import find_column
from jsl_napari.backend.core.object_rules import Range
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.measuring import Measuring, ObjectTable
from jsl_napari.project.session.viewport import outline
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import SELECTED, Frame
from jsl_napari.ui.controls import above, beside, button, chooser, paragraph, tooltip
from jsl_napari.ui.measure.histogram import Histogram, Limits
from jsl_napari.ui.measure.table_view import TableView, column_title
from jsl_napari.ui.panel import Panel

_SMALL = 24
"""An object that spans fewer screen pixels is also ringed, or it would be hard to find."""
_SIDE_WIDTH = 264


class ObjectsTab(Panel):
    """Shows the objects of one class, or of all. Its selection follows an object's id."""

    def __init__(self, controller: Controller, measuring: Measuring) -> None:
        super().__init__(controller)
        self.class_id: int | None = None
        self.table, self.histogram = TableView(), Histogram()
        self.measure = chooser("The column of the histogram")
        self.measure.setMaxVisibleItems(20)
        self.low, self.high, self.note = QLineEdit(), QLineEdit(), paragraph()
        for box, tip in ((self.low, "The least value"), (self.high, "The most")):
            box.setPlaceholderText("no limit")
            box.setToolTip(tooltip(f"{tip} that is counted"))
            box.textEdited.connect(self._take_typed)
        tip = "Count only the objects in this range: in every image, export and saved model"
        self.keep = button("Make it a rule", tip, lambda: self._apply(self.histogram.limits))
        self.lift = button("Clear", "Give up this range, and its rule", self._clear)
        for box in (self.low, self.high):
            box.returnPressed.connect(self.keep.click)
        side = above(
            self.measure,
            (self.histogram, 1),
            beside((self.low, 1), QLabel("to"), (self.high, 1)),
            self.note,
            beside((self.keep, 2), (self.lift, 1)),
        )
        side.setFixedWidth(_SIDE_WIDTH)
        self.column.addWidget(beside((self.table, 1), side))
        self._measuring, self._selected = measuring, 0
        self._shown: ObjectTable | None = None
        self._rule: Range | None = None  # The one in force for the histogram's column.
        self.table.chosen.connect(partial(self._select, go=True))
        self.table.sorted.connect(self._show_column)
        self.measure.activated.connect(self._choose_column)
        self.histogram.picked.connect(self._show_limits)

    def refresh(self) -> None:
        """Show the latest table."""
        last, table = self._shown, self._measuring.table
        self._shown = table
        if table is None:
            self.table.show_table({}, np.zeros(0, int))
            self.unselect()
            return
        top = self.table.verticalScrollBar().value()
        self.table.show_table(table.columns, table.rows_of(self.class_id))
        rows = self.table.rows[table.columns["id"][self.table.rows] == self._selected]
        self._select(int(rows[0]), go=False) if len(rows) else self.unselect()
        self.table.verticalScrollBar().setValue(top)
        self._list_columns(table)
        self._show_histogram(anew=last is None or last.shown.rules != table.shown.rules)

    def show_class(self, class_id: int | None) -> None:
        """Keep to one class, or to none."""
        self.class_id, self._shown = class_id, None
        self.refresh()

    def row_at(self, pixel: Pixel) -> int | None:
        """The row of the counted object at a pixel of the picture. If there is none, say why."""
        table = self._shown
        row = table.row_at(pixel) if table else None
        left_out = table is not None and row is not None and not table.counted[row]
        self.session.say("A rule leaves that object out." * left_out)
        return None if left_out else row

    def select(self, row: int | None) -> None:
        """Select the object of a row, or none."""
        self.unselect() if row is None else self._select(row, go=False)

    def unselect(self) -> None:
        """Take the mark off the image."""
        self.forget()
        self.table.select(None)
        if self._selected:
            self._selected = 0
            self.controller.overlays.clear(SELECTED)
            self.controller.ring(None)

    def _select(self, row: int, go: bool) -> None:
        assert self._shown is not None
        self._selected = int(self._shown.columns["id"][row])
        self.table.select(row)
        self.fetch(partial(_marked, self._shown, row, self.session.axis), partial(self._mark, go))

    def _mark(self, go: bool, found: tuple[Box, NDArray, Pixel]) -> None:
        """Outline the object and, if it was chosen in the table, `go` where it can be seen."""
        (box, values, middle), controller = found, self.controller
        controller.overlays.draw(SELECTED, values, Frame(box.start))
        if go and (camera := controller.camera) is not None:
            spans = [*zip(middle, camera.view, strict=True)]
            seen = [span.start <= at < span.stop for at, span in spans]
            centre = [(span.start + span.stop - 1) / 2 for _, span in spans]
            if not all(seen):  # It moves along no other axis than it must.
                camera.centre_on(np.where(seen, centre, middle).tolist())
        small = max(box.shape[-2:]) < _SMALL * controller.pixels_per_dot
        controller.ring(middle if small else None)

    def _list_columns(self, table: ObjectTable) -> None:
        names = [name for name in self.table.names if table.columns[name].dtype != object]
        titles = [column_title(name, table.shown.image.unit) for name in names]
        if titles != [*map(self.measure.itemText, range(self.measure.count()))]:
            last = find_column(self.measure.currentData() or "", names)
            self.measure.clear()
            for title, name in zip(titles, names, strict=True):
                self.measure.addItem(title, name)
            size = "area" if "area" in names else "volume"
            self.measure.setCurrentIndex(names.index(last or size))

    def _choose_column(self) -> None:
        self.table.bring_forward(self.measure.currentData())
        self._show_histogram(anew=True)

    def _show_column(self, column: str) -> None:
        if (place := self.measure.findData(column)) >= 0:
            self.measure.setCurrentIndex(place)
            self._show_histogram(anew=True)

    def _show_histogram(self, anew: bool) -> None:
        """Count the objects that the other rules leave. A picked range stays, unless `anew`."""
        if (table := self._shown) is None:
            return
        like = Range(self.measure.currentData(), class_id=self.class_id)
        self._rule = next((own for own in table.but_for if own.is_like(like)), None)
        self.histogram.show_values(self._values)
        if anew:
            self.histogram.set_limits(self._in_force)
        self._show_limits()

    @property
    def _values(self) -> NDArray:
        table = self._shown
        assert table is not None
        rows = table.rows_of(self.class_id, table.but_for[self._rule] if self._rule else None)
        return table.columns[self.measure.currentData()][rows]

    @property
    def _in_force(self) -> Limits:
        return self._shown.limits_of(self._rule) if self._shown and self._rule else (None, None)

    def _show_limits(self) -> None:
        for box, limit in zip((self.low, self.high), self.histogram.limits, strict=True):
            box.setText("" if limit is None else f"{limit:.9g}")
        self._show_outcome()

    def _take_typed(self) -> None:
        try:
            low, high = (
                float(t) if t.strip() else None for t in (self.low.text(), self.high.text())
            )
            checked = Range("id", low, high)
        except (ValueError, JslError):
            self.note.setText("Type two numbers, the lower first.")
            self.keep.setEnabled(False)
        else:
            self.histogram.set_limits((checked.low, checked.high))
            self._show_outcome()

    def _show_outcome(self) -> None:
        """Say what the range would keep, and have the other rows stand back."""
        if self._shown is None:
            return
        limits, values = self.histogram.limits, self._values
        picked, new = limits != (None, None), limits != self._in_force
        low, high = (end if own is None else own for own, end in zip(limits, _OPEN, strict=True))
        every = self._shown.columns[self.measure.currentData()]
        self.table.set_faint(~((low <= every) & (every <= high)) if picked and new else None)
        kept = f"{np.count_nonzero((low <= values) & (values <= high)):,} of {len(values):,}"
        if picked:
            self.note.setText(f"{kept} lie in this range." if new else f"This rule keeps {kept}.")
        else:
            self.note.setText("Drag over it to pick a range.")
        self.keep.setEnabled(picked and new)
        self.lift.setEnabled(picked or self._rule is not None)

    def _clear(self) -> None:
        self.histogram.set_limits((None, None))
        self._show_limits()
        self._apply((None, None))

    def _apply(self, limits: Limits) -> None:
        if self._shown is not None:
            rule = self._shown.as_rule(self.measure.currentData(), *limits, self.class_id)
            self.controller.editor.set_rules(self.session.project.state.rules.with_ranges([rule]))


_OPEN = -math.inf, math.inf


def _marked(table: ObjectTable, row: int, axis: int) -> tuple[Box, NDArray, Pixel]:
    """An object's box, the values of its layer there, and its pixel that is nearest its middle."""
    box, mask = table.pixels_of(row)
    margins = [(int(mask.ndim == 2 or own != axis),) * 2 for own in range(mask.ndim)]
    border = outline(np.pad(mask, margins).astype(np.uint8), axis, max(max(box.shape) // 250, 1))
    inner = tuple(slice(gap, size + gap) for (gap, _), size in zip(margins, box.shape, strict=True))
    pixels = np.argwhere(mask)
    middle = pixels[np.linalg.norm(pixels - pixels.mean(0), axis=1).argmin()] + box.start
    return box, mask.astype(np.uint8) + border[inner], tuple(middle.tolist())
