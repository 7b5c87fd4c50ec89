"""Labelling many images, planes and tiles: in parallel, within a budget, and resumably."""

from typing import Any

SUFFIXES = {
    "labels": ".png",
    "instances": ".png",
    "probabilities": ".tif",
    "detections": ".json",
    "uncertainty": ".tif",
}
"""The kinds of output of the window's export, and their suffixes."""


def export(kind: str, path: Any, result: Any, model: Any) -> None:
    """Write one of the kinds of output in `SUFFIXES`."""
    from jsl_napari.files import outputs

    if kind == "probabilities":
        outputs.write_probabilities(path, result.probabilities, model.class_ids)
    elif kind == "uncertainty":
        outputs.write_map(path, result.uncertainty)
    elif kind == "detections":
        names = dict(zip(model.class_ids, model.class_names, strict=True))
        outputs.write_detections(path, result, names)
    else:
        outputs.write_labels(path, result.labels if kind == "labels" else result.instances)
