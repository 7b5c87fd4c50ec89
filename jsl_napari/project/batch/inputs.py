"""Batches of what users name: files and folders, or a project."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Snapshot, Work
from jsl_napari.files.folders import by_stem, distinct, list_images, output_names, stem
from jsl_napari.files.images import open_image
from jsl_napari.files.labels import open_labels
from jsl_napari.files.scale import Spacing, spacing_scale
from jsl_napari.files.stack import Channels, kept_sizes
from jsl_napari.project.batch.folder import Outcome, labelling
from jsl_napari.project.batch.records import Record
from jsl_napari.project.batch.sources import Source
from jsl_napari.project.outputs import StoredProject


def labelling_files(
    model: Model,
    inputs: Sequence[Path],
    folder: Path,
    *,
    masks: Path | None = None,
    axes: str | None = None,
    channels: Channels | None = None,
    spacing: Spacing | None = None,
    protected: Iterable[Path] = (),
    notify: Callable[[str], object] = bool,
    **more: Any,
) -> Work[Outcome]:
    """Open the files and folders in `inputs`, and pass them and `more` to `labelling`.

    `masks` holds label images, which pair up with them by stem. `spacing` serves the files
    that state no pixel size, and `notify` is told if some state another.
    """
    if spacing is not None:
        spacing_scale(spacing)  # A bad one is no image's fault.
    images, sources, failed = [], [], {}
    for path in inputs:
        try:
            images += list_images(path)
        except JslError as error:
            failed[path] = str(error)
        except OSError as error:
            failed[path] = f"{path}: {error.strerror}."
    images, mask_files = _without_results(distinct(images), folder), by_stem(masks) if masks else {}
    members: set[Path] = set()
    for done, (path, name) in enumerate(zip(images, output_names(images), strict=True)):
        yield Snapshot("Opening images", done, len(images))
        if members and path.resolve() in members:  # Its image was opened by another of its files.
            continue
        try:
            stack = open_image(path, axes, channels, spacing)
            members |= {member.resolve() for member in stack.members}
            own = [
                mask_files[key] for key in map(stem, (path, *stack.members)) if key in mask_files
            ]
            segments = [open_labels(file, stack) for file in own[:1]]
            sources.append(Source(name, stack, masks=segments, origin=stack.files[0]))
        except JslError as error:
            failed[path] = str(error)
    if notice := kept_sizes([source.stack for source in sources], spacing):
        notify(notice)
    protected = [*protected, *mask_files.values()]
    return (
        yield from labelling(model, sources, folder, protected=protected, failed=failed, **more)
    )


def _without_results(images: list[Path], folder: Path) -> list[Path]:
    """Leave out the labels that an earlier batch wrote beside their own images."""
    beside = [path for path in images if path.parent.resolve() == folder.resolve()]
    stems = Counter(path.stem for path in beside)
    names = {path.name for path in beside}
    namesakes = (path for path in beside if stems[path.stem] > 1 or path.stem in names)
    results = {path for path in namesakes if Record.of(folder, Path(path.stem)).wrote(path)}
    return [path for path in images if path not in results]


def labelling_project(
    project: StoredProject, folder: Path, *, notify: Callable[[str], object], **more: Any
) -> Work[Outcome]:
    """Label a project's images, obeying all their marks. `more` goes to `labelling`."""
    model, missing = (yield from project.catching_up(notify)), list[str]()
    sources = project.sources(missing.append)
    if not (sources or missing):
        raise JslError("The project has no images. Name some after it.")
    more |= {"failed": {Path(text.partition(": ")[0]): text for text in missing}}
    more |= {"legend": project.legend, "protected": project.files}
    return (yield from labelling(model, sources, folder, **more))
