"""Files that turn up after a project was opened, as they do in a syncing folder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from jsl_napari.backend.errors import JslError
from jsl_napari.project.picture import Entry
from jsl_napari.project.project import Project, Unread
from jsl_napari.project.storage.images import look_for
from jsl_napari.project.storage.reading import Part, read_part


@dataclass
class Arrivals:
    """The unread parts that can be read now, and the missing images that have their file."""

    parts: dict[Unread, Part] = field(default_factory=dict)
    images: dict[Entry, Entry] = field(default_factory=dict)

    def deliver(self, project: Project) -> list[str]:
        """Put them in `project`, as far as it still wants them, and say what came."""
        said = []
        for part, value in self.parts.items():
            if part in project.unread:
                project.receive(part, value)
                said.append(f"{part.title} can be read now.")
        for entry, found in self.images.items():
            if entry.missing and entry in project.entries:
                project.find(entry, found)
                said.append(f"{entry.name} is there now.")
        return said


class Watch:
    """Looks for what a project lacks. An image's file is read again only once it has changed."""

    def __init__(self) -> None:
        self._tried: set[tuple[Entry, Path, int, int]] = set()

    def look(self, unread: Sequence[Unread], missing: Sequence[Entry]) -> Arrivals:
        """Read what has turned up. This may be slow."""
        arrivals = Arrivals()
        for part in unread:
            with suppress(JslError):
                arrivals.parts[part] = read_part(part)
        for entry in missing:
            places = [place for place in entry.sought if self._is_new(entry, place)]
            if found := look_for(replace(entry), places):
                arrivals.images[entry] = found
        return arrivals

    def _is_new(self, entry: Entry, place: Path) -> bool:
        try:
            status = place.stat()
        except OSError:
            return False
        version = entry, place, status.st_size, status.st_ctime_ns + status.st_mtime_ns
        new = version not in self._tried
        self._tried.add(version)
        return new
