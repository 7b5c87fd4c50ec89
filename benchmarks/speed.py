"""Seconds from arrays to labels, against the forest peer in the same run. Needs an idle machine."""

import resource
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import jsl_napari as jsl
from benchmarks import data
from benchmarks.records import record


def seconds(*calls: Callable[[], object]) -> float:
    """The median time of the calls."""
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return round(float(np.median(times)), 3)


def click(model: jsl.Model, result: jsl.Result) -> float:
    """The time to obey one click against the current label."""
    clicks = np.zeros_like(result.labels)
    clicks[50, 50] = next(c for c in model.class_ids if c != result.labels[50, 50])
    return seconds(*[partial(model.predict, result, clicks)] * 3)


def main() -> None:
    for name in data.STROKES_TASKS:
        training, images = data.task(name, "train", "scribbles"), data.task(name, "test").images[:9]
        model, peer = training.train(), data.peer_module("run").Forest()
        record(
            "speed",
            task=name,
            click_s=click(model, model.predict(images[0])),
            train_s=seconds(training.train),
            forest_train_s=seconds(partial(peer.fit, training.images, training.labels)),
            label_s=seconds(*(partial(model.predict, image) for image in images)),
            forest_label_s=seconds(*(partial(peer.predict, image) for image in images[:3])),
        )
    photograph = data.task("scenes", "test").images[0].repeat(13, 0).repeat(13, 1)
    large = {
        "photograph": (jsl.load("outdoor"), photograph),
        "field": (model, np.tile(images[0], (3, 3))),
    }
    for name, (model, image) in large.items():
        took = seconds(partial(model.predict, image))
        peak = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 1)
        record("speed", large=name, shape=image.shape, label_s=took, peak_gib=peak)


if __name__ == "__main__":
    main()
