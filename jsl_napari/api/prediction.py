"""A trained model, as programs use it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from jsl_napari.api.arguments import (
    Edits,
    File,
    Image,
    as_source,
    as_stack,
    detached,
    from_keywords,
    run,
    run_batch,
    stack_behind,
)
from jsl_napari.api.large_result import LargeResult, predicting
from jsl_napari.backend import model as backend
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.results.queue import Place, in_order
from jsl_napari.backend.results.report import Report
from jsl_napari.backend.results.result import Result
from jsl_napari.backend.settings import Settings
from jsl_napari.batch.channel_matching import seen_by
from jsl_napari.batch.destination import Destination, replaced_notice
from jsl_napari.batch.options import Options, Stage
from jsl_napari.batch.run import Outcome, labelling, labelling_files
from jsl_napari.batch.sources import Source
from jsl_napari.batch.stitching import Mosaic
from jsl_napari.batch.writing import layers_for, legend_of
from jsl_napari.files.access import about
from jsl_napari.files.model_file import read_model, write_model
from jsl_napari.files.scale import Spacing
from jsl_napari.files.stack import Channels
from jsl_napari.terminal import complain, tell


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model. `parameters` holds all that it learned, and is no stable interface."""

    parameters: backend.TrainedModel

    @property
    def class_ids(self) -> tuple[int, ...]:
        """The ids of the classes, in the order of `Result.probabilities`."""
        return self.parameters.class_ids

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each class in `class_ids`, or "" where it has none."""
        return self.parameters.class_names

    @property
    def settings(self) -> Settings:
        """The settings that the model was trained with."""
        return self.parameters.settings

    @property
    def layout(self) -> str:
        """What it takes its images for: "scene" or "micrograph"."""
        return self.parameters.layout

    @property
    def report(self) -> Report | None:
        """Curves and scores from training, on held-out labels of the classes that it `checked`."""
        return self.parameters.report

    def predict(
        self,
        image: Image | Result | LargeResult,
        corrections: Image | None = None,
        stage: Stage = "jsl",
        *,
        edits: Edits = (),
        masks: Sequence[Image] = (),
        axes: str | None = None,
        channels: Channels | None = None,
        spacing: Spacing | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Result | LargeResult:
        """Label an (H, W) or (H, W, C) array, or a file. `axes` names other layouts, as "ZYX".

        `corrections` is an array of class ids that the result obeys. In it -1 is free, and so is 0
        unless it is a class. `masks` are further segments for the bag, and `edits` are pins and
        bans, oldest first. In place of the image, an earlier result spares work that is the same;
        its own corrections do not carry over. With `stage="brf"` the beliefs alone decide.
        `spacing` is the size of a pixel in µm along (Z,) Y and X, for an image that states none.
        Further keywords are `scheduler`, `memory` and `chunk`.
        """
        earlier = image if isinstance(image, Result | LargeResult) else None
        if isinstance(image, Result | LargeResult):
            own = stack_behind(image) if isinstance(image, Result) else image.source.stack
            stack = own.with_default_spacing(spacing)
            earlier = earlier if stack.spacing == own.spacing else None
        else:
            stack = seen_by(self.parameters, as_stack(detached(image), axes, channels, spacing))
        source = as_source(stack, detached(corrections), edits, [*map(detached, masks)])
        chosen = from_keywords(Options, {"stage": stage, **options})
        return run(predicting(self.parameters, source, chosen, earlier), progress)

    def export(
        self,
        result: Result | LargeResult,
        folder: File,
        outputs: Sequence[str] = ("labels",),
        name: str | None = None,
    ) -> list[Path]:
        """Write one of this model's results as a batch would, and return the files.

        They are called `name`, or else after the image's file. Whatever else the folder holds of
        the image is renewed, and so are its rows in a batch's table and COCO file.
        """
        layers_for(outputs)
        ids = result.beliefs.canvas.class_ids if isinstance(result, Result) else result.class_ids
        if tuple(ids) != self.class_ids:
            raise JslError("The result has other classes. Export it with the model that made it.")
        source = as_source(stack_behind(result)) if isinstance(result, Result) else result.source
        if name:
            source = replace(source, name=Path(name), origin=None)

        def planes(layers: set[str]) -> list[Mosaic]:
            if isinstance(result, Result):
                return [Mosaic.of(result, self.parameters, source, layers)]
            return finish(result.filling(layers))

        destination = Destination(Path(folder), outputs, legend_of(self.parameters), source.files)
        written = destination.export(source, planes)
        if destination.replaced:
            notice = replaced_notice(len(destination.replaced), Path(folder))
            tell(f"Exported into {folder}. {notice}")
        return written

    def predict_batch(
        self,
        images: File | Iterable[File] | Mapping[str, Image],
        folder: File,
        outputs: Sequence[str] = ("labels",),
        *,
        masks: File | None = None,
        axes: str | None = None,
        channels: Channels | None = None,
        spacing: Spacing | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Outcome:
        """Do what `jsl predict` does: for files and folders, or for a mapping of named images.

        Further keywords are `stage`, `scheduler`, `memory` and `chunk`.
        """
        common: dict[str, Any] = {
            "kinds": outputs,
            "options": from_keywords(Options, options),
            "complain": complain,
        }
        if isinstance(images, Mapping):
            if masks:
                raise JslError("masks pair up with files, and these images are a mapping.")
            sources = []
            for name, image in images.items():
                with about(name):
                    stack = seen_by(self.parameters, as_stack(image, axes, channels, spacing))
                sources.append(Source(Path(str(name)), stack))
            work = labelling(self.parameters, sources, Path(folder), **common)
        else:
            given = [images] if isinstance(images, str | PathLike) else [*images]
            if not all(isinstance(path, str | PathLike) for path in given):
                raise JslError('Arrays need names for their files. Pass them as {"name": image}.')
            paths = [*map(Path, given)]
            common |= {"masks": masks and Path(masks), "axes": axes, "channels": channels}
            common |= {"spacing": spacing, "notify": tell}
            work = labelling_files(self.parameters, paths, Path(folder), **common)
        return run_batch(work, folder, progress)

    def save(self, path: File) -> None:
        """Write the model to one file. If that fails, an earlier file is left as it was."""
        write_model(self.parameters, Path(path))

    def __repr__(self) -> str:
        return f"Model(classes={dict(zip(self.class_ids, self.class_names, strict=True))})"


def load(path: File) -> Model:
    """Read a model file, or a bundled model by its name: "outdoor" or "desk"."""
    return Model(read_model(Path(path)))


def parameters_of(start: Model | File | None) -> backend.TrainedModel | None:
    """What a model has learned, given the model, its file or its name."""
    if start is None:
        return None
    return (start if isinstance(start, Model) else load(start)).parameters


def queue(results: Iterable[Result | LargeResult]) -> list[Place]:
    """The places most worth labelling next, best first. A place's `image` indexes `results`."""
    return in_order([result.places for result in results])
