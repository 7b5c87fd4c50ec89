"""Text, JSON, zip and `.npy` files, within the limits."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.errors import JslError
from jsl_napari.files.access import replacing
from jsl_napari.files.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_MEMBERS, MAX_TEXT_BYTES


def read_bytes(stream: BinaryIO) -> bytes:
    if stream.seek(0, 2) > MAX_TEXT_BYTES:
        raise JslError(f"The file is past the limit of {MAX_TEXT_BYTES >> 30} GiB. Split it.")
    stream.seek(0)
    return stream.read()


def read_lines(stream: BinaryIO) -> list[str]:
    """The lines of UTF-8 text, without the spaces around them and the blank lines at the end."""
    return [line.strip() for line in read_bytes(stream).decode("utf-8-sig").rstrip().splitlines()]


def read_json(stream: BinaryIO) -> Any:
    try:
        return json.loads(read_bytes(stream))
    except json.JSONDecodeError as error:
        raise JslError(
            f"The file is damaged: it stops being JSON at line {error.lineno}."
        ) from error


def write_json(path: Path, head: Mapping[str, Any], key: str, items: Iterable[Any]) -> None:
    """Write the object `head` with one more `key`, whose list holds the `items`, one a line."""
    with replacing(path) as stream:
        stream.write(json.dumps({**head, key: []}).encode().removesuffix(b"]}"))
        for number, item in enumerate(items):
            stream.write(b",\n" if number else b"\n")
            stream.write(json.dumps(item, separators=(",", ":"), allow_nan=False).encode())
        stream.write(b"\n]}\n")


def open_archive(stream: BinaryIO, most: int = MAX_ARCHIVE_BYTES) -> zipfile.ZipFile:
    """Open a zip file, unless it has too many members or unpacks to more than `most` bytes."""
    archive = zipfile.ZipFile(stream)
    members = archive.infolist()
    if sum(member.file_size for member in members) > most:
        raise JslError(f"The file unpacks to more than the limit of {most / 2**30:g} GiB.")
    if len(members) > MAX_ARCHIVE_MEMBERS:
        raise JslError(f"The file holds more than the limit of {MAX_ARCHIVE_MEMBERS:,} members.")
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise JslError("The zip file is not compressed with deflate. Pack it again.")
    return archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """A member's bytes. Unlike `ZipFile.read`, this unpacks no more than the size it states."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def array_from(content: bytes) -> NDArray:
    """The numbers in a `.npy` file, whose header is not trusted with how much to allocate."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    values = np.frombuffer(content, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if fortran else "C").copy("K")
