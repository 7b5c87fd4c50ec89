"""Class names, and the text file that lists them one a line."""

import re
from pathlib import Path

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import read_lines, reading


def tidy_name(name: str) -> str:
    """A class's name on one line, without control characters or spaces around it."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", name).strip()


def read_class_list(path: Path) -> dict[int, str]:
    """Map ids to names: line n names id n, unless the list starts with labelme's id 0."""
    with reading(path, "a list of class names in UTF-8") as stream:
        names = read_lines(stream)
        if not names or any("\0" in name for name in names):
            raise JslError("The file must list class names in UTF-8, one a line.")
        first = {name: number for number, name in reversed(list(enumerate(names, 1)))}
        for number, name in enumerate(names, 1):
            if not name:
                raise JslError(f"Line {number} is blank, but each line names one id.")
            if first[name] < number:
                raise JslError(f"Line {number} repeats the name {name!r}.")
    if names[:2] == ["__ignore__", "_background_"]:  # labelme's -1 and 0
        names = names[1:]
    return dict(enumerate(names, 0 if names[0] == "_background_" else 1))
