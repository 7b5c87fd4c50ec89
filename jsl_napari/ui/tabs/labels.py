"""The tab of the final result."""

from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QFileDialog, QMenu

from jsl_napari.backend.result import Result
from jsl_napari.files.access import check_outputs
from jsl_napari.project import views
from jsl_napari.project.batch import SUFFIXES
from jsl_napari.ui.overlays import (
    DOUBT,
    LABELS,
    MARKER,
    OBJECTS,
    PINS,
    STROKES,
)
from jsl_napari.ui.panel import button
from jsl_napari.ui.tabs.tab import Tab
from jsl_napari.ui.workbench import Workbench

_STEPS = {
    "split": ("Click on one side of the object to split.", "Now click on its other side."),
    "merge": ("Click the first object. Its class is kept.", "Now click the second object."),
}


class LabelsTab(Tab):
    """The final labels, objects or uncertainty; the edits of objects; and export."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.classes, self.objects, self.doubt = self._switch("Classes", "Objects", "Doubt")
        self.split = button("Split", "Cut an object in two: click both ends of a line across it")
        self.merge = button("Merge", "Join two objects: click one, then the other")
        self.accept = button(
            "Accept all", "Pin every label and object as it stands, as training data", self._accept
        )
        self.export = button("Export", "Write this image's results or strokes to a file")
        menu = QMenu(self)
        for kind in (*SUFFIXES, "strokes"):
            menu.addAction(f"{kind.capitalize()}…", partial(self._export, kind))
        self.export.setMenu(menu)
        self.text.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        self.column.addWidget(self.text, 1)
        self.add_row(self.split, self.merge, self.accept)
        self.column.addWidget(self.export)
        self._tool: str | None = None
        self._first: tuple[int, int] | None = None
        for tool, widget in (("split", self.split), ("merge", self.merge)):
            widget.setCheckable(True)
            widget.clicked.connect(lambda on, tool=tool: self.set_tool(tool if on else None))
        self.listen(bench.clicked, self._on_click)
        self.listen(bench.ticked, self._yield_to_brush)

    def roles(self) -> list[str]:
        view = OBJECTS if self.objects.isChecked() else DOUBT if self.doubt.isChecked() else LABELS
        return [STROKES, PINS, MARKER, view]

    def set_tool(self, tool: str | None) -> None:
        """Let clicks on the image "split" or "merge" objects, or neither."""
        if tool == self._tool:
            return
        self._tool, self._first = tool, None
        self.split.setChecked(tool == "split")
        self.merge.setChecked(tool == "merge")
        self.bench.mark(None)
        if tool is not None:
            self.objects.setChecked(True)
            if (strokes := self.bench.overlays.get(STROKES)) is not None:
                strokes.mode = "pan_zoom"
        self.redraw()

    def redraw(self) -> None:
        for widget in (self.split, self.merge, self.accept):
            widget.setEnabled(self.session.result is not None)
        super().redraw()

    def _draw(self, result: Result) -> None:
        if self._tool is not None:
            self.text.setText(_STEPS[self._tool][self._first is not None])
        elif self.doubt.isChecked():
            self.text.setText("Bright is where the best two classes are level. Dark is certain.")
        else:
            self.text.setText(
                f"The labels mix beliefs and tilings, with learned weights of "
                f"{result.belief_weight:.2f} and {result.tiling_weight:.2f}."
            )
        overlays, picture = self.bench.overlays, self.session.picture
        if picture is None:
            return
        marks = picture.marks
        wanted = {
            OBJECTS: (self.objects.isChecked(), lambda: result.instances),
            DOUBT: (self.doubt.isChecked(), lambda: result.uncertainty),
            PINS: (bool(marks.edits), lambda: views.pin_outlines(marks)),
        }
        makers = {role: make for role, (on, make) in wanted.items() if on or overlays.get(role)}
        self.fetch(lambda: {role: make() for role, make in makers.items()}, self._show)

    def _show(self, maps: dict[str, np.ndarray]) -> None:
        for role, values in maps.items():
            self.bench.overlays.draw(role, values)

    def _accept(self) -> None:
        self.session.edit(lambda result: result.accept_all())

    def _on_click(self, pixel: tuple[int, int]) -> None:
        if self._tool is None:
            return
        first, self._first = self._first, (pixel if self._first is None else None)
        self.bench.mark(self._first)
        self.text.setText(_STEPS[self._tool][self._first is not None])
        if first is not None and self._tool == "split":
            self.session.edit(lambda result: result.split([first, pixel]))
        elif first is not None:
            self.session.edit(lambda result: [result.merge(first, pixel)])

    def _yield_to_brush(self) -> None:
        strokes = self.bench.overlays.get(STROKES)
        if strokes is not None and strokes.mode != "pan_zoom":
            self.set_tool(None)

    def _export(self, kind: str) -> None:
        if (source := self.bench.source) is None:
            return
        suffix = SUFFIXES.get(kind, ".tif")
        types = "*.png *.tif" if kind in ("labels", "instances", "strokes") else f"*{suffix}"
        name = f"{source.layer.name}_{kind}{suffix}"
        path, _ = QFileDialog.getSaveFileName(self, f"Export {kind}", name, f"{kind} ({types})")
        if path:
            with self.session.reporting():
                check_outputs([Path(path)], self.bench.files())
                self.session.export(kind, Path(path))
