"""What a batch notes of each result for the gallery: its doubt, and a small copy of its labels."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jsl_napari.backend.core.arrays import Ints
from jsl_napari.files.frames import Frames
from jsl_napari.files.lazy import Lazy

_SIDE = 256
"""The most pixels along a side of the copy."""


@dataclass(frozen=True)
class Thumbnail:
    """An image's mean `doubt`, and the labels at every `step`-th pixel of one `plane`.

    That is its most doubtful plane, or the middle one of its most doubtful volume.
    """

    doubt: float
    plane: tuple[int, ...]
    step: int
    width: int
    packed: str

    @classmethod
    def of(cls, frames: Frames, maps: Sequence[Lazy], doubts: Sequence[float]) -> Self:
        """From the labels and the doubt of each of the `frames`."""
        worst, step = int(np.argmax(doubts)), -(-max(frames.stack.shape) // _SIDE)
        plane, middle = frames.indices()[worst], [size // 2 for size in frames.shape[:-2]]
        plane = frames.stack.plane_index(plane, *middle) if middle else plane
        labels = maps[worst][*middle, ::step, ::step].astype("<i4")
        packed = base64.b64encode(zlib.compress(labels.tobytes())).decode()
        return cls(float(np.mean(doubts)), plane, step, labels.shape[1], packed)

    @property
    def labels(self) -> Ints:
        """(h, w) class ids."""
        content = zlib.decompressobj().decompress(base64.b64decode(self.packed), 4 * _SIDE**2)
        return np.frombuffer(content, "<i4").reshape(-1, self.width)
