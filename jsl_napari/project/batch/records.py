"""What a batch has finished, kept in a hidden subfolder of its outputs.

An output counts as finished only if it was made from the same model, options and input, and if its
bytes are still those that were written. Times and sizes are never trusted.
"""

import hashlib
import json
import secrets
import shutil
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cattrs
import numpy as np

from jsl_napari.backend.pixels import SIDE, boxes
from jsl_napari.files.access import replacing

HIDDEN = ".jsl"
VERSION = version("jsl-napari")

_Entries = dict[str, tuple[str, dict[str, str]]]
"""For each kind of output, what it was made from, and the digest of each of its files."""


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
    for box in boxes(array.shape, SIDE, SIDE) if len(array.shape) > 1 else [...]:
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

    def publish(self, drafts: Path, key: str) -> None:
        """Move finished outputs into place. `drafts` holds a copy of the folder for each kind."""
        moves: dict[Path, str] = {}
        for kind in drafts.iterdir():
            files = {f: f.relative_to(kind).as_posix() for f in kind.rglob("*") if f.is_file()}
            self._entries[kind.name] = key, {name: fingerprint(f) for f, name in files.items()}
            moves |= files
        with replacing(self._file) as stream:
            stream.write(json.dumps(self._entries).encode())
        for draft, name in moves.items():
            target = (self._folder / name).resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            # In two steps, since a link may lead to another disk, where a move is a copy.
            near = target.with_name(f".{secrets.token_hex(8)}.partial")
            shutil.move(draft, near)
            near.replace(target)


def _holds(path: Path, digest: str) -> bool:
    try:
        return path.is_file() and fingerprint(path) == digest
    except OSError:
        return False
