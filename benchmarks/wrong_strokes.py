"""How often one wrong stroke is found: in the Strokes tab, and from the errors that it causes.

    python -m benchmarks.wrong_strokes [TASK ...]

Each trial adds one stroke of a wrong class, 3 x 24 pixels at most, to the scribbles of a task's
first six training images. An error that it causes is a pixel that is right without the stroke, and
has the stroke's class with it. Up to 20 of those, at least 4 pixels from any stroke, are clicked.
"""

import sys
from collections import Counter

import numpy as np
from scipy import ndimage

import jsl_napari as jsl
from benchmarks import data
from jsl_napari.backend.core.progress import finish
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.sparse import SparsePatch
from jsl_napari.project.document.state import State
from jsl_napari.project.inspection.stroke_views import most_alike
from jsl_napari.project.inspection.strokes import DOUBTED, JudgedStrokes, StrokeJudge

TASKS = "nuclei", "histology", "alloy", "retina", "particles", "scenes"
IMAGES, SEEDS, CLICKS = 6, range(20, 26), 20


def wrong_stroke(truth: np.ndarray, painted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask within any one true class of the image, and away from the other strokes."""
    free = ~ndimage.binary_dilation(painted > 0, iterations=3)
    while True:
        own = (truth == rng.choice(np.unique(painted[painted > 0]))) & free
        if own.any():
            row, column = rng.choice(np.argwhere(own))
            mask = np.zeros_like(own)
            mask[row : row + 3, column : column + 24] = own[row : row + 3, column : column + 24]
            if mask.sum() >= 30 and ndimage.label(mask)[1] == 1:
                return mask


def judged_strokes(
    images: list[np.ndarray], strokes: list[np.ndarray], model: jsl.Model
) -> JudgedStrokes:
    """A project with these strokes, as the model judges it. Images are named by their places."""
    project = ProjectDocument(State(ClassList()))
    for i, (image, ids) in enumerate(zip(images, strokes, strict=True)):
        project.add([entry := Entry(str(i), Stack.of(image, None))])
        patch = SparsePatch((0, 0), ids, ids > 0)
        project.mark("stroke", Picture(entry), lambda marks, patch=patch: marks.painted(patch))  # type: ignore[misc]
    return finish(StrokeJudge().judging(project, model.parameters))


def trials(task: str) -> Counter[str]:
    """The counts of one task."""
    scribbled, counts = data.task(task, "train", "scribbles"), Counter[str]()
    images, truths = scribbled.images[:IMAGES], data.task(task, "train").labels
    clean = [np.maximum(ids, 0).astype(np.uint16) for ids in scribbled.labels[:IMAGES]]
    before = jsl.train(images, clean)
    judged = judged_strokes(images, clean, before).judged
    counts.update(right=len(judged), doubted=sum(own.doubt > DOUBTED for own in judged))
    right = [
        before.predict(image).labels == truth for image, truth in zip(images, truths, strict=False)
    ]
    for seed in SEEDS:
        rng, strokes = np.random.default_rng(seed), [ids.copy() for ids in clean]
        mask = wrong_stroke(truths[i := rng.integers(len(images))], clean[i], rng)
        strokes[i][mask] = id_ = rng.choice(np.setdiff1d(before.class_ids, truths[i][mask]))
        every = judged_strokes(images, strokes, model := jsl.train(images, strokes))
        ranked = every.by_doubt()
        rank, wrong = next(
            (rank, own)
            for rank, own in enumerate(ranked)
            if own.stroke.picture.title == str(i) and mask[own.pixel]
        )
        counts.update(trials=1, first=rank == 0, in_three=rank < 3, flagged=wrong.doubt > DOUBTED)
        result = model.parameters.predict(images[i], np.where(strokes[i], strokes[i], np.int32(-1)))
        away = ~ndimage.binary_dilation(strokes[i] > 0, iterations=4)
        for pixel in rng.permutation(np.argwhere(right[i] & (result.labels == id_) & away))[
            :CLICKS
        ]:
            shown = most_alike(every.like(result, tuple(pixel)), id_, result.explain(*pixel).rival)
            counts.update(clicks=1, shown=any(own.stroke is wrong.stroke for own in shown))
    return counts


def main() -> None:
    total = Counter[str]()
    for task in sys.argv[1:] or TASKS:
        total.update(counts := trials(task))
        print(task, {name: int(count) for name, count in counts.items()}, flush=True)
    print("all", {name: int(count) for name, count in total.items()})


if __name__ == "__main__":
    main()
