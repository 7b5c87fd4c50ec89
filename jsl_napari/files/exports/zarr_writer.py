"""A result as one multiscale OME-Zarr: the image, with its classes and objects as label images.

It follows version 0.4 of the specification (https://ngff.openmicroscopy.org/0.4), which the most
viewers read. Each level keeps every second pixel of the one before, so ids stay ids.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import Pixels, all_of
from jsl_napari.files.axes import check_ome_axes, ome_axes
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.rasters import note_of
from jsl_napari.files.frames import Frames
from jsl_napari.files.map_stacks import stacked
from jsl_napari.files.metadata import KEY
from jsl_napari.files.stack import Stack, offset_of

_VERSION = "0.4"
_ORDER = "TCZYX"
"""The axes that OME-Zarr allows, in its order."""
_TYPES = {"T": "time", "C": "channel"}
_CHUNKS = {False: (1, 1, 1, 1024, 1024), True: (1, 1, 32, 256, 256)}
"""For planes and for volumes: one or two million pixels, so that a viewer reads little at once."""
_BAND = 2**24
"""About the most values that are read at once, unless one chunk of all channels has more."""
_SMALLEST = 256
"""The last level is at most so many pixels long."""


def check_fits(like: Stack) -> None:
    """Refuse an image that OME-Zarr cannot hold."""
    check_ome_axes(like.plane_axes, "OME-Zarr")


def write_zarr(
    path: Path,
    labels: Sequence[Pixels],
    instances: Sequence[Pixels],
    frames: Frames,
    legend: Legend,
) -> None:
    """Write the image of `frames`, with the class and object ids of each, as a new store."""
    import zarr

    like = frames.stack
    check_fits(like)
    letters = ome_axes(like.plane_axes) + "C" * (like.channels > 1) + "YX"
    axes = "".join(axis for axis in _ORDER if axis in letters)
    root = zarr.create_group(zarr.storage.LocalStore(path), zarr_format=2)
    _write_image(root, like, like.dtype, axes, frames)
    if any(like.channel_names):
        root.attrs["omero"] = {"channels": [*_channels(like)]}
    group = root.create_group("labels", attributes={"labels": ["classes", "objects"]})
    classes = {
        "colors": [{"label-value": int(i), "rgba": [*legend.rgb(i), 255]} for i in legend.ids],
        "properties": [{"label-value": int(i), "name": legend.title(i)} for i in legend.ids],
    }
    for name, maps, highest, said, note in (
        ("classes", labels, max(legend.ids), classes, note_of(like, legend)),
        ("objects", instances, 2**32 - 1, {}, note_of(like, None)),
    ):
        about = {"version": _VERSION, "source": {"image": "../../"}, **said}
        own = group.create_group(name, attributes={"image-label": about, KEY: note.text()})
        _write_image(own, stacked(maps, like), np.min_scalar_type(highest), axes, frames)


def _channels(like: Stack) -> Iterator[dict[str, Any]]:
    """Each channel's name, with the colour and the range that the format asks for beside it."""
    middle = like.plane([count // 2 for count in like.planes])
    sample = middle[*(slice(None, None, size // _SMALLEST + 1) for size in like.shape)]
    values = np.nan_to_num(sample.reshape(-1, like.channels).astype(float), posinf=0, neginf=0)
    ranges = zip(values.min(0).tolist(), values.max(0).tolist(), strict=True)
    for name, (low, high) in zip(like.channel_names, ranges, strict=True):
        window = {"min": low, "max": high, "start": low, "end": high}
        yield {"label": name, "color": "FFFFFF", "active": True, "window": window}


def _write_image(group: Any, stack: Stack, dtype: DTypeLike, axes: str, frames: Frames) -> None:
    """Write the levels of a stack, with these of the five `axes`, and say what they are."""
    stack = _named(stack)
    kept, scale = [_ORDER.index(axis) for axis in axes], frames.stack.scale
    known = dict(scale.sizes) | dict(zip("ZYX"[-len(frames.shape) :], frames.pixel, strict=True))
    # Time, and space without a unit, have only the steps that the image's file states.
    stated = {a: abs(step) for a, (step, _) in stack.placement.items() if step}
    known = stated | known if scale.sizes else known | stated
    sizes = np.array([known.get(axis, 1.0) for axis in axes])
    first = (sizes * [offset_of(stack, axis) for axis in axes]).tolist()
    shift = [{"type": "translation", "translation": [float(f"{n:.15g}") for n in first]}]
    shape, chunks = (np.take(own, kept) for own in (_shape(stack), _CHUNKS[frames.volumes]))
    spatial = np.array([axis in "ZYX"[-len(frames.shape) :] for axis in axes])
    datasets, finer, steps = list[dict[str, Any]](), None, np.ones(len(axes), int)
    while True:
        level = group.create_array(
            str(len(datasets)),
            shape=shape.tolist(),
            chunks=np.minimum(chunks, shape).tolist(),
            dtype=dtype,
            fill_value=0,
            compressors={"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1},
            chunk_key_encoding={"name": "v2", "separator": "/"},
        )
        for box in _bands(level.shape, level.chunks, axes):
            if finer is None:
                level[box] = _read(stack, dict(zip(axes, box, strict=True))).reshape(box.shape)
            else:
                spans = zip(box, steps.tolist(), strict=True)
                level[box] = finer[*(slice(s.start * n, s.stop * n, n) for s, n in spans)]
        # Every level begins with the same pixel, so all have one translation.
        placed = [{"type": "scale", "scale": sizes.tolist()}, *shift * any(first)]
        datasets.append({"path": level.basename, "coordinateTransformations": placed})
        if shape[spatial].max() <= _SMALLEST:
            break
        # An axis waits until its voxels are about as short as those of the others.
        long = spatial & (shape > 1)
        steps = 1 + (long & (sizes < math.sqrt(2) * sizes[long].min()))
        finer, shape, sizes = level, -(-shape // steps), sizes * steps
    described = [
        {"name": axis.lower(), "type": _TYPES.get(axis, "space")}
        | ({"unit": scale.unit_name} if axis in scale.sizes and scale.unit_name else {})
        for axis in axes
    ]
    how = {"type": "nearest", "metadata": {"description": "Every second pixel is kept."}}
    name = group.basename or "image"
    group.attrs["multiscales"] = [
        {"version": _VERSION, "name": name, "axes": described, "datasets": datasets, **how}
    ]


def _named(stack: Stack) -> Stack:
    """The stack, with the letters that OME has for the axes of its planes."""
    letters = iter(ome_axes(stack.plane_axes))
    pairs = zip(stack.axes, stack.sizes, strict=True)
    axes = (axis if axis in "YXCS" else next(letters) if n > 1 else "Q" for axis, n in pairs)
    return replace(stack, axes="".join(axes))


def _shape(stack: Stack) -> list[int]:
    """A stack's length along each of the five axes."""
    counts = dict(zip(stack.plane_axes, stack.planes, strict=True))
    return [counts.get("T", 1), stack.channels, counts.get("Z", 1), *stack.shape]


def _bands(shape: tuple[int, ...], chunks: tuple[int, ...], axes: str) -> list[Box]:
    """Boxes of whole chunks that are written at once: all channels, and several chunks along X."""
    sides = [size if axis == "C" else n for axis, size, n in zip(axes, shape, chunks, strict=True)]
    sides[-1] *= max(_BAND // math.prod(sides), 1)
    return all_of(shape).split(sides)


def _read(stack: Stack, spans: dict[str, slice]) -> np.ndarray:
    """The (C, d, h, w) pixels of one time in a box that is given by the letters of its axes."""
    box = Box(spans.get(axis, slice(0, 1)) for axis in "ZYX")
    return np.moveaxis(stack.read([spans[axis].start for axis in stack.outer_axes], box), -1, 0)
