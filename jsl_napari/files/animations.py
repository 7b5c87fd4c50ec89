"""Writing a sequence of pictures as one animation."""

from collections.abc import Iterable
from pathlib import Path

from numpy.typing import NDArray
from PIL import Image

from jsl_napari.backend.errors import JslError
from jsl_napari.files.access import replacing

FORMATS = {".gif": "GIF", ".png": "PNG", ".webp": "WEBP"}


def write_animation(path: Path, frames: Iterable[NDArray], milliseconds: int) -> None:
    """Write (h, w, 3) frames that loop for ever, in the format of the path's suffix."""
    if path.suffix.lower() not in FORMATS:
        raise JslError(f"{path}: An animation's name must end in {', '.join(FORMATS)}.")
    first, *rest = map(Image.fromarray, frames)
    options = {"append_images": rest, "duration": milliseconds, "loop": 0, "lossless": True}
    with replacing(path) as stream:
        first.save(stream, FORMATS[path.suffix.lower()], save_all=True, **options)
