"""A text file of class names, one a line."""

from pathlib import Path

from jsl_napari.backend.errors import JslError
from jsl_napari.files.access import reading


def read_class_list(path: Path) -> dict[int, str]:
    """Map ids to names: line n names id n, unless the list starts with labelme's id 0."""
    with reading(path, "a list of class names in UTF-8") as stream:
        names = [line.strip() for line in stream.read().decode("utf-8-sig").rstrip().splitlines()]
        if not names or any("\0" in name for name in names):
            raise JslError("The file must list class names in UTF-8, one a line.")
        for number, name in enumerate(names, 1):
            if not name:
                raise JslError(f"Line {number} is blank, but each line names one id.")
            if name in names[: number - 1]:
                raise JslError(f"Line {number} repeats the name {name!r}.")
    if names[:2] == ["__ignore__", "_background_"]:  # labelme's -1 and 0
        names = names[1:]
    return dict(enumerate(names, 0 if names[0] == "_background_" else 1))
