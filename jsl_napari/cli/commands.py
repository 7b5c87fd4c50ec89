"""The commands. Each imports what it needs, so that help comes at once."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.settings import Settings
from jsl_napari.cli.flags import (
    MODEL,
    Axes,
    Channels,
    Classes,
    Instances,
    ModelName,
    Start,
    Zero,
    listed,
    with_fields,
    with_kinds,
)
from jsl_napari.project.batch.options import Options
from jsl_napari.terminal import complain, print_scores, tell, with_progress

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Images = Annotated[Path, Argument(metavar="IMAGES", help="A folder of images, or one image.")]
Labels = Annotated[
    Path, Argument(metavar="LABELS", help="Their label images, dense or strokes, paired by stem.")
]
Stage = Annotated[
    Literal["brf", "jsl"], Option(help="brf: the beliefs alone. jsl: the whole model.")
]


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
    model: ModelName = None,
    axes: Axes = None,
) -> None:
    """Open napari with the docks: on your images, or on a labelled sample."""
    from jsl_napari.ui.launch import launch

    launch(paths or [], model, axes)


@app.command()
@with_fields("settings", Settings, "Settings")
def train(
    images: Images,
    labels: Labels,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    classes: Classes = None,
    zero: Zero = None,
    instances: Instances = None,
    start: Start = None,
    axes: Axes = None,
    channels: Channels = None,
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
            images,
            labels,
            classes=classes,
            zero=zero,
            instances=instances,
            axes=axes,
            channels=listed(channels),
            notify=tell,
        )
    )
    check_outputs([output], [*dataset.files, *([locate_model(start)] if start else [])])
    model = with_progress(dataset.training(settings, base))
    write_model(model, output)
    tell(f"Wrote {output}, a model of {len(model.class_ids)} classes.")


@app.command()
@with_fields("options", Options, "Labelling")
@with_kinds("kinds")
def predict(
    model: Annotated[str, Argument(metavar="MODEL", help=MODEL)],
    images: Annotated[
        list[Path], Argument(metavar="IMAGES...", help="Images, or folders of them.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Gets STEM.png.")],
    masks: Annotated[
        Path | None,
        Option(metavar="DIR", help="Label images, paired by stem, whose regions join the bag."),
    ] = None,
    axes: Axes = None,
    channels: Channels = None,
    *,
    kinds: list[str],
    options: Options,
) -> None:
    """Label images with a model. Run it again to carry on where it stopped."""
    from jsl_napari.files.models import locate_model, read_model
    from jsl_napari.project.batch.folder import labelling_files

    outcome = with_progress(
        labelling_files(
            read_model(model),
            images,
            output,
            kinds=kinds,
            options=options,
            masks=masks,
            axes=axes,
            channels=listed(channels),
            complain=complain,
            protected=[locate_model(model)],
        )
    )
    if outcome.labelled or outcome.kept:
        tell(outcome.summary(output))
    if outcome.failed:
        raise typer.Exit(1)


@app.command()
@with_fields("settings", Settings, "Settings")
def evaluate(
    images: Images,
    labels: Labels,
    model: ModelName = None,
    folds: Annotated[int | None, Option(metavar="K", help="Cross-validate over K folds.")] = None,
    stage: Stage = "jsl",
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    classes: Classes = None,
    zero: Zero = None,
    instances: Instances = None,
    start: Start = None,
    axes: Axes = None,
    channels: Channels = None,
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
            images,
            labels,
            classes=classes,
            zero=zero,
            instances=instances,
            axes=axes,
            channels=listed(channels),
            notify=tell,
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
