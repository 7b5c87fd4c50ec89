"""The size and scale of an image, as our COCO and GeoJSON state them."""

from typing import Any

import numpy as np

from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack


def described(image: Stack) -> dict[str, Any]:
    sizes = {axis: float(size) for axis, size in image.scale.sizes.items()}
    shape = {"axes": f"{image.plane_axes}YX", "shape": (*image.planes, *image.shape)}
    return {**shape, "sizes": sizes, "unit": image.scale.unit}


def blank(description: dict[str, Any]) -> Stack:
    """An image as `described`, which takes no memory."""
    scale = Scale.of({axis: (n, description["unit"]) for axis, n in description["sizes"].items()})
    pixels = np.broadcast_to(np.uint8(0), description["shape"])
    return Stack.of(pixels, description["axes"], scale=scale)
