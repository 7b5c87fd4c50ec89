"""`jsl train` and `jsl evaluate`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.settings import Settings
from jsl_napari.batch.options import STAGE, Stage
from jsl_napari.cli.flags import (
    Axes,
    Channels,
    Classes,
    ForcePixelSize,
    Instances,
    ModelName,
    PixelSize,
    Start,
    Zero,
    listed,
    refuse,
    spacing_of,
    with_fields,
)
from jsl_napari.cli.rules_command import ObjectFlags, sentences, with_object_flags
from jsl_napari.terminal import print_scores, tell, tell_any, with_progress

if TYPE_CHECKING:
    from jsl_napari.backend.model import TrainedModel
    from jsl_napari.batch.dataset import Dataset

_IMAGES = "A folder of images, or one image."
_PROJECT = "Or a project: ours, or ilastik's."
_LABELS = "Their labels or annotations, dense or strokes: a folder paired by stem, or one file."


@with_fields("settings", Settings, "Settings")
@with_object_flags
def train(
    context: Context,
    images: Annotated[Path, Argument(metavar="IMAGES|PROJECT", help=f"{_IMAGES} {_PROJECT}")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    labels: Annotated[Path | None, Argument(metavar="LABELS", help=_LABELS)] = None,
    classes: Classes = None,
    zero: Zero = None,
    instances: Instances = None,
    start: Start = None,
    axes: Axes = None,
    channels: Channels = None,
    pixel_size: PixelSize = None,
    force_pixel_size: ForcePixelSize = None,
    *,
    counted: ObjectFlags,
    settings: Settings,
) -> None:
    """Train a model on labelled images, or on a project's strokes."""
    from jsl_napari.files.access import check_outputs
    from jsl_napari.files.annotations.ilastik import is_ilastik
    from jsl_napari.files.model_file import locate_model, read_model, write_model
    from jsl_napari.files.project_file import project_folder
    from jsl_napari.project.storage.stored_project import StoredProject

    base = read_model(start) if start else None
    reading = {"classes": classes, "zero": zero, "instances": instances, "axes": axes}
    training_data: Dataset | StoredProject
    if labels is not None or is_ilastik(images):
        spacing = spacing_of(pixel_size, force_pixel_size)
        training_data = _dataset(images, labels or images, channels, spacing, **reading)
        tell_any(training_data.assumed_steps(settings, base))
    elif project_folder(images):
        sizes = {"pixel_size": pixel_size, "force_pixel_size": force_pixel_size}
        refuse("a project", channels=channels, **sizes, **reading)
        training_data = StoredProject(images)
        given = {name: value for name, value in asdict(settings).items() if _typed(context, name)}
        settings = replace(training_data.settings, **given)
    else:
        raise JslError(f"{images}: This is no project. After images, name their labels.")
    check_outputs([output], [*training_data.files, *([locate_model(start)] if start else [])])
    model = counted.applied(with_progress(training_data.training(settings, base, counted.roles)))
    write_model(model, output)
    adapted = model.report is None
    for sentence in (*_inputs(model, settings.layout == "auto" and not adapted), *_scores(model)):
        tell(sentence)
    tell(" ".join(sentences(model)))
    tell(f"Wrote {output}, a model of {len(model.class_ids)} classes.")


def _inputs(model: "TrainedModel", chosen: bool) -> Iterator[str]:
    """Sentences on what a model takes its images for, which the training may have `chosen`."""
    from jsl_napari.files.scale import size_text

    if model.layout == "scene":
        text = "a scene: it is resized to one scale, and position matters."
        advice = " If these are micrographs, pass --layout field."
    else:
        text = "a micrograph: it may have any size, and position does not matter."
        advice = " For photographs with a common arrangement, pass --layout scene."
    yield f"It takes each image for {text}{advice * (chosen and not model.volumetric)}"
    if model.volumetric:
        yield "It labels Z stacks in 3D, as volumes. To label plane by plane, pass --planes."
    if spacing := model.extractor.preprocessor.scaling.spacing:
        voxel = (model.aspect * spacing[1], *spacing) if model.aspect else None
        size = f"voxels of {size_text(voxel)}" if voxel else f"pixels of {size_text(spacing)}"
        yield f"It learned {size}, and labels other images at that size."
    if model.choice and model.choice.named:
        yield f"It learned the channels {', '.join(model.choice.names)}, and finds them by name."


def _scores(model: "TrainedModel") -> Iterator[str]:
    """Sentences on how well a model did on the labels that were held out, if any were."""
    if (report := model.report) is None:
        return
    if report.share < 1:
        yield f"It learned from {report.share:.0%} of the labels, to keep to its memory budget."
    if any(report.checked):
        pixels = "painted" if report.strokes else "labelled"
        caveat = " This scores painted pixels only: near borders, expect more mistakes."
        yield (
            f"Of the {pixels} pixels that were held out, {report.accuracy:.1%} came out right."
            + caveat * report.strokes
        )
    classes = zip(model.class_ids, model.class_names, report.checked, strict=True)
    if unchecked := [name or f"class {id_}" for id_, name, checked in classes if not checked]:
        yield (
            f"Not checked yet: {', '.join(unchecked)}. "
            "A class needs labels in a second place before any can be held out."
        )


def _typed(context: Context, name: str) -> bool:
    """Whether the user gave this flag, even if with its default value."""
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _dataset(
    images: Path,
    labels: Path,
    channels: str | None,
    spacing: Sequence[float] | None,
    **reading: Any,
) -> "Dataset":
    from jsl_napari.batch.dataset import reading_dataset
    from jsl_napari.files.stack import kept_sizes

    reading |= {"channels": listed(channels), "spacing": spacing}
    dataset = with_progress(reading_dataset(images, labels, notify=tell, **reading))
    tell_any(kept_sizes([example.image for example in dataset.examples], spacing))
    return dataset


@with_fields("settings", Settings, "Settings")
@with_object_flags
def evaluate(
    images: Annotated[Path, Argument(metavar="IMAGES", help=_IMAGES)],
    labels: Annotated[Path, Argument(metavar="LABELS", help=_LABELS)],
    model: ModelName = None,
    folds: Annotated[int | None, Option(metavar="K", help="Cross-validate over K folds.")] = None,
    stage: Annotated[Stage, Option(help=STAGE)] = "jsl",
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    classes: Classes = None,
    zero: Zero = None,
    instances: Instances = None,
    start: Start = None,
    axes: Axes = None,
    channels: Channels = None,
    pixel_size: PixelSize = None,
    force_pixel_size: ForcePixelSize = None,
    *,
    counted: ObjectFlags,
    settings: Settings,
) -> None:
    """Score a model against true labels, or cross-validate."""
    if (model is None) == (folds is None):
        raise JslError("Pass either --model MODEL or --folds K.")
    if model and start:
        raise JslError("--from is for training. Pass it with --folds, or pass --model alone.")

    from jsl_napari.batch.evaluation import cross_validating, evaluating
    from jsl_napari.files.model_file import read_model

    given = read_model(name) if (name := model or start) is not None else None
    reading = {"classes": classes, "zero": zero, "instances": instances, "axes": axes}
    spacing = spacing_of(pixel_size, force_pixel_size)
    dataset = _dataset(images, labels, channels, spacing, **reading)
    tell_any(dataset.assumed_steps(settings, given))
    if given is not None and folds is None:
        work = evaluating(counted.applied(given), dataset, stage, planes=settings.planes)
    else:
        work = cross_validating(
            dataset, folds or 0, stage, settings, given, counted.roles, counted.applied
        )
    report = with_progress(work).report()
    if as_json:
        print(json.dumps(report))
    else:
        print_scores(report)
