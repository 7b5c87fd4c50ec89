"""Whether new projects use DINOv2: the offer of its download, the answer, and the download."""

from dataclasses import replace
from functools import partial

from psygnal import Signal

from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.jobs import EventQueue, JobQueue, in_one_step
from jsl_napari.project.session.networks import has_weights, loading
from jsl_napari.project.status import Status
from jsl_napari.project.storage.preferences import read_preferences, write_preferences

_has_weights, _loading = partial(has_weights, "DINOv2"), partial(loading, "DINOv2")


class Dinov2Choice:
    """Gives each new project its features, and loads DINOv2 once a project needs it.

    No edit interrupts the download, and none tries a failed one again.
    """

    changed = Signal()

    def __init__(self, events: EventQueue, status: Status) -> None:
        self.in_new_projects = read_preferences().dinov2
        """The user's answer. Without one it is True if the weights are there, and else None."""
        self.loaded = self.failed = False
        self.jobs = JobQueue(events, self._fail)
        self._events, self._status = events, status
        self._project = ProjectDocument()
        self._looked = self.in_new_projects is not None

    @property
    def offered(self) -> bool:
        """Whether to ask the user now."""
        return self._looked and self.in_new_projects is None and self._undecided

    def follow(self, project: ProjectDocument) -> None:
        """Note the open project, which may have changed."""
        self._project = project
        self._events.call_later(0, self._advance)

    def answer(self, wanted: bool) -> None:
        """Use DINOv2 in new projects or not, in later runs too."""
        self.in_new_projects, self._looked = wanted, True
        with self._status.reporting():
            write_preferences(replace(read_preferences(), dinov2=wanted))
        self.failed = False
        self._advance()

    def retry(self) -> None:
        """Try a failed download again, if it is still needed."""
        self.failed = False
        self.follow(self._project)

    @property
    def _undecided(self) -> bool:
        """Whether the open project is a new one, with images for a model of its own."""
        project = self._project
        return project.own_features is None and project.state.base is None and bool(project.entries)

    def _advance(self) -> None:
        project = self._project
        if self._undecided and self.in_new_projects:
            project.add_dinov2()
        elif self._undecided and self.in_new_projects is False:
            project.own_features = "builtin"
        wanted = project.settings.features == "dinov2" and project.state.base is None
        if self.jobs.job is None and wanted and not (self.loaded or self.failed):
            self.jobs.append(_loading(), self._note_loaded)
        elif self.jobs.job is None and self._undecided and not self._looked:
            look = in_one_step("Looking for DINOv2", _has_weights)
            self.jobs.append(look, self._note_found)
        self.changed.emit()

    def _note_found(self, found: bool) -> None:
        if not self._looked and found:
            self.in_new_projects = True
        self._looked = True
        self._advance()

    def _note_loaded(self, _: object) -> None:
        self.loaded = True
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self.failed = self._looked = True
        meanwhile = " The built-in features serve until Retrain tries again."
        self._status.complain(problem + meanwhile * (not self._project.models.has_dinov2))
        self.changed.emit()
