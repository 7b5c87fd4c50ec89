"""Whether the Segment tool uses SAM: the offer of its download, the answer, and the download."""

from dataclasses import replace
from functools import partial

from psygnal import Signal

from jsl_napari.project.jobs import EventQueue, JobQueue, in_one_step
from jsl_napari.project.session.networks import has_weights, loading
from jsl_napari.project.status import Status
from jsl_napari.project.storage.preferences import read_preferences, write_preferences

_has_weights, _loading = partial(has_weights, "SAM"), partial(loading, "SAM")


class SamChoice:
    """Loads SAM when the tool is first taken, if the user wants it or has its weights already."""

    changed = Signal()

    def __init__(self, events: EventQueue, status: Status) -> None:
        self.wanted = read_preferences().sam
        """The user's answer. Without one it is True if the weights are there, and else None."""
        self.offered = False
        """Whether to ask the user."""
        self.jobs = JobQueue(events, self._fail)
        self._status, self._loaded = status, False

    @property
    def ready(self) -> bool:
        """Whether to outline with SAM now."""
        return self._loaded and bool(self.wanted)

    @property
    def downloading(self) -> bool:
        """Whether its weights are on their way."""
        return (job := self.jobs.job) is not None and job.snapshot.total > 0

    def need(self) -> None:
        """Load it, or find out whether to offer it. A download that failed is tried again."""
        if self.jobs.job is None and self.wanted and not self._loaded:
            self.jobs.append(_loading(), self._note_loaded)
        elif self.jobs.job is None and self.wanted is None:
            self.jobs.append(in_one_step("Looking for SAM", _has_weights), self._note_found)
        self.changed.emit()

    def answer(self, wanted: bool) -> None:
        """Use SAM or not, in later runs too."""
        self.wanted, self.offered = wanted, False
        with self._status.reporting():
            write_preferences(replace(read_preferences(), sam=wanted))
        if not (wanted and self.downloading):
            self.jobs.cancel()
        self.need()

    def _note_found(self, found: bool) -> None:
        self.wanted, self.offered = found or None, not found
        self.need() if found else self.changed.emit()

    def _note_loaded(self, _: object) -> None:
        self._loaded = True
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self._status.complain(f"{problem} Segment does without it, until you take the tool again.")
        self.changed.emit()
