"""What one true click or short stroke does to an image's wrong pixels, without retraining.

As a command, it does so on the training volumes, with models that learned from their scribbles.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage
from skimage.draw import line
from skimage.measure import label

import jsl_napari as jsl
from benchmarks import data
from benchmarks.records import record
from jsl_napari.backend.core.arrays import Array, Bools

KINDS = ("largest error", "wrong pixel", "right pixel", "stroke")
HARM = 1.1
"""A click does harm if it multiplies the image's wrong pixels by more than this."""
_STROKE = 6
"""How far a stroke runs to each side of a wrong pixel."""


@dataclass(frozen=True)
class Click:
    """One of `KINDS` of correction on an image, with the image's wrong pixels before and after."""

    image: int
    kind: str
    before: int
    after: int

    @property
    def harmful(self) -> bool:
        return self.after > HARM * self.before


def innermost_error(labels: Array, truth: Array) -> int:
    """The flat index of the innermost pixel of the largest wrong region of one true class."""
    regions = label(np.where(labels != truth, truth, 0), connectivity=1)
    largest = regions == np.bincount(regions.ravel())[1:].argmax() + 1
    inner = (slice(1, -1),) * largest.ndim
    return int(ndimage.distance_transform_edt(np.pad(largest, 1))[inner].argmax())


def gestures(
    labels: Array, truth: Array, count: int, rng: np.random.Generator
) -> Iterator[tuple[str, Array]]:
    """Kinds and flat pixel indices: a click in the largest error, and `count` of each other kind.

    Right pixels are drawn class by class, so that small objects get their share. A stroke is the
    part of a short line through a wrong pixel that has that pixel's true class. In a volume it is
    drawn from each of the three sides in turn.
    """
    wrong = np.flatnonzero((labels != truth) & (truth > 0))
    if not len(wrong):
        return
    yield KINDS[0], np.array([innermost_error(labels, truth)])
    right = [np.flatnonzero((labels == k) & (truth == k)) for k in np.unique(truth[truth > 0])]
    right = [pixels for pixels in right if len(pixels)]
    for turn in range(count):
        yield KINDS[1], rng.choice(wrong, 1)
        if right:
            yield KINDS[2], rng.choice(right[turn % len(right)], 1)
        middle, angle = np.unravel_index(rng.choice(wrong), truth.shape), rng.uniform(0, np.pi)
        half = np.round(_STROKE * np.array([np.sin(angle), np.cos(angle)])).astype(int)
        steps = np.array(line(*-half, *half))
        steps = np.insert(steps, turn % 3, 0, 0) if truth.ndim == 3 else steps
        drawn = np.ravel_multi_index((steps.T + middle).T, truth.shape, "clip")
        yield KINDS[3], drawn[truth.flat[drawn] == truth[middle]]


def true_clicks(
    model: jsl.Model,
    images: Sequence[Array | Path],
    truths: Sequence[Array],
    count: int = 3,
    seed: int = 0,
) -> list[Click]:
    """Make each of the `gestures` on its own, on each image. 0 in the truth is unlabelled.

    So is a class that the model lacks, as no click can name it.
    """
    clicks = []
    for number, (image, truth) in enumerate(zip(images, truths, strict=True)):
        plain, rng = model.predict(image), np.random.default_rng([seed, number])
        truth = np.where(np.isin(truth, model.class_ids), truth, 0)
        known: Bools = truth > 0
        before = int((known & (plain.labels != truth)).sum())
        for kind, pixels in gestures(plain.labels, truth, count, rng):
            corrections = np.zeros_like(truth)
            corrections.flat[pixels] = truth.flat[pixels]
            after = known & (model.predict(plain, corrections).labels != truth)
            clicks.append(Click(number, kind, before, int(after.sum())))
    return clicks


def main() -> None:
    for task in sorted((data.DATA / "volumes").glob("*/train")):
        images, scribbles, labels = (
            sorted((task / name).iterdir()) for name in ("images", "scribbles", "labels")
        )
        model = jsl.train(images, scribbles)
        clicks = true_clicks(model, images, [tifffile.imread(path) for path in labels], count=6)
        for kind in KINDS:
            mended = np.array([c.before - c.after for c in clicks if c.kind == kind])
            worst = max(c.after / c.before for c in clicks if c.kind == kind)
            record(
                "true_clicks",
                task=task.parent.name,
                kind=kind,
                count=len(mended),
                mended=round(mended.mean()),
                worse=int((mended < 0).sum()),
                most_added_percent=round(100 * max(worst - 1, 0), 2),
            )


if __name__ == "__main__":
    main()
