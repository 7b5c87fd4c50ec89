"""What reaches an open project from its folder: late parts, missing images and newer versions.

That happens in a folder that is being synced. `Autosave` decides when to look, and when to take in.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.model import TrainedModel
from jsl_napari.files.scenes import file_of
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.unread import Unread
from jsl_napari.project.storage.image_references import look_for
from jsl_napari.project.storage.reading import Part, read_part


@dataclass
class Arrivals:
    """The unread parts that can be read now, and the missing images that have their file."""

    parts: dict[Unread, Part] = field(default_factory=dict)
    images: dict[Entry, Entry] = field(default_factory=dict)

    def deliver(self, project: ProjectDocument) -> list[str]:
        """Put them in `project`, as far as it still wants them, and say what came."""
        said = []
        for part, value in self.parts.items():
            if part in project.unread:
                _receive(project, part, value)
                said.append(f"{part.title} can be read now.")
        for entry, found in self.images.items():
            if entry.missing and entry in project.entries:
                _find(project, entry, found)
                said.append(f"{entry.name} is there now.")
        return said


class FileWatcher:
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
            status = file_of(place).stat()
        except OSError:
            return False
        version = entry, place, status.st_size, status.st_ctime_ns + status.st_mtime_ns
        new = version not in self._tried
        self._tried.add(version)
        return new


def _receive(project: ProjectDocument, part: Unread, value: Part) -> None:
    """Add a stored part that has become readable, as if it had been there from the start."""
    models = project.models
    current = models.learned_unread and models.learned == project.training_request()
    picture, name = part.picture, project.state.base_name
    project.forget([part])
    if isinstance(value, Marks) and picture:
        project.amend(lambda state: state.with_earlier_marks(picture, value, project.reserved))
    elif isinstance(value, Stack) and picture:
        picture.entry.stack = replace(value, scale=picture.entry.stack.scale)
    elif isinstance(value, TrainedModel) and part.kind == "base":
        project.amend(lambda s: replace(s, base=s.base or value) if s.base_name == name else s)
        models.use(project.model or value, None, models.learned_unread)
    elif isinstance(value, TrainedModel):
        models.use(value, part.request, unread=part.request is not None)
        current = False
    if current:
        models.learned = project.training_request()
    project.changed.emit()


def _find(project: ProjectDocument, entry: Entry, found: Entry) -> None:
    """Give a missing image the file of `found`, which has the very pixels that it had."""
    current = project.models.learned == project.training_request()
    entry.stack, entry.origin, entry.own_scale = found.stack, found.origin, None
    project.apply_scale(entry)
    if current:
        project.models.learned = project.training_request()
    project.changed.emit()


def become(project: ProjectDocument, newer: ProjectDocument) -> None:
    """Give a project the contents of a newer version of it, and clear its history.

    An image that both have keeps its `Entry` object, since layers and jobs refer to it.
    """

    def key(entry: Entry) -> object:
        return entry.name, entry.origin, entry.stack.axes, entry.stack.sizes

    known = {key(entry): entry for entry in reversed(project.entries)}
    own = {new: known.pop(key(new), new) for new in newer.entries}
    exported = [own[new] for new in newer.entries if newer.is_exported(new)]
    for new, entry in own.items():
        if entry.stack.path or not new.missing:  # A layer may be the only source of its pixels.
            vars(entry).update(vars(new))

    def moved(picture: Picture) -> Picture:
        return Picture(own[picture.entry], picture.index)

    project.entries = list(own.values())
    marks = {moved(picture): own for picture, own in newer.state.marks.items()}
    project.start_from(replace(newer.state, marks=marks))
    project.settings, project.channels = newer.settings, newer.channels
    project.pixel_size, project.outputs = newer.pixel_size, newer.outputs
    project.own_features, project.proofreading = newer.own_features, newer.proofreading
    project.models.become(newer.models, newer.models.learned and project.training_request())
    project.unread = [replace(u, picture=u.picture and moved(u.picture)) for u in newer.unread]
    project.exporting(exported)(exported)
