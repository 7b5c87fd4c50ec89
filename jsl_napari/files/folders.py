"""Finding images in folders, pairing them by stem, and naming their outputs."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.images.ome_zarr import is_zarr
from jsl_napari.files.images.opening import SUFFIXES
from jsl_napari.files.ordering import natural_key

VOC_IMAGES, VOC_CLASSES, VOC_OBJECTS = "JPEGImages", "SegmentationClass", "SegmentationObject"
"""The subfolders of a PASCAL VOC data set."""
VOC_NAMES = "class_names.txt"
"""The list of classes that labelme's export puts beside them."""


def list_images(path: Path) -> list[Path]:
    """Return the image files in a folder, sorted by name; or just `path`, if it is no folder."""
    if not is_folder(path):
        return [path]
    found = list(filter(is_image, entries(path)))
    if not found:  # Each image may have a folder of its own, with `images` and `masks` in it.
        found = sorted(filter(is_image, path.glob("*/images/[!.]*")))
    if not found and is_folder(path / VOC_IMAGES):
        return list_images(path / VOC_IMAGES)
    if not found:
        raise JslError(f"{path}: The folder holds no PNG, JPEG, TIFF, WebP or OME-Zarr image.")
    return found


def is_image(path: Path) -> bool:
    """Whether `path` has the suffix of an image, and is no plain folder."""
    return path.suffix.lower() in SUFFIXES and not is_folder(path)


def is_folder(path: Path) -> bool:
    """Whether `path` is a plain folder. A Zarr is a directory too, but stands for one image."""
    return path.is_dir() and not is_zarr(path)


def entries(folder: Path) -> list[Path]:
    """What a folder holds that is not hidden, sorted by name: z3 comes before z15."""
    try:
        found = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        raise JslError(f"{folder}: {error.strerror}.") from error
    return sorted(found, key=lambda entry: natural_key(entry.name))


def stem(path: Path) -> str:
    """The name by which files pair up: `a.ome.tif` goes with `a.png`."""
    return path.stem.removesuffix(".ome")


def by_stem(path: Path) -> dict[str, Path]:
    """Index the images at `path` by stem, in the order of their names."""
    if not path.exists():
        raise JslError(f"{path}: No such file or folder.")
    files: dict[str, Path] = {}
    for file in list_images(path):
        if (other := files.setdefault(stem(file), file)) != file:
            raise JslError(f"{other} and {file} share a stem, so they cannot be told apart.")
    return files


def distinct(paths: Iterable[Path]) -> list[Path]:
    """Drop repeats of a path, however it is spelled."""
    return list({_absolute(path): path for path in paths}.values())


def output_names(images: Sequence[Path]) -> list[Path]:
    """Give each image a name of its own, to which an output adds its suffix.

    The name is the stem. Clashing stems keep their path below their common parent and, where
    they still clash, their own suffix.
    """
    groups: dict[str, list[Path]] = {}
    for image in images:
        groups.setdefault(image.stem.casefold(), []).append(_absolute(image).parent)
    common = {key: os.path.commonpath(parents) for key, parents in groups.items()}
    below = [_absolute(image).relative_to(common[image.stem.casefold()]) for image in images]
    uses = Counter(str(path.with_suffix("")).casefold() for path in below)
    return [
        path.with_suffix("") if uses[str(path.with_suffix("")).casefold()] == 1 else path
        for path in below
    ]


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))
