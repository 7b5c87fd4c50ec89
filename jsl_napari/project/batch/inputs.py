"""Batches of what users name: files and folders, or a project."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Snapshot, Work
from jsl_napari.files.folders import by_stem, distinct, list_images, output_names, stem
from jsl_napari.files.images import open_image
from jsl_napari.files.labels import open_labels
from jsl_napari.files.stack import Channels
from jsl_napari.project.batch.folder import Outcome, labelling
from jsl_napari.project.batch.records import Record
from jsl_napari.project.batch.sources import Source
from jsl_napari.project.channels import seen_by
from jsl_napari.project.outputs import StoredProject


def labelling_files(
    model: Model,
    inputs: Sequence[Path],
    folder: Path,
    *,
    masks: Path | None = None,
    axes: str | None = None,
    channels: Channels | None = None,
    protected: Iterable[Path] = (),
    **more: Any,
) -> Work[Outcome]:
    """Open the files and folders in `inputs`, and pass them and `more` to `labelling`.

    `masks` holds label images, which pair up with them by stem.
    """
    images, sources, failed = [], [], {}
    for path in inputs:
        try:
            images += list_images(path)
        except JslError as error:
            failed[path] = str(error)
        except OSError as error:
            failed[path] = f"{path}: {error.strerror}."
    images, mask_files = _without_results(distinct(images), folder), by_stem(masks) if masks else {}
    for done, (path, name) in enumerate(zip(images, output_names(images), strict=True)):
        yield Snapshot("Opening images", done, len(images))
        try:
            stack = seen_by(model, open_image(path, axes, channels))
            own = mask_files.get(stem(path))
            sources.append(Source(name, stack, masks=[open_labels(own, stack)] if own else []))
        except JslError as error:
            failed[path] = str(error)
    protected = [*protected, *mask_files.values()]
    return (
        yield from labelling(model, sources, folder, protected=protected, failed=failed, **more)
    )


def _without_results(images: list[Path], folder: Path) -> list[Path]:
    """Leave out the labels that an earlier batch wrote beside their own images."""
    beside = [path for path in images if path.parent.resolve() == folder.resolve()]
    stems = Counter(path.stem for path in beside)
    results = {p for p in beside if stems[p.stem] > 1 and Record(folder, Path(p.stem)).wrote(p)}
    return [path for path in images if path not in results]


def labelling_project(project: StoredProject, folder: Path, **more: Any) -> Work[Outcome]:
    """Label a project's images with its model and corrections. `more` goes to `labelling`."""
    missing: list[str] = []
    sources = project.sources(missing.append)
    if not (sources or missing):
        raise JslError("The project has no images. Name some after it.")
    more |= {"failed": {Path(text.partition(": ")[0]): text for text in missing}}
    more |= {"legend": project.legend, "protected": project.files}
    return labelling(project.model, sources, folder, **more)
