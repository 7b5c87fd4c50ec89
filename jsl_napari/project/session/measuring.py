"""Keeping the count of each class, and the table of objects, up to date with the labels on show."""

from dataclasses import dataclass, replace

import numpy as np
from psygnal import Signal

from jsl_napari.backend.core.arrays import Bools, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.object_columns import SHAPES
from jsl_napari.backend.core.object_rules import Range
from jsl_napari.backend.core.pixels import read
from jsl_napari.backend.results.counting import range_units
from jsl_napari.backend.results.measures import Columns
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.table import object_table, summary_table
from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.session import Session
from jsl_napari.project.session.shown_objects import ResultObjects, ShownObjects
from jsl_napari.project.session.tasks import Coverage
from jsl_napari.project.storage.stored_project import legend_of

_DELAY = 0.04
"""Seconds that counting leaves to the window, to draw new labels first."""


@dataclass(frozen=True, eq=False)
class ObjectTable:
    """A row for each of the `shown` objects, with those that the rules leave out."""

    shown: ShownObjects
    columns: Columns
    counted: Bools
    but_for: dict[Range, Bools]
    """For each range among the rules, the rows that would be counted without it."""

    @classmethod
    def of(cls, shown: ShownObjects, legend: Legend) -> "ObjectTable":
        """Measure them, which is slow."""
        found, rules, names = shown.measures, shown.rules, shown.names
        counted = shown.counted(rules)[found.ids]
        columns = found.columns(counted, legend.names)
        columns |= {key: names[columns[key]] for key in ("id", "parent")}
        but_for = {
            own: shown.counted(rules.with_ranges([replace(own, low=None, high=None)]))[found.ids]
            for own in rules.ranges
        }
        return cls(shown, object_table(columns, legend, shown.image.unit), counted, but_for)

    def row_at(self, pixel: Pixel) -> int | None:
        """The row of the object at a pixel of the picture, if there is one."""
        spot, box = Box.of_pixel(pixel), self.shown.box
        number = spot.meets(box) and read(self.shown.objects, spot.relative_to(box)).item()
        return int(np.searchsorted(self.shown.measures.ids, number)) if number else None

    def pixels_of(self, row: int) -> tuple[Box, Bools]:
        """An object's box in the picture, and its mask there. This may be slow."""
        shown, axes = self.shown, len(self.shown.box)
        sides = [int(self.columns[name][row]) for name in SHAPES[axes].split()[-2 * axes :]]
        box = Box.between(sides[:axes], sides[axes:])
        return box, read(shown.objects, box.relative_to(shown.box)) == shown.measures.ids[row]

    def rows_of(self, class_id: int | None, among: Bools | None = None) -> Ints:
        """The rows of one class or of all, `among` some or else those that are counted."""
        wanted = (self.columns["class_id"] == class_id) | (class_id is None)
        return np.flatnonzero(wanted & (self.counted if among is None else among))

    def as_rule(
        self, column: str, low: float | None, high: float | None, class_id: int | None
    ) -> Range:
        """The rule for limits in the table's unit. Those in pixels stay so under any pixel size."""
        image = self.shown.image
        factor = range_units(column, image, in_pixels := image.microns is None)
        low, high = (None if own is None else float(f"{own * factor:.12g}") for own in (low, high))
        return Range(column, low, high, class_id, in_pixels)

    def limits_of(self, rule: Range) -> tuple[float | None, float | None]:
        """A rule's limits in the table's unit."""
        factor = range_units(rule.column, self.shown.image, rule.in_pixels)
        low, high = (None if own is None else own / factor for own in (rule.low, rule.high))
        return low, high


class Measuring:
    """Has a `summary` of the labels on show and, while it is wanted, their `table`.

    Both are None until there are labels, and lag behind them while those are being renewed.
    """

    changed = Signal()

    def __init__(self, session: Session) -> None:
        self.summary: Columns | None = None
        self.table: ObjectTable | None = None
        self.whole = True
        """Whether they are of all the picture. Of a large one, they cover the part on show."""
        self.problem = ""
        self._session, self._jobs = session, JobQueue(session.events, self._fail)
        self._table_wanted, self._stale = False, True
        self._of: tuple[Coverage | None, Legend | None] = None, None

    @property
    def busy(self) -> bool:
        """Whether newer numbers are on their way."""
        waiting = self._stale or self._subject != self._of
        return waiting or self._jobs.busy or self._session.events.is_pending(self._start)

    @property
    def _subject(self) -> tuple[Coverage | None, Legend | None]:
        """The labels on show, and their classes."""
        session, labels = self._session, self._session.labels
        if labels.focused is None:
            return None, None
        return labels.coverage, legend_of(session.project, session.result_ids)

    def follow(self, table_wanted: bool) -> None:
        """Catch up with the session. Call this often."""
        session, of = self._session, self._subject
        if of != self._of or table_wanted > self._table_wanted:
            self._stale = True
            self._jobs.cancel()
        self._of, self._table_wanted = of, table_wanted
        if of[0] is None:
            self._stale = False
            if self.summary is not None or self.problem:
                self._take((None, None, True))
        elif self._stale and not session.labels.jobs.busy:
            self._stale = False
            session.events.call_later(_DELAY, self._start)

    def stop(self) -> None:
        """Drop the work that is under way."""
        self._jobs.cancel()
        self._session.events.cancel(self._start)

    def _start(self) -> None:
        labels, legend, tabled = self._session.labels, self._of[1], self._table_wanted
        if labels.focused is None or labels.coverage is not self._of[0] or legend is None:
            return
        joined = labels.coverage.objects if labels.coverage else None
        shown = joined or ResultObjects(labels.focused.result, labels.focused.chunk)

        def measure() -> tuple[Columns, ObjectTable | None, bool]:
            summary = summary_table(shown.totals(), legend, shown.image.pixel, shown.image.unit)
            return summary, ObjectTable.of(shown, legend) if tabled else None, shown.whole

        self._jobs.replace(in_one_step("Measuring", measure), self._take)

    def _take(self, found: tuple[Columns | None, ObjectTable | None, bool], why: str = "") -> None:
        (self.summary, self.table, self.whole), self.problem = found, why
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self._take((None, None, True), problem)
        self._session.complain(problem)
