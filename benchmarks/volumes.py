"""Learning volumes from strokes on three planes: accuracy and objects."""

import argparse
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import tifffile

import jsl_napari as jsl
from benchmarks import data, scores
from benchmarks.records import record
from jsl_napari.backend.core.arrays import Array

TASKS = ("embryo", "fibsem", "heart", "microct", "sstem")


def arrays(folder: Path) -> list[Array]:
    """The volumes in a folder, if it exists."""
    return [tifffile.imread(path) for path in sorted(folder.glob("*"))]


def stacks(folder: Path) -> list[jsl.Stack]:
    """The same in memory, with the voxel size that each file states."""
    opened = map(jsl.open_image, sorted(folder.iterdir()))
    pairs = zip(arrays(folder), opened, strict=True)
    return [jsl.Stack.of(array, "ZYX", scale=own.scale) for array, own in pairs]


def trainer(task: Path, **settings: Any) -> "partial[jsl.Model]":
    """The call that trains on a task's strokes."""
    names = dict(enumerate((task / "classes.txt").read_text().splitlines(), 1))
    given = stacks(task / "train/images"), arrays(task / "train/scribbles")
    return partial(jsl.train, *given, classes=names, **settings)


def accuracy(model: jsl.Model, task: Path) -> dict[str, float]:
    """Mean IoU on the test volumes and, where they have objects, their F1 as the peers score it."""
    results = [model.predict(image) for image in stacks(task / "test/images")]
    truths, objects = arrays(task / "test/labels"), arrays(task / "test/instances")
    counts = [scores.confusion(own.labels, true) for own, true in zip(results, truths, strict=True)]
    figures = {"miou": scores.miou(sum(counts))}
    if objects and not model.settings.planes:
        triples = zip((own.instances for own in results), objects, truths, strict=True)
        figures["object_f1"] = data.peer_module("score").score_objects(triples)["f1"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="?", default="builtin")
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--planes", action="store_true")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    arguments = parser.parse_args()
    settings = {key: getattr(arguments, key) for key in ("features", "effort", "planes")}
    for task in (data.DATA / "volumes" / name for name in arguments.tasks):
        train = trainer(task, **settings)
        runs = [accuracy(train(seed=seed), task) for seed in range(arguments.seeds)]
        means = {key: round(fmean(run[key] for run in runs), 2) for key in runs[0]}
        record("volumes", task=task.name, **settings, **means, seeds=[run["miou"] for run in runs])


if __name__ == "__main__":
    main()
