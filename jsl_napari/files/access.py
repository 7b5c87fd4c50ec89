"""Safe access to files: one-sentence errors, atomic writes, and limits on the size of input.

Every reader opens its file with `reading`, and every writer with `replacing`. Each limit is checked
before the input is decoded, so a damaged header cannot exhaust the memory. docs/formats.md lists
the limits.
"""

import io
import json
import math
import os
import secrets
import zipfile
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.features.planes import MAX_CHANNELS
from jsl_napari.files.scenes import file_of

MAX_PIXELS = 50_000_000_000
"""In one plane that can be read in parts: over 200,000 x 200,000, as in a whole-slide scan."""
MAX_PIECE_BYTES = 2**30
"""In what must be decoded at once: a JPEG, or one tile, strip or Zarr chunk. A memory budget."""
MAX_PLANES = 1_000_000
"""In one stack. The indices of all its planes are listed in memory."""
MAX_TEXT_BYTES = 2**30
"""In a text or JSON file, which is parsed in one piece. A memory budget."""
MAX_ARCHIVE_BYTES = 2**31
"""In all the members of a zip file, once unpacked. A memory budget."""
MAX_ARCHIVE_MEMBERS = 1_000_000
"""In a zip file, whose directory is held in memory. Each of ImageJ's ROIs is a member."""


@contextmanager
def about(path: Path | str) -> Iterator[None]:
    """Put the file's name in front of any `JslError` raised inside, unless it is there."""
    try:
        yield
    except JslError as error:
        if not str(error).startswith((f"{path}: ", f"{Path(path)}: ")):
            error.args = (f"{path}: {error}",)
        raise


@contextmanager
def decoding(name: Path, kind: str) -> Iterator[None]:
    """Turn any exception raised inside into a `JslError`: the file is damaged, or no `kind`."""
    with about(name):
        try:
            yield
        except (JslError, MemoryError):
            raise
        except RecursionError:
            raise JslError("The file is nested too deeply, past about 1,000 levels.") from None
        except Exception as error:  # Decoders raise every type there is on broken input.
            raise JslError(f"The file is damaged, or is not {kind}.") from error


@contextmanager
def reading(path: Path, kind: str, name: Path | None = None) -> Iterator[BinaryIO]:
    """Open a file to read, inside `decoding`.

    `kind` says what the file should be, such as "a COCO file". Messages call it `name`, if given.
    """
    with decoding(name or path, kind):
        try:
            if path.is_dir():
                raise JslError(f"This is a folder, not {kind}.")
            if path.stat().st_size == 0:
                raise JslError("The file is empty.")
            stream = path.open("rb")
        except OSError as error:
            raise JslError(f"{error.strerror}.") from error
        with stream:
            yield stream


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file atomically: to a temporary file beside it, which is synced and renamed."""
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("x+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise JslError(f"{path}: Cannot write the file ({error.strerror or error}).") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, outputs that are inputs or that cannot be written."""
    sources = list(inputs)
    protected = {identity(file_of(path)) for path in sources} - {None}
    holders = {own for path in sources for own in (path, *path.parents) if own.suffix}
    stores = {own.resolve() for own in holders if own.suffix.lower() == ".zarr"}
    for path in outputs:
        if identity(path) in protected or (stores and stores & set(path.resolve().parents)):
            raise JslError(f"{path}: This output would replace an input. Choose another place.")
        if path.is_dir() and path.suffix != ".zarr":
            raise JslError(f"{path}: This is a folder. Give the name of a file to write.")
        folder = next(parent for parent in path.absolute().parents if os.access(parent, os.F_OK))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise JslError(f"{path}: {folder} is not a folder that you can write to.")


def identity(path: Path) -> Hashable:
    """What is the same under all the names of a file; None if it is missing.

    That is its device and inode. Some shares give every file the inode 0, so its path must do.
    """
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else str(path.resolve()).casefold()


def check_size(height: int, width: int, channels: int = 1, planes: int = 1) -> None:
    """Refuse an image past the limits."""
    if height * width > MAX_PIXELS:
        raise JslError(
            f"The image has {height} x {width} pixels, and the limit is {MAX_PIXELS:,}. Crop it."
        )
    if channels > MAX_CHANNELS:
        raise JslError(
            f"The image has {channels} channels, and the limit is {MAX_CHANNELS}. "
            "Choose some with --channels or, if its channels come first, give its axes as CYX."
        )
    if planes > MAX_PLANES:
        raise JslError(f"The stack has {planes:,} planes, and the limit is {MAX_PLANES:,}.")


def check_piece(shape: tuple[int, ...], itemsize: int) -> None:
    """Refuse pixels that could only be decoded all at once, and are too many for that."""
    if math.prod(shape) * itemsize > MAX_PIECE_BYTES:
        raise JslError(
            f"The file stores {' x '.join(str(n) for n in shape if n > 1)} values in one piece, "
            f"and the limit is {MAX_PIECE_BYTES >> 30} GiB. Save it as a tiled TIFF or as OME-Zarr."
        )


def read_bytes(stream: BinaryIO) -> bytes:
    """The whole file, unless it is larger than `MAX_TEXT_BYTES`."""
    if stream.seek(0, 2) > MAX_TEXT_BYTES:
        raise JslError(f"The file is past the limit of {MAX_TEXT_BYTES >> 30} GiB. Split it.")
    stream.seek(0)
    return stream.read()


def read_lines(stream: BinaryIO) -> list[str]:
    """The lines of UTF-8 text, without the spaces around them and the blank lines at the end."""
    return [line.strip() for line in read_bytes(stream).decode("utf-8-sig").rstrip().splitlines()]


def read_json(stream: BinaryIO) -> Any:
    """The file's JSON document. A syntax error is reported with its line."""
    try:
        return json.loads(read_bytes(stream))
    except json.JSONDecodeError as error:
        raise JslError(
            f"The file is damaged: it stops being JSON at line {error.lineno}."
        ) from error


def write_json(path: Path, head: Mapping[str, Any], key: str, items: Iterable[Any]) -> None:
    """Write the JSON object `{**head, key: [*items]}`, holding one item in memory at a time."""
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
    """The array in the bytes of a `.npy` file.

    Unlike `np.load`, this allocates no more than `content` holds, whatever its header states.
    """
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    values = np.frombuffer(content, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if fortran else "C").copy("K")
