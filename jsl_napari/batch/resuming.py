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
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import cattrs
import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.batch.thumbnails import Thumbnail
from jsl_napari.files.access import replacing
from jsl_napari.files.lazy import chunk_boxes

HIDDEN = ".jsl"
"""The subfolder of records and unfinished work."""
REPLACED = Path(HIDDEN, "replaced")
"""Where files go that were in an output's way, and that no batch could make again."""
VERSION = version("jsl-napari")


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
            return [getattr(value, own.name) for own in fields(value)]
        raise TypeError(type(value))

    return hashlib.sha256(json.dumps(values, default=encode).encode()).hexdigest()[:32]


def _content(path: Path) -> Any:
    if path.is_dir():
        return {entry.name: entry for entry in sorted(path.iterdir())}
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _values(array: Any) -> str:
    digest = hashlib.sha256()
    spatial = getattr(array, "spatial", 2)
    for box in chunk_boxes(array.shape, spatial) if len(array.shape) > 1 else [...]:
        digest.update(np.ascontiguousarray(array[box]).data)
    return digest.hexdigest()


@dataclass
class Facts:
    """What a record stores, as JSON, about one image and its outputs."""

    outputs: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)
    """For each kind of output, what it was made from, and the digest of each of its files."""
    name: str = ""
    title: str = ""
    """What the image is called inside its table and its COCO file."""
    origin: tuple[str, ...] = ()
    """The file after which it is named: its absolute path, and its path from the folder."""
    content: str = ""
    model: str = ""
    """Digests of the image, and of the model and options that labelled it."""
    unfamiliar: bool = False
    outdated: bool = False
    """Whether the image or the model has changed since, and labelling it again failed."""
    method: dict[str, Any] = field(default_factory=dict)
    conditions: dict[str, Any] = field(default_factory=dict)
    """How it was labelled, and how it was read, for the folder's record of the method."""
    thumbnail: Thumbnail | None = None
    parts: dict[str, list[str]] = field(default_factory=dict)
    """In the record of the files for all images: the images' own files that each one joins. For
    VOC's list of names, its lines."""


class Record:
    """The outputs of one image in `folder`. Unfinished work lies in `workplace`."""

    def __init__(self, folder: Path, file: Path) -> None:
        self._folder, self.file, self.workplace = folder, file, file.with_suffix("")
        try:
            stored = json.loads(file.read_bytes())
            # The first records held the outputs alone, and their images keep their rows too.
            self.facts = cattrs.structure(
                stored if "outputs" in stored else {"outputs": stored}, Facts
            )
        except Exception:  # Without a record that can be read, the work is done again.
            self.facts = Facts()

    @classmethod
    def of(cls, folder: Path, name: Path) -> Self:
        """The record of the outputs that are called `name`, which is empty if there are none."""
        return cls(folder, folder / HIDDEN / f"{fingerprint(name.as_posix())}.json")

    @classmethod
    def begin(cls, folder: Path, facts: Facts) -> None:
        """Write a first record, unless there is one. Of two commands that try, only one does."""
        file = cls.of(folder, Path(facts.name)).file
        file.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), file.open("x") as stream:
            stream.write(json.dumps(asdict(facts)))

    def save(self) -> None:
        """Write the facts as they are now."""
        with replacing(self.file) as stream:
            stream.write(json.dumps(asdict(self.facts)).encode())

    def key(self, kind: str) -> str | None:
        """What this kind of output was made from, if it was ever made."""
        return self.facts.outputs.get(kind, (None,))[0]

    def files(self, kind: str) -> dict[str, str]:
        """The digest of each file that was written for this kind, by its path in the folder."""
        return self.facts.outputs.get(kind, ("", {}))[1]

    @property
    def present(self) -> list[str]:
        """The kinds of which a file still lies in the folder, edited or not."""
        return [
            kind
            for kind in self.facts.outputs
            if any((self._folder / name).exists() for name in self.files(kind))
        ]

    def intact(self, kind: str) -> bool:
        """Whether this kind of output is there, and is still as it was written."""
        files = self.files(kind)
        return bool(files) and all(_holds(self._folder / n, digest) for n, digest in files.items())

    def wrote(self, path: Path) -> bool:
        """Whether `path`, which lies in the folder itself, is the labels that were written."""
        digest = self.files("labels").get(path.name)
        return digest is not None and _holds(path, digest)

    def publish(
        self,
        kinds: Sequence[str],
        key: str,
        write: Callable[[str, Path], None],
        aside: Path,
        precious: Collection[str] = (),
    ) -> list[Path]:
        """Have `write(kind, folder)` stage each kind, and move them into place once all are whole.

        Files that lay there go below `aside` if no batch wrote them, or if their kind is
        `precious`. Return their new paths.
        """
        staging, made = self.workplace / secrets.token_hex(4), {}
        try:
            for kind in kinds:
                try:
                    write(kind, staging / kind)
                except JslError as error:  # Speak of the output, not of its temporary place.
                    text = str(error).replace(str(staging / kind), str(self._folder))
                    raise JslError(text) from error
                made[kind] = _digests(staging / kind)
            kept = [
                path
                for kind in kinds
                for path in self._make_way(kind, made[kind], aside, kind in precious)
            ]
            self.facts.outputs |= {kind: (key, made[kind]) for kind in kinds}
            self.save()
            for kind in kinds:
                for name in made[kind]:
                    _move(staging / kind / name, self._folder / name)
            return kept
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):  # It stays if it holds pieces to carry on from.
                self.workplace.rmdir()

    def _make_way(
        self, kind: str, new: dict[str, str], aside: Path, precious: bool
    ) -> Iterator[Path]:
        """Keep each file that is neither the `new` output of its name, nor the last one.

        The last ones go even if the new ones have other names, as when an image became a stack.
        """
        old = self.files(kind)
        for name in new | old:
            path = self._folder / name
            with suppress(FileNotFoundError):
                if fingerprint(path) not in (new.get(name), None if precious else old.get(name)):
                    (aside / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(path.resolve(), aside / name)
                    yield aside / name
                elif name not in new:
                    _remove(path)


def _digests(folder: Path) -> dict[str, str]:
    """The digest of each file below `folder`. A Zarr counts as one file."""
    stores = [*folder.rglob("*.ome.zarr/.zgroup")]
    files = [own.parent for own in stores] or filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): fingerprint(file) for file in files}


def _move(file: Path, place: Path) -> None:
    """Replace `place` atomically. A link may lead to another disk, so `file` goes near it first."""
    target = place.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    near = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        shutil.move(file, near)
        if near.is_dir() and target.exists():  # A Zarr cannot be renamed over another.
            _remove(target.replace(near.with_suffix(".old")))
        near.replace(target)
    finally:
        _remove(near)


def _remove(path: Path) -> None:
    """Delete a file or a Zarr, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _holds(path: Path, digest: str) -> bool:
    """Whether there is a file at `path` with the content of that digest."""
    try:
        return path.exists() and fingerprint(path) == digest
    except OSError:
        return False
