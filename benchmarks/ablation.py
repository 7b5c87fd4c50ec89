"""What each part adds and costs, on Stanford's fold 1, trained on a third of folds 2 to 4."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.dense import Tally, boosted
from benchmarks.records import record
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.jsl.potentials import UNTRAINED_SEARCH, Weights
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.jsl_stage import calibrate, learn_joint

FIELDS: dict[str, dict[str, Any]] = {
    "no context": {"local_rounds": Settings().rounds},
    "with patches": {"patches": 2000},
    "with the cascade": {"cascade": True},
}
"""These keep the default joint model on top."""
JOINTS: dict[str, dict[str, Any]] = {
    "no min-cuts": {"cuts": False},
    "no segment appearance": {"appearance": False},
}


def report(
    part: str, model: TrainedModel, test: data.Split, training_s: float | None = None
) -> None:
    """Score one variant. Costs are processor time, summed over the cores."""
    start = time.process_time()
    for image in test.images[:20]:
        model.predict(image)
    image_ms, figures = round((time.process_time() - start) * 50), Tally.of(model, test).figures()
    accuracies = {stage: figures[stage][0] for stage in ("brf", "final", "tiling")}
    record("ablation", part=part, **accuracies, image_ms=image_ms, training_s=training_s)


def main() -> None:
    training, test = data.tuning(data.stanford())
    training, start = training[::3], time.process_time()
    stage = boosted(training)
    field_s, classes = time.process_time() - start, len(stage.training_set.classes.ids)
    for part, options in (*JOINTS.items(), ("default", {})):
        start, settings = time.process_time(), Settings(**options)
        work = finish(replace(stage, settings=settings).pretraining())
        joint = finish(learn_joint(work, classes))
        model = stage.model(joint)
        report(part, model, test, round(field_s + time.process_time() - start))
    joint_s, first = time.process_time() - start, Weights.start(classes)
    silent = replace(joint.scorer, classifier=joint.scorer.classifier.scaled(np.zeros(classes)))
    removed = {
        "no segment classifier": replace(joint, scorer=silent),
        "no FGTiling pre-training": replace(joint, search=UNTRAINED_SEARCH),
        "no joint learning": replace(
            joint, weights=first, mixing=finish(calibrate(work.cases, first))
        ),
    }
    for part, without in removed.items():
        report(part, replace(model, joint=without), test)
    for part, options in FIELDS.items():
        start = time.process_time()
        field = boosted(training, **options).field
        report(
            part, replace(model, field=field), test, round(joint_s + time.process_time() - start)
        )


if __name__ == "__main__":
    main()
