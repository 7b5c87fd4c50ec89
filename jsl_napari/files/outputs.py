"""Results as files that other tools read."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.result import Result
from jsl_napari.files.access import replacing


def write_labels(path: Path, labels: NDArray) -> None:
    """Write ids as a TIFF if `path` says so, and else as a PNG of 8 or 16 bits."""
    low, high = int(labels.min()), int(labels.max())
    values = labels.astype(np.int32 if low < 0 else np.min_scalar_type(high))
    as_tiff = path.suffix.lower() in (".tif", ".tiff")
    if not as_tiff and values.dtype not in (np.uint8, np.uint16):
        raise JslError(f"{path}: A PNG cannot hold ids from {low} to {high}. Use a .tif name.")
    with replacing(path) as stream:
        if as_tiff:
            tifffile.imwrite(stream, values, compression="zlib")
        else:
            Image.fromarray(values).save(stream, "PNG")


def write_probabilities(path: Path, probabilities: NDArray, class_ids: Sequence[int]) -> None:
    """Write (K, H, W) probabilities as a float TIFF whose axes are named CYX."""
    with replacing(path) as stream:
        tifffile.imwrite(
            stream,
            probabilities.astype(np.float32, copy=False),
            imagej=True,
            metadata={"axes": "CYX", "Labels": [f"class {id_}" for id_ in class_ids]},
        )


def write_map(path: Path, values: NDArray) -> None:
    """Write (H, W) values as a float TIFF."""
    with replacing(path) as stream:
        tifffile.imwrite(stream, values.astype(np.float32, copy=False))


def write_detections(path: Path, result: Result, names: Mapping[int, str]) -> None:
    """Write the scored boxes of `result` as a JSON list."""
    rows = [
        {
            "class_id": int(found.class_id),
            "class_name": names[found.class_id],
            "score": round(float(found.score), 4),
            **dict(zip(("top", "left", "bottom", "right"), map(int, found.box), strict=True)),
        }
        for found in result.detections
    ]
    with replacing(path) as stream:
        stream.write(json.dumps(rows, indent=1).encode() + b"\n")
