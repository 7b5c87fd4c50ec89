"""Learning from strokes: the four tasks, other strokes from the same labels, and CamVid."""

import argparse
from collections.abc import Iterator

import numpy as np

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


def cases() -> Iterator[tuple[str, str, data.Split, data.Split]]:
    """The name of each task and set of strokes, with its training and test images."""
    for name in data.STROKES_TASKS:
        test = data.task(name, "test")
        yield name, "given", data.task(name, "train", "scribbles"), test
        yield name, "other", data.scribbled(data.task(name, "train"), "other"), test
    yield (
        "camvid",
        "other",
        data.scribbled(data.camvid("train")[::12], "other"),
        data.camvid("test")[::3],
    )


def forest(training: data.Split, test: data.Split) -> float:
    """The forest peer's mean IoU, for strokes on which it has no published figure."""
    peer = data.peer_module("run").Forest()
    peer.fit(training.images, training.labels)
    pairs = zip(map(peer.predict, test.images), test.labels, strict=True)
    return scores.miou(np.sum([scores.confusion(*pair) for pair in pairs], 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["builtin", "dinov2", "forest"])
    methods = parser.parse_args().methods
    for name, strokes, training, test in cases():
        for method in methods:
            case = {"task": name, "strokes": strokes, "method": method}
            if method != "forest":
                record("strokes", **case, **measure(training.train(features=method), test))
            elif strokes != "given":
                record("strokes", **case, miou=forest(training, test))
    dense = measure(data.task("nuclei", "train").train(), data.task("nuclei", "test"))
    record("strokes", task="nuclei", strokes="dense", method="builtin", **dense)


if __name__ == "__main__":
    main()
