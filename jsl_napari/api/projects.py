"""A project that the window saved, read from a program."""

from collections.abc import Sequence
from copy import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jsl_napari.api.arguments import File, from_keywords, run, run_batch
from jsl_napari.api.prediction import Model, parameters_of
from jsl_napari.backend.settings import Settings
from jsl_napari.batch.options import Options
from jsl_napari.batch.run import Outcome
from jsl_napari.project.storage.stored_project import StoredProject, labelling_project
from jsl_napari.terminal import complain, tell


class Project:
    """A project that the window saved, as it stood when it was opened. Nothing here writes to it.

    Parameters
    ----------
    path : path
        The project's folder.

    Attributes
    ----------
    model : Model
        The model that was last trained or loaded in the window.

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> project = jsl.open_project("my-project")
    >>> project.model
    Model(classes={1: 'sky', 2: 'grass', 3: 'ball'})
    """

    def __init__(self, path: File) -> None:
        self._stored = StoredProject(Path(path))

    @property
    def model(self) -> Model:
        """The model that was last trained or loaded in the window."""
        return Model(self._stored.model)

    def train(
        self, start: Model | File | None = None, *, progress: bool = False, **settings: Any
    ) -> Model:
        """Train a model on all the project's strokes and edits.

        Parameters
        ----------
        start : Model or path, optional
            A model to adapt. By default, the one that the project starts from, if any.
        progress : bool
            Show a progress bar on stderr.
        **settings
            Fields of `Settings`, which override the project's.

        Returns
        -------
        Model

        Examples
        --------
        >>> import jsl_napari as jsl
        >>> project = jsl.open_project("my-project")
        >>> project.train(seed=1).settings.seed
        1
        """
        chosen = from_keywords(Settings, asdict(self._stored.settings) | settings)
        return Model(run(self._stored.training(chosen, parameters_of(start)), progress))

    def predict_batch(
        self,
        folder: File,
        outputs: Sequence[str] = ("labels",),
        *,
        confirmed: bool = False,
        progress: bool = False,
        **options: Any,
    ) -> Outcome:
        """Label every image with the project's model and corrections, as `jsl predict` does.

        If a painted class is new to that model, one is trained first, and serves this batch alone.

        Parameters
        ----------
        folder, outputs, progress, **options
            As in `Model.predict_batch`.
        confirmed : bool
            Write no objects but those that are pinned. Maps of classes stay whole.

        Returns
        -------
        Outcome

        Examples
        --------
        >>> import jsl_napari as jsl
        >>> project = jsl.open_project("my-project")
        >>> project.predict_batch("results", ["labels", "overlays"]).failed
        {}
        """
        chosen = from_keywords(Options, options)
        work = labelling_project(
            copy(self._stored),
            Path(folder),
            notify=tell,
            complain=complain,
            kinds=outputs,
            options=chosen,
            confirmed=confirmed,
        )
        return run_batch(work, folder, progress)


def open_project(path: File) -> Project:
    """Read a project. A window may have it open meanwhile.

    Parameters
    ----------
    path : path
        The project's folder.

    Returns
    -------
    Project

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> project = jsl.open_project("my-project")
    >>> project.model.save("mine.jsl")
    """
    return Project(path)
