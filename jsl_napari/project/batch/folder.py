"""A batch: labelling sources into a folder, carrying on past the bad ones, and resuming."""

import errno
import math
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Work
from jsl_napari.files.access import about
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.batch import writing
from jsl_napari.project.batch.crew import Crew
from jsl_napari.project.batch.destination import Destination, replaced_notice
from jsl_napari.project.batch.kinds import KINDS
from jsl_napari.project.batch.labeller import Labeller
from jsl_napari.project.batch.options import Options
from jsl_napari.project.batch.records import fingerprint
from jsl_napari.project.batch.sources import Source
from jsl_napari.project.channels import seen_by
from jsl_napari.project.jobs import explain
from jsl_napari.project.status import counted

_OPEN_BYTES = 400e6
"""For the pixels and results of the images in progress. A larger image is taken alone."""
_NAMED = 5
"""The most images that one sentence names."""


@dataclass
class Outcome:
    """The images that were labelled, those whose outputs were up to date, and those that failed."""

    labelled: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)
    """Each with its message."""
    replaced: list[Path] = field(default_factory=list)
    """Where the files are now that lay in the outputs' places, and that it could not make again."""
    unfamiliar: list[Path] = field(default_factory=list)
    """Those of the labelled and kept images that are unlike the training."""
    renewed: list[str] = field(default_factory=list)
    """Kinds of output that were not asked for, but lay in the folder and would have been stale."""
    outdated: list[Path] = field(default_factory=list)
    """Those of the failed images whose files from an earlier run still lie in the folder."""
    earlier: list[Path] = field(default_factory=list)
    """Other images in the folder, whose results are those of another model or other options."""

    def summary(self, folder: Path) -> str:
        """One line on how the batch into `folder` went."""
        done = len(self.labelled) + len(self.kept)
        kept = f", of which {len(self.kept)} up to date already" if self.kept else ""
        text = f"Labelled {done} of {done + len(self.failed)} into {folder}{kept}."
        if self.unfamiliar:
            text += (
                f" Check the labels of {counted(len(self.unfamiliar), 'unfamiliar image')}, "
                f"unlike those of the training: {_some(self.unfamiliar)}."
            )
        if self.renewed:
            text += f" Also renewed, to match: {', '.join(self.renewed)}."
        if self.outdated:
            text += f" The earlier results for {_some(self.outdated)} are out of date."
        if self.earlier:
            text += f" Results for {_some(self.earlier)} come from an earlier model or options."
        if self.replaced:
            text += f" {replaced_notice(len(self.replaced), folder)}"
        return text


def _some(images: Sequence[Path]) -> str:
    more = f" and {len(images) - _NAMED} more" * (len(images) > _NAMED)
    return ", ".join(map(str, images[:_NAMED])) + more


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

    Whatever other kinds the folder holds of a source are renewed with them.
    Each failure goes to `complain`, from any thread. `legend` gives the model's classes other names
    and colours. No file of the sources is replaced, and none that is `protected`. `failed` are
    further inputs, which could not be opened, with the messages that say why.
    """
    failed, given, sources = dict(failed or {}), sources, []
    for source in given:
        try:
            with about(source.title):
                sources.append(replace(source, stack=seen_by(model, source.stack)))
        except JslError as error:
            failed[source.title] = str(error)
    for text in failed.values():
        complain(text)
    writing.layers_for(kinds)
    if not sources:
        return Outcome(failed=failed)
    labeller = Labeller(model, options or Options(), sum(map(_planes, sources)))
    inputs = [*protected, *failed, *(file for source in given for file in source.files)]
    legend = legend or writing.legend_of(model)
    destination = Destination(folder, kinds, legend, inputs, fingerprint(labeller.key, legend))
    batch = _Batch(labeller, destination, complain)
    return (yield from labeller.running(partial(batch.run, destination.named(sources), failed)))


def _planes(source: Source) -> int:
    return math.prod(source.stack.planes)


def _out_of_room(error: BaseException | None) -> bool:
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return full or (error is not None and _out_of_room(error.__cause__))


class _Done(NamedTuple):
    """A source under the name that it got, and whether it had to be labelled."""

    source: Source
    labelled: bool
    unfamiliar: bool


@dataclass
class _Batch:
    labeller: Labeller
    destination: Destination
    complain: Callable[[str], object]

    def run(self, sources: Sequence[Source], unread: Mapping[Path, str]) -> Outcome:
        destination, futures = self.destination, []
        try:
            with Crew(self.labeller.threads + 1, lambda: _OPEN_BYTES) as crew:
                for source in sources:
                    self.labeller.check()
                    layers = writing.layers_for(destination.kinds(source))
                    need = math.prod(source.stack.shape) * self.labeller.bytes_per_pixel(
                        source, layers
                    )
                    futures.append(crew.submit(partial(self._attempt, source), need))
            self.labeller.check()
        except CancelledError:
            with suppress(JslError, OSError):  # The rows of the finished images must not be stale.
                destination.merge([], create=False)
            raise
        outcome, good = Outcome(failed=dict(unread), replaced=destination.replaced), []
        failed = [(file, name) for file in unread for name in destination.names_of_unread(file)]
        for source, future in zip(sources, futures, strict=True):
            if isinstance(done := future.result(), str):
                outcome.failed[source.title] = done
                failed.append((source.title, source.name))
            else:
                (outcome.labelled if done.labelled else outcome.kept).append(source.title)
                outcome.unfamiliar += [source.title] * done.unfamiliar
                good.append(done.source)
        if good:
            outcome.outdated = [title for title, name in failed if destination.give_up(name)]
            destination.merge(good)
            outcome.earlier = destination.of_other_models()
        outcome.renewed = [kind for kind in KINDS if kind in destination.renewed]
        return outcome

    def _attempt(self, source: Source) -> _Done | str:
        """What `_update` returns, or else the message that says why it failed."""
        try:
            with about(source.title):
                return self._update(source)
        except Exception as error:
            if _out_of_room(error):
                advice = "Make room, and run this again to carry on."
                self.labeller.stop(
                    JslError(f"{self.destination.folder}: The disk is full. {advice}")
                )
            self.labeller.check()
            if isinstance(error, OSError) and error.strerror:
                text = f"{error.filename or source.title}: {error.strerror}."
            else:  # A JslError has been given the name of its file.
                text = f"{source.title}: " * (not isinstance(error, JslError)) + explain(error)
            self.complain(text)
            return text

    def _update(self, source: Source) -> _Done:
        """Bring the outputs of one source up to date."""
        destination = self.destination
        key = fingerprint(self.labeller.key, destination.legend, source.fingerprint())
        with destination.claiming(source) as (source, record):
            if kinds := destination.due(source, record, key):
                writing.check_fits(kinds, source, destination.legend)
                planes = self.labeller.mosaics(source, writing.layers_for(kinds), record.workplace)
                destination.publish(source, record, kinds, key, planes)
                shutil.rmtree(record.workplace, ignore_errors=True)
            else:
                destination.keep(source, record)
                self.labeller.count(done=_planes(source))
        return _Done(source, bool(kinds), record.facts.unfamiliar)
