"""Pieces: what is kept of one chunk's result, in memory or in a file."""

from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open
from scipy import ndimage

from jsl_napari.backend.chunks import Chunk
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.results.counting import measures
from jsl_napari.backend.results.queue import uncertainty
from jsl_napari.backend.results.result import Result
from jsl_napari.files.access import replacing

MEASURED = "labels", "instances", "confidence"
"""The layers that it takes to measure objects."""
_DOUBT_STEP = 3
"""The mean doubt is taken at every third pixel along Y and X, so that it costs a batch nothing."""

Piece: TypeAlias = Mapping[str, Any]
"""Arrays by name, which may be lazy.

`labels`, `confidence`, `uncertainty` and `probability k` cover the chunk's core. `instances` covers
its window, and `classes` has the class id of each of those objects, or -1 if the core lacks it.
`measures` has a row for each, by which the rules for size and the border are applied to the whole.
If holes are filled, `boxes` has the start and stop of each in the core, `marked` the core's
corrected pixels, and `pixel` their size.
`detections` has a row of class id, score and box for each one in the window. `novelty` holds the
fields of the window's `Novelty`, `doubt` its mean uncertainty, and `corrected` whether the user has
said anything of it.
"""


def piece_of(result: Result, chunk: Chunk, layers: Collection[str]) -> Piece:
    """The wanted layers of the result for a chunk's window."""
    labels, piece = result.labels[chunk.inner], {"novelty": np.array(astuple(result.novelty))}
    piece["doubt"] = uncertainty(result.working[..., ::_DOUBT_STEP, ::_DOUBT_STEP]).mean()
    piece["corrected"] = np.array(result.constraints is not None)
    if "instances" in layers and result.counting.rules.ranges:
        layers = {*layers, *MEASURED}
    if "labels" in layers:
        piece["labels"] = labels.astype(np.min_scalar_type(labels.max()))
    if filling := result.counting.rules.holes == "fill" and chunk.core != chunk.window:
        piece |= _for_holes(result, chunk)
    if "instances" in layers or filling:
        objects, pins = result.objects, result.beliefs.canvas.pins
        piece["measures"] = measures(objects, pins, result.counting, chunk.inner)
        count = len(piece["measures"]) - 1
        piece["instances"] = objects.astype(np.min_scalar_type(count))
        piece["classes"] = np.full(count + 1, -1)
        piece["classes"][objects[chunk.inner]] = result.object_labels[chunk.inner]
        piece["classes"][0] = -1
    if "probabilities" in layers:
        piece |= {f"probability {k}": p[chunk.inner] for k, p in enumerate(result.probabilities)}
    if "confidence" in layers:
        piece["confidence"] = result.probabilities[:, *chunk.inner].max(0)
    if "uncertainty" in layers:
        piece["uncertainty"] = result.uncertainty[chunk.inner]
    if "detections" in layers:
        piece["detections"] = _detections(result, chunk)
    return {name: np.ascontiguousarray(values) for name, values in piece.items()}


def _for_holes(result: Result, chunk: Chunk) -> Piece:
    """What a `Mosaic` needs to fill the holes that go beyond a chunk's window."""
    objects, marks = result.objects, result.beliefs.canvas.marks
    boxes = np.zeros((objects.max() + 1, 2, objects.ndim), int)
    for id_, box in enumerate(ndimage.find_objects(objects[chunk.inner]), 1):
        if box is not None:
            placed = Box(box).moved(chunk.core.start)
            boxes[id_] = placed.start, placed.stop
    marked = np.zeros(chunk.core.shape, bool) if marks is None else marks[chunk.inner] != UNKNOWN
    return {"boxes": boxes, "marked": marked, "pixel": np.array([result.counting.pixel])}


def _detections(result: Result, chunk: Chunk) -> Array:
    """A row of class id, score and box for each detection, in the frame's coordinates."""
    rows = np.array([(d.class_id, d.score, *d.box) for d in result.detections])
    rows = rows.reshape(-1, 2 + 2 * len(chunk.core))
    rows[:, 2:] += 2 * chunk.window.start
    return rows


@dataclass(frozen=True)
class _StoredArray:
    """One array of a piece on disk, of which only what is asked for is read."""

    path: Path
    name: str

    def __getitem__(self, key: Any) -> Array:
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor(self.name) if key is ... else file.get_slice(self.name)[key]


def write_piece(piece: Piece, path: Path) -> None:
    """Write a piece, whole or not at all."""
    with replacing(path) as stream:
        stream.write(safetensors.numpy.save(dict(piece)))


def read_piece(path: Path) -> Piece:
    """The piece at `path`, which is empty if there is no whole one."""
    try:
        with safe_open(path, "numpy") as file:
            return {name: _StoredArray(path, name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError):
        return {}
