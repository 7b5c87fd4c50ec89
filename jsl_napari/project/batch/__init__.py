"""Labelling many files, and carrying on past the bad ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Snapshot, Work
from jsl_napari.backend.result import Result
from jsl_napari.files.access import about, check_outputs
from jsl_napari.files.folders import by_stem, distinct, list_images, output_names, stem
from jsl_napari.files.images import read_image
from jsl_napari.files.labels import read_labels
from jsl_napari.files.outputs import write_detections, write_labels, write_map, write_probabilities
from jsl_napari.project.dataset import Notify
from jsl_napari.project.evaluation import Stage
from jsl_napari.project.jobs import explain

SUFFIXES = {
    "labels": ".png",
    "instances": ".png",
    "probabilities": ".tif",
    "detections": ".json",
    "uncertainty": ".tif",
}
"""Each kind of output, and the suffix that it has in a batch."""


@dataclass(frozen=True)
class Outcome:
    """How many inputs were labelled, and how many failed."""

    labelled: int
    failed: int


class _Regions(Sequence[NDArray]):
    """A mask for each id above 0. There may be thousands, so each is made when it is needed."""

    def __init__(self, labels: NDArray) -> None:
        self._labels, self._ids = labels, np.unique(labels[labels > 0])

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: Any) -> Any:
        return self._labels == self._ids[index]


def export(kind: str, path: Path, result: Result, model: Model) -> None:
    """Write one of the kinds of output in `SUFFIXES`."""
    if kind == "probabilities":
        write_probabilities(path, result.probabilities, model.class_ids)
    elif kind == "uncertainty":
        write_map(path, result.uncertainty)
    elif kind == "detections":
        write_detections(path, result, dict(zip(model.class_ids, model.class_names, strict=True)))
    else:
        write_labels(path, result.labels if kind == "labels" else result.instances)


def labelling_files(
    model: Model,
    inputs: Sequence[Path],
    folder: Path,
    *,
    complain: Notify,
    kinds: Sequence[str] = ("labels",),
    stage: Stage = "jsl",
    masks: Path | None = None,
    axes: str | None = None,
) -> Work[Outcome]:
    """Label the files and folders in `inputs`. Each failure goes to `complain`, with its name."""
    images, failed, labelled = [], 0, 0
    for path in inputs:
        try:
            images += list_images(path)
        except JslError as error:
            complain(str(error))
            failed += 1
    images = distinct(images)
    mask_files = by_stem(masks) if masks else {}
    plans = [{kind: _place(folder, kind, name) for kind in kinds} for name in output_names(images)]
    targets = [path for plan in plans for path in plan.values()]
    check_outputs(targets, [*images, *mask_files.values()])
    if twice := [path for path, uses in Counter(targets).items() if uses > 1]:
        raise JslError(f"{twice[0]}: Two results would share this name. Label them separately.")
    yield from model.extractor.preparing()
    for done, (path, plan) in enumerate(zip(images, plans, strict=True)):
        yield Snapshot("Labelling images", done, len(images))
        try:
            result = _label(model, path, mask_files.get(stem(path)), stage, axes)
            for kind, target in plan.items():
                export(kind, target, result, model)
            labelled += 1
        except Exception as error:  # A JslError has been given the name of its file.
            complain(str(error) if isinstance(error, JslError) else f"{path}: {explain(error)}")
            failed += 1
    return Outcome(labelled, failed)


def _place(folder: Path, kind: str, name: Path) -> Path:
    return folder / ("" if kind == "labels" else kind) / f"{name}{SUFFIXES[kind]}"


def _label(model: Model, path: Path, masks: Path | None, stage: Stage, axes: str | None) -> Result:
    image = read_image(path, axes)
    segments = _Regions(read_labels(masks, image.shape)) if masks else ()
    with about(path):
        return model.predict(image, stage=stage, masks=segments)
