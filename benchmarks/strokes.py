"""Learning from strokes: each task's test images, as a mean over seeds."""

import argparse
import time
from statistics import fmean

import numpy as np

import jsl_napari as jsl
from benchmarks import data, scores
from benchmarks.records import record
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.threads import in_threads


def measure(model: jsl.Model, test: data.Split) -> dict[str, float]:
    """Mean IoU of the labels, of the beliefs and of F alone; and object F1, given objects."""

    def label(i: int) -> tuple[Array, Array, Array, Array | None]:
        result = model.predict(test.images[i])
        local = np.array(model.class_ids)[result.beliefs[-1].F.argmax(0)]
        stages = result.labels, model.predict(result, stage="brf").labels, local
        final, brf, local = (scores.confusion(labels, test.labels[i]) for labels in stages)
        return final, brf, local, result.instances if test.objects else None

    *counts, objects = zip(*in_threads(label, range(len(test.names))), strict=True)
    figures = {k: scores.miou(sum(c)) for k, c in zip(("miou", "brf", "F"), counts, strict=True)}
    if test.objects:
        figures["object_f1"] = scores.object_f1(zip(objects, test.objects, strict=True))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="?", default="builtin")
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--tasks", nargs="+", default=data.ALL_TASKS)
    arguments = parser.parse_args()
    settings = {"features": arguments.features, "effort": arguments.effort}
    for name in arguments.tasks:
        training, test = data.task(name, "train", "scribbles"), data.task(name, "test")
        runs = []
        for seed in range(arguments.seeds):
            start = time.perf_counter()
            model = training.train(**settings, seed=seed)
            runs.append({"training_s": time.perf_counter() - start, **measure(model, test)})
        means = {key: round(fmean(run[key] for run in runs), 2) for key in runs[0]}
        record("strokes", task=name, **settings, **means, seeds=[run["miou"] for run in runs])


if __name__ == "__main__":
    main()
