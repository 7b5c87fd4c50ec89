"""A batch: labelling many images into a folder, carrying on past the bad ones, and resuming.

The work flows one way. `labelling_files` opens the images, and `labelling` hands them to the
executor's threads. There, `_Batch.update` has the `Labeller` label an image's chunks, and the
`Destination` write its files. At the end, `_Batch.conclude` writes the files for all images.
"""

import errno
import math
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from jsl_napari.backend.core.errors import JslError, Notify, counted, explain, first_few
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch import writing
from jsl_napari.batch.channel_matching import seen_by
from jsl_napari.batch.destination import Destination, replaced_notice
from jsl_napari.batch.labeller import Labeller
from jsl_napari.batch.method import method_of
from jsl_napari.batch.mosaic import Mosaic
from jsl_napari.batch.options import KINDS, Options
from jsl_napari.batch.resuming import Record, fingerprint
from jsl_napari.batch.sources import Source
from jsl_napari.files.access import about
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.folders import by_stem, distinct, list_images, output_names, stem
from jsl_napari.files.frames import assumed_steps
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.label_files import open_labels
from jsl_napari.files.scale import Spacing, spacing_scale
from jsl_napari.files.scenes import flattened
from jsl_napari.files.stack import Channels, kept_sizes

_OPEN_BYTES = 400e6
"""The budget for the pixels and results of the images in progress, besides `--memory` for their
chunks. A larger image is taken alone."""
_some = partial(first_few, most=5)
"""Names some images in a sentence."""


@dataclass
class Outcome:
    """How a batch went. Each image is given by its path, or by its name if it has no file.

    Attributes
    ----------
    labelled : list of Path
        The images whose outputs were written.
    kept : list of Path
        The images whose outputs were up to date already.
    failed : dict of Path to str
        The images that could not be labelled, each with the reason.
    unfamiliar : list of Path
        Those of the labelled and kept images that are unlike the training.
    outdated : list of Path
        Those of the failed images whose files from an earlier run still lie in the folder.
    earlier : list of Path
        Other images in the folder, whose results are those of another model or other options.
    renewed : list of str
        Kinds of output that were not asked for, but lay in the folder and would have been stale.
    replaced : list of Path
        Where the files are now that lay in the outputs' places, and could not be made again.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> model, images = jsl.load("outdoor"), {"grey": np.full((48, 64, 3), 128, np.uint8)}
    >>> [path.name for path in model.predict_batch(images, "out").labelled]
    ['grey']
    >>> again = model.predict_batch(images, "out")
    >>> again.labelled, len(again.kept), again.failed
    ([], 1, {})
    """

    labelled: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)
    replaced: list[Path] = field(default_factory=list)
    unfamiliar: list[Path] = field(default_factory=list)
    renewed: list[str] = field(default_factory=list)
    outdated: list[Path] = field(default_factory=list)
    earlier: list[Path] = field(default_factory=list)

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
    notify: Notify = bool,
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
            images += list_images(path, notify)
        except JslError as error:
            failed[path] = str(error)
        except OSError as error:
            failed[path] = f"{path}: {error.strerror}."
    images, mask_files = _without_results(distinct(images), folder), by_stem(masks) if masks else {}
    members, given = set[Path](), {*inputs}
    # A field that was found in a plate is named after that, and one that was given after itself.
    names = output_names([path if path in given else flattened(path) for path in images])
    for done, (path, name) in enumerate(zip(images, names, strict=True)):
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
    more |= {"protected": protected, "failed": failed, "notify": notify}
    return (yield from labelling(model, sources, folder, **more))


def labelling(
    model: TrainedModel,
    sources: Sequence[Source],
    folder: Path,
    *,
    complain: Notify,
    kinds: Sequence[str] = ("labels",),
    options: Options | None = None,
    legend: Legend | None = None,
    protected: Iterable[Path] = (),
    failed: Mapping[Path, str] | None = None,
    notify: Notify = bool,
    confirmed: bool = False,
    model_name: str = "",
) -> Work[Outcome]:
    """Write each of the `kinds` of output for each source, unless it is up to date.

    Whatever other kinds the folder holds of a source are renewed with them.
    Each failure goes to `complain`, from any thread. `legend` gives the model's classes other names
    and colours. No file of the sources is replaced, and none that is `protected`. `failed` are
    further inputs, which could not be opened, with the messages that say why. `notify` is told of
    any Z step that is assumed. With `confirmed`, pins are the only objects that are written.
    The record of the method calls the model `model_name`.
    """
    failed, options, given, sources = dict(failed or {}), options or Options(), sources, []
    for source in given:
        try:
            with about(source.title):
                seen = replace(source, stack=seen_by(model, source.stack))
                sources.append(seen.labelled_by(model, options.planes))
        except JslError as error:
            failed[source.title] = str(error)
    for text in failed.values():
        complain(text)
    writing.layers_for(kinds)
    if not sources:
        return Outcome(failed=failed)
    if notice := assumed_steps([source.frames for source in sources]):
        notify(notice)
    labeller = Labeller(model, options, sum(map(_frames, sources)))
    inputs = [*protected, *failed, *(file for source in given for file in source.files)]
    legend = legend or writing.legend_of(model)
    method = method_of(model, options, confirmed, model_name)
    digest = fingerprint(labeller.key, legend, confirmed)
    destination = Destination(folder, kinds, legend, inputs, method, digest)
    batch = _Batch(labeller, destination, complain, failed, confirmed)
    sources = destination.named(sources)
    try:
        with labeller:
            yield from labeller.starting()
            updates = yield from labeller.executor.each(
                batch.update, sources, batch.need, _OPEN_BYTES
            )
            (outcome,) = yield from labeller.executor.each(batch.conclude, [updates])
    except BaseException:
        with suppress(JslError, OSError):  # The rows of the finished images must not be stale.
            destination.merge([], create=False)
        raise
    return outcome


class _Update(NamedTuple):
    """What became of a source, which is given under the name that it got."""

    source: Source
    labelled: bool = False
    unfamiliar: bool = False
    failure: str | None = None


@dataclass
class _Batch:
    """The steps of one run. `unread` are the inputs that could not be opened, with the reasons."""

    labeller: Labeller
    destination: Destination
    complain: Notify
    unread: Mapping[Path, str]
    confirmed: bool

    def need(self, source: Source) -> int:
        """The bytes of one frame of `source` and of its results."""
        layers = writing.layers_for(self.destination.kinds(source))
        return math.prod(source.frames.shape) * self.labeller.bytes_per_pixel(source, layers)

    def update(self, given: Source) -> _Update:
        """Bring the outputs of one source up to date. If that fails, the others go on."""
        labeller, destination = self.labeller, self.destination
        try:
            with about(given.title):
                labeller.executor.check()
                key = fingerprint(
                    labeller.key, destination.legend, self.confirmed, given.fingerprint()
                )
                with destination.claiming(given) as (source, record):
                    if kinds := destination.due(source, record, key):
                        writing.check_fits(kinds, source, destination.legend)
                        layers = writing.layers_for(kinds)
                        mosaics = self._mosaics(source, layers, record.workplace)
                        destination.publish(source, record, kinds, key, mosaics)
                        shutil.rmtree(record.workplace, ignore_errors=True)
                    else:
                        destination.keep(source, record)
                        labeller.count(done=_frames(source))
        except Exception as error:
            return _Update(given, failure=self._report(given, error))
        return _Update(source, bool(kinds), record.facts.unfamiliar)

    def _mosaics(self, source: Source, layers: set[str], workplace: Path) -> list[Mosaic]:
        mosaics = self.labeller.mosaics(source, layers, workplace)
        frames = zip(source.frames.indices(), mosaics, strict=True)
        return [own.showing(self.confirmed, source.renumbering.get(i)) for i, own in frames]

    def _report(self, source: Source, error: Exception) -> str:
        """Tell the user why a source failed, and return that. A full disk stops the whole run."""
        executor = self.labeller.executor
        if _out_of_room(error):
            advice = "Make room, and run this again to carry on."
            executor.stop(JslError(f"{self.destination.folder}: The disk is full. {advice}"))
        executor.check()
        if isinstance(error, OSError) and error.strerror:
            text = f"{error.filename or source.title}: {error.strerror}."
        else:  # A JslError has been given the name of its file.
            text = f"{source.title}: " * (not isinstance(error, JslError)) + explain(error)
        self.complain(text)
        return text

    def conclude(self, updates: Sequence[_Update]) -> Outcome:
        """Write the files for all images, and say how the run went."""
        destination, unread = self.destination, self.unread
        outcome, good = Outcome(failed=dict(unread), replaced=destination.replaced), []
        failed = [(file, name) for file in unread for name in destination.names_of_unread(file)]
        for source, labelled, unfamiliar, failure in updates:
            if failure is not None:
                outcome.failed[source.title] = failure
                failed.append((source.title, source.name))
            else:
                (outcome.labelled if labelled else outcome.kept).append(source.title)
                outcome.unfamiliar += [source.title] * unfamiliar
                good.append(source)
        if good:
            outcome.outdated = [title for title, name in failed if destination.give_up(name)]
            destination.merge(good)
            outcome.earlier = destination.of_other_models()
        outcome.renewed = [kind for kind in KINDS if kind in destination.renewed]
        return outcome


def _frames(source: Source) -> int:
    return math.prod(source.frames.counts)


def _out_of_room(error: BaseException | None) -> bool:
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return full or (error is not None and _out_of_room(error.__cause__))


def _without_results(images: list[Path], folder: Path) -> list[Path]:
    """Leave out the labels that an earlier batch wrote beside their own images."""
    beside = [path for path in images if path.parent.resolve() == folder.resolve()]
    stems = Counter(path.stem for path in beside)
    names = {path.name for path in beside}
    namesakes = (path for path in beside if stems[path.stem] > 1 or path.stem in names)
    results = {path for path in namesakes if Record.of(folder, Path(path.stem)).wrote(path)}
    return [path for path in images if path not in results]
