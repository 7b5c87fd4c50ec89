"""What several image formats need done to the pixels that they store."""

import numpy as np
from numpy.typing import NDArray


def reorient(pixels: NDArray, orientation: int) -> NDArray:
    """Apply an EXIF or TIFF orientation, from 1 (upright) to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def grey_if_neutral(pixels: NDArray) -> NDArray:
    """Return one channel of (H, W, C) `pixels` if all are equal, and else all of them."""
    return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels
