"""The model file: a zip of one JSON document and the `.npy` arrays that it names."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_origin

import cattrs
import numpy as np

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.files.access import reading, replacing
from jsl_napari.files.documents import array_from, open_archive, read_member

FORMAT = "jsl-napari model"
VERSION = 2
BUNDLED = {
    name: Path(__file__).parents[1] / "models" / f"{name}.jsl" for name in ("outdoor", "desk")
}

_DOCUMENT = "model.json"


def write_model(model: Model, path: Path) -> None:
    """Write `model` atomically. The same model gives the same bytes."""
    members: dict[str, bytes] = {}

    def encode(value: Any) -> Any:
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, np.generic):
            return value.item()
        name, buffer = f"arrays/{len(members)}.npy", io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        members[name] = buffer.getvalue()
        return {"$array": name}

    tree = json.loads(json.dumps(model, default=encode))
    digest = _digest(tree, {name: zlib.crc32(content) for name, content in members.items()})
    document = json.dumps({"format": FORMAT, "version": VERSION, "digest": digest, "model": tree})
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in {_DOCUMENT: document.encode(), **members}.items():
            # A bare ZipInfo has a fixed date.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def locate_model(name: Path | str) -> Path:
    """Return the file of that name or, if there is none, the bundled model's."""
    path = Path(name)
    if not path.is_file() and str(name) in BUNDLED:
        return BUNDLED[str(name)]
    if not path.exists():
        raise JslError(f"{name}: No such model. Give a model file, or {' or '.join(BUNDLED)}.")
    return path


def read_model(name: Path | str) -> Model:
    """Read a model file, or a bundled model. Nothing in the file is ever run."""
    with reading(locate_model(name), "a jsl-napari model") as stream:
        archive = open_archive(stream)
        document = json.loads(read_member(archive, _DOCUMENT))
        if document["version"] > VERSION:
            raise JslError(
                f"The model was saved by a newer version of jsl-napari, in format "
                f"{document['version']}. Upgrade jsl-napari to open it."
            )
        if document["format"] != FORMAT:
            raise ValueError(document["format"])
        sums = {member.filename: member.CRC for member in archive.infolist()}
        digest = _digest(document["model"], sums)
        if document.get("digest", digest) != digest:
            raise ValueError("the model is not as it was saved")
        return _converter(archive).structure(document["model"], Model)


def _digest(tree: Any, sums: dict[str, int]) -> str:
    """Of all the values. One that was altered could fit its type, and yet break a prediction."""
    arrays = {name: crc for name, crc in sums.items() if name.endswith(".npy")}
    return hashlib.sha256(json.dumps([tree, arrays], sort_keys=True).encode()).hexdigest()


def _converter(archive: zipfile.ZipFile) -> cattrs.Converter:
    """Build dataclasses from their type hints, with the arrays of `archive`."""

    def read_array(reference: dict[str, str], _: object) -> np.ndarray:
        return array_from(read_member(archive, reference["$array"]))

    converter = cattrs.Converter(forbid_extra_keys=True)
    converter.register_structure_hook_func(_is_array, read_array)
    return converter


def _is_array(hint: Any) -> bool:
    origin = get_origin(hint) or hint
    return origin is np.ndarray or origin is np.typing.NDArray
