"""Checkpoints of a training: what the window shows while it runs, and what Stop keeps.

After each boosting round a `TrainingLog` scores the held-out samples and makes a `Checkpoint`. The
latest one travels with every snapshot of the training's progress.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from jsl_napari.backend.brf.boosting import BoostingState
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import all_of, extent
from jsl_napari.backend.core.progress import Snapshot, Work, map_snapshots
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.numerics.loss import logistic, loss
from jsl_napari.backend.results.report import Report, areas_under_roc, confusion
from jsl_napari.backend.training.training_set import TrainingSet

T = TypeVar("T")

_REPORT_SAMPLES = 4000
"""About how many samples a report is measured on: enough for an accuracy within 1%."""
_LEAKED_SHARE = 0.2
"""The share of a held-out stroke that may have been learned from, in other folds.

Folds go by cell, so some of a stroke leaks where it shares a cell with another.
"""


@dataclass(frozen=True)
class Checkpoint:
    """Training after some round: its report, its maps, and the means to make a model of it."""

    class_ids: tuple[int, ...]
    report: Report
    _grids: Mapping[int, tuple[Floats, Floats]]
    _make_model: Callable[[], TrainedModel]
    labels: Callable[[int], tuple[Box, Ints] | None]
    """A slow call: a box of training image `index`, and the beliefs' class ids there, if any."""

    def maps(self, index: int) -> tuple[Floats, Floats, Floats] | None:
        """Held-out b, F and G on the grid of training image `index`: (K, rows, columns).

        None if that image has no labels, or was too large to be learned from whole.
        """
        if index not in self._grids:
            return None
        F, G = (np.moveaxis(grid, -1, 0) for grid in self._grids[index])
        return logistic(F + G), F, G

    def model(self) -> TrainedModel:
        """A model of the rounds so far. Its joint part is untrained, so the beliefs decide."""
        return replace(self._make_model(), report=self.report)


@dataclass(frozen=True)
class TrainingSnapshot(Snapshot):
    """A snapshot with what the training has learned so far, from its first round on."""

    checkpoint: Checkpoint | None = None


def checkpoint_of(snapshot: Snapshot) -> Checkpoint | None:
    """The checkpoint that a snapshot of any work carries, if it has one."""
    return snapshot.checkpoint if isinstance(snapshot, TrainingSnapshot) else None


def _held_out(samples: Samples) -> Bools:
    """Which samples are scored by networks that did not learn from them, nor from their stroke."""
    unit = np.arange(len(samples.y)) if samples.gesture is None else samples.gesture
    held = np.zeros(len(unit), bool)
    for fold, learned in enumerate(samples.training_masks):
        known = np.bincount(unit, learned) > _LEAKED_SHARE * np.bincount(unit)
        held |= (samples.fold == fold) & ~learned & ~known[unit]
    return held


def _spread_over(chosen: Bools, y: Floats) -> Ints:
    """About `_REPORT_SAMPLES` chosen samples, evenly spread, with at least one of each class."""
    every = np.flatnonzero(chosen)
    firsts = np.unique(y.argmax(1)[every], return_index=True)[1]
    return np.union1d(every[:: len(every) // _REPORT_SAMPLES + 1], every[firsts])


class TrainingLog:
    """Follows a training, and adds the latest checkpoint to each of its snapshots."""

    def __init__(self, training_set: TrainingSet) -> None:
        self._training_set = training_set
        self.checkpoint: Checkpoint | None = None

    def note_samples(self, samples: Samples) -> None:
        """Keep the samples' weights, while those still count labelled pixels."""
        self._counts = samples.weight

    def note_round(
        self,
        state: BoostingState,
        make_model: Callable[[], TrainedModel],
        labels: Callable[[int], tuple[Box, Ints] | None],
    ) -> None:
        """Make a checkpoint of the state after a round. The calls are made only on demand."""
        samples, classes = state.samples, self._training_set.classes
        if self.checkpoint is None:
            held = _held_out(samples)
            self._scored = _spread_over(held if held.any() else ~held, samples.y)
            self._held_weight = (self._counts * held)[self._scored]
        some, held_weight = self._scored, self._held_weight
        odds, y, weight = state.odds[some], samples.y[some], samples.weight[some]
        confused = confusion(y.argmax(1), odds.argmax(1), held_weight, len(classes.ids))
        before = None if self.checkpoint is None else self.checkpoint.report
        report = Report(
            (*(before.loss if before else ()), float(loss(odds, y, weight).sum())),
            np.array([*(before.auc if before else ()), areas_under_roc(odds, y, held_weight)]),
            confused,
            tuple(bool(row.any()) for row in confused),
            self._training_set.strokes,
            share=self._training_set.share,
        )
        grids = {
            example.index: (image.on_grid(state.F), image.on_grid(state.G))
            for example, image in zip(self._training_set.examples, samples.images, strict=False)
            if example.window == all_of(extent(example.image))
        }
        self.checkpoint = Checkpoint(classes.ids, report, grids, make_model, labels)

    def following(self, work: Work[T]) -> Work[T]:
        """`work`, with the latest checkpoint in each of its snapshots."""
        return map_snapshots(work, self._with_checkpoint)

    def _with_checkpoint(self, snapshot: Snapshot) -> Snapshot:
        """Attach the checkpoint, after adding a saddle-point iteration's figures to its report."""
        if self.checkpoint is not None and "log Z" in snapshot.figures:
            report, figures = self.checkpoint.report, snapshot.figures
            curves = (*report.log_z, figures["log Z"]), (*report.new, int(figures["new"]))
            self.checkpoint = replace(
                self.checkpoint, report=replace(report, log_z=curves[0], new=curves[1])
            )
        return TrainingSnapshot(**vars(snapshot), checkpoint=self.checkpoint)
