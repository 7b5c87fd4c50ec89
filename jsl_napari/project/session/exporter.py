"""Writing a session's results, strokes and model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jsl_napari.backend.core.errors import first_of
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch.options import Options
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

    def __init__(self, session: Session) -> None:
        self._session = session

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
            mark_exported(good)
            text = outcome.summary(Path(folder.name))
            if outcome.failed:
                session.complain(f"{text} {first_of(list(outcome.failed.values()))}")
            else:
                session.say(text)

        def numbered() -> Iterator[Source]:
            for entry, source in zip(present, sources, strict=True):
                if shown and (picture := shown.task.plane.picture).entry is entry:
                    table = shown.result.renumbering
                    yield (
                        source
                        if table is None
                        else replace(source, renumbering={picture.index: table})
                    )
                else:
                    yield source

        def writing(**options: Any) -> Work[Outcome]:
            yield Snapshot("Labelling", 0, 0)
            return (yield from labelling(model, [*numbered()], folder, **options))

        work = writing(
            confirmed=confirmed,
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
