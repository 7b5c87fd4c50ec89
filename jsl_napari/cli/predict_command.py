"""`jsl predict`: from its arguments to a batch, over files or over a project's images."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from jsl_napari.backend.core.errors import JslError
from jsl_napari.batch.options import Options
from jsl_napari.cli.flags import (
    MODEL,
    Axes,
    Channels,
    ForcePixelSize,
    PixelSize,
    listed,
    refuse,
    spacing_of,
    with_fields,
    with_kinds,
)
from jsl_napari.cli.rules_command import ObjectFlags, with_object_flags
from jsl_napari.terminal import complain, tell, with_progress

_IMAGES = "Images, or folders of them. A project has its own."


@with_fields("options", Options, "Labelling")
@with_object_flags
@with_kinds("kinds")
def predict(
    model: Annotated[str, Argument(metavar="MODEL|PROJECT", help=f"{MODEL} Or a project.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Gets STEM.png.")],
    images: Annotated[
        list[Path] | None,
        Argument(metavar="IMAGES", help=_IMAGES, readable=False),
    ] = None,
    masks: Annotated[
        Path | None,
        Option(metavar="DIR", help="Label images, paired by stem, whose regions join the bag."),
    ] = None,
    axes: Axes = None,
    channels: Channels = None,
    pixel_size: PixelSize = None,
    force_pixel_size: ForcePixelSize = None,
    confirmed: Annotated[
        bool, Option("--confirmed", help="Write only the objects that a project has pinned.")
    ] = False,
    *,
    kinds: list[str],
    counted: ObjectFlags,
    options: Options,
) -> None:
    """Label images with a model. Run it again to carry on where it stopped."""
    from jsl_napari.batch.run import labelling_files
    from jsl_napari.files.model_file import locate_model, read_model
    from jsl_napari.files.project_file import project_folder
    from jsl_napari.project.storage.stored_project import StoredProject, labelling_project

    project = StoredProject(Path(model), counted.applied) if project_folder(Path(model)) else None
    common: dict[str, Any] = {"kinds": kinds, "options": options, "complain": complain}
    common |= {"notify": tell, "model_name": Path(model).absolute().name}
    if images:
        refuse("images outside a project, which have no pins", confirmed=confirmed or None)
        if project:
            with_progress(project.catching_up(tell))
            common |= {"protected": project.files, "legend": project.legend}
        else:
            common |= {"protected": [locate_model(model)]}
        chosen = listed(channels) or (project.channels if project else None)
        learned = project.model if project else counted.applied(read_model(model))
        common |= {"masks": masks, "axes": axes, "channels": chosen}
        common |= {"spacing": spacing_of(pixel_size, force_pixel_size)}
        work = labelling_files(learned, images, output, **common)
    elif project:
        reading = {"axes": axes, "channels": channels, "pixel_size": pixel_size}
        refuse("a project's own images", masks=masks, force_pixel_size=force_pixel_size, **reading)
        work = labelling_project(project, output, confirmed=confirmed, **common)
    else:
        raise JslError(f"{model}: This is no project. After a model, name the images to label.")
    outcome = with_progress(work)
    for image in outcome.unfamiliar:
        tell(f"{image}: Unfamiliar. It is unlike the images of the training, so check its labels.")
    if outcome.labelled or outcome.kept:
        tell(outcome.summary(output))
    if outcome.failed:
        raise Exit(1)
