"""Scored boxes as a JSON list."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jsl_napari.files.access import replacing
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.stack import Stack


def write_detections(
    path: Path, planes: Iterable[Iterable[Any]], like: Stack, legend: Legend
) -> None:
    """Write each plane's finds: things with a `class_id`, a `score` and a `box` of four edges."""
    rows = [
        {
            **({"plane": index} if index else {}),
            "class_id": int(found.class_id),
            "class_name": legend.names[found.class_id],
            "score": round(float(found.score), 4),
            **dict(zip(("top", "left", "bottom", "right"), map(int, found.box), strict=True)),
        }
        for index, detections in zip(like.indices(), planes, strict=True)
        for found in detections
    ]
    with replacing(path) as stream:
        stream.write(json.dumps(rows, indent=1).encode() + b"\n")
