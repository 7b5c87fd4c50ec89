"""The Segment tool's hint and buttons, and the offer to download SAM."""

from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QShortcut

from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.controls import button, paragraph
from jsl_napari.ui.docks.notices import Question

_OFFER = "SAM, a pretrained network of 156 MB, outlines most objects far better."
_LATER = "You can change this under Model > Use SAM for Segment."


class OutlinePanel(Question):
    """It is hidden unless Segment is in hand. Until the user has answered, it offers SAM."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        outlining, sam = controller.outlining, controller.outlining.sam
        self.hint = paragraph()
        tip = "Pin the outline as one object of the chosen class (Enter)"
        self.accept = button("Accept", tip, lambda: outlining.accept(controller.tools.paint or 1))
        tip = "Show another outline that fits the clicks (. or Shift+wheel)"
        self.other = button("Other", tip, lambda: outlining.turn(1))
        self.discard = button("Discard", "Give up the outline (Esc)", outlining.drop)
        tip = f"Download it from Hugging Face (Apache-2.0). {_LATER}"
        self.download = button("Download", tip, lambda: sam.answer(True))
        tip = f"Outline without it, and do not ask again. {_LATER}"
        self.decline = button("No thanks", tip, lambda: sam.answer(False))
        self.column.addWidget(self.hint)
        self.add_row(self.accept, self.other, self.discard, self.download, self.decline, equal=True)
        # They work only while it has an outline, since napari's polygons need these keys too.
        self._keys = [QShortcut(QKeySequence(key), self) for key in ("Return", "Enter", "Esc")]
        for key, widget in zip(self._keys, (self.accept, self.accept, self.discard), strict=True):
            key.activated.connect(widget.click)
        for signal in (controller.tools.changed, outlining.changed, controller.ticked):
            self.listen(signal, self._show_state)

    def _show_state(self) -> None:
        outlining, held = self.controller.outlining, self.controller.tools.current is Tool.SEGMENT
        outline = outlining.outline
        offering = outlining.sam.offered and outline is None
        self.want(held)
        if not held:
            return
        for key in self._keys:
            key.setEnabled(outline is not None)
        for widget in (self.download, self.decline):
            widget.setVisible(offering)
        for widget in (self.accept, self.other, self.discard):
            widget.setVisible(not offering)
        self.accept.setEnabled(outline is not None and bool(outline.regions))
        self.other.setEnabled(outline is not None and len(outline.regions) > 1)
        self.discard.setEnabled(outline is not None)
        self.hint.setText(_OFFER if offering else self._hint())

    def _hint(self) -> str:
        outlining = self.controller.outlining
        if outlining.outline is None and (job := outlining.sam.jobs.job) and job.snapshot.total:
            return f"SAM is downloading: {job.snapshot.done} of {job.snapshot.total} MB."
        if outlining.outline is None:
            return "Click an object, or drag a box round it."
        if not outlining.outline.regions:
            return "Outlining…"
        if (job := outlining.jobs.job) is not None and job.snapshot.total:
            return f"{job.snapshot.stage}…"
        return "Click to add, right-click to take away."
