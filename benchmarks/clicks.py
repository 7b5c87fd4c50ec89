"""Wrong pixels that simulated clicks remove: `outdoor` on Stanford's fold 0, without retraining."""

import numpy as np

import jsl_napari as jsl
from benchmarks import data
from benchmarks.records import record
from benchmarks.true_clicks import innermost_error
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.threads import in_threads

CLICKS = 10


def errors(model: jsl.Model, image: Array, truth: Array) -> list[int]:
    """Wrong pixels before any click and after each, at the innermost point of the largest error."""
    result, clicks = model.predict(image), np.zeros_like(truth)
    counts = [int(((result.labels != truth) & (truth > 0)).sum())]
    for _ in range(CLICKS):
        if counts[-1]:
            spot = innermost_error(result.labels, truth)
            clicks.flat[spot] = truth.flat[spot]
            result = model.predict(result, clicks)
        counts.append(int(((result.labels != truth) & (truth > 0)).sum()))
    return counts


def main() -> None:
    model, test = jsl.load("outdoor"), data.stanford()[::5]
    pairs = zip(test.images, test.labels, strict=True)
    wrong = np.sum(list(in_threads(lambda pair: errors(model, *pair), pairs)), 0)
    record("clicks", removed_percent=(100 - 100 * wrong[1:] / wrong[0]).round(1))


if __name__ == "__main__":
    main()
