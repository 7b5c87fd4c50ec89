"""Finding images in folders and in files, pairing them by stem, and naming their outputs."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from jsl_napari.backend.core.errors import JslError, Notify
from jsl_napari.files.images.opening import SUFFIXES, images_in, members_of
from jsl_napari.files.images.unsupported import left_out
from jsl_napari.files.ordering import natural_key
from jsl_napari.files.scenes import file_of, flattened, is_zarr, stem_of, suffix_of, without_suffix

VOC_IMAGES, VOC_CLASSES, VOC_OBJECTS = "JPEGImages", "SegmentationClass", "SegmentationObject"
"""The subfolders of a PASCAL VOC data set."""
VOC_NAMES = "class_names.txt"
"""The list of classes that labelme's export puts beside them."""
METHOD_FILE = "method.json"
"""The record that a batch writes beside its labels."""


def list_images(path: Path | str, notify: Notify = bool) -> list[Path]:
    """List the images in a folder, or in a file with several scenes, positions or wells.

    Parameters
    ----------
    path : str or Path
        A folder, a file, or the directory of an OME-Zarr.
    notify : callable, optional
        Is given a sentence on the files of a folder that are left out, if there are any.

    Returns
    -------
    list of Path
        A path for each image, as `open_image` takes it, in the order of the files' names. That of
        a scene goes on below its file, as in "slide.czi/Scene 2". An image that spans several
        files is listed by the first.

    Raises
    ------
    JslError
        If a folder holds no image.

    Examples
    --------
    >>> import numpy as np, tifffile
    >>> import jsl_napari as jsl
    >>> with tifffile.TiffWriter("wells.ome.tif") as file:
    ...     for well in ("A1", "A2"):
    ...         _ = file.write(np.zeros((32, 48), np.uint8), metadata={"Name": well})
    >>> [path.as_posix() for path in jsl.list_images("wells.ome.tif")]
    ['wells.ome.tif/A1', 'wells.ome.tif/A2']
    """
    found = _image_paths(Path(path), notify)
    return once_each(found) if is_folder(Path(path)) else found


def once_each(paths: Iterable[Path]) -> list[Path]:
    """Of the paths to one OME-TIFF that spans several files, keep the first."""
    kept, members = [], set[Path]()
    for path in paths:
        if not (members and path.resolve() in members):
            kept.append(path)
            members.update(member.resolve() for member in members_of(path))
    return kept


def _image_paths(path: Path, notify: Notify) -> list[Path]:
    """Every path that opens an image at `path`."""
    if not is_folder(path):
        return images_in(path)
    listed = entries(path)
    found = list(filter(is_image, listed))
    notice = left_out([own for own in listed if not (is_image(own) or own.is_dir())])
    if not found:  # Each image may have a folder of its own, with `images` and `masks` in it.
        found = sorted(filter(is_image, path.glob("*/images/[!.]*")))
    if not found and is_folder(path / VOC_IMAGES):
        return _image_paths(path / VOC_IMAGES, notify)
    if not found:
        raise JslError(f"{path}: The folder holds no image that can be read. {notice}".strip())
    if notice:
        notify(notice)
    return [image for file in found for image in images_in(file)]


def is_image(path: Path) -> bool:
    """Whether `path` is a Zarr, or leads to a file with the suffix of an image."""
    return is_zarr(path) if path.is_dir() else suffix_of(file_of(path)) in SUFFIXES


def is_folder(path: Path) -> bool:
    """Whether `path` is a plain folder. A Zarr is a directory too, but stands for a file."""
    return path.is_dir() and not is_zarr(path)


def entries(folder: Path) -> list[Path]:
    """What a folder holds that is not hidden, sorted by name: z3 comes before z15."""
    try:
        found = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        raise JslError(f"{folder}: {error.strerror}.") from error
    return sorted(found, key=lambda entry: natural_key(entry.name))


def stem(path: Path) -> str:
    """The name by which files pair up: `a.ome.tif` goes with `a.png`.

    That of a scene is joined to its file's: `a.czi/Scene 2` goes with `a_Scene 2.png`.
    """
    return stem_of(flattened(path))


def by_stem(path: Path, notify: Notify = bool) -> dict[str, Path]:
    """Index the images at `path` by stem, in the order of their names."""
    if not file_of(path).exists():
        raise JslError(f"{path}: No such file or folder.")
    files: dict[str, Path] = {}
    for file in _image_paths(path, notify):
        if (other := files.setdefault(stem(file), file)) != file:
            raise JslError(f"{other} and {file} share a stem, so they cannot be told apart.")
    return files


def distinct(paths: Iterable[Path]) -> list[Path]:
    """Drop repeats of a path, however it is spelled."""
    return list({_absolute(path): path for path in paths}.values())


def output_names(images: Sequence[Path]) -> list[Path]:
    """Give each image a name of its own, to which an output adds its suffix.

    The name is the stem. Clashing stems keep their path below their common parent and, where
    they still clash, their own suffix. A scene is named after its file too, unless it is a
    directory in a Zarr and has not been `flattened`.
    """
    files = [_absolute(image if image.is_dir() else flattened(image)) for image in images]
    keys = [without_suffix(file).name.casefold() for file in files]
    groups: dict[str, list[Path]] = {}
    for key, file in zip(keys, files, strict=True):
        groups.setdefault(key, []).append(file.parent)
    common = {key: os.path.commonpath(parents) for key, parents in groups.items()}
    below = [file.relative_to(common[key]) for key, file in zip(keys, files, strict=True)]
    uses = Counter(str(without_suffix(path)).casefold() for path in below)
    return [
        path if uses[str(without_suffix(path)).casefold()] > 1 else without_suffix(path)
        for path in below
    ]


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))
