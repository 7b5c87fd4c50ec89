"""Labels of the test images under each of `changes`; unfamiliar images; and true clicks."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

import jsl_napari as jsl
from benchmarks import data, scores
from benchmarks.changes import CHANGES, SPACING, Changed, montages
from benchmarks.records import record
from benchmarks.true_clicks import true_clicks
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.threads import in_threads

_STAINS = ("TRITC", "FITC", "DAPI")
"""Names for the channels of colour images, by which their order can be told."""
_PARTS = ("changes", "unfamiliar", "clicks")


def _named(image: Array, order: Sequence[int] = (0, 1, 2)) -> jsl.Stack:
    if image.ndim == 2:
        return jsl.Stack.of(image)
    return replace(jsl.Stack.of(image[..., order]), stored_names=tuple(_STAINS[i] for i in order))


def trained(task: str) -> jsl.Model:
    """A model from a task's strokes, with default settings. Photographs state no pixel size."""
    split = data.task(task, "train", "scribbles")
    spacing = None if task == "scenes" else (SPACING, SPACING)
    return replace(split, images=[*map(_named, split.images)]).train(spacing=spacing)


def _miou(model: jsl.Model, cases: Iterable[Changed]) -> float:
    def counts(case: Changed) -> Array:
        return scores.confusion(model.predict(case.image, **case.options).labels, case.truth)

    return scores.miou(sum(in_threads(counts, cases)))


def losses(model: jsl.Model, test: data.Split) -> dict[str, float]:
    """Mean IoU on the clean images, and what each change loses of it."""
    pairs = [*zip(test.images, test.labels, strict=True)]
    clean = _miou(model, (Changed(*pair) for pair in pairs))
    lost = {
        name: clean - _miou(model, (change(*pair) for pair in pairs))
        for name, change in CHANGES.items()
    }
    grids, cells = zip(*montages(test.images, test.labels), strict=True)
    lost["montage"] = _miou(model, (cell for own in cells for cell in own)) - _miou(model, grids)
    if test.images[0].ndim == 3:
        turned = (Changed(_named(image, (2, 0, 1)), truth) for image, truth in pairs)
        lost["channel order"] = clean - _miou(model, turned)
    return {"clean": clean} | {name: round(loss, 1) for name, loss in lost.items()}


def unfamiliar(model: jsl.Model, images: Sequence[Array]) -> int:
    """How many images the model calls unfamiliar. A model of grey images is given them in grey."""
    grey = model.parameters.extractor.preprocessor.channels == 1

    def judged(image: Array) -> bool:
        seen = image.mean(2) if grey and image.ndim == 3 else image
        return model.predict(seen, stage="brf").unfamiliar

    return sum(in_threads(judged, images))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=data.ALL_TASKS)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    arguments = parser.parse_args()
    # Each image of "particles" shows another material, so none is like the training.
    specimens = {name: data.task(name, "test") for name in data.ALL_TASKS if name != "particles"}
    for task in arguments.tasks:
        model, test = trained(task), data.task(task, "test")
        if "changes" in arguments.parts:
            record("robustness", task=task, layout=model.parameters.layout, **losses(model, test))
        if "unfamiliar" in arguments.parts and task in specimens:
            counts = {n: (unfamiliar(model, s.images), len(s.names)) for n, s in specimens.items()}
            record("robustness", task=task, unfamiliar=counts)
        if "clicks" in arguments.parts:
            clicks = true_clicks(model, test.images, test.labels)
            added = np.array([click.after / max(click.before, 1) - 1 for click in clicks])
            harmful = sum(click.harmful for click in clicks)
            figures = {"worst": round(100 * added.max(), 1), "mean": round(100 * added.mean(), 1)}
            record("robustness", task=task, clicks=len(clicks), harmful=harmful, **figures)


if __name__ == "__main__":
    main()
