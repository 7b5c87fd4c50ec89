"""Converting palettes and colour spaces to grey or RGB."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_RAMP_BEND = 2
"""The most second difference, in grey levels, that rounding leaves in a linear colour table."""


def is_neutral(colours: NDArray) -> bool:
    """Whether every one of the (..., C) colours is a grey."""
    return bool((colours == colours[..., :1]).all())


def lookup_table(palette: NDArray, used: NDArray) -> NDArray:
    """The 256 colours of an (N, 3) palette; or its greys, if all the `used` indices are grey."""
    table = np.pad(palette[:256], ((0, max(256 - len(palette), 0)), (0, 0)))
    return table[:, 0].copy() if is_neutral(table[used]) else table


def is_ramp(palette: NDArray, used: NDArray) -> bool:
    """Whether an (N, 3) palette is a smooth display table, and not the picture's own colours."""
    bends = np.abs(np.diff(palette[: max(int(used.max()) + 1, 4)].astype(int), n=2, axis=0))
    return len(palette) == 256 and bool(np.median(bends.max(axis=1)) <= _RAMP_BEND)


def as_rgb(mode: str, samples: NDArray) -> NDArray:
    """Convert (..., C) samples of 8 or 16 bits from Pillow's colour space `mode` to 8-bit RGB."""
    samples = samples[..., : Image.getmodebands(mode)]
    flat = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8).reshape(-1, samples.shape[-1])
    picture = Image.frombytes(mode, (len(flat), 1), flat.tobytes())
    return np.array(picture.convert("RGB")).reshape(*samples.shape[:-1], 3)
