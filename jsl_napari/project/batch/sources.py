"""What there is to label: named stacks, with whatever the user has said about their planes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from jsl_napari.backend.edits import Edit
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.pixels import Pixels
from jsl_napari.backend.progress import Snapshot, Work
from jsl_napari.files.folders import by_stem, distinct, list_images, output_names, stem
from jsl_napari.files.images import open_image
from jsl_napari.files.labels import open_labels
from jsl_napari.files.stack import Channels, Stack
from jsl_napari.project.batch.records import Record, fingerprint

Index: TypeAlias = tuple[int, ...]
"""A plane's place in its stack: () where there is only one."""


@dataclass(frozen=True, eq=False)
class Source:
    """An image or a stack, whose outputs are called `name`, with a suffix.

    `corrections` are class ids, and -1 where free. In each of the `masks`, every id above 0 is one
    further segment for the bag.
    """

    name: Path
    stack: Stack
    corrections: Mapping[Index, Pixels] = field(default_factory=dict)
    edits: Mapping[Index, Sequence[Edit]] = field(default_factory=dict)
    masks: Sequence[Stack] = ()

    @property
    def title(self) -> Path:
        """What messages call it."""
        return self.stack.path or self.name

    @property
    def files(self) -> list[Path]:
        """The files that it is read from."""
        return [stack.path for stack in (self.stack, *self.masks) if stack.path]

    def fingerprint(self) -> str:
        """A digest of everything in it that bears on the outputs."""
        stacks = [
            (s.path or [s.plane(i) for i in s.indices()], s.axes, s.chosen, s.scale, s.planes)
            for s in (self.stack, *self.masks)
        ]
        said = [(self.corrections.get(i), [*self.edits.get(i, ())]) for i in self.stack.indices()]
        return fingerprint(self.title.name, stacks, said)


def opening(
    inputs: Sequence[Path],
    folder: Path,
    *,
    complain: Callable[[str], object],
    masks: Path | None = None,
    axes: str | None = None,
    channels: Channels | None = None,
) -> Work[tuple[list[Source], list[Path]]]:
    """Open the files and folders in `inputs`, for a batch into `folder`.

    Returns their sources, and the paths that could not be opened, of which `complain` is told.
    """
    images, sources, bad = [], [], []
    for path in inputs:
        try:
            images += _without_results(list_images(path), folder)
        except JslError as error:
            complain(str(error))
            bad.append(path)
    images, mask_files = distinct(images), by_stem(masks) if masks else {}
    for done, (path, name) in enumerate(zip(images, output_names(images), strict=True)):
        yield Snapshot("Opening images", done, len(images))
        try:
            stack, own = open_image(path, axes, channels), mask_files.get(stem(path))
            sources.append(Source(name, stack, masks=[open_labels(own, stack)] if own else []))
        except JslError as error:
            complain(str(error))
            bad.append(path)
    return sources, bad


def _without_results(images: list[Path], folder: Path) -> list[Path]:
    """Leave out the labels that an earlier batch wrote beside their images."""
    if len(images) < 2 or images[0].parent.resolve() != folder.resolve():
        return images
    return [path for path in images if not Record(folder, Path(stem(path))).wrote(path)] or images
