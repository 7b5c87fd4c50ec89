"""The model file: a zip of one JSON document and the `.npy` arrays that it names.

`model_schema` lists the keys, and `model_conversions` upgrades older files. docs/model-format.md
describes the format.
"""

import hashlib
import io
import json
import zipfile
import zlib
from functools import cache, partial
from pathlib import Path
from typing import Any, get_origin, get_type_hints

import cattrs
import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.model import TrainedModel
from jsl_napari.files.access import array_from, open_archive, read_member, reading, replacing
from jsl_napari.files.model_conversions import convert
from jsl_napari.files.model_schema import CONSTANTS, RECORDS, VERSION

FORMAT = "jsl-napari model"
BUNDLED = {
    name: Path(__file__).parents[1] / "models" / f"{name}.jsl" for name in ("outdoor", "desk")
}
"""The models that come with the package, by the name that users give in place of a path."""

_DOCUMENT = "model.json"


def write_model(model: TrainedModel, path: Path) -> None:
    """Write `model` atomically. The same model gives the same bytes."""
    members: dict[str, bytes] = {}

    def encode(value: Any) -> Any:
        if type(value) in RECORDS:
            return {key: getattr(value, field) for key, field in RECORDS[type(value)].items()}
        if isinstance(value, np.generic):
            return value.item()
        name, buffer = f"arrays/{len(members)}.npy", io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        members[name] = buffer.getvalue()
        return {"$array": name}

    tree = json.loads(json.dumps(model, default=encode))
    digest = _digest(tree, {name: zlib.crc32(content) for name, content in members.items()})
    head = {"format": FORMAT, "version": VERSION, "constants": CONSTANTS, "digest": digest}
    document = json.dumps({**head, "model": tree})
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


def read_model(name: Path | str) -> TrainedModel:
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
        document["model"] = _with_arrays(document["model"], archive)
        convert(document)
        _check_constants(document["constants"])
        return _converter().structure(document["model"], TrainedModel)


def _digest(tree: Any, sums: dict[str, int]) -> str:
    """The SHA-256 of the model's JSON tree and of its arrays' CRCs.

    An altered value could have the right type and still break a prediction, so all are checked.
    """
    arrays = {name: crc for name, crc in sums.items() if name.endswith(".npy")}
    return hashlib.sha256(json.dumps([tree, arrays], sort_keys=True).encode()).hexdigest()


def _with_arrays(tree: Any, archive: zipfile.ZipFile) -> Any:
    """The tree, with each array in the place of its name."""
    if isinstance(tree, list):
        return [_with_arrays(branch, archive) for branch in tree]
    if not isinstance(tree, dict):
        return tree
    if "$array" in tree:
        return array_from(read_member(archive, tree["$array"]))
    return {key: _with_arrays(branch, archive) for key, branch in tree.items()}


def _check_constants(stored: dict[str, Any]) -> None:
    """Refuse weights that were learned for other features than this version measures."""
    for name in CONSTANTS | stored:
        if (theirs := stored.get(name)) != (ours := CONSTANTS.get(name)):
            raise JslError(
                f"The model was trained with {name} = {theirs}, and this version of jsl-napari "
                f"has {ours}. Use the version that trained it, or train it again."
            )


@cache
def _converter() -> cattrs.Converter:
    """A converter from stored records to the backend's classes, which checks each value's type."""
    converter = cattrs.Converter()

    def build(hints: dict[str, Any], record: dict[str, Any], kind: type) -> Any:
        keys = RECORDS[kind]
        if record.keys() != keys.keys():
            raise ValueError(f"missing or unknown keys: {record.keys() ^ keys.keys()}")
        return kind(**{f: converter.structure(record[key], hints[f]) for key, f in keys.items()})

    converter.register_structure_hook_func(_is_array, _array)
    for kind in RECORDS:
        converter.register_structure_hook(kind, partial(build, get_type_hints(kind)))
    return converter


def _array(value: object, _: object) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        raise ValueError("not an array")
    return value


def _is_array(hint: Any) -> bool:
    origin = get_origin(hint) or hint
    return origin is np.ndarray or origin is np.typing.NDArray
