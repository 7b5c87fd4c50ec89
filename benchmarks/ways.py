"""How often one click under "Why one object?" mends a merged or a split object.

    python -m benchmarks.ways [--part train] [TASK ...]

The model learns from a task's scribbles. An object is merged if it holds most of two or more true
objects, and a true object is split if it holds most of two or more found ones. The largest piece of
each is clicked at its deepest pixel. A way mends it if its pins match each of those true objects
with an IoU over 0.5, and no pin lies mostly within one of them besides.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from benchmarks import data
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.inspection.subject import Subject, shown_legend
from jsl_napari.project.inspection.way_views import object_view

TASKS = "nuclei", "histology", "particles"
IMAGES = 8


def errors(found: np.ndarray, truth: np.ndarray) -> Iterator[tuple[str, np.ndarray, list[int]]]:
    """The kind of each error, the mask of its largest piece, and its true objects."""
    shared = np.zeros((found.max() + 1, truth.max() + 1))
    np.add.at(shared, (found, truth), 1)
    for i, held in enumerate(shared > shared.sum(0) / 2):
        if i and held[1:].sum() > 1:
            piece = (found == i) & (truth == 1 + shared[i, 1:].argmax())
            yield "merged", piece, [*np.flatnonzero(held[1:]) + 1]
    for j, held in enumerate(shared.sum(1) / 2 < shared.T):
        if j and held[1:].sum() > 1:
            yield "split", (truth == j) & (found == 1 + shared[1:, j].argmax()), [j]


def mends(pins: list[Edit], truth: np.ndarray, wanted: list[int]) -> bool:
    """Whether the pins make each of those true objects one object."""
    for j in wanted:
        sizes = [
            (np.sum(p.region.within(truth)[p.region.mask] == j), p.region.mask.sum()) for p in pins
        ]
        within = [(shared, size) for shared, size in sizes if 2 * shared > size]
        if len(within) != 1 or 3 * within[0][0] <= within[0][1] + np.sum(truth == j):
            return False
    return True


def trials(task: str, part: str) -> dict[str, int]:
    """The errors of each kind, and how many a way of the bag's, or any way, mends."""
    model, test = data.task(task, "train", "scribbles").train(), data.task(task, part)[:IMAGES]
    counts, took = Counter[str](), []
    for image, truth in zip(test.images, test.objects or (), strict=True):
        legend = shown_legend(ClassList(), model.class_ids)
        subject = Subject(model.parameters.predict(image), model.parameters, legend, image)
        for kind, piece, wanted in errors(subject.result.objects, truth):
            deepest = np.unravel_index(ndimage.distance_transform_edt(piece).argmax(), piece.shape)
            start = time.perf_counter()
            view = object_view(subject, tuple(map(int, deepest)), subject.middle)
            took.append(time.perf_counter() - start)
            ways = zip(view.cards, view.pins, strict=True)
            right = [card.title for card, pins in ways if mends(pins, truth, wanted)]
            by_bag = any(not title.startswith("By shape") for title in right)
            counts.update({kind: 1, f"{kind}, mended": bool(right), f"{kind}, by the bag": by_bag})
    return dict(sorted(counts.items())) | {"median ms": round(1000 * np.median(took or [0]))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--part", default="test")
    options = parser.parse_args()
    for task in options.tasks:
        print(task, trials(task, options.part), flush=True)


if __name__ == "__main__":
    main()
