"""A batch: labelling sources into a folder, carrying on past the bad ones, and resuming.

Batches of what users name: files and folders, or a project.
"""

import errno
import math
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from jsl_napari.backend.core.errors import JslError, counted, explain
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch import writing
from jsl_napari.batch.channel_matching import seen_by
from jsl_napari.batch.destination import Destination, replaced_notice
from jsl_napari.batch.labeller import BoundedExecutor, Labeller
from jsl_napari.batch.options import KINDS, Options
from jsl_napari.batch.resuming import Record, fingerprint
from jsl_napari.batch.sources import Source
from jsl_napari.files.access import about
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.folders import by_stem, distinct, list_images, output_names, stem
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.label_files import open_labels
from jsl_napari.files.scale import Spacing, spacing_scale
from jsl_napari.files.stack import Channels, kept_sizes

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
    model: TrainedModel,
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
            with BoundedExecutor(self.labeller.threads + 1, lambda: _OPEN_BYTES) as executor:
                for source in sources:
                    self.labeller.check()
                    layers = writing.layers_for(destination.kinds(source))
                    need = math.prod(source.stack.shape) * self.labeller.bytes_per_pixel(
                        source, layers
                    )
                    futures.append(executor.submit(partial(self._attempt, source), need))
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


def labelling_files(
    model: TrainedModel,
    inputs: Sequence[Path],
    folder: Path,
    *,
    masks: Path | None = None,
    axes: str | None = None,
    channels: Channels | None = None,
    spacing: Spacing | None = None,
    protected: Iterable[Path] = (),
    notify: Callable[[str], object] = bool,
    **more: Any,
) -> Work[Outcome]:
    """Open the files and folders in `inputs`, and pass them and `more` to `labelling`.

    `masks` holds label images, which pair up with them by stem. `spacing` serves the files
    that state no pixel size, and `notify` is told if some state another.
    """
    if spacing is not None:
        spacing_scale(spacing)  # A bad one is no image's fault.
    images, sources, failed = [], [], {}
    for path in inputs:
        try:
            images += list_images(path)
        except JslError as error:
            failed[path] = str(error)
        except OSError as error:
            failed[path] = f"{path}: {error.strerror}."
    images, mask_files = _without_results(distinct(images), folder), by_stem(masks) if masks else {}
    members: set[Path] = set()
    for done, (path, name) in enumerate(zip(images, output_names(images), strict=True)):
        yield Snapshot("Opening images", done, len(images))
        if members and path.resolve() in members:  # Its image was opened by another of its files.
            continue
        try:
            stack = open_image(path, axes, channels, spacing)
            members |= {member.resolve() for member in stack.members}
            own = [
                mask_files[key] for key in map(stem, (path, *stack.members)) if key in mask_files
            ]
            segments = [open_labels(file, stack) for file in own[:1]]
            sources.append(Source(name, stack, masks=segments, origin=stack.files[0]))
        except JslError as error:
            failed[path] = str(error)
    if notice := kept_sizes([source.stack for source in sources], spacing):
        notify(notice)
    protected = [*protected, *mask_files.values()]
    return (
        yield from labelling(model, sources, folder, protected=protected, failed=failed, **more)
    )


def _without_results(images: list[Path], folder: Path) -> list[Path]:
    """Leave out the labels that an earlier batch wrote beside their own images."""
    beside = [path for path in images if path.parent.resolve() == folder.resolve()]
    stems = Counter(path.stem for path in beside)
    names = {path.name for path in beside}
    namesakes = (path for path in beside if stems[path.stem] > 1 or path.stem in names)
    results = {path for path in namesakes if Record.of(folder, Path(path.stem)).wrote(path)}
    return [path for path in images if path not in results]
