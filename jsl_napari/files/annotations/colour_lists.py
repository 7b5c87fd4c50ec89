"""Which colour stands for which class, as CVAT and CamVid list it. A colour is 0xRRGGBB."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass
from pathlib import Path

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.files.access import reading
from jsl_napari.files.documents import read_lines
from jsl_napari.files.labels import VOID_COLOUR, packed

_BLACK = 0
_LINES = {
    "labelmap.txt": r"(?P<name>[^:]+):\s*(?P<r>\d+)\s*,\s*(?P<g>\d+)\s*,\s*(?P<b>\d+).*",
    "label_colors.txt": r"(?P<r>\d+)\s+(?P<g>\d+)\s+(?P<b>\d+)\s+(?P<name>.+)",
}


@dataclass(frozen=True)
class ColourList:
    """The id of each colour, and the name of each id."""

    ids: Mapping[int, int]
    names: Mapping[int, str]
    sources: tuple[Path, ...] = ()

    @classmethod
    def unnamed(cls, colours: Set[int]) -> "ColourList":
        """Black is 0, and each other colour is a class that goes by its code."""
        ids = {colour: id_ for id_, colour in enumerate(sorted({_BLACK, *colours}))}
        return cls(ids, {id_: f"#{colour:06x}" for colour, id_ in ids.items() if id_})

    @classmethod
    def of(cls, listed: Mapping[int, str], source: Path) -> "ColourList":
        """Number named colours from 1, or from 0 if the first is the background."""
        ids, names = {_BLACK: 0, int(packed(VOID_COLOUR)): UNKNOWN}, {}
        first = 0 if next(iter(listed.values())).casefold() == "background" else 1
        for id_, (colour, name) in enumerate(listed.items(), first):
            if name.casefold() == "void":
                ids[colour] = UNKNOWN
            else:
                ids[colour], names[id_] = id_, name
        return cls(ids, names, (source,))


def colour_list_near(folder: Path) -> ColourList | None:
    """The list in a folder of labels, or beside it."""
    for name, pattern in _LINES.items():
        for path in filter(Path.is_file, (folder / name, folder.parent / name)):
            with reading(path, "a list of colours and class names") as stream:
                return ColourList.of(_parsed(read_lines(stream), pattern), path)
    return None


def _parsed(lines: list[str], pattern: str) -> dict[int, str]:
    listed: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        if line and not line.startswith("#"):
            if not (found := re.fullmatch(pattern, line)):
                raise JslError(f"Line {number} does not give a colour and a name.")
            if (colour := int(packed([int(part) for part in found.group(*"rgb")]))) in listed:
                raise JslError(f"Line {number} repeats a colour.")
            listed[colour] = found["name"].strip()
    return listed
