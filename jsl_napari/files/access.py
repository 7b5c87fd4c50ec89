"""Reading and writing any file: a failure is one sentence, and a write is whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from jsl_napari.backend.errors import JslError


@contextmanager
def about(path: Path | str) -> Iterator[None]:
    """Put the name of the file in front of any message raised inside that lacks it."""
    try:
        yield
    except JslError as error:
        if not str(error).startswith((f"{path}: ", f"{Path(path)}: ")):
            error.args = (f"{path}: {error}",)
        raise


@contextmanager
def decoding(name: Path, kind: str) -> Iterator[None]:
    """Report whatever a decoder raises as a file that is no whole `kind`."""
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
    """Open `path`, which should be a `kind`, for `decoding`. Messages call it by `name`."""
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
    """Write beside `path`, and take its place only once everything is on the disk."""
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
    protected = {_identity(path) for path in sources} - {None}
    stores = {path.resolve() for path in sources if path.suffix.lower() == ".zarr"}
    for path in outputs:
        if _identity(path) in protected or (stores and stores & set(path.resolve().parents)):
            raise JslError(f"{path}: This output would replace an input. Choose another place.")
        if path.is_dir():
            raise JslError(f"{path}: This is a folder. Give the name of a file to write.")
        folder = next(parent for parent in path.absolute().parents if os.access(parent, os.F_OK))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise JslError(f"{path}: {folder} is not a folder that you can write to.")


def _identity(path: Path) -> tuple[int, int] | None:
    """What two names of one file share, whatever the links or the case of the letters."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
