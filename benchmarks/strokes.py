"""Learning from strokes: each task's test images, as a mean over seeds."""

import argparse
from statistics import fmean

import jsl_napari as jsl
from benchmarks import data, scores
from benchmarks.records import record
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.threads import in_threads


def measure(model: jsl.Model, test: data.Split) -> dict[str, float]:
    """Mean IoU of both stages, and object F1 where the truth has objects."""

    def label(i: int) -> tuple[Array, Array, Array | None]:
        result = model.predict(test.images[i])
        stages = result.labels, model.predict(result, stage="brf").labels
        final, brf = (scores.confusion(labels, test.labels[i]) for labels in stages)
        return final, brf, result.instances if test.objects else None

    final, brf, objects = zip(*in_threads(label, range(len(test.names))), strict=True)
    figures = {"miou": scores.miou(sum(final)), "brf": scores.miou(sum(brf))}
    if test.objects:
        figures["object_f1"] = scores.object_f1(zip(objects, test.objects, strict=True))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="?", default="builtin")
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    for name in data.ALL_TASKS:
        training, test = data.task(name, "train", "scribbles"), data.task(name, "test")
        runs = [
            measure(training.train(features=arguments.features, seed=seed), test)
            for seed in range(arguments.seeds)
        ]
        means = {key: round(fmean(run[key] for run in runs), 2) for key in runs[0]}
        seeds = [run["miou"] for run in runs]
        record("strokes", task=name, features=arguments.features, **means, seeds=seeds)


if __name__ == "__main__":
    main()
