"""The JSON documents in a project folder: the main one, and each plane's marks.

Each record's attributes are its stored keys, so renaming one changes the format.
docs/project-format.md describes them.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from cattrs.preconf.json import make_converter

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.settings import Settings
from jsl_napari.files.access import read_json, reading, replacing
from jsl_napari.files.scale import Scale

T = TypeVar("T")

FORMAT = "jsl-napari project"
VERSION = 4
DOCUMENT = "project.json"
PARTS = {"marks": ".json", "models": ".jsl", "images": ".npy"}
"""The subfolders, and the suffix of the files in each."""
PART_NAME = re.compile(r"(marks|models|images)/[0-9a-f]{16}\.(json|jsl|npy)")
"""The only names that a document may refer to, so that none reaches outside its folder."""

_JSON = make_converter()


@dataclass(frozen=True)
class ClassRecord:
    """A class. `paint` is the value that stands for it in the marks."""

    id: int
    name: str
    colour: str
    paint: int
    role: str = ""


@dataclass(frozen=True)
class PlaneRecord:
    """A plane that has marks, and the name of the file that holds them."""

    index: tuple[int, ...]
    marks: str
    fingerprints: dict[str, str]


@dataclass(frozen=True)
class ImageRecord:
    """An image: where it is found, how it is read, and its planes that have marks."""

    name: str
    shape: tuple[int, ...]
    axes: str
    scale: Scale
    given_scale: Scale | None
    paths: tuple[str, ...]
    copy: str | None
    fingerprint: str
    exported: bool
    painted: tuple[PlaneRecord, ...]


@dataclass(frozen=True)
class OutputsRecord:
    """The kinds of result that were last written, and where."""

    kinds: tuple[str, ...]
    paths: tuple[str, ...]
    confirmed: bool = False


@dataclass(frozen=True)
class ProjectRecord:
    """The main document, `project.json`."""

    classes: tuple[ClassRecord, ...]
    images: tuple[ImageRecord, ...]
    channels: tuple[str, ...]
    settings: Settings
    base: str | None
    base_name: str
    model: str | None
    model_is_current: bool
    pixel_size: tuple[float, ...] | None
    outputs: OutputsRecord
    revisions: dict[str, int]
    learns_in_pauses: bool | None = None
    """None in a project from before there was thorough training."""
    rules: ObjectRules = field(default_factory=ObjectRules)
    proofreading: bool = False

    @property
    def parts(self) -> set[str]:
        """The files in the folder that it names."""
        marks = (plane.marks for image in self.images for plane in image.painted)
        names = (self.base, self.model, *(image.copy for image in self.images), *marks)
        return {name for name in names if name is not None}


@dataclass(frozen=True)
class BlockRecord:
    """One block of the sparse map of strokes, with its compressed values."""

    top: int
    left: int
    values: bytes


@dataclass(frozen=True)
class EditRecord:
    """A pinned or banned segment: its box, its mask, and the `paint` of a pin's class.

    The parts of one that goes through several planes of a volume share a `number`.
    """

    top: int
    left: int
    height: int
    width: int
    mask: bytes
    paint: int | None
    number: int | None = None


@dataclass(frozen=True)
class MarksRecord:
    """The strokes, clicks and segment edits on one plane."""

    strokes: tuple[BlockRecord, ...]
    clicks: tuple[tuple[int, int, int], ...]
    edits: tuple[EditRecord, ...]


def project_folder(path: Path) -> Path | None:
    """The project that `path` names, by its folder or its document; None if it is no project."""
    folder = path.parent if path.name == DOCUMENT else path
    return folder if (folder / DOCUMENT).is_file() else None


def write_record(record: ProjectRecord | MarksRecord, path: Path) -> bytes:
    """Write a document atomically, and return what it holds."""
    document = {"format": FORMAT, "version": VERSION, **_JSON.unstructure(record)}
    content = json.dumps(document, indent=1 if path.name == DOCUMENT else None).encode()
    with replacing(path) as stream:
        stream.write(content)
    return content


@contextmanager
def reading_record(path: Path, kind: type[T]) -> Iterator[T]:
    """Read a document. Whatever goes wrong in the context is reported as damage to the file."""
    with reading(path, "part of a jsl-napari project") as stream:
        document = read_json(stream)
        require(document["format"] == FORMAT)
        if document["version"] > VERSION:
            raise JslError(
                "The project was saved by a newer version of jsl-napari, in format "
                f"{document['version']}. Upgrade jsl-napari to open it."
            )
        if document["version"] == 1 and kind is ProjectRecord:
            _upgrade_version_1(document)
        if document["version"] < 3 and kind is ProjectRecord:  # Those knew no volumes.
            document["settings"]["planes"] = True
        yield _JSON.structure(document, kind)


def require(condition: object) -> None:
    """Refuse a document whose values are out of range, or disagree."""
    if not condition:
        raise ValueError("a value is out of range")


def _upgrade_version_1(document: dict[str, Any]) -> None:
    """Add the keys that version 2 brought to the main document. Marks are stored as before."""
    document.update(pixel_size=None, outputs={"kinds": ["labels"], "paths": []}, revisions={})
    for image in document["images"]:
        image["given_scale"] = None
        for plane in image["painted"]:
            plane["fingerprints"] = {}
