"""Bringing images, samples, models and whole projects into a session."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from jsl_napari.backend.core.errors import JslError, counted, first_of
from jsl_napari.backend.model import TrainedModel
from jsl_napari.files.annotations.ilastik import is_ilastik
from jsl_napari.files.axes import AmbiguousAxes
from jsl_napari.files.folders import distinct, list_images, stem
from jsl_napari.files.images.opening import images_in, open_image
from jsl_napari.files.model_file import read_model
from jsl_napari.files.scenes import file_of, flattened
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry, Picture, by_file
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.sparse import SparsePatch
from jsl_napari.project.document.state import State
from jsl_napari.project.session.ilastik_projects import add_ilastik_project
from jsl_napari.project.session.session import Session
from jsl_napari.project.storage.autosave import Autosave
from jsl_napari.project.storage.image_references import is_same, look_for, reopen

SAMPLE = "jsl_sample"
"""An image layer's metadata under this key: a "model" to load, or "classes" and any "strokes"."""


class Opener:
    """Each method reads in the background, after those that were called before it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        session.library.arrived.connect(self._show_again)

    def add_images(
        self, paths: Sequence[Path], axes: str | None = None, channels: Sequence[str] = ()
    ) -> None:
        """Add files, or folders of them, to the user's own project, and show the first."""
        for path in filter(is_ilastik, paths):
            add_ilastik_project(self._session, path)
        paths = [path for path in paths if not is_ilastik(path)]
        session, problems, notices = self._session, list[str](), list[str]()
        painted = [replace(entry) for entry in session.library.own.state.by_entry]

        def read() -> list[Entry]:
            entries, files, members = [], [], set[Path]()
            for path in paths:
                with _collecting(problems):
                    files += list_images(path, notices.append)
            for path in distinct(files):
                if path.resolve() in members:  # One image may be a set of files.
                    continue
                with _collecting(problems):
                    stack, notice = open_guessing(path, axes, channels)
                    entries.append(Entry(stem(path), replace(stack, chosen=None), path.absolute()))
                    members.update(file.resolve() for file in stack.files)
                    notices.extend(filter(None, [notice]))
            problems.extend(changed_since_painted(painted, entries))
            return entries

        def add(entries: list[Entry]) -> None:
            project = session.library.own
            known = by_file(project.entries)
            for place, new in enumerate(entries):
                if (old := known.get(new.files[0].resolve())) and old.fits(new.stack):
                    project.update(old, old.name, new.stack, new.origin)
                    entries[place] = old
            project.add([entry for entry in entries if entry not in project.entries])
            if channels:
                project.configure(project.settings, tuple(channels))
            if entries:
                session.sent_to.emit(Picture.first(entries[0]), None)
            if problems:
                session.complain(first_of(problems))
            elif notices:
                session.complain(notices[0])

        session.with_file("Opening images", read, add)

    def open_project(self, path: Path) -> None:
        """Go on with a stored project, in place of those that are open."""
        if opening := self._session.library.opening(path):
            self._session.with_file("Opening the project", opening, self._start)

    def new_project(self) -> None:
        """Start afresh, unless work that cannot be saved would be lost by that."""
        self._start(Autosave(ProjectDocument()))

    def save_as(self, path: Path) -> None:
        """Give the open project a name, and a folder in which it is saved from now on."""
        session, project = self._session, self._session.project
        moved = session.library.autosaves[project].save_as(path)

        def saved(_: None) -> None:
            if project in session.library.autosaves:
                session.library.own = project
            session.say(f"Saved in {path.name}. Every change goes there from now on.")

        session.with_file("Saving the project", moved.result, saved)

    def find(self, entry: Entry, path: Path, insist: Callable[[], bool]) -> None:
        """Take a missing image from `path`, and any others from beside it.

        If the pixels differ from those that were painted, `insist` decides.
        """
        session, project = self._session, self._session.project
        others = [e for e in project.entries if e.missing and e.origin and e is not entry]

        def read() -> tuple[bool, dict[Entry, Entry | None]]:
            own = _scene_in(path, entry.origin)
            same = look_for(entry, [own, path, *images_in(path)])
            new = same or replace(entry, stack=reopen(entry, own), origin=own)
            found = {e: look_for(e, _beside(path, e.origin)) for e in others if e.origin}
            return bool(same), {entry: new, **found}

        def take(outcome: tuple[bool, dict[Entry, Entry | None]]) -> None:
            same, found = outcome[0], {old: new for old, new in outcome[1].items() if new}
            if same or insist():
                for old, new in found.items():
                    project.update(old, old.name, new.stack, new.origin)
                session.sent_to.emit(Picture.first(entry), None)
                session.say(f"Found {counted(len(found), 'image')}.")

        session.with_file("Opening the image", read, take)

    def load_model(self, name: Path | str | None, sample: ProjectDocument | None = None) -> None:
        """Start from a model file, a bundled model, or nothing. A `sample` begins with it."""
        session = self._session

        def loaded(model: TrainedModel | None) -> None:
            project = sample or session.project
            session.say("")
            with session.reporting():
                state = project.state.based_on(model, Path(name or "").name)
                project.change(None if sample else "choosing a model", state)

        session.with_file("Loading the model", lambda: read_model(name) if name else None, loaded)

    def _show_again(self) -> None:
        """The image on show may have been missing until now, or have other pixels."""
        if self._session.entry in self._session.library.entries:
            self._session.sent_to.emit(self._session.plane, None)

    def _start(self, autosave: Autosave) -> None:
        session, project = self._session, autosave.project
        if not session.library.start_over(autosave):
            session.say("The project stays open, since some of its work is not saved.")
            return
        session.show(project, None)
        session.say("")
        session.resume()


def open_guessing(
    path: Path, axes: str | None = None, channels: Sequence[str] = ()
) -> tuple[Stack, str]:
    """Open an image. If it does not name its axes, guess them, and return a notice on that."""
    try:
        return open_image(path, axes, channels), ""
    except AmbiguousAxes as error:
        return open_image(path, error.guess, channels), (
            f"{flattened(path).name} does not say whether its planes are channels. "
            "Check our guess under Channels."
        )


def changed_since_painted(painted: Sequence[Entry], opened: Sequence[Entry]) -> Iterator[str]:
    """A message for each painted image that has been opened again, and has other pixels now."""
    known = by_file(painted)
    for new in opened:
        old = known.get(new.files[0].resolve()) if new.files else None
        with suppress(JslError):
            if old and old.fits(new.stack) and not is_same(old, new.stack):
                yield f"{old.name} has changed since it was painted. Check that its strokes fit."


def _scene_in(file: Path, former: Path | None) -> Path:
    """The scene of `file` that is called as the image at `former` was; or else `file` itself."""
    scenes = (own for own in images_in(file) if own != file and own.is_relative_to(file))
    ends = (own for own in scenes if f"{former}".endswith(f"{os.sep}{own.relative_to(file)}"))
    return next(ends, file)


def _beside(file: Path, former: Path) -> list[Path]:
    """Where an image may lie that has moved from `former` along with `file`, or within it."""
    tails = [Path(*former.parts[start:]) for start in range(len(former.parts) - 1, 0, -1)]
    places = (holder / tail for tail in tails for holder in (file.parent, file))
    return [place for place in places if file_of(place).exists()]


@contextmanager
def _collecting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except JslError as error:
        problems.append(str(error))


def open_sample(session: Session, entry: Entry, sample: dict[str, Any]) -> None:
    """Give a sample a project, which keeps its classes and model apart from the user's."""
    state = State()
    if "classes" in sample:
        state = State(ClassList().adopting(sample["classes"], ()))
    if (strokes := sample.get("strokes")) is not None:
        picture = Picture.first(entry).volume
        patch = SparsePatch((0,) * strokes.ndim, strokes, strokes > 0)
        state = state.with_marks(picture, state.marks_of(picture).painted(patch))
    project = ProjectDocument(state)
    project.add([entry])
    session.library.add(Autosave(project))
    if "model" in sample:
        Opener(session).load_model(sample["model"], project)
