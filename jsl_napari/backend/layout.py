"""Whether training images are scenes, seen at one scale, or fields, kept at their pixel size."""

from collections.abc import Sequence

import numpy as np

from jsl_napari.backend.examples import Example

MAX_SCENE_AREA = 480 * 360
_BANDS = 6


def position_gain(examples: Sequence[Example], classes: int) -> float:
    """The share of a label's surprise that its height in the image removes, on held-out images."""
    counts = np.array(
        [
            [np.bincount(band.ravel() + 1, minlength=classes + 1)[1:] for band in bands]
            for bands in (np.array_split(e.labels, _BANDS) for e in examples[:200])
        ],
        float,
    )
    counts /= np.maximum(counts.sum((1, 2), keepdims=True), 1)
    others = counts.sum(0) - counts + 0.3 / (_BANDS * classes)

    def surprise(table: np.ndarray) -> float:
        return float(-(counts * np.log(table / table.sum(2, keepdims=True))).sum())

    return 1 - surprise(others) / surprise(others.sum(1, keepdims=True))


def scene_area(examples: Sequence[Example], classes: int, layout: str) -> int | None:
    """The working area of a scene model, or None for a field.

    Left to itself, it takes colour images for scenes when height predicts class across them.
    """
    if layout == "auto":
        colour = any(e.image.shape[2] == 3 for e in examples)
        upright = colour and len(examples) >= 4 and position_gain(examples, classes) > 0.06
        layout = "scene" if upright else "field"
    if layout == "field":
        return None
    return min(int(np.median([e.labels.size for e in examples])), MAX_SCENE_AREA)
