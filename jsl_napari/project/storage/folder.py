"""A project folder that one window holds, and writes to.

Every part is written once, under a new name. Then the document that names the parts is replaced
in one step, and only then are the old parts deleted. So the folder is whole at every moment.
"""

import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.backend.settings import Settings
from jsl_napari.files.models import write_model
from jsl_napari.files.project_file import (
    DOCUMENT,
    PART_NAME,
    PARTS,
    ClassRecord,
    ImageRecord,
    PlaneRecord,
    ProjectRecord,
    write_record,
)
from jsl_napari.project.picture import Entry
from jsl_napari.project.project import Project
from jsl_napari.project.state import State
from jsl_napari.project.storage.images import describe, paths_of, write_copy
from jsl_napari.project.storage.marks import write_marks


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
    model: Model | None
    model_is_current: bool

    @classmethod
    def of(cls, project: Project) -> "Contents":
        return cls(
            {entry: replace(entry) for entry in project.entries},
            set(filter(project.is_exported, project.entries)),
            project.state,
            project.settings,
            project.channels,
            project.model,
            project.has_learned(project.lesson()) and project.trainer.settled,
        )

    def essentials(self) -> "Contents":
        """Without the images that have neither marks nor a file, whose copies would take time."""
        kept = {e: own for e, own in self.entries.items() if own.origin or e in self.state.by_entry}
        return replace(self, entries=kept)


class Folder:
    """Holds the lock on `path` until it is closed, or the process ends."""

    def __init__(self, path: Path) -> None:
        self.path = path = path.resolve()
        self._parts: dict[int, tuple[str, object]] = {}  # By the id of the object, which it keeps.
        self._images: dict[tuple[object, ...], ImageRecord] = {}
        self._lock = FileLock(path / ".lock", timeout=0, thread_local=False)
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise NotOurs(f"{path.name} is open in another window.") from None
        except OSError as error:
            raise NotOurs(f"{path} cannot be written ({error.strerror}).") from error
        self._document = self._read_document()

    def note(self, parts: Mapping[str, object]) -> None:
        """Note the objects that files hold already, so that they are not written again."""
        self._parts |= {id(value): (name, value) for name, value in parts.items()}

    def write(self, contents: Contents) -> None:
        """Bring the folder up to date."""
        if self._read_document() != self._document:
            raise NotOurs(f"{self.path.name} has been moved, or changed by another program.")
        state, model = contents.state, contents.model
        record = ProjectRecord(
            tuple(ClassRecord(*astuple(c)) for c in state.classes),
            tuple(self._image(contents, entry) for entry in contents.entries),
            contents.channels,
            contents.settings,
            self._part("models", state.base, write_model) if state.base else None,
            state.base_name,
            self._part("models", model, write_model) if model else None,
            contents.model_is_current,
        )
        write_record(record, self.path / DOCUMENT)
        self._document = self._read_document()
        self._tidy(record.parts)

    def close(self) -> None:
        """Let other windows have the folder."""
        self._lock.release()

    def delete(self) -> None:
        """Delete the folder, which must be one that holds nothing but a project."""
        (self.path / DOCUMENT).unlink(missing_ok=True)
        self.close()
        shutil.rmtree(self.path, ignore_errors=True)

    def _read_document(self) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self.path / DOCUMENT).read_bytes()
        return None

    def _image(self, contents: Contents, key: Entry) -> ImageRecord:
        entry = contents.entries[key]
        painted = tuple(
            PlaneRecord(plane, self._part("marks", marks, write_marks))
            for plane, marks in contents.state.by_entry.get(key, {}).items()
        )
        known = entry.stack, entry.origin, bool(painted)
        if known not in self._images:
            record = describe(entry, bool(painted), lambda a: self._part("images", a, write_copy))
            self._images[known] = replace(record, paths=paths_of(entry, self.path))
        exported = key in contents.exported
        return replace(self._images[known], name=entry.name, exported=exported, painted=painted)

    def _part(self, kind: str, value: Any, write: Callable[[Any, Path], None]) -> str:
        if id(value) not in self._parts:
            name = f"{kind}/{secrets.token_hex(8)}{PARTS[kind]}"
            write(value, self.path / name)
            self.note({name: value})
        return self._parts[id(value)][0]

    def _tidy(self, used: set[str]) -> None:
        """Delete the parts that are no longer named, and what a crash left half written."""
        self._parts = {key: part for key, part in self._parts.items() if part[0] in used}
        self._images = {k: r for k, r in self._images.items() if r.copy is None or r.copy in used}
        for path in [
            *self.path.glob(".*.partial"),
            *(p for k in PARTS for p in self.path.glob(f"{k}/*")),
        ]:
            name = path.relative_to(self.path).as_posix()
            if name not in used and (PART_NAME.fullmatch(name) or path.match(".*.partial")):
                with suppress(OSError):
                    path.unlink()
