"""The recovery folder, where projects are saved until they have a name."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from platformdirs import user_data_path

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.project_file import DOCUMENT
from jsl_napari.project.storage.folder import Folder
from jsl_napari.project.storage.reading import read_document


@dataclass(frozen=True)
class Unnamed:
    """Work that was left without a name: when it was last saved, and its painted images."""

    folder: Path
    saved: datetime
    images: tuple[str, ...]

    @property
    def title(self) -> str:
        more = f" and {len(self.images) - 1} more" * (len(self.images) > 1)
        return f"{self.images[0]:.40}{more}, {self.saved:%d %b %H:%M}"


def user_folder() -> Path:
    """Our folder among the user's data."""
    return user_data_path("jsl-napari", appauthor=False).resolve()


def recovery_folder() -> Path:
    """The folder of unnamed projects."""
    return user_folder() / "unnamed"


def new_folder() -> Folder:
    """A place for one more unnamed project."""
    return Folder(recovery_folder() / f"{datetime.now():%Y-%m-%d-%H%M%S}-{secrets.token_hex(3)}")


def left_behind() -> list[Unnamed]:
    """The unnamed projects that have marks, and that no window holds. The newest is first."""
    found = []
    for document in recovery_folder().glob(f"*/{DOCUMENT}"):
        with suppress(JslError, OSError):
            Folder(document.parent).close()
            images = tuple(i.name for i in read_document(document.parent).images if i.painted)
            saved = datetime.fromtimestamp(document.stat().st_mtime)
            found += [Unnamed(document.parent, saved, images)] * bool(images)
    return sorted(found, key=lambda work: work.saved, reverse=True)
