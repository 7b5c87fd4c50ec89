"""How many interior labels change when a picture is shifted, or cut into tiles."""

import numpy as np

from benchmarks import data
from benchmarks.records import record
from jsl_napari.backend.chunks import plan
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.model import TrainedModel

SIDE, RIM = 2400, 64
SHIFTS = ((1, 0), (4, 4), (37, 211), (300, 155))


def labels_of(model: TrainedModel, image: Array, side: int | None = None) -> Array:
    """The image's labels, tile by tile."""
    cut, labels = plan(model, image, side), np.empty(image.shape[:2], np.int32)
    for chunk in cut.chunks:
        labels[chunk.core] = finish(cut.labelling(model, chunk, image)).labels[chunk.inner]
    return labels


def main() -> None:
    for name in data.STROKES_TASKS[1:]:
        training = data.task(name, "train", "scribbles")
        model, first = training.train().parameters, training.images[0]
        image = np.pad(first, [(0, SIDE - size) for size in first.shape], mode="symmetric")
        labels = labels_of(model, image)
        others = {"one piece": ((0, 0), SIDE)} | {str(shift): (shift, None) for shift in SHIFTS}
        changed = {}
        for key, ((y, x), side) in others.items():
            differing = labels_of(model, image[y:, x:], side) != labels[y:, x:]
            changed[key] = round(100 * float(differing[RIM:-RIM, RIM:-RIM].mean()), 2)
        record("seams", task=name, **changed)


if __name__ == "__main__":
    main()
