"""The names of images in a folder of outputs, which stay the same from run to run."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from jsl_napari.batch.resuming import (
    Facts,
)
from jsl_napari.batch.sources import Source
from jsl_napari.files.folders import output_names
from jsl_napari.files.scenes import file_of


def places(file: Path, folder: Path) -> tuple[str, ...]:
    """Where a file lies: absolutely, and seen from `folder`, which holds if both are moved."""
    found = [str(file.parent.resolve() / file.name)]
    with suppress(ValueError):  # On Windows, no path leads from one drive to another.
        found.append(os.path.relpath(found[0], folder.resolve()))
    return tuple(found)


class Names:
    """Gives out names in `folder`, where the `recorded` images have theirs already."""

    def __init__(self, folder: Path, recorded: Iterable[Facts]) -> None:
        self._folder = folder
        self._taken: set[str] = set()
        self._facts: dict[str, Facts] = {}
        self._by_place = defaultdict[str, set[str]](set)
        self._by_stem = defaultdict[str, set[str]](set)
        for facts in recorded:
            self.note(facts)

    def note(self, facts: Facts) -> None:
        """Learn of an image that is named after its file."""
        if facts.origin:
            self._taken.add(facts.name.casefold())
            self._facts[facts.name] = facts
            self._by_stem[Path(facts.origin[0]).stem.casefold()].add(facts.name)
        for place in facts.origin:
            self._by_place[place].add(facts.name)

    def recorded(self, file: Path) -> list[Facts]:
        """The records that were made from the file at this path."""
        names = {name for at in places(file, self._folder) for name in self._by_place[at]}
        return [self._facts[name] for name in sorted(names)]

    def belongs(self, facts: Facts, source: Source) -> bool:
        """Whether a record is of this source's file, or of one like it that has since gone."""
        if {*facts.origin} & {*places(_origin(source), self._folder)}:
            return True
        with suppress(OSError):  # Labelling it will say why it cannot be read.
            gone = bool(facts.content) and not file_of(Path(facts.origin[0])).exists()
            return gone and facts.content == source.content
        return False

    def given(self, sources: Sequence[Source]) -> list[Source]:
        """The sources, each under its own name in the folder."""
        names = {source: source.name for source in sources if source.origin is None}
        used = set(map(_folded, names.values()))
        # Each rule is tried for all sources before the next, so that old names are kept first.
        for choices in (self._same_file, self._moved, self._unused, self._longer):
            for source in (own for own in sources if own not in names):
                if name := next((n for n in choices(source) if _folded(n) not in used), None):
                    names[source] = name
                    used.add(_folded(name))
        self._taken |= used
        return [s if names[s] == s.name else replace(s, name=names[s]) for s in sources]

    def _same_file(self, source: Source) -> list[Path]:
        """The names that its file had in earlier runs."""
        found = (own for own in self.recorded(_origin(source)) if self.belongs(own, source))
        return sorted((Path(own.name) for own in found), key=lambda name: name != source.name)

    def _moved(self, source: Source) -> Iterator[Path]:
        """The names of files with the same stem and content, which have since gone."""
        return (Path(own.name) for own in self._namesakes(source) if self.belongs(own, source))

    def _unused(self, source: Source) -> list[Path]:
        """The name that it came with, unless another image has that."""
        return [] if _folded(source.name) in self._taken else [source.name]

    def _longer(self, source: Source) -> Iterator[Path]:
        """The name that it would get in one batch with its namesakes; and then numbered ones."""
        files = [Path(places(_origin(source), self._folder)[0])]
        files += [Path(own.origin[0]) for own in self._namesakes(source)]
        name = output_names([file for file in files if file.anchor == files[0].anchor])[0]
        names = (Path(f"{name} ({number})") if number > 1 else name for number in count(1))
        return (own for own in names if _folded(own) not in self._taken)

    def _namesakes(self, source: Source) -> list[Facts]:
        names = self._by_stem[_origin(source).stem.casefold()]
        return [self._facts[name] for name in sorted(names)]


def _origin(source: Source) -> Path:
    assert source.origin is not None
    return source.origin


def _folded(name: Path) -> str:
    """A name in small letters, since many disks do not tell them from capitals."""
    return name.as_posix().casefold()
