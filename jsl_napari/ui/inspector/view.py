"""What the inspector's parts share: each redraws when it is both stale and in sight."""

from collections.abc import Callable, Sequence

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QWidget

from jsl_napari.backend.edits import Edit
from jsl_napari.backend.result import Result
from jsl_napari.project.in_view import Pixel
from jsl_napari.project.inspection.selection import Selection
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.ui.inspector.widgets.gallery import Gallery
from jsl_napari.ui.panel import Panel
from jsl_napari.ui.roles import Role
from jsl_napari.ui.workbench import Workbench


class View(Panel):
    """Follows the named `fields` of the selection.

    A drawing that is under way is finished and shown before the next begins. So a slider that
    keeps moving still shows frames, and no work piles up.
    """

    def __init__(self, bench: Workbench, selection: Selection, *fields: str) -> None:
        super().__init__(bench)
        self.selection, self._stale = selection, True
        for field in ("subject", *fields):
            self.listen(selection.events[field], self.invalidate)
        self.listen(selection.events.subject, self.release)
        self.listen(bench.ticked, self._catch_up)

    @property
    def fetching(self) -> bool:
        return super().fetching or (self._stale and self.isVisible())

    def invalidate(self) -> None:
        """Draw again, as soon as may be."""
        self._stale = True

    def release(self) -> None:
        """Let go of the last subject, which may be large."""
        self.forget()

    def adopt(self, helper: Panel) -> None:
        """Take in a panel without controls, which is then shown, hidden and detached with this."""
        helper.setParent(self)
        helper.setFixedSize(0, 0)

    def showEvent(self, event: QEvent) -> None:
        self.invalidate()  # Another tab may have drawn on the same layers.

    def hideEvent(self, event: QEvent) -> None:
        self.forget()  # A late drawing would cover the next tab's, or bring a layer back.

    def refresh(self) -> None:
        """Draw now, if there is a result."""
        if self.selection.subject is not None:
            self.draw(self.selection.subject)

    def draw(self, subject: Subject) -> None:
        """Show the selection. What is slow goes through `fetch`."""
        raise NotImplementedError

    def _catch_up(self) -> None:
        if self._stale and self.isVisible() and not super().fetching:
            self._stale = False
            self.refresh()


class Tab(View):
    """A view that also decides which layers are visible, and what a click on the image means."""

    def __init__(self, bench: Workbench, selection: Selection, *fields: str) -> None:
        super().__init__(bench, selection, *fields)
        self.column.setContentsMargins(4, 4, 4, 2)
        self.corner = QWidget()
        """Controls that stand beside the tab bar."""

    def roles(self) -> list[Role]:
        """The layers that are visible while this tab is open."""
        raise NotImplementedError

    def lacking(self) -> str:
        """Why there is nothing to show; empty if there is something."""
        if self.selection.subject is None:
            return "Once the image is labelled, this shows how. Train, or choose a model."
        return ""

    def click(self, pixel: Pixel) -> None:
        """Take in a click on the image."""
        self.selection.pick(pixel)


class SegmentsTab(Tab):
    """A tab about the bag, which may be empty."""

    listed: Subject | None = None
    """The current subject, once its segments or tilings are on show."""

    def lacking(self) -> str:
        empty = "There are no segments here, so the beliefs alone label the image."
        return super().lacking() or (empty if self.selection.segment is None else "")

    def release(self) -> None:
        super().release()
        self.listed = None
        for gallery in self.findChildren(Gallery):
            gallery.release()

    def choose(self, field: str, key: int) -> Subject | None:
        """Select a listed segment or tiling, unless the list is still that of an older result."""
        if self.listed is not None:
            setattr(self.selection, field, key)
        return self.listed

    def edit(self, title: str, gesture: Callable[[Result], Sequence[Edit]]) -> None:
        """Make an edit of the result on show, whose indices mean nothing in a newer one."""
        subject = self.selection.subject
        if subject is not None and subject.result is self.session.result:
            self.session.edit(gesture, title)
        else:
            self.session.complain("The labels have just changed. Check the selection, and retry.")
