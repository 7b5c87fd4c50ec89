"""A folder of outputs, which many runs fill: it stays whole, and nothing in it is left stale.

An image keeps the name that it has there, and never takes another's. All the files of one image
describe one result. The files for all images, and the record of the method, cover every image in
the folder, whichever run labelled it.
"""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from jsl_napari.backend.core.errors import JslError, counted
from jsl_napari.batch import writing
from jsl_napari.batch.method import METHOD, Json, conditions_of, methods_of, write_methods
from jsl_napari.batch.mosaic import Mosaic, unfamiliar
from jsl_napari.batch.naming import Names, places
from jsl_napari.batch.options import KINDS
from jsl_napari.batch.resuming import (
    HIDDEN,
    REPLACED,
    Facts,
    Record,
    fingerprint,
    place_for_replaced,
)
from jsl_napari.batch.sources import Source
from jsl_napari.batch.thumbnails import Thumbnail
from jsl_napari.files.access import check_outputs, read_lines
from jsl_napari.files.exports import voc
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.table import BY_IMAGE
from jsl_napari.files.folders import VOC_CLASSES, VOC_NAMES
from jsl_napari.files.scenes import file_of

_EXPORTED = ""
"""The key of a result that a program made, and that no batch could make again."""
_VOC_LIST = "voc names"
"""What the shared record calls VOC's list of class names."""
_METHOD_RECORD = Path(HIDDEN, "method")
"""The name of the record that says what was last written of the method."""
_MERGES = 5
"""How often a file for all images is made anew, while other commands go on adding images."""


def replaced_notice(count: int, folder: Path) -> str:
    """The sentence that tells where files went that were in the way."""
    return (
        f"{counted(count, 'file')} there held edits or other results, "
        f"and went to {folder / REPLACED}."
    )


class Destination:
    """One run's view of `folder`, into which it is `asked` to write some kinds of output.

    None of the `inputs` is ever replaced. `method` describes what labels the images, and `model`
    is a digest of that.
    """

    def __init__(
        self,
        folder: Path,
        asked: Sequence[str],
        legend: Legend,
        inputs: Sequence[Path],
        method: Json,
        model: str = "",
    ) -> None:
        self.folder, self.asked, self.legend = folder, [*dict.fromkeys(asked)], legend
        self.replaced: list[Path] = []
        """Where the files are now that were in the way, and that could not be made again."""
        self.renewed: set[str] = set()
        """The kinds that were not asked for, and were written since they would be stale."""
        self._inputs, self._model, self._aside = inputs, model, place_for_replaced(folder)
        self._method = method
        self._names = Names(folder, (record.facts for record in records_in(self.folder)))
        self._naming, self._listing = threading.Lock(), threading.Lock()
        self._own: list[Source] = []
        self._voc_ids: dict[int, int] = {}
        self._shared = self._shared_record().present

    def named(self, sources: Sequence[Source]) -> list[Source]:
        """The sources under their names here. Refuse outputs that clash or would hit an input."""
        sources = self._names.given(sources)
        self._own += sources
        names = [writing.merged_path(kind) for kind in writing.MERGERS if kind in self.asked]
        names += [METHOD, *[Path(BY_IMAGE)] * ("summary" in self.asked)]
        for source in sources:
            names += [
                n for k in self.kinds(source) for n in writing.paths_of(k, source, self.legend)
            ]
        if twice := [name for name, uses in Counter(names).items() if uses > 1]:
            raise JslError(
                f"{self.folder / twice[0]}: Two results would share this name. "
                "Label them separately."
            )
        check_outputs([self.folder / name for name in (*names, Path(HIDDEN, "*"))], self._inputs)
        return sources

    def kinds(self, source: Source) -> list[str]:
        """The kinds that are asked for, and those that the folder already holds for this image."""
        held = *Record.of(self.folder, source.name).present, *self._shared
        return [*dict.fromkeys([*self.asked, *(kind for kind in held if kind in KINDS)])]

    @contextmanager
    def claiming(self, source: Source) -> Iterator[tuple[Source, Record]]:
        """Hold a source's name with a record, while it is labelled.

        If another command has taken the name since this run began, the source gets a new one.
        """
        while not (record := self._claim(source)):
            with self._naming:
                self._names.note(Record.of(self.folder, source.name).facts)
                (source,) = self.named([source])
        try:
            yield source, record
        finally:
            if not record.facts.outputs:
                record.file.unlink(missing_ok=True)

    def _claim(self, source: Source) -> Record | None:
        """The record under the source's name, or None if it is another image's."""
        origin = places(source.origin, self.folder) if source.origin else ()
        Record.begin(self.folder, Facts(name=source.name.as_posix(), origin=origin))
        record = Record.of(self.folder, source.name)
        free = not (origin and record.facts.origin) or self._names.belongs(record.facts, source)
        return record if free else None

    def due(self, source: Source, record: Record, key: str) -> list[str]:
        """The kinds to write, for a result that is made from `key`."""
        return [
            kind
            for kind in self.kinds(source)
            if record.key(kind) != key or (kind in self.asked and not record.intact(kind))
        ]

    def keep(self, source: Source, record: Record) -> None:
        """Note that the outputs are up to date, and where their image lies now."""
        if "voc" in self.asked:
            self._list_voc_classes()
        origin = places(source.origin, self.folder) if source.origin else record.facts.origin
        if record.facts.outdated or record.facts.origin != origin:
            record.facts.outdated, record.facts.origin = False, origin
            record.save()

    def publish(
        self,
        source: Source,
        record: Record,
        kinds: Sequence[str],
        key: str,
        mosaics: Sequence[Mosaic],
    ) -> None:
        """Write these kinds for the `mosaics` of a source's frames, all or none."""
        if objects := writing.count_objects(kinds, mosaics):
            names = writing.paths_of("instances", source, self.legend, objects)
            if names != writing.paths_of("instances", source, self.legend):
                check_outputs([self.folder / name for name in names], self._inputs)
        if "voc" in kinds:
            self._list_voc_classes()
        facts = record.facts
        precious = [kind for kind in kinds if record.key(kind) == _EXPORTED != key]
        if source.origin is not None:
            facts.origin = places(source.origin, self.folder)
        elif facts.origin and not any(
            {*places(f, self.folder)} & {*facts.origin} for f in source.files
        ):
            precious, facts.origin = [*kinds], ()  # The user chose a name that another image had.
        facts.name, facts.title = source.name.as_posix(), writing.title_of(source)
        facts.content = "" if key == _EXPORTED else source.content
        facts.model, facts.outdated = self._model, False
        facts.unfamiliar, facts.method = unfamiliar(mosaics), self._method
        facts.conditions = conditions_of(source.frames)
        facts.conditions["corrected"] = any(own.corrected for own in mosaics)
        labels, doubts = [own.labels for own in mosaics], [own.doubt for own in mosaics]
        facts.thumbnail = Thumbnail.of(source.frames, labels, doubts)
        write = partial(
            writing.write, source=source, mosaics=mosaics, legend=self.legend, voc_ids=self._voc_ids
        )
        self.replaced.extend(record.publish(kinds, key, write, self._aside, precious))
        self.renewed |= {*kinds} - {*self.asked}

    def _list_voc_classes(self) -> None:
        """Add this run's classes to VOC's list of names, once, before any image relies on it.

        The list begins anew only if every image that relies on it is about to be replaced.
        """
        with self._listing:
            if self._voc_ids:
                return
            folder, shared = self.folder / "voc", self._shared_record()
            going = {
                self.folder / path
                for own in self._own
                if not self._model or Record.of(self.folder, own.name).facts.model != self._model
                for path in writing.paths_of("voc", own, self.legend)
            }
            staying = any(file not in going for file in (folder / VOC_CLASSES).rglob("*.png"))
            before, stored = shared.facts.parts.get(_VOC_LIST, []), None
            with (
                suppress(FileNotFoundError, UnicodeError),
                (folder / VOC_NAMES).open("rb") as stream,
            ):
                before = stored = read_lines(stream)
            lines, ids = voc.join_class_list(before if staying else [], self.legend)
            if lines != stored:
                shared.facts.parts[_VOC_LIST] = lines

                def write(_: str, staging: Path) -> None:
                    voc.write_class_list(staging / "voc", lines)

                self.replaced += shared.publish([_VOC_LIST], "", write, self._aside)
            self._voc_ids = ids

    def export(self, source: Source, label: Callable[[set[str]], Sequence[Mosaic]]) -> list[Path]:
        """Write a result that `label(layers)` gives, and return the files that were asked for."""
        (source,) = self.named([source])
        try:
            with self.claiming(source) as (source, record):
                kinds = self.kinds(source)
                mosaics = label(writing.layers_for(kinds))
                self.publish(source, record, kinds, _EXPORTED, mosaics)
            self.merge([source], create=False)
        except OSError as error:
            raise JslError(f"{self.folder}: Cannot export ({error.strerror or error}).") from error
        objects = writing.count_objects(self.asked, mosaics)
        names = (n for k in self.asked for n in writing.paths_of(k, source, self.legend, objects))
        return [self.folder / name for name in names]

    def give_up(self, name: Path) -> bool:
        """Note that the image of this name failed. True if outputs of it are now out of date."""
        record = Record.of(self.folder, name)
        if record.present:
            record.facts.outdated = True
            record.save()
        return record.facts.outdated

    def names_of_unread(self, file: Path) -> set[Path]:
        """The names of a file that could not be opened, unless only the file has gone since."""
        there = os.access(file_of(file), os.F_OK)
        recorded = self._names.recorded(file)
        return {Path(own.name) for own in recorded if there or own.model != self._model}

    def of_other_models(self) -> list[Path]:
        """The images here that another model labelled, or this one with other options."""
        records = (
            own for own in records_in(self.folder) if own.facts.model not in ("", self._model)
        )
        return sorted(Path(r.facts.title) for r in records if r.present and not r.facts.outdated)

    def merge(self, sources: Sequence[Source], create: bool = True) -> None:
        """Bring the files for all images up to date. With `create`, make those asked for."""
        for kind in writing.MERGERS:
            asked = create and kind in self.asked
            if asked or kind in self._shared:
                own = [writing.paths_of(kind, s, self.legend)[0].as_posix() for s in sources]
                for _ in range(_MERGES):
                    if not self._merge(kind, own, asked):
                        break
        for _ in range(_MERGES):
            if not self._record_method():
                break

    def _record_method(self) -> bool:
        """Write how each image here was labelled. False if that is up to date."""
        record = Record.of(self.folder, _METHOD_RECORD)
        methods = methods_of(own.facts for own in records_in(self.folder) if own.present)
        key = fingerprint(methods)
        if not methods or (record.key("method") == key and record.present):
            return False

        def write(_: str, staging: Path) -> None:
            write_methods(methods, staging / METHOD)

        self.replaced.extend(record.publish(["method"], key, write, self._aside))
        return True

    def _merge(self, kind: str, own: Sequence[str], asked: bool) -> bool:
        """Join the images' files of this kind, of which this run has `own`. False if up to date."""
        shared = self._shared_record()
        records = {
            name: record
            for record in records_in(self.folder)
            for name in record.files(kind)
            if record.present and not record.facts.outdated
        }
        before = shared.facts.parts.get(kind, [])
        order = own if records.keys() <= {*own} else [*before, *own, *sorted(records)]
        records = {name: records[name] for name in order if name in records}
        key = fingerprint([record.files(kind) for record in records.values()])
        whole = shared.intact(kind)
        if shared.key(kind) == key and (whole or not asked):
            return False
        # Where an image's own file was deleted or edited, its rows are in the last joined one.
        parts = {name: None for name, record in records.items() if record.intact(kind)}
        spare = ({*before} & records.keys()) - {*parts} if whole else set()
        last = self.folder / writing.merged_path(kind)
        paths = [*(self.folder / name for name in parts), *[last] * bool(spare)]
        if not paths:
            return False
        only = {last: {records[name].facts.title for name in spare}}
        now = shared.facts.parts[kind] = [n for n in records if n in spare or n in parts]

        def write(kind: str, staging: Path) -> None:
            writing.MERGERS[kind](paths, staging / writing.merged_path(kind), only)

        shrinks = not {*(before or records)} <= {*now}
        self.replaced.extend(shared.publish([kind], key, write, self._aside, [kind] * shrinks))
        return True

    def _shared_record(self) -> Record:
        """The record of the files that belong to all images."""
        return Record.of(self.folder, Path(HIDDEN))


def records_in(folder: Path) -> list[Record]:
    """The record of each image in a folder of outputs."""
    others = {Record.of(folder, name).file for name in (Path(HIDDEN), _METHOD_RECORD)}
    return [Record(folder, file) for file in sorted({*(folder / HIDDEN).glob("*.json")} - others)]


def facts_of(sources: Sequence[Source], folder: Path) -> list[Facts | None]:
    """What a folder records of each source, if it holds any output of it."""
    records = records_in(folder)
    held = {own.facts.name: own.facts for own in records if own.present}
    named = Names(folder, (own.facts for own in records)).given(sources)
    return [held.get(source.name.as_posix()) for source in named]


def intact_merged(kind: str, folder: Path) -> Path | None:
    """A folder's file of this kind for all images, if it is as it was written."""
    intact = Record.of(folder, Path(HIDDEN)).intact(kind)
    return folder / writing.merged_path(kind) if intact else None
