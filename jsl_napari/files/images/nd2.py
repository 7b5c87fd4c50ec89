"""Nikon's ND2, read frame by frame with the library nd2. Each stage position is a scene.

A frame holds all the channels of one plane. The frames are counted through the experiment's loops,
such as time, position and depth.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_piece
from jsl_napari.files.images.arrays import Position, as_line_scan, squeezed
from jsl_napari.files.images.origin import OPEN_FILES, Opened, Origin, Scenes
from jsl_napari.files.scale import Scale
from jsl_napari.files.scenes import scene_names
from jsl_napari.files.stack import Stack

_FRAME = "CYXS"


@lru_cache(OPEN_FILES)
def scenes(origin: Origin) -> Scenes:
    """Each position, by the name that it was given."""
    with _reopened(origin) as file:
        loops = {axis: size for axis, size in file.sizes.items() if axis not in _FRAME}
        if loops:  # An experiment that was stopped keeps the whole turns of its outer loop.
            outer, *inner = loops
            turns = file.attributes.sequenceCount // math.prod(loops[axis] for axis in inner)
            loops[outer] = min(loops[outer], turns)
        if 0 in loops.values():
            raise JslError("Its experiment was stopped before a whole stack had been taken.")
        frame = [file.sizes.get(axis, 1) for axis in _FRAME]
        packed = file.is_legacy or file.attributes.compressionType == "lossless"
        array = _Frames(origin, (*loops.values(), *frame), file.dtype, packed)
        channels = getattr(file.metadata, "channels", None) or []
        names = [own.channel.name for own in channels] if len(channels) == array.channels else []
        known = channels[0].volume.axesCalibrated if channels else (False,) * 3
        steps = zip("XYZ", file.voxel_size(), known, strict=True)
        scale = Scale.of({a: (n, "µm") for a, n, on in steps if on and a in {*loops, *_FRAME}})
        stage = [own.parameters.points for own in file.experiment if own.type == "XYPosLoop"]
    axes, stated = "".join(loops) + _FRAME, dict(enumerate(stage[0] if stage else ()))

    def opened(position: int) -> Opened:
        own = Position(array, {axes.index("P"): position}) if "P" in loops else array
        return Opened(as_line_scan(squeezed(Stack(own, axes, scale, tuple(names)))))

    titles = (getattr(stated.get(n), "name", None) for n in range(loops.get("P", 1)))
    return {name: partial(opened, n) for n, name in enumerate(scene_names(titles, "Position"))}


class _Frames:
    """All the frames of a file. The axes are its loops, and then C, Y, X and S."""

    def __init__(self, origin: Origin, shape: tuple[int, ...], dtype: Any, packed: bool) -> None:
        self._origin, self._packed, self.shape, self.dtype = origin, packed, shape, dtype
        self.channels = shape[-4] * shape[-1]
        if packed:
            check_piece(shape[-4:], dtype.itemsize)

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        values, loops, part = np.empty(Box(key).shape, self.dtype), Box(key[:-4]), key[-4:]
        for at in np.ndindex(loops.shape):
            index = (0, *(first + i for first, i in zip(loops.start, at, strict=True)))
            number = int(np.ravel_multi_index(index, (1, *self.shape[:-4])))
            if self._packed:
                values[at] = self._origin.piece(number, partial(self._read, number, ()))[part]
            else:
                values[at] = self._read(number, part)
        return values

    def _read(self, number: int, part: tuple[slice, ...], _: BinaryIO | None = None) -> NDArray:
        with _reopened(self._origin) as file:
            # The frame is a view of the file's map, so it is copied before that is closed.
            frame = file.read_frame(number).reshape(self.shape[-4:])
            return (frame if file.is_legacy else frame[..., ::-1])[part].copy()  # From BGR.


@contextmanager
def _reopened(origin: Origin) -> Iterator[Any]:
    """The file, for one thread at a time. It is parsed once, and is closed between its uses."""
    with origin.open():
        file, lock = _parsed(origin)
        with lock, file:
            yield file


@lru_cache(OPEN_FILES)
def _parsed(origin: Origin) -> tuple[Any, threading.Lock]:
    from nd2 import ND2File

    with ND2File(origin.path) as file:
        return file, threading.Lock()
