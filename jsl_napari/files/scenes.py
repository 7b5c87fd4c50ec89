"""Paths to the images within a file that holds several: its scenes, positions or wells.

We call each a scene, and its path goes on below that of the file: `slide.czi/Scene 2`,
`data.h5/volume/raw` or `plate.zarr/A/1/0`. So whatever takes or stores the path of an image serves
scenes too. Only in a Zarr does such a path exist on the disk.
"""

import os
import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path

_ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")
"""One of these marks a directory as a Zarr: the first in version 3, and the others in version 2."""
_SUFFIX = re.compile(r"(?<=.)(\.[^.]+\.gz|\.zarr\.zip|\.[^.]+)$", re.IGNORECASE)
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
"""What some system does not allow in a file's name."""
_LONGEST_NAME = 100
"""Characters of a scene's name. With its file's, it must fit the 255 bytes of an output's name."""


def split(path: Path) -> tuple[Path, str]:
    """The file that `path` leads to, and the name of the scene in it, which is empty for none."""
    if not os.path.lexists(path):
        holder = next(filter(os.path.lexists, path.parents), None)
        if holder and holder.is_file():
            return holder, path.relative_to(holder).as_posix()
    return path, ""


def file_of(path: Path) -> Path:
    """What holds the image at `path` on the disk: the file of a scene, or else `path` itself."""
    return split(path)[0]


def is_zarr(path: Path) -> bool:
    """Whether `path` is a directory that is named or marked as a Zarr."""
    if not path.is_dir():
        return False
    return path.suffix.lower() == ".zarr" or any((path / mark).exists() for mark in _ZARR_MARKS)


def holder_and_scene(path: Path) -> tuple[Path, str]:
    """As `split`, but an image within a Zarr is a scene of the outermost one."""
    if is_zarr(path) and (stores := [own for own in path.parents if own.name and is_zarr(own)]):
        return stores[-1], path.relative_to(stores[-1]).as_posix()
    return split(path)


def flattened(path: Path) -> Path:
    """The path that a scene would have as a file of its own, such as `slide_Scene 2.czi`.

    Scenes are named, paired and written out by it. Any other path stays as it is.
    """
    file, scene = holder_and_scene(path)
    if not scene:
        return path
    name = stem_of(file)
    return file.with_name(f"{name}_{_UNSAFE.sub('_', scene)}{file.name.removeprefix(name)}")


def suffix_of(file: Path) -> str:
    """The suffix in small letters. That of a packed file has two parts, such as `.nii.gz`."""
    return found[0].lower() if (found := _SUFFIX.search(file.name)) else ""


def without_suffix(file: Path) -> Path:
    """`file`, less what `suffix_of` gives."""
    return file.parent / _SUFFIX.sub("", file.name)


def stem_of(file: Path) -> str:
    """A file's name without its suffix, and without any `.ome` before that."""
    return without_suffix(file).name.removesuffix(".ome")


def safe_name(text: str) -> str:
    """`text` as a name that any system allows for a file. It may be empty."""
    return _UNSAFE.sub("_", text).strip(". ")


def scene_names(stated: Iterable[str | None], noun: str = "Scene") -> list[str]:
    """Distinct names that are fit for files, from those that a file gives its scenes.

    Examples
    --------
    >>> scene_names(["A1: top", None, "well", "Well"])
    ['A1_ top', 'Scene 2', 'well', 'Well (4)']
    """
    names: dict[str, str] = {}
    for number, own in enumerate(stated, 1):
        base = safe_name((own or "")[-_LONGEST_NAME:]) or f"{noun} {number}"
        choices = (f"{base} ({n})" for n in count(number))
        name = base
        while name.casefold() in names:
            name = next(choices)
        names[name.casefold()] = name
    return [*names.values()]
