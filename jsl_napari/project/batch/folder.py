"""A batch: labelling sources into a folder, carrying on past the bad ones, and resuming."""

import errno
import math
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Work
from jsl_napari.files.access import about, check_outputs
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.batch import writing
from jsl_napari.project.batch.crew import Crew
from jsl_napari.project.batch.labeller import Labeller
from jsl_napari.project.batch.options import Options
from jsl_napari.project.batch.records import (
    HIDDEN,
    REPLACED,
    Record,
    fingerprint,
    place_for_replaced,
)
from jsl_napari.project.batch.sources import Source
from jsl_napari.project.jobs import explain
from jsl_napari.project.status import counted

_OPEN_BYTES = 400e6
"""For the pixels and results of the images in progress. A larger image is taken alone."""


@dataclass
class Outcome:
    """The images that were labelled, those whose outputs were up to date, and those that failed."""

    labelled: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)
    """Each with its message."""
    replaced: list[Path] = field(default_factory=list)
    """Where the files are now that lay in the outputs' places, and that no batch had written."""

    def summary(self, folder: Path) -> str:
        """One line on how the batch into `folder` went."""
        done = len(self.labelled) + len(self.kept)
        kept = f", of which {len(self.kept)} up to date already" if self.kept else ""
        text = f"Labelled {done} of {done + len(self.failed)} into {folder}{kept}."
        if self.replaced:
            text += (
                f" {counted(len(self.replaced), 'file')} there had been edited or had come from "
                f"elsewhere, and went to {folder / REPLACED}."
            )
        return text


def labelling(
    model: Model,
    sources: Sequence[Source],
    folder: Path,
    *,
    complain: Callable[[str], object],
    kinds: Sequence[str] = ("labels",),
    options: Options | None = None,
    legend: Legend | None = None,
    protected: Iterable[Path] = (),
    failed: Mapping[Path, str] | None = None,
) -> Work[Outcome]:
    """Write each of the `kinds` of output for each source, unless it is up to date.

    Each failure goes to `complain`, from any thread. `legend` gives the model's classes other names
    and colours. No file of the sources is replaced, and none that is `protected`. `failed` are
    further inputs, which could not be opened, with the messages that say why.
    """
    failed = dict(failed or {})
    for text in failed.values():
        complain(text)
    writing.layers_for(kinds)
    if not sources:
        return Outcome(failed=failed)
    labeller = Labeller(model, options or Options(), sum(map(_planes, sources)))
    inputs = [*protected, *failed, *(file for source in sources for file in source.files)]
    kinds, legend = [*dict.fromkeys(kinds)], legend or writing.legend_of(model)
    batch = _Batch(labeller, folder, kinds, legend, inputs, complain, place_for_replaced(folder))
    batch.check(sources)
    outcome = yield from labeller.running(partial(batch.run, sources))
    return replace(outcome, failed=failed | outcome.failed)


def _planes(source: Source) -> int:
    return math.prod(source.stack.planes)


def _out_of_room(error: BaseException | None) -> bool:
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return full or (error is not None and _out_of_room(error.__cause__))


@dataclass
class _Batch:
    labeller: Labeller
    folder: Path
    kinds: Sequence[str]
    legend: Legend
    inputs: Sequence[Path]
    complain: Callable[[str], object]
    aside: Path
    replaced: list[Path] = field(default_factory=list)

    def check(self, sources: Sequence[Source]) -> None:
        """Refuse, before any work, outputs that clash with inputs or with each other."""
        names = [writing.merged_path(kind) for kind in self.kinds if kind in writing.MERGERS]
        for kind in self.kinds:
            names += [name for s in sources for name in writing.paths_of(kind, s, self.legend)]
        if twice := [name for name, uses in Counter(names).items() if uses > 1]:
            raise JslError(
                f"{self.folder / twice[0]}: Two results would share this name. "
                "Label them separately."
            )
        check_outputs([self.folder / name for name in (*names, Path(HIDDEN, "*"))], self.inputs)

    def run(self, sources: Sequence[Source]) -> Outcome:
        layers, futures = writing.layers_for(self.kinds), []
        with Crew(self.labeller.threads + 1, lambda: _OPEN_BYTES) as crew:
            for source in sources:
                self.labeller.check()
                need = math.prod(source.stack.shape) * self.labeller.bytes_per_pixel(source, layers)
                futures.append(crew.submit(partial(self._attempt, source), need))
        self.labeller.check()
        outcome, good = Outcome(replaced=self.replaced), []
        for source, future in zip(sources, futures, strict=True):
            if isinstance(changed := future.result(), str):
                outcome.failed[source.title] = changed
            else:
                (outcome.labelled if changed else outcome.kept).append(source.title)
                good.append(source)
        if good and (kinds := [kind for kind in writing.MERGERS if kind in self.kinds]):
            record = Record(self.folder, Path(HIDDEN))
            self.replaced += record.publish(kinds, "", partial(self._merge, good), self.aside)
        return outcome

    def _merge(self, sources: Sequence[Source], kind: str, folder: Path) -> None:
        parts = [self.folder / writing.paths_of(kind, own, self.legend)[0] for own in sources]
        writing.MERGERS[kind](parts, folder / writing.merged_path(kind))

    def _attempt(self, source: Source) -> bool | str:
        """What `_update` returns, or else the message that says why it failed."""
        try:
            with about(source.title):
                return self._update(source)
        except Exception as error:
            if _out_of_room(error):
                advice = "Make room, and run this again to carry on."
                self.labeller.stop(JslError(f"{self.folder}: The disk is full. {advice}"))
            self.labeller.check()
            if isinstance(error, OSError) and error.strerror:
                text = f"{error.filename or source.title}: {error.strerror}."
            else:  # A JslError has been given the name of its file.
                text = f"{source.title}: " * (not isinstance(error, JslError)) + explain(error)
            self.complain(text)
            return text

    def _update(self, source: Source) -> bool:
        """Bring the outputs of one source up to date. False if they were already."""
        record = Record(self.folder, source.name)
        key = fingerprint(self.labeller.key, self.legend, source.fingerprint())
        if not (kinds := [kind for kind in self.kinds if not record.finished(kind, key)]):
            self.labeller.count(done=_planes(source))
            return False
        writing.check_fits(kinds, source, self.legend)
        planes = self.labeller.mosaics(source, writing.layers_for(kinds), record.workplace)
        if objects := writing.count_objects(kinds, planes):
            names = writing.paths_of("instances", source, self.legend, objects)
            if names != writing.paths_of("instances", source, self.legend):
                check_outputs([self.folder / name for name in names], self.inputs)
        write = partial(writing.write, source=source, planes=planes, legend=self.legend)
        self.replaced.extend(record.publish(kinds, key, write, self.aside))
        shutil.rmtree(record.workplace, ignore_errors=True)
        return True
