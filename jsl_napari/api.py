"""The Python interface: `train`, `load`, and the `Model` that both return."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike, NDArray

from jsl_napari.backend import model as backend
from jsl_napari.backend.edits import Edit
from jsl_napari.backend.edits import ban as ban
from jsl_napari.backend.edits import pin as pin
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.progress import finish
from jsl_napari.backend.result import Result
from jsl_napari.backend.results.queue import Place, in_order
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training import training
from jsl_napari.files.access import about
from jsl_napari.files.images import read_image as read_image
from jsl_napari.files.labels import as_labels
from jsl_napari.files.models import read_model, write_model
from jsl_napari.files.stack import channels_last
from jsl_napari.terminal import with_progress


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model. `parameters` holds all that it learned, and is no stable interface."""

    parameters: backend.Model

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

    def predict(
        self,
        image: ArrayLike | Result,
        corrections: ArrayLike | None = None,
        stage: Literal["brf", "jsl"] = "jsl",
        *,
        edits: Sequence[Edit] = (),
        masks: Sequence[ArrayLike] = (),
        axes: str | None = None,
        progress: bool = False,
    ) -> Result:
        """Label an (H, W) or (H, W, C) image; `axes` names any other layout, such as "CYX".

        `corrections` is an (H, W) array of class ids that the result obeys. In it -1 is free,
        and so is 0 unless it is a class. `masks` are further (H, W) segments for the bag.
        `edits` are pins and bans, oldest first. In place of the image, an earlier result of this
        model spares measuring it again; that result's own corrections do not carry over.
        With `stage="brf"` the beliefs alone decide, and there are no segments or tilings.
        """
        source = image if isinstance(image, Result) else channels_last(image, axes)
        like = source.labels if isinstance(source, Result) else source
        with about("corrections"):
            fixed = None if corrections is None else as_labels(corrections, like.shape)
        segments = [mask != 0 for mask in _fitted("masks", masks, [like] * len(masks))]
        work = self.parameters.predicting(source, fixed, stage, segments, _listed(edits))
        return with_progress(work) if progress else finish(work)

    def save(self, path: PathLike[str] | str) -> None:
        """Write the model to one file. If that fails, an earlier file is left as it was."""
        write_model(self.parameters, Path(path))

    def __repr__(self) -> str:
        return f"Model(classes={dict(zip(self.class_ids, self.class_names, strict=True))})"


def load(path: PathLike[str] | str) -> Model:
    """Read a model file, or a bundled model by its name: "outdoor" or "desk"."""
    return Model(read_model(Path(path)))


def train(
    images: Sequence[ArrayLike],
    labels: Sequence[ArrayLike],
    unlabelled: int | None = 0,
    classes: Mapping[int, str] | None = None,
    instances: Sequence[ArrayLike] | None = None,
    features: str = "builtin",
    start: Model | PathLike[str] | str | None = None,
    seed: int = 0,
    *,
    edits: Sequence[Sequence[Edit]] | None = None,
    axes: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Model:
    """Train a model on a list of images and a list of (H, W) labels, dense or strokes.

    Pixels that are negative or equal to `unlabelled` teach nothing. `classes` maps ids to names,
    `instances` holds an (H, W) array of object ids for each image, and `start` is a model to
    adapt. `edits` holds a list of pins and bans for each image. Further
    keywords are fields of `Settings`.
    """
    known = [setting.name for setting in fields(Settings)]
    if unknown := settings.keys() - known:
        raise TypeError(f"There is no setting {min(unknown)!r}. Choose from {', '.join(known)}.")
    settings |= {"features": features, "seed": seed}
    if getattr(labels, "ndim", None) == 2:
        raise JslError("images and labels are lists. Pass one image as [image], [labels].")
    pixels = []
    for i, image in enumerate(images):
        with about(f"images[{i}]"):
            pixels.append(channels_last(image, axes))
    if start is not None and not isinstance(start, Model):
        start = load(start)
    work = training(
        pixels,
        _fitted("labels", labels, pixels),
        unlabelled=unlabelled,
        classes=classes,
        instances=None if instances is None else _fitted("instances", instances, pixels),
        edits=None if edits is None else [_listed(own) for own in edits],
        start=None if start is None else start.parameters,
        settings=Settings(**settings),
    )
    return Model(with_progress(work) if progress else finish(work))


def queue(results: Iterable[Result]) -> list[Place]:
    """The places most worth labelling next, best first. A place's `image` indexes `results`."""
    return in_order([result.places for result in results])


def _listed(edits: Sequence[Edit]) -> Sequence[Edit]:
    if not isinstance(edits, Sequence) or not all(isinstance(edit, Edit) for edit in edits):
        raise JslError("Give each image's edits as one flat list, such as [pin(...), *split].")
    return edits


def _fitted(name: str, arrays: Sequence[ArrayLike], images: Sequence[NDArray]) -> list[NDArray]:
    """Check that there is one label array of the right shape for each image."""
    if len(arrays) != len(images):
        raise JslError(f"There are {len(images)} images, but {len(arrays)} arrays in {name}.")
    fitted = []
    for i, (array, image) in enumerate(zip(arrays, images, strict=True)):
        with about(f"{name}[{i}]"):
            fitted.append(as_labels(array, image.shape))
    return fitted
