"""Writing a session's results, strokes and model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from psygnal import Signal

from jsl_napari.backend.core.errors import JslError, counted, first_of
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch.options import Options
from jsl_napari.batch.outlined import write_outlined
from jsl_napari.batch.run import Outcome, labelling
from jsl_napari.batch.sources import Source
from jsl_napari.files.access import check_outputs
from jsl_napari.files.exports.rasters import write_labels
from jsl_napari.files.lazy import Mapped
from jsl_napari.files.model_file import write_model
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.project import Outputs, ProjectDocument
from jsl_napari.project.session.session import Session
from jsl_napari.project.session.tasks import Labelled
from jsl_napari.project.storage.stored_project import legend_of, sources_of, unlearned


class Exporter:
    """Each method writes in the background."""

    written = Signal(int)
    """A batch has ended, and the results of so many images are up to date."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._folders: WeakKeyDictionary[Entry, Path] = WeakKeyDictionary()

    def is_fresh(self, entry: Entry) -> bool:
        """Whether the project's last folder of outputs has the present results of `entry`."""
        project, last = self._session.project, self._session.project.outputs.folder
        return project.is_exported(entry) and self._folders.get(entry, last) == last

    def label(
        self, entries: Sequence[Entry], folder: Path, kinds: Sequence[str], confirmed: bool = False
    ) -> None:
        """Label all of these images, obeying their marks, and write the `kinds`.

        With `confirmed`, pins are the only objects that are written.
        """
        self._session.project.choose_outputs(Outputs(tuple(kinds), folder.absolute(), confirmed))
        self._with_model(partial(self._label, entries, folder, kinds, confirmed))

    def model(self, path: Path) -> None:
        """Write the model, under the names that its classes have now."""
        self._with_model(lambda _, model: self.write(path, partial(write_model, model, path)))

    def strokes(self, entry: Entry, path: Path) -> None:
        """Write strokes, clicks and pins as class ids: 0 is free, or -1 if class 0 is painted."""
        project = self._session.project
        table, state = project.classes.id_table(), project.state
        marks = [state.marks_of(Picture(entry, plane)) for plane in entry.stack.indices()]
        ids = sorted({int(table[paint]) for own in marks for paint in own.paints})
        free, legend = -1 if 0 in ids else 0, replace(legend_of(project, ids), gaps=0 in ids)
        planes = (Mapped(lambda own: np.maximum(own, free), m.flattened(table)) for m in marks)
        self.write(path, lambda: write_labels(path, planes, entry.stack, legend))

    def outlined(self, path: Path, polygons: bool) -> None:
        """Write the pinned objects of all images as one COCO file. That labels nothing."""
        session, project = self._session, self._session.project
        ids = _outlined_classes(project)
        pinned = {edit.class_id for own in project.state.marks.values() for edit in own.edits}
        others = [c.title for c in project.classes if c.paint in pinned and c.id not in ids]
        marked = sources_of(project, [e for e in project.entries if project.marks_on(e)])
        sources = [replace(source, in_3d=project.learns_in_3d) for source in marked]
        write = partial(write_outlined, path, sources, legend_of(project, ids), polygons)

        def say(counts: tuple[int, int]) -> None:
            objects, images = map(counted, counts, ("object", "image"))
            but = f" Left out, as not counted as objects: {', '.join(others)}." * bool(others)
            session.say(f"Saved {objects} on {images} in {path.name}.{but}")

        with session.reporting():
            if lost := project.lost_marks():
                raise JslError(lost)
            check_outputs([path], session.library.files)
            session.with_file("Saving", write, say)

    def write(self, path: Path, write: Callable[[], None]) -> None:
        """Call `write` in the background, unless `path` is one of the inputs."""
        session = self._session
        with session.reporting():
            check_outputs([path], session.library.files)
            session.with_file("Saving", write, lambda _: session.say(f"Saved {path.name}."))

    def _with_model(self, use: Callable[[ProjectDocument, TrainedModel], None]) -> None:
        """Wait until the latest strokes are learned, but for no training of a pause."""
        session, project = self._session, self._session.project

        def go() -> None:
            if project.model is None:
                session.complain("There is no model yet. Paint some strokes, or choose a model.")
            else:
                use(project, project.with_names(project.model))

        if unlearned(project) and not (session.learner.running or session.learner.due):
            session.learner.retrain()  # Or the marks of a new class could not be obeyed.
        session.learner.when_trained(go)

    def _shown(self, project: ProjectDocument) -> Labelled | None:
        """The result on show, if it is up to date and whole, so that a batch finds its objects."""
        labels = self._session.labels
        focused, ours = labels.focused, project is self._session.project
        current = ours and focused and not labels.outdated and focused.task.model is project.model
        return (
            focused if focused and current and focused.chunk.core == focused.chunk.window else None
        )

    def _label(
        self,
        entries: Sequence[Entry],
        folder: Path,
        kinds: Sequence[str],
        confirmed: bool,
        project: ProjectDocument,
        model: TrainedModel,
    ) -> None:
        session, entries = self._session, [e for e in entries if e in project.entries]
        lacking = {
            e: f"{e.name} is missing." if e.missing else project.lost_marks(e) for e in entries
        }
        present = [entry for entry in entries if not lacking[entry]]
        missing = {e.origin or Path(e.name): problem for e, problem in lacking.items() if problem}
        sources = sources_of(project, present)
        mark_exported, shown = project.exporting(present), self._shown(project)

        def written(outcome: Outcome) -> None:
            titles = zip(present, (source.title for source in sources), strict=True)
            good = {entry: title for entry, title in titles if title not in outcome.failed}
            for entry, title in good.items():
                session.unfamiliar.note(entry, title in outcome.unfamiliar)
            self._folders.update(dict.fromkeys(good, folder.absolute()))
            mark_exported(good)
            names = [Path(title.name) for title in outcome.unfamiliar]
            text = replace(outcome, unfamiliar=names).summary(Path(folder.name))
            if outcome.failed:
                session.complain(f"{text} {first_of(list(outcome.failed.values()))}")
            else:
                session.say(text)
            self.written.emit(len(good))

        def numbered() -> Iterator[Source]:
            for entry, source in zip(present, sources, strict=True):
                on_show = shown is not None and shown.task.plane.picture.entry is entry
                if shown and on_show and (table := shown.result.renumbering) is not None:
                    yield replace(source, renumbering={shown.task.plane.picture.index: table})
                else:
                    yield source

        def writing(**options: Any) -> Work[Outcome]:
            yield Snapshot("Labelling", 0, 0)
            return (yield from labelling(model, [*numbered()], folder, **options))

        home = session.library.autosaves[project].path
        work = writing(
            confirmed=confirmed,
            model_name=home.name if home else project.state.base_name,
            complain=bool,  # The outcome has each message.
            failed=missing,
            kinds=kinds,
            options=Options(planes=not project.learns_in_3d),
            legend=legend_of(project, model.class_ids),
            protected=session.library.files,
        )
        session.say("")
        project.models.kept = project.model  # The window goes on showing what was written.
        session.exporting.append(work, written)
        session.pauses.follow()


def _outlined_classes(project: ProjectDocument) -> list[int]:
    """The ids of the classes whose pins are objects, and not what Delete or Accept all has left.

    A model that has seen only outlines takes one of their classes for the background. So its guess
    counts only for a class that it has learned from strokes or clicks, or from another model.
    """
    marks, base = project.state.marks.values(), project.state.base
    painted = {paint for own in marks for paint in replace(own, edits=()).paints}
    learned = {c.id for c in project.classes if c.paint in painted}
    learned.update(base.class_ids if base else ())
    guessed = (
        {i: r for i, r in project.model.roles.items() if i in learned} if project.model else {}
    )
    named = project.classes.background({})
    roles = {c.id: c.role or guessed.get(c.id, "object") for c in project.classes if c.id != named}
    return [id_ for id_, role in roles.items() if role == "object"]
