"""A result that a program holds, as the files or the tables that a batch would make of it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jsl_napari.api.arguments import as_source, stack_behind
from jsl_napari.api.large_result import LargeResult
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.measures import Columns
from jsl_napari.backend.results.result import Result
from jsl_napari.batch import writing
from jsl_napari.batch.destination import Destination, replaced_notice
from jsl_napari.batch.method import method_of
from jsl_napari.batch.mosaic import Mosaic
from jsl_napari.batch.options import Options
from jsl_napari.terminal import tell


class Outputs:
    """Those of one of `model`'s results. With `confirmed`, pins are its only objects."""

    def __init__(self, model: TrainedModel, result: Result | LargeResult, confirmed: bool) -> None:
        if isinstance(result, Result):
            ids, rules = result.beliefs.canvas.class_ids, result.counting.rules
            source = as_source(stack_behind(result)).labelled_by(model)
            self._source = replace(source, in_3d=result.labels.ndim == 3)
            options = Options(stage="brf" if result.solved is None else "jsl")
        else:
            ids, rules = result.class_ids, result._model.rules
            self._source, options = result.source, result._options
        if tuple(ids) != model.class_ids:
            raise JslError("The result has other classes. Use the model that made it.")
        self._model, self._options = replace(model, rules=rules), options
        self._result, self._confirmed, self._legend = result, confirmed, writing.legend_of(model)

    def table(self, kind: str) -> Columns:
        """The "table" or the "summary", over all frames."""
        mosaics = self._mosaics(writing.layers_for([kind]))
        tables = [*writing.tables(kind, self._source, mosaics, self._legend)]
        return {name: np.concatenate([own[name] for own in tables]) for name in tables[0]}

    def export(self, folder: Path, kinds: Sequence[str], name: str | None) -> list[Path]:
        """Write these kinds of output, and return their files."""
        writing.layers_for(kinds)
        source = replace(self._source, name=Path(name), origin=None) if name else self._source
        method = method_of(self._model, self._options, self._confirmed)
        destination = Destination(folder, kinds, self._legend, source.files, method)
        written = destination.export(source, self._mosaics)
        if destination.replaced:
            tell(f"Exported into {folder}. {replaced_notice(len(destination.replaced), folder)}")
        return written

    def _mosaics(self, layers: Collection[str]) -> list[Mosaic]:
        if isinstance(result := self._result, Result):
            return [Mosaic.of(result, layers).showing(self._confirmed)]
        return [own.showing(self._confirmed) for own in finish(result.labelling(layers))]
