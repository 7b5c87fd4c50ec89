"""A project folder that one window holds, and writes to.

Every part is written once, under a new name. Then the document that names the parts is replaced
in one step, and only then are the old parts deleted. So the folder is whole at every moment.

A syncing program may deliver files late, and in any order. So no part is deleted unless this
window has read or written it, and a document that another machine wrote is never replaced.
"""

import errno
import secrets
import shutil
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.files.model_file import write_model
from jsl_napari.files.project_file import (
    DOCUMENT,
    PARTS,
    ClassRecord,
    ImageRecord,
    OutputsRecord,
    PlaneRecord,
    ProjectRecord,
    write_record,
)
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry, Spot
from jsl_napari.project.document.project import Outputs, ProjectDocument
from jsl_napari.project.document.state import State
from jsl_napari.project.document.unread import Unread
from jsl_napari.project.storage.image_references import (
    MAX_COPY,
    look_for,
    spots_under,
    stored_paths,
    take_fingerprints,
    write_copy,
)
from jsl_napari.project.storage.marks_file import write_marks
from jsl_napari.project.storage.reading import Part, Stored, read_document

_WRITERS: dict[str, Any] = {"marks": write_marks, "models": write_model, "images": write_copy}


class NotOurs(JslError):
    """The folder is another window's, or cannot be written, or has been changed behind our back."""


@dataclass(frozen=True, eq=False)
class Contents:
    """A project at one moment, which another thread can write while the user works on."""

    entries: dict[Entry, Entry]
    """Each entry, and a copy of it as it was."""
    exported: set[Entry]
    state: State
    settings: Settings
    channels: tuple[str, ...]
    pixel_size: tuple[float, ...] | None
    outputs: Outputs
    model: TrainedModel | None
    model_is_current: bool
    unread: list[Unread]
    learns_in_pauses: bool
    proofreading: bool

    @classmethod
    def of(cls, project: ProjectDocument) -> "Contents":
        unread, models = project.unread, project.models
        learned_all = models.learned_unread or all(part.kind == "copy" for part in unread)
        return cls(
            {entry: replace(entry) for entry in project.entries},
            set(filter(project.is_exported, project.entries)),
            project.state,
            project.settings,
            project.channels,
            project.pixel_size,
            project.outputs,
            project.model,
            learned_all and project.has_learned(project.training_request()) and models.settled,
            unread,
            models.learns_in_pauses,
            project.proofreading,
        )

    @property
    def work(self) -> list[object]:
        """What the user has made, to compare. The model is left out: it can be trained again."""
        entries = [(e, own.name, own.origin, own.given_scale) for e, own in self.entries.items()]
        choices = self.settings, self.channels, self.pixel_size, self.learns_in_pauses
        return [self.state, entries, *choices]

    @property
    def has_marks(self) -> bool:
        """Whether anything is painted, if only in a file that could not be read."""
        return bool(self.state.marks) or any(part.kind == "marks" for part in self.unread)

    def essentials(self) -> "Contents":
        """Without the images that have neither marks nor a file, whose copies would take time."""
        needed = {*self.state.by_entry, *(u.picture.entry for u in self.unread if u.picture)}
        kept = {e: own for e, own in self.entries.items() if own.origin or e in needed}
        return replace(self, entries=kept)


class Folder:
    """Holds the lock on `path` until it is closed, or the process ends."""

    def __init__(self, path: Path) -> None:
        self.path = path = path.resolve()
        self.edited = False
        """Whether this window has saved work of the user's here."""
        self._parts: dict[int, tuple[str, object]] = {}  # By the id of the object, which it keeps.
        self._opened: dict[str, object] = {}  # The parts as they were when the project was read.
        self._paths: dict[tuple[Path, ...], tuple[str, ...]] = {}
        self._in_files: set[tuple[Path, Spot | None, str]] = set()  # Fingerprints that files have.
        self._window, self._revisions = secrets.token_hex(4), dict[str, int]()
        self._lock = FileLock(path / ".lock", timeout=0, thread_local=False, fallback_to_soft=False)
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise NotOurs(f"{path.name} is open in another window.") from None
        except OSError as error:
            # Some shares have no locks. There, the first to save keeps the folder.
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP):
                raise NotOurs(f"{path} cannot be written ({error.strerror}).") from error
        self._document = self.document()

    @property
    def changed(self) -> bool:
        """Whether the document is no longer the one that this window read or wrote."""
        return self.document() != self._document

    def document(self) -> bytes | None:
        """What the main document holds now, if there is one that can be read."""
        with suppress(OSError):
            return (self.path / DOCUMENT).read_bytes()
        return None

    def is_within(self, record: ProjectRecord) -> bool:
        """Whether a document that came from elsewhere goes on from all the work that was here."""
        return all(record.revisions.get(key, 0) >= count for key, count in self._revisions.items())

    def follow(self, stored: Stored, document: bytes | None = None) -> None:
        """Go on from the project as it was read: at opening, or from a newer `document`."""
        self._document, self._revisions = document or self._document, dict(stored.record.revisions)
        self._parts, self._opened = {}, {}
        self.note(stored.parts)

    def note(self, parts: Mapping[str, Part]) -> None:
        """Note the parts that have been read, so that they are not written again."""
        for name, part in parts.items():
            value = self._opened[name] = part.array if isinstance(part, Stack) else part
            self._parts[id(value)] = name, value

    def write(self, contents: Contents, edited: bool = True) -> None:
        """Bring the folder up to date. `edited` says that the user's work has changed."""
        if self.changed:
            raise NotOurs(f"{self.path.name} has been moved, or changed by another program.")
        state, model, outputs = contents.state, contents.model, contents.outputs
        unread: dict[Entry | None, list[Unread]] = defaultdict(list)
        for part in contents.unread:
            unread[part.picture.entry if part.picture else None].append(part)
        waiting = {part.kind: part.name for part in unread[None]}
        count = self._revisions.get(self._window, 0) + 1
        record = ProjectRecord(
            tuple(ClassRecord(*astuple(c)) for c in state.classes),
            tuple(self._image(contents, entry, unread[entry]) for entry in contents.entries),
            contents.channels,
            contents.settings,
            self._part("models", state.base) if state.base else waiting.get("base"),
            state.base_name,
            waiting.get("model") or (self._part("models", model) if model else None),
            contents.model_is_current,
            contents.pixel_size,
            OutputsRecord(
                outputs.kinds,
                self._stored_paths(*filter(None, [outputs.folder])),
                outputs.confirmed,
            ),
            self._revisions | ({self._window: count} if edited else {}),
            contents.learns_in_pauses,
            state.rules,
            contents.proofreading,
        )
        if self.changed:  # Writing the parts may have taken long.
            raise NotOurs(f"{self.path.name} has been changed by another program.")
        self._document = write_record(record, self.path / DOCUMENT)
        self._revisions, self.edited = record.revisions, self.edited or edited
        self._tidy(record.parts)

    def give_up(self) -> None:
        """Leave the folder to another's document, and put back the parts of it that we deleted."""
        with suppress(JslError, OSError):
            for name in read_document(self.path).parts & self._opened.keys():
                if not (self.path / name).exists():
                    _WRITERS[name.partition("/")[0]](self._opened[name], self.path / name)
        self.close()

    def close(self) -> None:
        """Let other windows have the folder."""
        with suppress(OSError):  # Its disk may have gone.
            self._lock.release()

    def delete(self) -> None:
        """Delete the folder, which must be one that holds nothing but a project."""
        with suppress(OSError):
            (self.path / DOCUMENT).unlink()
        self.close()
        shutil.rmtree(self.path, ignore_errors=True)

    def _image(self, contents: Contents, key: Entry, unread: list[Unread]) -> ImageRecord:
        entry, marked = contents.entries[key], contents.state.by_entry.get(key, {})
        stack = entry.stack
        spots = {plane: spots_under(marks, stack, plane) for plane, marks in marked.items()}
        to_know_again = bool(marked or unread) or stack.path is None
        if to_know_again and not entry.missing:
            take_fingerprints(entry, (spot for own in spots.values() for spot in own))

        def plane_record(plane: tuple[int, ...], name: str, own: list[Spot]) -> PlaneRecord:
            known = (spot for spot in own if spot in entry.fingerprints)
            return PlaneRecord(
                plane, name, {",".join(map(str, s.corner)): entry.fingerprints[s] for s in known}
            )

        painted, copy = [], self._part("images", stack.array) if self._needs_copy(entry) else None
        for part in unread:
            if part.kind == "copy":
                copy = part.name
            elif part.picture is not None:
                plane = part.picture.index
                own = [spot for spot in entry.fingerprints if spot and spot.plane == plane]
                painted.append(plane_record(plane, part.name, own))
        for plane, marks in marked.items():
            painted.append(plane_record(plane, self._part("marks", marks), spots[plane]))
        # Next time the file is read in place of the layer, whose scale must not be lost by that.
        stated = entry.stated_scale.spacing or entry.stated_scale.aspect
        of_layer = entry.origin and not (stack.path or entry.missing) and stated
        return ImageRecord(
            entry.name,
            stack.sizes,
            stack.axes,
            entry.stated_scale,
            entry.given_scale or (entry.stated_scale if of_layer else None),
            self._stored_paths(*(entry.missing and entry.sought) or filter(None, [entry.origin])),
            copy,
            entry.fingerprints.get(None, "") if to_know_again else "",
            key in contents.exported,
            tuple(painted),
        )

    def _needs_copy(self, entry: Entry) -> bool:
        """Whether an image is in memory, and no file has the pixels that were painted on."""
        array, origin = entry.stack.array, entry.origin
        if entry.stack.path or not isinstance(array, np.ndarray) or array.nbytes > MAX_COPY:
            return False
        if origin is None or id(array) in self._parts:
            return True
        new = {s: d for s, d in entry.fingerprints.items() if (origin, s, d) not in self._in_files}
        if new and look_for(replace(entry, fingerprints=new), [origin]) is None:
            return True
        self._in_files.update((origin, spot, digest) for spot, digest in new.items())
        return False

    def _stored_paths(self, *places: Path) -> tuple[str, ...]:
        if places not in self._paths:
            self._paths[places] = stored_paths(places, self.path)
        return self._paths[places]

    def _part(self, kind: str, value: object) -> str:
        if id(value) not in self._parts:
            name = f"{kind}/{secrets.token_hex(8)}{PARTS[kind]}"
            _WRITERS[kind](value, self.path / name)
            self._parts[id(value)] = name, value
        return self._parts[id(value)][0]

    def _tidy(self, used: set[str]) -> None:
        """Delete the parts that we know and no longer name, and what a crash left half written."""
        old = [self.path / name for name, _ in self._parts.values() if name not in used]
        self._parts = {key: part for key, part in self._parts.items() if part[0] in used}
        halves = (p for kind in (".", *PARTS) for p in (self.path / kind).glob(".*.partial"))
        for path in [*old, *halves]:
            with suppress(OSError):
                path.unlink()
