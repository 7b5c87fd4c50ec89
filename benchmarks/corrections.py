"""Correct and retrain, five times over, as the peers' `corrections.py` does.

Each round paints a true stroke in each of the six largest errors on the training images. With
`--pins`, the true object under a stroke is pinned in its place; a stroke on the background stays.
The figures are the mean IoU of the first ten test images, at the start and after each round.
"""

import argparse
from collections.abc import Callable
from statistics import fmean

import numpy as np

import jsl_napari as jsl
from benchmarks import data
from benchmarks.records import record
from jsl_napari.backend.core.arrays import Array

Learner = Callable[[list[Array], list[Array]], Callable[[Array], Array]]


def pinning(name: str, seed: int) -> Learner:
    """A learner that takes the task's own strokes as they are, and later ones as pins."""
    truth, first = data.task(name, "train"), data.task(name, "train", "scribbles").labels

    def learn(images: list[Array], strokes: list[Array]) -> Callable[[Array], Array]:
        assert truth.objects is not None
        painted, edits = [], []
        for now, old, objects in zip(strokes, first, truth.objects, strict=True):
            new = (now != old) & (objects > 0)
            masks = (objects == id_ for id_ in np.unique(objects[new]))
            edits.append([jsl.pin(mask, int(now[mask & new][0])) for mask in masks])
            painted.append(np.where(new, old, now))
        model = jsl.train(images, painted, edits=edits, seed=seed)
        return lambda image: model.predict(image).labels

    return learn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pins", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options, script, gains = parser.parse_args(), data.peer_module("corrections"), []
    for name in data.ALL_TASKS:
        folder = data.DATA / "strokes" / name
        if options.pins and not (folder / "train" / "instances").exists():
            continue
        plain = script.learner("jsl", folder, seed=options.seed)
        curve = script.curve(pinning(name, options.seed) if options.pins else plain, folder)
        gains.append(curve[-1] - curve[0])
        record("corrections", task=name, **vars(options), curve=curve)
    record("corrections", **vars(options), gain=round(fmean(gains), 2))


if __name__ == "__main__":
    main()
