"""What a batch has finished, kept in a hidden subfolder of its outputs.

An output counts as finished only if it was made from the same model, options and input, and if its
bytes are still those that were written. Times and sizes are never trusted. Any other file in an
output's place is someone's work, and is kept.
"""

import hashlib
import json
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cattrs
import numpy as np

from jsl_napari.backend.errors import JslError
from jsl_napari.files.access import replacing
from jsl_napari.files.lazy import blocks

HIDDEN = ".jsl"
REPLACED = Path(HIDDEN, "replaced")
VERSION = version("jsl-napari")

_Entries = dict[str, tuple[str, dict[str, str]]]
"""For each kind of output, what it was made from, and the digest of each of its files."""


def place_for_replaced(folder: Path) -> Path:
    """Where one run keeps the files that were in the way of its outputs."""
    return folder / REPLACED / f"{time.strftime('%Y-%m-%d_%H%M')}_{secrets.token_hex(3)}"


def fingerprint(*values: Any) -> str:
    """A digest of plain values, dataclasses, arrays, lazy pixels, and the content of paths."""

    def encode(value: Any) -> Any:
        if isinstance(value, Path):
            return _content(value)
        if isinstance(value, slice):
            return value.start, value.stop
        if isinstance(value, np.generic):
            return value.item()
        if hasattr(value, "dtype"):
            return value.shape, str(value.dtype), _values(value)
        if is_dataclass(value):
            return [getattr(value, field.name) for field in fields(value)]
        raise TypeError(type(value))

    return hashlib.sha256(json.dumps(values, default=encode).encode()).hexdigest()[:32]


def _content(path: Path) -> Any:
    if path.is_dir():
        return {entry.name: entry for entry in sorted(path.iterdir())}
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _values(array: Any) -> str:
    digest = hashlib.sha256()
    for box in blocks(array.shape) if len(array.shape) > 1 else [...]:
        digest.update(np.ascontiguousarray(array[box]).data)
    return digest.hexdigest()


class Record:
    """The outputs of the image called `name` in `folder`. Unfinished work lies in `workplace`."""

    def __init__(self, folder: Path, name: Path) -> None:
        self._folder = folder
        self.workplace = folder / HIDDEN / fingerprint(name.as_posix())
        self._file = self.workplace.with_suffix(".json")
        try:
            self._entries = cattrs.structure(json.loads(self._file.read_bytes()), _Entries)
        except Exception:  # Without a record that can be read, the work is done again.
            self._entries = {}

    def finished(self, kind: str, key: str) -> bool:
        """Whether this kind of output was made under `key`, and is still as it was written."""
        made_from, files = self._entries.get(kind, ("", {}))
        whole = (_holds(self._folder / name, digest) for name, digest in files.items())
        return made_from == key and bool(files) and all(whole)

    def wrote(self, path: Path) -> bool:
        """Whether `path`, which lies in the folder itself, is the labels that were written."""
        digest = self._entries.get("labels", ("", {}))[1].get(path.name)
        return digest is not None and _holds(path, digest)

    def publish(
        self, kinds: Sequence[str], key: str, write: Callable[[str, Path], None], aside: Path
    ) -> list[Path]:
        """Have `write(kind, folder)` make drafts, and move them into place once all are whole.

        Files that lay there, and that no batch wrote, go below `aside`. Return their new paths.
        """
        drafts, made = self.workplace / secrets.token_hex(4), {}
        try:
            for kind in kinds:
                try:
                    write(kind, drafts / kind)
                except JslError as error:  # Speak of the output, not of its draft.
                    text = str(error).replace(str(drafts / kind), str(self._folder))
                    raise JslError(text) from error
                made[kind] = _digests(drafts / kind)
            kept = [path for kind in kinds for path in self._set_aside(kind, made[kind], aside)]
            self._entries |= {kind: (key, made[kind]) for kind in kinds}
            with replacing(self._file) as stream:
                stream.write(json.dumps(self._entries).encode())
            for kind in kinds:
                for name in made[kind]:
                    _move(drafts / kind / name, self._folder / name)
            return kept
        finally:
            shutil.rmtree(drafts, ignore_errors=True)
            with suppress(OSError):  # It stays if it holds pieces to carry on from.
                self.workplace.rmdir()

    def _set_aside(self, kind: str, new: dict[str, str], aside: Path) -> Iterator[Path]:
        """Keep each file that is neither the `new` output of its name, nor the last one."""
        old = self._entries.get(kind, ("", {}))[1]
        for name in new:
            path = self._folder / name
            with suppress(FileNotFoundError):
                if fingerprint(path) not in (new[name], old.get(name)):
                    (aside / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(path.resolve(), aside / name)
                    yield aside / name


def _digests(folder: Path) -> dict[str, str]:
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): fingerprint(file) for file in files}


def _move(file: Path, place: Path) -> None:
    """In two steps, since a link may lead to another disk, where a move is a copy."""
    target = place.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    near = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        shutil.move(file, near)
        near.replace(target)
    finally:
        near.unlink(missing_ok=True)


def _holds(path: Path, digest: str) -> bool:
    try:
        return path.is_file() and fingerprint(path) == digest
    except OSError:
        return False
