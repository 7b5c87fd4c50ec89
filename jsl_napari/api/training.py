"""Training from a program: on lists of arrays, stacks or files, or on folders."""

from collections.abc import Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from jsl_napari.api.arguments import (
    Edits,
    File,
    Image,
    as_ids,
    as_stack,
    by_frame,
    from_keywords,
    run,
)
from jsl_napari.api.prediction import Model, parameters_of
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import Roles
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.batch.dataset import Dataset, LabelledStack, reading_dataset
from jsl_napari.files.access import about
from jsl_napari.files.annotations.annotation import Annotation, Zero, common_ids, notices_of
from jsl_napari.files.annotations.ilastik import is_ilastik
from jsl_napari.files.annotations.instance_images import with_objects
from jsl_napari.files.annotations.label_images import recoloured
from jsl_napari.files.annotations.pairing import read_annotation
from jsl_napari.files.scale import Spacing
from jsl_napari.files.stack import Channels, Stack
from jsl_napari.terminal import tell, tell_any


def train(
    images: Sequence[Image],
    labels: Sequence[Image | Annotation],
    unlabelled: int | None = 0,
    classes: Mapping[int, str] | None = None,
    instances: Sequence[Image | None] | None = None,
    features: str = "builtin",
    start: Model | File | None = None,
    seed: int = 0,
    *,
    roles: Roles | None = None,
    edits: Sequence[Edits] | None = None,
    axes: str | None = None,
    channels: Channels | None = None,
    spacing: Spacing | None = None,
    progress: bool = False,
    **settings: Any,
) -> Model:
    """Train a model on images and their labels, which may be dense or a few strokes.

    A model that is trained on Z stacks works in 3D, unless `planes=True`.

    Parameters
    ----------
    images : list of array, Stack or path
        Each is (H, W) or (H, W, C), unless `axes` names another layout. Arrays may be lazy.
    labels : list of array, Annotation or path
        The class ids of each image: (H, W), with any planes in front. Negative is unlabelled.
    unlabelled : int or None
        The value that teaches nothing. None makes every value a class, as in a 0/255 mask.
    classes : dict of int to str, optional
        The name of each class id.
    instances : list of array, path or None, optional
        The object ids of each image, or None for those of its annotation.
    features : {"builtin", "dinov2"}
        "dinov2" adds the features of a pretrained network.
    start : Model or path, optional
        A model to adapt. Classes match by name where both have one, and else by id.
    seed : int
        The same seed gives the same model.
    roles : dict, optional
        For a class's id or name: "object" if it is counted, "wall" if it lies between objects, or
        "background". The role of any other class is guessed.
    edits : list of list of Edit, optional
        The pins and bans of each image or volume. For other stacks, or for (H, W) edits of a
        volume, a dict from the index of a plane or a volume to its list.
    axes : str, optional
        A letter for each axis: Y and X, C for channels, Z for depth, and any other for a series
        of planes or volumes, as in "TZCYX".
    channels : int, str or list of them, optional
        The channels to use, by number from 0 or by name.
    spacing : tuple of float, optional
        The size of a pixel in µm along (Z,) Y and X, for images that state none.
    progress : bool
        Show a progress bar on stderr.
    **settings
        Fields of `Settings`, such as `effort="thorough"`.

    Returns
    -------
    Model

    Raises
    ------
    JslError
        If the inputs do not fit each other, or fewer than two classes are labelled.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
    >>> image = 100 * labels
    >>> strokes = np.zeros_like(labels)
    >>> strokes[[4, 24]] = labels[[4, 24]]
    >>> model = jsl.train([image], [strokes], classes={1: "ground", 2: "cell"}, rounds=2)
    >>> model
    Model(classes={1: 'ground', 2: 'cell'})
    >>> model.predict(image).labels[20, [2, 20]].tolist()
    [1, 2]
    """
    chosen = from_keywords(Settings, {"features": features, "seed": seed, **settings})
    bare = getattr(labels, "ndim", None) == 2 or (axes and getattr(images, "ndim", 0) == len(axes))
    if bare or isinstance(images, str | PathLike | Stack):
        raise JslError(
            "images and labels are lists. Pass one image as [image], [labels], "
            "and folders to train_files."
        )
    if not isinstance(classes or {}, Mapping) or not all(
        isinstance(id_, Real) and isinstance(name, str) for id_, name in (classes or {}).items()
    ):
        raise JslError('classes maps ids to names, as in {1: "sky", 2: "tree"}.')
    images, labels = [*images], [*labels]
    for name, given in (("labels", labels), ("instances", instances), ("edits", edits)):
        if given is not None and len(given) != len(images):
            raise JslError(f"There are {len(images)} images, but {name} for {len(given)}.")
    stacks = []
    for i, image in enumerate(images):
        with about(f"images[{i}]"):
            stacks.append(as_stack(image, axes, channels, spacing))
    found, names = _annotations(labels, stacks, classes or {}, unlabelled)
    if unlabelled == 0 and {own.zero for own in found.values()} == {"background"}:
        unlabelled = None
    examples = []
    for i, stack in enumerate(stacks):
        with about(f"labels[{i}]"):
            ids = found[i].labels if i in found else labels[i]
            ids = as_ids(ids, stack)  # type: ignore[arg-type]
        with about(f"instances[{i}]"):
            objects = found[i].objects if i in found else None
            if instances is not None and (own := instances[i]) is not None:
                objects = as_ids(own, stack)
        said = by_frame(() if edits is None else edits[i], stack)
        examples.append(LabelledStack(Path(), stack, ids, objects, said))
    return _trained(
        Dataset(examples, unlabelled, names), chosen, parameters_of(start), roles, progress
    )


def _trained(
    dataset: Dataset,
    settings: Settings,
    start: TrainedModel | None,
    roles: Roles | None,
    progress: bool,
) -> Model:
    tell_any(dataset.assumed_steps(settings, start))
    return Model(run(dataset.training(settings, start, roles), progress))


def _annotations(
    labels: Sequence[Image | Annotation],
    stacks: Sequence[Stack],
    classes: Mapping[int, str],
    unlabelled: int | None,
) -> tuple[dict[int, Annotation], dict[int, str]]:
    """Those of the labels that are files or annotations, in common ids; and the classes' names."""
    files = {i: Path(own) for i, own in enumerate(labels) if isinstance(own, str | PathLike)}
    found = {i: own for i, own in enumerate(labels) if isinstance(own, Annotation)}
    found |= {i: read_annotation(file, stacks[i]) for i, file in files.items()}
    found |= recoloured(found, files, dict(enumerate(stacks)))
    named = [name for id_, name in classes.items() if id_]
    found = with_objects(found, "background" if unlabelled is None else None, named)
    for notice in notices_of(found[i] for i in files):
        tell(notice)
    listed = classes if any(own.names for own in found.values()) else {}
    titled = [(Path(f"labels[{i}]"), own) for i, own in found.items()]
    names, maps = common_ids(titled, listed, Path("classes"))
    found = {i: own.renumbered(new) for (i, own), new in zip(found.items(), maps, strict=True)}
    return found, {**names, **classes}


def train_files(
    images: File,
    labels: File | None = None,
    *,
    classes: File | None = None,
    zero: Zero | None = None,
    instances: File | None = None,
    start: Model | File | None = None,
    roles: Roles | None = None,
    axes: str | None = None,
    channels: Channels | None = None,
    spacing: Spacing | None = None,
    progress: bool = False,
    **settings: Any,
) -> Model:
    """Train a model on files, as `jsl train` does.

    Parameters
    ----------
    images : path
        A folder of images, one image, or an ilastik project.
    labels : path, optional
        Their labels or annotations: a folder whose files pair up with them by stem, or one file.
        An ilastik project needs none.
    classes : path, optional
        A text file of class names. Line n names id n, from 1.
    zero : {"background", "unlabelled"}, optional
        What 0 means in the labels. By default, the files decide.
    instances : path, optional
        Label images with one id for each object, paired in the same way.
    start, roles, axes, channels, spacing, progress, **settings
        As in `train`.

    Returns
    -------
    Model

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
    >>> image = 100 * labels
    >>> import tifffile
    >>> tifffile.imwrite("image.tif", image)
    >>> tifffile.imwrite("labels.tif", labels)
    >>> jsl.train_files("image.tif", "labels.tif", zero="unlabelled", rounds=2).class_ids
    (1, 2)
    """
    if labels is None and not is_ilastik(Path(images)):
        raise JslError(f"{images}: This is no ilastik project. After images, name their labels.")
    chosen, base = from_keywords(Settings, settings), parameters_of(start)
    reading = reading_dataset(
        Path(images),
        Path(images if labels is None else labels),
        classes=Path(classes) if classes else None,
        zero=zero,
        instances=Path(instances) if instances else None,
        axes=axes,
        channels=channels,
        spacing=spacing,
        notify=tell,
    )
    return _trained(run(reading, progress), chosen, base, roles, progress)
