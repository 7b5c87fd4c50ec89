"""A data set of labelled images that stay on disk: opening one from files, and training on it.

Opening pairs each image with its annotation, gives the classes common ids, and decides whether 0
means the background or no label.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, get_args

import numpy as np

from jsl_napari.backend.core.errors import JslError, Notify, first_few
from jsl_napari.backend.core.labels import MAX_CLASSES, Roles
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.train import training
from jsl_napari.batch.channel_matching import for_training, remembering, seen_by
from jsl_napari.batch.marks import edits_in, linked
from jsl_napari.files.access import identity
from jsl_napari.files.annotations.annotation import (
    Annotation,
    Zero,
    common_ids,
    notices_of,
    zero_among,
)
from jsl_napari.files.annotations.ilastik import is_ilastik
from jsl_napari.files.annotations.instance_images import as_objects, may_be_objects, with_objects
from jsl_napari.files.annotations.label_images import recoloured
from jsl_napari.files.annotations.pairing import AnnotationFile, images_of_ilastik, pair
from jsl_napari.files.class_list import read_class_list
from jsl_napari.files.folders import by_stem, is_image
from jsl_napari.files.frames import Frames, Index, assumed_steps
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.label_files import open_labels
from jsl_napari.files.scale import Spacing
from jsl_napari.files.scenes import flattened, split
from jsl_napari.files.stack import Channels, Stack


@dataclass(frozen=True)
class LabelledStack:
    """One image or stack with its labels and, where objects are annotated, their ids."""

    path: Path
    image: Stack
    labels: Stack
    instances: Stack | None
    edits: Mapping[Index, Sequence[Edit]] = field(default_factory=dict)
    """The pins and bans of each plane or volume that has any."""

    def objects(self, frames: Frames, index: Index) -> Pixels:
        """The object ids of one of the image's `frames`, which are all 0 if none was drawn."""
        if self.instances is None:
            return np.broadcast_to(np.uint8(0), frames.shape)
        return linked(frames.ids(self.instances, index))


@dataclass(frozen=True)
class Dataset:
    """Examples in the order of their names, and the files that they are read from."""

    examples: Sequence[LabelledStack]
    unlabelled: int | None
    """The value that means no label, if any does besides the negative ones."""
    classes: Mapping[int, str]
    files: Sequence[Path] = ()
    ids: Set[int] = frozenset()
    """The values that occur in the labels."""
    listed: bool = False
    """Whether the user gave the classes, and not the annotations."""

    def fold(self, k: int, folds: int) -> tuple[Self, Self]:
        """Split into the examples that fold `k` trains on, and those that it tests."""
        rest = [example for i, example in enumerate(self.examples) if i % folds != k]
        return replace(self, examples=rest), replace(self, examples=self.examples[k::folds])

    def seen_by(self, model: TrainedModel | None) -> Self:
        """The examples, in the channels that `model` was trained on."""
        examples = [replace(own, image=seen_by(model, own.image)) for own in self.examples]
        return replace(self, examples=examples)

    def assumed_steps(self, settings: Settings, start: TrainedModel | None) -> str:
        """A notice if training would assume the Z step of any example; else ""."""
        in_3d, aspect = settings.in_3d(start), (start and start.aspect) or 1.0
        return assumed_steps([Frames(own.image, in_3d, aspect) for own in self.examples])

    def training(
        self, settings: Settings, start: TrainedModel | None, roles: Roles | None = None
    ) -> Work[TrainedModel]:
        """Train on every volume of every example, or else on every plane."""
        images = for_training([own.image for own in self.examples], start)
        every = [Frames(image, settings.in_3d(start)) for image in images]
        parts = [
            (own, frames, index)
            for own, frames in zip(self.examples, every, strict=True)
            for index in frames.indices()
        ]
        outlined = any(own.instances for own in self.examples)
        model = yield from training(
            [frames.image(index) for _, frames, index in parts],
            [frames.ids(own.labels, index) for own, frames, index in parts],
            unlabelled=self.unlabelled,
            classes=self.classes or None,
            roles=roles,
            instances=[own.objects(frames, i) for own, frames, i in parts] if outlined else None,
            edits=[edits_in(frames, own.edits, index) for own, frames, index in parts],
            start=start,
            settings=settings,
        )
        return remembering(model, images)


def reading_dataset(
    images: Path,
    labels: Path,
    *,
    notify: Notify,
    classes: Path | None = None,
    zero: Zero | None = None,
    instances: Path | None = None,
    axes: str | None = None,
    channels: Channels | None = None,
    spacing: Spacing | None = None,
) -> Work[Dataset]:
    """Open the images that have labels, and find their classes. Each path is a folder or a file."""
    if zero not in (None, *get_args(Zero)):
        raise JslError(f"zero must be background or unlabelled, not {zero!r}.")
    listed = read_class_list(classes) if classes else {}
    if is_ilastik(images) and labels == images:
        sources = images_of_ilastik(images, notify)
    else:
        sources = pair([*by_stem(images, notify).values()], labels, notify)
    outlines = pair([*sources], instances, lambda _: None) if instances else {}
    if instances and (
        missing := [flattened(path).name for path in sources if path not in outlines]
    ):
        raise JslError(f"{instances}: There are no objects for {first_few(missing)}.")
    stacks, found, outlined = {}, dict[Path, Annotation](), dict[Path, Annotation]()
    for path, source in sources.items():
        yield Snapshot("Reading labels", len(found), len(sources))
        image = stacks[path] = open_image(path, axes or source.axes_of(path), channels, spacing)
        found[path] = source.read(image, flattened(path).name)
        if instances:
            outlined[path] = _objects(outlines[path], image, path)
    found |= recoloured(found, {path: own.path for path, own in sources.items()}, stacks)
    named = [name for id_, name in listed.items() if id_]
    found = with_objects(found, zero or zero_among(listed), named)
    for path, outline in outlines.items():
        if is_image(outline.path) and _is_same(outline.path, sources[path].path):
            found[path] = as_objects(found[path], *named[:1])
    for notice in notices_of([*found.values(), *outlined.values()]):
        notify(notice)
    names, maps = common_ids([(sources[p].path, own) for p, own in found.items()], listed, classes)
    if names and not listed and not all(own.numbered for own in found.values()):
        notify(f"The classes are {', '.join(f'{i} {name}' for i, name in sorted(names.items()))}.")
    values = {id_ for new in maps for id_ in new.values()}
    zero = _read_zero(values, listed, [*found.values()], zero, notify)
    unlabelled = 0 if zero == "unlabelled" else None
    examples = [
        LabelledStack(
            path, stacks[path], own.renumbered(new).labels, outlined.get(path, own).objects
        )
        for (path, own), new in zip(found.items(), maps, strict=True)
    ]
    files = [source.path for source in (*sources.values(), *outlines.values())]
    files += [part for own in found.values() for part in own.parts]
    return Dataset(
        examples,
        unlabelled,
        {id_: name for id_, name in names.items() if id_ != unlabelled},
        [*sources, *files, *filter(None, [classes])],
        values,
        bool(listed),
    )


def _is_same(one: Path, other: Path) -> bool:
    """Whether two paths lead to one image."""
    (file, scene), (other_file, other_scene) = split(one), split(other)
    return (identity(file), scene) == (identity(other_file), other_scene)


def _objects(source: AnnotationFile, image: Stack, path: Path) -> Annotation:
    """Read an `--instances` file. In a label image, each value is one object."""
    if is_image(source.path):
        ids = open_labels(source.path, image)
        return Annotation(ids, frozenset(), objects=ids)
    return source.read(image, flattened(path).name)


def _read_zero(
    values: Set[int],
    listed: Mapping[int, str],
    found: Sequence[Annotation],
    zero: Zero | None,
    notify: Notify,
) -> Zero:
    """Decide what 0 means among the label `values`, and tell the user why.

    The option `zero` decides, or else the class list, the annotations, or the number of values.
    """
    stated = {own.zero for own in found if own.zero}
    if zero:
        reason = "--zero says so"
    elif zero := zero_among(listed):
        reason = f"the class list {'names it' if 0 in listed else 'starts at id 1'}"
    elif len(stated) == 1:
        zero, reason = stated.pop(), "the annotations say so"
    elif 0 not in values:
        return "unlabelled"
    elif len(values) <= 2:
        zero, reason = "background", "the labels hold no more than one other value"
    elif may_be_objects(found) or len(values) > MAX_CLASSES + 1:
        raise JslError(
            f"The labels hold {len(values) - 1} values beside 0, which look like objects. To read "
            "them as objects of one class, give the same labels as --instances too. If each value "
            "is a class, name them with --classes, or pass --zero unlabelled for strokes."
        )
    else:
        raise JslError(
            f"The labels hold 0, or pixels that no shape covers, beside {len(values) - 1} other "
            "values. Pass --zero background if those pixels are a class, as where every object is "
            "outlined, or --zero unlabelled if they teach nothing, as between strokes."
            + " If each value is one object, give the same labels as --instances too."
            * all(own.blobs for own in found)
        )
    if 0 in values:
        notify(f"Reading 0 as {zero}: {reason}.")
    return zero
