"""Whether training images are scenes, seen at one scale, or fields, kept at their pixel size."""

from collections.abc import Sequence

import numpy as np

from jsl_napari.backend.features.planes import channels_of
from jsl_napari.backend.learning.annotations import BANDS, Annotation

MAX_SCENE_AREA = 480 * 360


def position_gain(annotations: Sequence[Annotation]) -> float:
    """The share of a label's surprise that its height in the image removes, on held-out images."""
    ids = sorted({id_ for own in annotations for id_ in own.tallies})
    counts = np.zeros((len(annotations), BANDS, len(ids)))
    for table, own in zip(counts, annotations, strict=True):
        for id_, tally in own.tallies.items():
            table[:, ids.index(id_)] = tally.bands
    counts /= np.maximum(counts.sum((1, 2), keepdims=True), 1)
    others = counts.sum(0) - counts + 0.3 / counts[0].size

    def surprise(table: np.ndarray) -> float:
        return float(-(counts * np.log(table / table.sum(2, keepdims=True))).sum())

    return 1 - surprise(others) / max(surprise(others.sum(1, keepdims=True)), 1e-12)


def scene_area(annotations: Sequence[Annotation], layout: str) -> int | None:
    """The working area of a scene model, or None for a field.

    Left to itself, it takes colour images for scenes when height predicts class across them.
    """
    if layout == "auto":
        colour = any(channels_of(own.image) == 3 for own in annotations)
        upright = colour and len(annotations) >= 4 and position_gain(annotations[:200]) > 0.06
        layout = "scene" if upright else "field"
    if layout == "field":
        return None
    return min(int(np.median([own.area for own in annotations])), MAX_SCENE_AREA)
