"""A trained model as programs use it: loading it, labelling with it, and writing its results."""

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
from jsl_napari.api.outputs import Outputs
from jsl_napari.backend import model as backend
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import Roles
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.results.measures import Columns
from jsl_napari.backend.results.queue import Place, in_order
from jsl_napari.backend.results.report import Report
from jsl_napari.backend.results.result import Result
from jsl_napari.backend.settings import Settings
from jsl_napari.batch.channel_matching import seen_by
from jsl_napari.batch.options import Options, Stage
from jsl_napari.batch.run import Outcome, labelling, labelling_files
from jsl_napari.batch.sources import Source
from jsl_napari.files.access import about
from jsl_napari.files.frames import assumed_steps
from jsl_napari.files.model_file import read_model, write_model
from jsl_napari.files.scale import Spacing
from jsl_napari.files.stack import Channels
from jsl_napari.terminal import complain, tell, tell_any


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model. `train`, `train_files` and `load` make one.

    Attributes
    ----------
    class_ids : tuple of int
        The classes, in the order of `Result.probabilities`.
    class_names : tuple of str
        The name of each, or "" where it has none.
    settings : Settings
        What it was trained with.
    layout : {"scene", "micrograph"}
        What it takes its images for.
    volumetric : bool
        Whether it works in 3D, and so labels a Z stack as a volume.
    roles : dict of int to str
        For each class id: "object" if it is counted, and else "wall" or "background".
    rules : ObjectRules
        Its `min_size`, `max_size`, `border`, `holes` and `ranges`, as `with_rules` sets them.
    report : Report or None
        Scores on the labels that were held out. None if the model was adapted.
    parameters
        All that it learned. This is no stable interface.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
    >>> image = 100 * labels
    >>> model = jsl.train([image], [labels], rounds=2)
    >>> model.class_ids, model.settings.rounds
    ((1, 2), 2)
    """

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
    def volumetric(self) -> bool:
        """Whether it works in 3D, and so labels a Z stack as a volume."""
        return self.parameters.volumetric

    @property
    def report(self) -> Report | None:
        """Curves and scores from training, on held-out labels of the classes that it `checked`."""
        return self.parameters.report

    @property
    def roles(self) -> dict[int, str]:
        """The role of each class id: as it was given, or else as the training guessed."""
        return self.parameters.roles

    @property
    def rules(self) -> ObjectRules:
        """The rules for the size of objects, for the image's border, for holes and for ranges."""
        return self.parameters.rules

    def with_rules(self, roles: Roles | None = None, **rules: Any) -> "Model":
        """A copy that counts other objects. Nothing is retrained, and what is not given stays.

        Parameters
        ----------
        roles : dict, optional
            As in `train`.
        **rules
            `min_size` and `max_size` bound an object's area, or its volume in 3D: in µm² or µm³
            for an image whose pixel size is known, and else in pixels. `border="drop"` leaves out
            what touches the image's border, and "drop-xy" spares a volume's first and last plane.
            `holes="fill"` gives each object what it encloses. `ranges` is a list of `Range`, in
            place of the earlier ones. 0, None, "keep" and [] lift them.

        Returns
        -------
        Model

        Examples
        --------
        >>> import jsl_napari as jsl
        >>> model = jsl.load("outdoor").with_rules({"sky": "background"}, min_size=50)
        >>> model.rules.min_size, model.roles[model.class_ids[model.class_names.index("sky")]]
        (50.0, 'background')
        """
        chosen = from_keywords(ObjectRules, vars(self.rules) | rules)
        return Model(replace(self.parameters.with_roles(roles or {}), rules=chosen))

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
        """Label an image, a volume or a stack.

        Parameters
        ----------
        image : array, Stack, path, Result or LargeResult
            (H, W) or (H, W, C), unless `axes` names another layout. An earlier result spares the
            work that is the same. Its corrections do not carry over, but its objects' ids do.
        corrections : array or path, optional
            Class ids that the result obeys, in the shape of its labels. -1 is free, and so is 0
            unless it is a class.
        stage : {"jsl", "brf"}
            "brf" labels from the beliefs alone, and leaves the bag and the tilings empty.
        edits : list of Edit
            Pins and bans, oldest first. For a stack, a dict from a plane's index to its list; and
            for a series of volumes, from a volume's.
        masks : list of array
            Further segments for the bag, in the shape of the labels.
        axes, channels, spacing, progress
            As in `train`.
        **options
            `tile` is the side of a large image's chunks in pixels, `memory` the gigabytes for the
            chunks in progress, and `scheduler` the address of a Dask scheduler to label on. With
            `planes=True`, even a 3D model labels a Z stack plane by plane.

        Returns
        -------
        Result or LargeResult
            A `LargeResult` for a stack, for a large image, and from a scheduler.

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
        >>> image = 100 * labels
        >>> model = jsl.train([image], [labels], rounds=2)
        >>> result = model.predict(image)
        >>> result.labels[24, [2, 24]].tolist()
        [1, 2]

        One pixel of corrections is a click:

        >>> click = np.zeros_like(labels)
        >>> click[24, 24] = 1
        >>> int(model.predict(result, click).labels[24, 24])
        1
        """
        earlier = image if isinstance(image, Result | LargeResult) else None
        if isinstance(image, Result | LargeResult):
            own = stack_behind(image) if isinstance(image, Result) else image.source.stack
            stack = own.with_default_spacing(spacing)
            same = (stack.spacing, stack.scale.aspect) == (own.spacing, own.scale.aspect)
            earlier = earlier if same else None
        else:
            stack = seen_by(self.parameters, as_stack(detached(image), axes, channels, spacing))
        source = as_source(stack, detached(corrections), edits, [*map(detached, masks)])
        chosen = from_keywords(Options, {"stage": stage, **options})
        source = source.labelled_by(self.parameters, chosen.planes)
        if earlier is None:
            tell_any(assumed_steps([source.frames]))
        return run(predicting(self.parameters, source, chosen, earlier), progress)

    def export(
        self,
        result: Result | LargeResult,
        folder: File,
        outputs: Sequence[str] = ("labels",),
        name: str | None = None,
        *,
        confirmed: bool = False,
    ) -> list[Path]:
        """Write one of this model's results as a batch would.

        Whatever else the folder holds of the image is renewed, and so are its rows in a batch's
        table, summary and COCO file.

        Parameters
        ----------
        result : Result or LargeResult
            What `predict` returned.
        folder : path
            Where the files go. It is made if need be.
        outputs : list of str
            Some of "labels", "instances", "probabilities", "uncertainty", "overlays", "table",
            "summary", "coco", "coco_polygons", "geojson", "voc", "zarr", "nifti" and "detections".
        name : str, optional
            The stem of the files. By default that of the image's file, or "image".
        confirmed : bool
            Write no objects but those that are pinned. Maps of classes stay whole.

        Returns
        -------
        list of Path
            The files of these `outputs`.

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
        >>> image = 100 * labels
        >>> model = jsl.train([image], [labels], rounds=2)
        >>> files = model.export(model.predict(image), "out", ["labels", "table"], name="square")
        >>> [file.as_posix() for file in files]
        ['out/square.png', 'out/table/square.csv']
        """
        return Outputs(self.parameters, result, confirmed).export(Path(folder), outputs, name)

    def measure(self, result: Result | LargeResult, *, confirmed: bool = False) -> Columns:
        """Measure the objects of one of this model's results.

        Parameters
        ----------
        result, confirmed
            As in `export`.

        Returns
        -------
        dict of str to array
            The columns of the output "table", with a value for each object. `pandas.DataFrame`
            takes it as it is.

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
        >>> image = 100 * labels
        >>> model = jsl.train([image], [labels], rounds=2)
        >>> model.measure(model.predict(image, spacing=0.5))["area"].tolist()
        [64.0]
        """
        return Outputs(self.parameters, result, confirmed).table("table")

    def summarise(self, result: Result | LargeResult, *, confirmed: bool = False) -> Columns:
        """Count the objects, the area and the fraction of each class in one result.

        Parameters
        ----------
        result, confirmed
            As in `export`.

        Returns
        -------
        dict of str to array
            The columns of the output "summary", with a value for each class in each frame.

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
        >>> image = 100 * labels
        >>> model = jsl.train([image], [labels], rounds=2)
        >>> model.summarise(model.predict(image))["count"].tolist()
        [0, 1]
        """
        return Outputs(self.parameters, result, confirmed).table("summary")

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
        """Label many images into a folder, as `jsl predict` does.

        A bad image is reported, and the others are labelled. Outputs that are up to date are kept,
        so a second call carries on where the first stopped.

        Parameters
        ----------
        images : path, list of path, or dict of str to image
            Files and folders, or images by the name that their outputs get.
        folder, outputs
            As in `export`.
        masks : path, optional
            A folder of label images, paired with the files by stem. Each id above 0 is one further
            segment for the bag.
        axes, channels, spacing, progress
            As in `train`.
        **options
            `stage`, `tile`, `memory`, `scheduler` and `planes`, as in `predict`.

        Returns
        -------
        Outcome

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
        >>> image = 100 * labels
        >>> model = jsl.train([image], [labels], rounds=2)
        >>> outcome = model.predict_batch({"a": image, "b": image[:, 8:]}, "out")
        >>> len(outcome.labelled), jsl.read_image("out/b.png").shape
        (2, (48, 40))
        """
        common: dict[str, Any] = {
            "kinds": outputs,
            "options": from_keywords(Options, options),
            "complain": complain,
            "notify": tell,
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
            common |= {"spacing": spacing}
            work = labelling_files(self.parameters, paths, Path(folder), **common)
        return run_batch(work, folder, progress)

    def save(self, path: File) -> None:
        """Write the model to one file. If that fails, an earlier file is left as it was.

        Parameters
        ----------
        path : path
            The file, whose name usually ends in ".jsl".

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
        >>> image = 100 * labels
        >>> model = jsl.train([image], [labels], rounds=2)
        >>> model.save("squares.jsl")
        >>> jsl.load("squares.jsl").class_ids
        (1, 2)
        """
        write_model(self.parameters, Path(path))

    def __repr__(self) -> str:
        return f"Model(classes={dict(zip(self.class_ids, self.class_names, strict=True))})"


def load(path: File) -> Model:
    """Read a model.

    Parameters
    ----------
    path : path or {"outdoor", "desk"}
        A model file, or the name of a bundled model.

    Returns
    -------
    Model

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> "sky" in jsl.load("outdoor").class_names
    True
    """
    return Model(read_model(Path(path)))


def parameters_of(start: Model | File | None) -> backend.TrainedModel | None:
    """What a model has learned, given the model, its file or its name."""
    if start is None:
        return None
    return (start if isinstance(start, Model) else load(start)).parameters


def queue(results: Iterable[Result | LargeResult]) -> list[Place]:
    """List the places most worth labelling next: doubtful, typical and unlike each other.

    Parameters
    ----------
    results : list of Result or LargeResult
        The results for some images.

    Returns
    -------
    list of Place
        Best first. A place's `image` is an index into `results`.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
    >>> image = 100 * labels
    >>> model = jsl.train([image], [labels], rounds=2)
    >>> noisy = image + np.random.default_rng(0).normal(0, 40, image.shape)
    >>> best = jsl.queue([model.predict(noisy)])[0]
    >>> best.image, best.class_id in model.class_ids
    (0, True)
    """
    return in_order([result.candidates for result in results])
