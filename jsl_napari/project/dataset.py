"""Labelled images read from folders, and what 0 means in their labels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from numpy.typing import NDArray

from jsl_napari.backend.classes import MAX_CLASSES
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.maps import values_in
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Snapshot, Work
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training import training
from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.folders import by_stem
from jsl_napari.files.images import read_image
from jsl_napari.files.labels import read_labels

Zero = Literal["background", "unlabelled"]
Notify = Callable[[str], object]


@dataclass(frozen=True)
class Example:
    """One image with its labels and, where objects are annotated, their ids."""

    path: Path
    image: NDArray
    labels: NDArray
    instances: NDArray | None


@dataclass(frozen=True)
class Dataset:
    """Examples in the order of their names, and every file that they were read from."""

    examples: Sequence[Example]
    unlabelled: int | None
    classes: Mapping[int, str]
    files: Sequence[Path]

    def fold(self, k: int, folds: int) -> tuple[Self, Self]:
        """Split into the examples that fold `k` trains on, and those that it tests."""
        rest = [example for i, example in enumerate(self.examples) if i % folds != k]
        return replace(self, examples=rest), replace(self, examples=self.examples[k::folds])

    def training(self, settings: Settings, start: Model | None) -> Work[Model]:
        """Train on all the examples."""
        instances = [e.instances for e in self.examples if e.instances is not None]
        return training(
            [example.image for example in self.examples],
            [example.labels for example in self.examples],
            unlabelled=self.unlabelled,
            classes=self.classes or None,
            instances=instances or None,
            start=start,
            settings=settings,
        )


def reading_dataset(
    images: Path,
    labels: Path,
    *,
    notify: Notify,
    classes: Path | None = None,
    zero: Zero | None = None,
    instances: Path | None = None,
    axes: str | None = None,
) -> Work[Dataset]:
    """Read the images that have labels. Each path is a folder, or one file."""
    names = read_class_list(classes) if classes else {}
    label_files = _pair(images, labels, notify)
    object_files = _pair(images, instances, lambda _: None) if instances else {}
    if instances and (missing := [path for path in label_files if path not in object_files]):
        raise JslError(f"{instances}: There are no objects for {_some(missing)}.")
    examples: list[Example] = []
    values: dict[int, Path] = {}
    for path, label_file in label_files.items():
        yield Snapshot("Reading images", len(examples), len(label_files))
        image = read_image(path, axes)
        ids = read_labels(label_file, image.shape)
        objects = read_labels(object_files[path], image.shape) if instances else None
        examples.append(Example(path, image, ids, objects))
        values = dict.fromkeys((v for v in values_in(ids) if v >= 0), label_file) | values
    if names and (unnamed := sorted(set(values) - set(names) - {0})):
        raise JslError(
            f"{values[unnamed[0]]}: It holds id {unnamed[0]}, "
            f"but {classes} names the ids up to {max(names)} only."
        )
    unlabelled = 0 if _read_zero(set(values), names, zero, notify) == "unlabelled" else None
    return Dataset(
        examples,
        unlabelled,
        {id_: name for id_, name in names.items() if id_ != unlabelled},
        [*label_files, *label_files.values(), *object_files.values(), *filter(None, [classes])],
    )


def _read_zero(
    values: set[int], names: Mapping[int, str], zero: Zero | None, notify: Notify
) -> Zero:
    """Decide what 0 means among the label `values`, and say so."""
    if zero:
        reason = "--zero says so"
    elif names:
        zero = "background" if 0 in names else "unlabelled"
        reason = f"the class list {'names it' if 0 in names else 'starts at id 1'}"
    elif 0 not in values:
        return "unlabelled"
    elif len(values) <= 2:
        zero, reason = "background", "the labels hold no more than one other value"
    else:
        raise JslError(
            f"The labels hold 0 beside {len(values) - 1} other values, so 0 could be a class or "
            "unlabelled. Pass --zero background or --zero unlabelled."
            + (
                " If each value is one object, pass them as --instances."
                * (len(values) > MAX_CLASSES)
            )
        )
    if 0 in values:
        notify(f"Reading 0 as {zero}: {reason}.")
    return zero


def _pair(images: Path, others: Path, notify: Notify) -> dict[Path, Path]:
    """Map each image to the file of the same stem among `others`."""
    if images.resolve() == others.resolve():
        raise JslError(f"{images}: Images and their labels must lie in different folders.")
    if images.is_file() and others.is_file():
        return {images: others}
    left, right = by_stem(images), by_stem(others)
    pairs = {path: right[stem] for stem, path in left.items() if stem in right}
    if not pairs:
        raise JslError(
            f"No file in {others} has the stem of an image in {images}. "
            f"The labels of {next(iter(left.values())).name} would be {next(iter(left))}.png."
        )
    if alone := [path for stem, path in left.items() if stem not in right]:
        notify(f"Leaving out what has no labels: {_some(alone)}.")
    if alone := [path for stem, path in right.items() if stem not in left]:
        notify(f"Leaving out the labels that have no image: {_some(alone)}.")
    return pairs


def _some(paths: Iterable[Path]) -> str:
    names = [path.name for path in paths]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
