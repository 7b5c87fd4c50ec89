"""The `jsl` command. Each command imports what it needs, so that help comes at once."""

import functools
import inspect
import json
import logging
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.settings import Settings
from jsl_napari.terminal import print_scores, tell, with_progress

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_MODEL = "A model file, or a bundled model: outdoor or desk."
Images = Annotated[Path, Argument(metavar="IMAGES", help="A folder of images, or one image.")]
Labels = Annotated[
    Path, Argument(metavar="LABELS", help="Their label images, dense or strokes, paired by stem.")
]
Classes = Annotated[
    Path | None, Option(metavar="FILE", help="Class names: line n names id n, from 1.")
]
Zero = Annotated[
    Literal["background", "unlabelled"] | None, Option(help="What 0 means in the labels.")
]
Instances = Annotated[
    Path | None, Option(metavar="DIR", help="Label images with one id for each object.")
]
Start = Annotated[str | None, Option("--from", metavar="MODEL", help=f"Adapt this model. {_MODEL}")]
Stage = Annotated[
    Literal["brf", "jsl"], Option(help="brf: the beliefs alone. jsl: the whole model.")
]
Axes = Annotated[
    str | None, Option(metavar="LETTERS", help="The axes of TIFF stacks, such as CYX.")
]


def _with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` one flag for each field of `Settings`, in place of its `settings`."""
    flags = [
        inspect.Parameter(
            setting.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=setting.default,
            annotation=Annotated[
                setting.type, Option(help=setting.metadata["help"], rich_help_panel="Settings")
            ],
        )
        for setting in fields(Settings)
    ]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        settings = Settings(**{flag.name: arguments.pop(flag.name) for flag in flags})
        command(**arguments, settings=settings)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    wrapper.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in [*own, *flags]}
    return wrapper


@app.callback(invoke_without_command=True)
def _bare(context: typer.Context) -> None:
    """Label images, see why, and correct. With no command, open the window on a sample."""
    if context.invoked_subcommand is None:
        view()


@app.command()
def view(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH]...", help="Images, or folders of them.")
    ] = None,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=_MODEL)] = None,
    axes: Axes = None,
) -> None:
    """Open napari with the docks: on your images, or on a labelled sample."""
    from jsl_napari.ui.launch import launch

    launch(paths or [], model, axes)


@app.command()
@_with_settings
def train(
    images: Images,
    labels: Labels,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    classes: Classes = None,
    zero: Zero = None,
    instances: Instances = None,
    start: Start = None,
    axes: Axes = None,
    *,
    settings: Settings,
) -> None:
    """Train a model on labelled images."""
    from jsl_napari.files.access import check_outputs
    from jsl_napari.files.models import locate_model, read_model, write_model
    from jsl_napari.project.dataset import reading_dataset

    base = read_model(start) if start else None
    dataset = with_progress(
        reading_dataset(
            images, labels, classes=classes, zero=zero, instances=instances, axes=axes, notify=tell
        )
    )
    check_outputs([output], [*dataset.files, *([locate_model(start)] if start else [])])
    model = with_progress(dataset.training(settings, base))
    write_model(model, output)
    tell(f"Wrote {output}, a model of {len(model.class_ids)} classes.")


@app.command()
def predict(
    model: Annotated[str, Argument(metavar="MODEL", help=_MODEL)],
    images: Annotated[
        list[Path], Argument(metavar="IMAGES...", help="Images, or folders of them.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Gets STEM.png.")],
    stage: Stage = "jsl",
    instances: Annotated[
        bool, Option("--instances", help="Also write object ids to instances/STEM.png.")
    ] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also write probabilities/STEM.tif.")
    ] = False,
    detections: Annotated[
        bool, Option("--detections", help="Also write scored boxes to detections/STEM.json.")
    ] = False,
    uncertainty: Annotated[
        bool, Option("--uncertainty", help="Also write the model's doubt to uncertainty/STEM.tif.")
    ] = False,
    masks: Annotated[
        Path | None,
        Option(metavar="DIR", help="Label images, paired by stem, whose regions join the bag."),
    ] = None,
    axes: Axes = None,
) -> None:
    """Label images with a model."""
    from jsl_napari.files.models import read_model
    from jsl_napari.project.batch import labelling_files

    extras = {
        "instances": instances,
        "probabilities": probabilities,
        "detections": detections,
        "uncertainty": uncertainty,
    }
    outcome = with_progress(
        labelling_files(
            read_model(model),
            images,
            output,
            kinds=["labels", *(kind for kind, wanted in extras.items() if wanted)],
            stage=stage,
            masks=masks,
            axes=axes,
            complain=_complain,
        )
    )
    if outcome.labelled:
        tell(f"Labelled {outcome.labelled} of {outcome.labelled + outcome.failed} into {output}.")
    if outcome.failed:
        raise typer.Exit(1)


@app.command()
@_with_settings
def evaluate(
    images: Images,
    labels: Labels,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=_MODEL)] = None,
    folds: Annotated[int | None, Option(metavar="K", help="Cross-validate over K folds.")] = None,
    stage: Stage = "jsl",
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    classes: Classes = None,
    zero: Zero = None,
    instances: Instances = None,
    start: Start = None,
    axes: Axes = None,
    *,
    settings: Settings,
) -> None:
    """Score a model against true labels, or cross-validate."""
    if (model is None) == (folds is None):
        raise JslError("Pass either --model MODEL or --folds K.")
    if model and start:
        raise JslError("--from is for training. Pass it with --folds, or pass --model alone.")

    from jsl_napari.files.models import read_model
    from jsl_napari.project.dataset import reading_dataset
    from jsl_napari.project.evaluation import cross_validating, evaluating

    given = read_model(name) if (name := model or start) is not None else None
    dataset = with_progress(
        reading_dataset(
            images, labels, classes=classes, zero=zero, instances=instances, axes=axes, notify=tell
        )
    )
    if given is not None and folds is None:
        work = evaluating(given, dataset, stage)
    else:
        work = cross_validating(dataset, folds or 0, stage, settings, given)
    report = with_progress(work).report()
    if as_json:
        print(json.dumps(report))
    else:
        print_scores(report)


def _complain(text: str) -> None:
    tell(f"Error: {text}")


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. Bad input ends it with one sentence and exit status 1."""
    for decoder in ("tifffile", "imagecodecs"):  # They log what we go on to report.
        logging.getLogger(decoder).setLevel(logging.CRITICAL)
    try:
        app(arguments, prog_name="jsl")
    except (JslError, OSError) as error:
        _complain(str(error))
        sys.exit(1)
    except MemoryError:
        _complain("There is not enough memory. Use fewer images, or smaller ones.")
        sys.exit(1)
