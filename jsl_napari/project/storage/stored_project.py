"""What a project hands to a batch, from the window or from the command line."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jsl_napari.backend.core.errors import JslError, Notify
from jsl_napari.backend.core.labels import Roles
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.batch.options import Options
from jsl_napari.batch.run import Outcome, labelling
from jsl_napari.batch.sources import Source
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.folders import output_names
from jsl_napari.files.frames import Index
from jsl_napari.files.project_file import DOCUMENT
from jsl_napari.files.scenes import flattened, safe_name
from jsl_napari.project.document.entries import Entry
from jsl_napari.project.document.palette import LabelClass
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.storage.reading import read_project


def legend_of(project: ProjectDocument, ids: Sequence[int]) -> Legend:
    """These classes, with the names and colours that they have in `project`."""
    known = {id_: found for id_ in ids if (found := project.classes.by_id(id_))}
    names = {id_: known[id_].name if id_ in known else "" for id_ in ids}
    return Legend(names, {id_: c.colour for id_, c in known.items()})


def names_of(project: ProjectDocument) -> dict[Entry, Path]:
    """A distinct name for each image's outputs: as on the command line, if it has a file."""
    files = {e: flattened(e.stack.path) for e in project.entries if e.stack.path}
    paths = [*dict.fromkeys(files.values())]
    by_path, uses, names = dict(zip(paths, output_names(paths), strict=True)), Counter[str](), {}
    for entry in project.entries:
        name = by_path[files[entry]] if entry in files else Path(safe_name(entry.name) or "image")
        uses[key := str(name).casefold()] += 1
        names[entry] = name if uses[key] == 1 else Path(f"{name} ({uses[key]})")
    return names


def sources_of(project: ProjectDocument, entries: Sequence[Entry]) -> list[Source]:
    """These images, with all their marks. One with a class that the model lacks will fail."""
    table, names, sources = project.classes.id_table(), names_of(project), []
    first = {_file_of(entry): entry for entry in reversed(project.entries)}
    corrections: dict[Entry, dict[Index, Pixels]] = defaultdict(dict)
    edits: dict[Entry, dict[Index, list[Edit]]] = defaultdict(dict)
    for picture, marks in project.state.marks_by(volumes=project.learns_in_3d).items():
        entry, index = picture.entry, picture.index
        corrections[entry][index], edits[entry][index] = marks.as_ids(table)
    for entry in entries:
        said = corrections[entry], edits[entry]
        origin = _file_of(entry) if first[_file_of(entry)] is entry else None
        sources.append(Source(names[entry], project.seen(entry), *said, (), origin))
    return sources


def _file_of(entry: Entry) -> Path | None:
    return next(iter(entry.files), None)


def unlearned(project: ProjectDocument) -> list[LabelClass]:
    """The painted classes that the project's model lacks, so that it cannot obey their marks."""
    painted = (c for c in project.classes if c.paint in project.state.painted)
    return [c for c in painted if project.model and c.id not in project.model.class_ids]


class StoredProject:
    """A project for the command line. It is only read, so a window may have it open.

    `amend` changes the model before it is used.
    """

    def __init__(
        self, path: Path, amend: Callable[[TrainedModel], TrainedModel] = lambda model: model
    ) -> None:
        self._amend = amend
        stored = read_project(path)
        self._folder, self._project = stored.folder, stored.project
        self._problems = [part.problem for part in self._project.unread if part.picture is None]
        self.settings, self.channels = self._project.settings, self._project.channels
        self.in_3d = self._project.learns_in_3d
        parts = (self._folder / name for name in (DOCUMENT, *stored.record.parts))
        self.files = [*self._project.files, *parts]
        self._newer: TrainedModel | None = None

    @property
    def model(self) -> TrainedModel:
        """The model, under the project's class names, roles and rules."""
        if self._newer is not None:
            return self._amend(self._newer)
        if self._problems or self._project.model is None:
            untrained = f"{self._folder}: The project has no model yet. Train one in its window."
            raise JslError(next(iter(self._problems), untrained))
        return self._amend(self._project.with_names(self._project.model))

    @property
    def legend(self) -> Legend:
        """The model's classes, in the project's colours."""
        return legend_of(self._project, self.model.class_ids)

    def sources(self, complain: Notify) -> list[Source]:
        """Every image, with its corrections. `complain` is told of those that lack either."""
        found = []
        for entry in self._project.entries:
            if entry.missing:
                complain(self._missing(entry))
            elif lost := self._project.lost_marks(entry):
                complain(lost)
            else:
                found.append(entry)
        return sources_of(self._project, found)

    def catching_up(self, notify: Notify) -> Work[TrainedModel]:
        """Make `model` one that can obey every mark: train one if a painted class is new to it.

        Where the marks at hand are not all, or too few to learn from, the stored one is adapted.
        """
        project = self._project
        at_hand = [picture for picture in project.state.marks if not picture.entry.missing]
        request = project.training_request(like := next(iter(at_hand), None))
        if project.model is None:
            behind = request.enough and not self._problems
        else:
            behind = bool({*unlearned(project)} & {*request.painted})
        if at_hand and behind:
            every = project.training_request().marks
            partial = len(request.marks) < len(every) or project.lost_marks()
            if project.model and (partial or not request.enough):
                request = project.training_request(like, start=self.model)
            names = ", ".join(c.title for c in unlearned(project) or request.painted)
            notify(f"The project has no model that knows {names} yet, so one is trained first.")
            self._newer = project.with_names((yield from request.training(project.models.trainer)))
        return self.model

    def training(
        self, settings: Settings, start: TrainedModel | None = None, roles: Roles | None = None
    ) -> Work[TrainedModel]:
        """Learn from all the marks, starting from `start` or else from the project's base."""
        if lost := self._project.lost_marks():
            raise JslError(f"{lost} To do without, open the project: jsl view {self._folder}")
        request = self._project.training_request(None, settings, start)
        for plane in request.marks:
            if plane.picture.entry.missing:
                raise JslError(self._missing(plane.picture.entry))
        if self._project.state.base_name and not request.start:
            raise JslError(f"{self._folder}: The model that the project starts from is damaged.")
        request = replace(request, roles={**request.roles, **(roles or {})})
        work, rules = request.training(self._project.models.trainer), self._project.state.rules

        def with_rules() -> Work[TrainedModel]:
            model = yield from work
            return model if rules == ObjectRules() else replace(model, rules=rules)

        return with_rules()

    def _missing(self, entry: Entry) -> str:
        return (
            f"{entry.origin or entry.name}: The image is missing, or has changed. "
            f"Find it with: jsl view {self._folder}"
        )


def labelling_project(
    project: StoredProject, folder: Path, *, notify: Notify, **more: Any
) -> Work[Outcome]:
    """Label a project's images, obeying all their marks. `more` goes to `labelling`."""
    model, missing = (yield from project.catching_up(notify)), list[str]()
    sources = project.sources(missing.append)
    if not (sources or missing):
        raise JslError("The project has no images. Name some after it.")
    more |= {"failed": {Path(text.partition(": ")[0]): text for text in missing}}
    if not project.in_3d:
        more["options"] = replace(more.get("options") or Options(), planes=True)
    more |= {"legend": project.legend, "protected": project.files}
    return (yield from labelling(model, sources, folder, **more))
