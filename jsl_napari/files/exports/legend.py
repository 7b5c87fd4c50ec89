"""The classes of a result, as its files name and colour them.

The size and scale of an image, as our COCO and GeoJSON state them.
"""

import colorsys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jsl_napari.files.class_list import tidy_name
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack

# The colours of Okabe and Ito, and two of Paul Tol's: apart under every common colour blindness.
COLOURS = ("#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00", "#882255", "#e69f00",
           "#332288")  # fmt: skip


def default_colour(place: int) -> str:
    """The colour of the class at that place in a list, as #rrggbb."""
    if place < len(COLOURS):
        return COLOURS[place]
    rgb = colorsys.hsv_to_rgb(place * 0.618034 % 1, 0.65, 0.9)
    return "#" + bytes(int(255 * value) for value in rgb).hex()


@dataclass(frozen=True)
class Legend:
    """Every class id with its name, which may be empty, and any colours as #rrggbb."""

    names: Mapping[int, str]
    colours: Mapping[int, str] = field(default_factory=dict)
    gaps: bool = False
    """Whether the labels may hold -1, for pixels that have no class."""

    def title(self, class_id: int) -> str:
        """What to call a class, even if it has no name."""
        return tidy_name(self.names.get(class_id, "")) or f"class {class_id}"

    def rgb(self, class_id: int) -> list[int]:
        colour = self.colours.get(class_id) or default_colour([*self.names].index(class_id))
        return list(bytes.fromhex(colour[1:7]))


def described(image: Stack) -> dict[str, Any]:
    sizes = {axis: float(size) for axis, size in image.scale.sizes.items()}
    shape = {"axes": f"{image.plane_axes}YX", "shape": (*image.planes, *image.shape)}
    return {**shape, "sizes": sizes, "unit": image.scale.unit}


def blank(description: dict[str, Any]) -> Stack:
    """An image as `described`, which takes no memory."""
    scale = Scale.of({axis: (n, description["unit"]) for axis, n in description["sizes"].items()})
    pixels = np.broadcast_to(np.uint8(0), description["shape"])
    return Stack.of(pixels, description["axes"], scale=scale)
