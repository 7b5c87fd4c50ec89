"""How much input we take. Each limit is checked before the input is read."""

import math

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.features.planes import MAX_CHANNELS

MAX_PIXELS = 50_000_000_000
"""In one plane that can be read in parts."""
MAX_PIECE_BYTES = 2**30
"""In what must be decoded at once: a JPEG, or one tile, strip or chunk."""
MAX_PLANES = 1_000_000
MAX_TEXT_BYTES = 2**30
MAX_ARCHIVE_BYTES = 2**31
MAX_ARCHIVE_MEMBERS = 1_000_000


def check_size(height: int, width: int, channels: int = 1, planes: int = 1) -> None:
    """Refuse an image past the limits."""
    if height * width > MAX_PIXELS:
        raise JslError(
            f"The image has {height} x {width} pixels, and the limit is {MAX_PIXELS:,}. Crop it."
        )
    if channels > MAX_CHANNELS:
        raise JslError(
            f"The image has {channels} channels, and the limit is {MAX_CHANNELS}. "
            "Choose some with --channels or, if its channels come first, give its axes as CYX."
        )
    if planes > MAX_PLANES:
        raise JslError(f"The stack has {planes:,} planes, and the limit is {MAX_PLANES:,}.")


def check_piece(shape: tuple[int, ...], itemsize: int) -> None:
    """Refuse pixels that could only be decoded all at once, and are too many for that."""
    if math.prod(shape) * itemsize > MAX_PIECE_BYTES:
        raise JslError(
            f"The file stores {' x '.join(str(n) for n in shape if n > 1)} values in one piece, "
            f"and the limit is {MAX_PIECE_BYTES >> 30} GiB. Save it as a tiled TIFF or as OME-Zarr."
        )
