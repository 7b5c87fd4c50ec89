"""Train on dense labels and score every stage on held-out images."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks import scores
from benchmarks.data import Split
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.progress import Snapshot, finish
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.result import Result
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.annotated_images import annotated
from jsl_napari.backend.training.brf_stage import BrfStage, learn_brf
from jsl_napari.backend.training.checkpoints import TrainingLog
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.train import training
from jsl_napari.backend.training.training_set import reading_labels


def timed_training(data: Split, **settings: Any) -> tuple[TrainedModel, dict[str, Any]]:
    """A model, with its training time and what the saddle-point iterations did."""
    start, seen = time.perf_counter(), list[Snapshot]()
    options: dict[str, Any] = {"classes": data.classes, "instances": data.objects}
    work = training(data.images, data.labels, settings=Settings(**settings), **options)
    model = finish(work, seen.append)
    new = [snapshot.figures["new"] for snapshot in seen if "new" in snapshot.figures]
    seconds = round(time.perf_counter() - start, 1)
    return model, {"training_s": seconds, "iterations": len(new), "stopped_by_rule": not new[-1]}


def boosted(data: Split, **settings: Any) -> BrfStage:
    """The random field alone, without the joint model."""
    annotations, chosen = annotated(data.images, data.labels, data.objects), Settings(**settings)
    training_set = finish(reading_labels(annotations, data.classes, None, chosen))
    cache = FeatureCache.for_training(training_set, None, chosen)
    return finish(learn_brf(training_set, cache, chosen, TrainingLog(training_set)))


def _perfect(result: Result, truth: Array) -> int:
    """Pixels right in the best tiling, if each segment and the residual take their majority."""
    known = truth > 0
    truth = truth[known]
    counts = np.array(
        [
            np.bincount(truth[result.bag.mask(i)[known]], minlength=32)
            for i in range(len(result.bag))
        ]
    )
    total = np.bincount(truth, minlength=32)
    tables = (counts[tiling.segments] for tiling in result.tilings)
    return max(table.max(1).sum() + (total - table.sum(0)).max() for table in tables)


@dataclass
class Tally:
    """Per-image measurements, which can be pooled over folds."""

    rows: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, model: TrainedModel, data: Split) -> "Tally":
        """Label every image."""

        def measure(i: int) -> dict[str, Any]:
            result, truth = model.predict(data.images[i]), data.labels[i]
            best, some = result.tilings[0], np.flatnonzero(truth)[::7]
            return {
                "final": scores.confusion(result.labels, truth),
                "brf": scores.confusion(model.predict(result, stage="brf").labels, truth),
                "tiling": scores.confusion(best.labels, truth),
                "perfect": _perfect(result, truth),
                "segments": len(best.segments),
                "covered": 100 * (best.segment_map > 0).mean(),
                "gap": best.bound - best.score,
                "confidence": result.probabilities.max(0).ravel()[some],
                "right": (result.labels == truth).ravel()[some],
            }

        return cls(list(in_threads(measure, range(len(data.names)))))

    def figures(self) -> dict[str, Any]:
        """Accuracy and mean IoU of each stage, and what the tilings are like."""
        column = {name: [row[name] for row in self.rows] for name in self.rows[0]}
        counts = {stage: np.sum(column[stage], 0) for stage in ("final", "brf", "tiling")}
        found = {stage: (scores.accuracy(c), scores.miou(c)) for stage, c in counts.items()}
        means = {n: round(float(np.mean(column[n])), 3) for n in ("segments", "covered", "gap")}
        pooled = map(np.concatenate, (column["confidence"], column["right"]))
        perfect = round(100 * float(sum(column["perfect"]) / counts["final"].sum()), 2)
        return found | means | {"perfect": perfect, "ece": scores.calibration_error(*pooled)}
