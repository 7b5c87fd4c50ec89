"""What is kept of one tile's result, in memory or in a file."""

from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from jsl_napari.backend.arrays import Array
from jsl_napari.backend.result import Result
from jsl_napari.backend.tiles import Tile
from jsl_napari.files.access import replacing

Piece: TypeAlias = Mapping[str, Any]
"""Arrays by name, which may be lazy.

`labels`, `confidence`, `uncertainty` and `probability k` cover the tile's core. `instances` covers
its window, and `classes` has the class id of each of those objects, or -1 if the core lacks it.
`detections` has a row of class id, score and box for each one in the window. `novelty` holds the
fields of the window's `Novelty`.
"""


def piece_of(result: Result, tile: Tile, layers: Collection[str]) -> Piece:
    """The wanted layers of the result for a tile's window."""
    labels, piece = result.labels[tile.inner], {"novelty": np.array(astuple(result.novelty))}
    if "labels" in layers:
        piece["labels"] = labels.astype(np.min_scalar_type(labels.max()))
    if "instances" in layers:
        count = int(result.instances.max())
        piece["instances"] = result.instances.astype(np.min_scalar_type(count))
        piece["classes"] = np.full(count + 1, -1)
        piece["classes"][result.instances[tile.inner]] = labels
        piece["classes"][0] = -1
    if "probabilities" in layers:
        piece |= {f"probability {k}": p[tile.inner] for k, p in enumerate(result.probabilities)}
    if "confidence" in layers:
        piece["confidence"] = result.probabilities[:, *tile.inner].max(0)
    if "uncertainty" in layers:
        piece["uncertainty"] = result.uncertainty[tile.inner]
    if "detections" in layers:
        piece["detections"] = _detections(result, tile)
    return {name: np.ascontiguousarray(values) for name, values in piece.items()}


def _detections(result: Result, tile: Tile) -> Array:
    rows = np.array([(d.class_id, d.score, *d.box) for d in result.detections]).reshape(-1, 6)
    rows[:, 2:] += 2 * [side.start for side in tile.window]
    return rows


@dataclass(frozen=True)
class _Stored:
    """One array of a piece on disk, of which only what is asked for is read."""

    path: Path
    name: str

    def __getitem__(self, key: Any) -> Array:
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor(self.name) if key is ... else file.get_slice(self.name)[key]


def store(piece: Piece, path: Path) -> None:
    """Write a piece, whole or not at all."""
    with replacing(path) as stream:
        stream.write(safetensors.numpy.save(dict(piece)))


def stored(path: Path) -> Piece:
    """The piece at `path`, which is empty if there is no whole one."""
    try:
        with safe_open(path, "numpy") as file:
            return {name: _Stored(path, name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError):
        return {}
