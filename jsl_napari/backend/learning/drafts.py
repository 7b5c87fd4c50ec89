"""A model in the making: what a window shows while it is trained, and what Stop keeps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.brf.boosting import State
from jsl_napari.backend.brf.field import Field
from jsl_napari.backend.brf.loss import logistic, loss
from jsl_napari.backend.learning.curriculum import Curriculum
from jsl_napari.backend.model import Model
from jsl_napari.backend.pixels import whole
from jsl_napari.backend.progress import Snapshot, Work, relayed
from jsl_napari.backend.report import Report, areas_under_roc, confusion

T = TypeVar("T")

_JUDGES = 4000


@dataclass(frozen=True)
class Draft:
    """Training so far."""

    class_ids: tuple[int, ...]
    report: Report
    _grids: Mapping[int, tuple[Floats, Floats]]
    _finish: Callable[[], Model]

    def maps(self, index: int) -> tuple[Floats, Floats, Floats] | None:
        """Held-out b, F and G on the grid of the image given at `index`: (K, rows, columns).

        None if that image has no labels, or was too large to be learned from in one piece.
        """
        if index not in self._grids:
            return None
        F, G = (np.moveaxis(grid, 2, 0) for grid in self._grids[index])
        return logistic(F + G), F, G

    def model(self) -> Model:
        """A model of the rounds so far. Its joint part is untrained, so the beliefs decide."""
        return replace(self._finish(), report=self.report)


class Chronicle:
    """Follows a training, and adds the latest draft to each of its snapshots."""

    def __init__(self, curriculum: Curriculum) -> None:
        self._curriculum = curriculum
        self.draft: Draft | None = None

    def note_round(self, state: State, field: Field, finish: Callable[[Field], Model]) -> None:
        """Take in the state after a round. `finish` would make a model of its field."""
        samples, classes = state.samples, self._curriculum.classes
        some = slice(None, None, len(samples.y) // _JUDGES + 1)
        odds, y, weight = state.odds[some], samples.y[some], samples.weight[some]
        before = None if self.draft is None else self.draft.report
        report = Report(
            (*(before.loss if before else ()), float(loss(odds, y, weight).sum())),
            np.array([*(before.auc if before else ()), areas_under_roc(odds, y, weight)]),
            confusion(y.argmax(1), odds.argmax(1), weight, len(classes.ids)),
            share=self._curriculum.share,
        )
        grids = {
            example.index: (view.on_grid(state.F), view.on_grid(state.G))
            for example, view in zip(self._curriculum.examples, samples.views, strict=False)
            if example.window == whole(example.image.shape)
        }
        self.draft = Draft(classes.ids, report, grids, lambda: finish(field))

    def following(self, work: Work[T]) -> Work[T]:
        """`work`, with drafts."""
        return relayed(work, self._annotated)

    def _annotated(self, snapshot: Snapshot) -> Snapshot:
        if self.draft is not None and "log Z" in snapshot.figures:
            report, figures = self.draft.report, snapshot.figures
            curves = (*report.log_z, figures["log Z"]), (*report.new, int(figures["new"]))
            self.draft = replace(self.draft, report=replace(report, log_z=curves[0], new=curves[1]))
        return replace(snapshot, draft=self.draft)
