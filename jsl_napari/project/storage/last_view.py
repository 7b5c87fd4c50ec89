"""Where the user left a project, so that it opens there again.

That is no part of the work, so it has a file of its own: looking around never rewrites the document
that another machine may be editing, and a file that is lost or damaged costs nothing.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from cattrs import structure

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import read_json, reading, replacing
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.project import ProjectDocument

FILE = "view.json"


@dataclass(frozen=True)
class LastView:
    """The attributes are the stored keys, which docs/project-format.md describes."""

    image: str
    namesakes: int
    """How many earlier images of the project have the same name."""
    plane: tuple[int, ...]
    start: tuple[int, ...]
    stop: tuple[int, ...]
    """The corners of the box that was in view."""
    axis: int
    overlay: str
    outlines: bool
    paint: int

    def plane_in(self, project: ProjectDocument) -> Picture | None:
        """The plane that was in view, if the project still has it."""
        for entry in named(project, self.image)[self.namesakes :][:1]:
            sizes = entry.stack.planes
            spans = zip(self.plane, sizes, strict=False)
            if len(self.plane) == len(sizes) and all(0 <= at < size for at, size in spans):
                return Picture(entry, self.plane)
        return None


def named(project: ProjectDocument, name: str) -> list[Entry]:
    """The project's images of that name."""
    return [entry for entry in project.entries if entry.name == name]


def read_last_view(folder: Path) -> LastView | None:
    """What is stored in a project's folder, if that can be read."""
    with suppress(JslError), reading(folder / FILE, "view of a project") as stream:
        return structure(read_json(stream), LastView)
    return None


def write_last_view(view: LastView, folder: Path) -> None:
    """Store it, if the folder takes it."""
    with suppress(JslError), replacing(folder / FILE) as stream:
        stream.write(json.dumps(asdict(view), indent=1).encode())
