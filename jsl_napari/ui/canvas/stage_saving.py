"""What napari saves of a layer that shows a stage of the result."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jsl_napari.project.document.entries import Picture
from jsl_napari.project.inspection import layer_data
from jsl_napari.project.inspection.layer_data import LookupStack
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.ui.canvas.overlays import Role
from jsl_napari.ui.canvas.stage_roles import (
    BAG,
    GRAPH,
)
from jsl_napari.ui.napari_compat import LayerData


def as_saved(
    role: Role,
    contents: LayerData,
    subject: Subject,
    stack: LookupStack | None,
    picture: Picture,
    spatial: Sequence[int],
) -> tuple[LayerData, str]:
    """A layer's contents, whole and without the axes that only place it; and what to tell the user.

    `spatial` are the picture's axes among the layer's. A layer with a slider has a `stack`.
    """
    data, properties, kind = contents
    notes = []
    if subject.whole.shape != picture.shape or picture.index:
        notes.append(f"{role.name} holds the part of the image that you are working in.")
    if role is GRAPH and len(data):
        data = data.copy()
        data[:, spatial] = subject.result.bag.centroids
        features = properties["features"].assign(overlaps=layer_data.overlapped(subject))
        properties = properties | {"features": features, "properties": features.to_dict("list")}
    elif stack is not None:
        data = stack
        if data.size > layer_data.MOST_SAVED and role is BAG:
            data = layer_data.packed_bag(subject)
            notes.append(f"Its segments are packed into {len(data)} planes, by their numbers.")
        elif data.size > layer_data.MOST_SAVED:
            data = replace(data, count=max(layer_data.MOST_SAVED // data.cells.size, 1))
            notes.append(f"Of {role.name}, the first {len(data)} are saved: all are too large.")
        properties = properties | _along(properties, [0, *spatial], "T")
    elif kind == "image":
        data = data.reshape([data.shape[axis] for axis in spatial])
        properties = properties | _along(properties, spatial, "")
    return (data, properties, kind), " ".join(notes)


def _along(properties: dict[str, Any], axes: Sequence[int], first: str) -> dict[str, Any]:
    """A layer's placement along some of its axes. They get the labels `first`, and then ZYX."""
    axes = [axis % len(properties["scale"]) for axis in axes]
    shear = np.zeros(math.comb(len(axes), 2))
    shear[-1] = properties["shear"][-1]
    return {
        name: [properties[name][a] for a in axes] for name in ("scale", "translate", "units")
    } | {
        "axis_labels": (*first, *"ZYX"[len(first) - len(axes) :]),
        "rotate": np.asarray(properties["rotate"])[np.ix_(axes, axes)],
        "shear": shear,
        "affine": np.asarray(properties["affine"])[np.ix_([*axes, -1], [*axes, -1])],
    }
